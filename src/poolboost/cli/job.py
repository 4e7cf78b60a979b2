"""What every job's command shares.

A command's Click options are the one declaration of its settings: the command line, a settings
file and the browser page are all parsed by them. Its function returns the workflow's `Outcome`.
"""

import functools
import os
import shlex
import subprocess
from collections import Counter
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, TypeAlias

import click
from click.core import ParameterSource

from poolboost.cli.output import show
from poolboost.data.cells.options import split_commas
from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.text import listed
from poolboost.workflows.outcome import Outcome
from poolboost.workflows.settings import LARGEST_SETTINGS_FILE, Setting, parse_settings
from poolboost.workflows.sources import ReportSettings

JOBS = (
    "demo",
    "check",
    "fit",
    "predict",
    "glm",
    "prevalence",
    "monitor",
    "decode",
    "simulate",
    "plan",
    "assign",
    "next",
)
TABLE_FILE = click.Path(path_type=Path)
Command: TypeAlias = Callable[..., Any]
_TYPED = "poolboost.typed"


def job_named(name: str) -> "JobCommand":
    command: JobCommand = import_module(f"poolboost.cli.{name}").command
    return command


def all_jobs() -> dict[str, "JobCommand"]:
    return {name: job_named(name) for name in JOBS}


class JobCommand(click.Command):
    """Takes ``--settings``, writes the outcome's files and prints the rest."""

    def __reduce__(self) -> tuple[Any, ...]:
        return job_named, (self.name,)

    @functools.cached_property
    def settings(self) -> dict[str, Setting]:
        return {_name(one): _setting(one) for one in self.params if one.name != "settings"}

    def command_line(self, settings: Mapping[str, Any]) -> str:
        """What to type for a run with these settings."""
        words = ["poolboost", str(self.name), *self._words(settings)]
        return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)

    def outcome(self, settings: Mapping[str, Any]) -> Outcome:
        """The outcome of `command_line`, with nothing yet written or printed."""
        try:
            with self.make_context(self.name, self._words(settings)) as context:
                return self._start(context)
        except click.ClickException as error:
            raise InputError(error.format_message()) from None

    @property
    def _arguments(self) -> list[str]:
        return [_name(one) for one in self.params if isinstance(one, click.Argument)]

    def _words(self, settings: Mapping[str, Any]) -> list[str]:
        uses = {name: self.settings[name].uses(value) for name, value in settings.items()}
        paths = [path for name in self._arguments for (path,) in uses.pop(name, [])]
        # A name such as -x must not be read as an option.
        words = [os.path.join(os.curdir, path) if path[:1] == "-" else path for path in paths]
        return words + [word for name in uses for use in uses[name] for word in (f"--{name}", *use)]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        given, extra, order = self.make_parser(ctx).parse_args(list(args))
        for parameter, count in Counter(order).items():
            if count > 1 and not parameter.multiple and not getattr(parameter, "is_flag", False):
                warn(f"--{_name(parameter)} is given more than once, and only the last is used.")
        if (path := given.get("settings")) and set(order) <= set(self.params):
            typed = {_name(one): given[one.name] for one in order if one.name != "settings"}
            args = [*self._words(self._overridden(self._kept_in(Path(path)), typed)), *extra]
        ctx.meta[_TYPED] = shlex.join(["poolboost", str(self.name), *args])
        rest = super().parse_args(ctx, args)
        ctx.params["settings"] = path
        return rest

    def _kept_in(self, path: Path) -> dict[str, Any]:
        """The settings at the top of the file that this job has, then those in its own section."""
        try:
            with path.expanduser().open("rb") as file:
                content = file.read(LARGEST_SETTINGS_FILE + 1)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
        shared, sections = parse_settings(content, str(path), all_jobs())
        if foreign := [name for name in shared if name not in self.settings]:
            warn(f"{path} also sets {listed(foreign, 20)}, which {self.name} does not use.")
        used = {name: value for name, value in shared.items() if name not in foreign}
        return used | sections.get(str(self.name), {})

    def _overridden(self, kept: dict[str, Any], typed: dict[str, Any]) -> dict[str, Any]:
        """An option on the command line replaces all that the file says of that option."""
        paths = [path for name in self._arguments if isinstance(path := typed.pop(name), str)]
        for name in [name for name in typed if self.settings[name].form == "names"]:
            typed[name] = split_commas(typed[name])
        if "accept" in typed and "accept" in kept:  # A new answer must not undo an old one.
            typed["accept"] = [*self.settings["accept"].tidied(kept["accept"]), *typed["accept"]]
        # With predict's MODEL in the file, a single path on the command line is DATA.
        from_file = [name for name in self._arguments if name in kept]
        from_file = from_file[: len(self._arguments) - len(paths)]
        places = [name for name in self._arguments if name not in from_file]
        return kept | typed | dict(zip(places, paths, strict=False))

    def invoke(self, ctx: click.Context) -> None:
        from poolboost.workflows.saving import saved

        given = dict(ctx.params)
        inputs = [Path(given["settings"])] if given["settings"] else []
        outcome = saved(self._start(ctx), inputs, given["workbook"], overwrite=given["overwrite"])
        show(outcome, as_json=given.get("as_json", False))

    def _start(self, context: click.Context) -> Outcome:
        if not any(map(context.params.get, ("out", "page", "workbook"))):
            note_unused("nothing is written", "overwrite")
        for name in ("settings", "overwrite", "workbook", "as_json"):
            context.params.pop(name, None)
        outcome: Outcome = super().invoke(context)
        return outcome


