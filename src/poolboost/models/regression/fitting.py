"""Fit a regression: from covariates, tests and settings to what the model keeps."""

from dataclasses import dataclass

import pandas as pd

from poolboost.arrays import Floats
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import ConvergenceWarning, InputError
from poolboost.feedback import warn
from poolboost.inference.scaling import Redundant, Scaling, scaling_of
from poolboost.inference.solution import Solution, solve
from poolboost.likelihood.links import LINKS
from poolboost.models.regression.inputs import Inputs
from poolboost.models.regression.notes import convergence_notes
from poolboost.models.regression.reference_levels import with_usable_references
from poolboost.models.regression.result import Result, result_of
from poolboost.models.regression.settings import RegressionSettings
from poolboost.models.regression.small_cells import disclosure_in
from poolboost.models.regression.training import TrainingRows, collinear, prepare


@dataclass(frozen=True)
class Regression:
    """A fitted regression. ``disclosure`` says why it may not be saved, if it may not."""

    settings: RegressionSettings
    inputs: Inputs
    result: Result
    disclosure: str | None = None

    def require_saveable(self) -> None:
        if self.disclosure:
            raise InputError(self.disclosure)


def fit_regression(
    frame: pd.DataFrame, tests: PooledTests, settings: RegressionSettings, *, by_name: bool
) -> Regression:
    rows, solution = solved(prepare(frame, tests, settings, by_name=by_name), settings)
    if not settings.lenient and (moved := with_usable_references(rows, solution, settings.formula)):
        rows, solution = solved(moved, settings)
    names = rows.design.names
    result = result_of(solution, names, settings, rows.notes)
    rows.tests.warn_if_approximate()
    for note in rows.notes:
        warn(note)
    for note in convergence_notes(solution, names):
        warn(note, ConvergenceWarning)
    disclosure = _disclosure(rows, solution.scaling, solution.objective.columns)
    return Regression(settings, rows.inputs, result, disclosure)


def disclosure_before_fitting(rows: TrainingRows) -> str | None:
    try:
        scaling = scaling_of(rows.matrix, intercept=rows.design.intercept)
    except Redundant as problem:
        raise collinear(problem, rows.design) from None
    return _disclosure(rows, scaling, scaling.apply(rows.matrix))


def _disclosure(rows: TrainingRows, scaling: Scaling, columns: Floats) -> str | None:
    return disclosure_in(rows.design, rows.values, rows.tests, columns, scaling)


def solved(rows: TrainingRows, settings: RegressionSettings) -> tuple[TrainingRows, Solution]:
    """The highest maximum, and the rows without the collinear columns that leniency drops."""
    if rows.tests.clusters is not None and rows.tests.n_groups < 2 and not settings.lenient:
        raise InputError("Robust errors need at least two clusters. Leave out `cluster=`.")
    try:
        return rows, solve_columns(rows, rows.matrix, settings)
    except Redundant as problem:
        if not settings.lenient or len(problem.partners) == len(rows.design.names):
            raise collinear(problem, rows.design) from None
        rows = rows.without(list(problem.partners))
    return rows, solve_columns(rows, rows.matrix, settings)


def solve_columns(
    rows: TrainingRows, matrix: Floats, settings: RegressionSettings, within: Solution | None = None
) -> Solution:
    """Fit some of the model's columns. The result is never below a fit ``within`` them."""
    return solve(
        matrix,
        rows.tests,
        LINKS[settings.link],
        intercept=rows.design.intercept,
        method=settings.method,
        ridge=settings.ridge,
        correct_leverage=settings.sandwich == "corrected",
        also_from=within,
    )
