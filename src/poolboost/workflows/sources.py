"""Where a job's data are, and how to read them."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from poolboost.data.cells.options import TableOptions
from poolboost.reading.layout import Layout

if TYPE_CHECKING:
    from poolboost.reading.dataset import Covariates, Dataset

MODEL = "model.json"


@dataclasses.dataclass(frozen=True)
class LayoutSource:
    """DATA and the options that locate its tests."""

    data: Path | None
    layout: Layout

    @property
    def inputs(self) -> list[Path]:
        """The files that `load` will read."""
        paths = (self.data, self.layout.tests, *(join.source for join in self.layout.join))
        return [Path(path) for path in paths if path is not None]

    def with_categories(self, columns: Sequence[str]) -> LayoutSource:
        """The source, with more columns whose numbers are codes."""
        layout = dataclasses.replace(self.layout, categorical=(*self.layout.categorical, *columns))
        return dataclasses.replace(self, layout=layout)

    def load(
        self, covariates: Sequence[str] = (), columns: Sequence[str] = (), by: Sequence[str] = ()
    ) -> Dataset:
        """Read the tests, the covariates, any further columns, and labels to group by."""
        from poolboost.reading.reader import read_dataset

        return read_dataset(self.data, self.layout, covariates, columns, by)

    def load_each(
        self, covariates: Sequence[str] = (), columns: Sequence[str] = (), by: Sequence[str] = ()
    ) -> list[Dataset]:
        """`load` for each pathogen."""
        from poolboost.reading.reader import read_datasets

        return read_datasets(self.data, self.layout, covariates, columns, by)


@dataclasses.dataclass(frozen=True)
class TableSource:
    """The options for a table without tests, whose path the command takes itself."""

    options: TableOptions

    def load_covariates(
        self, path: Path | str, kinds: Mapping[str, str | None] | Sequence[str] = ()
    ) -> Covariates:
        """Read the named columns, as the given kinds if there are any."""
        from poolboost.reading.reader import read_covariates

        return read_covariates(path, kinds, **vars(self.options))


def model_file_at(path: Path) -> Path:
    """A model is named by its file, or by the folder of results that holds it."""
    return path / MODEL if path.is_dir() else path


@dataclasses.dataclass(frozen=True)
class ReportSettings:
    """How a model is checked and reported. ``command`` is what would repeat the run."""

    title: str | None = None
    quick: bool = False
    seed: int = 0
    threads: int | None = None
    command: str = ""
