"""``poolboost check``: what was read and how, without fitting."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from poolboost.cli.options import LayoutSource, comma_list, layout_options
from poolboost.cli.output import print_facts, print_json, say

if TYPE_CHECKING:
    import pandas as pd

EXAMPLES = """\b
Examples:
  poolboost check lab.csv --pool pool pool_result --result retest --se 0.95 --sp 0.98
  poolboost check traps.xlsx --size count --result virus --se 1 --sp 1 \\
      --covariates "species,week(date)"
"""
_LISTED = 12


@click.command("check", epilog=EXAMPLES)
@layout_options
@click.option(
    "--covariates", metavar="COLS", multiple=True, callback=comma_list, help="Columns to describe."
)
@click.option("--json", "as_json", is_flag=True, help="Print only JSON.")
def command(source: LayoutSource, covariates: tuple[str, ...], as_json: bool) -> None:
    """Show what was read from a file and how, without fitting."""
    import pandas as pd

    from poolboost.text import counted, listed

    dataset = source.load(covariates)
    tests = dataset.tests
    by_size = pd.Series(tests.pool_sizes).value_counts().sort_index()
    values = {str(name): _values(column) for name, column in dataset.X.items()}
    if as_json:
        print_json(
            {
                "rows": dataset.n_input_rows,
                "rows_used": tests.n_rows,
                "rows_tested": tests.tested.sum(),
                "specimens": tests.sizes[tests.tested].sum(),
                "tests": tests.n_tests,
                "positive_tests": tests.results.sum(),
                "tests_by_pool_size": by_size,
                "subgroups": tests.n_subgroups,
                "exact": tests.exact,
                "covariates": values,
                "notes": dataset.notes,
            }
        )
        return
    sizes = [f"{counted(count, 'test')} of {size:,}" for size, count in by_size.items()]
    method = "exact" if tests.exact else "approximate (belief propagation): pools overlap too much"
    facts = dataset.summary()
    end = len(facts) - len(dataset.notes)
    facts[end:end] = [("By size", listed(sizes, _LISTED)), ("Likelihood", method)]
    print_facts(facts)
    if values:
        say()
        print_facts(values.items())


def _values(column: pd.Series) -> str:
    from poolboost.text import listed

    if column.dtype.kind == "f":
        return f"{column.min():.6g} to {column.max():.6g}, mean {column.mean():.6g}"
    if column.dtype.kind == "M":
        return f"{column.min():%Y-%m-%d} to {column.max():%Y-%m-%d}"
    counts = column.value_counts(sort=False).sort_index()
    return listed([f"{level} ({count:,})" for level, count in counts.items()], _LISTED)
