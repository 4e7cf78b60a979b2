"""Regression, with intervals and tests."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from poolboost.data.covariates import paired
from poolboost.errors import InputError
from poolboost.feedback import collecting, warn
from poolboost.inference.sites.result import component_table
from poolboost.models.prevalence.sorting import omitted_columns
from poolboost.models.regression import summary
from poolboost.models.regression.fitting import RegressionFit, require_saveable
from poolboost.models.regression.result import Regression, regression_of
from poolboost.models.regression.settings import RegressionSettings
from poolboost.models.regression.training import prepare
from poolboost.parallel import one_blas_thread
from poolboost.reading.dataset import Dataset
from poolboost.workflows.job_output import JobOutput, Json, Paragraph, ShownTable, Tables
from poolboost.workflows.model_results import RESULT_FILES, model_results, site_table
from poolboost.workflows.pathogens import analyse_each
from poolboost.workflows.prevalence import possible_sort_keys
from poolboost.workflows.settings.analysis_jobs import REGRESSION
from poolboost.workflows.settings.job import JobSettings
from poolboost.workflows.sources import read_tests

if TYPE_CHECKING:
    from poolboost.models.base import RiskModel

COEFFICIENTS = "coefficients.csv"
_HEADINGS = {
    "term_tests": "Tests of each term, after all others but its own interactions",
    "nested_test": "Test against the smaller model",
}


def run(settings: JobSettings) -> JobOutput:
    covariates, has_formula = settings.covariates, settings.formula is not None
    if (covariates and has_formula) or not (covariates or has_formula or settings.random):
        raise InputError("Give either `covariates=` or `formula=`; `formula='1'` has no terms.")
    if settings.out is None:
        settings.note_unused("there is no report without --out", "title", "quick", "seed", "keep")
    regression = RegressionSettings(**settings.keywords(REGRESSION)).checked()
    named, categorical = regression.named_columns()

    def analyse(dataset: Dataset, out: Path | None) -> JobOutput:
        with one_blas_thread():
            with collecting() as notes:  # The summary ends with these.
                rows = prepare(*paired(dataset.X, dataset.tests, keep_repeats=True), regression)
                if out:
                    require_saveable(rows)
                fit = RegressionFit.of(rows, regression)
                fitted = regression_of(fit)
            tests = _ratio_tests(fit, settings.test_terms, settings.against)
        yield Json(summary.json_values(fitted) | tests, [str(note) for note in notes])
        yield Paragraph(f"\n{summary.summary_text(fitted)}", verbatim=True)
        for kind, table in tests.items():
            yield ShownTable(table, f"\n{_HEADINGS[kind]}")
        named = {kind.replace("_", " ").capitalize(): table for kind, table in tests.items()}
        if fitted.sites:
            named["Site effects"] = component_table(fitted.sites).reset_index()
        coefficients = summary.coefficient_table(fitted).reset_index()
        if out:
            yield Tables(named)
            beside = {COEFFICIENTS: coefficients}
            yield from model_results(_estimator(fitted), dataset, out, settings, beside)
        else:
            if omitted := omitted_columns(dataset.X, possible_sort_keys(dataset), dataset.tests):
                warn(omitted.caution)
            by_site = fitted.sites and fitted.sites.tables
            sites = {"Sites": site_table(by_site)} if by_site else {}
            yield Tables({"Coefficients": coefficients} | sites | named)

    columns = list(dict.fromkeys([*covariates, *named]))
    datasets = read_tests(settings, columns, codes=categorical)
    return analyse_each(datasets, analyse, settings.out, (*RESULT_FILES, COEFFICIENTS))


def _estimator(fitted: Regression) -> "RiskModel":
    """Loading scikit-learn takes longer than most fits, so it waits until a report needs it."""
    from poolboost.models.regression.estimator import PoolGLM

    return PoolGLM.of(fitted)


def _ratio_tests(fit: RegressionFit, terms: bool, against: str | None) -> dict[str, pd.DataFrame]:
    tables = {"term_tests": fit.term_tests().reset_index()} if terms else {}
    if against is not None:
        smaller = RegressionSettings(fit.settings.link, against, rare=fit.settings.rare)
        found = fit.nested_test(smaller.checked())
        tables["nested_test"] = pd.DataFrame([{"against": against, **found.to_dict()}])
    return tables
