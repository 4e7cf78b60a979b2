"""A rough penalised fit that, unlike maximum likelihood, exists for any columns."""

import numpy as np
from scipy import optimize, sparse

from poolboost.arrays import Floats
from poolboost.data.pooled_tests import PooledTests
from poolboost.likelihood.links import LOGIT, Link
from poolboost.parallel import one_blas_thread


def complete_information(tests: PooledTests, score: Floats, link: Link) -> Floats:
    """Each row's expected information about its score, were every status seen."""
    log_weight = link.log_hazard_slope(score) + link.log_slope(score) - link.log_risk(score)
    return np.asarray(tests.sizes * tests.repeats * np.exp(log_weight))


def ridge_coefficients(
    design: sparse.csr_array,
    tests: PooledTests,
    precision: Floats,
    offset: Floats,
    link: Link = LOGIT,
    tolerance: float | None = None,
) -> Floats:
    """The posterior mode under normal priors with this ``precision``, one per column."""
    # Coefficients of like curvature take the optimiser tens of steps, not thousands.
    scale = (design.power(2).T @ complete_information(tests, offset, link) + precision) ** -0.5

    def loss(scaled: Floats) -> tuple[float, Floats]:
        coefficients = scale * scaled
        fit = tests.likelihood.evaluate(offset + design @ coefficients, link)
        shrinkage = precision * coefficients
        slope = scale * (shrinkage - design.T @ fit.gradient)
        return shrinkage @ coefficients / 2 - fit.log_likelihood, slope

    with one_blas_thread():
        best = optimize.minimize(
            loss, np.zeros(len(scale)), jac=True, method="L-BFGS-B", tol=tolerance
        )
    return np.asarray(scale * best.x)
