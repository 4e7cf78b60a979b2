"""How many pools a survey needs, to detect an infection, to estimate it, or to pass a threshold.

A large-sample formula chooses the pool size and a first guess. The answer is the number at which
the analysis of the survey's possible results keeps the promise.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from poolboost.arguments import check_level, is_number, whole_number
from poolboost.errors import InputError
from poolboost.feedback import progress
from poolboost.inference.clusters import critical_value
from poolboost.study.accuracy import Assay
from poolboost.study.spending import Prices
from poolboost.study.surveys import Survey
from poolboost.text import counted, percentage

MAX_POOLS = 10**6
MAX_POOLS_PER_SITE = 200
_MOST_POSITIVE = 0.5
_FEWEST_SITES = 5
_LOOK_AHEAD = 5
_USUAL_CHECKS = 12


@dataclass(frozen=True)
class Aim:
    """What a survey must achieve, at an assumed prevalence."""

    goal: str
    prevalence: float
    margin: float | None
    threshold: float | None
    confidence: float
    power: float

    def __post_init__(self) -> None:
        check_level(self.confidence)
        for goal, name in [("precision", "margin"), ("threshold", "threshold")]:
            if self.goal == goal and not is_number(getattr(self, name), 1e-12, 1):
                raise InputError(f"Give `{name}=`, above 0 and below 1 (1% is 0.01).")
        if not is_number(self.prevalence, 0 if self.goal == "threshold" else 1e-12, 1):
            raise InputError(
                f"The prevalence must be above 0 and below 1 (5% is 0.05), not {self.prevalence!r}."
            )
        if not is_number(self.power, 0.5, 1):
            raise InputError(f"`power=` is {self.power!r}. Give 0.5 up to 1: for 80%, 0.8.")
        if self.goal == "threshold" and (
            self.threshold == self.prevalence or self.confidence < 0.75
        ):
            raise InputError(
                "`threshold=` must differ from the `prevalence=` that you expect, and "
                "`confidence=` be at least 0.75."
            )

    @property
    def _limit(self) -> float:
        return self.threshold or 0.0

    @property
    def side(self) -> str:
        return "below" if self.prevalence < self._limit else "above"

    def __str__(self) -> str:
        assumed = f"a prevalence of {percentage(self.prevalence, 3)}"
        if self.margin is not None:
            return f"estimating {assumed} to within {_points(self.margin)}"
        if self.threshold is not None:
            return f"showing that {assumed} is {self.side} {percentage(self.threshold, 3)}"
        return f"detecting {assumed}"

    def by_formula(self, survey: Survey) -> float:
        """The sites, or without sites the pools, that large-sample theory asks for."""
        if self.margin is not None:
            z = critical_value(self.confidence)
            return float((z * survey.standard_error(self.prevalence) / self.margin) ** 2)
        if self.threshold is not None:
            at_threshold = replace(survey, assumed=self.threshold).standard_error(self.threshold)
            errors = [at_threshold, survey.standard_error(self.prevalence)]
            spread = ndtri([self.confidence, self.power]) @ errors
            return float((spread / (self.threshold - self.prevalence)) ** 2)
        return float(np.log1p(-self.confidence) / np.log1p(-survey.detection(self.prevalence, 1)))

    def achieved(self, survey: Survey, units: int) -> float:
        """The chance of detection, the mean half-width of the interval, or the power."""
        if self.goal == "detect":
            return survey.detection(self.prevalence, units)
        if self.threshold is None:
            chances, lower, upper = survey.intervals(self.prevalence, units, self.confidence)
            return float(chances @ (upper - lower) / 2)
        if survey.icc:
            return self._cut_off(survey, units)[1]
        return self.limit_clears(survey, units, self.prevalence)

    def limit_clears(self, survey: Survey, units: int, truth: float) -> float:
        """The chance that the one-sided limit lies on the expected side of the threshold."""
        chances, lower, upper = survey.intervals(truth, units, self.confidence, self.side)
        return float(
            chances @ (upper < self._limit if self.side == "below" else lower > self._limit)
        )

    def _cut_off(self, survey: Survey, sites: int) -> tuple[int, float, float]:
        """The exact test at a known ICC: its count of positive pools, its power and its size."""
        order = 1 if self.side == "below" else -1
        at_threshold = replace(survey, assumed=self._limit).total_counts(self._limit, sites)
        at_threshold = at_threshold[::order]
        kept = int(np.searchsorted(at_threshold.cumsum(), 1 - self.confidence))
        power = survey.total_counts(self.prevalence, sites)[::order][:kept].sum()
        count = kept - 1 if order == 1 else len(at_threshold) - kept
        return count, min(float(power), 1), float(at_threshold[:kept].sum())

    def is_met(self, achieved: float) -> bool:
        if self.margin is not None:
            return achieved <= self.margin
        return achieved >= (self.confidence if self.goal == "detect" else self.power)

    def promise(self, survey: Survey, units: int, achieved: float) -> tuple[dict[str, Any], str]:
        """What so many units achieve, as figures and in words."""
        level = percentage(self.confidence)
        if self.margin is not None:
            text = f"On average, the {level} interval reaches {_points(achieved)} to each side."
            return {"half_width": achieved}, text
        if self.threshold is not None:
            figures: dict[str, Any] = {"power": achieved, "side": self.side}
            if survey.icc:
                count, _, wrongly = self._cut_off(survey, units)
                bound = "at most" if self.side == "below" else "at least"
                rule = f"{bound} {count:,} of the pools test positive"
                figures["cut_off"] = count
                figures["level"] = survey.level_between(count, units, self._limit, self.side)
            else:
                rule = f"its one-sided {level} limit is"
                wrongly = self.limit_clears(survey, units, self._limit)
            limit, truth = percentage(self._limit, 3), percentage(self.prevalence, 3)
            return figures | {"false_claim": wrongly}, (
                f"Conclude that the prevalence is {self.side} {limit} if {rule}. The chance of "
                f"that is {achieved:.1%} if it is really {truth}, and {wrongly:.1%} if it is "
                f"{limit}."
            )
        alarm = survey.false_alarm(units)
        text = f"The chance that at least one infected pool tests positive is {achieved:.1%}."
        if alarm:
            text += (
                f" With no infection at all, the chance of a false alarm is "
                f"{percentage(alarm, 3)}, so confirm any positive pool."
            )
        return {"detection": achieved, "false_alarm": alarm}, text


def sample_size(
    aim: Aim,
    assays: Sequence[Assay],
    icc: Any,
    pools_per_site: Any,
    seed: int,
    prices: Prices | None,
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Choose among the assays' pool sizes, and find how large that survey must be.

    Returns each size's figures by the formula alone, and a plan's ``needed``, ``reason`` and
    ``notes``.
    """
    _check_survey(aim, assays, icc, pools_per_site)
    assumed = aim.prevalence or aim.threshold or 0.0
    surveys = [Survey(assay, assumed, icc or 0.0, pools_per_site, seed) for assay in assays]
    with np.errstate(divide="ignore", over="ignore"):
        guesses = [min(aim.by_formula(survey), MAX_POOLS**2) for survey in surveys]
    rows = [_amounts(s, _rounded_up(n), prices) for s, n in zip(surveys, guesses, strict=True)]
    table = pd.DataFrame(rows)
    # Pools that are mostly positive say little if the prevalence is higher than assumed.
    highest = max(aim.prevalence, aim.threshold or 0)
    infected = 1 - (1 - highest) ** table["pool_size"]
    saturated = (infected > _MOST_POSITIVE) & (aim.goal != "detect")
    spent = table["cost" if prices else "pools"]
    if aim.goal != "detect":  # Only there is the formula exact enough for its rounding to matter.
        spent = spent * [guess / _rounded_up(guess) for guess in guesses]
    order = np.lexsort((table["specimens"], spent, saturated))
    if saturated.all():
        order = np.argsort(table["pool_size"].to_numpy())
    table["rank"], best = np.argsort(order) + 1, int(order[0])
    survey, guess = surveys[best], _rounded_up(guesses[best])

    with progress("Checking the design", _USUAL_CHECKS) as advance:

        @cache
        def achieved(units: int) -> float:
            if achieved.cache_info().currsize < _USUAL_CHECKS:
                advance()
            return aim.achieved(survey, units)

        least = _FEWEST_SITES if survey.icc and aim.goal != "detect" else 1
        units = _fewest(lambda n: aim.is_met(achieved(n)), guess, least, survey)
        # Power rises in a sawtooth, and a survey that is a little larger must not fall short.
        while units and aim.threshold is not None:
            short = [n for n in range(units, units + _LOOK_AHEAD) if not aim.is_met(achieved(n))]
            if not short:
                break
            units = short[-1] + 1
    if units is None:
        raise InputError(
            f"No practical number of pools is enough for {aim}. Ask for less, or use an assay "
            "whose accuracy is better or better known."
        )
    figures, promise = aim.promise(survey, units, achieved(units))
    needed = _amounts(survey, units, prices) | figures | {"formula_pools": rows[best]["pools"]}
    notes = []
    if survey.icc and aim.threshold is not None:
        notes.extend(_if_estimated(aim, survey, units, needed))
    elif units != guess and aim.goal != "detect":
        notes.append(
            f"The large-sample formula gives {counted(guess, survey.unit)}. This answer comes "
            f"from analysing {'simulated surveys' if survey.icc else 'the possible results'}."
        )
    if len(surveys) > 1:
        merit = "cost the least" if prices else "need the fewest tests"
        limit = " that leave most pools negative" if saturated.any() else ""
        notes.append(f"Of the sizes compared{limit}, pools of {survey.size} {merit}.")
        if not prices:
            notes[-1] += " To count the specimens too, give `specimen_cost=` and `test_cost=`."
    if saturated[best]:
        notes.append(f"{infected[best]:.0%} of pools would be positive. Smaller ones are safer.")
    table.insert(0, "protocol", [str(assay.protocol) for assay in assays])
    table[["grouping", "family"]] = "any", "master"
    return table, {"needed": needed, "reason": promise, "notes": notes}


