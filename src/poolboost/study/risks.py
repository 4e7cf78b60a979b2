"""Each specimen's risk before testing: one number, a column, or a fitted model's prediction."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arguments import number_in, proportion
from poolboost.arrays import Floats
from poolboost.data.cells.kinds import find, typed
from poolboost.data.cells.table import Table
from poolboost.data.frames import rows_error
from poolboost.errors import InputError
from poolboost.text import fold, quoted

_LONGEST_FOLDER_NAME = 60


def risk_column(risk: str | None) -> str | None:
    """The column that ``risk`` names, unless it is a number."""
    return risk if risk is not None and number_in(risk) is None else None


def stated_risks(table: Table, risk: str) -> Floats:
    """The risk of each of the table's rows, from a number or a column's name."""
    if (number := number_in(risk)) is not None:
        return np.full(len(table), proportion("`risk=`", number))
    risks: Floats = complete(table, typed(table, risk, "number")).to_numpy(np.float64)
    if (bad := (risks < 0) | (risks > 1)).any():
        raise find(table, risk).error(bad, "a risk must be from 0 to 1. For 5%, write 0.05.")
    return risks


def predicted_risks(table: Table, model: Any, X: pd.DataFrame) -> Floats:
    """The model's risk for each of the table's rows, whose covariates are ``X``."""
    risks: Floats = model.predict(X)
    if np.isnan(risks).any():
        for name in model.covariate_kinds_:
            complete(table, X[name])
        raise table.error(np.isnan(risks), "the model gives no risk. Correct the covariates.")
    return risks


def complete(table: Table, column: "pd.Series[Any]") -> "pd.Series[Any]":
    """One of the table's columns, which may have no blanks."""
    if (blank := column.isna().to_numpy()).any():
        problem, names = f"Column {quoted(column.name)} is blank in", [str(column.name)]
        raise rows_error(table.index, blank, problem, "Fill it in, or leave those rows out.", names)
    return column


def model_for_each(pathogens: Sequence[str | None], models: Any) -> list[Any]:
    """``models`` is one model, or a dict of them by each pathogen's name or that of its folder."""
    if not isinstance(models, Mapping) and len(pathogens) == 1:
        return [models]
    given = models.items() if isinstance(models, Mapping) else ()
    by_name = {fold(name): model for name, model in given}
    for names in (pathogens, folder_names(pathogens)):
        found = [by_name.get(fold(name or "")) for name in names]
        if None not in found:
            return found
    raise InputError(
        f"There is no model for {pathogens[found.index(None)] or 'an unnamed pathogen'}. Each "
        "pathogen needs its own: give `model=` the folder that was written by a fit with the same "
        "`pathogen=`."
    )


def folder_names(pathogens: Sequence[str | None]) -> list[str]:
    """Each pathogen's folder of results. Its name comes from the data, so it may choose no path."""
    names: list[str] = []
    for pathogen in pathogens:
        name = re.sub(r"[^\w-]+", "_", pathogen or "")[:_LONGEST_FOLDER_NAME]
        while name.casefold() in map(str.casefold, names):
            name += "_"
        names.append(name)
    return names
