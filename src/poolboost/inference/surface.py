"""What Newton's method and profile limits need of a log-likelihood, whatever its model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from poolboost.arrays import Floats
from poolboost.inference.curvature import information_of


@dataclass(frozen=True)
class Point:
    """A log-likelihood at some parameters. Its value is -inf where they are impossible."""

    parameters: Floats
    value: float
    gradient: Floats


P = TypeVar("P", bound=Point)


def blocks_of(**sizes: int) -> dict[str, slice]:
    """Consecutive named blocks of parameters, as in ``blocks_of(coefficients=3, assay=1)``."""
    ends = np.cumsum(list(sizes.values())).tolist()
    return {name: slice(end - sizes[name], end) for name, end in zip(sizes, ends, strict=True)}


class Surface(ABC, Generic[P]):
    """A function to maximise, of unbounded parameters on about the scale of a score.

    A parameter with a boundary enters through an even function, as a standard deviation does
    through its square, so that the boundary is an ordinary stationary point.
    """

    blocks: dict[str, slice]
    n_terms: int = 1000
    """About how many terms the value sums, which sets its rounding error."""

    @abstractmethod
    def at(self, parameters: Floats) -> P: ...

    def information(self, point: P) -> Any:
        """Minus the Hessian: an array, or a SciPy sparse array where there are many parameters."""
        return information_of(lambda parameters: self.at(parameters).gradient, point.parameters)

    def reach(self, point: P, step: Floats) -> float:
        """The largest multiple of a step to allow, lest it leap onto a flat tail and stay."""
        return 1 / max(float((np.abs(step) / (2 + np.abs(point.parameters))).max()), 1e-12)

    def folded(self, parameters: Floats) -> Floats:
        """The same model, with each parameter that has a boundary on its usual side."""
        return parameters

    @property
    def size(self) -> int:
        return max(int(block.stop) for block in self.blocks.values())

    def axis(self, block: str, which: int = 0) -> Floats:
        """The contrast that picks out one parameter of a block."""
        return np.eye(1, self.size, self.blocks[block].start + which).ravel()
