"""An effect for each pool, for a fit whose pools' members turn out not to be independent."""

from collections.abc import Sequence

from poolboost.assay.grammar import SENSITIVITY
from poolboost.data.codes import is_within
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.inference.accuracy import refusal, with_estimates
from poolboost.inference.clusters import critical_value
from poolboost.inference.pool_independence import LEVEL, pool_independence, retested_pools
from poolboost.inference.quick_limits import Target
from poolboost.inference.sites.fit import SiteFit, at_usual_accuracy, sd_p_value, with_site_effects
from poolboost.inference.sites.groupings import POOLS, Grouping, unnamed_grouping
from poolboost.inference.solution import Solution
from poolboost.text import quoted

CLUSTERS = "(cluster)"
_LEVEL_TO_REFIT = 0.2
# An accuracy that depends this much on independence cannot rest on a test that failed to reject it.
_LARGE_MOVE = 0.1
_LARGE_FACTOR = 1.5
_LARGEST_TRIED = 4.0
_LEAST_CREDIBLE = 0.5


def may_distort_the_assay(tests: PooledTests) -> bool:
    """Retests inform any accuracy that is not stated as a number, and alike members mislead it."""
    return bool(tests.unknowns) and not tests.independent and retested_pools(tests) > 0


def and_pools(groupings: Sequence[Grouping], tests: PooledTests) -> list[Grouping]:
    """These groupings, or else any clusters, and then the pools, which must not be repeated."""
    assert not tests.has_repeats
    return [*(groupings or _cluster_groupings(tests)), unnamed_grouping(POOLS, tests.subgroups)]


def _note(p_value: float) -> str:
    cause = (
        "Members of a pool are more alike than the covariates explain"
        if p_value < LEVEL
        else "The results cannot tell a poorer assay from pools whose members are more alike"
    )
    return (
        f"{cause} (p = {p_value:.1g}), which would distort the estimates. Each pool therefore has "
        "an effect of its own. If pools were formed at random, `cluster='none'` turns this off."
    )


def with_pool_effects(solution: Solution) -> tuple[SiteFit, str] | None:
    """The fit with an effect for each pool, and a note for the user, if the tests call for it.

    Rows that stand for several pools must be written out first.
    """
    if solution.tests.independent:
        return None
    plain = solution.plain if isinstance(solution, SiteFit) else solution
    found = _refitted(solution, plain)
    _require_credible_sensitivity(solution if found is None else found[0], plain)
    return None if found is None else (found[0], _note(found[1]))


def _refitted(solution: Solution, plain: Solution) -> tuple[SiteFit, float] | None:
    tests, groupings, score = plain.tests, _cluster_groupings(plain.tests), solution.score
    if isinstance(solution, SiteFit):
        groupings, score = [*solution.groupings], score + solution.posterior.mode.shift
    if any(is_within(each.codes, tests.subgroups) for each in groupings):
        return None
    check = pool_independence(with_estimates(tests, solution.accuracy()), score, plain.link)
    # Validated rates enter that test as their studies gave them, so they hide nothing from it.
    if check is None or (tests.accuracy_known and not check.rejected):
        return None
    # A fitted accuracy absorbs dependence, at times wholly, so a usual one is tried as well.
    if check.p_value >= _LEVEL_TO_REFIT and _p_value_at_usual_accuracy(plain) >= _LEVEL_TO_REFIT:
        return None
    fit = with_site_effects(plain, and_pools(groupings, tests))
    if check.rejected:
        return fit, check.p_value
    if groupings and solution is plain:
        solution = with_site_effects(plain, groupings)
    p_value = sd_p_value(max(2 * (fit.peak.value - solution.peak.value), 0))
    pairs = zip(fit.accuracy(), solution.accuracy(), strict=True)
    moved = any(abs(one.estimate - other.estimate) > _LARGE_MOVE for one, other in pairs)
    return (
        (fit, p_value) if p_value < LEVEL or moved or _hides_another_risk(solution, fit) else None
    )


def _hides_another_risk(without: Solution, fit: SiteFit) -> bool:
    """Whether pool effects that the tests do not reject would give a far different mean risk.

    Dilution and alike members both leave few pools positive for the positives that they hold. The
    likelihood is then nearly level between the two, and no test of the effects has any power.
    """
    top, axis = fit.peak.parameters, fit.objective.axis("sd", len(fit.groupings) - 1)
    largest = fit.profiler.upper(Target(axis, 1), critical_value(0.9), _LARGEST_TRIED)
    start = top + axis * (largest - axis @ top)
    rival = fit.objective.highest(start, axis[:, None], only_height=True)[1]
    other, usual = fit.mean_risk()(rival.parameters)[0], without.mean_risk()
    if 1 / _LARGE_FACTOR < other / usual(without.peak.parameters)[0] < _LARGE_FACTOR:
        return False
    _, lower, upper = without.risk_interval(usual, 0.95)
    return not lower <= other <= upper


def _p_value_at_usual_accuracy(plain: Solution) -> float:
    tests, score = plain.tests.with_provisional_accuracy(), at_usual_accuracy(plain).point.score
    check = pool_independence(tests, score, plain.link)
    return 1.0 if check is None else check.p_value


def _require_credible_sensitivity(fit: Solution, plain: Solution) -> None:
    """Refuse a fit in which most positives are missed, if alike members would explain it too.

    A normal effect for each pool does not describe a few wholly infected households. The fit then
    prefers to say that nearly everyone is positive, and that the assay finds one in three.
    """
    for found in fit.accuracy():
        unstudied = found.unknown.quantity == SENSITIVITY and not found.unknown.counts
        poor = unstudied and found.estimate < _LEAST_CREDIBLE
        if poor and _p_value_at_usual_accuracy(plain) < LEVEL:
            raise refusal(
                found.unknown,
                "positives share pools so often that either the assay finds only "
                f"{found.estimate:.0%} of them or a pool's members are alike, and these retests "
                "cannot tell which",
            )


def _cluster_groupings(tests: PooledTests) -> list[Grouping]:
    """A model with effects has no robust errors, so its clusters get effects too."""
    if tests.clusters is None or tests.n_groups in (1, tests.n_subgroups):
        return []
    return [unnamed_grouping(CLUSTERS, tests.groups)]


def require_clusters_within_sites(tests: PooledTests, groupings: Sequence[Grouping]) -> None:
    """Site effects take the place of robust errors, so they must cover the stated clusters."""
    if tests.clusters is None or not groupings:
        return
    if not any(is_within(tests.groups, each.codes) for each in groupings):
        raise InputError(
            f"The errors come from the effects of {quoted(groupings[0].name)}, which do not "
            "cover the clusters of `cluster=`. Leave that out, and add its column to `random=`: "
            "village/site gives sites within villages."
        )
