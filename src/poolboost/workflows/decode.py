"""Who is probably positive, given every test and each specimen's risk before testing."""

from pathlib import Path

import numpy as np
import pandas as pd

from poolboost.reading.dataset import Dataset
from poolboost.study.risks import model_for_each, predicted_risks, risk_column, stated_risks
from poolboost.workflows.job_output import JobOutput, Json, Paragraph, ShownTable, Tables
from poolboost.workflows.pathogens import analyse_each
from poolboost.workflows.settings.job import JobSettings
from poolboost.workflows.sources import exactly_one, load_models, read_tests

_DIGITS = 6


def run(settings: JobSettings) -> JobOutput:
    exactly_one(settings, "risk", "model")
    if settings.json:
        settings.note_unused("--json gives every row", "above")
    risk, model = settings.risk, settings.model
    models = load_models(model)
    kinds: dict[str, str] = {}
    for each in models.values() if isinstance(models, dict) else [models] * bool(model):
        kinds |= each.covariate_kinds_
    codes = [name for name in kinds if kinds[name] == "category"]
    stated = [*filter(None, [risk_column(risk)])]
    datasets = read_tests(settings, list(kinds), by=stated, codes=codes)
    pathogens = [dataset.pathogen for dataset in datasets]
    fitted = dict(zip(pathogens, model_for_each(pathogens, models), strict=True)) if model else {}

    def analyse(dataset: Dataset, out: Path | None) -> JobOutput:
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
        yield from _likely(rows, settings.above)

    return analyse_each(datasets, analyse, settings.out)


def _likely(rows: pd.DataFrame, above: float) -> JobOutput:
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
