"""Options that ``simulate``, ``plan``, ``assign``, ``next`` and ``decode`` share."""

from collections.abc import Mapping, Sequence
from typing import Any

import click

from poolboost.cli.job import TABLE_FILE, Command, note_unused, together
from poolboost.data.cells.options import TableOptions

PROTOCOLS = (
    "master:10, dorfman:5, hierarchy:9,3,1, halving:8, array:8x12, array:10x10+master, informative "
    "or informative:12+stages:3. Add +confirm:1 to retest positives."
)


def note_unused_options(settings: Mapping[str, Any]) -> None:
    """Tell the user of the shared options that the others leave without effect."""
    if settings["data"] is None:
        note_unused("no file is read", *vars(TableOptions()))
    if settings.get("grouping") in ("random", "arrival"):
        note_unused("these pools are not sorted", "by")


def number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a number such as 0.05.") from None


def named_numbers(_c: click.Context, _p: click.Parameter, values: Sequence[str]) -> Any:
    named: dict[str, float] = {}
    for item in values:
        name, _, value = (part.strip() for part in item.rpartition("="))
        if not name or name in named:
            raise click.BadParameter(f"write NAME=number, each name once, not {item!r}.")
        named[name] = number(value)
    return named


def accuracy_options(*, required: bool) -> Command:
    """``--se``, ``--sp`` and ``--dilution``, passed on as they were typed."""
    rate: dict[str, Any] = {"metavar": "V", "multiple": True, "required": required}
    return together(
        click.option(
            "--se",
            "sensitivity",
            help="Sensitivity: a number or validation counts (47/50); one per stage (0.9,0.98); by "
            "pool size (1=0.98,20=0.9, interpolated); or by kind of test "
            "(pool=0.9,individual=0.98,confirm=0.99).",
            **rate,
        ),
        click.option("--sp", "specificity", help="Specificity, like --se.", **rate),
        click.option(
            "--dilution",
            metavar="V",
            help="The share of positives lost at each doubling of a pool.",
        ),
    )


prior_options = together(
    click.option(
        "--risk", metavar="V", help="Each specimen's risk before testing: a number or a column."
    ),
    click.option(
        "--model", type=TABLE_FILE, help="Or a model.json that gives the rows of DATA their risk."
    ),
)
risk_options = together(
    prior_options,
    click.option(
        "--coefficient",
        "coefficients",
        metavar="NAME=V",
        multiple=True,
        callback=named_numbers,
        help="An assumed logistic model: repeat for Intercept and for numeric columns of DATA.",
    ),
)
grouping_options = together(
    click.option(
        "--grouping",
        type=click.Choice(["random", "alike", "different", "arrival"], case_sensitive=False),
        help="Who shares a pool. Arrival keeps the file's order.  [default: alike if there is "
        "something named to sort on, else random]",
    ),
    click.option("--by", metavar="COL", help="Sort on this column, not on the risk."),
    click.option("--batch", metavar="COL", help="The arrival batch. No pool spans two."),
    click.option("--batch-size", type=int, metavar="N", help="Or: consecutive batches of N."),
)
seed_option = click.option(
    "--seed", type=click.IntRange(min=0), default=0, show_default=True, help="Random seed."
)
sheet_options = together(
    click.option("--out", metavar="FILE", type=TABLE_FILE, help="The sheet: .csv or .xlsx."),
    click.option(
        "--page", metavar="FILE.html", type=TABLE_FILE, help="A page to print for the bench."
    ),
)
