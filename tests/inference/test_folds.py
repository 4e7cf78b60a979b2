"""Gains in held-out log-likelihood."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

from poolboost.inference.folds import Gain


def test_gains_added_over_folds_have_the_standard_error_of_all_their_groups():
    gains = np.random.default_rng(0).normal(0.3, 2, 100)
    summed = Gain.over(map(Gain.of, np.split(gains, [1, 40])))
    assert_allclose([summed.total, summed.std_error], [gains.sum(), 100 * stats.sem(gains)])
