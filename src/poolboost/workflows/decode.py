"""Who is probably positive, given every test and each specimen's risk before testing."""

from pathlib import Path

import numpy as np
import pandas as pd

from poolboost.arrays import Floats
from poolboost.data.cells.kinds import find
from poolboost.data.cells.numbers import number_in, numbers
from poolboost.errors import InputError
from poolboost.reading.dataset import Dataset
from poolboost.workflows.outcome import Json, Outcome, Paragraph, ShownTable, Tables
from poolboost.workflows.pathogens import each_pathogen
from poolboost.workflows.saved_models import SavedModel, load_with_models
from poolboost.workflows.sources import LayoutSource

_DIGITS = 6


def decode(
    source: LayoutSource,
    *,
    risk: str | None = None,
    model: Path | None = None,
    above: float = 0.05,
    out: Path | None = None,
) -> Outcome:
    """``risk`` is a number or a column. Rows with a posterior below ``above`` are not listed."""
    if (risk is None) == (model is None):
        raise InputError("Give either `risk=` or `model=`, for the risk before testing.")
    number = None if risk is None else number_in(risk)
    if number is not None and not 0 < number < 1:
        raise InputError(f"`risk=` is {risk}, but must be between 0 and 1. For 1%, write 0.01.")
    models: dict[str | None, SavedModel] = {}
    if model is None:
        datasets = source.load_each(by=[str(risk)] if number is None else [])
    else:
        datasets, models = load_with_models(source, model)

    def analyse(dataset: Dataset, out: Path | None) -> Outcome:
        prior: float | Floats
        tests = dataset.tests
        if risk is None:
            fitted = models[dataset.pathogen]
            prior = fitted.risks(dataset)
            tests = fitted.model.with_fitted_accuracy(tests)
        else:
            prior = _risk_column(dataset, risk) if number is None else number
        rows = dataset.per_input_row(risk=prior, posterior=tests.posterior(prior))
        if not tests.exact:
            rows["method"] = "approximate"
        yield Tables({"Specimens": rows}, out)
        yield Json(rows)
        yield from _likely(rows, above)

    yield from each_pathogen(datasets, analyse, out, inputs=[m.path for m in models.values()])


def _risk_column(dataset: Dataset, name: str) -> Floats:
    column = find(dataset.table, name)
    risk = numbers(column, "Write a risk such as 0.01.")
    column.refuse_rows(
        ~((risk >= 0) & (risk <= 1)), "is not a risk from 0 to 1. For 1%, write 0.01."
    )
    return risk


def _likely(rows: pd.DataFrame, above: float) -> Outcome:
    """The likeliest first. Rows that differ only by rounding error stay in the file's order."""
    posterior = rows["posterior"]
    likely, others = rows[posterior >= above], posterior[posterior < above]
    yield Paragraph("")
    if len(likely):
        order = np.argsort(-likely["posterior"].round(_DIGITS).to_numpy(), kind="stable")
        yield ShownTable(likely.iloc[order], digits=_DIGITS)
    if len(others):
        who = f"The other {len(others):,}" if len(likely) else f"All {len(others):,}"
        yield Paragraph(f"{who}: a chance of being positive of at most {others.max():.3g}.")
