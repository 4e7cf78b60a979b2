"""Running a job on each pathogen apart, and putting the results together."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from poolboost.errors import PoolboostError
from poolboost.feedback import collecting, warn
from poolboost.reading.dataset import Dataset
from poolboost.study.risks import folder_names
from poolboost.text import counted, listed
from poolboost.workflows.job_output import (
    Facts,
    Files,
    JobOutput,
    Json,
    Paragraph,
    PlannedFiles,
    Tables,
)


def analyse_each(
    datasets: Sequence[Dataset],
    analyse: Callable[[Dataset, Any], JobOutput],
    out: Path | None = None,
    files: Sequence[str] = (),
) -> JobOutput:
    """Say what was read, and call ``analyse`` with each pathogen's data and its output's path.

    ``out`` is a folder if ``files`` names what goes in it, and each pathogen then has its own
    inside it. Otherwise it is one file for all.
    """
    places = [out] * len(datasets)
    if out and files:
        folders = [out / name for name in folder_names([each.pathogen for each in datasets])]
        yield PlannedFiles([folder / name for folder in folders for name in files])
        places = [*folders]

    def run(dataset: Dataset, place: Path | None) -> JobOutput:
        yield Facts(dataset.summary(), secondary=True)
        yield from analyse(dataset, place)

    pairs = zip(datasets, places, strict=True)
    yield from combined({dataset.pathogen: run(dataset, place) for dataset, place in pairs})


def combined(outputs: Mapping[Any, JobOutput]) -> JobOutput:
    """The pathogens' outputs as one, whose tables and JSON gain a column ``pathogen``.

    One's failure does not cost the others their folders.
    """
    if None in outputs:
        yield from outputs[None]
        return
    tables: list[Tables] = []
    records: list[Json] = []
    failures: dict[str, PoolboostError] = {}
    for pathogen, output in outputs.items():
        yield Paragraph(f"\nPathogen: {pathogen}\n")
        try:
            for part in _with_named_notes(output, pathogen):
                match part:
                    case Tables():
                        tables.append(replace(part, frames=_each_labelled(part.frames, pathogen)))
                    case Json():
                        notes = [f"{pathogen}: {note}" for note in part.notes]
                        records.append(Json(_labelled(part.value, pathogen), notes, part.combine))
                    case Files():
                        yield Files(_each_labelled(part.contents, pathogen), part.remove)
                    case _:
                        yield part
        except PoolboostError as error:
            failures[pathogen] = error
    if failures:
        first, *others = failures
        also = f"\n{counted(len(others), 'other pathogen')} failed too: {listed(others)}."
        failures[first].args = (f"{first}: {failures[first]}{also if others else ''}",)
        raise failures[first]
    if tables:
        yield _one_set_of_tables(tables)
    if records:
        values = [part.value for part in records]
        combine = _stacked if isinstance(values[0], pd.DataFrame) else records[0].combine
        yield Json(combine(values), [note for part in records for note in part.notes])


def _with_named_notes(output: JobOutput, pathogen: str) -> JobOutput:
    while True:
        with collecting() as notes:
            part = next(output, None)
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


def _each_labelled(values: Mapping[Any, Any], pathogen: str) -> dict[Any, Any]:
    return {key: _labelled(value, pathogen) for key, value in values.items()}


def _one_set_of_tables(parts: Sequence[Tables]) -> Tables:
    by_name: dict[str, list[pd.DataFrame]] = {}
    for part in parts:
        for name, frame in part.frames.items():
            by_name.setdefault(name, []).append(frame)
    return replace(parts[0], frames={name: _stacked(frames) for name, frames in by_name.items()})


def _stacked(frames: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(frames, ignore_index=True)
