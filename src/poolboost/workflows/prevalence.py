"""The share of specimens that are positive, overall or by group."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from poolboost.models.prevalence.table import prevalence
from poolboost.reading.dataset import Dataset
from poolboost.text import as_text
from poolboost.workflows.outcome import Json, Outcome, Paragraph, ShownTable, Tables
from poolboost.workflows.pathogens import each_pathogen
from poolboost.workflows.sources import LayoutSource


def estimate_prevalence(
    source: LayoutSource,
    *,
    by: Sequence[str] = (),
    covariates: Sequence[str] = (),
    level: float = 0.95,
    per: int = 1,
    out: Path | None = None,
    **settings: Any,
) -> Outcome:
    """``settings`` are those of `poolboost.prevalence`."""

    def analyse(dataset: Dataset, out: Path | None) -> Outcome:
        table = prevalence(
            dataset.tests, dataset.columns, covariates=dataset.X, level=level, per=per, **settings
        )
        for name in table.columns[: dataset.columns.shape[1]]:
            if table[name].dtype.kind == "f":  # Week 23, not 23.0.
                table[name] = table[name].convert_dtypes()
        yield Tables({"Prevalence": table}, out)
        yield Json(table)
        yield from _shown(table, dataset.columns.shape[1], level, per)

    return each_pathogen(source.load_each(covariates, by=by), analyse, out)


def _shown(table: pd.DataFrame, n_labels: int, level: float, per: int) -> Outcome:
    unit = "Prevalence" if per == 1 else f"Positives per {per:,} specimens"
    groups = table.loc[:, :"method"].drop(columns=["per"] * (per != 1))
    for name, labels in list(groups.items())[:n_labels]:
        if labels.dtype.kind == "f" or labels.isna().any():
            groups[name] = [_label(value) for value in labels]
    yield ShownTable(groups, f"\n{unit}, with {100 * level:g}% intervals")
    accuracy = table.iloc[0, list(table.columns).index("method") + 1 :]
    if len(accuracy):
        values = accuracy.to_numpy(float).reshape(-1, 3)
        shown = pd.DataFrame(values, accuracy.index[::3], ["estimate", "lower", "upper"])
        yield Paragraph("")
        yield ShownTable(shown.reset_index(names="accuracy"))


def _label(value: Any) -> str:
    """A group's label in full, where the estimates beside it are rounded."""
    return "(blank)" if pd.isna(value) else as_text(value)
