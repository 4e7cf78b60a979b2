"""``poolboost prevalence``: the share of specimens that are positive, overall or by group."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from poolboost.cli.options import LayoutSource, comma_list, layout_options
from poolboost.cli.output import (
    print_json,
    print_summary,
    print_table,
    say,
    write_table,
)
from poolboost.files import check_outputs

if TYPE_CHECKING:
    import pandas as pd

EXAMPLES = """\b
Examples:
  poolboost prevalence traps.csv --size count --result virus --se 1 --sp 1 \\
      --by "species,year(date),week(date)" --per 1000 --out rates.csv
  poolboost prevalence traps.csv --size count --result virus --se 1 --sp 1 \\
      --estimator firth --interval skew-score
  poolboost prevalence lab.csv --pool pool pool_result --result retest \\
      --se estimate --sp 0.98 --cluster clinic
"""


@click.command("prevalence", epilog=EXAMPLES)
@layout_options
@click.option(
    "--by", metavar="COLS", multiple=True, callback=comma_list, help="One line for each group."
)
@click.option(
    "--estimator",
    type=click.Choice(["mle", "firth"], case_sensitive=False),
    default="mle",
    show_default=True,
    help="Firth's is less biased, and needs pools tested once.",
)
@click.option(
    "--interval",
    type=click.Choice(["lr", "score", "skew-score", "wald"], case_sensitive=False),
    help="All but lr need pools tested once. [default: lr, with an exact limit where all tests "
    "agree]",
)
@click.option("--level", default=0.95, show_default=True, help="The confidence level.")
@click.option("--per", default=1, metavar="N", help="Give positives per N specimens, such as 1000.")
@click.option("--out", type=click.Path(path_type=Path), help="Write the table to this CSV file.")
@click.option("--json", "as_json", is_flag=True, help="Print only JSON.")
def command(
    source: LayoutSource, by: tuple[str, ...], out: Path | None, as_json: bool, **settings: Any
) -> None:
    """Estimate the share of specimens that are positive, overall or by group."""
    check_outputs([out] if out else [], source.inputs)
    dataset = source.load(by=by)
    print_summary(dataset)

    from poolboost.models.prevalence.table import prevalence

    table = prevalence(dataset.tests, dataset.columns, **settings)
    for name in table.columns[: dataset.columns.shape[1]]:
        if table[name].dtype.kind == "f":  # Week 23, not 23.0.
            table[name] = table[name].convert_dtypes()
    if out:
        write_table(out, table, dataset.inputs)
    if as_json:
        print_json(table)
    else:
        _print(table, dataset.columns.shape[1], settings["level"], settings["per"])


def _print(table: pd.DataFrame, n_labels: int, level: float, per: int) -> None:
    import pandas as pd

    unit = "Prevalence" if per == 1 else f"Positives per {per:,} specimens"
    say(f"\n{unit}, with {100 * level:g}% intervals")
    groups = table.loc[:, :"method"].drop(columns=["per"] * (per != 1))
    for name, labels in list(groups.items())[:n_labels]:
        if labels.dtype.kind == "f" or labels.isna().any():
            groups[name] = [_label(value) for value in labels]
    print_table(groups)
    accuracy = table.iloc[0, list(table.columns).index("method") + 1 :]
    if len(accuracy):
        values = accuracy.to_numpy(float).reshape(-1, 3)
        shown = pd.DataFrame(values, accuracy.index[::3], ["estimate", "lower", "upper"])
        say()
        print_table(shown.reset_index(names="accuracy"))


def _label(value: Any) -> str:
    """A group's label in full, where the estimates beside it are rounded."""
    import pandas as pd

    from poolboost.text import as_text

    return "(blank)" if pd.isna(value) else as_text(value)