def _name(parameter: click.Parameter) -> str:
    return parameter.opts[0].removeprefix("--")


def _setting(parameter: click.Parameter) -> Setting:
    placeholder, default = parameter.metavar or "", parameter.default
    form: Any = "names" if placeholder in ("COLS", "WORDS", "VALUES") else "value"
    if getattr(parameter, "is_flag", False) or parameter.nargs == 2:
        form = "pair" if parameter.nargs == 2 else "flag"
    return Setting(
        _name(parameter),
        form,
        placeholder,
        help=getattr(parameter, "help", None) or "",
        choices=tuple(getattr(parameter.type, "choices", ())),
        default=str(default) if type(default) in (str, int, float) else "",
        repeatable=parameter.multiple,
        required=parameter.required,
        is_path=isinstance(parameter.type, click.Path) or placeholder.startswith(("FILE", "DIR")),
    )


def job_command(name: str, examples: str, json: str = "") -> Callable[[Command], JobCommand]:
    """In place of ``click.command``. ``json`` is the help of ``--json``, if the job has it."""

    def declare(function: Command) -> JobCommand:
        command = click.command(name, cls=JobCommand, epilog=examples)(function)
        if json:
            click.option("--json", "as_json", is_flag=True, help=json)(command)
        workbook = "Also write every table of the result to one Excel workbook."
        overwrite = "Replace even files that poolboost did not write, or that were changed since."
        settings = 'Options kept in a file, as in size = "count". The command line overrides them.'
        click.option("--workbook", metavar="FILE.xlsx", type=TABLE_FILE, help=workbook)(command)
        click.option("--overwrite", is_flag=True, help=overwrite)(command)
        return click.option("--settings", metavar="FILE.toml", help=settings)(command)

    return declare


def together(*options: Command) -> Command:
    """One decorator that adds these options, in this order."""
    return lambda command: functools.reduce(lambda done, add: add(done), options[::-1], command)


def names_option(*names: str, help: str, metavar: str = "COLS", **more: Any) -> Command:
    """An option that takes names separated by commas, and may be repeated."""
    more["callback"] = lambda _context, _parameter, values: split_commas(values)
    return click.option(*names, metavar=metavar, multiple=True, help=help, **more)


def folder_option(help: str, **more: Any) -> Command:
    """``--out``, for a job that writes several files."""
    folder = click.Path(file_okay=False, path_type=Path)
    return click.option("--out", metavar="DIR", type=folder, help=help, **more)


def choice_option(name: str, *choices: str, help: str) -> Command:
    """An option with a few choices, of which the first is the default."""
    kind = click.Choice(choices, case_sensitive=False)
    return click.option(name, type=kind, default=choices[0], show_default=True, help=help)


def was_given(setting: str) -> bool:
    """Whether the user set this option of the running command, by hand or in a settings file."""
    context = click.get_current_context()
    name = next(str(one.name) for one in context.command.params if _name(one) == setting)
    return context.get_parameter_source(name) is ParameterSource.COMMANDLINE


def note_unused(reason: str, *settings: str) -> None:
    """Tell the user of any of these options that was given. Call it in the command's function."""
    for name in filter(was_given, settings):
        warn(f"--{name} has no effect here: {reason}.")


def typed_command() -> str:
    """The running command with every setting spelt out, for a report to quote."""
    return str(click.get_current_context().meta[_TYPED])


def report_options(command: Command) -> Command:
    """Add ``--title``, ``--quick``, ``--seed`` and ``--threads``, passed on as ``report``."""

    @click.option("--title", metavar="TEXT", help="The report's title.  [default: DATA's name]")
    @click.option(
        "--quick",
        is_flag=True,
        help="Leave out the report's slow parts: comparison, importance, bands and calibration.",
    )
    @click.option(
        "--seed",
        metavar="N",
        type=click.IntRange(0, 2**31 - 1),
        default=0,
        help="Seeds folds and resamples. The default is 0.",
    )
    @click.option(
        "--threads",
        metavar="N",
        type=click.IntRange(1, 1024),
        help="By default, one per core. It never changes the results.",
    )
    @functools.wraps(command)
    def with_report(title: str, quick: bool, seed: int, threads: int, **settings: Any) -> Any:
        report = ReportSettings(title, quick, seed, threads, typed_command())
        return command(report=report, **settings)

    return with_report
