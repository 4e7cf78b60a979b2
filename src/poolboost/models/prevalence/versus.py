"""Each group's prevalence against that of a reference group."""

from collections.abc import Callable, Mapping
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
from poolboost.inference.solution import solve
from poolboost.likelihood.links import LOGIT
from poolboost.models.prevalence.averages import MeanRisks
from poolboost.models.prevalence.contrasts import mover_contrast, score_difference
from poolboost.models.prevalence.curves import TestedOnce
from poolboost.models.prevalence.estimate import (
    CLUSTER_ROBUST,
    INTERVALS,
    ContrastLimits,
    GroupEstimates,
    PrevalenceMethod,
)
from poolboost.models.prevalence.groups import families_of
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
    strata = np.zeros(len(labels), np.int64)
    if others:
        strata = labels.groupby(others, dropna=False, observed=True).ngroup().to_numpy(np.int64)
    references = np.full(len(labels), -1)
    references[strata[is_reference]] = np.flatnonzero(is_reference)
    return references[strata]


def _named(labels: pd.DataFrame, versus: Any) -> dict[str, Any]:
    """From a label, ``COLUMN=label``, a label for each column, or a dict."""
    names = {label_key(name): name for name in labels}
    if not isinstance(versus, Mapping | list | tuple):
        if len(holding := [name for name in labels if _matches(labels[name], versus).any()]) > 1:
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
            hint = suggestion(str(unknown[0]), list(labels), "columns")
            raise InputError(f"{quoted(unknown[0])} is not among the columns of `by=`. {hint}")
        return {names[label_key(name)]: value for name, value in versus.items()}
    if len(versus) != labels.shape[1]:
        raise _no_such_group(",".join(map(as_text, versus)), labels)
    return dict(zip(labels, versus, strict=True))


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
    contrast, limits = found.contrast or _constant_risks(tests, groups, method), []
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
        lower = np.where(np.isnan(lower) | (not method.one_sided), lower, least)
        columns |= {
            name: scale * values,
            f"{name}_lower": scale * lower,
            f"{name}_upper": scale * upper,
        }
    return columns | {"versus_method": [one.method for one in limits]}


def _constant_risks(
    tests: PooledTests, groups: Ints, method: PrevalenceMethod
) -> Callable[[int, int], ContrastLimits | None]:
    """Compare two groups from their own pools, and those of the groups that they depend on."""
    families = families_of(tests, groups) * (not tests.unknowns)

    @lru_cache(maxsize=2)
    def fitted(chosen: frozenset[int]) -> tuple[Ints, MeanRisks]:
        rows = np.isin(families[groups], list(chosen))
        matrix = group_columns(np.unique(groups[rows], return_inverse=True)[1])
        solution = solve(matrix, tests if rows.all() else tests[rows], LOGIT, intercept=False)
        return groups[rows], MeanRisks(solution, Profiler(solution))

    def contrast(group: int, reference: int) -> ContrastLimits | None:
        if method.estimator == "mir" or method.interval == "wald":
            return None
        by_score = method.interval in ("score", "skew-score")
        if by_score:
            pair = curves[group], curves[reference]
            agree = [curve.results_agree for curve in pair]
            saturated = any(curve.results_agree and curve.positives.any() for curve in pair)
            if all(agree) or saturated or tests.clusters is not None:
                return None
        own, means = fitted(frozenset(families[[group, reference]].tolist()))
        found = means.contrast(
            *(np.flatnonzero(own == each) for each in (group, reference)), method.level
        )
        if not by_score:
            return found
        difference = score_difference(*pair, method.level, skew=method.interval == "skew-score")
        name = f"{INTERVALS[str(method.interval)]} (difference), {found.method} (ratio)"
        return ContrastLimits(difference, found.ratio, name)

    curves = [] if method.is_likelihood else TestedOnce.by_group(tests, groups)
    return contrast
