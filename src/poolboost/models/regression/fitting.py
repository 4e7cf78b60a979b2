"""Fit a regression: from covariates, tests and settings to what the model keeps."""

import pandas as pd

from poolboost.arrays import Floats
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import ApproximationWarning, ConvergenceWarning, InputError
from poolboost.feedback import warn
from poolboost.inference.pool_effects import require_clusters_within_sites
from poolboost.inference.scaling import Redundant, Scaling, scaling_of
from poolboost.inference.sites.fit import SiteFit, with_site_effects
from poolboost.inference.solution import Solution, solve
from poolboost.likelihood.links import LINKS
from poolboost.models.regression import dependence
from poolboost.models.regression.fitted import Regression
from poolboost.models.regression.notes import convergence_notes
from poolboost.models.regression.reference_levels import with_usable_references
from poolboost.models.regression.result import result_of
from poolboost.models.regression.settings import RegressionSettings
from poolboost.models.regression.small_cells import disclosure_in
from poolboost.models.regression.training import TrainingRows, collinear, prepare


def fit_regression(
    frame: pd.DataFrame, tests: PooledTests, settings: RegressionSettings, *, by_name: bool
) -> Regression:
    rows, solution = solved_with_dependence(
        prepare(frame, tests, settings, by_name=by_name), settings
    )
    if not settings.lenient and (moved := with_usable_references(rows, solution, settings.formula)):
        rows, solution = solved(moved, settings)
    names = rows.design.names
    result = result_of(solution, rows, settings)
    rows.tests.warn_if_approximate()
    for note in rows.notes:
        warn(note)
    if isinstance(solution, SiteFit) and solution.method == "laplace":
        warn(solution.notes[-1], ApproximationWarning)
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


def solved_with_dependence(
    rows: TrainingRows, settings: RegressionSettings
) -> tuple[TrainingRows, Solution]:
    """As `solved`, with any clusters or pool effects that a first fit calls for."""
    if settings.lenient:
        return solved(rows, settings)
    require_clusters_within_sites(rows.tests, rows.groupings)
    by_pool = dependence.may_need_pool_effects(rows)
    if by_pool and rows.tests.has_repeats:
        rows = rows.written_out()
    rows, solution = solved(rows, settings)
    if (clustered := dependence.with_clusters_found(rows, solution)) is not None:
        rows, solution = solved(clustered, settings)
    return dependence.with_alike_members(rows, solution) if by_pool else (rows, solution)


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
    plain = solve(
        matrix,
        rows.tests,
        LINKS[settings.link],
        intercept=rows.design.intercept,
        method=settings.method,
        ridge=settings.ridge,
        correct_leverage=settings.sandwich == "corrected",
        also_from=within.plain if isinstance(within, SiteFit) else within,
    )
    return with_site_effects(plain, rows.groupings) if rows.groupings else plain
