"""Each group's prevalence against that of a reference group."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arrays import Ints
from poolboost.data.covariates import group_codes
from poolboost.data.levels import label_key, level_codes
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.feedback import progress
from poolboost.inference.solution import Solution
from poolboost.inference.solving import solve
from poolboost.likelihood.links import LOGIT
from poolboost.models.prevalence.averages import mean_contrast
from poolboost.models.prevalence.constant import group_columns
from poolboost.models.prevalence.contrasts import (
    SCORE_INTERVALS,
    independent_contrast,
    mover_contrast,
    reaching_own_limits,
)
from poolboost.models.prevalence.curves import curves_of, families_of
from poolboost.models.prevalence.estimate import (
    CLUSTER_ROBUST,
    ContrastLimits,
    GroupEstimates,
    PrevalenceMethod,
)
from poolboost.text import as_text, listed, quoted, quoted_list, suggestion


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
        raise InputError(f"No group has all of {quoted_list(wanted.values(), 9)}.")
    strata = group_codes(labels.drop(columns=list(wanted)))
    references = np.full(len(labels), -1)
    references[strata[is_reference]] = np.flatnonzero(is_reference)
    return references[strata]


def _named(labels: pd.DataFrame, versus: Any) -> dict[str, Any]:
    """From a label, ``COLUMN=label``, a label for each column, or a dict."""
    names = {label_key(name): name for name in labels.columns}
    if not isinstance(versus, Mapping | list | tuple):
        holding = [name for name in labels.columns if _matches(labels[name], versus).any()]
        if len(holding) > 1:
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
    [code] = level_codes(levels, [value])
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
    contrast, limits = found.contrast or _constant_risk_contrast(found, tests, groups, method), []
    with progress("Comparing the groups", len(references)) as advance:
        for group, reference in enumerate(references.tolist()):
            pair = found.groups[group], found.groups[reference]
            measured = tests.clusters is None or all(
                CLUSTER_ROBUST in one.dependence for one in pair
            )
            if reference in (group, -1):
                name = "reference" if reference == group else ""
                limits.append(ContrastLimits((np.nan, np.nan), (np.nan, np.nan), name))
            elif measured and (profiled := contrast(group, reference)):
                limits.append(reaching_own_limits(profiled, *pair, method))
            else:
                limits.append(mover_contrast(*pair))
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


def _constant_risk_contrast(
    found: GroupEstimates, tests: PooledTests, groups: Ints, method: PrevalenceMethod
) -> Callable[[int, int], ContrastLimits | None]:
    """Compares two groups from their own pools, and those of the groups that they depend on.

    It gives None where only the groups' own limits can be combined.
    """
    families = families_of(tests, groups) * (not tests.unknowns)

    @lru_cache(maxsize=2)
    def fitted(chosen: frozenset[int]) -> tuple[Ints, Solution]:
        rows = np.isin(families[groups], list(chosen))
        matrix = group_columns(np.unique(groups[rows], return_inverse=True)[1])
        return groups[rows], solve(matrix, tests[rows], LOGIT, intercept=False)

    def contrast(*pair: int) -> ContrastLimits | None:
        if method.estimator == "mir" or method.interval == "wald":
            return None
        chosen = frozenset(families[list(pair)].tolist())
        shared = np.count_nonzero(np.isin(families, list(chosen))) > len(chosen)
        if not shared and tests.clusters is None:
            rows = (np.flatnonzero(groups == each) for each in pair)
            first, second = (next(curves_of(tests[own], groups[own])) for own in rows)
            return independent_contrast(first, second, method)
        # No slope leads back from a risk of 1, so a profile could stop short there.
        if method.interval in SCORE_INTERVALS or not all(
            found.groups[each].estimate < 1 for each in pair
        ):
            return None
        own, fit = fitted(chosen)
        one, other = (np.flatnonzero(own == each) for each in pair)
        return mean_contrast(fit, one, other, method.level)

    return contrast
