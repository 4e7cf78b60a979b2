"""``--settings``: the part of a settings file that one command uses."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.text import listed, quoted, suggestion
from poolboost.workflows.settings import LARGEST_SETTINGS_FILE, Job, parse_settings


def read_settings(
    path: Path, job: str, jobs: Sequence[str], job_named: Callable[[str], Job]
) -> dict[str, Any]:
    """The settings at the top of the file that this job has, then those in its own section."""
    try:
        with path.expanduser().open("rb") as file:
            content = file.read(LARGEST_SETTINGS_FILE + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    shared, sections = parse_settings(content, str(path), jobs)
    own, known = sections.get(job, {}), job_named(job).settings
    foreign = [name for name in shared if name not in known]
    unknown = [name for name in foreign if all(name not in job_named(j).settings for j in jobs)]
    for name in [*own, *unknown]:
        if name not in known:
            raise InputError(
                f"{path} sets {quoted(name)}, which is not an option of {job}. "
                + suggestion(name, sorted(known), "options")
            )
    if foreign:
        warn(f"{path} also sets {listed(foreign, 20)}, which {job} does not use.")
    return {name: value for name, value in shared.items() if name in known} | own
