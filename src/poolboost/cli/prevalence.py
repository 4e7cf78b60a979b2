"""``poolboost prevalence``: the share of specimens that are positive, overall or by group."""

from typing import Any

import click

from poolboost.cli.job import (
    TABLE_FILE,
    Command,
    choice_option,
    job_command,
    names_option,
    note_unused,
    together,
)
from poolboost.cli.options import layout_options
from poolboost.workflows.outcome import Outcome

EXAMPLES = """\b
Examples:
  poolboost prevalence traps.csv --size count --result virus --se 1 --sp 1 \\
      --by "species,year(date),week(date)" --per 1000 --out rates.csv
  poolboost prevalence traps.csv --size count --result virus --se 1 --sp 1 \\
      --estimator firth --interval skew-score
  poolboost prevalence lab.csv --pool pool pool_result --result retest \\
      --se estimate --sp 0.98 --cluster clinic
  poolboost prevalence survey.csv --size count --result result --se 1 --sp 1 \\
      --random village/site --by year --versus 2023
"""


def method_options(default_interval: str) -> Command:
    """``--estimator``, ``--interval`` and ``--level``."""
    return together(
        choice_option(
            "--estimator",
            "mle",
            "firth",
            "mir",
            help="Firth's is less biased; mir is the minimum infection rate. Both need pools "
            "tested once.",
        ),
        click.option(
            "--interval",
            type=click.Choice(["lr", "score", "skew-score", "wald"], case_sensitive=False),
            help=f"All but lr need pools tested once. [default: {default_interval}]",
        ),
        click.option("--level", default=0.95, show_default=True, help="The confidence level."),
    )


@job_command("prevalence", EXAMPLES, json="Print only JSON.")
@layout_options
@names_option("--by", help="One line for each group.")
@names_option(
    "--covariates",
    help="What the pools were sorted by. Gives the mean of the specimens' fitted risks.",
)
@click.option(
    "--random",
    metavar="COL",
    multiple=True,
    help="Give each site an effect, and average over sites; with --by the same column, give each "
    "site's risk. village/site nests; repeat the option to cross.",
)
@click.option(
    "--versus",
    metavar="GROUP",
    help="Add each group's difference from this group of --by, and their ratio.",
)
@method_options("lr, with an exact limit where all tests agree")
@click.option("--one-sided", is_flag=True, help="Give only an upper limit, at that level.")
@click.option("--per", default=1, metavar="N", help="Give positives per N specimens, such as 1000.")
@click.option("--out", type=TABLE_FILE, help="Write the table to this .csv or .xlsx file.")
def command(**settings: Any) -> Outcome:
    """Estimate the share of specimens that are positive, overall or by group."""
    from poolboost.workflows.prevalence import estimate_prevalence

    note_unused("the table has groups, not rows. Use --by", "keep")
    return estimate_prevalence(**settings)
