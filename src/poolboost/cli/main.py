"""The ``poolboost`` command: finds each subcommand and turns errors into messages."""

import atexit
import functools
import gc
import io
import sys
from typing import Any

import click

from poolboost import __version__
from poolboost.cli import app
from poolboost.cli.job import epilog, job_command
from poolboost.cli.output import say
from poolboost.errors import PoolboostError
from poolboost.feedback import listening
from poolboost.workflows.settings.jobs import JOBS

COMMANDS = tuple(dict.fromkeys(["demo", "app", *JOBS]))
BAD_INPUT = 2

EXAMPLES = """
  poolboost app
  poolboost demo
  poolboost check lab.csv --pool pool pool_result --result retest --se 0.95 --sp 0.98
  poolboost fit traps.csv --size count --result virus --se 1 --sp 1 \\
      --covariates date,species --out west-nile
  poolboost predict west-nile/model.json next-week.csv --out risks.csv
"""


class _Commands(click.Group):
    def __call__(self, *args: Any, **keywords: Any) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")  # A console may lack a character.
        # The libraries make a million lasting objects on import, which the garbage collector
        # would otherwise spend most of a second going through, while running and at exit.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
        return super().__call__(*args, **keywords)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command = app.command if cmd_name == "app" else job_command(JOBS[cmd_name])
        command.short_help = command.get_short_help_str(limit=100)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        say_once = functools.cache(lambda text: say(text, err=True))
        with listening(on_note=lambda note: say_once(f"Note: {note}")):
            try:
                return super().invoke(ctx)
            except BrokenPipeError:
                raise  # Click ends quietly when the reader of a pipe has gone.
            except (PoolboostError, OSError) as error:
                say_once(f"Error: {error}")
            except MemoryError:
                say_once("Error: Out of memory. Export only the rows and columns that you need.")
        raise click.exceptions.Exit(BAD_INPUT)


@click.group(
    "poolboost",
    cls=_Commands,
    epilog=epilog(EXAMPLES),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="poolboost")
def main() -> None:
    """Estimate each individual's risk from group (pooled) tests, for any protocol."""
