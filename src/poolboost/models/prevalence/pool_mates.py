"""One risk for each group, checked for pools whose members are not independent."""

import numpy as np

from poolboost.arrays import Ints
from poolboost.data.pooled_tests import PooledTests
from poolboost.feedback import collecting, warn
from poolboost.inference.accuracy import filled_in
from poolboost.inference.pool_independence import pool_independence, retested_pools
from poolboost.likelihood.links import LOGIT
from poolboost.models.prevalence.estimate import GroupEstimates, PrevalenceMethod
from poolboost.models.prevalence.groups import fit_groups


def estimate_constant_risks(
    tests: PooledTests, groups: Ints, method: PrevalenceMethod
) -> GroupEstimates:
    """With an effect for each pool, if retests show that one is needed."""
    # Clusters hold whole pools, so their intervals already allow for it, but an accuracy does not.
    covered = tests.clusters is not None and tests.accuracy_known
    if tests.independent or covered or not retested_pools(tests):
        return fit_groups(tests, groups, method)
    with collecting() as notes:
        found = fit_groups(tests, groups, method)
    risks = np.array(
        [one.upper / 2 if np.isnan(one.estimate) else one.estimate for one in found.groups]
    )
    known = filled_in(tests, {one.unknown: one.estimate for one in found.accuracy})
    check = pool_independence(known, LOGIT.score(risks)[groups])
    if check is not None and check.calls_for_refit(tests):
        from poolboost.models.prevalence.modelled import estimate_with_pool_effects

        if (refitted := estimate_with_pool_effects(found, tests, groups, method)) is not None:
            return refitted
    for note in notes:
        warn(str(note), type(note))
    return found
