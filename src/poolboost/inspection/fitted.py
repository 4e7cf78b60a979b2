"""What explanation needs of a fitted model, whether boosted or a regression."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from sklearn.base import clone

from poolboost.arrays import Bools, Floats
from poolboost.data.alignment import aligned
from poolboost.data.frames import as_frame, as_kind, has_names, named_column
from poolboost.data.levels import BLANKS, DASH, label_key
from poolboost.data.pairing import paired
from poolboost.data.pooled_tests import PooledTests
from poolboost.data.subgroups import sum_by_group, with_subgroup_mates
from poolboost.errors import InputError
from poolboost.feedback import quietly
from poolboost.likelihood.links import LINKS, LOGIT

Model: TypeAlias = Any
"""A fitted `PoolBoost` or `PoolGLM`."""


def covariate_table(model: Model, X: Any, tests: PooledTests | None = None) -> pd.DataFrame:
    """The model's covariates as typed pandas columns, with one row for each row of ``tests``."""
    kinds: dict[str, str] | None = getattr(model, "covariate_kinds_", None)
    if kinds is None:
        raise InputError("This needs a fitted PoolBoost or PoolGLM. Call fit(X, tests) first.")
    frame = as_frame(X).reset_index(drop=True)
    by_position = not has_names(X) or list(kinds) == [f"x{j}" for j in range(len(kinds))]
    if by_position and not set(kinds) <= set(frame.columns):
        if frame.shape[1] != len(kinds):
            raise InputError(f"X has {frame.shape[1]} columns; the model has {len(kinds)}.")
        frame = frame.set_axis(list(kinds), axis="columns")
    if tests is not None and not isinstance(tests, PooledTests):
        raise InputError("tests must be a PooledTests, as pb.read and pb.simulate give.")
    if tests is not None and len(frame) != tests.n_rows:
        raise InputError(
            f"X has {len(frame):,} rows and the tests have {tests.n_rows:,}. Give the data that "
            "the model was fitted on."
        )
    if len(frame) == 0:
        raise InputError("X has no rows. Give the data that the model was fitted on.")
    columns = {name: _typed(named_column(frame, name), kind) for name, kind in kinds.items()}
    return pd.DataFrame(columns, index=frame.index)


def fitted_data(model: Model, X: Any, tests: PooledTests) -> tuple[pd.DataFrame, PooledTests]:
    """The covariates and tests, less any subgroups that a regression dropped for their blanks."""
    table = covariate_table(model, aligned(X, getattr(tests, "index", None), "X"), tests)
    table, tests = paired(table, tests.with_index(None))
    table = table.reset_index(drop=True)
    tests.warn_if_approximate()
    if not (unscored := ~scored_rows(model, table)).any():
        return table, tests
    kept = ~with_subgroup_mates(tests, unscored)
    return table[kept].reset_index(drop=True), tests[kept]


def scored_rows(model: Model, table: pd.DataFrame) -> Bools:
    """The rows that have a prediction: under a regression, those without blanks."""
    if not table.isna().to_numpy().any():
        return np.ones(len(table), np.bool_)
    with quietly():
        return ~np.isnan(log_odds(model, table))


def retuned(model: Model) -> Model:
    """An unfitted copy that makes every tuned choice afresh. A regression has none to make."""
    return model.frozen() if model.file_kind == "glm" else clone(model)


def _typed(column: "pd.Series[Any]", kind: str) -> "pd.Series[Any]":
    column = as_kind(column, kind)
    if kind == "number":
        return pd.Series(column.to_numpy(np.float64, na_value=np.nan))
    if kind != "category":
        return column.astype("boolean" if kind == "boolean" else "datetime64[s]")
    # Spellings that a model takes for one level must be one level here too.
    given = column.astype("category").cat
    keys = pd.Series([label_key(level) for level in given.categories], dtype=object)
    codes, _ = pd.factorize(keys.where(~keys.isin(BLANKS) | (keys == DASH)))
    levels = given.categories[(codes >= 0) & ~keys.duplicated().to_numpy()]
    return pd.Series(pd.Categorical.from_codes(np.append(codes, -1)[given.codes], levels))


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


def with_known_accuracy(model: Model, tests: PooledTests) -> PooledTests:
    """The tests, with the model's estimates wherever the accuracy was left to be estimated."""
    if tests.accuracy_known or not hasattr(model, "with_fitted_accuracy"):
        return tests
    known: PooledTests = model.with_fitted_accuracy(tests)
    return known


def log_odds(model: Model, table: pd.DataFrame) -> Floats:
    """Each row's log-odds, whatever the model's link."""
    score = np.asarray(model.decision_function(table), np.float64)
    link = LINKS[getattr(model, "link", LOGIT.name)]
    return score if link is LOGIT else link.log_risk(score) - link.log_complement(score)


def by_group(tests: PooledTests, score: Floats) -> Floats:
    """The log-likelihood of each independent unit: a cluster, or else a subgroup."""
    return sum_by_group(tests, tests.likelihood.evaluate(score).by_subgroup)


def std_error_of_sum(values: Floats) -> float:
    """The standard error of a sum of independent terms."""
    return float(np.sqrt(len(values) * np.var(values, ddof=1)))
