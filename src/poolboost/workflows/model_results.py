"""The files of a fitted model, in an order that loses nothing."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from poolboost.data.disclosure.reports import common_levels, shareable_command
from poolboost.data.subgroups import with_subgroup_mates
from poolboost.errors import PoolboostError
from poolboost.feedback import quietly, warn
from poolboost.models.saving.model_file import model_id, model_text
from poolboost.reading.dataset import Dataset
from poolboost.report.plot_process import Draw, draw_here
from poolboost.workflows.job_output import Files, JobOutput, Paragraph
from poolboost.workflows.settings.job import JobSettings
from poolboost.workflows.sources import MODEL

if TYPE_CHECKING:  # The demo names these files before it loads scikit-learn.
    from poolboost.models.base import RiskModel

PREDICTIONS, SITES, REPORT = "predictions.csv", "sites.csv", "report.html"
RESULT_FILES = (MODEL, PREDICTIONS, SITES, REPORT)


def model_results(
    model: RiskModel,
    dataset: Dataset,
    out: Path,
    settings: JobSettings,
    tables: Mapping[str, pd.DataFrame] | None = None,
    draw: Draw = draw_here,
) -> JobOutput:
    """The model and its predictions at once, dropping any older report; then the new report.

    ``tables`` are more results of the same fit, by file name.
    """
    saved = model_text(model)
    files: dict[str, str | pd.DataFrame] = {MODEL: saved, PREDICTIONS: _predictions(model, dataset)}
    if sites := model.site_effects_:
        files[SITES] = site_table(sites)
    stale = [out / name for name in RESULT_FILES if name not in files]
    yield Files({out / name: each for name, each in {**files, **(tables or {})}.items()}, stale)
    if not settings.quick:
        text = "Checking the model for the report, which takes longer (`quick=True` skips this)."
        yield Paragraph(text, secondary=True)

    from poolboost.models.prevalence.mean_risk import omitted_by
    from poolboost.report.page import report_html
    from poolboost.workflows.prevalence import possible_sort_keys

    if omitted := omitted_by(model, possible_sort_keys(dataset), dataset.tests):
        warn(omitted.caution)
    title = settings.title or dataset.inputs[0].name
    common = common_levels(dataset.X, dataset.tests.assays)
    page = report_html(
        model,
        dataset.X,
        dataset.tests,
        title=title if dataset.pathogen is None else f"{title}: {dataset.pathogen}",
        facts=dataset.summary(),
        cluster=dataset.layout.cluster,
        omitted=omitted,
        command=shareable_command(settings.command(), common),
        seed=settings.random_state,
        quick=settings.quick,
        n_jobs=settings.n_jobs,
        draw=draw,
    )
    if (out / MODEL).is_file() and (out / MODEL).read_bytes() != saved.encode():
        raise PoolboostError(
            f"Another run has replaced {out / MODEL}, so this report was not written. Give each "
            "run its own `out=`."
        )
    yield Files({out / REPORT: page})


def _predictions(model: RiskModel, dataset: Dataset) -> pd.DataFrame:
    tests = model.with_fitted_accuracy(dataset.tests)
    # The fit has already said what there is to say about these rows.
    with quietly():
        score, risks = model.log_odds(dataset.X), model.risk_table(dataset.X)
    posterior = tests.likelihood.posterior(np.nan_to_num(score))
    # A regression has no risk for a row with blanks, and so no posterior for its whole subgroup.
    posterior[with_subgroup_mates(tests, np.isnan(score))] = np.nan
    approximate = {} if tests.exact else {"method": "approximate"}
    return dataset.per_input_row(
        **{str(name): values for name, values in risks.items()},
        posterior=posterior,
        model=model_id(model),
        **approximate,
    )


def site_table(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The sites of every grouping, each from its highest risk down."""
    ranked = {name: each.sort_values("risk", ascending=False) for name, each in tables.items()}
    table = pd.concat(ranked, names=["grouping"]).droplevel(1)
    figures = list(next(iter(tables.values())).loc[:, "specimens":])
    return table[[*table.columns.drop(figures), *figures]].reset_index(allow_duplicates=True)
