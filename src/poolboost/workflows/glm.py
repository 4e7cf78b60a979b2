"""Regression, with intervals and tests."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from poolboost.errors import InputError
from poolboost.feedback import collecting
from poolboost.models.regression.estimator import PoolGLM
from poolboost.reading.dataset import Dataset
from poolboost.workflows.model_results import RESULT_FILES, SITES, model_results, site_table
from poolboost.workflows.outcome import Files, Json, Outcome, Paragraph, ShownTable, Tables
from poolboost.workflows.pathogens import each_pathogen
from poolboost.workflows.sources import LayoutSource, ReportSettings

COEFFICIENTS = "coefficients.csv"
_HEADINGS = {
    "term_tests": "Tests of each term, after all others but its own interactions",
    "nested_test": "Test against the smaller model",
}


def glm(
    source: LayoutSource,
    *,
    report: ReportSettings,
    covariates: Sequence[str] = (),
    formula: str | None = None,
    random: Sequence[str] = (),
    test_terms: bool = False,
    against: str | None = None,
    out: Path | None = None,
    **settings: Any,
) -> Outcome:
    """``settings`` are those of `PoolGLM`."""
    if (covariates and formula is not None) or not (covariates or formula is not None or random):
        raise InputError("Give either `covariates=` or `formula=`; `formula='1'` has no terms.")
    settings |= {"formula": formula, "random": random or None}
    named, categorical = PoolGLM(**settings).named_columns()
    source, covariates = (
        source.with_categories(categorical),
        list(dict.fromkeys([*covariates, *named])),
    )

    def analyse(dataset: Dataset, out: Path | None) -> Outcome:
        model = PoolGLM(**settings)
        if out:
            model.check_saveable(dataset.X, dataset.tests)
        with collecting() as notes:  # The summary ends with these.
            model.fit(dataset.X, dataset.tests)
        tests = _ratio_tests(model, dataset, test_terms, against)
        yield Json(model.to_json_dict() | tests, [str(note) for note in notes])
        yield Paragraph(f"\n{model.summary()}", verbatim=True)
        for kind, table in tests.items():
            yield ShownTable(table, f"\n{_HEADINGS[kind]}")
        named = {kind.replace("_", " ").capitalize(): table for kind, table in tests.items()}
        if len(model.random_effects_):
            named["Site effects"] = model.random_effects_.reset_index()
        tables = {COEFFICIENTS: model.summary_frame().reset_index(), SITES: site_table(model)}
        filled = {name: table for name, table in tables.items() if table is not None}
        if not out:
            yield Tables(
                {Path(name).stem.capitalize(): each for name, each in filled.items()} | named
            )
        else:
            stale = [out / name for name in tables if name not in filled]
            beside = Files({out / name: table for name, table in filled.items()}, stale)
            yield Tables(named)
            yield from model_results(model, dataset, out, report, beside)

    return each_pathogen(
        source.load_each(covariates), analyse, out, (*RESULT_FILES, COEFFICIENTS, SITES)
    )


def _ratio_tests(
    model: PoolGLM, dataset: Dataset, test_terms: bool, against: str | None
) -> dict[str, pd.DataFrame]:
    tables = {}
    if test_terms:
        tables["term_tests"] = model.term_tests(dataset.X, dataset.tests).reset_index()
    if against is not None:
        found = model.lr_test(against, dataset.X, dataset.tests)
        tables["nested_test"] = pd.DataFrame([{"against": against, **found.to_dict()}])
    return tables
