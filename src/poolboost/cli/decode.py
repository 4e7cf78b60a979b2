"""``poolboost decode``: who is probably positive, at a stated risk."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from poolboost.cli.options import LayoutSource, layout_options
from poolboost.cli.output import (
    print_json,
    print_summary,
    print_table,
    say,
    write_table,
)
from poolboost.errors import InputError
from poolboost.files import check_outputs

if TYPE_CHECKING:
    import pandas as pd

    from poolboost.arrays import Floats
    from poolboost.reading.dataset import Dataset

EXAMPLES = """\b
Examples:
  poolboost decode --tests plate.csv --id id --se 0.95 --sp 0.98 --risk 0.01
  poolboost decode lab.csv --pool plate,row row_result --pool plate,column column_result \\
      --se 0.95 --sp 0.98 --risk risk --id sample --out posteriors.csv
"""


@click.command("decode", epilog=EXAMPLES)
@layout_options
@click.option(
    "--risk",
    required=True,
    metavar="V",
    help="The chance that a specimen is positive before testing: a number or a column.",
)
@click.option(
    "--above",
    type=click.FloatRange(0, 1),
    default=0.05,
    show_default=True,
    metavar="P",
    help="List the rows whose chance of being positive is at least this.",
)
@click.option("--out", type=click.Path(path_type=Path), help="Write every row to this CSV file.")
@click.option("--json", "as_json", is_flag=True, help="Print only JSON, with every row.")
def command(source: LayoutSource, risk: str, above: float, out: Path | None, as_json: bool) -> None:
    """Say who is probably positive, given every test and a stated risk."""
    from poolboost.data.cells.numbers import number_in

    check_outputs([out] if out else [], source.inputs)
    number = number_in(risk)
    if number is not None and not 0 < number < 1:
        raise InputError(f"--risk is {risk}, but must be between 0 and 1. For 1%, write 0.01.")
    dataset = source.load(by=[risk] if number is None else [])
    prior = _risk_column(dataset, risk) if number is None else number
    posterior = dataset.tests.posterior(prior)
    rows = dataset.per_input_row(risk=prior, posterior=posterior)
    if not dataset.tests.exact:
        rows["method"] = "approximate"
    print_summary(dataset)
    if out:
        write_table(out, rows, dataset.inputs)
    if as_json:
        print_json(rows)
    else:
        _print_likely(rows, above)


def _risk_column(dataset: Dataset, name: str) -> Floats:
    from poolboost.data.cells.kinds import find
    from poolboost.data.cells.numbers import numbers

    column = find(dataset.table, name)
    risk = numbers(column, "Write a risk such as 0.01.")
    column.refuse_rows(
        ~((risk >= 0) & (risk <= 1)), "is not a risk from 0 to 1. For 1%, write 0.01."
    )
    return risk


def _print_likely(rows: pd.DataFrame, above: float) -> None:
    posterior = rows["posterior"]
    likely = rows[posterior >= above].sort_values("posterior", ascending=False, kind="stable")
    others = posterior[posterior < above]
    say()
    if len(likely):
        print_table(likely, digits=6)
    if len(others):
        who = f"The other {len(others):,}" if len(likely) else f"All {len(others):,}"
        say(f"{who}: a chance of being positive of at most {others.max():.3g}.")
