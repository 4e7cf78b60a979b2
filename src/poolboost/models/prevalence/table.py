"""`prevalence`: a table of estimates and intervals, overall or by group."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from poolboost.arguments import number
from poolboost.arrays import Ints
from poolboost.data.covariates import group_codes
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.inference.pool_independence import retested_pools
from poolboost.inference.sites.groupings import groupings_of
from poolboost.likelihood.links import LOGIT
from poolboost.models.prevalence.averages import corrected_overall
from poolboost.models.prevalence.estimate import Estimate, GroupEstimates, PrevalenceMethod
from poolboost.models.prevalence.labels import group_labels, named_values, row_values, site_values
from poolboost.models.prevalence.modelled import (
    estimate_constant_risks,
    estimate_with_covariates,
    estimate_with_sites,
)
from poolboost.models.prevalence.sorting import allowing_for_sorting, may_be_sorted
from poolboost.models.prevalence.versus import comparisons, references_of
from poolboost.parallel import one_blas_thread
from poolboost.text import counted, setting


class _WholeTable(pd.DataFrame):
    """Printed in full: pandas fits a frame to the screen by hiding its middle, the estimates."""

    def __repr__(self) -> str:
        with pd.option_context("display.max_columns", None, "display.max_colwidth", None):
            return super().__repr__()


def prevalence(
    tests: PooledTests,
    by: Any = None,
    *,
    covariates: Any = None,
    random: Any = None,
    versus: Any = None,
    data: Any = None,
    estimator: str = "mle",
    interval: str | None = None,
    level: float = 0.95,
    one_sided: bool = False,
    per: float = 1,
) -> pd.DataFrame:
    """Estimate the share of specimens that are positive, under any protocol.

    Groups that share a pool are fitted jointly. Intervals allow for clusters if the tests have
    them, and an accuracy given as ``"estimate"`` is fitted too.

    Parameters
    ----------
    tests : PooledTests
    by : array, Series, dict or DataFrame, optional
        One label, or one row of labels, for each row of the tests. Blanks form a group.
    covariates : array, Series, dict or DataFrame, optional
        What the pools were sorted by. The estimate is then the mean of the specimens' risks from
        a logistic regression, since a constant risk understates it where pools are alike.
    random : array, Series, DataFrame or list of those, optional
        Each row's site. The estimate is then the mean over sites or, ``by`` site, each site's
        shrunken risk. A frame's columns nest from the left, and a list's items cross.
    versus : label, tuple or dict, optional
        The group that the others are compared with. A label of just one column of ``by`` is
        the reference within each combination of the other columns.
    data : DataFrame, optional
        With it, ``by``, ``covariates`` and ``random`` may be names, as in ``"village/site"``.
        Without ``covariates``, it is searched for columns that pools were sorted by.
    estimator : {"mle", "firth", "mir"}
        Firth's removes most of the MLE's upward bias. The minimum infection rate is positive pools
        per specimen. Both need pools tested once.
    interval : {None, "lr", "score", "skew-score", "wald"}
        By default the likelihood-ratio interval, with an exact limit where all tests agree.
        The last three need pools tested once.
    level : float
    one_sided : bool
        Give only an upper limit, at that level.
    per : float
        1000 gives positives per 1,000 specimens.

    Returns
    -------
    DataFrame
        For each group its labels, ``specimens``, ``tests``, ``positive_tests``, ``estimate``,
        ``lower``, ``upper`` and ``method``, then any ``difference`` and ``ratio``, estimated
        accuracy, and each ``sd[site]`` and ``icc[site]``. Where clusters of unequal risk bias the
        estimates by under a standard error, ``corrected_overall`` is the prevalence of all the
        specimens without that bias. A larger bias is removed from the estimates themselves.
        Limits end in ``_lower`` and ``_upper``.

    Examples
    --------
    >>> import poolboost as pb
    >>> tests = pb.PooledTests([[i] for i in range(10)], [0] * 10, 1, 1, sizes=[50] * 10)
    >>> pb.prevalence(tests, per=1000)[["estimate", "lower", "upper", "method"]].round(3)
       estimate  lower  upper            method
    0       0.0    0.0  7.351  MLE, exact limit
    """
    method = PrevalenceMethod(estimator, interval, level, one_sided)
    return fit_prevalence(tests, by, covariates, random, versus, data, method, per).table


@dataclass(frozen=True)
class PrevalenceTables:
    """``groups`` has a row for each group. What is fitted for them all is in ``found``.

    ``corrected`` is the prevalence of all the specimens, where clusters bias the groups' own.
    """

    groups: pd.DataFrame
    found: GroupEstimates
    corrected: Estimate | None

    @property
    def table(self) -> pd.DataFrame:
        def with_limits(name: str, value: float, limits: Any) -> dict[str, float]:
            return {name: value, f"{name}_lower": limits.lower, f"{name}_upper": limits.upper}

        shared: dict[str, float] = {}
        if self.corrected:
            shared |= with_limits("corrected_overall", self.corrected.estimate, self.corrected)
        for one in self.found.accuracy:
            shared |= with_limits(one.unknown.name, one.estimate, one)
        for each in self.found.components:
            shared |= with_limits(f"sd[{each.name}]", each.sd, each)
            shared |= {f"p_value[{each.name}]": each.p_value, f"icc[{each.name}]": each.icc}
        return _WholeTable(_beside(self.groups, shared))


def fit_prevalence(
    tests: PooledTests,
    by: Any,
    covariates: Any,
    random: Any,
    versus: Any,
    data: Any,
    method: PrevalenceMethod,
    per: float,
) -> PrevalenceTables:
    """`prevalence`, with the tables of sites that its one table has no room for."""
    number("per", per, at_least=1, at_most=1e15, example="1000 is per 1,000")
    if not isinstance(tests, PooledTests) or not tests.n_tests:
        raise InputError("Give PooledTests with at least one test, as poolboost.read returns.")
    data = None if data is None else row_values(data, tests, "data")
    labels = named_values(by, data, tests, "by", "group")
    covariates = named_values(covariates, data, tests, "covariates")
    sites, random = site_values(random, data, tests)
    rows = np.flatnonzero(tests.tested)
    tests = (tests if tests.tested.all() else tests[rows]).with_index(None)
    if tests.has_repeats and retested_pools(tests):
        copies, tests = tests.written_out()
        rows = rows[copies]
    labels, covariates, sites = (frame.iloc[rows] for frame in (labels, covariates, sites))
    groups = group_codes(labels)
    names = group_labels(labels, groups)
    references = None if versus is None else references_of(names, versus)
    if (random or covariates.shape[1]) and not method.is_likelihood:
        other = "estimator" if method.estimator != "mle" else "interval"
        raise InputError(
            f"{setting('random' if random else 'covariates')} fits a regression, and "
            f"{setting(other, getattr(method, other))} is for a constant risk in each group. Leave "
            "out one of them."
        )
    tests.warn_if_approximate()
    corrected = None
    with one_blas_thread():
        if random:
            groupings = groupings_of(sites, random)
            found = estimate_with_sites(tests, labels, covariates, groupings, method)
        elif covariates.shape[1]:
            found = estimate_with_covariates(tests, groups, covariates, method)
        else:
            found = estimate_constant_risks(tests, groups, method)
            if data is not None and may_be_sorted(tests):
                others = data.iloc[rows].drop(columns=list(labels), errors="ignore")
                found = allowing_for_sorting(found, tests, groups, others, method)
            # Only constant risks come without a model that compares the groups.
            if found.contrast is None:
                found, corrected = _allowing_for_unequal_clusters(found, tests, groups, method, per)
        columns = _counts(tests, groups) | _estimates(found, method, per)
        if references is not None:
            columns |= comparisons(found, tests, groups, references, method, per)
    if method.estimator == "mir" and min(tests.sensitivity.min(), tests.specificity.min()) < 1:
        warn("The minimum infection rate is not corrected for sensitivity or specificity.")
    if unidentified := sum(bool(np.isnan(one.estimate)) for one in found.groups):
        warn(
            f"The pools do not tell {counted(unidentified, 'group')} from the groups pooled with "
            "them, so they have an interval but no estimate. Use coarser groups."
        )
    return PrevalenceTables(_beside(names, columns), found, corrected)


def _allowing_for_unequal_clusters(
    plain: GroupEstimates, tests: PooledTests, groups: Ints, method: PrevalenceMethod, per: float
) -> tuple[GroupEstimates, Estimate | None]:
    """The usual estimates, which other software gives too, unless they are a standard error out.

    If they stay, `corrected_overall` comes with them, in the table's units.
    """
    if (corrected := corrected_overall(plain, tests, groups, method.level)) is None:
        return plain, None
    (one, far), specimens = corrected, np.bincount(groups, tests.specimens)
    usual = per * np.average(LOGIT.risk(plain.log_odds), weights=specimens)
    lower = 0.0 if method.one_sided else per * one.lower
    one = replace(one, estimate=per * one.estimate, lower=lower, upper=per * one.upper)
    unit = f" per {per:,.0f}" * (per != 1)
    cause = (
        "Some clusters have a higher risk than others, and their positive pools often hold several "
        "positives, which the usual estimate misses."
    )
    # An upper limit is asked for to rule a prevalence out, so it must never be too low.
    if (far or method.one_sided) and method.is_likelihood:
        with suppress(InputError):  # Too many groups for one model.
            found = estimate_with_covariates(tests, groups, pd.DataFrame(), method)
            warn(f"{cause} It gives {usual:.4g}{unit} overall. The estimates here allow for that.")
            return found, None
    warn(
        f"{cause} Corrected for that, the figure for all the specimens together is "
        f"{one.estimate:.4g}{unit}, in place of {usual:.4g}."
    )
    return plain, one


def _beside(labels: pd.DataFrame, columns: dict[str, Any]) -> pd.DataFrame:
    labels = labels.rename(columns=lambda name: f"by_{name}" if name in columns else name)
    return pd.concat([labels, pd.DataFrame(columns, labels.index)], axis="columns")


def _counts(tests: PooledTests, groups: Ints) -> dict[str, Any]:
    """A test counts for each group that has a specimen in it."""
    holds = sparse.csr_array((np.ones(len(tests.rows)), groups[tests.rows], tests.starts.copy()))
    holds.sum_duplicates()
    holds.data[:] = 1
    counts = {
        "specimens": np.bincount(groups, tests.specimens),
        "tests": holds.T @ tests.test_repeats,
        "positive_tests": holds.T @ (tests.test_repeats * tests.results),
    }
    return {name: values.astype(np.int64) for name, values in counts.items()}


def _estimates(found: GroupEstimates, method: PrevalenceMethod, per: float) -> dict[str, Any]:
    return {
        "estimate": [per * one.estimate for one in found.groups],
        "lower": [0.0 if method.one_sided else per * one.lower for one in found.groups],
        "upper": [per * one.upper for one in found.groups],
        **({"per": per} if per != 1 else {}),
        "method": [one.method + ", one-sided" * method.one_sided for one in found.groups],
    }