def _check_survey(aim: Aim, assays: Sequence[Assay], icc: Any, pools_per_site: Any) -> None:
    if not assays:
        raise InputError("List at least one pool size in `sizes=`.")
    if (icc is None) != (pools_per_site is None):
        raise InputError("Give `icc=` and `pools_per_site=` together.")
    if icc is not None:
        if not is_number(icc, 0, 0.5):
            raise InputError(f"`icc=` is {icc!r}. Give a correlation from 0 up to 0.5, as in 0.01.")
        whole_number("`pools_per_site=`", pools_per_site, 1, MAX_POOLS_PER_SITE)
        if icc and pools_per_site == 1 and aim.goal != "detect":
            raise InputError(
                "One pool per site cannot show how much sites differ. Give `pools_per_site=2` or "
                "more."
            )
    if retested := [assay.protocol for assay in assays if assay.protocol.n_stages > 1]:
        raise InputError(
            f"This goal counts pools that are tested once, and {retested[0]} has retests. They "
            f"only add information, so plan with `sizes={retested[0].largest_pool}` instead."
        )


def _if_estimated(aim: Aim, survey: Survey, sites: int, needed: dict[str, Any]) -> list[str]:
    """Add to ``needed`` the sites that a fit with site effects needs, and say so."""

    @cache
    def is_enough(count: int) -> bool:
        return aim.limit_clears(survey, count, aim.prevalence) >= aim.power

    needed["sites_if_icc_estimated"] = more = _fewest(is_enough, 2 * sites, _FEWEST_SITES, survey)
    notes = []
    if needed["level"]:
        notes.append(
            f"For exactly these pools, a one-sided limit at level {needed['level']} with "
            "`cluster='none'` gives the same verdict. The level is raised to allow for the sites: "
            f"report {percentage(aim.confidence)} confidence."
        )
    enough = f"survey {more:,} sites instead" if more else "no practical number of sites is enough"
    notes.append(
        f"This relies on the ICC, which measures how much sites differ, being {survey.icc:g}. If "
        f"it has to be estimated from the survey, with `random='site'`, {enough}."
    )
    return notes


