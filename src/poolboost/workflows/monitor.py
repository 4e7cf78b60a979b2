"""The weekly surveillance report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from poolboost.reading.dataset import Dataset
from poolboost.report.weekly_findings import findings
from poolboost.report.weekly_page import NO_VECTOR_INDEX, WEEKLY_FILES, weekly_files, weekly_tables
from poolboost.report.weekly_view import WeeklyView, days_of
from poolboost.surveillance.monitoring import Surveillance, monitor
from poolboost.surveillance.trapping import CollectionsSource
from poolboost.workflows.outcome import Files, Json, Outcome, Paragraph, ShownTable, Tables
from poolboost.workflows.pathogens import each_pathogen
from poolboost.workflows.sources import LayoutSource

_JSON_TABLES = ("weeks", "sites", "forecast", "overall_forecast", "comparisons", "track_record")
_SHOWN = ["pools", "specimens", "positive_pools", "estimate", "lower", "upper", "smoothed"]


def weekly_report(
    source: LayoutSource,
    *,
    date: str,
    by: Sequence[str] = (),
    species: str | None = None,
    site: str | None = None,
    coordinates: Sequence[str] = (),
    collections: Path | None = None,
    out: Path | None = None,
    title: str | None = None,
    command: str = "",
    **settings: Any,
) -> Outcome:
    """``settings`` are the other keywords of `poolboost.monitor`."""
    labels = [name for name in (*by, species, site) if name is not None]
    settings |= {"date": date, "by": by, "species": species, "site": site}
    table = None if collections is None else CollectionsSource(collections, source.layout)

    def analyse(dataset: Dataset, out: Path | None) -> Outcome:
        result = monitor(
            dataset.columns, dataset.tests, coordinates=coordinates, collections=table, **settings
        )
        yield Tables(weekly_tables(result))
        tables = {name: getattr(result, name) for name in _JSON_TABLES}
        yield Json({"week": result.week, "per": result.per, **tables})
        yield from _shown(result)
        if out is not None:
            heading = ": ".join(filter(None, [title, dataset.pathogen]))
            facts = [("Data", dataset.inputs[0].name), *result.facts]
            files = weekly_files(result, title=heading, facts=facts, command=command)
            stale = [out / name for name in WEEKLY_FILES if name not in files]
            yield Files({out / name: content for name, content in files.items()}, stale)

    datasets = source.load_each(columns=[date, *coordinates], by=labels)
    inputs = [collections] if collections else []
    for part in each_pathogen(datasets, analyse, out, WEEKLY_FILES, inputs=inputs):
        yield _one_record(part) if isinstance(part, Json) and isinstance(part.value, list) else part


def _shown(result: Surveillance) -> Outcome:
    view = WeeklyView(result)
    yield Paragraph(f"\nMMWR week {result.week}, {days_of(result.week_number)}\n")
    for sentence in findings(view):
        yield Paragraph(sentence)
    if result.of_tubes and not result.has_vector_index:
        yield Paragraph(f"{NO_VECTOR_INDEX} Add `collections=` and `catch=`.")
    if len(view.this_week):
        columns = result.programme_columns
        shown = [*columns.by, *filter(None, [columns.species]), *_SHOWN]
        shown += ["abundance", "vector_index"] * result.has_vector_index
        yield ShownTable(view.this_week[shown], f"\nPositives {view.full_unit} this week", 3)


def _one_record(part: Json) -> Json:
    """Several pathogens' tables, each stacked with a column ``pathogen``."""
    stacked = {
        name: pd.concat([each[name].assign(pathogen=each["pathogen"]) for each in part.value])
        for name in _JSON_TABLES
    }
    week = max(each["week"] for each in part.value)
    return Json({"week": week, "per": part.value[0]["per"], **stacked}, part.notes)
