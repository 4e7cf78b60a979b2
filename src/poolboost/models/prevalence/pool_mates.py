"""One risk for each group, checked for pools whose members are not independent."""

from poolboost.arrays import Ints
from poolboost.data.pooled_tests import PooledTests
from poolboost.feedback import collecting, warn
from poolboost.inference.pool_independence import pool_independence, retested_pools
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
    if not tests.accuracy_known or _is_dependent(found, tests, groups):
        from poolboost.models.prevalence.modelled import estimate_with_pool_effects

        if (refitted := estimate_with_pool_effects(found, tests, groups, method)) is not None:
            return refitted
    for note in notes:
        warn(str(note), type(note))
    return found


def _is_dependent(found: GroupEstimates, tests: PooledTests, groups: Ints) -> bool:
    check = pool_independence(tests, found.log_odds[groups])
    return check is not None and check.rejected
