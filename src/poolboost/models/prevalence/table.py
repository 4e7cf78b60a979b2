"""`prevalence`: a table of estimates and intervals, overall or by group."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from poolboost.arguments import check_choice, check_level, is_number
from poolboost.arrays import Ints
from poolboost.data.covariates import as_levels
from poolboost.data.frames import has_names
from poolboost.data.pairing import paired
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.models.prevalence.estimate import GroupEstimates
from poolboost.models.prevalence.groups import fit_groups
from poolboost.models.prevalence.single import ESTIMATORS
from poolboost.parallel import one_blas_thread
from poolboost.text import counted, setting

INTERVALS = ("lr", "score", "skew-score", "wald")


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
    estimator: str = "mle",
    interval: str | None = None,
    level: float = 0.95,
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
    estimator : {"mle", "firth", "mir"}
        Firth's removes most of the MLE's upward bias. The minimum infection rate is positive pools
        per specimen. Both need pools tested once.
    interval : {None, "lr", "score", "skew-score", "wald"}
        By default the likelihood-ratio interval, with an exact limit where all tests agree.
        The last three need pools tested once.
    level : float
    per : float
        1000 gives positives per 1,000 specimens.

    Returns
    -------
    DataFrame
        For each group its labels, ``specimens``, ``tests``, ``positive_tests``, ``estimate``,
        ``lower``, ``upper`` and ``method``, then any estimated accuracy with its limits.

    Examples
    --------
    >>> import poolboost as pb
    >>> tests = pb.PooledTests([[i] for i in range(10)], [0] * 10, 1, 1, sizes=[50] * 10)
    >>> pb.prevalence(tests, per=1000)[["estimate", "lower", "upper", "method"]].round(3)
       estimate  lower  upper            method
    0       0.0    0.0  7.351  MLE, exact limit
    """
    check_choice("estimator", estimator, ESTIMATORS)
    check_choice("interval", interval, (None, *INTERVALS))
    level = check_level(level)
    if not is_number(per, 1, 1e15):
        raise InputError(f"per is {per!r}. Give a number of specimens, such as 1000.")
    if not isinstance(tests, PooledTests) or not tests.n_tests:
        raise InputError("Give PooledTests with at least one test, as poolboost.read returns.")
    labels, groups = _groups(_columns(by, tests, "by"), has_names(by))
    covariates = _columns(covariates, tests, "covariates")
    if not tests.tested.all():
        tests = tests[tests.tested]
    tests.warn_if_approximate()
    with one_blas_thread():
        if covariates.shape[1]:
            from poolboost.models.prevalence.adjusted import estimate_adjusted

            _require_likelihood_methods(estimator, interval, "covariates")
            found = estimate_adjusted(tests, groups, covariates, level)
        else:
            found = fit_groups(tests, groups, estimator, interval, level)
    if estimator == "mir" and min(tests.sensitivity.min(), tests.specificity.min()) < 1:
        warn("The minimum infection rate is not corrected for sensitivity or specificity.")
    if unidentified := sum(bool(np.isnan(one.estimate)) for one in found.groups):
        warn(
            f"The pools do not tell {counted(unidentified, 'group')} from the groups pooled with "
            "them, so they have an interval but no estimate. Use coarser groups."
        )
    columns = _counts(tests, groups) | _estimates(found, per)
    labels = labels.rename(columns=lambda name: f"by_{name}" if name in columns else name)
    return _WholeTable(pd.concat([labels, pd.DataFrame(columns)], axis="columns"))


def _require_likelihood_methods(estimator: str, interval: str | None, option: str) -> None:
    if estimator != "mle" or interval not in (None, "lr"):
        other = (
            setting("estimator", estimator) if estimator != "mle" else setting("interval", interval)
        )
        raise InputError(
            f"{setting(option)} fits a regression, and {other} is for one risk in each group. "
            "Leave out one of them."
        )


def _columns(values: Any, tests: PooledTests, name: str) -> pd.DataFrame:
    """An argument that holds a value, or a row of values, for each row: those of tested rows."""
    if isinstance(values, str) or (isinstance(values, list) and len(values) != tests.n_rows):
        raise InputError(
            f"{name} takes the values themselves, one for each row, as in {name}=X['site'] or "
            f"{name}=X[['site', 'week']]."
        )
    if isinstance(values, pd.Categorical):
        values = pd.Series(values)
    frame = paired(values, tests, name, keep_repeats=True)[0]
    return frame[tests.tested]


def _groups(frame: pd.DataFrame, named: bool) -> tuple[pd.DataFrame, Ints]:
    """The groups' labels in sorted order, and the group of each row."""
    if not named and frame.shape[1] == 1:
        frame = frame.set_axis(["group"], axis="columns")
    groups, merged = np.zeros(len(frame), np.int64), frame.copy()
    for position, (_, column) in enumerate(frame.items()):
        levels = as_levels(column)
        slots = len(levels.cat.categories) + 1
        codes = levels.cat.codes.to_numpy(np.int64) % slots
        groups = np.unique(groups * slots + codes, return_inverse=True)[1]
        if column.dtype.kind == "O":
            merged.isetitem(position, levels.astype(column.dtype))
    return merged.iloc[np.unique(groups, return_index=True)[1]].reset_index(drop=True), groups


def _counts(tests: PooledTests, groups: Ints) -> dict[str, Any]:
    """A test counts for each group that has a specimen in it."""
    holds = sparse.csr_array((np.ones(len(tests.rows)), groups[tests.rows], tests.starts.copy()))
    holds.sum_duplicates()
    holds.data[:] = 1
    counts = {
        "specimens": np.bincount(groups, tests.sizes * tests.repeats),
        "tests": holds.T @ tests.test_repeats,
        "positive_tests": holds.T @ (tests.test_repeats * tests.results),
    }
    return {name: values.astype(np.int64) for name, values in counts.items()}


def _estimates(found: GroupEstimates, per: float) -> dict[str, Any]:
    columns: dict[str, Any] = {
        "estimate": [per * one.estimate for one in found.groups],
        "lower": [per * one.lower for one in found.groups],
        "upper": [per * one.upper for one in found.groups],
        **({"per": per} if per != 1 else {}),
        "method": [one.method for one in found.groups],
    }
    for one in found.accuracy:
        name = one.unknown.name
        columns |= {name: one.estimate, f"{name}_lower": one.lower, f"{name}_upper": one.upper}
    return columns
