"""The ``poolboost`` command: finds each subcommand and turns errors into messages."""

import io
import sys
from importlib import import_module
from typing import Any

import click

from poolboost import __version__
from poolboost.cli.job import JOBS
from poolboost.errors import PoolboostError
from poolboost.feedback import listening

COMMANDS = (JOBS[0], "app", *JOBS[1:])
BAD_INPUT = 2

EXAMPLES = """\b
Examples:
  poolboost app
  poolboost demo
  poolboost check lab.csv --pool pool pool_result --result retest --se 0.95 --sp 0.98
  poolboost fit traps.csv --size count --result virus --se 1 --sp 1 \\
      --covariates date,species --out west-nile
  poolboost predict west-nile/model.json next-week.csv --out risks.csv
"""


class _Commands(click.Group):
    def main(self, *args: Any, **keywords: Any) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")  # A console may lack a character.
        return super().main(*args, **keywords)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"poolboost.cli.{cmd_name}").command
        command.short_help = command.get_short_help_str(limit=100)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        from poolboost.cli.output import note

        said: set[str] = set()

        def note_once(message: Warning) -> None:
            if str(message) not in said:
                said.add(str(message))
                note(f"Note: {message}")

        with listening(on_note=note_once):
            try:
                return super().invoke(ctx)
            except BrokenPipeError:
                raise  # Click ends quietly when the reader of a pipe has gone.
            except (PoolboostError, OSError) as error:
                note(f"Error: {error}")
                ctx.exit(BAD_INPUT)
            except MemoryError:
                note("Error: Out of memory. Export only the rows and columns that you need.")
                ctx.exit(BAD_INPUT)


@click.group(
    "poolboost",
    cls=_Commands,
    epilog=EXAMPLES,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="poolboost")
def main() -> None:
    """Estimate each individual's risk from group (pooled) tests, for any protocol."""
