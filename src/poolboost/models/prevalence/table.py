"""`prevalence`: a table of estimates and intervals, overall or by group."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from poolboost.arguments import check_choice, check_level, is_number
from poolboost.arrays import Bools, Ints
from poolboost.data.frames import as_frame, has_names
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.feedback import progress, warn
from poolboost.models.prevalence.curves import AnyProtocol, Curve, TestedOnce
from poolboost.models.prevalence.joint import estimate_jointly
from poolboost.models.prevalence.single import Estimate, estimate_one
from poolboost.models.regression.formula.covariates import labels_of
from poolboost.models.regression.result import AccuracyEstimate
from poolboost.parallel import one_blas_thread
from poolboost.text import counted

_ESTIMATORS = {"mle": "MLE", "firth": "Firth"}
_CHOSEN_INTERVALS = (None, "lr", "score", "skew-score", "wald")
_INTERVALS = {
    "lr": "likelihood-ratio interval",
    "profile": "profile likelihood-ratio interval",
    "exact": "exact limit",
    "score": "score interval",
    "skew-score": "skew-corrected score interval",
    "wald": "Wald interval",
}


class _WholeTable(pd.DataFrame):
    """Printed in full: pandas fits a frame to the screen by hiding its middle, the estimates."""

    def __repr__(self) -> str:
        with pd.option_context("display.max_columns", None, "display.max_colwidth", None):
            return super().__repr__()


def prevalence(
    tests: PooledTests,
    by: Any = None,
    *,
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
    estimator : {"mle", "firth"}
        Firth's removes most of the MLE's upward bias. It needs pools tested once.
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
    check_choice("estimator", estimator, _ESTIMATORS)
    check_choice("interval", interval, _CHOSEN_INTERVALS)
    level = check_level(level)
    if not is_number(per, 1, 1e15):
        raise InputError(f"per is {per!r}. Give a number of specimens, such as 1000.")
    if not isinstance(tests, PooledTests) or not tests.n_tests:
        raise InputError("Give PooledTests with at least one test, as poolboost.read returns.")
    labels, groups = _groups(by, tests)
    if not tests.tested.all():
        tests = tests[tests.tested]
    tests.warn_if_approximate()
    # For each test and group, whether the test holds a specimen of the group.
    holds = sparse.csr_array((np.ones(len(tests.rows)), groups[tests.rows], tests.starts.copy()))
    holds.sum_duplicates()
    holds.data[:] = 1
    with one_blas_thread():
        found, joint, accuracy = _estimates(tests, groups, holds, estimator, interval, level)

    names = np.where(joint, "joint MLE", _ESTIMATORS[estimator])
    columns: dict[str, Any] = {
        "specimens": np.bincount(groups, tests.sizes).astype(np.int64),
        "tests": holds.sum(axis=0).astype(np.int64),
        "positive_tests": (holds.T @ tests.results).astype(np.int64),
        "estimate": [per * one.estimate for one in found],
        "lower": [per * one.lower for one in found],
        "upper": [per * one.upper for one in found],
        **({"per": per} if per != 1 else {}),
        "method": [_method(name, one, tests.exact) for name, one in zip(names, found, strict=True)],
    }
    for one in accuracy:
        name = one.unknown.name
        columns |= {name: one.estimate, f"{name}_lower": one.lower, f"{name}_upper": one.upper}
    if unidentified := sum(bool(np.isnan(one.estimate)) for one in found):
        warn(
            f"The pools do not tell {counted(unidentified, 'group')} from the groups pooled with "
            "them, so they have an interval but no estimate. Use coarser groups."
        )
    labels = labels.rename(columns=lambda name: f"by_{name}" if name in columns else name)
    return _WholeTable(pd.concat([labels, pd.DataFrame(columns)], axis="columns"))


def _method(estimator: str, found: Estimate, exact: bool) -> str:
    parts = [estimator, _INTERVALS[found.interval], found.clustering]
    return ", ".join(filter(None, [*parts, "" if exact else "approximate likelihood"]))


def _groups(by: Any, tests: PooledTests) -> tuple[pd.DataFrame, Ints]:
    """The groups' labels in sorted order, and the group of each tested row."""
    tested = tests.tested
    if isinstance(by, str) or (isinstance(by, list) and len(by) != tests.n_rows):
        raise InputError(
            "by takes the labels themselves, one for each row, as in by=X['site'] or "
            "by=X[['site', 'week']]."
        )
    if isinstance(by, pd.Categorical):
        by = pd.Series(by)
    frame = pd.DataFrame() if by is None else as_frame(by)
    if not frame.shape[1]:
        return pd.DataFrame(index=range(1)), np.zeros(int(tested.sum()), np.int64)
    if len(frame) != tests.n_rows:
        raise InputError(
            f"by has {counted(len(frame), 'row')}, but the tests cover {tests.n_rows:,}. Give a "
            "label for each row, not for each test."
        )
    if not has_names(by) and frame.shape[1] == 1:
        frame.columns = pd.Index(["group"])
    frame, groups = frame[tested], np.zeros(int(tested.sum()), np.int64)
    for _, column in frame.items():
        labels = labels_of(column)
        slots = len(labels.levels) + 1
        groups = np.unique(groups * slots + labels.codes % slots, return_inverse=True)[1]
    return frame.iloc[np.unique(groups, return_index=True)[1]].reset_index(drop=True), groups


