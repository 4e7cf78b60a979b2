"""The two simple models that a fit is measured against."""

import numpy as np
import pandas as pd
from scipy import optimize, sparse

from poolboost.arrays import Floats
from poolboost.data.encoding import CovariateEncoder
from poolboost.data.pooled_tests import PooledTests
from poolboost.inspection.fitted import Model
from poolboost.inspection.held_out import Fold
from poolboost.parallel import one_blas_thread

# The prior standard deviation of a level's offset, or of the slope per standard deviation.
_WEAK_PRIOR = 2.5


def constant_log_odds(tests: PooledTests) -> float:
    """The best single log-odds, kept at least half a specimen away from none and from all."""
    bound = np.log(2.0 * tests.sizes[tests.tested].sum())

    def loss(score: float) -> float:
        return -tests.likelihood.evaluate(np.full(tests.n_rows, score)).log_likelihood

    # With an imperfect assay the likelihood is flat at both ends, so a grid finds the peak first.
    grid = np.linspace(-bound, bound, 25)
    best = int(np.argmin([loss(score) for score in grid]))
    around = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    return float(optimize.minimize_scalar(loss, bounds=around, options={"xatol": 1e-8}).x)


def predict_constant(fold: Fold, _tuned: Model) -> Floats:
    return np.full(len(fold.held_out), constant_log_odds(fold.tests))


def predict_linear(fold: Fold, _tuned: Model) -> Floats:
    """A linear fit that, unlike maximum likelihood, exists for any covariates.

    One positive in a level that had none in training would otherwise sink the linear model, and
    flatter whatever it is compared with.
    """
    design = _linear_design(fold.table, fold.held_out)
    training, held_out = design[: len(fold.table)], design[len(fold.table) :]
    start, likelihood = constant_log_odds(fold.tests), fold.tests.likelihood
    precision = np.r_[0, np.full(design.shape[1] - 1, _WEAK_PRIOR**-2)]
    # Coefficients of like curvature take the optimiser tens of steps, not thousands.
    weight = fold.tests.sizes * np.exp(-abs(start))
    scale = (training.power(2).T @ weight + precision) ** -0.5

    def loss(scaled: Floats) -> tuple[float, Floats]:
        coefficients = scale * scaled
        fit = likelihood.evaluate(start + training @ coefficients)
        pull = precision * coefficients
        slope = scale * (pull - training.T @ fit.gradient)
        return pull @ coefficients / 2 - fit.log_likelihood, slope

    with one_blas_thread():
        best = optimize.minimize(loss, np.zeros(len(scale)), jac=True, method="L-BFGS-B")
    return np.asarray(start + held_out @ (scale * best.x))


def _linear_design(training: pd.DataFrame, held_out: pd.DataFrame) -> sparse.csr_array:
    """An intercept, standardised numbers, and an indicator for each level and for blanks."""
    encoder = CovariateEncoder.fit(training)
    matrix = encoder.transform(pd.concat([training, held_out]), notes=False)
    count = len(matrix)
    columns = [sparse.csr_array(np.ones((count, 1)))]
    for feature, values in zip(encoder.features, matrix.T, strict=True):
        blank = np.isnan(values)
        seen = values[: len(training)][~blank[: len(training)]]
        if feature.kind == "category":
            codes = np.where(blank, feature.n_levels, values).astype(np.int64)
            cells = np.ones(count), (np.arange(count), codes)
            columns.append(sparse.csr_array(cells, shape=(count, feature.n_levels + 1)))
        elif feature.kind == "number" and len(seen):
            spread = seen.std() if np.ptp(seen) > 0 else np.inf
            standard = np.where(blank, 0, (values - seen.mean()) / spread)
            columns.append(sparse.csr_array(np.column_stack([standard, blank])))
    return sparse.hstack(columns, format="csr")
