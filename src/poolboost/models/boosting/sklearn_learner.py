"""Any scikit-learn regressor as a weak learner."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from poolboost.arrays import Floats
from poolboost.data.encoding import Indicators
from poolboost.errors import InputError
from poolboost.models.ensemble.data import RowSubset
from poolboost.models.ensemble.terms import EnsembleTerm


@dataclass(frozen=True, eq=False)
class RegressorsTerm(EnsembleTerm):
    """The term of a scikit-learn learner: its fitted copies, each with a step."""

    indicators: Indicators
    fitted: list[Any]
    steps: list[float]

    @property
    def features(self) -> tuple[int, ...]:
        return tuple(range(len(self.indicators.means)))

    def predict(self, matrix: Floats) -> Floats:
        total = np.zeros(len(matrix))
        if len(matrix):
            columns = self.indicators.apply(matrix).toarray()
            for regressor, step in zip(self.fitted, self.steps, strict=True):
                total += step * _predict(regressor, columns)
        return total

    def scaled(self, factor: float) -> Self:
        return replace(self, steps=[factor * step for step in self.steps])


class SklearnFitter:
    """Fits a fresh copy each round, seeded unless the user has seeded it."""

    def __init__(self, split: RowSubset, regressor: Any) -> None:
        data, name = split.data, type(regressor).__name__
        if any(data.monotone) or data.additive:
            raise InputError(
                f"`monotone=` and `additive=` cannot be imposed on {name}. Use Tree, Spline, "
                "Kernel or Linear, or set the constraint on the regressor itself."
            )
        self._regressor = regressor
        self._sizes = split.sizes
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
        self._indicators = data.shared.once(
            "indicators", lambda: Indicators.of(data.features, data.matrix)
        )
        columns = data.shared.once(
            "expanded", lambda: self._indicators.apply(data.matrix).toarray()
        )
        self._training = columns if split.rows is None else columns[split.rows]
        self._held_out = columns[:0] if split.held_out is None else columns[split.held_out]
        self._unseeded = [
            key
            for key, value in regressor.get_params().items()
            if key.rpartition("__")[2] == "random_state" and value is None
        ]
        self._rng = np.random.default_rng(data.seed)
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

    def terms(self, steps: Sequence[float]) -> list[EnsembleTerm]:
        return [RegressorsTerm(self._indicators, self._fitted[: len(steps)], list(steps))]


def _predict(regressor: Any, columns: Floats) -> Floats:
    values = np.array(regressor.predict(columns), np.float64).reshape(len(columns))
    if not np.isfinite(values).all():
        raise InputError(
            f"{type(regressor).__name__} predicted values that are not finite. Change its "
            "settings, or choose another learner."
        )
    return values
