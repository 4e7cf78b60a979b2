"""``poolboost fit``: from a lab's file to a model, predictions and a report."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from poolboost.cli.options import LayoutSource, comma_list, layout_options, split_commas
from poolboost.cli.output import note, print_facts, print_summary
from poolboost.cli.results import ReportingCommand, check_results, run_options, write_results
from poolboost.errors import InputError

if TYPE_CHECKING:
    from poolboost.reading.dataset import Dataset

EXAMPLES = """\b
Examples:
  poolboost fit traps.csv --size count --result virus --se 1 --sp 1 \\
      --covariates date,species --cluster trap --out west-nile
  poolboost fit lab.csv --pool pool pool_result --result retest --se 0.95 --sp 0.98 \\
      --covariates age,symptoms --monotone age=down --id patient --out chlamydia
"""
_DIRECTIONS = {"up": 1, "down": -1}
# The tuning of Porter et al., section 4.1.
_PAPER_SCHEDULE: dict[str, Any] = {"max_rounds": 30, "learning_rate": 1.0}


def _directions(_c: click.Context, _p: click.Parameter, values: Sequence[str]) -> dict[str, int]:
    signs: dict[str, int] = {}
    for item in split_commas(values):
        name, _, word = (part.strip() for part in item.rpartition("="))
        if not name or word.lower() not in _DIRECTIONS:
            raise click.BadParameter(f"write COLUMN=up or COLUMN=down, not {item!r}.")
        if signs.setdefault(name, _DIRECTIONS[word.lower()]) != _DIRECTIONS[word.lower()]:
            raise click.BadParameter(f"{name!r} is given both directions.")
    return signs


@click.command("fit", cls=ReportingCommand, epilog=EXAMPLES)
@click.option(
    "--covariates",
    metavar="COLS",
    required=True,
    multiple=True,
    callback=comma_list,
    help="The columns that may predict risk, separated by commas.",
)
@click.option(
    "--out",
    metavar="DIR",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for model.json, predictions.csv and report.html.",
)
@layout_options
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
    type=click.Choice(["tree", "spline", "kernel", "linear"], case_sensitive=False),
    multiple=True,
    help="Boost as Porter et al. do, in place of the default model. Repeat it to let "
    "cross-validation choose.",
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
@run_options
def command(
    source: LayoutSource,
    covariates: tuple[str, ...],
    out: Path,
    monotone: dict[str, int],
    additive: bool,
    learners: tuple[str, ...],
    bandwidths: tuple[float, ...],
    quick: bool,
    seed: int,
    threads: int | None,
) -> None:
    """Learn each specimen's risk by boosting, and explain it in a report."""
    if not covariates:
        raise click.UsageError("Name at least one column in --covariates, or use prevalence.")
    if bandwidths and "kernel" not in learners:
        raise click.UsageError("--bandwidth goes with --learner kernel.")
    check_results(out, source.inputs)
    dataset = source.load(covariates=covariates)
    print_summary(dataset)
    _check_enough_groups(dataset)

    from poolboost.models.boosting.estimator import PoolBoost
    from poolboost.models.saving.model_file import model_id

    model = PoolBoost(
        monotone=_by_covariate(monotone, dataset) or None,
        additive=additive,
        n_jobs=threads,
        random_state=seed,
    )
    if learners:
        model.set_params(learner=_paper_grid(learners, bandwidths), **_PAPER_SCHEDULE)
    model.fit(dataset.X, dataset.tests)
    note("")
    print_facts(
        [("Model", model_id(model)), *(("", line) for line in model.summary().splitlines())]
    )
    write_results(model, dataset, out, seed=seed, quick=quick, n_jobs=threads)


def _check_enough_groups(dataset: Dataset) -> None:
    """The library's message names settings that the command does not have."""
    from poolboost.models.boosting.estimator import PoolBoost

    tests, folds = dataset.tests, PoolBoost().cv
    if tests.n_groups < folds:
        unit = "independent subgroups" if tests.clusters is None else "clusters"
        raise InputError(
            f"Boosting tunes itself on {folds} folds, so it needs at least {folds} {unit}, and "
            f"these tests have {tests.n_groups}. Use glm, prevalence or decode instead."
        )


def _by_covariate(signs: dict[str, int], dataset: Dataset) -> dict[str, int]:
    """Match names as the reader does, whatever their case and spacing."""
    from poolboost.text import fold, quoted, suggestion

    names = list(dataset.X.columns)
    spelling = {fold(name): name for name in names} | {name: name for name in names}
    matched = {}
    for name, sign in signs.items():
        if (covariate := spelling.get(name, spelling.get(fold(name)))) is None:
            raise InputError(
                f"--monotone names {quoted(name)}, which is not in --covariates. "
                + suggestion(name, names, "covariates")
            )
        matched[covariate] = sign
    return matched


def _paper_grid(names: Sequence[str], bandwidths: Sequence[float]) -> list[Any]:
    from poolboost.models.boosting.learners import Kernel, Linear, Spline, Tree

    grids: dict[str, list[Any]] = {
        "tree": [Tree(depth, leaf) for depth in (1, 5) for leaf in (100, 200, 300)],
        "spline": [Spline(knots) for knots in (1, 4, 7, 10)],
        "kernel": [Kernel(width) for width in dict.fromkeys(bandwidths)] or [Kernel()],
        "linear": [Linear()],
    }
    return [learner for name in dict.fromkeys(names) for learner in grids[name]]
