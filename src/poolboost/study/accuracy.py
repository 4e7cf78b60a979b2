"""The assumed accuracy of a planned test, which may depend on its stage and its pool's size."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from poolboost.arguments import whole_number
from poolboost.arrays import Floats, Ints
from poolboost.errors import InputError
from poolboost.study.protocols import Protocol

BySize: TypeAlias = float | Mapping[int, float]
Rate: TypeAlias = BySize | Sequence[BySize] | Mapping[str, BySize]
"""A sensitivity or specificity; :func:`poolboost.simulate` lists the forms."""

_ROLES = ("pool", "individual", "confirm")


@dataclass(frozen=True)
class Assay:
    """Sensitivity and specificity, as the user gave them, for the tests of one protocol."""

    protocol: Protocol
    sensitivity: Rate
    specificity: Rate

    def at(self, stage: int, sizes: Ints) -> tuple[Floats, Floats]:
        """The sensitivity and specificity of pools of these sizes at a stage, counted from 1."""
        se, sp = (
            _by_size(self._of_stage(rate, stage, name), sizes, name)
            for name, rate in [("sensitivity", self.sensitivity), ("specificity", self.specificity)]
        )
        if (se + sp <= 1).any():
            raise InputError(
                "Sensitivity and specificity must add up to more than 1, or the assay is no "
                f"better than a coin. At stage {stage} they add up to {(se + sp).min():g}."
            )
        return se, sp

    def alone(self) -> list[tuple[float, float]]:
        """The accuracy of the individual test, then of each confirmatory one."""
        stages = range(self.protocol.pooled_stages + 1, self.protocol.n_stages + 1)
        rates = (self.at(stage, np.ones(1, np.int64)) for stage in stages)
        return [(float(se[0]), float(sp[0])) for se, sp in rates]

    def _of_stage(self, rate: Any, stage: int, name: str) -> Any:
        if isinstance(rate, Mapping):
            if not any(isinstance(key, str) for key in rate):
                return rate
            role = _ROLES[int(np.clip(stage - self.protocol.pooled_stages, 0, 2))]
            if role == "confirm" and role not in rate:
                role = "individual"
            if role not in rate or not set(rate) <= set(_ROLES):
                raise InputError(
                    f"Give the {name} for 'pool' and 'individual' tests, and optionally for "
                    f"'confirm', or else by pool size. It was given for {list(rate)}."
                )
            return rate[role]
        if isinstance(rate, str) or not np.iterable(rate):
            return rate
        values = list(rate)
        if len(values) != self.protocol.n_stages:
            raise InputError(
                f"The {name} has {len(values)} values, one a stage, but {self.protocol} has "
                f"{self.protocol.n_stages}. To cover several protocols, give it by pool size or "
                "for 'pool' and 'individual' tests."
            )
        return values[stage - 1]


def largest_known_size(rate: Rate) -> float:
    """The largest pool for which an accuracy was stated; infinite if size does not matter."""
    if not isinstance(rate, Mapping):
        return np.inf
    stated: dict[Any, Any] = dict(rate)
    if "pool" in stated:
        return largest_known_size(stated["pool"])
    return float(max((size for size in stated if not isinstance(size, str)), default=np.inf))


def _by_size(rate: Any, sizes: Ints, name: str) -> Floats:
    if not isinstance(rate, Mapping) or not rate:
        return np.full(len(sizes), _checked(rate, name))
    known = sorted(whole_number(f"A pool size of the {name}", size, 1, 10**9) for size in rate)
    if sizes.max(initial=0) > known[-1]:
        # Dilution goes on growing, so carrying the last value forward would flatter large pools.
        raise InputError(
            f"The {name} is given for pools of up to {known[-1]}, but a pool holds {sizes.max()}. "
            "Add a value for that size or a larger one."
        )
    return np.asarray(np.interp(sizes, known, [_checked(rate[size], name) for size in known]))


def _checked(value: Any, name: str) -> float:
    if not isinstance(value, Real) or not 0 < float(value) <= 1:
        raise InputError(f"The {name} must be above 0 and at most 1 (95% is 0.95), not {value!r}.")
    return float(value)
