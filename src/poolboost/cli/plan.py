"""``poolboost plan``: compare designs and size surveys before there are data."""

from typing import Any

import click

from poolboost.cli import study_options as shared
from poolboost.cli.job import (
    TABLE_FILE,
    choice_option,
    folder_option,
    job_command,
    names_option,
    note_unused,
)
from poolboost.cli.options import table_options
from poolboost.data.cells.options import split_commas
from poolboost.workflows.outcome import Outcome

EXAMPLES = """\b
Examples:
  poolboost plan --prevalence 0.02 --se 0.95 --sp 0.98 --people 5000 --goal diagnose
  poolboost plan --prevalence 0.005 --se 1=0.98,50=0.85 --sp 0.99 --budget 20000 \\
      --specimen-cost 1 --test-cost 25 --sizes 5,10,25,50 --out plan
  poolboost plan --goal detect --prevalence 0.001 --se 1 --sp 1 --sizes 50
  poolboost plan --goal threshold --prevalence 0.005 --threshold 0.01 --se 1 --sp 1 --sizes 25 \\
      --icc 0.01 --pools-per-site 4
  poolboost plan last-year.csv --model fit/model.json --se 0.95 --sp 0.98 --tests 1000
  poolboost plan ages.csv --coefficient Intercept=-1.97 --coefficient age=-0.024 --se 1 --sp 1 \\
      --people 700 --protocol master:7 --grouping alike,random,different
"""
_MOST_SIZES = 2000


def _sizes(_c: click.Context, _p: click.Parameter, values: tuple[str, ...]) -> list[int] | None:
    sizes: list[int] = []
    for item in split_commas(values):
        first, _, last = item.partition("-")
        last = last or first
        if not (
            first.isdecimal() and last.isdecimal() and 0 <= int(last) - int(first) < _MOST_SIZES
        ):
            raise click.BadParameter(f"write sizes like 2,5,10 or 3-30, not {item!r}.")
        sizes += range(int(first), int(last) + 1)
    return sizes or None


def _prevalence(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
    if text is None or "=" not in text:
        return text and shared.number(text)
    return shared.named_numbers(context, parameter, text.split(","))


@job_command("plan", EXAMPLES, json="Print only JSON.")
@click.argument("data", required=False, type=TABLE_FILE)
@click.option(
    "--prevalence",
    metavar="V",
    callback=_prevalence,
    help="A constant risk, such as 0.02; or one for each pathogen on the assay: CT=0.06,NG=0.02.",
)
@click.option(
    "--coinfection",
    type=float,
    metavar="V",
    help="With two pathogens, the chance of both.  [default: their product]",
)
@shared.risk_options
@shared.accuracy_options(required=True)
@click.option("--people", type=int, metavar="N", help="Fix the people.  [default: those of DATA]")
@click.option("--tests", type=int, metavar="N", help="Or fix the expected number of tests.")
@click.option("--budget", type=float, metavar="V", help="Or fix the expected cost.")
@click.option("--specimen-cost", type=float, metavar="V", help="The cost of one specimen.")
@click.option("--test-cost", type=float, metavar="V", help="The cost of one test.")
@click.option("--site-cost", type=float, metavar="V", help="With --icc, the cost of one site.")
@choice_option(
    "--goal",
    *("estimate", "diagnose", "detect", "precision", "threshold"),
    help="Precise estimates; a result for everyone from the fewest tests; or the pools needed to "
    "find a positive one, to reach --margin, or to show which side of --threshold the prevalence "
    "is on.",
)
@click.option("--margin", type=float, metavar="V", help="Half the interval's width, such as 0.01.")
@click.option("--threshold", type=float, metavar="V", help="The prevalence to be ruled out.")
@click.option(
    "--confidence",
    type=float,
    metavar="V",
    help="The chance of detection, or the interval's level.  [default: 0.95]",
)
@click.option("--power", type=float, metavar="V", help="For --goal threshold.  [default: 0.8]")
@click.option("--icc", type=float, metavar="V", help="The correlation of specimens within a site.")
@click.option("--pools-per-site", type=int, metavar="N", help="With --icc, the pools at each site.")
@click.option("--target", metavar="NAME", help="The estimate that counts.  [default: the worst]")
@click.option(
    "--min-efficiency",
    default=0.8,
    show_default=True,
    help="With fixed people, the share of individual testing's efficiency to keep.",
)
@click.option(
    "--min-sensitivity",
    type=float,
    metavar="V",
    help="The lowest sensitivity of the procedure.  [default: 90% of individual testing's]",
)
@click.option(
    "--protocol",
    "protocols",
    metavar="P",
    multiple=True,
    help=f"Repeat for each to compare: individual, {shared.PROTOCOLS} "
    "A bare name takes every size.  "
    "[default: master, dorfman, hierarchy and array; to diagnose with risks, informative too]",
)
@click.option(
    "--sizes",
    metavar="LIST",
    multiple=True,
    callback=_sizes,
    help="Pool sizes, such as 2,5,10 or 3-30.  [default: 2 to 20, or as far as --se goes; for "
    "a survey, 1 to 100]",
)
@names_option(
    "--grouping",
    "groupings",
    metavar="LIST",
    default=["alike,random"],
    show_default=True,
    help="Any of alike, random and different.",
)
@click.option("--by", metavar="COL", help="Sort on this column, not on the risk.")
@click.option("--batch-size", "batch", type=int, metavar="N", help="Pool within batches of N.")
@click.option(
    "--simulated",
    default=50_000,
    show_default=True,
    help="People simulated for each design without a closed form.",
)
@shared.seed_option
@click.option("--threads", "n_jobs", type=int, metavar="N", help="Cores to use.  [default: all]")
@click.option(
    "--all", "list_all", is_flag=True, help="List every design, not the best of each kind."
)
@folder_option("A folder for designs.csv, estimates.csv and plan.png.")
@table_options
def command(**settings: Any) -> Outcome:
    """Recommend a protocol, pool size and grouping, or say how many pools a survey needs.

    Assume a --prevalence; or give DATA, a sample of the people to be tested, with --model,
    --coefficient or --risk. Efficiency is the variance under individual testing, within the same
    limit, divided by the design's.
    """
    from poolboost.workflows.plan import plan

    shared.note_unused_options(settings)
    if settings["goal"] not in ("estimate", "diagnose"):
        note_unused("a survey's pools are formed at random", "grouping", "simulated")
    elif settings["prevalence"]:
        note_unused("everyone has the same risk", "grouping")
    if settings["protocols"] and all(":" in protocol for protocol in settings["protocols"]):
        note_unused("each protocol states its own size", "sizes")
    if settings["goal"] != "estimate" or settings["tests"] or settings["budget"]:
        note_unused("it guides only --goal estimate for a fixed number of people", "min-efficiency")
    settings["protocols"] = settings["protocols"] or None
    return plan(**settings)
