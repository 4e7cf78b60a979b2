"""Each specimen's risk before testing: one number, a column, or a fitted model's prediction."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arrays import Bools, Floats
from poolboost.data.cells.kinds import typed
from poolboost.data.cells.numbers import number_in
from poolboost.data.cells.table import Table
from poolboost.errors import InputError
from poolboost.text import fold

_LONGEST_FOLDER_NAME = 60


def risk_column(risk: str | None) -> str | None:
    """The column that ``risk`` names, unless it is a number."""
    return risk if risk is not None and number_in(risk) is None else None


def stated_risks(table: Table, risk: str) -> Floats:
    """The risk of each of the table's rows, from a number or a column's name."""
    if (number := number_in(risk)) is not None:
        if not 0 < number < 1:
            raise InputError(f"`risk=` is {risk}, but must be between 0 and 1. For 1%, write 0.01.")
        return np.full(len(table), number)
    risks: Floats = complete(table, typed(table, risk, "number")).to_numpy(np.float64)
    problem = "must be from 0 to 1 (5% is 0.05), and is not in {}."
    _refuse(table, risk, (risks < 0) | (risks > 1), problem)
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
    problem = "is blank in {}. Fill it in, or leave those rows out."
    _refuse(table, str(column.name), column.isna().to_numpy(), problem)
    return column


def _refuse(table: Table, name: str, rows: Bools, problem: str) -> None:
    if rows.any():
        message = f"Column {name!r} {problem.format(table.name_rows(rows))}"
        raise InputError(message, rows=table.numbers_of(rows).tolist(), columns=[name])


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
