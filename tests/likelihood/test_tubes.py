"""The compiled logit link for rows of several specimens."""

from decimal import Decimal, localcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose

from poolboost.likelihood.links import LOGIT


def with_many_digits(score, size):
    with localcontext(prec=150):
        odds = Decimal(score).exp()
        none = (1 + odds) ** -int(size)
        return float(((1 - none) / none).ln()), float(int(size) * odds / (1 + odds) / (1 - none))


@pytest.mark.parametrize("count", [1, 16, 203])
def test_log_odds_and_slope_keep_their_digits(count):
    rng = np.random.default_rng(count)
    score = rng.normal(-3, 3, count) * rng.choice([0.01, 1, 12], count)
    sizes = rng.choice([1.0, 2, 50, 1000], count)
    expected = np.transpose([with_many_digits(*row) for row in zip(score, sizes, strict=True)])
    assert_allclose(LOGIT.row_log_odds_and_slope(score, sizes), expected, rtol=1e-14, atol=1e-15)
