"""Prevalence averaged over a normal effect for each site, or for each pool."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from poolboost.arrays import Floats, Ints
from poolboost.feedback import progress, warn
from poolboost.inference.clusters import critical_value
from poolboost.inference.sites.fit import SiteFit
from poolboost.inference.sites.groupings import POOLS
from poolboost.inference.targets import Smooth, Target
from poolboost.likelihood.links import LOGIT
from poolboost.models.prevalence.contrasts import NO_RISK, profile_contrast
from poolboost.models.prevalence.estimate import (
    ContrastLimits,
    Estimate,
    GroupEstimates,
    PrevalenceMethod,
    exact_critical_value,
)
from poolboost.models.prevalence.joint import accuracy_of

POOL_EFFECT = "an effect for each pool"


def averaged_over_sites(
    fit: SiteFit, matrix: Floats, groups: Ints, name: str, method: PrevalenceMethod
) -> GroupEstimates:
    """Each group's prevalence in the population of sites, every site counting alike."""
    tests, targets, estimates = fit.objective.tests, [], []
    weights = 1.0 * tests.sizes * tests.repeats
    with progress("Profiling the groups", int(groups.max()) + 1) as advance:
        for group in range(groups.max() + 1):
            rows, codes = np.unique(matrix[groups == group], axis=0, return_inverse=True)
            shares = np.bincount(codes.ravel(), weights[groups == group]).astype(np.float64)
            targets.append(fit.mean_score(rows, shares))
            estimates.append(_labelled(_averaged(fit, targets[-1], name, method), fit))
            advance()

    def contrast(group: int, reference: int) -> ContrastLimits | None:
        if not all(0 < estimates[each].estimate < 1 for each in (group, reference)):
            return None
        risks = _as_risk(targets[group]), _as_risk(targets[reference])
        return profile_contrast(
            fit.profiler, *risks, lambda gradient: fit.critical_along(gradient, method.level)
        )

    return replace(_described(fit, estimates, method), contrast=contrast)


def _averaged(fit: SiteFit, log_odds: Smooth, name: str, method: PrevalenceMethod) -> Estimate:
    best, gradient = log_odds(fit.peak.parameters)
    if (risk := float(LOGIT.risk(np.array(best)))) < NO_RISK:
        critical, interval = critical_value(method.level), "profile"
        if method.interval is None:
            critical, interval = max(critical, exact_critical_value(0, method.level)), "exact"
        upper = LOGIT.risk(np.array(fit.profiler.upper(Target(log_odds), critical)))
        return Estimate(0.0, 0.0, float(upper), name, interval)
    limits = fit.profiler.interval(log_odds, fit.critical_along(gradient, method.level))
    lower, upper = LOGIT.risk(np.array(limits)).tolist()
    return Estimate(risk, lower, upper, name, "profile")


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
    estimates = [
        _labelled(Estimate(risk, lower, upper, "shrunken estimate", "posterior"), fit)
        for risk, lower, upper in risks.to_numpy().tolist()
    ]
    return replace(_described(fit, estimates, method), contrast=lambda *_: None)


def _labelled(found: Estimate, fit: SiteFit) -> Estimate:
    pools = any(each.name == POOLS for each in fit.groupings)
    exact = fit.objective.tests.exact and fit.method != "laplace"
    return replace(found, dependence=POOL_EFFECT if pools else "", exact_likelihood=exact)


def _described(
    fit: SiteFit, estimates: Sequence[Estimate], method: PrevalenceMethod
) -> GroupEstimates:
    level = method.confidence
    accuracy = accuracy_of(fit.profiler, fit, method)
    for note in fit.notes:
        warn(note)
    sites: dict[str, pd.DataFrame] = {
        grouping.name: fit.site_table(which, level)
        for which, grouping in enumerate(fit.groupings)
        if grouping.labels.shape[1]
    }
    return GroupEstimates(list(estimates), accuracy, fit.spreads(level), sites)
