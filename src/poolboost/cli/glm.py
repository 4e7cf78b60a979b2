"""``poolboost glm``: regression, with intervals and tests."""

from typing import Any

import click

from poolboost.cli.job import (
    choice_option,
    folder_option,
    job_command,
    names_option,
    note_unused,
    report_options,
)
from poolboost.cli.options import layout_options
from poolboost.workflows.outcome import Outcome

EXAMPLES = """\b
Examples:
  poolboost glm lab.csv --pool pool pool_result --result retest --se 0.95 --sp 0.98 \\
      --covariates age,symptoms --test-terms
  poolboost glm traps.csv --size count --result virus --se 1 --sp 1 --cluster trap \\
      --formula "species + bs(week(date), df=4)" --link cloglog --out west-nile
  poolboost glm lab.csv --pool pool pool_result --result retest --se estimate --sp estimate \\
      --covariates age --interval profile --json
  poolboost glm traps.csv --size count --result virus --se 1 --sp 1 --covariates species \\
      --random zone/trap
"""


@job_command("glm", EXAMPLES, json="Print only JSON.")
@layout_options
@names_option("--covariates", help="The columns to use, each as one term.")
@click.option(
    "--formula",
    metavar="TEXT",
    help='The terms, as in "age * C(site) + bs(week(date), df=4)"; "1" for none.',
)
@click.option(
    "--random",
    metavar="COL",
    multiple=True,
    help="Give each site an effect. village/site nests; repeat the option to cross.",
)
@choice_option("--link", "logit", "probit", "cloglog", help="The logit gives odds ratios.")
@choice_option("--method", "direct", "em", help="Both reach the same estimate.")
@choice_option("--interval", "wald", "profile", help="Profile limits suit few positives better.")
@click.option("--level", default=0.95, show_default=True, help="The confidence level.")
@click.option("--ridge", default=0.0, help="A penalty on the squared standardised slopes.")
@choice_option("--missing", "error", "drop", help="drop leaves out pools with a blank covariate.")
@choice_option("--rare", "keep", "merge", help="merge joins levels with fewer than five specimens.")
@choice_option(
    "--sandwich", "corrected", "plain", help="plain omits the correction for few clusters."
)
@click.option("--test-terms", is_flag=True, help="Add a likelihood-ratio test of each term.")
@click.option("--against", metavar="FORMULA", help="Test the model against one nested in it.")
@folder_option(
    "Write model.json, coefficients.csv, predictions.csv and report.html to this folder."
)
@report_options
def command(**settings: Any) -> Outcome:
    """Regress each specimen's risk on covariates, with intervals and tests."""
    from poolboost.workflows.glm import glm

    if settings["out"] is None:
        note_unused("there is no report without --out", "title", "quick", "seed", "keep")
    return glm(**settings)
