"""What differences between clusters do to a prevalence, beyond the robust variance.

Clusters are taken to differ by a normal effect, whose SD has a weak prior. That serves twice:

- A pool's members share their cluster's risk, so a positive pool holds more positives than
  independence implies. `with_cluster_effects` removes that downward bias.
- A group in one cluster, or with an estimate of 0 or 1, cannot show how much its clusters differ.
  `with_borrowed_clustering` widens its interval by the SD that the other groups show.
"""

import copy
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy import sparse, special

from poolboost.arrays import Floats, Ints
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.inference.accuracy import filled_in
from poolboost.inference.clusters import critical_value
from poolboost.inference.flatness import flatness_at
from poolboost.inference.newton import climb
from poolboost.inference.objective import Objective
from poolboost.inference.one_parameter import root_between
from poolboost.inference.scaling import Scaling
from poolboost.inference.solution import Solution
from poolboost.likelihood.links import LOGIT
from poolboost.models.prevalence.curves import (
    CLOGLOG,
    HIGHEST,
    RiskCurve,
    cluster_log_likelihoods,
    prevalence_at,
)
from poolboost.models.prevalence.estimate import Estimate, GroupEstimates

BORROWED = "clustering borrowed from other groups"
_SPACING = 0.1
_DEVIATIONS = np.arange(0.05, 3, _SPACING)
# Half-normal with scale 1. Between Chicago's mosquito traps the deviation is 0.5.
_LOG_PRIOR = -(_DEVIATIONS**2) / 2
_SHIFTS = np.arange(-7, 7.1, 2 * _SPACING)
# Without some sign that clusters differ, the prior alone would raise the estimate.
_LEVEL = 0.1
# In standard errors. Below it the usual estimate stays, which other software gives too.
_NEGLIGIBLE_BIAS = 0.1


def note_constant_risk_bias(found: GroupEstimates, tests: PooledTests, groups: Ints) -> None:
    """Say what `with_cluster_effects` gives, where it differs from these constant risks."""
    if tests.clusters is None or tests.results_agree:
        return
    tests = filled_in(tests, {one.unknown: one.estimate for one in found.accuracy})
    objective = Objective(np.ones((tests.n_rows, 1)), tests, LOGIT, offset=found.log_odds[groups])
    peak = climb(objective, np.zeros(objective.size))
    usual = Solution(
        objective, Scaling(np.zeros(1), np.eye(1)), [peak], flatness_at(objective, peak)
    )
    if (shifted := with_cluster_effects(usual)) is None:
        return
    before, after = (
        np.average(LOGIT.risk(each.peak.point.score), weights=tests.sizes * tests.repeats)
        for each in (usual, shifted[0])
    )
    warn(
        "The clusters differ in risk, and a pool's members share their cluster's, so a constant "
        f"risk is biased. With an effect for each cluster, {after:.3%} of all the specimens are "
        f"positive, not {before:.3%}. To fit such effects, use `random=` in place of `cluster=`."
    )


def with_cluster_effects(solution: Solution) -> tuple[Solution, float] | None:
    """The fit with each cluster's effect as an offset, and the relative standard error that doubt
    about their SD adds to its mean risk. None if that mean hardly changes.

    Refitted, the risks add up to the number of positives that the tests imply. So the effects
    only decide how many a positive pool holds, and every specimen still counts alike.
    """
    objective, tests, sandwich = solution.objective, solution.objective.tests, solution.sandwich
    if sandwich is None or tests.pool_sizes.max() == 1 or tests.n_groups == tests.n_subgroups:
        return None
    link, score, specimens = objective.link, solution.peak.point.score, tests.sizes * tests.repeats
    gradient = np.zeros(objective.size)
    gradient[: objective.width] = objective.along(specimens * np.exp(link.log_slope(score)))
    degrees = sandwich.degrees_of_freedom(gradient)
    if not special.chdtrc(degrees, degrees * sandwich.design_effect(gradient)) < _LEVEL:
        return None
    if np.isin(
        np.bincount(tests.test_groups, tests.results) / np.bincount(tests.test_groups), (0, 1)
    ).all():
        warn(
            "Every cluster's tests are all positive or all negative, so nothing shows how high the "
            "risk is in the positive ones, and the estimate may be too low. Use smaller pools."
        )
        return None
    shifted, (effects, doubt) = copy.copy(objective), _cluster_effects(solution)
    shifted.offset = effects[tests.groups]
    if objective.offset is not None:
        shifted.offset += objective.offset
    peak = climb(shifted, solution.peak.parameters)
    bias = specimens @ (link.risk(peak.point.score) - link.risk(score))
    if not abs(bias) > _NEGLIGIBLE_BIAS * np.sqrt(gradient @ sandwich.covariance @ gradient):
        return None
    flat = flatness_at(shifted, peak)
    return replace(solution, objective=shifted, peaks=[peak], flat=flat, groups=None), doubt