def _rounded_up(units: float) -> int:
    return max(ceil(units - 1e-9), 1)


def _amounts(survey: Survey, units: int, prices: Prices | None) -> dict[str, Any]:
    pools = units * survey.pools
    amounts: dict[str, Any] = {"pool_size": survey.size, "pools": pools}
    amounts["specimens"] = pools * survey.size
    if survey.pools_per_site:
        amounts["sites"] = units
    if prices:
        amounts["cost"] = prices.of(amounts["specimens"], pools, amounts.get("sites", 0))
    return amounts


def _fewest(is_enough: Callable[[int], bool], guess: int, least: int, survey: Survey) -> int | None:
    """A number that is enough where one fewer is not, searching outwards from the guess."""
    low = high = max(guess, least)
    step = max(high // 8, 1)
    most = min(MAX_POOLS // survey.pools, 100 * (guess + 100))
    if high > most or not (is_enough(high) or is_enough(min(2 * high, most)) or is_enough(most)):
        return None
    while not is_enough(high):
        low, high, step = high, min(high + step, most), 2 * step
    while low >= least and is_enough(low):
        low, high, step = max(low - step, least - 1), low, 2 * step
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return high


def _points(share: float) -> str:
    text = f"{100 * share:.3g}"
    return f"{text} percentage point{'s' * (text != '1')}"
