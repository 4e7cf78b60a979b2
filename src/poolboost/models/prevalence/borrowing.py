"""Intervals for groups that cannot show how much their own clusters differ.

Such a group lies in one cluster, or has an estimate of 0 or 1. Clusters are taken to differ by a
normal effect on the log-hazard, with one standard deviation in every group. Its posterior comes
from the groups that do have several clusters, and the doubt about it widens the intervals too.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy import sparse, special

from poolboost.arrays import Floats, Ints
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.inference.clusters import critical_value
from poolboost.inference.one_parameter import root_between
from poolboost.models.prevalence.curves import CLOGLOG, HIGHEST, RiskCurve, prevalence_at
from poolboost.models.prevalence.estimate import Estimate

BORROWED = "clustering borrowed from other groups"
_SPACING = 0.1
_DEVIATIONS = np.arange(0.05, 3, _SPACING)
# Half-normal with scale 1. Between Chicago's mosquito traps the deviation is 0.5.
_LOG_PRIOR = -(_DEVIATIONS**2) / 2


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
            kernel = special.softmax(-(((grid[:, None] - grid) / deviation) ** 2) / 2, axis=0)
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
