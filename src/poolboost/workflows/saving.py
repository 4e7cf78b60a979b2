"""Writing the files of a job's outcome."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from poolboost.errors import InputError
from poolboost.files import check_results, write_results
from poolboost.report.spreadsheets import table_file
from poolboost.text import listed
from poolboost.workflows.outcome import Facts, Files, Outcome, Paragraph, Reserve, Tables


def saved(
    outcome: Outcome,
    inputs: Iterable[Path] = (),
    workbook: Path | None = None,
    *,
    overwrite: bool = False,
) -> Outcome:
    """Write each file as the job yields it, and pass on the parts that are to be shown.

    ``workbook`` is one more file, with every table of the outcome.
    """
    inputs = list(inputs)
    sheets: dict[str, pd.DataFrame] = {}
    facts: list[tuple[str, str]] = []

    def write(contents: Mapping[Path, str | bytes], remove: Iterable[Path] = ()) -> Paragraph:
        write_results(contents, inputs=inputs, remove=remove, overwrite=overwrite)
        return Paragraph(f"Wrote {listed(list(contents), limit=len(contents))}", aside=True)

    if workbook and workbook.suffix.lower() != ".xlsx":
        raise InputError(f"End the name of `workbook=` with .xlsx, unlike {workbook}.")
    for part in outcome:
        match part:
            case Reserve():
                inputs += part.inputs
                paths = [path for path in [*part.paths, workbook] if path]
                if workbook and workbook.resolve() in map(Path.resolve, paths[:-1]):
                    raise InputError("`workbook=` and `out=` name the same file. Change one.")
                check_results(paths, inputs, overwrite=overwrite)
            case Tables():
                sheets |= part.frames
                if part.out:
                    yield write({part.out: table_file(part.out, part.frames)})
            case Files():
                contents = {}
                for path, content in part.contents.items():
                    if isinstance(content, pd.DataFrame):
                        name = path.stem.capitalize()  # Each pathogen's folder has one.
                        sheets[name] = pd.concat([sheets.get(name), content])
                        content = table_file(path, {path.stem: content})
                    contents[path] = content
                written = write(contents, part.remove)
                if contents:
                    yield written
            case _:
                facts += part.items if isinstance(part, Facts) else ()
                yield part
    if workbook:
        sheets["About"] = pd.DataFrame(facts, columns=["item", "detail"])
        yield write({workbook: table_file(workbook, sheets)})
