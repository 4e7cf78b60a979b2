"""Prevalence from a regression: on covariates, with site effects, or with an effect per pool."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from poolboost.arrays import Ints
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.inference.pool_effects import require_clusters_within_sites, with_pool_effects
from poolboost.inference.pool_independence import LEVEL, retested_pools
from poolboost.inference.shared_values import with_found_clusters
from poolboost.inference.sites.fit import SiteFit, with_site_effects
from poolboost.inference.sites.groupings import Grouping, holders
from poolboost.inference.solution import Solution
from poolboost.models.prevalence.adjusted import fit_regression, mean_fitted_risks
from poolboost.models.prevalence.clusters import require_two_clusters
from poolboost.models.prevalence.estimate import Estimate, GroupEstimates, PrevalenceMethod
from poolboost.models.prevalence.groups import fit_groups
from poolboost.models.prevalence.labels import group_codes
from poolboost.models.prevalence.site_effects import (
    averaged_over_sites,
    of_known_sites,
    without_tails,
)

# As a share of the interval's width, which is about four standard errors.
_WITHIN_ERROR = 0.25


def estimate_with_covariates(
    tests: PooledTests, groups: Ints, covariates: pd.DataFrame, method: PrevalenceMethod
) -> GroupEstimates:
    """Each group has its own intercept, and shares the covariates' effects with the others."""
    require_two_clusters(tests, groups)
    if tests.results_agree:
        return fit_groups(tests, groups, method)
    if (shared := with_found_clusters(covariates, tests)) is not None:
        warn(shared.note)
        tests = shared.tests
    matrix, solution = fit_regression(tests, groups, covariates)
    if retested_pools(tests) and (tests.clusters is None or not tests.accuracy_known):
        matrix, finite = without_tails(matrix, solution, groups)
        if (fit := _pool_effects(finite)) is not None:
            return averaged_over_sites(fit, matrix, groups, "mean fitted risk", method)
    return mean_fitted_risks(solution, groups, method)


def estimate_with_pool_effects(
    plain: GroupEstimates, tests: PooledTests, groups: Ints, method: PrevalenceMethod
) -> GroupEstimates | None:
    """In place of ``plain``, which takes a pool's members as independent. None if they may be."""
    try:
        matrix, solution = without_tails(*fit_regression(tests, groups, pd.DataFrame()), groups)
        if (fit := _pool_effects(solution)) is None:
            return None
    except InputError:
        # Too many groups for one model, or pools whose members all agree.
        if not tests.accuracy_known:
            raise
        warn("Members of a pool are not independent, so each pool is treated as a cluster.")
        return fit_groups(tests.with_clusters(tests.subgroups), groups, method)
    name = "MLE" if len(fit.groupings) == 1 else "mean over sites"
    found = averaged_over_sites(fit, matrix, groups, name, method)
    if not tests.accuracy_known:
        return found
    kept = list(map(_with_usual_estimate, found.groups, plain.groups))
    if len(kept) == 1 and kept != found.groups:
        warn(
            "The estimate is the usual one, and the interval is from the model with pool effects, "
            f"whose own estimate of {found.groups[0].estimate:.3%} is within a standard error."
        )
    return replace(found, groups=kept)


def _with_usual_estimate(found: Estimate, usual: Estimate) -> Estimate:
    """The usual estimate, which other software gives too, unless it is a standard error out."""
    close = abs(found.estimate - usual.estimate) <= _WITHIN_ERROR * (found.upper - found.lower)
    if close and found.lower <= usual.estimate <= found.upper:
        return replace(found, estimate=usual.estimate, estimator=usual.estimator)
    return found


def _pool_effects(solution: Solution) -> SiteFit | None:
    if (found := with_pool_effects(solution)) is None:
        return None
    fit, p_value = found
    cause = (
        "Positives share pools more often than chance explains"
        if p_value < LEVEL
        else "The accuracy depends much on whether positives share pools, which is in doubt"
    )
    warn(
        f"{cause} (p = {p_value:.1g}), so each pool has an effect of its own. "
        "`cluster='none'` turns this off."
    )
    return fit


def estimate_with_sites(
    tests: PooledTests,
    labels: pd.DataFrame,
    covariates: pd.DataFrame,
    groupings: Sequence[Grouping],
    method: PrevalenceMethod,
) -> GroupEstimates:
    """Groups that each lie in one site get its effect; any others are averaged over sites."""
    require_clusters_within_sites(tests, groupings)
    groups = group_codes(labels)
    if tests.results_agree:
        return _without_variation(tests, groups, groupings, method)
    holding = [each for each in groupings if holders(groups, each.codes) is not None]
    known = max(holding, key=lambda each: each.count, default=None)
    if known is not None:
        varies = [holders(known.codes, group_codes(labels[[name]])) is None for name in labels]
        labels = labels.loc[:, varies]
    strata = group_codes(labels)
    matrix, plain = without_tails(*fit_regression(tests, strata, covariates), strata)
    fit = with_site_effects(plain, groupings)
    fit = _pool_effects(fit) or fit
    if known is None:
        return averaged_over_sites(fit, matrix, groups, "mean over sites", method)
    return of_known_sites(fit, groupings.index(known), groups, method)


def _without_variation(
    tests: PooledTests, groups: Ints, groupings: Sequence[Grouping], method: PrevalenceMethod
) -> GroupEstimates:
    """Results that all agree cannot show how much sites differ, so the sites become clusters."""
    warn("Every test has the same result, so nothing shows how much the sites differ.")
    for grouping in sorted(groupings, key=lambda each: each.count):
        # Pools may span the sites, and a group may hold only one.
        with suppress(InputError):
            return fit_groups(tests.with_clusters(grouping.codes), groups, method)
    return fit_groups(tests.with_clusters(None), groups, method)
