import pytest
from click.testing import CliRunner

from poolboost.cli.main import main


@pytest.fixture
def save(tmp_path):
    """Save text, in which a space followed by a slash and a space ends a line."""

    def saved(text, name="lab.csv", encoding="utf-8"):
        path = tmp_path / name
        data = (
            text if isinstance(text, bytes) else (text.replace(" / ", "\n") + "\n").encode(encoding)
        )
        path.write_bytes(data)
        return path

    return saved


@pytest.fixture
def run():
    return lambda *arguments: CliRunner().invoke(main, [str(item) for item in arguments])
