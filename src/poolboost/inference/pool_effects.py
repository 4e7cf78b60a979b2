"""An effect for each pool, for a fit whose pools' members turn out not to be independent."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from poolboost.arrays import Floats
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.inference.accuracy import filled_in
from poolboost.inference.pool_independence import LEVEL, pool_independence
from poolboost.inference.sites.confounding import require_credible_sensitivity
from poolboost.inference.sites.fit import SiteFit, with_site_effects
from poolboost.inference.sites.groupings import Grouping, holders, pool_grouping
from poolboost.inference.sites.search import at_usual_accuracy
from poolboost.inference.solution import Solution
from poolboost.text import quoted

CLUSTERS = "(cluster)"
_LEVEL_TO_REFIT = 0.2
# An accuracy that depends this much on independence cannot rest on a test that failed to reject it.
_LARGE_MOVE = 0.1


def with_pool_effects(solution: Solution) -> tuple[SiteFit, float] | None:
    """The fit with an effect for each pool, and the p-value that called for it; else None.

    Rows that stand for several pools must be written out first.
    """
    if solution.objective.tests.independent:
        return None
    found = _refitted(solution)
    require_credible_sensitivity(solution if found is None else found[0])
    return found


def _refitted(solution: Solution) -> tuple[SiteFit, float] | None:
    objective, tests = solution.objective, solution.objective.tests
    plain, groupings, score = solution, cluster_groupings(tests), solution.peak.point.score
    if isinstance(solution, SiteFit):
        plain, groupings = solution.plain, [*solution.groupings]
        score = score + solution.row_effects
    if any(holders(each.codes, tests.subgroups) is not None for each in groupings):
        return None
    estimates = objective.assay.estimates(solution.peak.parameters[objective.blocks["assay"]])
    known = filled_in(tests, {one.unknown: one.estimate for one in estimates})
    if (check := pool_independence(known, score, objective.link)) is None:
        return None
    if check.rejected:
        return with_site_effects(plain, [*groupings, pool_grouping(tests)]), check.p_value
    if tests.accuracy_known or not _is_worth_a_refit(plain, check.p_value):
        return None
    fit = with_site_effects(plain, [*groupings, pool_grouping(tests)])
    if groupings and solution is plain:
        solution = with_site_effects(plain, groupings)
    # An SD of zero is on the boundary, which halves the chi-square's tail.
    p_value = float(special.chdtrc(1, max(2 * (fit.peak.value - solution.peak.value), 0))) / 2
    moved = np.abs(_accuracy(fit) - _accuracy(solution)).max() > _LARGE_MOVE
    return (fit, p_value) if p_value < LEVEL or moved else None


def _is_worth_a_refit(plain: Solution, p_value: float) -> bool:
    """A fitted accuracy absorbs dependence, at times wholly, so a usual one is tried as well."""
    if p_value < _LEVEL_TO_REFIT:
        return True
    tests, link = plain.objective.tests.with_provisional_accuracy(), plain.objective.link
    check = pool_independence(tests, at_usual_accuracy(plain).point.score, link)
    return check is not None and check.p_value < _LEVEL_TO_REFIT


def _accuracy(solution: Solution) -> Floats:
    objective = solution.objective
    return objective.assay.values(solution.peak.parameters[objective.blocks["assay"]])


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
