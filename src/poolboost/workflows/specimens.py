"""A list of specimens that have no tests yet, and the commands that will analyse their pools."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.special import logit

from poolboost.arrays import Floats
from poolboost.data.cells.kinds import find
from poolboost.data.cells.options import TableOptions
from poolboost.errors import InputError
from poolboost.reading.dataset import Covariates
from poolboost.study.assignment import result_columns
from poolboost.study.population import INTERCEPT, logistic_population
from poolboost.study.protocols import Protocol
from poolboost.text import listed
from poolboost.workflows.outcome import Facts
from poolboost.workflows.sources import TableSource, model_file_at

LOG_ODDS = "log_odds"
"""The column that lets an analysis allow for pools that were sorted by risk."""


@dataclass(frozen=True)
class SpecimenList:
    """The rows of a file, with the model that was named for them: fitted, assumed or None."""

    rows: Covariates
    model: Any
    covariates: list[str]
    inputs: list[Path]

    @classmethod
    def load(
        cls,
        options: TableOptions,
        data: Path,
        model_path: Path | None,
        coefficients: Mapping[str, float],
        others: Sequence[tuple[str | None, str | None]],
        *,
        keep_all: bool = False,
    ) -> Self:
        """Read the model's covariates and the ``others``, each a name or None, and its kind."""
        model: Any = dict(coefficients) or None
        kinds: dict[str, Any] = {name: "number" for name in coefficients if name != INTERCEPT}
        model_files = [model_file_at(model_path)] if model_path else []
        for path in model_files:
            from poolboost.models.saving.model_file import load

            model = load(path)
            kinds = dict(model.covariate_kinds_)
        covariates = list(kinds)
        for name, kind in others:
            if name is not None:
                kinds.setdefault(name, kind)
        if keep_all:
            options = options.with_settings(keep=[*options.keep, *kinds])
        rows = TableSource(options).load_covariates(data, kinds)
        specimens = cls(rows, model, covariates, [*rows.inputs, *model_files])
        if coefficients or (model_files and np.isnan(model.predict(specimens.X)).any()):
            for name in covariates:
                specimens.complete(name)
        return specimens

    @property
    def X(self) -> Any:
        """The model's covariates."""
        return self.rows.X[self.covariates]

    def summary(self) -> Facts:
        facts = self.rows.summary()
        return Facts(
            [(label.replace("Covariates", "Columns"), text) for label, text in facts], True
        )

    def column(self, name: str | None) -> Any:
        return None if name is None else self.rows.X[name]

    def complete(self, name: str) -> Any:
        """A column that may have no blanks."""
        values = self.rows.X[name]
        if (blank := values.isna().to_numpy()).any():
            raise InputError(
                f"Column {name!r} is blank in {self.rows.name_rows(blank)}. Fill it in, or leave "
                "those rows out.",
                rows=values.index[blank],
                columns=[name],
            )
        return values

    def require_ids(self, name: str) -> None:
        ids = find(self.rows.table, name)
        ids.refuse_rows(
            ids.key_codes() < 0,
            "names no specimen, yet would take a place in a pool. Give the row an id or delete it.",
        )

    def risk(self, column: str | None) -> Floats:
        """The named column as probabilities, or else the model's predictions."""
        if column is not None:
            risk: Floats = self.complete(column).to_numpy(np.float64)
            if (outside := (risk < 0) | (risk > 1)).any():
                raise InputError(
                    f"Column {column!r} must be from 0 to 1 (5% is 0.05), and is not in "
                    f"{self.rows.name_rows(outside)}.",
                    rows=self.rows.X.index[outside],
                    columns=[column],
                )
            return risk
        if isinstance(self.model, dict):
            return logistic_population(self.X, self.model).risk
        return np.asarray(self.model.predict(self.X))


def exactly_one(**settings: Any) -> None:
    """Refuse none or several of these settings."""
    if sum(value not in (None, {}) for value in settings.values()) != 1:
        names = [f"`{name}=`" for name in settings]
        raise InputError(f"Give exactly one of {listed(names, len(names))}.")


def batches(specimens: SpecimenList | None, column: str | None, size: int | None) -> Any:
    """Each specimen's batch, or the size of consecutive batches."""
    if column is None:
        return size
    if size is not None:
        raise InputError("Give `batch=` or `batch_size=`, not both.")
    if specimens is None:
        raise InputError("`batch=` names a column of DATA. Without DATA, use `batch_size=`.")
    return specimens.complete(column)


def log_odds_of(risk: Floats) -> Floats:
    return np.asarray(logit(np.clip(risk, 1e-6, 1 - 1e-6)).round(6))


def command(*words: object, **options: Any) -> str:
    """A command to type."""
    return "  " + shlex.join(["poolboost", *map(str, words), *_words(options)])


def assay_options(settings: Mapping[str, Any]) -> list[str]:
    names = {"se": "sensitivity", "sp": "specificity", "dilution": "dilution"}
    return _words({option: settings.get(name) for option, name in names.items()})


def _words(options: Mapping[str, Any]) -> list[str]:
    """A list is one comma-separated value; a tuple repeats the option."""
    typed = []
    for name, value in options.items():
        for each in value if isinstance(value, tuple) else [value]:
            if each not in (None, []):
                typed += [f"--{name}", _listing(each) if isinstance(each, list) else str(each)]
    return typed


def _listing(names: Iterable[str]) -> str:
    return ",".join(f'"{name}"' if "," in name else name for name in names)


def sheet_options(protocol: Protocol, pathogens: Sequence[str]) -> list[str]:
    """The words with which a command reads the protocol's sheet."""
    words = ["--pathogen", ",".join(pathogens)] if pathogens else []
    for name, result in result_columns(protocol, bool(pathogens)).items():
        alone = name in protocol.individual_tests
        words += ["--result", result] if alone else ["--pool", name, result]
    return words
