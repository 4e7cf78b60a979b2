"""What a survey must achieve: to detect an infection, to estimate it, or to pass a threshold."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from poolboost.arguments import check_level, number, proportion
from poolboost.errors import InputError
from poolboost.inference.clusters import critical_value
from poolboost.study.surveys import Survey
from poolboost.text import percentage

_LEAST_SHARE = 1e-12
_LEVEL_SLACK = 1.25


@dataclass(frozen=True)
class SurveyGoal(ABC):
    """At an assumed prevalence. The *units* of a survey are its sites, or else its pools."""

    prevalence: float
    confidence: float

    @abstractmethod
    def by_formula(self, survey: Survey) -> float:
        """The units that large-sample theory asks for."""

    @abstractmethod
    def achieved(self, survey: Survey, units: int) -> float:
        """The figure by which a survey of this many units is judged."""

    @abstractmethod
    def is_met(self, achieved: float) -> bool: ...

    @abstractmethod
    def promise(self, survey: Survey, units: int, achieved: float) -> tuple[dict[str, Any], str]:
        """What so many units achieve, as figures and in words."""

    @property
    def _assumed(self) -> str:
        return f"a prevalence of {percentage(self.prevalence, 3)}"


@dataclass(frozen=True)
class Detection(SurveyGoal):
    """Some infected pool is to test positive, with the chance ``confidence``."""

    def __str__(self) -> str:
        return f"detecting {self._assumed}"

    def by_formula(self, survey: Survey) -> float:
        return float(np.log1p(-self.confidence) / np.log1p(-self.achieved(survey, 1)))

    def achieved(self, survey: Survey, units: int) -> float:
        return survey.detection(self.prevalence, units)

    def is_met(self, achieved: float) -> bool:
        return achieved >= self.confidence

    def promise(self, survey: Survey, units: int, achieved: float) -> tuple[dict[str, Any], str]:
        alarm = survey.false_alarm(units)
        text = f"The chance that at least one infected pool tests positive is {achieved:.1%}."
        if alarm:
            text += (
                f" With no infection at all, the chance of a false alarm is "
                f"{percentage(alarm, 3)}, so confirm any positive pool."
            )
        return {"detection": achieved, "false_alarm": alarm}, text


@dataclass(frozen=True)
class Precision(SurveyGoal):
    """The interval's mean half-width is to be at most ``margin``."""

    margin: float

    def __str__(self) -> str:
        return f"estimating {self._assumed} to within {_points(self.margin)}"

    def by_formula(self, survey: Survey) -> float:
        z = critical_value(self.confidence)
        return float((z * survey.standard_error(self.prevalence) / self.margin) ** 2)

    def achieved(self, survey: Survey, units: int) -> float:
        chances, lower, upper = survey.intervals(self.prevalence, units, self.confidence)
        return float(chances @ (upper - lower) / 2)

    def is_met(self, achieved: float) -> bool:
        return achieved <= self.margin

    def promise(self, survey: Survey, units: int, achieved: float) -> tuple[dict[str, Any], str]:
        level = percentage(self.confidence)
        text = f"On average, the {level} interval reaches {_points(achieved)} to each side."
        return {"half_width": achieved}, text


@dataclass(frozen=True)
class Threshold(SurveyGoal):
    """A one-sided test is to show, with this ``power``, on which side the prevalence lies."""

    threshold: float
    power: float

    @property
    def side(self) -> str:
        return "below" if self.prevalence < self.threshold else "above"

    def __str__(self) -> str:
        return f"showing that {self._assumed} is {self.side} {percentage(self.threshold, 3)}"

    def by_formula(self, survey: Survey) -> float:
        at_threshold = replace(survey, assumed=self.threshold).standard_error(self.threshold)
        errors = [at_threshold, survey.standard_error(self.prevalence)]
        distance = ndtri([self.confidence, self.power]) @ errors
        return float((distance / (self.threshold - self.prevalence)) ** 2)

    def achieved(self, survey: Survey, units: int) -> float:
        if survey.icc:
            return self._cut_off(survey, units)[1]
        return self.limit_clears(survey, units, self.prevalence)

    def is_met(self, achieved: float) -> bool:
        return achieved >= self.power

    def keeps_level(self, survey: Survey, units: int) -> bool:
        """With few positives, a limit is much too sure at some sizes. A cut-off is exact."""
        allowed = _LEVEL_SLACK * (1 - self.confidence)
        return bool(survey.icc) or self.limit_clears(survey, units, self.threshold) <= allowed

    def limit_clears(self, survey: Survey, units: int, truth: float) -> float:
        """The chance that the one-sided limit lies on the expected side of the threshold."""
        chances, lower, upper = survey.intervals(truth, units, self.confidence, self.side)
        clears = upper < self.threshold if self.side == "below" else lower > self.threshold
        return float(chances @ clears)

    def _cut_off(self, survey: Survey, sites: int) -> tuple[int, float, float]:
        """The exact test at a known ICC: its count of positive pools, its power and its size."""
        order = 1 if self.side == "below" else -1
        at_threshold = replace(survey, assumed=self.threshold).total_counts(self.threshold, sites)
        at_threshold = at_threshold[::order]
        kept = int(np.searchsorted(at_threshold.cumsum(), 1 - self.confidence))
        power = survey.total_counts(self.prevalence, sites)[::order][:kept].sum()
        count = kept - 1 if order == 1 else len(at_threshold) - kept
        return count, min(float(power), 1), float(at_threshold[:kept].sum())

    def promise(self, survey: Survey, units: int, achieved: float) -> tuple[dict[str, Any], str]:
        figures: dict[str, Any] = {"power": achieved, "side": self.side}
        if survey.icc:
            figures["cut_off"], _, wrongly = self._cut_off(survey, units)
            bound = "at most" if self.side == "below" else "at least"
            rule = f"{bound} {figures['cut_off']:,} of the pools test positive"
        else:
            rule = f"its one-sided {percentage(self.confidence)} limit is"
            wrongly = self.limit_clears(survey, units, self.threshold)
        limit, truth = percentage(self.threshold, 3), percentage(self.prevalence, 3)
        return figures | {"false_claim": wrongly}, (
            f"Conclude that the prevalence is {self.side} {limit} if {rule}. The chance of "
            f"that is {achieved:.1%} if it is really {truth}, and {wrongly:.1%} if it is {limit}."
        )


def survey_goal(
    goal: str, prevalence: Any, margin: Any, threshold: Any, confidence: Any, power: Any
) -> SurveyGoal:
    """From the arguments of `poolboost.plan`."""
    confidence = check_level(0.95 if confidence is None else confidence)
    if goal != "threshold" or prevalence != 0:
        prevalence = _share("The prevalence", prevalence)
    if goal == "detect":
        return Detection(prevalence, confidence)
    if goal == "precision":
        return Precision(prevalence, confidence, _share("`margin=`", margin))
    threshold = _share("`threshold=`", threshold)
    power = 0.8 if power is None else power
    power = number("`power=`", power, at_least=0.5, below=1, example="80% is 0.8")
    if threshold == prevalence or confidence < 0.75:
        raise InputError(
            "`threshold=` must differ from the `prevalence=` that you expect, and "
            "`confidence=` be at least 0.75."
        )
    return Threshold(prevalence, confidence, threshold, power)


def _share(name: str, value: Any) -> float:
    if value is None:
        raise InputError(f"Give {name}, above 0 and below 1 (1% is 0.01).")
    return number(name, proportion(name, value), at_least=_LEAST_SHARE)


def _points(share: float) -> str:
    text = f"{100 * share:.3g}"
    return f"{text} percentage point{'s' * (text != '1')}"
