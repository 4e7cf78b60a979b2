"""What the workers do. They run in the tab's folder, so messages name files as the user does.

Heavy modules are imported within each task, because the server imports this one too.
"""

import dataclasses
import re
import shutil
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from poolboost.app.catalogue import DOWNLOAD_KINDS
from poolboost.app.processes import Problem, Publish
from poolboost.data.cells.options import TableOptions
from poolboost.errors import InputError, PoolboostError, Question
from poolboost.files import write_atomically
from poolboost.printing import cell_text
from poolboost.workflows.file_preview import FilePreview
from poolboost.workflows.job_output import Commands, Facts, Paragraph, ShownTable, Tables
from poolboost.workflows.settings.job import JobSettings
from poolboost.workflows.settings.jobs import JOBS

RESULTS = Path("results")
OPENING = ("sheet", "encoding")
"""The settings that decide which cells a file holds."""
OTHER_TABLES = ("join", "collections")
_MOST_ROWS_SHOWN = 200
_FIGURE = re.compile(r"<svg\b.*?</svg>", re.DOTALL)


def prepare() -> None:
    import_module("poolboost.workflows.preview")


def look_at(publish: Publish, settings: Mapping[str, Any]) -> FilePreview:
    from poolboost.reading.formats.sources import sheet_names

    sheets = sheet_names(Path(settings["data"]))
    for name in sheets:
        publish("shown", name)
    sheet = settings.get("sheet") if settings.get("sheet") in sheets else next(iter(sheets), None)
    others = {}
    for role in settings.keys() & set(OTHER_TABLES):
        with suppress(InputError):  # The job that reads it will say what is wrong.
            others[role] = _preview({"data": settings[role]}).columns
    first_rows = _preview({**settings, "sheet": sheet}, named=[*filter(None, [settings["named"]])])
    return dataclasses.replace(first_rows, other_columns=others)


def write_example(_publish: Publish, name: str) -> tuple[str, dict[str, Any]]:
    """Write an example's files, and return its job and settings."""
    from poolboost.report.spreadsheets import table_file
    from poolboost.workflows.demo import EXAMPLES

    tables, settings = EXAMPLES[name].files_in(Path())
    write_atomically({path: table_file(path, {path.stem: each}) for path, each in tables.items()})
    return EXAMPLES[name].job, settings


def run_job(publish: Publish, job: str, settings: Mapping[str, Any]) -> None:
    from poolboost.workflows.saving import saved_output

    writes = "out" in settings
    if writes:
        shutil.rmtree(RESULTS, ignore_errors=True)
    try:
        for part in saved_output(JobSettings(JOBS[job], settings)):
            match part:
                case Facts(secondary=True):  # The page folds these away, but not their notes.
                    publish("shown", part)
                    for label, text in part.items:
                        if label == "Note":
                            publish("notes", text)
                case Facts() | Paragraph() | Commands():
                    publish("shown", part)
                case ShownTable():
                    publish("shown", _as_text(part))
                case Tables(on_page="listed"):
                    publish("shown", _as_text(ShownTable(next(iter(part.frames.values())))))
                case Tables(on_page="plotted"):
                    _plot(next(iter(part.frames.values())), RESULTS / f"{job}.png")
    except InputError as error:
        publish("problem", _problem(error, settings))
    finally:
        if writes:
            _gather_figures()
            files = [path for path in RESULTS.rglob("[!.]*") if path.is_file()]
            for path in sorted(files, key=_download_order):
                publish("downloads", path)


def _plot(table: Any, path: Path) -> None:
    if 1 < len(table) <= _MOST_ROWS_SHOWN:
        from poolboost.report.plots import plot
        from poolboost.report.style import image

        with suppress(InputError):
            write_atomically({path: image(plot(table, width=8))})


def _download_order(path: Path) -> tuple[Path, int, str]:
    kinds = [*DOWNLOAD_KINDS, path.suffix]
    return path.parent, kinds.index(path.suffix), path.name


def _as_text(table: ShownTable) -> dict[str, Any]:
    first = table.frame.head(_MOST_ROWS_SHOWN)
    columns = [[cell_text(cell, table.digits) for cell in values] for _, values in first.items()]
    return {
        "title": table.title.strip(),
        "header": [str(name).replace("_", " ") for name in first.columns],
        "numeric": [values.dtype.kind in "iuf" for _, values in first.items()],
        "rows": list(zip(*columns, strict=True)),
        "n_rows": len(table.frame),
    }


def _preview(settings: Mapping[str, Any], **where: Any) -> FilePreview:
    from poolboost.workflows.preview import preview

    options = TableOptions().with_settings(**{name: settings.get(name) for name in OPENING})
    return preview(Path(settings["data"]), options, **where)


def _problem(error: InputError, settings: Mapping[str, Any]) -> Problem:
    text, answers = (
        (error.cause, error.answers) if isinstance(error, Question) else (str(error), [])
    )
    other_files = [file for file, _ in settings.get("join", [])]
    other_files += [settings[name] for name in ("tests", "collections") if name in settings]
    rows = None
    if "data" not in settings or any(text.startswith(str(file)) for file in other_files):
        return Problem(text, answers)
    if error.rows:
        with suppress(PoolboostError):
            rows = _preview(settings, named=error.columns, rows=error.rows)
    return Problem(text, answers, error.columns, rows)


def _gather_figures() -> None:
    """The reports' figures, as files for slides and papers."""
    figures = {
        f"{page.relative_to(RESULTS).with_suffix('').as_posix()}-figure-{number}.svg": svg
        for page in sorted(RESULTS.rglob("*.html"))
        for number, svg in enumerate(_FIGURE.findall(page.read_text("utf-8")), 1)
    }
    if figures and not any(RESULTS.rglob("*.png")):
        with zipfile.ZipFile(RESULTS / "figures.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for name, svg in figures.items():
                archive.writestr(name, svg)
