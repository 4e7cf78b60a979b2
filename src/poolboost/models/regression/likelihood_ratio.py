"""Likelihood-ratio tests between a model matrix and one that it contains."""

from collections.abc import Callable
from functools import lru_cache
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import special

from poolboost.arrays import Floats
from poolboost.errors import InputError
from poolboost.feedback import progress
from poolboost.inference.clusters import Sandwich
from poolboost.inference.flatness import complement
from poolboost.inference.solution import Solution
from poolboost.models.regression.formula.parsing import parse
from poolboost.models.regression.training import Training
from poolboost.text import listed, quoted

Solver: TypeAlias = Callable[[Floats, bool, Solution | None], Solution]
"""Takes a matrix, whether it starts with the intercept, and the fit of a model within it."""
COLUMNS = ["statistic", "df", "p_value", "method"]


def require_shared_columns(formula: str | None, large: Training) -> None:
    used = {name.casefold() for name in large.inputs.kinds}
    columns = parse(formula).columns if formula is not None else []
    if extra := [quoted(name) for name in columns if name.casefold() not in used]:
        raise InputError(
            f"The model to test against must be the smaller one, but only it has {listed(extra)}. "
            "Fit the larger model, and test it against a part of its terms."
        )


def ratio_test(large: Solution, small: Solution) -> dict[str, float | str]:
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
            "fewer coefficients. Splines with different knots are not: compare their AIC."
        )
    statistic = max(2 * (large.log_likelihood - small.log_likelihood), 0.0)
    if (sandwich := large.sandwich) is None:
        p_value, method = special.chdtrc(degrees, statistic), "likelihood ratio"
    else:
        tested = complement(within).T @ np.eye(large.objective.width, large.objective.size)
        inflation, denominator = _clustering(large, sandwich, tested)
        statistic /= inflation
        p_value = special.fdtrc(degrees, denominator, statistic / degrees)
        method = "cluster-adjusted likelihood ratio"
    return dict(zip(COLUMNS, (statistic, degrees, float(p_value), method), strict=True))


def _clustering(large: Solution, sandwich: Sandwich, tested: Floats) -> tuple[float, float]:
    """The mean design effect and degrees of freedom of those contrasts that have a variance."""
    axes, lengths, _ = np.linalg.svd(tested @ large.flat.directions)
    finite = axes[:, np.count_nonzero(lengths > 1e-6) :].T @ tested
    if not len(finite):
        return sandwich.design_effect(large.root.T), sandwich.n_clusters - 1.0
    whitened = np.linalg.svd(finite @ large.root, full_matrices=False)[0].T @ finite
    degrees = np.mean([sandwich.degrees_of_freedom(contrast) for contrast in whitened])
    return sandwich.design_effect(finite), float(degrees)


def term_tests(training: Training, solve: Solver) -> pd.DataFrame:
    """Test each term after all others but the interactions that contain it (type II).

    A main effect's test then depends on no reference level and no centring.
    """
    design = training.inputs.design
    if not design.intercept:
        raise InputError("Tests of terms need a model with an intercept. Remove the - 1 or 0 +.")
    terms = design.terms
    tested = [term for term in dict.fromkeys(terms) if term]

    @lru_cache(maxsize=2)
    def fit_without(left_out: frozenset[tuple[int, ...]]) -> Solution:
        return solve(training.matrix[:, [term not in left_out for term in terms]], True, None)

    rows = {}
    with progress("Testing terms", len(tested)) as advance:
        for term in tested:
            above = frozenset(other for other in tested if set(term) < set(other))
            small = solve(training.matrix[:, [t not in above | {term} for t in terms]], True, None)
            large = fit_without(above)
            if large.log_likelihood < small.log_likelihood:
                large = solve(training.matrix[:, [t not in above for t in terms]], True, small)
            rows[design.term_name(term)] = ratio_test(large, small)
            advance()
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="term"), COLUMNS)
