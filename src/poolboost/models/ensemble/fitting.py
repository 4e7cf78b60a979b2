"""Fit an ensemble in turn with what lies beside it: site effects, and the assay's accuracy."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from poolboost.arrays import Floats
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.feedback import quietly, warn
from poolboost.inference.accuracy import (
    AccuracyEstimate,
    accuracy_notes,
    with_estimates,
)
from poolboost.inference.pool_effects import (
    and_pools,
    may_distort_the_assay,
    with_pool_effects,
)
from poolboost.inference.sites.fit import SiteFit, fit_sites
from poolboost.inference.sites.groupings import Grouping
from poolboost.inference.sites.result import SiteResult
from poolboost.inference.solving import fit_accuracy, solve
from poolboost.likelihood.links import LOGIT
from poolboost.models.ensemble.fitted import EnsembleFit
from poolboost.models.ensemble.sites import SitePlan
from poolboost.models.ensemble.terms import Ensemble

# Below this intraclass correlation, effects within sites and across them are about the same.
_NEGLIGIBLE_ICC = 0.02
# The scores are refitted until the assay's estimates move less than this.
_SETTLED, _MOST_FITS = 0.004, 4


def fit_with_sites_and_assay(
    fit_scores: Callable[[PooledTests], EnsembleFit],
    covariates: pd.DataFrame,
    plan: SitePlan,
    level: float | None,
    *,
    required: bool,
) -> EnsembleFit:
    """``fit_scores`` takes tests of known accuracy.

    Unless they are ``required``, it leaves out site effects that these tests cannot estimate.
    """
    tests, groupings = plan.tests, plan.groupings
    assumed = tests.with_provisional_accuracy()
    fit = replace(fit_scores(assumed), clusters_found=plan.found)
    if tests.accuracy_known and not groupings:
        return fit
    matrix = fit.encoder.transform(covariates, notes=False)[tests.tested]
    tested, score = tests[tests.tested], fit.ensemble.predict(matrix)
    groupings = and_pools(groupings, tested) if plan.pool_effects else groupings
    try:
        offset_fit = _OffsetFit.fit(tested, score, groupings)
    except InputError as error:
        if required:
            raise
        warn(f"The sites get no effects of their own. {error}")
        offset_fit, groupings, plan = _OffsetFit(tested, score), [], replace(plan, columns=())
    if not plan.independent_in_pools and (with_pools := _groupings_with_pools(offset_fit)):
        groupings = with_pools
        offset_fit = _OffsetFit.fit(tested, score, groupings)
    if not tests.accuracy_known:
        for _ in range(_MOST_FITS - 1):
            known = with_estimates(tests, offset_fit.accuracy(None))
            moves = known.sensitivity - assumed.sensitivity, known.specificity - assumed.specificity
            if np.abs(moves).max() < _SETTLED:
                break
            with quietly():
                assumed, fit = known, replace(fit, ensemble=fit_scores(known).ensemble)
            offset_fit = _OffsetFit.fit(tested, fit.ensemble.predict(matrix), groupings)
    accuracy = tuple(offset_fit.accuracy(level))
    for note in accuracy_notes(tested, accuracy):
        warn(note)
    if offset_fit.sites is not None:
        offset_fit.sites.warn_if_approximate()
    return replace(
        fit,
        ensemble=offset_fit.at_typical_site(fit.ensemble),
        site_columns=plan.columns,
        sites=offset_fit.site_result(level),
        accuracy=accuracy,
    )


def _groupings_with_pools(offset_fit: "_OffsetFit") -> list[Grouping] | None:
    """Alike members confirm a positive pool as a better assay would, and so pass for one."""
    tests, score = offset_fit.tests, offset_fit.score
    if not may_distort_the_assay(tests):
        return None
    plain = offset_fit.sites or solve(
        np.ones((len(score), 1)), tests, LOGIT, intercept=True, offset=score
    )
    if (found := with_pool_effects(plain)) is None:
        return None
    warn(found[1])
    return list(found[0].groupings)


@dataclass(frozen=True, eq=False)
class _OffsetFit:
    """With site effects, a typical site's log-odds are ``shift + scale * score``."""

    tests: PooledTests
    score: Floats
    sites: SiteFit | None = None
    scale: float = 1.0

    @classmethod
    def fit(cls, tests: PooledTests, score: Floats, groupings: list[Grouping]) -> "_OffsetFit":
        """The scores were fitted across sites, which flattens effects by a factor 1 - ICC."""
        if not groupings:
            return cls(tests, score)
        ones, scale = np.ones((len(score), 1)), 1.0
        sites = fit_sites(ones, tests, LOGIT, groupings, score)
        icc = max(each.icc for each in sites.components(None))
        if icc > _NEGLIGIBLE_ICC and np.ptp(score) > 0:
            scale = 1 / (1 - min(icc, 0.5))
            sites = fit_sites(ones, tests, LOGIT, groupings, scale * score)
        return cls(tests, score, sites, scale)

    def accuracy(self, level: float | None) -> list[AccuracyEstimate]:
        if self.tests.accuracy_known:
            return []
        return (self.sites or fit_accuracy(self.tests, self.score)).accuracy(level)

    def site_result(self, level: float | None) -> SiteResult | None:
        if self.sites is None:
            return None
        return SiteResult.of(self.sites, level or 0.95, profile=level is not None)

    def at_typical_site(self, ensemble: Ensemble) -> Ensemble:
        if self.sites is None:
            return ensemble
        intercept = float(self.sites.coefficients[0]) + self.scale * ensemble.intercept
        return Ensemble(intercept, [term.scaled(self.scale) for term in ensemble.terms])
