"""A prevalence with its interval, and the choice of methods behind it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd
from scipy import special

from poolboost.arguments import check_choice, check_level, flag
from poolboost.arrays import Floats
from poolboost.inference.clusters import critical_value
from poolboost.inference.objective import moderated

if TYPE_CHECKING:
    from poolboost.inference.accuracy import AccuracyEstimate
    from poolboost.inference.sites.fit import VarianceComponent

ESTIMATORS = {"mle": "MLE", "firth": "Firth", "mir": "MIR"}
INTERVALS = {
    "lr": "likelihood-ratio interval",
    "profile": "profile likelihood-ratio interval",
    "exact": "exact limit",
    "score": "score interval",
    "skew-score": "skew-corrected score interval",
    "wald": "Wald interval",
    "posterior": "approximate posterior interval",
    "mover": "MOVER interval",
}
CLUSTER_ROBUST = "cluster-robust"
MEAN_RISK = "mean fitted risk"

Limits: TypeAlias = tuple[float, float]


@dataclass(frozen=True)
class PrevalenceMethod:
    """The user's choices. An ``interval`` of None is the default for the estimator."""

    estimator: str = "mle"
    interval: str | None = None
    confidence: float = 0.95
    one_sided: bool = False

    def __post_init__(self) -> None:
        check_choice("estimator", self.estimator, ESTIMATORS)
        check_choice("interval", self.interval, (None, "lr", "score", "skew-score", "wald"))
        check_level(self.confidence)
        flag("one_sided", self.one_sided)

    @property
    def level(self) -> float:
        """That of the two-sided interval with the wanted upper limit."""
        return max(2 * self.confidence - 1, 1e-6) if self.one_sided else self.confidence

    @property
    def is_likelihood(self) -> bool:
        """Whether it suits any design, and not just pools tested once."""
        return self.estimator == "mle" and self.interval in (None, "lr")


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
        parts = [self.estimator, INTERVALS[self.interval], self.dependence, approximate]
        return ", ".join(filter(None, parts))


def rough_error(lower: float, upper: float, level: float) -> float:
    """The standard error that an interval's width implies."""
    return (upper - lower) / (2 * critical_value(level))


@dataclass(frozen=True)
class ContrastLimits:
    """The limits of one group's prevalence less, and over, another's."""

    difference: Limits
    ratio: Limits
    method: str = INTERVALS["profile"]


@dataclass(frozen=True)
class GroupEstimates:
    """An estimate for each group, with whatever else was fitted.

    ``contrast`` profiles one group against another, where one model holds them all. ``sites`` gives
    a table of shrunken risks for each grouping of sites.
    """

    groups: list[Estimate]
    accuracy: Sequence["AccuracyEstimate"] = ()
    components: Sequence["VarianceComponent"] = ()
    sites: dict[str, pd.DataFrame] = field(default_factory=dict)
    contrast: Callable[[int, int], ContrastLimits | None] | None = None

    @property
    def log_odds(self) -> Floats:
        """Each group's, kept finite. One without an estimate gets half its upper limit."""
        risks = [one.upper / 2 if np.isnan(one.estimate) else one.estimate for one in self.groups]
        return moderated(special.logit(risks))
