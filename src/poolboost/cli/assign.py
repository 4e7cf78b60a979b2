"""``poolboost assign``: turn a list of specimens into pools for the bench."""

from typing import Any

import click

from poolboost.cli import study_options as shared
from poolboost.cli.job import TABLE_FILE, job_command, names_option
from poolboost.cli.options import table_options
from poolboost.workflows.outcome import Outcome

EXAMPLES = """\b
Examples:
  poolboost assign today.csv --id barcode --protocol dorfman:5 --worklist --out bench.xlsx \\
      --page bench.html
  poolboost assign today.csv --id barcode --protocol informative --model fit --se 0.95 --sp 0.99 \\
      --out bench.csv
  poolboost assign today.csv --id barcode --protocol master:10 --by age --batch courier \\
      --out bench.csv
"""


@job_command("assign", EXAMPLES, json="Print only JSON, with the sheet and its first tests.")
@click.argument("data", type=TABLE_FILE)
@click.option("--protocol", metavar="P", required=True, help=shared.PROTOCOLS)
@shared.risk_options
@shared.accuracy_options(required=False)
@shared.grouping_options
@names_option("--pathogen", metavar="WORDS", help="Give each its own result columns, as in CT,NG.")
@shared.seed_option
@click.option("--worklist", is_flag=True, help="List the specimens pool by pool, not as in DATA.")
@shared.sheet_options
@table_options
def command(**settings: Any) -> Outcome:
    """Put the specimens in DATA, one per row, into pools.

    The sheet has each specimen's pools, the columns they were sorted by, and blank columns for the
    results; --keep carries over others. With risks, specimens are sorted by them and the expected
    tests are shown, for a perfect assay unless --se and --sp are given.
    """
    from poolboost.workflows.assign import assign

    shared.note_unused_options(settings)
    return assign(**settings)