def _cluster_effects(solution: Solution) -> tuple[Floats, float]:
    """The shift in each cluster's scores that gives it its posterior mean risk, and that doubt."""
    objective, tests, score = (
        solution.objective,
        solution.objective.tests,
        solution.peak.point.score,
    )
    link, specimens = objective.link, tests.sizes * tests.repeats
    likelihood = objective.likelihood(solution.peak.parameters)
    values = cluster_log_likelihoods(
        tests, lambda by: likelihood.evaluate(score + by, link), _SHIFTS
    )
    likelihoods = np.exp(values - values.max(axis=1, keepdims=True))
    fitted = np.bincount(tests.groups, specimens * link.risk(score))
    typical = link.score(np.clip(fitted / np.bincount(tests.groups, specimens), 1e-12, 1 - 1e-12))
    weighted = likelihoods * link.risk(np.add.outer(typical, _SHIFTS))
    log_evidence, risks = [], []
    for deviation in _DEVIATIONS:
        kernel = _normal_kernel(_SHIFTS, deviation)
        marginal = likelihoods @ kernel + 1e-300
        by_centre = np.log(marginal).sum(axis=0)
        log_evidence.append(special.logsumexp(by_centre))
        risks.append(weighted @ kernel / marginal @ special.softmax(by_centre))
    posterior = special.softmax(_LOG_PRIOR + log_evidence)
    totals = np.log(risks @ np.bincount(tests.groups, specimens))
    doubt = float(np.sqrt(posterior @ (totals - posterior @ totals) ** 2))
    return link.score(posterior @ risks) - typical, doubt


def _normal_kernel(grid: Floats, deviation: float) -> Floats:
    """(effects, centres): a normal distribution on the grid, centred on each of its points."""
    return special.softmax(-(((grid[:, None] - grid) / deviation) ** 2) / 2, axis=0)


def require_two_clusters(tests: PooledTests, groups: Ints) -> None:
    if tests.clusters is None or concentration(tests, groups, tests.groups).min() < 1:
        return
    which = "The pools all lie" if groups.max() == 0 else "Every group lies"
    raise InputError(
        f"{which} in a single cluster, so the data cannot show how much clusters differ, and no "
        "interval can allow for it. Use groups that hold several clusters, or leave out "
        "`cluster=` to estimate the prevalence in just the clusters that were sampled."
    )


def concentration(tests: PooledTests, groups: Ints, clusters: Ints) -> Floats:
    """For each group, the chance that two of its specimens are from one cluster."""
    counts = sparse.csr_array((1.0 * tests.sizes * tests.repeats, (groups, clusters)))
    return np.asarray(counts.power(2).sum(axis=1) / counts.sum(axis=1) ** 2)


def with_borrowed_clustering(
    estimates: list[Estimate],
    curves: Iterable[RiskCurve],
    tests: PooledTests,
    groups: Ints,
    level: float,
) -> list[Estimate]:
    """Widen each interval that does not yet allow for the clusters, by what ``curves`` show."""
    if tests.clusters is None or all(one.dependence for one in estimates):
        return estimates
    posterior, informed = _deviation_posterior(curves, int(tests.sizes @ tests.repeats))
    label = BORROWED if informed else "clustering assumed"
    return [
        one
        if one.dependence
        else replace(
            widened(one, mean_effect_variance(_DEVIATIONS, share), posterior, level),
            dependence=label,
        )
        for one, share in zip(estimates, concentration(tests, groups, tests.groups), strict=True)
    ]


def _deviation_posterior(curves: Iterable[RiskCurve], specimens: int) -> tuple[Floats, bool]:
    """The chance of each of `_DEVIATIONS`, and whether any group informed it.

    Each group's own level is integrated out: to fit it would halve the variance between pairs.
    """
    grid = np.arange(np.log(0.01 / specimens), HIGHEST, _SPACING)
    informative = []
    for curve in curves:
        values = curve.cluster_values(grid)
        total = values.sum(axis=0)
        if len(values) > 1 and total.max() > max(total[0], total[-1]) + 1e-6:
            informative.append(np.exp(values - values.max(axis=1, keepdims=True)))
    log_posterior = _LOG_PRIOR.copy()
    if informative:
        likelihoods = np.vstack(informative)
        starts = np.cumsum([0, *map(len, informative[:-1])])
        for position, deviation in enumerate(_DEVIATIONS):
            kernel = _normal_kernel(grid, deviation)
            by_group = np.add.reduceat(np.log(likelihoods @ kernel + 1e-300), starts)
            log_posterior[position] += special.logsumexp(by_group, axis=1).sum()
    return special.softmax(log_posterior), bool(informative)


def mean_effect_variance(deviations: Floats, concentrations: Floats) -> Floats:
    """The variance, on the log scale, of the mean of a group's log-normal cluster effects."""
    return np.log1p(concentrations * np.expm1(deviations**2))


def widened(found: Estimate, variances: Floats, posterior: Floats, level: float) -> Estimate:
    """Add a variance between clusters to that within them. ``posterior`` weighs its values."""
    tail = (1 - level) / 2
    lower, centre, upper = CLOGLOG.score(np.array([found.lower, found.estimate, found.upper]))
    if centre == -np.inf:
        # The hazard at which finding no positive has an even chance.
        centre = upper + np.log(np.log(0.5) / np.log(tail))

    def moved(limit: float, way: int) -> float:
        if not np.isfinite(limit):
            return limit
        start = centre if np.isfinite(centre) else limit
        spread = np.sqrt(variances + ((limit - start) / max(critical_value(level), 1e-9)) ** 2)

        def excess(margin: float) -> float:
            # The mean of a log-normal effect lies half its variance above its median.
            return float(posterior @ special.ndtr((way * variances / 2 - margin) / spread)) - tail

        return float(start + way * max(root_between(excess, -10, 100, 1e-9), abs(limit - start)))

    return replace(
        found, lower=prevalence_at(moved(lower, -1)), upper=prevalence_at(moved(upper, 1))
    )
