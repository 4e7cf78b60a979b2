"""A list of specimens that have no tests yet, and the sheet that will hold their pools."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import logit

from poolboost.arrays import Floats
from poolboost.data.cells.options import TableOptions
from poolboost.data.covariates import INTERCEPT
from poolboost.errors import InputError
from poolboost.reading.reader import read_covariates
from poolboost.study.population import logistic_population
from poolboost.study.protocols import Protocol
from poolboost.study.risks import (
    complete,
    model_for_each,
    predicted_risks,
    risk_column,
    stated_risks,
)
from poolboost.workflows.outcome import Facts
from poolboost.workflows.sources import load_models

LOG_ODDS = "log_odds"
"""The column that lets an analysis allow for pools that were sorted by risk."""


class SpecimenList:
    """The rows of a file, and their ``risks`` if any of the three sources of them is given.

    ``columns`` are more to read, each a name or None, with its kind. ``keep_all`` carries every
    column that is read over to the output.
    """

    def __init__(
        self,
        options: TableOptions,
        data: Path,
        columns: Sequence[tuple[str | None, str | None]],
        *,
        risk: str | None,
        model: Path | None,
        coefficients: Mapping[str, float],
        keep_all: bool = False,
    ) -> None:
        models, model_files = load_models(model)
        self.model: Any = model_for_each([None], models)[0] if model else coefficients or None
        kinds: dict[str, Any] = {name: "number" for name in coefficients if name != INTERCEPT}
        kinds |= models.covariate_kinds_ if model else {}
        self.covariates = list(kinds)
        for name, kind in [(risk_column(risk), "number"), *columns]:
            if name is not None:
                kinds.setdefault(name, kind)
        if keep_all:
            options = options.with_settings(keep=[*options.keep, *kinds])
        self.rows = read_covariates(data, kinds, **vars(options))
        self.inputs = [*self.rows.inputs, *model_files]
        self.X = self.rows.X[self.covariates]
        self.risks: Any = None
        if risk is not None:
            self.risks = stated_risks(self.rows.table, risk)
        elif model:
            self.risks = predicted_risks(self.rows.table, self.model, self.X)
        elif coefficients:
            for name in self.covariates:
                self.complete(name)
            self.risks = logistic_population(self.X, coefficients).risk

    def summary(self) -> Facts:
        facts = [
            (name.replace("Covariates", "Columns"), text) for name, text in self.rows.summary()
        ]
        return Facts(facts, aside=True)

    def column(self, name: str | None) -> Any:
        return None if name is None else self.rows.X[name]

    def complete(self, name: str) -> Any:
        return complete(self.rows.table, self.rows.X[name])


def batches(specimens: SpecimenList | None, column: str | None, size: int | None) -> Any:
    """Each specimen's batch, or the size of consecutive batches."""
    if column is None:
        return size
    if size is not None:
        raise InputError("Give `batch=` or `batch_size=`, not both.")
    if specimens is None:
        raise InputError("`batch=` names a column of DATA. Without DATA, use `batch_size=`.")
    return specimens.complete(column).array


def log_odds_of(risk: Any) -> Floats:
    return np.asarray(logit(np.clip(risk, 1e-6, 1 - 1e-6)).round(6))


def sheet_layout(protocol: Protocol, pathogens: Sequence[str] = ()) -> dict[str, Any]:
    """The settings with which a command reads the protocol's sheet."""
    pools = protocol.result_columns(bool(pathogens))
    alone = tuple(pools.pop(name) for name in protocol.individual_tests)
    return {"pathogen": list(pathogens), "pools": tuple(pools.items()), "result": alone}
