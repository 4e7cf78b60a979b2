"""``poolboost monitor``: the weekly surveillance report."""

from typing import Any

import click

from poolboost.cli.job import (
    TABLE_FILE,
    folder_option,
    job_command,
    names_option,
    note_unused,
    typed_command,
)
from poolboost.cli.options import layout_options
from poolboost.cli.prevalence import method_options
from poolboost.workflows.outcome import Outcome

EXAMPLES = """\b
Examples:
  poolboost monitor pools.csv --size count --result virus --se 1 --sp 1 --date date --out week
  poolboost monitor pools.csv --size count --result virus --se 1 --sp 1 --date date \\
      --by zone --species species --site trap --coordinates latitude,longitude \\
      --collections collections.csv --catch caught --threshold 0.5 --week 2024-33 --out week-33
"""


@job_command("monitor", EXAMPLES, json="Print only JSON.")
@layout_options
@click.option("--date", metavar="COL", required=True, help="The day of collection.")
@names_option("--by", help="The area.")
@click.option("--species", metavar="COL", help="The species, each with its own rate.")
@click.option("--site", metavar="COL", help="The trap or clinic, to rank.")
@names_option("--coordinates", help="Latitude and longitude, in decimal degrees, for the map.")
@click.option(
    "--collections",
    metavar="FILE",
    type=TABLE_FILE,
    help="Every trap-night, empty ones too, for the vector index. It names its date, site, "
    "species and any area as DATA does.",
)
@click.option("--catch", metavar="COL", help="The number caught, in the collections.")
@click.option("--nights", metavar="COL", help="The nights that the trap was set.  [default: 1]")
@click.option(
    "--collections-where",
    metavar="COL=VALUE",
    multiple=True,
    help="Count only these collections, as in sex=female.",
)
@click.option("--threshold", type=float, metavar="V", help="A vector index that calls for action.")
@click.option(
    "--week", metavar="YEAR-WEEK", help="Use nothing after this MMWR week, as in 2024-33."
)
@click.option("--per", default=1000, show_default=True, metavar="N", help="Rates per N specimens.")
@method_options("lr, or skew-score for Firth's estimate")
@click.option("--title", metavar="TEXT", help="The report's heading.")
@click.option(
    "--seed",
    "random_state",
    metavar="N",
    type=click.IntRange(0),
    default=0,
    help="Seeds the draws behind the smoothed rates.",
)
@folder_option("The folder for report.html, report.xlsx and the figures.")
def command(**settings: Any) -> Outcome:
    """Report each week's infection rate and vector index, rank the sites, and forecast."""
    from poolboost.workflows.monitor import weekly_report

    note_unused("the tables have weeks and sites, not rows", "keep")
    if settings["out"] is None:
        note_unused("no page is written without --out", "title")
    return weekly_report(command=typed_command(), **settings)
