"""A job's command. Click only collects the texts: the job's own settings read them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from poolboost.cli.output import show
from poolboost.data.cells.options import split_commas
from poolboost.feedback import warn
from poolboost.workflows.settings.file import with_kept_settings
from poolboost.workflows.settings.job import Job, JobSettings
from poolboost.workflows.settings.kinds import INPUT_FILE
from poolboost.workflows.settings.setting import Setting
from poolboost.workflows.settings.shared import READING

_SETTINGS_FILE = Setting(
    "settings",
    INPUT_FILE,
    'Options kept in a file, as in size = "count". The command line overrides them.',
    metavar="FILE.toml",
)


def job_command(job: Job) -> click.Command:
    def run(**values: Any) -> None:
        typed = {key.replace("_", "-"): value for key, value in values.items() if value is not None}
        kept_in: Path | None = _SETTINGS_FILE.read(typed.pop("settings", None))
        settings = JobSettings(job, with_kept_settings(job, kept_in, typed) if kept_in else typed)

        from poolboost.workflows.saving import saved_output

        show(saved_output(settings, kept_in), as_json="json" in settings.given)

    parameters = list(map(_parameter, [*job.settings.values(), _SETTINGS_FILE]))
    return click.Command(
        job.name, callback=run, params=parameters, help=job.help, epilog=epilog(job.examples)
    )


def epilog(examples: str) -> str:
    return f"\b\nExamples:{examples}"


def _parameter(setting: Setting) -> click.Parameter:
    if setting.is_argument:  # Click requires none, since a settings file may give it.
        usage = setting.name.upper() if setting.required else None
        return click.Argument([setting.name], required=False, metavar=usage)
    help = setting.help + "  [required]" * setting.required
    if default := setting.default or setting.by_default:
        help += f"  [default: {default}]"
    if setting.kind.form == "flag":
        return click.Option([f"--{setting.name}"], help=help, is_flag=True, default=None)
    return click.Option(
        [f"--{setting.name}"],
        help=help,
        metavar=setting.placeholder,
        hidden=setting.hidden,
        nargs=2 if setting.kind.form == "pairs" else 1,
        multiple=True,  # Or Click would keep the last and drop the rest without a word.
        callback=lambda _context, _option, uses: _typed(setting, uses) if uses else None,
    )


def _typed(setting: Setting, uses: Sequence[Any]) -> Any:
    """All that was typed for one option, as a settings file would hold it."""
    match setting.kind.form:
        case "list":
            return split_commas(uses)
        case "one":
            if len(set(uses)) > 1:
                # A second column is meant to be read too, while a second seed overrides the first.
                if setting in READING:
                    raise click.BadParameter("give it only once.")
                warn(f"--{setting.name} is given more than once, and only the last is used.")
            return uses[-1]
        case "pairs":
            for first, second in uses:
                if second.startswith("--"):
                    message = f"give two values: {setting.placeholder}, not only {first}."
                    raise click.BadParameter(message)
    return uses
