"""``poolboost decode``: who is probably positive, at a stated risk."""

from typing import Any

import click

from poolboost.cli.job import TABLE_FILE, job_command, note_unused, was_given
from poolboost.cli.options import layout_options
from poolboost.cli.study_options import prior_options
from poolboost.workflows.outcome import Outcome

EXAMPLES = """\b
Examples:
  poolboost decode --tests plate.csv --id id --se 0.95 --sp 0.98 --risk 0.01
  poolboost decode lab.csv --pool plate,row row_result --pool plate,column column_result \\
      --se 0.95 --sp 0.98 --risk risk --id sample --out posteriors.csv
"""


@job_command("decode", EXAMPLES, json="Print only JSON, with every row.")
@layout_options
@prior_options
@click.option(
    "--above",
    type=click.FloatRange(0, 1),
    default=0.05,
    show_default=True,
    metavar="P",
    help="List the rows whose chance of being positive is at least this.",
)
@click.option("--out", type=TABLE_FILE, help="Write every row to this .csv or .xlsx file.")
def command(**settings: Any) -> Outcome:
    """Say who is probably positive, given every test and a stated risk or a model."""
    from poolboost.workflows.decode import decode

    note_unused("the risks are taken as known", "cluster", "categorical")
    if was_given("json"):
        note_unused("--json gives every row", "above")
    return decode(**settings)
