"""Growing trees with LightGBM. Every use of that library is here, and by its public interface."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from poolboost.arrays import Floats
from poolboost.data.disclosure.terms import smallest_leaf
from poolboost.errors import PoolboostError
from poolboost.models.boosting.forest import Forest
from poolboost.models.ensemble.data import RowSubset, TrainingData
from poolboost.models.ensemble.terms import EnsembleTerm
from poolboost.parallel import worker_count

_BINNING = {
    "verbosity": -1,
    "feature_pre_filter": False,  # One binning serves every leaf size.
    "data_random_seed": 1,
    # Sparse and bundled columns are summed in blocks that depend on the number of threads.
    "is_enable_sparse": False,
    "enable_bundle": False,
}
_GROWING = {"objective": "none", "metric": "none", "learning_rate": 1.0, "deterministic": True}
# Below this many cells, threads spend longer meeting than working.
_CELLS_FOR_THREADS = 500_000
_SMALLEST_WEIGHT = 1e-16
_IMPORTED_BY = os.getpid()


def _lightgbm() -> Any:
    try:
        import lightgbm
    except OSError as error:
        raise PoolboostError(
            f"Trees need LightGBM, which could not load its OpenMP runtime ({error}). Install it "
            "with 'brew install libomp' on macOS, 'apt install libgomp1' on Debian or Ubuntu, or "
            "'dnf install libgomp' on Fedora."
        ) from error
    return lightgbm


def _threads(data: TrainingData) -> int:
    # A forked child inherits OpenMP's record of its parent's threads, and would wait for them.
    if os.getpid() != _IMPORTED_BY or data.matrix.size < _CELLS_FOR_THREADS:
        return 1
    return worker_count(data.n_jobs)


def _bin(data: TrainingData) -> Any:
    """The binned covariates, or None if none of them varies."""
    categories = [i for i, feature in enumerate(data.features) if feature.kind == "category"]
    parameters = _BINNING | {"num_threads": _threads(data)}
    binned = _lightgbm().Dataset(data.matrix, categorical_feature=categories, params=parameters)
    binned.construct()
    varies = any(binned.feature_num_bin(i) > 1 for i in range(len(data.features)))
    return binned if varies else None


def _binned(split: RowSubset) -> list[Any]:
    """The training rows and the held-out rows, cut from one binning of the data."""
    data = split.data
    whole = data.shared.once("bins", lambda: _bin(data))
    if whole is None:
        return [None, None]
    parameters = _BINNING | {"num_threads": _threads(data)}
    training, held_out = (
        None if rows is None else whole.subset(rows.tolist(), parameters).construct()
        for rows in (split.rows, split.held_out)
    )
    return [whole if training is None else training, held_out]


class TreeFitter:
    """Grows one tree per round. ``options`` are further LightGBM parameters.

    LightGBM's running score is the plain sum of its trees, whatever steps the loop takes, so each
    tree's values are the change in that sum.
    """

    def __init__(
        self,
        split: RowSubset,
        *,
        max_depth: int,
        min_leaf: int,
        newton: bool,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        training, held_out = split.shared.once("bins", lambda: _binned(split))
        self._matrix = split.data.matrix
        self._newton = newton
        self._min_rows = smallest_leaf(min_leaf)
        self._sizes = None if split.sizes is None else split.sizes.astype(np.float32)
        self._loss_slope = np.empty(split.n_rows, np.float32)
        self._weight = np.ones_like(self._loss_slope) if self._sizes is None else self._sizes.copy()
        self._training = _Change(split.n_rows)
        self._held_out = _Change(0 if split.held_out is None else len(split.held_out))
        self._booster = None
        if training is not None:
            parameters = self._parameters(split, max_depth, min_leaf) | dict(options or {})
            self._booster = _lightgbm().Booster(parameters, training)
            if held_out is not None:
                self._booster.add_valid(held_out, "held out")

    def _parameters(self, split: RowSubset, max_depth: int, min_leaf: int) -> dict[str, Any]:
        data = split.data
        parameters: dict[str, Any] = _BINNING | _GROWING
        rows = min_leaf
        if self._sizes is not None and self._newton:
            rows = max(self._min_rows, math.ceil(min_leaf / self._sizes.mean(dtype=float)))
        elif self._sizes is not None:
            rows = self._min_rows
            parameters["min_sum_hessian_in_leaf"] = min_leaf - 0.5
        rows = min(rows, split.n_rows)
        parameters |= {
            "max_depth": max_depth,
            "num_leaves": max(2, min(2**max_depth, split.n_rows // rows)),
            "min_data_in_leaf": rows,
            "min_data_per_group": min(rows, 100),
            "force_col_wise": True,  # Each column is summed by one thread, in one order.
            "num_threads": _threads(data),
            "seed": data.seed % 2**31,
        }
        if any(data.monotone):
            parameters["monotone_constraints"] = list(data.monotone)
        if data.additive:
            columns: dict[str, list[int]] = {}
            for index, feature in enumerate(data.features):
                columns.setdefault(feature.covariate, []).append(index)
            parameters["interaction_constraints"] = list(columns.values())
        return parameters

    def fit(self, gradient: Floats, score: Floats) -> Floats | None:
        if self._booster is None:
            return None
        if self._newton:
            self._weigh_by_curvature(score, scratch=self._loss_slope)
        np.negative(gradient, out=self._loss_slope, casting="same_kind")
        self._booster.eval_train(self._training.before)
        self._booster.eval_valid(self._held_out.before)
        if self._booster.update(fobj=lambda *_: (self._loss_slope, self._weight)):
            return None
        self._booster.eval_train(self._training.after)
        return self._training.values

    def _weigh_by_curvature(self, score: Floats, scratch: NDArray[np.float32]) -> None:
        """p (1 - p) per specimen: the curvature had statuses been seen, which is never negative."""
        odds = self._weight
        odds[:] = score
        np.exp(np.negative(np.abs(odds, out=odds), out=odds), out=odds)
        odds /= np.square(np.add(odds, 1, out=scratch), out=scratch)
        odds += _SMALLEST_WEIGHT
        if self._sizes is not None:
            odds *= self._sizes

    def held_out(self) -> Floats:
        assert self._booster is not None
        self._booster.eval_valid(self._held_out.after)
        return self._held_out.values

    def terms(self, steps: Sequence[float]) -> list[EnsembleTerm]:
        forest = Forest.from_lightgbm(self._booster, steps, self._min_rows)
        return [forest.with_round_thresholds(self._matrix)]


class _Change:
    """Follows LightGBM's running score across one tree. It shows that score only to a metric."""

    def __init__(self, n_rows: int) -> None:
        self.values = np.empty(n_rows)

    def before(self, running: Floats, _: Any) -> list[Any]:
        self.values[:] = running
        return []

    def after(self, running: Floats, _: Any) -> list[Any]:
        np.subtract(running, self.values, out=self.values)
        return []
