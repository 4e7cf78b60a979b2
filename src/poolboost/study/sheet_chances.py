"""Each specimen's chance of being positive, before testing and given a sheet's results."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arguments import probabilities
from poolboost.arrays import Bools, Floats
from poolboost.data.cells.kinds import typed
from poolboost.data.cells.numbers import number_in, numbers
from poolboost.errors import InputError
from poolboost.reading.layouts.pathogens import PLACEHOLDER
from poolboost.study.arrangement import UNKNOWN, Arrangement, LayerResults
from poolboost.study.bench_sheet import BenchSheet
from poolboost.study.calls import Decision
from poolboost.study.multiplex import accuracy_for
from poolboost.study.notation import assay_for
from poolboost.study.simulation import recorded_tests
from poolboost.text import fold


def tests_done(sheet: BenchSheet, outcome: LayerResults) -> Bools:
    """Negatives within a negative pool were as a rule copied from it, and are no tests."""
    copied = outcome.cleared & (outcome.results == 0) & (sheet.layout.cleared != "tested")
    return np.asarray((outcome.results != UNKNOWN) & ~copied)


def prior_risks(sheet: BenchSheet, risk: Any, model: Any, pathogen: str) -> Floats:
    rows, specimen = sheet.table, np.arange(len(sheet.table))
    if model is not None:
        if isinstance(model, Mapping) or len(sheet.pathogens) > 1:
            models = model.items() if isinstance(model, Mapping) else ()
            model = {fold(name): one for name, one in models}.get(fold(pathogen))
            if model is None:
                raise InputError(f"Give `model=` one model for each pathogen, {pathogen} included.")
        columns = {name: typed(rows, name, kind) for name, kind in model.covariate_kinds_.items()}
        values = model.predict(pd.DataFrame(columns, index=specimen))
        if np.isnan(values).any():
            raise rows.error(np.isnan(values), "the model gives no risk. Fill in the covariates.")
        return np.asarray(values)
    if isinstance(risk, str) and (number := number_in(risk)) is not None:
        risk = number
    if isinstance(risk, str):
        own = sheet.rows if sheet.is_long else rows
        column = own[risk.replace(PLACEHOLDER, pathogen)]
        values = numbers(column, "Write a risk such as 0.01.")
        column.refuse_rows(~((values >= 0) & (values <= 1)), "is not a risk from 0 to 1.")
        if sheet.is_long:
            chosen = sheet.pathogen_of_row == sheet.pathogens.index(pathogen)
            by_specimen = pd.Series(values[chosen], sheet.specimen_of_row[chosen])
            values = by_specimen.reindex(specimen, fill_value=by_specimen.mean()).to_numpy()
        return np.asarray(values)
    n_rows = len(sheet.whole.row_numbers)
    values = probabilities(risk if np.ndim(risk) else [risk] * n_rows, "The risk")
    if len(values) != n_rows:
        raise InputError(f"`risk=` must hold one value for each of the {n_rows:,} rows.")
    return values[rows.positions]


def posterior_risks(
    sheet: BenchSheet, decision: Decision, index: int, risk: Floats, doubted: Bools
) -> Floats:
    """With a perfect assay, contradictory results have no chance to give, and get none."""
    layout, names = sheet.layout, sheet.pathogens
    rates: tuple[Any, Any, Any] = (layout.sensitivity, layout.specificity, layout.dilution)
    rates = accuracy_for(names[index], names, *rates) if names else rates
    assay = assay_for(sheet.protocol, *rates)
    in_order = Arrangement.of_sizes(np.arange(len(risk)), np.ones(len(risk), np.int64))

    def given(usable: Bools) -> Floats:
        outcomes = [
            replace(
                one,
                due=tests_done(sheet, one)[index] & one.layer.holds(usable),
                results=one.results[[index]],
            )
            for one in decision.outcomes
        ]
        any_run = any(one.due.any() for one in outcomes)
        found = recorded_tests(outcomes, in_order, assay).posterior(risk) if any_run else risk
        return np.where(usable, found, np.nan)

    try:
        return given(np.ones(len(risk), np.bool_))
    except InputError:
        return given(np.bincount(sheet.block, doubted)[sheet.block] == 0)
