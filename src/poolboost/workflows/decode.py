"""Who is probably positive, given every test and each specimen's risk before testing."""

from pathlib import Path

import numpy as np
import pandas as pd

from poolboost.reading.dataset import Dataset
from poolboost.study.risks import model_for_each, predicted_risks, risk_column, stated_risks
from poolboost.workflows.outcome import Json, Outcome, Paragraph, ShownTable, Tables
from poolboost.workflows.pathogens import each_pathogen
from poolboost.workflows.sources import LayoutSource, exactly_one, load_models

_DIGITS = 6


def decode(
    source: LayoutSource, risk: str | None, model: Path | None, above: float, out: Path | None
) -> Outcome:
    """``risk`` is a number or a column. Rows with a posterior below ``above`` are not listed."""
    exactly_one(risk=risk, model=model)
    models, model_files = load_models(model)
    kinds: dict[str, str] = {}
    for each in models.values() if isinstance(models, dict) else [models] * bool(model):
        kinds |= each.covariate_kinds_
    source = source.with_categories([name for name in kinds if kinds[name] == "category"])
    datasets = source.load_each(list(kinds), by=[*filter(None, [risk_column(risk)])])
    pathogens = [dataset.pathogen for dataset in datasets]
    fitted = dict(zip(pathogens, model_for_each(pathogens, models), strict=True)) if model else {}

    def analyse(dataset: Dataset, out: Path | None) -> Outcome:
        tests = dataset.tests
        if risk is None:
            prior = predicted_risks(dataset.table, fitted[dataset.pathogen], dataset.X)
            tests = fitted[dataset.pathogen].with_fitted_accuracy(tests)
        else:
            prior = stated_risks(dataset.table, risk)
        rows = dataset.per_input_row(risk=prior, posterior=tests.posterior(prior))
        if not tests.exact:
            rows["method"] = "approximate"
        yield Tables({"Specimens": rows}, out)
        yield Json(rows)
        yield from _likely(rows, above)

    return each_pathogen(datasets, analyse, out, inputs=model_files)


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
