from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of field data and reference answers, which is not part of the project."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "reference").is_dir():
        pytest.skip("the field data and reference answers are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def cases():
    """The folder of small simulated files that are easy to get wrong."""
    return Path(__file__).parent / "cases"