def _estimates(
    tests: PooledTests, groups: Ints, holds: Any, estimator: str, interval: str | None, level: float
) -> tuple[list[Estimate], Bools, list[AccuracyEstimate]]:
    """Each group's estimate, whether it was fitted with others, and any estimated accuracy."""
    count = holds.shape[1]
    # Two groups in one subgroup depend on each other, even where no single test holds both.
    meets = sparse.csr_array((np.ones(len(groups)), (tests.subgroups, groups)))
    families = connected_components(meets.T @ meets, directed=False)[1].astype(np.int64)
    if not tests.accuracy_known:
        families[:] = 0
    joint = (np.bincount(families)[families] > 1) | (not tests.accuracy_known)
    tested_once = tests.n_tests == tests.n_subgroups
    if estimator != "mle" or interval not in (None, "lr"):
        _require_simple_pools(tests, tested_once, joint)

    unanimous = np.isin(holds.T @ tests.results / holds.sum(axis=0), (0, 1))
    alone = partial(
        estimate_one,
        clustered=tests.clusters is not None,
        estimator=estimator,
        interval=interval,
        level=level,
    )
    found: dict[int, Estimate] = {}
    accuracy: list[AccuracyEstimate] = []
    curves = _counted(tests, groups) if tested_once and not joint.any() else None
    with progress("Estimating prevalence", int(families.max()) + 1) as advance:
        for group, curve in enumerate(curves or ()):
            found[group] = alone(curve, unanimous=unanimous[group])
            advance()
        for part, own in () if curves else _split(tests, groups, families):
            members, codes = np.unique(own, return_inverse=True)
            if joint[members[0]]:
                estimates, accuracy = estimate_jointly(part, codes, interval=interval, level=level)
            else:
                estimates = [alone(AnyProtocol(part), unanimous=unanimous[members[0]])]
            found.update(zip(members.tolist(), estimates, strict=True))
            advance()
    return [found[group] for group in range(count)], joint, accuracy


def _require_simple_pools(tests: PooledTests, tested_once: bool, joint: Bools) -> None:
    if not tests.accuracy_known:
        reason = "the accuracy is to be estimated"
    elif not tested_once:
        reason = "some specimens are in more than one test"
    elif joint.any():
        reason = "some pools span groups"
    else:
        return
    raise InputError(
        "Firth's estimate and the score and Wald intervals are for pools tested once, each within "
        f"one group, with a stated accuracy; here {reason}. Use the default, the MLE with a "
        "likelihood-ratio interval, which suits any design."
    )


def _counted(tests: PooledTests, groups: Ints) -> list[Curve]:
    first_rows = tests.rows[tests.starts[:-1]]
    clusters = np.zeros(tests.n_tests) if tests.clusters is None else tests.test_groups
    columns = [tests.pool_sizes, tests.sensitivity, tests.specificity, clusters]
    kinds = np.column_stack(columns).astype(np.float64)
    order = np.argsort(groups[first_rows], kind="stable")
    parts = np.split(order, np.cumsum(np.bincount(groups[first_rows]))[:-1])
    return [TestedOnce.count(kinds[part], tests.results[part].astype(np.float64)) for part in parts]


def _split(tests: PooledTests, groups: Ints, families: Ints) -> Iterator[tuple[PooledTests, Ints]]:
    """Each family's tests and groups. Halving keeps the work near linear with many families."""
    family = families[groups]
    if family.min() == family.max():
        yield tests, groups
        return
    lower = family <= (family.min() + family.max()) // 2
    for half in (lower, ~lower):
        yield from _split(tests[half], groups[half], families)
