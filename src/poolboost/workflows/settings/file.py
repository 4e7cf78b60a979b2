"""Settings kept in a TOML file: some at the top for any job, and some in a job's own section."""

import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.text import as_text, listed, quoted, suggestion
from poolboost.workflows.settings.job import Job
from poolboost.workflows.settings.jobs import JOBS, option_name

LARGEST_SETTINGS_FILE = 1_000_000


def with_kept_settings(job: Job, path: Path, typed: Mapping[str, Any]) -> dict[str, Any]:
    """What the file keeps for the job. A typed option replaces all that the file says of it."""
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_SETTINGS_FILE + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    top, sections = parse_settings(content, str(path))
    if foreign := [name for name in top if name not in job.settings]:
        warn(f"{path} also sets {listed(foreign, 20)}, which {job.name} does not use.")
    kept = {name: top[name] for name in top if name not in foreign} | sections.get(job.name, {})

    options = {name: value for name, value in typed.items() if name not in job.arguments}
    if "accept" in typed and "accept" in kept:  # A new answer must not undo an old one.
        options["accept"] = [*job.settings["accept"].tidied(kept["accept"]), *typed["accept"]]
    # With predict's MODEL in the file, a single path on the command line is DATA.
    paths = [typed[name] for name in job.arguments if name in typed]
    from_file = [name for name in job.arguments if name in kept][: len(job.arguments) - len(paths)]
    places = [name for name in job.arguments if name not in from_file]
    return kept | options | dict(zip(places, paths, strict=False))


def parse_settings(
    content: bytes, file_name: str
) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """The settings at the top and those of each section, by their options' names."""
    try:
        if len(content) > LARGEST_SETTINGS_FILE:
            raise ValueError("it is too large")
        found = tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{file_name} is not a settings file: {error}. It must be TOML, saved as UTF-8, with "
            "lines such as se = 0.95 and data = 'C:\\lab\\traps.csv'."
        ) from None
    sections = {
        job: _by_option(found.pop(job), file_name, job, JOBS[job].settings)
        for job in list(found)
        if job in JOBS and isinstance(found[job], dict)
    }
    known = {name for job in JOBS.values() for name in job.settings}
    return _by_option(found, file_name, "any job", known), sections


def settings_text(shared: Mapping[str, Any], job: str, own: Mapping[str, Any]) -> str:
    """A settings file. Other jobs can use its ``shared`` settings too."""
    import tomli_w

    def plain(value: Any) -> Any:
        """A number needs no quotes, unless that would respell it."""
        try:
            number = float(value) if "." in value else int(value)
        except (TypeError, ValueError):
            return value
        return number if as_text(number) == value else value

    top, section = ({name: plain(value) for name, value in part.items()} for part in (shared, own))
    heading = f"# Run with: poolboost {job} --settings FILE\n"
    return heading + tomli_w.dumps(top) + "\n" + tomli_w.dumps({job: section})


def _by_option(
    settings: Mapping[str, Any], file_name: str, job: str, known: Collection[str]
) -> dict[str, Any]:
    named = {}
    for key, value in settings.items():
        name = option_name(key.removeprefix("--"))
        if name not in known:
            raise InputError(
                f"{file_name} sets {quoted(name)}, which is not an option of {job}. "
                + suggestion(name, sorted(known), "options")
            )
        if name in named:
            raise InputError(f"The settings give {name} twice, once as {quoted(key)}. Keep one.")
        named[name] = value
    return named
