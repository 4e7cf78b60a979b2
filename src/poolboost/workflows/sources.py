"""Reading a job's tests and models.

The slow imports wait, so that `fit` can start its second process before them.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from poolboost.errors import InputError
from poolboost.text import listed
from poolboost.workflows.settings.job import JobSettings

if TYPE_CHECKING:
    from poolboost.reading.dataset import Dataset

MODEL = "model.json"


def read_tests(
    settings: JobSettings,
    covariates: Sequence[str] = (),
    *,
    columns: Sequence[str] = (),
    by: Sequence[str] = (),
    codes: Sequence[str] = (),
) -> "list[Dataset]":
    """For each pathogen: the tests, covariates, further columns, and labels to group by.

    ``codes`` are more columns whose numbers stand for categories.
    """
    from poolboost.reading.reader import read_datasets

    layout = settings.layout()
    layout = replace(layout, categorical=(*layout.categorical, *codes))
    return read_datasets(settings.data, layout, covariates, columns, by)


def load_models(path: Path | None) -> Any:
    """None, the model, or a dict of them by pathogen."""
    if path is None:
        return None
    from poolboost.models.saving.model_file import load

    models = {name: load(file) for name, file in model_files(path).items()}
    return models.get(None, models)


def model_files(path: Path) -> dict[str | None, Path]:
    """The model in a file or a folder of results, under None; or that of each pathogen's folder."""
    file = path / MODEL if path.is_dir() else path
    each = [] if file.exists() else sorted(path.glob(f"*/{MODEL}"))
    return {one.parent.name: one for one in each} or {None: file}


def exactly_one(settings: JobSettings, *keywords: str) -> None:
    """Refuse none or several of these settings."""
    if sum(getattr(settings, keyword) not in (None, {}) for keyword in keywords) != 1:
        names = [f"`{keyword}=`" for keyword in keywords]
        raise InputError(f"Give exactly one of {listed(names, len(names))}.")
