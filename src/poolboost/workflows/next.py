"""Read a sheet as far as it is filled in, and say what to test and whom to report."""

import datetime
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from poolboost.errors import InputError
from poolboost.report.spreadsheets import table_file
from poolboost.study.next_stage import NextTests, next_tests
from poolboost.text import counted
from poolboost.workflows.job_output import (
    Facts,
    Files,
    JobOutput,
    Json,
    Paragraph,
    ShownTable,
    Tables,
)
from poolboost.workflows.settings.job import JobSettings
from poolboost.workflows.sources import load_models

_PAGE_SUFFIXES = (".html", ".htm")


def run(settings: JobSettings) -> JobOutput:
    out, page = bench_paths(settings.out, settings.page)
    prior = {"risk": settings.risk, "model": load_models(settings.model)}
    day = next_tests(settings.data, settings.protocol, **prior, **vars(settings.layout()))
    yield from bench_files(day.sheet, day, day.facts(), out, page)
    yield Json({"tests": day.tests, "calls": day.calls, "summary": day.counts})
    if len(day.tests):
        yield ShownTable(day.worklist(), f"\nRun {counted(len(day.tests), 'test')} now:")
    else:
        yield Paragraph(f"\n{day.status}")
    if len(calls := day.calls_to_read(everyone=settings.all)):
        yield ShownTable(calls, "\nCalls:")
    if out is None:
        yield Paragraph("Add `out=` for the sheet with every call.", secondary=True)


def bench_paths(out: Path | None, page: Path | None) -> tuple[Path | None, Path | None]:
    """The sheet's file and the page's. An ``out`` that is named like a page is one."""
    if out and out.suffix.lower() in _PAGE_SUFFIXES:
        if page:
            raise InputError("With `page=`, end `out=` with .csv or .xlsx: it is the sheet.")
        return None, out
    if page and page.suffix.lower() not in _PAGE_SUFFIXES:
        raise InputError(f"End the name of `page=` with .html, unlike {page}.")
    return out, page


def bench_files(
    sheet: pd.DataFrame,
    day: NextTests,
    facts: Sequence[tuple[str, str]],
    out: Path | None,
    page: Path | None,
) -> JobOutput:
    """The sheet to fill in and the page to print, and then the day's facts."""
    today = datetime.date.today().isoformat()
    dated = [("Date", today), *facts]
    summary = pd.DataFrame(dated, columns=["item", "detail"])
    tables = {"Specimens": sheet, "Tests to run": day.worklist(), "Summary": summary}
    contents: dict[Path, str | bytes] = {out: table_file(out, tables)} if out else {}
    if page:
        from poolboost.report.bench_page import bench_page

        contents[page] = bench_page(day, today, facts)
    yield from (Tables(tables), Files(contents), Facts(dated))
