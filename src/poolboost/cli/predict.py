"""``poolboost predict``: a saved model's risks for new rows."""

from typing import Any

import click

from poolboost.cli.job import TABLE_FILE, job_command, note_unused
from poolboost.cli.options import table_options
from poolboost.workflows.outcome import Outcome

EXAMPLES = """\b
Examples:
  poolboost predict west-nile/model.json next-week.csv --out risks.csv
  poolboost predict chlamydia/model.json visits.xlsx --sheet March --id patient --keep clinic \\
      --out risks.csv
"""


@job_command("predict", EXAMPLES)
@click.argument("model", type=TABLE_FILE)
@click.argument("data", type=TABLE_FILE)
@click.option("--out", required=True, type=TABLE_FILE, help="The .csv or .xlsx file to write.")
@table_options
def command(**settings: Any) -> Outcome:
    """Predict each new row's risk from a saved model.

    MODEL is the model.json that fit or glm wrote, or its folder. DATA needs that model's
    covariates, under the same names and in any order, and no tests.
    """
    from poolboost.workflows.predict import predict

    note_unused("the model knows which columns are categories", "categorical")
    return predict(**settings)
