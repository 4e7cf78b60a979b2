"""Likelihood-ratio tests between a model matrix and one that it contains."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from poolboost.arrays import Floats
from poolboost.errors import InputError
from poolboost.feedback import progress
from poolboost.inference.clusters import Sandwich
from poolboost.inference.newton import complement
from poolboost.inference.sites.fit import SiteFit
from poolboost.inference.solution import Solution
from poolboost.models.regression.fitting import solve_columns, solved, solved_with_dependence
from poolboost.models.regression.formula.parsing import parse
from poolboost.models.regression.settings import RegressionSettings
from poolboost.models.regression.training import TrainingRows, prepare
from poolboost.text import listed, quoted

COLUMNS = ["statistic", "df", "p_value", "method"]


def nested_test(
    rows: TrainingRows,
    settings: RegressionSettings,
    smaller: RegressionSettings,
    covariates: list[str] | None,
) -> "pd.Series[Any]":
    """Test against a smaller model. Without a formula, that has these ``covariates``, or all."""
    rows, large = _solved_without_penalty(rows, settings)
    if smaller.formula is not None:
        covariates = parse(smaller.formula).columns
    used = {name.casefold() for name in rows.inputs.kinds}
    if extra := [quoted(name) for name in covariates or [] if name.casefold() not in used]:
        raise InputError(
            f"The model to test against must be the smaller one, but only it has {listed(extra)}. "
            "Fit the larger model, and test it against a part of its terms."
        )
    fewer = prepare(rows.frame, rows.tests, smaller, covariates=covariates)
    if not {each.name for each in fewer.groupings} <= {each.name for each in rows.groupings}:
        raise InputError("The model to test against has a site effect that the larger one lacks.")
    small = solved(replace(fewer, groupings=rows.groupings), smaller)[1]
    if large.log_likelihood < small.log_likelihood:
        large = solve_columns(rows, rows.matrix, settings, small)
    return pd.Series(_ratio_test(large, small))


def _solved_without_penalty(
    rows: TrainingRows, settings: RegressionSettings
) -> tuple[TrainingRows, Solution]:
    if settings.ridge:
        raise InputError("Likelihood-ratio tests do not hold under a penalty. Use `ridge=0`.")
    return solved_with_dependence(rows, settings)


def _ratio_test(large: Solution, small: Solution) -> dict[str, float | str]:
    """Twice the gain in log-likelihood, against chi-square.

    With clusters it is divided by the mean design effect of what is tested, and referred to F.
    That is Rao and Scott's correction, which unlike a Wald test survives separation.
    """
    outer, inner = large.objective.columns, small.objective.columns
    within = outer.T @ inner / len(outer)
    degrees = outer.shape[1] - inner.shape[1]
    if degrees < 1 or np.abs(outer @ within - inner).max() > 1e-5:
        raise InputError(
            "A likelihood-ratio test needs one model to be a special case of the other, with "
            "fewer coefficients. Splines with different knots are not: compare their AIC. Both "
            "models have the same site effects, whose own tests are in the summary."
        )
    statistic = max(2 * (large.log_likelihood - small.log_likelihood), 0.0)
    tested = complement(within).T @ np.eye(large.objective.width, large.objective.size)
    if isinstance(large, SiteFit):
        # In a linear model, the deviance is this function of F.
        sites = _mean_degrees(large, large, _finite(large, tested))
        ratio = np.expm1(min(statistic / (sites + degrees), 700)) * sites / degrees
        p_value, method = (
            special.fdtrc(degrees, sites, ratio),
            "likelihood ratio, with site effects",
        )
    elif (sandwich := large.sandwich) is None:
        p_value, method = special.chdtrc(degrees, statistic), "likelihood ratio"
    else:
        inflation, denominator = _clustering(large, sandwich, tested)
        statistic /= inflation
        p_value = special.fdtrc(degrees, denominator, statistic / degrees)
        method = "cluster-adjusted likelihood ratio"
    return dict(zip(COLUMNS, (statistic, degrees, float(p_value), method), strict=True))


def _clustering(large: Solution, sandwich: Sandwich, tested: Floats) -> tuple[float, float]:
    """The mean design effect and degrees of freedom of those contrasts that have a variance."""
    if not len(finite := _finite(large, tested)):
        return sandwich.design_effect(large.root.T), sandwich.n_clusters - 1.0
    return sandwich.design_effect(finite), _mean_degrees(large, sandwich, finite)


def _finite(large: Solution, tested: Floats) -> Floats:
    axes, lengths, _ = np.linalg.svd(tested @ large.flat.directions)
    return np.asarray(axes[:, np.count_nonzero(lengths > 1e-6) :].T @ tested)


def _mean_degrees(large: Solution, source: Sandwich | SiteFit, finite: Floats) -> float:
    finite = finite if len(finite) else large.root.T
    whitened = np.linalg.svd(finite @ large.root, full_matrices=False)[0].T @ finite
    degrees = np.array([source.degrees_of_freedom(contrast) for contrast in whitened])
    return float(degrees.mean() if isinstance(source, Sandwich) else 1 / np.mean(1 / degrees))


def term_tests(rows: TrainingRows, settings: RegressionSettings) -> pd.DataFrame:
    """Test each term after all others but the interactions that contain it (type II).

    A main effect's test then depends on no reference level and no centring.
    """
    rows, full = _solved_without_penalty(rows, settings)
    design = rows.design
    if not design.intercept:
        raise InputError("Tests of terms need a model with an intercept. Remove the - 1 or 0 +.")
    terms = design.terms
    tested = [term for term in dict.fromkeys(terms) if term]

    def solve_without(
        left_out: frozenset[tuple[int, ...]], within: Solution | None = None
    ) -> Solution:
        kept = [term not in left_out for term in terms]
        return solve_columns(rows, rows.matrix[:, kept], settings, within)

    found = {}
    with progress("Testing terms", len(tested)) as advance:
        for term in tested:
            above = frozenset(other for other in tested if set(term) < set(other))
            small, large = solve_without(above | {term}), solve_without(above) if above else full
            if large.log_likelihood < small.log_likelihood:
                large = solve_without(above, small)
            found[design.term_name(term)] = _ratio_test(large, small)
            advance()
    return pd.DataFrame(list(found.values()), pd.Index(list(found), name="term"), COLUMNS)
