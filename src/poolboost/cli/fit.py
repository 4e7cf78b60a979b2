"""``poolboost fit``: from a lab's file to a model, predictions and a report."""

from collections.abc import Sequence
from typing import Any

import click

from poolboost.cli.job import folder_option, job_command, names_option, report_options
from poolboost.cli.options import layout_options
from poolboost.data.cells.options import split_commas
from poolboost.report.plot_process import plot_process
from poolboost.workflows.outcome import Outcome

EXAMPLES = """\b
Examples:
  poolboost fit traps.csv --size count --result virus --se 1 --sp 1 \\
      --covariates date,species --random trap --out west-nile
  poolboost fit lab.csv --pool pool pool_result --result retest --se 0.95 --sp 0.98 \\
      --covariates age,symptoms --monotone age=down --id patient --out chlamydia
"""
_DIRECTIONS = {"up": 1, "down": -1}


def _directions(_c: click.Context, _p: click.Parameter, values: Sequence[str]) -> dict[str, int]:
    signs: dict[str, int] = {}
    for item in split_commas(values):
        name, _, word = (part.strip() for part in item.rpartition("="))
        if not name or word.lower() not in _DIRECTIONS:
            raise click.BadParameter(f"write COLUMN=up or COLUMN=down, not {item!r}.")
        if signs.setdefault(name, _DIRECTIONS[word.lower()]) != _DIRECTIONS[word.lower()]:
            raise click.BadParameter(f"{name!r} is given both directions.")
    return signs


@job_command("fit", EXAMPLES)
@names_option(
    "--covariates", required=True, help="The columns that may predict risk, separated by commas."
)
@folder_option("The folder for model.json, predictions.csv and report.html.", required=True)
@layout_options
@click.option(
    "--random",
    metavar="COL",
    multiple=True,
    help="Give each site an effect, and judge the covariates on held-out sites. village/site "
    "nests; repeat the option to cross.",
)
@click.option(
    "--monotone",
    metavar="COL=up|down",
    multiple=True,
    callback=_directions,
    help="Risk may only rise, or only fall, with this covariate. Repeat for more.",
)
@click.option("--additive", is_flag=True, help="Allow no interactions between covariates.")
@click.option(
    "--learner",
    "learners",
    metavar="NAME",
    multiple=True,
    help="Boost as Porter et al. do, in place of the default model: tree, spline, kernel or "
    "linear. Repeat it to let cross-validation choose.",
)
@click.option(
    "--bandwidth",
    "bandwidths",
    metavar="H",
    type=float,
    multiple=True,
    help="With --learner kernel: a bandwidth to try, in the covariate's units. Repeat for more. "
    "[default: a quarter of each covariate's range]",
)
@report_options
def command(**settings: Any) -> Outcome:
    """Learn each specimen's risk by boosting, and explain it in a report."""
    with plot_process(settings["report"].threads) as draw:
        from poolboost.workflows.fit import fit

        yield from fit(draw=draw, **settings)
