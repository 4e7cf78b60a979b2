"""Prevalence averaged over a normal effect for each site, or for each pool."""

from dataclasses import replace

import numpy as np
import pandas as pd

from poolboost.arrays import Floats, Ints
from poolboost.feedback import progress, quietly, warn
from poolboost.inference.scaling import Redundant, scaling_of
from poolboost.inference.sites.fit import SiteFit
from poolboost.inference.sites.groupings import POOLS
from poolboost.inference.solution import Solution, solve
from poolboost.inference.targets import Smooth
from poolboost.likelihood.links import LOGIT
from poolboost.models.prevalence.clusters import (
    BORROWED,
    concentration,
    mean_effect_variance,
    widened,
)
from poolboost.models.prevalence.contrasts import NO_RISK, profile_contrast
from poolboost.models.prevalence.estimate import (
    ContrastLimits,
    Estimate,
    GroupEstimates,
    PrevalenceMethod,
)
from poolboost.models.prevalence.groups import fit_groups
from poolboost.models.prevalence.joint import accuracy_of

POOL_EFFECT = "an effect for each pool"
_SATURATED = 1 - 1e-4
_FAR = 30.0


def without_tails(matrix: Floats, plain: Solution, groups: Ints) -> tuple[Floats, Solution]:
    """The same fit, with risks that have gone to 0, and groups that have gone to 1, held there.

    They say nothing of the sites, and their infinite coefficients make every profile slow.
    """
    objective, score = plain.objective, plain.peak.point.score
    risk = LOGIT.risk(score)
    held = (risk < NO_RISK) | (np.bincount(groups, risk < _SATURATED) == 0)[groups]
    if not plain.flat.tails.size or not held.any() or held.all():
        return matrix, plain
    matrix = matrix * ~held[:, None]
    try:
        scaling_of(matrix, intercept=False)
    except Redundant as redundant:
        matrix = np.delete(matrix, list(redundant.partners), axis=1)
    offset = _FAR * np.sign(score) * held
    return matrix, solve(
        matrix, objective.tests, LOGIT, intercept=False, offset=offset, also_from=plain
    )


def averaged_over_sites(
    fit: SiteFit, matrix: Floats, groups: Ints, name: str, method: PrevalenceMethod
) -> GroupEstimates:
    """Each group's prevalence in the population of sites, every site counting alike."""
    tests, offset = fit.objective.tests, fit.objective.offset
    rows = np.column_stack([matrix, np.zeros(len(matrix)) if offset is None else offset])
    weights, estimates, targets = (
        1.0 * tests.sizes * tests.repeats,
        _at_a_boundary(fit, groups, method),
        {},
    )
    free = [group for group in range(groups.max() + 1) if group not in estimates]
    with progress("Profiling the groups", len(free)) as advance:
        for group in free:
            distinct, codes = np.unique(rows[groups == group], axis=0, return_inverse=True)
            shares = np.bincount(codes.ravel(), weights[groups == group]).astype(np.float64)
            targets[group] = fit.mean_score(distinct[:, :-1], shares, distinct[:, -1])
            best, gradient = targets[group](fit.peak.parameters)
            limits = fit.profiler.interval(
                targets[group], fit.critical_along(gradient, method.level)
            )
            risk, lower, upper = LOGIT.risk(np.array([best, *limits])).tolist()
            estimates[group] = Estimate(risk, lower, upper, name, "profile")
            advance()

    def contrast(group: int, reference: int) -> ContrastLimits | None:
        if not {group, reference} <= targets.keys():
            return None
        risks = _as_risk(targets[group]), _as_risk(targets[reference])
        return profile_contrast(
            fit.profiler, *risks, lambda gradient: fit.critical_along(gradient, method.level)
        )

    return replace(_described(fit, estimates, method), contrast=contrast)


def _at_a_boundary(fit: SiteFit, groups: Ints, method: PrevalenceMethod) -> dict[int, Estimate]:
    """For groups at 0 or 1, the usual limit widened by the spread that the other groups show."""
    tests, risk = fit.objective.tests, LOGIT.risk(fit.peak.point.score)
    free = (np.bincount(groups, risk > NO_RISK) > 0) & (np.bincount(groups, risk < _SATURATED) > 0)
    if free.all():
        return {}
    with quietly():
        usual = fit_groups(tests.with_clusters(None), groups, method).groups
    shares = np.array([concentration(tests, groups, each.codes) for each in fit.groupings])
    variances = mean_effect_variance(fit.sds[:, None], shares).sum(axis=0) + 1e-12
    return {
        group: replace(
            widened(usual[group], variances[[group]], np.ones(1), method.level), dependence=BORROWED
        )
        for group in np.flatnonzero(~free).tolist()
    }


def _as_risk(log_odds: Smooth) -> Smooth:
    def at(parameters: Floats) -> tuple[float, Floats]:
        score, gradient = log_odds(parameters)
        risk = float(LOGIT.risk(np.array(score)))
        return risk, risk * (1 - risk) * gradient

    return at


def of_known_sites(
    fit: SiteFit, which: int, groups: Ints, method: PrevalenceMethod
) -> GroupEstimates:
    """For groups that each lie in one site: their risks, shrunk toward the others'."""
    risks = fit.site_table(which, method.level, cells=groups)[["risk", "lower", "upper"]]
    estimates = {
        group: Estimate(risk, lower, upper, "shrunken estimate", "posterior")
        for group, (risk, lower, upper) in enumerate(risks.to_numpy().tolist())
    }
    estimates |= _at_a_boundary(fit, groups, method)
    return replace(_described(fit, estimates, method), contrast=lambda *_: None)


def _described(
    fit: SiteFit, by_group: dict[int, Estimate], method: PrevalenceMethod
) -> GroupEstimates:
    pools = POOL_EFFECT if any(each.name == POOLS for each in fit.groupings) else ""
    exact = fit.objective.tests.exact and fit.method != "laplace"
    estimates = [
        replace(one, dependence=one.dependence or pools, exact_likelihood=exact)
        for _, one in sorted(by_group.items())
    ]
    level = method.confidence
    accuracy = accuracy_of(fit.profiler, fit, method)
    for note in fit.notes:
        warn(note)
    sites: dict[str, pd.DataFrame] = {
        grouping.name: fit.site_table(which, level)
        for which, grouping in enumerate(fit.groupings)
        if grouping.labels.shape[1]
    }
    return GroupEstimates(estimates, accuracy, fit.spreads(level), sites)
