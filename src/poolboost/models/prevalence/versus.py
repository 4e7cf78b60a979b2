"""Each group's prevalence against that of a reference group."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arrays import Ints
from poolboost.data.levels import label_key, level_codes
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.feedback import progress
from poolboost.inference.profile import Profiler
from poolboost.inference.solution import Solution, solve
from poolboost.likelihood.links import LOGIT
from poolboost.models.prevalence.averages import MeanRisks
from poolboost.models.prevalence.contrasts import (
    independent_contrast,
    mover_contrast,
    score_difference,
)
from poolboost.models.prevalence.curves import RiskCurve, TestedOnce
from poolboost.models.prevalence.estimate import (
    CLUSTER_ROBUST,
    INTERVALS,
    ContrastLimits,
    GroupEstimates,
    PrevalenceMethod,
)
from poolboost.models.prevalence.groups import curves_of, families_of
from poolboost.models.prevalence.joint import group_columns
from poolboost.text import as_text, listed, quoted, suggestion

_UNKNOWN = ContrastLimits((np.nan, np.nan), (np.nan, np.nan), "")


def references_of(labels: pd.DataFrame, versus: Any) -> Ints:
    """For each group, the one that has the reference's labels and otherwise its own; else -1."""
    if not labels.shape[1]:
        raise InputError("`versus=` names the group to compare the others with. Add `by=`.")
    wanted = _named(labels, versus)
    is_reference = np.ones(len(labels), np.bool_)
    for name, value in wanted.items():
        if not (matches := _matches(labels[name], value)).any():
            raise _no_such_group(value, labels[[name]])
        is_reference &= matches
    if not is_reference.any():
        raise InputError(f"No group has all of {listed([quoted(v) for v in wanted.values()], 9)}.")
    others = [name for name in labels if name not in wanted]
    strata: Ints = np.zeros(len(labels), np.int64)
    if others:
        strata = (
            labels.groupby(others, dropna=False, observed=True).ngroup().to_numpy().astype(np.int64)
        )
    references = np.full(len(labels), -1)
    references[strata[is_reference]] = np.flatnonzero(is_reference)
    return references[strata]


def _named(labels: pd.DataFrame, versus: Any) -> dict[str, Any]:
    """From a label, ``COLUMN=label``, a label for each column, or a dict."""
    names = {label_key(name): name for name in labels.columns}
    if not isinstance(versus, Mapping | list | tuple):
        if (
            len(
                holding := [name for name in labels.columns if _matches(labels[name], versus).any()]
            )
            > 1
        ):
            raise InputError(
                f"{quoted(versus)} is in the columns {listed(holding)}. Say which, as in "
                f"`versus='{holding[0]}={as_text(versus)}'`."
            )
        if holding:
            return {holding[0]: versus}
        name, equals, value = as_text(versus).partition("=")
        versus = {name: value} if equals else as_text(versus).split(",")
    if isinstance(versus, Mapping):
        if unknown := [name for name in versus if label_key(name) not in names]:
            hint = suggestion(str(unknown[0]), labels.columns, "columns")
            raise InputError(f"{quoted(unknown[0])} is not among the columns of `by=`. {hint}")
        return {names[label_key(name)]: value for name, value in versus.items()}
    if len(versus) != labels.shape[1]:
        raise _no_such_group(",".join(map(as_text, versus)), labels)
    return dict(zip(labels.columns, versus, strict=True))


def _matches(column: "pd.Series[Any]", value: Any) -> Any:
    codes, levels = pd.factorize(column)
    [code] = level_codes([as_text(level) for level in levels], [value])
    return codes == (len(levels) if code is None else code)


def _no_such_group(value: Any, labels: pd.DataFrame) -> InputError:
    known = [as_text(each) for _, column in labels.items() for each in column.dropna().unique()]
    hint = suggestion(as_text(value), known, "groups")
    return InputError(f"`versus=` is {quoted(as_text(value))}, which is not a group. {hint}")


