"""Where a job's data and models are, and how to read them."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from poolboost.errors import InputError
from poolboost.reading.layout import Layout
from poolboost.text import listed

if TYPE_CHECKING:
    from poolboost.reading.dataset import Dataset

MODEL = "model.json"


@dataclasses.dataclass(frozen=True)
class LayoutSource:
    """DATA and the options that locate its tests."""

    data: Path | None
    layout: Layout

    def with_categories(self, columns: Sequence[str]) -> LayoutSource:
        """The source, with more columns whose numbers are codes."""
        layout = dataclasses.replace(self.layout, categorical=(*self.layout.categorical, *columns))
        return dataclasses.replace(self, layout=layout)

    def load_each(
        self, covariates: Sequence[str] = (), columns: Sequence[str] = (), by: Sequence[str] = ()
    ) -> list[Dataset]:
        """For each pathogen: the tests, covariates, further columns, and labels to group by."""
        from poolboost.reading.reader import read_datasets

        return read_datasets(self.data, self.layout, covariates, columns, by)


def model_files(path: Path) -> dict[str | None, Path]:
    """The model in a file or a folder of results, under None; or that of each pathogen's folder."""
    file = path / MODEL if path.is_dir() else path
    each = [] if file.exists() else sorted(path.glob(f"*/{MODEL}"))
    return {one.parent.name: one for one in each} or {None: file}


def load_models(path: Path | None) -> tuple[Any, list[Path]]:
    """None, the model, or a dict of them by pathogen; and their files."""
    if path is None:
        return None, []
    from poolboost.models.saving.model_file import load

    files = model_files(path)
    models = {name: load(file) for name, file in files.items()}
    return models.get(None, models), list(files.values())


def exactly_one(**settings: Any) -> None:
    """Refuse none or several of these settings."""
    if sum(value not in (None, {}) for value in settings.values()) != 1:
        names = [f"`{name}=`" for name in settings]
        raise InputError(f"Give exactly one of {listed(names, len(names))}.")


@dataclasses.dataclass(frozen=True)
class ReportSettings:
    """How a model is checked and reported. ``command`` is what would repeat the run."""

    title: str | None = None
    quick: bool = False
    seed: int = 0
    threads: int | None = None
    command: str = ""
