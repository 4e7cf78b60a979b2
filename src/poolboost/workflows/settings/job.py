"""A job, and the settings of one run of it."""

import os
import shlex
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.reading.layout import Layout
from poolboost.workflows.job_output import JobOutput
from poolboost.workflows.settings import shared
from poolboost.workflows.settings.kinds import SettingKind
from poolboost.workflows.settings.setting import CommandWord, Setting


class Job:
    """A command, which is also a section of a settings file and a form on the browser page.

    Its work is done by ``run`` in the module of `workflows` that has its name, unless another
    ``workflow`` is given. ``unused`` says why it has no use for some of the reading settings.
    """

    def __init__(
        self,
        name: str,
        help: str,
        examples: str,
        settings: Sequence[Setting],
        *,
        unused: Mapping[str, str] | None = None,
        workflow: Callable[["JobSettings"], JobOutput] | None = None,
    ) -> None:
        self.name, self.help, self.examples = name, help, examples
        self.settings = {one.name: one for one in (*settings, shared.WORKBOOK, shared.OVERWRITE)}
        self.arguments = [one.name for one in settings if one.is_argument]
        self.unused, self.workflow = unused or {}, workflow

    def tidied(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The settings, by their options' names, without flags that are off and empty lists."""
        tidied = {name: self.settings[name].tidied(value) for name, value in given.items()}
        return {name: value for name, value in tidied.items() if value not in (False, [])}

    def words(self, given: Mapping[str, Any]) -> list[CommandWord]:
        tidied = self.tidied(given)
        names = dict.fromkeys([*(name for name in self.arguments if name in tidied), *tidied])
        words = [word for name in names for word in self.settings[name].words(tidied[name])]
        return [CommandWord("poolboost"), CommandWord(self.name), *words]

    def command_line(self, given: Mapping[str, Any]) -> str:
        """What to type for a run with these settings."""
        return shell_line(self.words(given))


class JobSettings:
    """The settings of one run. Each value is an attribute, named by its Python keyword."""

    def __init__(self, job: Job, given: Mapping[str, Any]) -> None:
        self.job, self.given = job, job.tidied(given)
        self._values = {
            one.keyword: one.read(self.given.get(name)) for name, one in job.settings.items()
        }

    def __getattr__(self, keyword: str) -> Any:
        if keyword not in self._values:
            raise AttributeError(keyword)
        return self._values[keyword]

    def keywords(self, group: Iterable[Setting]) -> dict[str, Any]:
        """These settings' values, to pass on to the library."""
        return {one.keyword: self._values[one.keyword] for one in group}

    def paths(self, *kinds: SettingKind) -> list[Path]:
        """The paths that were given for settings of these kinds."""
        named = self.keywords(one for one in self.job.settings.values() if one.kind in kinds)
        return [path for path in named.values() if path is not None]

    def layout(self) -> Layout:
        """How to read DATA."""
        reads_tests = "result" in self.job.settings
        if reads_tests and self.data is None and self.tests is None:
            raise InputError("Name the DATA file, or a table of tests with `tests=`.")
        group = shared.READING if reads_tests else shared.TABLE
        return Layout().with_settings(**self.keywords(group))

    def command(self) -> list[CommandWord]:
        """What would repeat the run, with any settings file spelt out."""
        return self.job.words(self.given)

    def note_unused(self, reason: str, *names: str) -> None:
        """Tell the user of any of these options that was given."""
        for name in names:
            if name in self.given:
                warn(f"--{name} has no effect here: {reason}.")

    def output(self) -> JobOutput:
        """Do the job, with nothing yet written or printed."""
        for name, reason in self.job.unused.items():
            self.note_unused(reason, name)
        workflow = self.job.workflow or import_module(f"poolboost.workflows.{self.job.name}").run
        return workflow(self)


def shell_line(words: Iterable[CommandWord]) -> str:
    texts = [word.text for word in words]
    return subprocess.list2cmdline(texts) if os.name == "nt" else shlex.join(texts)
