"""Any scikit-learn regressor as a weak learner."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from poolboost.arrays import Floats
from poolboost.data.encoding import Feature
from poolboost.errors import InputError
from poolboost.models.boosting.design import Design, Sample
from poolboost.models.boosting.terms import Term


def needs_pickle(regressor: Any) -> InputError:
    return InputError(
        f"A model with the scikit-learn learner {type(regressor).__name__} cannot be saved as "
        "JSON. Save it with pickle instead, or use Tree, Spline, Kernel or Linear."
    )


@dataclass(frozen=True, eq=False)
class Expansion:
    """Columns that any regressor accepts: one a level, and the mean and a flag for a blank."""

    features: Sequence[Feature]
    means: list[Floats]
    flagged: list[int]

    @classmethod
    def of(cls, design: Design) -> Self:
        means = []
        for feature, column in zip(design.features, design.matrix.T, strict=True):
            known = _columns(feature, column[~np.isnan(column)])
            means.append(known.sum(axis=0) / max(len(known), 1))
        flagged = np.flatnonzero(np.isnan(design.matrix).any(axis=0))
        return cls(design.features, means, flagged.tolist())

    def apply(self, matrix: Floats) -> Floats:
        columns = [
            np.where(np.isnan(column)[:, None], mean, _columns(feature, column))
            for feature, column, mean in zip(self.features, matrix.T, self.means, strict=True)
        ]
        return np.hstack([*columns, np.isnan(matrix[:, self.flagged])], dtype=np.float64)


def _columns(feature: Feature, column: Floats) -> Floats:
    if feature.kind == "category":
        return np.asarray(column[:, None] == np.arange(feature.n_levels))
    return np.clip(column, feature.low, feature.high)[:, None]


@dataclass(frozen=True, eq=False)
class Regressors:
    """The term of an outside learner: its fitted copies, each with a step."""

    expansion: Expansion
    fitted: list[Any]
    steps: list[float]

    @property
    def features(self) -> tuple[int, ...]:
        return tuple(range(len(self.expansion.means)))

    def predict(self, matrix: Floats) -> Floats:
        total = np.zeros(len(matrix))
        if len(matrix):
            columns = self.expansion.apply(matrix)
            for regressor, step in zip(self.fitted, self.steps, strict=True):
                total += step * _predict(regressor, columns)
        return total

    def scaled(self, factor: float) -> Self:
        return replace(self, steps=[factor * step for step in self.steps])

    def to_dict(self) -> dict[str, Any]:
        raise needs_pickle(self.fitted[0])


class OutsideFitter:
    """Fits a fresh copy each round, seeded unless the user has seeded it."""

    def __init__(self, sample: Sample, regressor: Any) -> None:
        design, name = sample.design, type(regressor).__name__
        if any(design.monotone) or design.additive:
            raise InputError(
                f"monotone and additive cannot be imposed on {name}. Use Tree, Spline, Kernel or "
                "Linear, or set the constraint on the regressor itself."
            )
        self._regressor = regressor
        self._sizes = sample.sizes
        self._weighting = {}
        if self._sizes is not None:
            last, prefix = regressor, ""
            while isinstance(last, Pipeline):
                prefix, last = f"{prefix}{last.steps[-1][0]}__", last.steps[-1][1]
            if not has_fit_parameter(last, "sample_weight"):
                raise InputError(
                    f"{name} takes no sample_weight, which rows of several specimens need. "
                    "Choose a regressor that does."
                )
            self._weighting = {f"{prefix}sample_weight": self._sizes}
        self._expansion = design.shared.once("expansion", lambda: Expansion.of(design))
        columns = design.shared.once("expanded", lambda: self._expansion.apply(design.matrix))
        self._training = columns if sample.rows is None else columns[sample.rows]
        self._held_out = columns[:0] if sample.held_out is None else columns[sample.held_out]
        self._unseeded = [
            key
            for key, value in regressor.get_params().items()
            if key.rpartition("__")[2] == "random_state" and value is None
        ]
        self._rng = np.random.default_rng(design.seed)
        self._fitted: list[Any] = []

    def fit(self, gradient: Floats, score: Floats) -> Floats:
        seeds = {key: int(self._rng.integers(2**31)) for key in self._unseeded}
        residual = gradient.copy() if self._sizes is None else gradient / self._sizes
        regressor = clone(self._regressor).set_params(**seeds)
        regressor.fit(self._training, residual, **self._weighting)
        self._fitted.append(regressor)
        return _predict(regressor, self._training)

    def held_out(self) -> Floats:
        return _predict(self._fitted[-1], self._held_out)

    def terms(self, steps: Sequence[float]) -> list[Term]:
        return [Regressors(self._expansion, self._fitted[: len(steps)], list(steps))]


def _predict(regressor: Any, columns: Floats) -> Floats:
    values = np.array(regressor.predict(columns), np.float64).reshape(len(columns))
    if not np.isfinite(values).all():
        raise InputError(
            f"{type(regressor).__name__} predicted values that are not finite. Change its "
            "settings, or choose another learner."
        )
    return values
