"""What quadrature and Laplace's approximation have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from poolboost.arrays import Floats
from poolboost.inference.sites.modes import GivenEffects, SiteMode


@dataclass(frozen=True)
class Integral:
    """The log-likelihood with the effects integrated out, and its derivatives.

    ``slopes`` are as `slopes_of` gives them. ``by_columns`` is a further part of the coefficients'
    gradient. ``moments`` hold, where they are exact, the mean and variance of each site's shift
    together with those of the sites that hold it.
    """

    value: float
    slopes: Floats
    by_sd: Floats
    by_columns: Floats | float = 0.0
    moments: Floats | None = None


class Integrator(ABC):
    """A way to integrate over the effects, placed at a mode."""

    method: ClassVar[str]

    def __init__(self, mode: SiteMode) -> None:
        self.mode = mode

    @abstractmethod
    def integrate(self, given: GivenEffects, sds: Floats, coefficients: Floats) -> Integral: ...
