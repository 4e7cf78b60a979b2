"""Regression, with intervals and tests."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from poolboost.errors import InputError
from poolboost.feedback import collecting
from poolboost.models.regression.estimator import PoolGLM
from poolboost.models.regression.formula.parsing import parse
from poolboost.models.regression.summary import RATIOS
from poolboost.reading.dataset import Dataset
from poolboost.workflows.model_results import RESULT_FILES, model_results
from poolboost.workflows.outcome import Json, Outcome, Paragraph, ShownTable, Tables
from poolboost.workflows.pathogens import each_pathogen
from poolboost.workflows.sources import LayoutSource, ReportSettings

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
    test_terms: bool = False,
    against: str | None = None,
    out: Path | None = None,
    **settings: Any,
) -> Outcome:
    """``settings`` are those of `PoolGLM`."""
    if bool(covariates) == (formula is not None):
        raise InputError("Give either `covariates=` or `formula=`; `formula='1'` has no terms.")
    if formula is not None:
        terms = parse(formula)
        source, covariates = source.with_categories(terms.categorical), terms.columns

    def analyse(dataset: Dataset, out: Path | None) -> Outcome:
        model = PoolGLM(formula=formula, **settings)
        if out:
            model.check_saveable(dataset.X, dataset.tests)
        with collecting() as notes:  # The summary ends with these.
            model.fit(dataset.X, dataset.tests)
        tests = _ratio_tests(model, dataset, test_terms, against)
        yield Json(_as_json(model) | tests, [str(note) for note in notes])
        yield Paragraph(f"\n{model.summary()}", verbatim=True)
        for kind, table in tests.items():
            yield ShownTable(table, f"\n{_HEADINGS[kind]}")
        named = {kind.replace("_", " ").capitalize(): table for kind, table in tests.items()}
        yield Tables({"Coefficients": model.summary_frame().reset_index(), **named})
        if out:
            yield from model_results(model, dataset, out, report)

    return each_pathogen(source.load_each(covariates), analyse, out, RESULT_FILES)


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


def _as_json(model: PoolGLM) -> dict[str, Any]:
    """JSON has no infinity, so ``separated`` says which way each null coefficient goes."""
    table, ratio = model.summary_frame(), RATIOS.get(model.link)
    limits = {name: str(table.at[name, "estimate"]) for name in model.separated_}
    return {
        "coefficients": table["estimate"],
        "std_errors": table["std_error"],
        "log_likelihood": model.log_likelihood_,
        "converged": model.converged_,
        "separated": {name: way.replace("nan", "undetermined") for name, way in limits.items()},
        "p_values": table["p_value"],
        "lower": table["lower"],
        "upper": table["upper"],
        "intervals": table["interval"],
        **({f"{ratio}s": table[ratio]} if ratio else {}),
        **({"degrees_of_freedom": table["df"]} if "df" in table else {}),
        "accuracy": model.accuracy_.to_dict("index"),
        "aic": model.aic_,
        "bic": model.bic_,
        "link": model.link,
        "level": model.level,
        "exact": model.exact_,
        "notes": model.notes_,
    }