def comparisons(
    found: GroupEstimates,
    tests: PooledTests,
    groups: Ints,
    references: Ints,
    method: PrevalenceMethod,
    per: float,
) -> dict[str, Any]:
    """The columns of differences and ratios. A reference has no limits against itself."""
    contrast, limits = found.contrast or _ConstantRisks(found, tests, groups, method), []
    with progress("Comparing the groups", len(references)) as advance:
        for group, reference in enumerate(references.tolist()):
            if reference in (group, -1):
                limits.append(replace(_UNKNOWN, method="reference" if reference >= 0 else ""))
            else:
                pair = found.groups[group], found.groups[reference]
                measured = tests.clusters is None or all(
                    CLUSTER_ROBUST in one.dependence for one in pair
                )
                limits.append((measured and contrast(group, reference)) or mover_contrast(*pair))
            advance()
    own = np.array([one.estimate for one in found.groups])
    other = np.where(references < 0, np.nan, own[references])
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = own / other
    columns: dict[str, Any] = {}
    for name, values, scale, least in (
        ("difference", own - other, per, -1),
        ("ratio", ratios, 1, 0),
    ):
        lower, upper = np.transpose([getattr(one, name) for one in limits])
        # The limits are the likelihood's, and Firth's estimates may lie beyond them.
        lower, upper = (
            np.where(values < lower, values, lower),
            np.where(values > upper, values, upper),
        )
        lower = np.where(np.isnan(lower) | (not method.one_sided), lower, least)
        columns |= {
            name: scale * values,
            f"{name}_lower": scale * lower,
            f"{name}_upper": scale * upper,
        }
    return columns | {"versus_method": [one.method for one in limits]}


class _ConstantRisks:
    """Compares two groups from their own pools, and those of the groups that they depend on."""

    def __init__(
        self, found: GroupEstimates, tests: PooledTests, groups: Ints, method: PrevalenceMethod
    ) -> None:
        self._estimates, self._tests, self._groups, self._method = (
            found.groups,
            tests,
            groups,
            method,
        )
        self._by_pools = families_of(tests, groups)
        self._families = self._by_pools * (not tests.unknowns)
        self._fitted = lru_cache(maxsize=2)(self._fit)

    def __call__(self, group: int, reference: int) -> ContrastLimits | None:
        """None where only the groups' own limits can be combined."""
        method, pair = self._method, [group, reference]
        by_score = method.interval in ("score", "skew-score")
        if method.estimator == "mir" or method.interval == "wald":
            return None
        families = frozenset(self._families[pair].tolist())
        shared = np.count_nonzero(np.isin(self._families, list(families))) > len(families)
        if not shared and self._tests.clusters is None:
            return self._independent(*(self._curve(each) for each in pair))
        # No slope leads back from a risk of 1, so a profile could stop short there.
        if by_score or not all(self._estimates[each].estimate < 1 for each in pair):
            return None
        own, solution = self._fitted(families)
        # The general search is slow, and is needed only where a risk may have to leave zero.
        tied = np.isin(self._by_pools, self._by_pools[pair])
        at_zero = any(self._estimates[each].estimate == 0 for each in np.flatnonzero(tied))
        means = MeanRisks(solution, Profiler(solution) if at_zero else None)
        return means.contrast(
            np.flatnonzero(own == group), np.flatnonzero(own == reference), method.level
        )

    def _curve(self, group: int) -> RiskCurve:
        rows = self._groups == group
        return next(curves_of(self._tests[rows], self._groups[rows]))

    def _independent(self, first: RiskCurve, second: RiskCurve) -> ContrastLimits | None:
        interval, level = self._method.interval, self._method.level
        found = independent_contrast(first.scan(), second.scan(), level)
        if interval not in ("score", "skew-score"):
            return found
        assert isinstance(first, TestedOnce)
        assert isinstance(second, TestedOnce)
        agreed = [curve.positives.any() for curve in (first, second) if curve.results_agree]
        if any(agreed) or len(agreed) == 2:
            return None
        difference = score_difference(first, second, level, skew=interval == "skew-score")
        name = f"{INTERVALS[interval]} (difference), profile (ratio)"
        return ContrastLimits(difference, found.ratio, name)

    def _fit(self, families: frozenset[int]) -> tuple[Ints, Solution]:
        rows = np.isin(self._families[self._groups], list(families))
        matrix = group_columns(np.unique(self._groups[rows], return_inverse=True)[1])
        tests = self._tests if rows.all() else self._tests[rows]
        return self._groups[rows], solve(matrix, tests, LOGIT, intercept=False)
