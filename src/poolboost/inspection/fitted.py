"""A fitted model's data, as every explanation takes them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arrays import Bools, Floats
from poolboost.data.covariates import as_levels, as_numbers, select_covariates
from poolboost.data.frames import has_names
from poolboost.data.pairing import paired
from poolboost.data.pooled_tests import PooledTests
from poolboost.data.subgroups import sum_by_group, with_subgroup_mates
from poolboost.errors import InputError
from poolboost.feedback import quietly
from poolboost.inference.sites.groupings import grouping_by
from poolboost.models.base import RiskModel
from poolboost.models.ensemble.sites import with_sites_held_out

_TYPES = {"boolean": "boolean", "date": "datetime64[s]"}


def covariate_table(model: RiskModel, X: Any) -> pd.DataFrame:
    """The model's covariates, each with the one pandas type of its kind."""
    if not (isinstance(model, RiskModel) and model.__sklearn_is_fitted__()):
        raise InputError("This needs a fitted PoolBoost or PoolGLM. Call fit(X, tests) first.")
    kinds = model.covariate_kinds_
    by_name = list(kinds) != [f"x{position}" for position in range(len(kinds))]
    table = select_covariates(X, kinds, by_name=by_name).reset_index(drop=True)
    if len(table) == 0:
        raise InputError("X has no rows. Give the data that the model was fitted on.")
    columns = {name: _typed(table[name], kind) for name, kind in kinds.items()}
    return pd.DataFrame(columns, index=table.index)


def _typed(column: "pd.Series[Any]", kind: str) -> Any:
    if kind in _TYPES:
        return column.astype(_TYPES[kind])  # type: ignore[call-overload]
    return as_levels(column) if kind == "category" else as_numbers(column)


def paired_as_given(X: Any, tests: PooledTests) -> tuple[pd.DataFrame, PooledTests]:
    """`paired`, with the columns of an array left unnamed, so that they match by position."""
    frame, tests = paired(X, tests)
    if not has_names(X):
        frame = frame.set_axis(pd.RangeIndex(frame.shape[1]), axis="columns")
    return frame, tests


def fitted_data(model: RiskModel, X: Any, tests: PooledTests) -> tuple[pd.DataFrame, PooledTests]:
    """The covariates and tests that the model can use, with the clusters that it would find."""
    return clustered_data(model, X, tests)[:2]


def clustered_data(
    model: RiskModel, X: Any, tests: PooledTests
) -> tuple[pd.DataFrame, PooledTests, list[str]]:
    """`fitted_data`, and the columns that gave any clusters that were not stated.

    The tests come back with clusters or marked independent, so that no refit looks again.
    """
    frame, tests = paired_as_given(X, tests)
    table = covariate_table(model, frame)
    tests.warn_if_approximate()
    if (unscored := ~scored_rows(model, table)).any():
        kept = ~with_subgroup_mates(tests, unscored)
        table, tests = table[kept].reset_index(drop=True), tests[kept]
    names: list[str] = []
    if tests.clusters is None and (found := model.found_clusters(table, tests)):
        tests, names = found.tests, found.names
    elif sites := model.site_columns_:
        labels = table[sites][tests.tested].astype(object).fillna("(blank)")
        groupings = [grouping_by(labels, name, [name]) for name in sites]
        if (by_site := with_sites_held_out(tests, groupings)) is not None:
            tests = by_site
            names = [each.name for each in groupings if each.count == by_site.n_groups][:1] or sites
    return table, tests if tests.clusters is not None else tests.with_clusters("none"), names


def scored_rows(model: RiskModel, table: pd.DataFrame) -> Bools:
    """The rows that have a prediction: under a regression, those without blanks."""
    if not table.isna().to_numpy().any():
        return np.ones(len(table), np.bool_)
    with quietly():
        return ~np.isnan(model.log_odds(table))


def without_sites(model: RiskModel, table: pd.DataFrame) -> pd.DataFrame:
    """The covariates proper: a column that names sites with random effects is not explained."""
    return table.drop(columns=model.site_columns_)


def known_covariates(table: pd.DataFrame, names: str | Sequence[str] | None) -> list[str]:
    """The covariates asked for, or all of them."""
    if names is None:
        return list(table.columns)
    wanted = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    for name in wanted:
        if name not in table.columns:
            have = ", ".join(map(repr, table.columns)) or "none"
            raise InputError(f"The model has no covariate {name!r}. Its covariates: {have}.")
    return wanted


def require_groups(tests: PooledTests, count: int, work: str) -> None:
    """Refuse work that needs more independent units than these tests have."""
    if tests.n_groups < count:
        unit = "pools that share no specimen" if tests.clusters is None else "clusters"
        raise InputError(
            f"{work} takes at least {count} {unit}; these tests have {tests.n_groups}."
        )


def by_group(tests: PooledTests, score: Floats) -> Floats:
    """The log-likelihood of each independent unit: a cluster, or else a set of linked pools."""
    return sum_by_group(tests, tests.likelihood.evaluate(score).by_subgroup)


def std_error_of_sum(values: Floats) -> float:
    """The standard error of a sum of independent terms."""
    return float(np.sqrt(len(values) * np.var(values, ddof=1)))
