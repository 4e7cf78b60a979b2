"""The files of a lab's day: the sheet to fill in, and the page to print."""

import datetime
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from poolboost.errors import InputError
from poolboost.report.spreadsheets import table_file
from poolboost.study.next_stage import NextTests
from poolboost.workflows.outcome import Files, Outcome, Tables

_PAGE_SUFFIXES = (".html", ".htm")


def today() -> str:
    return datetime.date.today().isoformat()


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
) -> Outcome:
    tables = {
        "Specimens": sheet,
        "Tests to run": day.worklist(),
        "Summary": pd.DataFrame(facts, columns=["item", "detail"]),
    }
    contents: dict[Path, str | bytes] = {out: table_file(out, tables)} if out else {}
    if page:
        from poolboost.report.bench_page import bench_page

        contents[page] = bench_page(day, facts)
    yield Tables(tables)
    if contents:
        yield Files(contents)
