"""``poolboost next``: what to test now, and whom to report."""

from typing import Any

import click

from poolboost.cli import study_options as shared
from poolboost.cli.job import job_command, note_unused
from poolboost.cli.options import layout_options
from poolboost.reading.layout import NOT_FOR_BENCH_SHEETS
from poolboost.workflows.outcome import Outcome

EXAMPLES = """\b
Examples:
  poolboost next bench.xlsx --id barcode --protocol dorfman:5 --out bench-2.xlsx --page retests.html
  poolboost next bench.csv --id barcode --protocol array:8x12 --risk 0.02 --se 0.95 --sp 0.99
  poolboost next lab.csv --id sample --protocol dorfman:4 --pathogen CT,NG \\
      --pool pool "pool_{}" --result "{}"
"""


@job_command("next", EXAMPLES, json="Print only JSON, with every test and call.")
@click.option("--protocol", metavar="P", required=True, help=shared.PROTOCOLS)
@shared.prior_options
@click.option("--all", "list_all", is_flag=True, help="List every call, negatives included.")
@shared.sheet_options
@layout_options
def command(**settings: Any) -> Outcome:
    """Read a sheet as far as it is filled in: what to test now, and each specimen's call.

    A sheet from `assign` needs no --pool or --result. Blank, invalid and inconclusive tests are
    ordered; those marked pending are not. DATA itself is never changed. With --risk or --model,
    and --se and --sp, the chance of being positive stands beside each call.
    """
    from poolboost.workflows.next import next_stage

    note_unused("the sheet keeps every column", "keep")
    return next_stage(**settings)


for parameter in command.params:
    if isinstance(parameter, click.Option) and parameter.name in NOT_FOR_BENCH_SHEETS:
        parameter.hidden = True
