"""Read a sheet as far as it is filled in, and say what to test and whom to report."""

from pathlib import Path
from typing import Any

from poolboost.errors import InputError
from poolboost.study.next_stage import next_tests
from poolboost.text import counted
from poolboost.workflows.bench_files import bench_files, bench_paths, today
from poolboost.workflows.outcome import Facts, Json, Outcome, Paragraph, Reserve, ShownTable
from poolboost.workflows.sources import MODEL, LayoutSource, model_file_at


def next_stage(
    source: LayoutSource,
    *,
    protocol: str,
    risk: str | None = None,
    model: Path | None = None,
    list_all: bool = False,
    out: Path | None = None,
    page: Path | None = None,
) -> Outcome:
    """``risk`` is a number or a column. Negative calls are listed only with ``list_all``."""
    if source.data is None:
        raise InputError("Name the DATA file: the sheet of specimens, pools and results.")
    out, page = bench_paths(out, page)
    files = _model_files(model)
    yield Reserve([*filter(None, [out, page])], [*source.inputs, *files.values()])
    models: Any = None
    if files:
        from poolboost.models.saving.model_file import load

        models = {name: load(path) for name, path in files.items()}
        models = models.get("", models)
    day = next_tests(source.data, protocol, risk=risk, model=models, **vars(source.layout))
    facts = [("Date", today()), *day.facts()]
    yield from bench_files(day.sheet, day, facts, out, page)
    yield Json({"tests": day.tests, "calls": day.calls, "summary": day.counts})
    yield Facts(facts)
    if len(day.tests):
        yield ShownTable(day.worklist(), f"\nRun {counted(len(day.tests), 'test')} now:")
    else:
        yield Paragraph(f"\n{day.status}")
    calls = day.calls_to_read(everyone=list_all)
    if len(calls):
        yield ShownTable(calls, "\nCalls:")
    if out is None:
        yield Paragraph("Add `out=` for the sheet with every call.", aside=True)


def _model_files(path: Path | None) -> dict[str, Path]:
    """One model under the name "", or those of a folder with one for each pathogen."""
    if path is None:
        return {}
    each = {file.parent.name: file for file in sorted(path.glob(f"*/{MODEL}"))}
    return each if each and not model_file_at(path).is_file() else {"": model_file_at(path)}
