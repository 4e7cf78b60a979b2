"""Prevalence from a regression: on covariates, with site effects, or with an effect per pool."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import scipy

from poolboost.arrays import Floats, Ints
from poolboost.data.codes import is_within
from poolboost.data.covariates import group_codes
from poolboost.data.encoding import CovariateEncoder, Indicators
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import ConvergenceError, InputError
from poolboost.feedback import collecting, pass_on, quietly, warn
from poolboost.inference.pool_effects import (
    require_clusters_within_sites,
    with_pool_effects,
)
from poolboost.inference.pool_independence import pool_independence, retested_pools
from poolboost.inference.shared_values import changing_sites, further_sites, with_found_clusters
from poolboost.inference.sites.fit import SiteFit, with_site_effects
from poolboost.inference.sites.groupings import POOLS, Grouping
from poolboost.inference.solution import NO_RISK, Solution
from poolboost.inference.solving import solve
from poolboost.likelihood.links import LOGIT
from poolboost.models.prevalence.averages import mean_risks
from poolboost.models.prevalence.clusters import (
    BORROWED,
    concentration,
    mean_effect_variance,
    require_two_clusters,
    widened,
    with_borrowed_clustering,
)
from poolboost.models.prevalence.constant import accuracy_of, fit_groups, group_columns
from poolboost.models.prevalence.estimate import (
    MEAN_RISK,
    Estimate,
    GroupEstimates,
    PrevalenceMethod,
    rough_error,
)
from poolboost.models.regression.formula.curves import Basis
from poolboost.text import counted

_KNOT_QUANTILES = np.array([0, 0.25, 0.5, 0.75, 1])
# Needless terms raise the mean risk, and add much noise where the riskiest pools are all positive.
_TERM_LEVEL = 0.005
_CERTAIN_LOG_ODDS, _HELD_LOG_ODDS = 9, 30.0
_SATURATED = 1 - 1e-4


def estimate_constant_risks(
    tests: PooledTests, groups: Ints, method: PrevalenceMethod
) -> GroupEstimates:
    """A constant risk in each group, with an effect for each pool if retests call for one."""
    if not _may_need_pool_effects(tests):
        return fit_groups(tests, groups, method)
    with collecting() as notes:
        found = fit_groups(tests, groups, method)
    check = pool_independence(tests, found.log_odds[groups]) if tests.accuracy_known else None
    suspect = not tests.accuracy_known or (check is not None and check.rejected)
    if suspect and (refitted := _with_pool_effects(found, tests, groups, method)):
        return refitted
    pass_on(notes)
    return found


def _may_need_pool_effects(tests: PooledTests) -> bool:
    # Clusters hold whole pools, so their intervals already allow for it, but an accuracy does not.
    covered = tests.clusters is not None and not tests.unknowns
    return not (tests.independent or covered) and retested_pools(tests) > 0


def _with_pool_effects(
    plain: GroupEstimates, tests: PooledTests, groups: Ints, method: PrevalenceMethod
) -> GroupEstimates | None:
    """In place of ``plain``, which takes a pool's members as independent. None if they may be."""
    try:
        fit = _pool_effects(_without_tails(*regression(tests, groups, pd.DataFrame()), groups))
    except InputError:
        # Too many groups for one model, or pools whose members all agree.
        if not tests.accuracy_known:
            raise
        warn("Members of a pool are not independent, so each pool is treated as a cluster.")
        return fit_groups(tests.with_clusters(tests.subgroups), groups, method)
    if fit is None:
        return None
    found = _over_sites(
        fit, groups, "MLE" if len(fit.groupings) == 1 else "mean over sites", method
    )
    if tests.unknowns:
        return found
    kept = list(map(partial(_with_usual_estimate, level=method.level), found.groups, plain.groups))
    if len(kept) == 1 and kept != found.groups:
        warn(
            "The estimate is the usual one, and the interval is from the model with pool effects, "
            f"whose own estimate of {found.groups[0].estimate:.3%} is within a standard error."
        )
    return replace(found, groups=kept)


def _with_usual_estimate(found: Estimate, usual: Estimate, level: float) -> Estimate:
    """The usual estimate, which other software gives too, unless it is a standard error out."""
    close = abs(found.estimate - usual.estimate) <= rough_error(found.lower, found.upper, level)
    if close and found.lower <= usual.estimate <= found.upper:
        return replace(found, estimate=usual.estimate, estimator=usual.estimator)
    return found


