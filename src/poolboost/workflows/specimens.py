"""A list of specimens that have no tests yet, and the sheet that will hold their pools."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from poolboost.data.covariates import INTERCEPT
from poolboost.errors import InputError
from poolboost.reading.reader import read_covariates
from poolboost.study.grouping import SORTED_GROUPINGS
from poolboost.study.population import logistic_population
from poolboost.study.protocols import Protocol
from poolboost.study.risks import (
    complete,
    model_for_each,
    predicted_risks,
    risk_column,
    stated_risks,
)
from poolboost.text import listed
from poolboost.workflows.job_output import Facts
from poolboost.workflows.settings.job import JobSettings
from poolboost.workflows.settings.jobs import suggested_command
from poolboost.workflows.settings.shared import TABLE
from poolboost.workflows.sources import load_models

LOG_ODDS = "log_odds"
"""The column that lets an analysis allow for pools that were sorted by risk."""


class SpecimenList:
    """The rows of DATA, and their ``risks`` if any of the three sources of them is given.

    ``columns`` are more to read, each a name or None, with its kind. ``keep_all`` carries every
    column that is read over to the output. Given a model for each of the ``pathogens``, a
    specimen's risk is that of having any.
    """

    def __init__(
        self,
        settings: JobSettings,
        columns: Sequence[tuple[str | None, str | None]],
        *,
        keep_all: bool = False,
        pathogens: Sequence[str] = (),
    ) -> None:
        risk, coefficients, layout = settings.risk, settings.coefficients, settings.layout()
        models = _models(settings.model, pathogens)
        self.model: Any = models[0] if models else coefficients or None
        kinds: dict[str, Any] = {name: "number" for name in coefficients if name != INTERCEPT}
        for model in models:
            kinds |= model.covariate_kinds_
        self.covariates = list(kinds)
        for name, kind in [(risk_column(risk), "number"), *columns]:
            if name is not None:
                kinds.setdefault(name, kind)
        if keep_all:
            layout = layout.with_settings(keep=[*layout.keep, *kinds])
        self.rows = read_covariates(settings.data, kinds, layout)
        self.X = self.rows.X[self.covariates]
        self.risks: Any = None
        if risk is not None:
            self.risks = stated_risks(self.rows.table, risk)
        elif models:
            self.risks = 0.0
            for model in models:  # The infections are taken as independent, given the covariates.
                own = predicted_risks(self.rows.table, model, self.X[list(model.covariate_kinds_)])
                self.risks = self.risks + own * (1 - self.risks)
        elif coefficients:
            for name in self.covariates:
                self.complete(name)
            self.risks = logistic_population(self.X, coefficients).risk

    def summary(self) -> Facts:
        facts = [
            (name.replace("Covariates", "Columns"), text) for name, text in self.rows.summary()
        ]
        return Facts(facts, secondary=True)

    def column(self, name: str | None) -> Any:
        return None if name is None else self.rows.X[name]

    def complete(self, name: str) -> Any:
        return complete(self.rows.table, self.rows.X[name])


def _models(path: Path | None, pathogens: Sequence[str]) -> list[Any]:
    models = load_models(path)
    if not isinstance(models, dict):
        return [models] if path else []
    if path and not pathogens:
        raise InputError(
            f"{path} holds a model for each of {listed(list(models))}. Give `model=` one of them, "
            f"such as {path / next(iter(models))}; or, for assign, name them in `pathogen=`."
        )
    return model_for_each(pathogens, models)


def note_unused_settings(settings: JobSettings) -> None:
    """Tell the user of the settings that the others leave without effect."""
    if settings.data is None:
        settings.note_unused("no file is read", *(one.name for one in TABLE))
    if getattr(settings, "grouping", None) in ("random", "arrival"):
        settings.note_unused("these pools are not sorted", "by")


def batches(specimens: SpecimenList | None, settings: JobSettings) -> Any:
    """Each specimen's batch, or the size of consecutive batches."""
    column, size = settings.batch, settings.batch_size
    if column is None:
        return size
    if size is not None:
        raise InputError("Give `batch=` or `batch_size=`, not both.")
    if specimens is None:
        raise InputError("`batch=` names a column of DATA. Without DATA, use `batch_size=`.")
    return specimens.complete(column).array


def sorting_column(
    protocol: Protocol, grouping: str, by: "pd.Series[Any] | None", risks: Any
) -> dict[str, Any]:
    """What the pools are sorted by, which an analysis must allow for: one column, or none."""
    if grouping not in SORTED_GROUPINGS:
        return {}
    if by is not None and not protocol.needs_risks:
        return {str(by.name): by}
    if by is not None:
        if by.dtype.kind != "f" or not by.between(0, 1).all():
            raise InputError(
                f"Informative pools are sorted and sized by risk, but column {by.name!r} does not "
                "hold a risk from 0 to 1 in every row. Leave out `by=`.",
                columns=[str(by.name)],
            )
        risks = by.to_numpy()
    if risks is None or not np.ptp(risks):
        return {}
    return {LOG_ODDS: logit(np.clip(risks, 1e-6, 1 - 1e-6)).round(6)}


def analysis_command(
    job: str, sheet: object, layout: Mapping[str, Any], columns: Mapping[Any, Any], **more: Any
) -> str:
    """The command that analyses a sheet, with these columns as its covariates."""
    codes = [name for name, values in columns.items() if values.dtype == "category"]
    keywords = {**layout, "covariates": list(columns), "categorical": codes, **more}
    return suggested_command(job, sheet, **keywords)


def sheet_layout(protocol: Protocol, pathogens: Sequence[str] = ()) -> dict[str, Any]:
    """The settings with which a command reads the protocol's sheet."""
    pools = protocol.result_columns(bool(pathogens))
    alone = tuple(pools.pop(name) for name in protocol.individual_tests)
    return {"pathogen": list(pathogens), "pools": tuple(pools.items()), "result": alone}
