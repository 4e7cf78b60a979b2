"""``poolboost simulate``: run a protocol on simulated or known statuses."""

from typing import Any

import click

from poolboost.cli import study_options as shared
from poolboost.cli.job import TABLE_FILE, folder_option, job_command, names_option
from poolboost.cli.options import table_options
from poolboost.workflows.outcome import Outcome

EXAMPLES = """\b
Examples:
  poolboost simulate --example clinic --people 5000 --protocol dorfman:4 \\
      --se 0.95 --sp 0.98 --out sim
  poolboost simulate --prevalence 0.02 --people 960 --protocol array:8x12 \\
      --se pool=0.9,individual=0.98 --sp 0.99 --out plates
  poolboost simulate survey.csv --status infected --covariates age,sex --by age \\
      --protocol master:5 --se 1 --sp 1 --out pooled-survey
"""


@job_command("simulate", EXAMPLES)
@click.argument("data", required=False, type=TABLE_FILE)
@click.option("--protocol", metavar="P", required=True, help=f"individual, {shared.PROTOCOLS}")
@shared.accuracy_options(required=True)
@click.option("--prevalence", type=float, help="A constant risk, such as 0.02.")
@shared.risk_options
@click.option("--status", metavar="COL", help="The column of DATA with known statuses, 0 or 1.")
@click.option("--example", type=click.Choice(["clinic"]), help="A built-in population.")
@click.option("--people", type=int, metavar="N", help="How many, with --prevalence or --example.")
@names_option("--covariates", help="Columns to carry over.")
@shared.grouping_options
@shared.seed_option
@folder_option("The folder for specimens.csv, tests.csv and truth.csv.", required=True)
@table_options
def command(**settings: Any) -> Outcome:
    """Simulate pooled tests, as files that the other commands read.

    Risks come from --prevalence or --example, or for the rows of DATA from --risk, --model or
    --coefficient. With --status, real individual results are pooled instead.
    """
    from poolboost.workflows.simulate import simulate

    shared.note_unused_options(settings)
    return simulate(**settings)