def _pool_effects(solution: Solution) -> SiteFit | None:
    if (found := with_pool_effects(solution)) is None:
        return None
    warn(found[1])
    return found[0]


def estimate_with_covariates(
    tests: PooledTests,
    groups: Ints,
    covariates: pd.DataFrame,
    method: PrevalenceMethod,
    fitted: tuple[Floats, Solution] | None = None,
) -> GroupEstimates:
    """Each group has its own intercept, and shares the covariates' effects with the others.

    ``fitted`` is their `regression`, if the caller has it.
    """
    require_two_clusters(tests, groups)
    if tests.results_agree:
        return fit_groups(tests, groups, method)
    if (shared := with_found_clusters(covariates, tests)) is not None:
        warn(shared.note)
        tests, fitted = shared.tests, None
    matrix, fit = fitted or regression(tests, groups, covariates)
    if _may_need_pool_effects(tests) and (
        pools := _pool_effects(_without_tails(matrix, fit, groups))
    ):
        return _over_sites(pools, groups, MEAN_RISK, method)
    if saturated := _saturated(fit):
        warn(
            f"The pools of {counted(saturated, 'specimen')} at the highest risk are nearly all "
            "positive, so those specimens are counted as positive, and the estimate may be too "
            "high. Smaller pools for them would say more."
        )
    specimens = tests.specimens
    means = np.bincount(groups, specimens * LOGIT.risk(fit.score)) / np.bincount(groups, specimens)
    extreme = np.flatnonzero((means <= NO_RISK) | (means >= 1 - NO_RISK)).tolist()
    usual = fit_groups(tests, groups, method).groups if extreme else []
    found = mean_risks(
        fit, groups, MEAN_RISK, method.level, {each: usual[each] for each in extreme}
    )
    found = replace(found, accuracy=accuracy_of(fit, method))
    return with_borrowed_clustering(found, tests, groups, method.level)


def regression(
    tests: PooledTests, groups: Ints, covariates: pd.DataFrame
) -> tuple[Floats, Solution]:
    """A model matrix and its fit: linear in each number, unless the tests call for a spline."""
    fitted = partial(solve, tests=tests, link=LOGIT, intercept=False, drop_redundant=True)
    matrix = group_columns(groups)
    if not covariates.shape[1]:
        return matrix, fitted(matrix)
    encoder = CovariateEncoder.fit(covariates)
    encoded = encoder.transform(covariates, notes=False)
    indicators = Indicators.of(encoder.features, encoded)
    columns = indicators.apply(encoded).toarray()
    fit = fitted(matrix := np.hstack([matrix, columns]))
    for feature, column in zip(indicators.owners, columns.T, strict=False):
        knots = np.unique(np.quantile(column, _KNOT_QUANTILES))
        if feature is None or feature.kind == "category" or len(knots) < 3:
            continue
        # The line is in the matrix already, and takes the place of the last of these columns.
        spline = Basis("cr", 3, knots).columns(column)[:, :-1]
        with suppress(ConvergenceError):
            curved = fitted(wider := np.hstack([matrix, spline]))
            # A few pools that are all positive cannot stop a curve running off to certainty.
            runs_off = _saturated(curved) > _saturated(fit)
            if is_better(curved, fit) and not runs_off:
                matrix, fit = wider, curved
    return matrix, fit


def is_better(wider: Solution, fewer: Solution) -> bool:
    """By a likelihood-ratio test."""
    added = wider.objective.width - fewer.objective.width
    gain = 2 * (wider.log_likelihood - fewer.log_likelihood)
    return bool(added > 0 and gain > scipy.special.chdtri(added, _TERM_LEVEL))


def _saturated(fit: Solution) -> int:
    """How many specimens the fit takes to be positive for certain."""
    return int(fit.tests.specimens @ (fit.score > _CERTAIN_LOG_ODDS))


