"""``poolboost check``: what was read and how, without fitting."""

from poolboost.cli.job import job_command, names_option, note_unused
from poolboost.cli.options import layout_options
from poolboost.workflows.outcome import Outcome
from poolboost.workflows.sources import LayoutSource

EXAMPLES = """\b
Examples:
  poolboost check lab.csv --pool pool pool_result --result retest --se 0.95 --sp 0.98
  poolboost check traps.xlsx --size count --result virus --se 1 --sp 1 \\
      --covariates "species,week(date)"
"""


@job_command("check", EXAMPLES, json="Print only JSON.")
@layout_options
@names_option("--covariates", help="Columns to describe.")
def command(source: LayoutSource, covariates: tuple[str, ...]) -> Outcome:
    """Show what was read from a file and how, without fitting."""
    from poolboost.workflows.check import check

    note_unused("no rows are written", "keep")
    return check(source, covariates)
