"""Running a job on each pathogen apart, and putting the results together."""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from poolboost.errors import PoolboostError
from poolboost.feedback import collecting, warn
from poolboost.reading.dataset import Dataset
from poolboost.text import counted, listed
from poolboost.workflows.outcome import Facts, Files, Json, Outcome, Paragraph, Reserve, Tables

Analyse: TypeAlias = Callable[[Dataset, Any], Outcome]
"""Takes one pathogen's data and where its output goes: a path, or None if the job has none."""
_LONGEST_FOLDER_NAME = 60


def each_pathogen(
    datasets: Sequence[Dataset],
    analyse: Analyse,
    out: Path | None = None,
    files: Sequence[str] = (),
    *,
    inputs: Sequence[Path] = (),
    summarise: bool = True,
) -> Outcome:
    """Reserve the outputs, say what was read, and analyse each data set.

    ``out`` is a folder if ``files`` names what goes in it, and each pathogen then has its own
    inside it. Otherwise it is one file for all. Tables and JSON gain a column ``pathogen``.
    ``inputs`` are any files that the job reads beside the data.
    """
    by_name = {dataset.pathogen: dataset for dataset in datasets}
    places = pathogen_folders(out, list(by_name)) if out and files else dict.fromkeys(by_name, out)
    paths = [place / name for place in places.values() if place for name in files]
    read = [path for dataset in datasets for path in dataset.inputs]
    yield Reserve(paths or [*filter(None, [out])], [*read, *inputs])

    def run(pathogen: str | None) -> Outcome:
        if summarise:
            yield Facts(by_name[pathogen].summary(), aside=True)
        yield from analyse(by_name[pathogen], places[pathogen])

    if None in by_name:
        yield from run(None)
    else:
        yield from together({str(pathogen): run(pathogen) for pathogen in by_name})


def pathogen_folders(out: Path, pathogens: Sequence[str | None]) -> dict[str | None, Path]:
    """Each pathogen's folder. Its name comes from the data, so it may not choose a path."""
    folders = {}
    taken = set()
    for pathogen in pathogens:
        name = re.sub(r"[^\w-]+", "_", pathogen or "")[:_LONGEST_FOLDER_NAME]
        while name.casefold() in taken:
            name += "_"
        taken.add(name.casefold())
        folders[pathogen] = out / name
    return folders


def together(outcomes: Mapping[str, Outcome]) -> Outcome:
    """The pathogens' outcomes as one. One's failure does not cost the others their folders."""
    tables: dict[Path | None, dict[str, list[pd.DataFrame]]] = {}
    records: list[Any] = []
    notes: list[str] = []
    failures: dict[str, PoolboostError] = {}
    for pathogen, outcome in outcomes.items():
        yield Paragraph(f"\nPathogen: {pathogen}\n")
        try:
            for part in _with_named_notes(outcome, pathogen):
                match part:
                    case Tables():
                        for name, frame in part.frames.items():
                            frames = tables.setdefault(part.out, {}).setdefault(name, [])
                            frames.append(_labelled(frame, pathogen))
                    case Json():
                        records.append(_labelled(part.value, pathogen))
                        notes += [f"{pathogen}: {note}" for note in part.notes]
                    case Files():
                        contents = {
                            path: _labelled(content, pathogen)
                            for path, content in part.contents.items()
                        }
                        yield dataclasses.replace(part, contents=contents)
                    case _:
                        yield part
        except PoolboostError as error:
            failures[pathogen] = error
    if failures:
        _raise_first(failures)
    for out, named in tables.items():
        yield Tables({name: _stacked(frames) for name, frames in named.items()}, out)
    if records:
        yield Json(_stacked(records), notes)


def _raise_first(failures: Mapping[str, PoolboostError]) -> None:
    (pathogen, error), *others = failures.items()
    names = listed([name for name, _ in others])
    also = f"\n{counted(len(others), 'other pathogen')} failed too: {names}." if others else ""
    error.args = (f"{pathogen}: {error}{also}",)
    raise error


def _with_named_notes(outcome: Outcome, pathogen: str) -> Outcome:
    while True:
        with collecting() as notes:
            part = next(outcome, None)
        for note in notes:
            warn(f"{pathogen}: {note}", type(note))
        if part is None:
            return
        yield part


def _labelled(value: Any, pathogen: str) -> Any:
    if isinstance(value, pd.DataFrame):
        frame = value.rename(columns={"pathogen": "input_pathogen"})
        frame.insert(0, "pathogen", pathogen)
        return frame
    if isinstance(value, dict):
        return {"pathogen": pathogen} | value
    return value


def _stacked(values: list[Any]) -> Any:
    frames = isinstance(values[0], pd.DataFrame)
    return pd.concat(values, ignore_index=True) if frames else values
