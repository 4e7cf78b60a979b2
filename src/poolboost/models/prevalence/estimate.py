"""A prevalence with its interval, and the names of the methods behind it."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from poolboost.models.regression.result import AccuracyEstimate

INTERVAL_NAMES = {
    "lr": "likelihood-ratio interval",
    "profile": "profile likelihood-ratio interval",
    "exact": "exact limit",
    "score": "score interval",
    "skew-score": "skew-corrected score interval",
    "wald": "Wald interval",
}
CLUSTER_ROBUST = "cluster-robust"


@dataclass(frozen=True)
class Estimate:
    """``dependence`` names what the interval allows for beyond independent specimens."""

    estimate: float
    lower: float
    upper: float
    estimator: str
    interval: str
    dependence: str = ""
    exact_likelihood: bool = True

    @property
    def method(self) -> str:
        approximate = "" if self.exact_likelihood else "approximate likelihood"
        parts = [self.estimator, INTERVAL_NAMES[self.interval], self.dependence, approximate]
        return ", ".join(filter(None, parts))


@dataclass(frozen=True)
class GroupEstimates:
    """An estimate for each group, and for whatever was unknown about the assay."""

    groups: list[Estimate]
    accuracy: list["AccuracyEstimate"] = field(default_factory=list)


def exact_critical_value(log_chance_at_boundary: float, level: float) -> float:
    """The root of the deviance at which results that all agree have the chance (1 - level) / 2.

    It is small, or zero, where an imperfect assay makes such agreement unlikely at any prevalence.
    """
    return float(np.sqrt(2 * max(log_chance_at_boundary - np.log((1 - level) / 2), 0)))