def _without_tails(matrix: Floats, fit: Solution, groups: Ints) -> Solution:
    """The same fit, with risks that have gone to 0, and groups that have gone to 1, held there.

    They say nothing of the sites, and their infinite coefficients make every profile slow.
    """
    risk = LOGIT.risk(fit.score)
    held = (risk < NO_RISK) | (np.bincount(groups, risk < _SATURATED) == 0)[groups]
    if not fit.flat.tails.size or not held.any() or held.all():
        return fit
    free, offset = matrix * ~held[:, None], _HELD_LOG_ODDS * np.sign(fit.score) * held
    return solve(
        free, fit.tests, LOGIT, intercept=False, offset=offset, also_from=fit, drop_redundant=True
    )


def estimate_with_sites(
    tests: PooledTests,
    labels: pd.DataFrame,
    covariates: pd.DataFrame,
    groupings: Sequence[Grouping],
    method: PrevalenceMethod,
) -> GroupEstimates:
    """Groups that each lie in one site get its shrunken risk; others are averaged over sites."""
    require_clusters_within_sites(tests, groupings)
    groups = group_codes(labels)
    if tests.results_agree:
        return _without_variation(tests, groups, groupings, method)
    holding = [each for each in groupings if is_within(groups, each.codes)]
    if known := max(holding, key=lambda each: each.count, default=None):
        varies = [not is_within(known.codes, group_codes(labels[[name]])) for name in labels]
        labels = labels.loc[:, varies]
    strata = group_codes(labels)
    plain = _without_tails(*regression(tests, strata, covariates), strata)
    fit = with_site_effects(plain, groupings)
    if further := further_sites(covariates, fit):
        warn(further.note)
        fit = with_site_effects(plain, [*groupings, *further.groupings])
    if changing := changing_sites(fit, strata, ", ".join(map(str, labels.columns))):
        sites, by_group = changing
        with suppress(InputError):  # The pools may say too little of each site in each group.
            fit = with_site_effects(plain, [*fit.groupings, *by_group.groupings])
            known = fit.groupings[-1] if known is sites else known
            warn(by_group.note)
    fit = _pool_effects(fit) or fit
    if known is None:
        return _over_sites(fit, groups, "mean over sites", method)
    table = fit.site_table(fit.groupings.index(known), method.level, cells=groups)
    boundary = _at_a_boundary(fit, groups, method)
    estimates = [
        boundary.get(group) or Estimate(risk, lower, upper, "shrunken estimate", "posterior")
        for group, (risk, lower, upper) in enumerate(table[["risk", "lower", "upper"]].to_numpy())
    ]
    return _with_sites_described(GroupEstimates(estimates, contrast=lambda *_: None), fit, method)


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


def _over_sites(fit: SiteFit, groups: Ints, name: str, method: PrevalenceMethod) -> GroupEstimates:
    """Each group's prevalence in the population of sites, every site counting alike."""
    found = mean_risks(fit, groups, name, method.level, _at_a_boundary(fit, groups, method))
    return _with_sites_described(found, fit, method)


def _at_a_boundary(fit: SiteFit, groups: Ints, method: PrevalenceMethod) -> dict[int, Estimate]:
    """For groups at 0 or 1, the usual limit widened by the spread that the other groups show."""
    risk = LOGIT.risk(fit.score)
    free = (np.bincount(groups, risk > NO_RISK) > 0) & (np.bincount(groups, risk < _SATURATED) > 0)
    if free.all():
        return {}
    with quietly():
        usual = fit_groups(fit.tests.with_clusters(None), groups, method).groups
    shares = np.array([concentration(fit.tests, groups, each.codes) for each in fit.groupings])
    variances = mean_effect_variance(fit.sds[:, None], shares).sum(axis=0) + 1e-12
    return {
        group: widened(usual[group], variances[[group]], np.ones(1), method.level, BORROWED)
        for group in np.flatnonzero(~free).tolist()
    }


def _with_sites_described(
    found: GroupEstimates, fit: SiteFit, method: PrevalenceMethod
) -> GroupEstimates:
    pools = "an effect for each pool" if any(each.name == POOLS for each in fit.groupings) else ""
    estimates = [
        replace(one, dependence=one.dependence or pools, exact_likelihood=fit.exact)
        for one in found.groups
    ]
    level, accuracy = method.confidence, accuracy_of(fit, method)
    for note in fit.notes:
        warn(note)
    sites = fit.site_tables(level)
    return GroupEstimates(estimates, accuracy, fit.components(level), sites, found.contrast)
