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
from typing import Any

import click
from click.core import ParameterSource

from poolboost.cli.options import Command
from poolboost.cli.output import show
from poolboost.cli.settings_file import read_settings
from poolboost.data.cells.options import split_commas
from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.workflows.outcome import Outcome
from poolboost.workflows.settings import Setting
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
_TYPED = "poolboost.typed"


def job_named(name: str) -> "JobCommand":
    command: JobCommand = import_module(f"poolboost.cli.{name}").command
    return command


class JobCommand(click.Command):
    """Takes ``--settings``, writes the outcome's files and prints the rest."""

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

    def _words(self, settings: Mapping[str, Any]) -> list[str]:
        arguments = [_name(one) for one in self.params if isinstance(one, click.Argument)]
        uses = {name: self.settings[name].uses(value) for name, value in settings.items()}
        paths = [path for name in arguments for (path,) in uses.pop(name, [])]
        # A name such as -x must not be read as an option.
        words = [os.path.join(os.curdir, path) if path[:1] == "-" else path for path in paths]
        return words + [word for name in uses for use in uses[name] for word in (f"--{name}", *use)]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        given, extra, order = self.make_parser(ctx).parse_args(list(args))
        for parameter, count in Counter(order).items():
            if count > 1 and not parameter.multiple and not getattr(parameter, "is_flag", False):
                warn(f"--{_name(parameter)} is given more than once, and only the last is used.")
        if isinstance(path := given.get("settings"), str) and set(order) <= set(self.params):
            kept = read_settings(Path(path), str(self.name), JOBS, job_named)
            args = [*self._words(self._overridden(kept, given, order)), *extra]
        ctx.meta[_TYPED] = shlex.join(["poolboost", str(self.name), *args])
        rest = super().parse_args(ctx, args)
        ctx.params["settings"] = Path(path) if isinstance(path, str) else None
        return rest

    def _overridden(
        self, kept: dict[str, Any], given: Mapping[str, Any], order: list[click.Parameter]
    ) -> dict[str, Any]:
        """An option on the command line replaces all that the file says of that option."""
        options = [one for one in order if isinstance(one, click.Option) and one.name != "settings"]
        typed = {_name(one): given[str(one.name)] for one in options}
        for name in [name for name in typed if self.settings[name].form == "names"]:
            typed[name] = split_commas(typed[name])
        if "accept" in typed and "accept" in kept:  # A new answer must not undo an old one.
            typed["accept"] = [*self.settings["accept"].tidied(kept["accept"]), *typed["accept"]]
        arguments = [one for one in self.params if isinstance(one, click.Argument)]
        paths = [path for one in arguments if isinstance(path := given.get(str(one.name)), str)]
        # With predict's MODEL in the file, a single path on the command line is DATA.
        from_file = [one for one in arguments if _name(one) in kept]
        from_file = from_file[: len(arguments) - len(paths)]
        places = [_name(one) for one in arguments if one not in from_file]
        return kept | typed | dict(zip(places, paths, strict=False))

    def invoke(self, ctx: click.Context) -> None:
        from poolboost.workflows.saving import saved

        given = dict(ctx.params)
        outcome = saved(
            self._start(ctx),
            inputs=[*filter(None, [given["settings"]])],
            overwrite=given["overwrite"],
            workbook=given["workbook"],
        )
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
        for add in _SHARED_OPTIONS:
            add(command)
        return command

    return declare


_SHARED_OPTIONS: list[Command] = [
    click.option(
        "--workbook",
        metavar="FILE.xlsx",
        type=TABLE_FILE,
        help="Also write every table of the result to one Excel workbook.",
    ),
    click.option(
        "--overwrite",
        is_flag=True,
        help="Replace even files that poolboost did not write, or that were changed since.",
    ),
    click.option(
        "--settings",
        metavar="FILE.toml",
        help='Options kept in a file, as in size = "count". The command line overrides them.',
    ),
]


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
