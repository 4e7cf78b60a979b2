"""Saved models, applied to the rows of a file of tests."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from poolboost.arrays import Floats
from poolboost.errors import InputError
from poolboost.reading.dataset import Dataset
from poolboost.workflows.pathogens import pathogen_folders
from poolboost.workflows.sources import MODEL, LayoutSource, model_file_at

if TYPE_CHECKING:
    from poolboost.models.base import RiskModel


@dataclasses.dataclass(frozen=True)
class SavedModel:
    path: Path
    model: "RiskModel"

    def risks(self, dataset: Dataset) -> Floats:
        """Every row's risk, which none may lack."""
        risk = self.model.predict(dataset.X)
        if (blank := np.isnan(risk)).any():
            raise InputError(
                f"The model has no risk for {dataset.name_rows(blank)}. Fill in the covariates.",
                rows=dataset.X.index[blank],
            )
        return risk


def load_with_models(
    source: LayoutSource, path: Path
) -> tuple[list[Dataset], dict[str | None, SavedModel]]:
    """Each pathogen's tests with its model's covariates, and the models by pathogen.

    For several pathogens, ``path`` is the folder that holds a folder of results for each.
    """
    from poolboost.models.saving.model_file import load

    pathogens = [data.pathogen for data in source.load_each()] if source.layout.pathogen else [None]
    if (len(pathogens) == 1 and model_file_at(path).is_file()) or pathogens == [None]:
        files = {pathogens[0]: model_file_at(path)}
    else:
        files = {name: place / MODEL for name, place in pathogen_folders(path, pathogens).items()}
        if absent := [name for name, file in files.items() if not file.is_file()]:
            raise InputError(
                f"There is no model for {absent[0]} in {path}. Each pathogen needs its own: give "
                "`model=` the folder that was written by a fit with `pathogen=`."
            )
    models = {name: SavedModel(file, load(file)) for name, file in files.items()}
    kinds = {k: v for saved in models.values() for k, v in saved.model.covariate_kinds_.items()}
    categories = [name for name, kind in kinds.items() if kind == "category"]
    return source.with_categories(categories).load_each(list(kinds)), models
