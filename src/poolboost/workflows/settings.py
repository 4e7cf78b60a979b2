"""A job's settings: a mapping from each option's name, without its dashes, to its value.

A settings file, the command line and the browser page all come down to that mapping.
"""

import shlex
import tomllib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from poolboost.data.cells.options import split_commas
from poolboost.errors import InputError
from poolboost.text import as_text, quoted, suggestion
from poolboost.workflows.outcome import Outcome

LARGEST_SETTINGS_FILE = 1_000_000
_OPTION_NAMES = {
    "sensitivity": "se",
    "specificity": "sp",
    "pools": "pool",
    "random_state": "seed",
    "n_jobs": "threads",
    "coefficients": "coefficient",
}
_REPEATED = ("result", "accept", "random", "sensitivity", "specificity")


@dataclass(frozen=True)
class Setting:
    """One option of a job. ``names`` are separated by commas, and a ``pair`` is two words."""

    name: str
    form: Literal["flag", "value", "names", "pair"]
    placeholder: str = ""
    help: str = ""
    choices: tuple[str, ...] = ()
    default: str = ""
    repeatable: bool = False
    required: bool = False
    is_path: bool = False

    def uses(self, value: Any) -> list[list[str]]:
        """The words that follow the option, for each time that it is given."""
        if self.form == "flag":
            if not isinstance(value, bool):
                raise InputError(f"In the settings, {self.name} must be true or false.")
            return [[]] * value
        if isinstance(value, Mapping):
            value = [f"{k}={self._word(one)}" for k, each in value.items() for one in as_list(each)]
        values = as_list(value)
        if self.form == "pair":
            pairs = values if all(isinstance(pair, list | tuple) for pair in values) else [values]
            if any(len(pair) != 2 for pair in pairs):
                example = ", ".join(f'"{word}"' for word in self.placeholder.split())
                raise InputError(f"In the settings, write {self.name} = [[{example}]].")
            return [[self._joined(one) for one in pair] for pair in pairs]
        if self.form == "names" and values:
            return [[self._joined(value)]]
        if len(values) > 1 and not self.repeatable:
            raise InputError(f"In the settings, {self.name} takes one value, not a list.")
        return [[self._word(one)] for one in values]

    def tidied(self, value: Any) -> Any:
        """The value in one standard form: a flag, text, or a list of texts or of pairs."""
        uses = self.uses(value)
        if self.form in ("flag", "pair"):
            return bool(uses) if self.form == "flag" else uses
        words = [word for (word,) in uses]
        if self.form == "names":
            return list(split_commas(words))
        return words[0] if len(words) == 1 else words

    def _joined(self, value: Any) -> str:
        several = isinstance(value, list | tuple)
        return comma_separated(map(self._word, value)) if several else self._word(value)

    def _word(self, value: Any) -> str:
        if isinstance(value, Mapping | list | tuple | bool) or "\0" in str(value):
            raise InputError(
                f"In the settings, {self.name} must be text or a number, not {quoted(value)}."
            )
        return as_text(value)


class Job(Protocol):
    """A workflow with the declaration of its settings. Each command is one."""

    @property
    def settings(self) -> Mapping[str, Setting]: ...

    def command_line(self, settings: Mapping[str, Any]) -> str: ...

    def outcome(self, settings: Mapping[str, Any]) -> Outcome: ...


def option_name(keyword: str) -> str:
    """``n-pools`` for ``n_pools``, and ``se`` for ``sensitivity``."""
    return _OPTION_NAMES.get(keyword, keyword.replace("_", "-"))


def typed_option(keyword: str, value: Any = ...) -> str:
    """A Python keyword and its value as they would be typed: ``--n-pools Pools``."""
    name = f"--{option_name(keyword)}"
    if value is ... or value is True:
        return name

    def joined(values: Any) -> str:
        return ",".join(map(as_text, as_list(values)))

    if keyword == "pools":
        uses = [[joined(key), result] for key, result in value]
    elif isinstance(value, Mapping):
        uses = [[f"{key}={joined(each)}"] for key, each in value.items()]
    else:
        uses = [[joined(each)] for each in (as_list(value) if keyword in _REPEATED else [value])]
    return " ".join(shlex.join([name, *words]) for words in uses)


def typed_options(**settings: Any) -> str:
    """`typed_option` for each setting that has a value. A list holds names."""
    return " ".join(
        typed_option(keyword, comma_separated(value) if isinstance(value, list) else value)
        for keyword, value in settings.items()
        if value
    )


def suggested_command(job: str, file: object, /, **settings: Any) -> str:
    """A command for the user to type next, indented."""
    return f"  poolboost {job} {shlex.quote(str(file))} {typed_options(**settings)}"


def comma_separated(names: Iterable[str]) -> str:
    """What `split_commas` splits."""
    return ",".join(
        '"{}"'.format(name.replace('"', '""')) if {",", '"'} & set(name) else name for name in names
    )


def parse_settings(
    content: bytes, file_name: str, jobs: Mapping[str, Job]
) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """The settings at the top of a TOML file, and those in each job's own section."""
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
        job: _by_option(found.pop(job), file_name, job, jobs[job].settings)
        for job in list(found)
        if job in jobs and isinstance(found[job], dict)
    }
    known = {name for job in jobs.values() for name in job.settings}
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


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
