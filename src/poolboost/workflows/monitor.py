"""The weekly surveillance report."""

from pathlib import Path
from typing import Any

import pandas as pd

from poolboost.data.disclosure.reports import common_levels, shareable_command
from poolboost.reading.dataset import Dataset
from poolboost.report.weekly_findings import findings
from poolboost.report.weekly_page import (
    WEEKLY_FILES,
    weekly_files,
    weekly_tables,
    why_no_vector_index,
)
from poolboost.report.weekly_wording import days_of, full_unit
from poolboost.surveillance.monitoring import monitor
from poolboost.surveillance.result import Surveillance
from poolboost.surveillance.trapping import CollectionsSource
from poolboost.workflows.job_output import Files, JobOutput, Json, Paragraph, ShownTable, Tables
from poolboost.workflows.pathogens import analyse_each
from poolboost.workflows.settings.analysis_jobs import SURVEILLANCE
from poolboost.workflows.settings.job import JobSettings
from poolboost.workflows.sources import read_tests

_JSON_TABLES = ("weeks", "sites", "forecast", "overall_forecast", "comparisons", "track_record")
_SHOWN = ["pools", "specimens", "positive_pools", "estimate", "lower", "upper", "smoothed"]


def run(settings: JobSettings) -> JobOutput:
    keywords = settings.keywords(SURVEILLANCE)
    if settings.collections is not None:
        keywords["collections"] = CollectionsSource(settings.collections, settings.layout())
    if settings.out is None:
        settings.note_unused("no page is written without --out", "title")

    def analyse(dataset: Dataset, out: Path | None) -> JobOutput:
        result = monitor(dataset.columns, dataset.tests, **keywords)
        yield Tables(weekly_tables(result))
        tables = {name: getattr(result, name) for name in _JSON_TABLES}
        yield Json({"week": result.week, "per": result.per, **tables}, combine=_one_record)
        yield from _shown(result)
        if out is not None:
            common = common_levels(dataset.columns, dataset.tests.assays)
            files = weekly_files(
                result,
                title=": ".join(filter(None, [settings.title, dataset.pathogen])),
                facts=[("Data", dataset.inputs[0].name), *result.facts],
                command=shareable_command(settings.command(), common),
            )
            stale = [out / name for name in WEEKLY_FILES if name not in files]
            yield Files({out / name: content for name, content in files.items()}, stale)

    labels = [name for name in (*settings.by, settings.species, settings.site) if name is not None]
    datasets = read_tests(settings, columns=[settings.date, *settings.coordinates], by=labels)
    return analyse_each(datasets, analyse, settings.out, WEEKLY_FILES)


def _shown(result: Surveillance) -> JobOutput:
    yield Paragraph(f"\nMMWR week {result.week}, {days_of(result.week_number)}\n")
    for sentence in findings(result):
        yield Paragraph(sentence)
    if reason := why_no_vector_index(result):
        yield Paragraph(f"{reason} Add `collections=` and `catch=`.")
    if len(result.this_week):
        columns = result.columns
        shown = [*columns.by, *filter(None, [columns.species]), *_SHOWN]
        shown += ["abundance", "vector_index"] * result.has_vector_index
        table = result.labelled(result.this_week)[shown]
        yield ShownTable(table, f"\nPositives {full_unit(result)} this week", 3)


def _one_record(records: list[dict[str, Any]]) -> dict[str, Any]:
    """Several pathogens' tables, each stacked with a column ``pathogen``."""
    stacked = {
        name: pd.concat([each[name].assign(pathogen=each["pathogen"]) for each in records])
        for name in _JSON_TABLES
    }
    week = max(each["week"] for each in records)
    return {"week": week, "per": records[0]["per"], **stacked}
