"""Running a job, and writing the files of its output."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from poolboost.errors import InputError
from poolboost.files import check_results, write_results
from poolboost.report.spreadsheets import table_file
from poolboost.text import listed
from poolboost.workflows.job_output import Facts, Files, JobOutput, Paragraph, PlannedFiles, Tables
from poolboost.workflows.settings import kinds
from poolboost.workflows.settings.job import JobSettings
from poolboost.workflows.sources import model_files


def saved_output(settings: JobSettings, settings_file: Path | None = None) -> JobOutput:
    """Write each file as the job yields it, and pass on the parts that may be shown."""
    inputs = [*_inputs(settings), *filter(None, [settings_file])]
    workbook, overwrite = settings.workbook, settings.overwrite
    sheets: dict[str, pd.DataFrame] = {}
    facts: list[tuple[str, str]] = []

    def check(paths: Iterable[Path]) -> None:
        planned = [*settings.paths(kinds.OUTPUT_FILE), *paths]
        if workbook and [path.resolve() for path in planned].count(workbook.resolve()) > 1:
            raise InputError("`workbook=` and `out=` name the same file. Change one.")
        check_results(planned, inputs, overwrite=overwrite)

    def write(contents: Mapping[Path, str | bytes], remove: Iterable[Path] = ()) -> JobOutput:
        write_results(contents, inputs=inputs, remove=remove, overwrite=overwrite)
        if contents:
            yield Paragraph(f"Wrote {listed(list(contents), limit=len(contents))}", secondary=True)

    if workbook and workbook.suffix.lower() != ".xlsx":
        raise InputError(f"End the name of `workbook=` with .xlsx, unlike {workbook}.")
    if not settings.paths(kinds.OUTPUT_FILE, kinds.OUTPUT_FOLDER):
        settings.note_unused("nothing is written", "overwrite")
    for number, part in enumerate(settings.output()):
        if number == 0:  # The inputs have been read, and the long work is yet to come.
            check([])
        match part:
            case PlannedFiles():
                check(part.paths)
            case Tables():
                sheets |= part.frames
                if part.out:
                    yield from write({part.out: table_file(part.out, part.frames)})
            case Files():
                contents = {}
                for path, content in part.contents.items():
                    if isinstance(content, pd.DataFrame):
                        name = path.stem.capitalize()  # Each pathogen's folder has one.
                        sheets[name] = pd.concat([sheets.get(name), content])
                        content = table_file(path, {path.stem: content})
                    contents[path] = content
                yield from write(contents, part.remove)
            case Facts():
                facts += part.items
        yield part
    if workbook:
        sheets["About"] = pd.DataFrame(facts, columns=["item", "detail"])
        yield from write({workbook: table_file(workbook, sheets)})


def _inputs(settings: JobSettings) -> list[Path]:
    """Every file that the settings name for reading. A folder stands for its models."""
    paths = settings.paths(kinds.INPUT_FILE)
    paths += [path for path, _key in getattr(settings, "join", ())]
    return [file for path in paths for file in model_files(path).values()]
