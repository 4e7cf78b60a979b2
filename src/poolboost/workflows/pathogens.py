"""Running a job on each pathogen apart, and putting the results together."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from poolboost.errors import PoolboostError
from poolboost.feedback import collecting, warn
from poolboost.reading.dataset import Dataset
from poolboost.study.risks import folder_names
from poolboost.text import counted, listed
from poolboost.workflows.outcome import Facts, Files, Json, Outcome, Paragraph, Reserve, Tables

Analyse: TypeAlias = Callable[[Dataset, Any], Outcome]
"""Takes one pathogen's data and where its output goes: a path, or None if the job has none."""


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
    places = [out] * len(datasets)
    if out and files:
        places = [out / name for name in folder_names([each.pathogen for each in datasets])]
    paths = [place / name for place in places if place for name in files]
    yield Reserve(paths or [out], [*inputs, *(path for each in datasets for path in each.inputs)])

    def run(dataset: Dataset, place: Path | None) -> Outcome:
        if summarise:
            yield Facts(dataset.summary(), aside=True)
        yield from analyse(dataset, place)

    pairs = zip(datasets, places, strict=True)
    yield from together({dataset.pathogen: run(dataset, place) for dataset, place in pairs})


def together(outcomes: Mapping[Any, Outcome]) -> Outcome:
    """The pathogens' outcomes as one. One's failure does not cost the others their folders."""
    if None in outcomes:
        yield from outcomes[None]
        return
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
                        own = {at: _labelled(file, pathogen) for at, file in part.contents.items()}
                        yield Files(own, part.remove)
                    case _:
                        yield part
        except PoolboostError as error:
            failures[pathogen] = error
    if failures:
        first, *others = failures
        also = f"\n{counted(len(others), 'other pathogen')} failed too: {listed(others)}."
        failures[first].args = (f"{first}: {failures[first]}{also if others else ''}",)
        raise failures[first]
    for out, named in tables.items():
        yield Tables({name: _stacked(frames) for name, frames in named.items()}, out)
    if records:
        yield Json(_stacked(records), notes)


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
