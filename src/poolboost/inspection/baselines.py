"""The simple models that a fit is measured against."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from poolboost.arrays import Floats
from poolboost.data.encoding import CovariateEncoder
from poolboost.data.indicators import Indicators
from poolboost.data.pooled_tests import PooledTests
from poolboost.inference.one_parameter import best_constant
from poolboost.inference.ridge import ridge_coefficients
from poolboost.inspection.held_out import TrainingSplit

# The prior standard deviation of a level's offset, or of the slope per standard deviation.
_WEAK_PRIOR = 2.5


def predict_constant(split: TrainingSplit) -> Floats:
    return np.full(len(split.held_out), best_constant(split.tests))


def predict_linear(split: TrainingSplit) -> Floats:
    """A linear fit that, unlike maximum likelihood, exists for any covariates.

    One positive in a level that had none in training would otherwise sink the linear model, and
    flatter whatever it is compared with.
    """
    training, held_out = linear_design(split)
    start = best_constant(split.tests)
    offset = np.full(split.tests.n_rows, start)
    return np.asarray(start + held_out @ ridge_fit(training, split.tests, offset, _WEAK_PRIOR))


def linear_design(split: TrainingSplit) -> tuple[sparse.csr_array, sparse.csr_array]:
    """An intercept, standardised numbers and indicators, for the training and held-out rows."""
    encoder, count = CovariateEncoder.fit(split.table), len(split.table)
    matrix = encoder.transform(pd.concat([split.table, split.held_out]), notes=False)
    unbounded = [replace(each, low=-np.inf, high=np.inf) for each in encoder.features]
    indicators = Indicators.of(unbounded, matrix[:count])
    columns = indicators.apply(matrix).tocsc()
    kinds = np.array([owner.kind if owner else "blank" for owner in indicators.owners])
    numbers = columns[:, kinds == "number"].toarray()
    seen = numbers[:count]
    spread = np.where(np.ptp(seen, axis=0) > 0, seen.std(axis=0), np.inf)
    standard = np.column_stack([np.ones(len(matrix)), (numbers - seen.mean(axis=0)) / spread])
    flags = columns[:, np.isin(kinds, ["category", "blank"])]
    design = sparse.hstack([sparse.csc_array(standard), flags], format="csr")
    return design[:count], design[count:]


def ridge_fit(design: sparse.csr_array, tests: PooledTests, offset: Floats, prior: float) -> Floats:
    """Coefficients that add to ``offset``, all but the first with this prior SD."""
    precision = np.r_[0, np.full(design.shape[1] - 1, prior**-2)]
    return ridge_coefficients(design, tests, precision, offset)
