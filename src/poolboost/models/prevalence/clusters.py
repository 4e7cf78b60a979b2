"""What differences between clusters do to a prevalence, beyond the robust variance.

Clusters are taken to differ by a normal effect, whose SD has a weak prior. That serves twice:

- A pool's members share their cluster's risk, so a positive pool holds more positives than
  independence implies. `with_cluster_effects` removes that downward bias.
- A group in one cluster, or with an estimate of 0 or 1, cannot show how much its clusters differ.
  `with_borrowed_clustering` widens its interval by the SD that the other groups show.
"""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse, special

from poolboost.arrays import Floats, Ints
from poolboost.data.codes import is_within
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.inference.accuracy import with_estimates
from poolboost.inference.clusters import critical_value
from poolboost.inference.one_parameter import root_between
from poolboost.inference.solution import NO_RISK, Solution
from poolboost.models.prevalence.curves import (
    CLOGLOG,
    HIGHEST,
    cluster_log_likelihoods,
    curves_of,
    families_of,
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


def is_cluster_robust(fit: Solution, contrast: Floats) -> bool:
    return fit.sandwich is not None and not fit.sandwich.rests_on_one_cluster(contrast)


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
    counts = sparse.csr_array((1.0 * tests.specimens, (groups, clusters)))
    return np.asarray(counts.power(2).sum(axis=1) / counts.sum(axis=1) ** 2)


def with_cluster_effects(fit: Solution) -> tuple[Solution, float] | None:
    """The fit with each cluster's effect as an offset, or None if its mean risk hardly changes.

    Refitted, the risks add up to the number of positives that the tests imply. So the effects only
    decide how many a positive pool holds, and every specimen still counts alike. Beside the fit is
    the relative standard error that uncertainty of the clusters' SD adds to its mean risk.
    """
    tests, sandwich = fit.tests, fit.sandwich
    if sandwich is None or tests.pool_sizes.max() == 1 or tests.n_groups == tests.n_subgroups:
        return None
    usual, gradient = fit.mean_risk()(fit.peak.parameters)
    degrees = sandwich.degrees_of_freedom(gradient)
    if not special.chdtrc(degrees, degrees * sandwich.design_effect(gradient)) < _LEVEL:
        return None
    if is_within(tests.test_groups, 1 * tests.results):
        warn(
            "Every cluster's tests are all positive or all negative, so nothing shows how high the "
            "risk is in the positive ones, and the estimate may be too low. Use smaller pools."
        )
        return None
    objective, (effects, sd_error) = copy.copy(fit.objective), _cluster_effects(fit)
    objective.offset = objective.offset + effects[tests.groups]
    refit = Solution.climbed(objective, fit.peak.parameters)
    bias = usual - refit.mean_risk()(refit.peak.parameters)[0]
    error = np.sqrt(gradient @ fit.covariance @ gradient)
    return (refit, sd_error) if abs(bias) > _NEGLIGIBLE_BIAS * error else None


def _cluster_effects(fit: Solution) -> tuple[Floats, float]:
    """The shift in each cluster's scores that gives it its posterior mean risk, and that error."""
    tests, link, score = with_estimates(fit.tests, fit.accuracy()), fit.link, fit.score
    values = cluster_log_likelihoods(
        tests, lambda shift: tests.likelihood.evaluate(score + shift, link), _SHIFTS
    )
    likelihoods = np.exp(values - values.max(axis=1, keepdims=True))
    specimens = np.bincount(tests.groups, tests.specimens)
    fitted = np.bincount(tests.groups, tests.specimens * link.risk(score)) / specimens
    typical = link.score(np.clip(fitted, NO_RISK, 1 - NO_RISK))
    weighted = likelihoods * link.risk(np.add.outer(typical, _SHIFTS))
    log_evidence, risks = [], []
    for kernel, marginal, [by_centre] in _integrated(likelihoods, _SHIFTS, [0]):
        log_evidence.append(special.logsumexp(by_centre))
        risks.append(weighted @ kernel / marginal @ special.softmax(by_centre))
    posterior = special.softmax(_LOG_PRIOR + log_evidence)
    totals = np.log(risks @ specimens)
    sd_error = float(np.sqrt(posterior @ (totals - posterior @ totals) ** 2))
    return link.score(np.minimum(posterior @ risks, 1 - NO_RISK)) - typical, sd_error


def _integrated(
    likelihoods: Floats, grid: Floats, starts: Sequence[int]
) -> Iterator[tuple[Floats, Floats, Floats]]:
    """Integrate out each cluster's effect, for each of `_DEVIATIONS` and any centre on the grid.

    ``likelihoods`` is (clusters, grid), and each group of clusters begins at one of ``starts``. It
    gives the effects' distribution, the clusters' likelihoods and the groups' log-likelihoods, all
    with a column for each centre.
    """
    for deviation in _DEVIATIONS:
        kernel = special.softmax(-(((grid[:, None] - grid) / deviation) ** 2) / 2, axis=0)
        marginal = likelihoods @ kernel + 1e-300
        yield kernel, marginal, np.add.reduceat(np.log(marginal), starts)


def with_borrowed_clustering(
    found: GroupEstimates, tests: PooledTests, groups: Ints, level: float
) -> GroupEstimates:
    """Widen each interval that does not yet allow for the clusters, if there are any."""
    if tests.clusters is None or all(one.dependence for one in found.groups):
        return found
    posterior, informed = _deviation_posterior(tests, families_of(tests, groups)[groups])
    label, estimates = BORROWED if informed else "clustering assumed", []
    for one, share in zip(found.groups, concentration(tests, groups, tests.groups), strict=True):
        variances = mean_effect_variance(_DEVIATIONS, share)
        estimates.append(
            one if one.dependence else widened(one, variances, posterior, level, label)
        )
    return replace(found, groups=estimates)


def _deviation_posterior(tests: PooledTests, groups: Ints) -> tuple[Floats, bool]:
    """The chance of each of `_DEVIATIONS`, and whether any group informed it.

    Each group's own level is integrated out: to fit it would halve the variance between pairs.
    """
    grid = np.arange(np.log(0.01 / int(tests.specimens.sum())), HIGHEST, _SPACING)
    informative = []
    for curve in curves_of(tests.with_provisional_accuracy(), groups):
        values = curve.cluster_values(grid)
        total = values.sum(axis=0)
        if len(values) > 1 and total.max() > max(total[0], total[-1]) + 1e-6:
            informative.append(np.exp(values - values.max(axis=1, keepdims=True)))
    if not informative:
        return special.softmax(_LOG_PRIOR), False
    starts = np.cumsum([0, *map(len, informative[:-1])]).tolist()
    by_deviation = _integrated(np.vstack(informative), grid, starts)
    log_evidence = [special.logsumexp(by_group, axis=1).sum() for *_, by_group in by_deviation]
    return special.softmax(_LOG_PRIOR + log_evidence), True


def mean_effect_variance(deviations: Floats, concentrations: Floats) -> Floats:
    """The variance, on the log scale, of the mean of a group's log-normal cluster effects."""
    return np.log1p(concentrations * np.expm1(deviations**2))


def widened(
    found: Estimate, variances: Floats, posterior: Floats, level: float, label: str
) -> Estimate:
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

    lower, upper = prevalence_at(moved(lower, -1)), prevalence_at(moved(upper, 1))
    return replace(found, lower=lower, upper=upper, dependence=label)
