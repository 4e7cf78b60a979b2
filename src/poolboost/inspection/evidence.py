"""The one rule for when a gain on held-out data is more than chance."""

import numpy as np
from scipy import special

from poolboost.arrays import Floats
from poolboost.data.pooled_tests import PooledTests
from poolboost.inspection.fitted import std_error_of_sum

FALSE_CLAIMS = 0.05


def is_clear(gain: Floats, tests: PooledTests, among: int = 1) -> bool:
    """Whether this gain in log-likelihood, by independent unit, is clear as one ``among`` several.

    It must pass two bars. A held-out likelihood ratio has a mean of about 1 or less under the null
    hypothesis, so it seldom exceeds ``among / FALSE_CLAIMS`` however few the positives. That
    assumes independence, so the gain must also exceed its standard error over clusters by a
    Student's t multiple. Only units with the rarer result tell much, so they set its freedom.
    """
    positive = len(np.unique(tests.test_groups[tests.results]))
    informative = min(positive, len(np.unique(tests.test_groups[~tests.results])))
    if informative < 2:
        return False
    quantile = special.stdtrit(informative - 1, 1 - FALSE_CLAIMS / 2)
    return bool(gain.sum() > max(np.log(among / FALSE_CLAIMS), quantile * std_error_of_sum(gain)))
