"""An effect for each pool, for a fit whose pools' members turn out not to be independent."""

from collections.abc import Sequence

import pandas as pd
from scipy import special

from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.inference.accuracy import filled_in
from poolboost.inference.pool_independence import LEVEL, pool_independence
from poolboost.inference.sites.fit import SiteFit, with_site_effects
from poolboost.inference.sites.groupings import Grouping, holders, pool_grouping
from poolboost.inference.solution import Solution
from poolboost.text import quoted

CLUSTERS = "(cluster)"


def with_pool_effects(solution: Solution) -> tuple[SiteFit, float] | None:
    """The fit with an effect for each pool, and the p-value that called for it; else None.

    Rows that stand for several pools must be written out first.
    """
    objective, tests = solution.objective, solution.objective.tests
    plain, groupings, score = solution, cluster_groupings(tests), solution.peak.point.score
    if isinstance(solution, SiteFit):
        plain, groupings, score = (
            solution.plain,
            [*solution.groupings],
            score + solution.row_effects,
        )
    if tests.independent or any(
        holders(each.codes, tests.subgroups) is not None for each in groupings
    ):
        return None
    fitted = objective.assay.estimates(objective.angles(solution.peak.parameters))
    known = filled_in(tests, {one.unknown: one.estimate for one in fitted})
    check = pool_independence(known, score, objective.link)
    if check is None or not check.calls_for_refit(tests):
        return None
    fit = with_site_effects(plain, [*groupings, pool_grouping(tests)])
    if check.rejected:
        return fit, check.p_value
    if groupings and solution is plain:
        solution = with_site_effects(plain, groupings)
    # An SD of zero is on the boundary, which halves the chi-square's tail.
    p_value = float(special.chdtrc(1, max(2 * (fit.peak.value - solution.peak.value), 0))) / 2
    return (fit, p_value) if p_value < LEVEL else None


def cluster_groupings(tests: PooledTests) -> list[Grouping]:
    """A model with effects has no robust errors, so its clusters get effects too."""
    if tests.clusters is None or tests.n_groups in (1, tests.n_subgroups):
        return []
    return [Grouping(CLUSTERS, tests.groups, pd.DataFrame(index=range(tests.n_groups)))]


def require_clusters_within_sites(tests: PooledTests, groupings: Sequence[Grouping]) -> None:
    """Site effects take the place of robust errors, so they must cover the stated clusters."""
    if tests.clusters is None or not groupings:
        return
    if all(holders(tests.groups, each.codes) is None for each in groupings):
        raise InputError(
            f"The errors come from the effects of {quoted(groupings[0].name)}, which do not "
            "cover the clusters of `cluster=`. Leave that out, and add its column to `random=`: "
            "village/site gives sites within villages."
        )
