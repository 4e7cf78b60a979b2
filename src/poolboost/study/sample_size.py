"""How many pools a survey needs to reach its goal.

A large-sample formula chooses the pool size and a first guess. The answer is the number at which
the analysis of the survey's possible results keeps the promise.
"""

from collections.abc import Callable, Sequence
from functools import cache
from math import ceil
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arguments import number, whole_number
from poolboost.errors import InputError
from poolboost.feedback import progress
from poolboost.study.accuracy import Assay
from poolboost.study.spending import Prices
from poolboost.study.survey_goals import Detection, SurveyGoal, Threshold
from poolboost.study.surveys import Survey
from poolboost.text import counted

MAX_POOLS = 10**6
MAX_POOLS_PER_SITE = 200
_MOST_POSITIVE = 0.5
_FEWEST_SITES = 5
_MOST_ADDED = 50
_LOOK_AHEAD = 5
_USUAL_CHECKS = 12


def sample_size(
    goal: SurveyGoal,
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
    _check_survey(goal, assays, icc, pools_per_site)
    detects = isinstance(goal, Detection)
    threshold = goal.threshold if isinstance(goal, Threshold) else 0.0
    assumed = goal.prevalence or threshold
    surveys = [Survey(assay, assumed, icc or 0.0, pools_per_site, seed) for assay in assays]
    with np.errstate(divide="ignore", over="ignore"):
        guesses = [min(goal.by_formula(survey), MAX_POOLS**2) for survey in surveys]
    rows = [_amounts(s, _rounded_up(n), prices) for s, n in zip(surveys, guesses, strict=True)]
    table = pd.DataFrame(rows)
    # Pools that are mostly positive say little if the prevalence is higher than assumed.
    infected = 1 - (1 - max(goal.prevalence, threshold)) ** table["pool_size"]
    saturated = (infected > _MOST_POSITIVE) & (not detects)
    spent = table["cost" if prices else "pools"]
    if not detects:  # Only there is the formula exact enough for its rounding to matter.
        spent = spent * [guess / _rounded_up(guess) for guess in guesses]
    order = np.lexsort((table["specimens"], spent, saturated))
    if saturated.all():
        order = np.argsort(table["pool_size"].to_numpy())
    table["rank"], best = np.argsort(order) + 1, int(order[0])
    survey, guess = surveys[best], _rounded_up(guesses[best])

    units, achieved = _units_needed(goal, survey, guess)
    figures, promise = goal.promise(survey, units, achieved)
    needed = _amounts(survey, units, prices) | figures | {"formula_pools": rows[best]["pools"]}
    notes = []
    if survey.icc and isinstance(goal, Threshold):
        needed["sites_if_icc_estimated"], note = _if_icc_estimated(goal, survey, units)
        notes.append(note)
    elif units != guess and not detects:
        notes.append(
            f"The large-sample formula gives {counted(guess, survey.unit)}. This answer comes "
            f"from analysing {'simulated surveys' if survey.icc else 'the possible results'}."
        )
    if len(surveys) > 1:
        why = "cost the least" if prices else "need the fewest tests"
        limit = " that leave most pools negative" if saturated.any() else ""
        notes.append(f"Of the sizes compared{limit}, pools of {survey.size} {why}.")
        if not prices:
            notes[-1] += " To count the specimens too, give `specimen_cost=` and `test_cost=`."
    if saturated[best]:
        notes.append(f"{infected[best]:.0%} of pools would be positive. Smaller ones are safer.")
    table.insert(0, "protocol", [str(assay.protocol) for assay in assays])
    table[["grouping", "family"]] = "any", "master"
    return table, {"needed": needed, "reason": promise, "notes": notes}


def _units_needed(goal: SurveyGoal, survey: Survey, guess: int) -> tuple[int, float]:
    """The fewest sites or pools that meet the goal, and what they achieve."""
    with progress("Checking the design", _USUAL_CHECKS) as advance:

        @cache
        def achieved(units: int) -> float:
            if achieved.cache_info().currsize < _USUAL_CHECKS:
                advance()
            return goal.achieved(survey, units)

        least = _FEWEST_SITES if survey.icc and not isinstance(goal, Detection) else 1
        units = _fewest(lambda n: goal.is_met(achieved(n)), guess, least, survey)
        # Power rises in a sawtooth, and a survey that is a little larger must not fall short.
        while units and isinstance(goal, Threshold):
            short = [n for n in range(units, units + _LOOK_AHEAD) if not goal.is_met(achieved(n))]
            if not short:
                break
            units = short[-1] + 1
        if units and isinstance(goal, Threshold):
            sizes = range(units, units + _MOST_ADDED)
            kept = (n for n in sizes if goal.keeps_level(survey, n) and goal.is_met(achieved(n)))
            units = next(kept, units)
        if units is None:
            raise InputError(
                f"No practical number of pools is enough for {goal}. Ask for less, or use an assay "
                "whose accuracy is better or better known."
            )
        return units, achieved(units)


def _check_survey(goal: SurveyGoal, assays: Sequence[Assay], icc: Any, pools_per_site: Any) -> None:
    if not assays:
        raise InputError("List at least one pool size in `sizes=`.")
    if (icc is None) != (pools_per_site is None):
        raise InputError("Give `icc=` and `pools_per_site=` together.")
    if icc is not None:
        number("`icc=`", icc, at_least=0, below=0.5, example="a correlation, such as 0.01")
        whole_number("`pools_per_site=`", pools_per_site, 1, MAX_POOLS_PER_SITE)
        if icc and pools_per_site == 1 and not isinstance(goal, Detection):
            raise InputError(
                "One pool per site cannot show how much sites differ. Give `pools_per_site=2` or "
                "more."
            )
    if retested := [assay.protocol for assay in assays if assay.protocol.n_stages > 1]:
        raise InputError(
            f"This goal counts pools that are tested once, and {retested[0]} has retests. They "
            f"only add information, so plan with `sizes={retested[0].largest_pool}` instead."
        )


def _if_icc_estimated(goal: Threshold, survey: Survey, sites: int) -> tuple[int | None, str]:
    """The sites that a fit with site effects needs, and a note that says so."""

    @cache
    def is_enough(count: int) -> bool:
        return goal.is_met(goal.limit_clears(survey, count, goal.prevalence))

    more = _fewest(is_enough, 2 * sites, _FEWEST_SITES, survey)
    enough = f"survey {more:,} sites instead" if more else "no practical number of sites is enough"
    return more, (
        f"This relies on the ICC, which measures how much sites differ, being {survey.icc:g}. If "
        f"it has to be estimated from the survey, with `random='site'`, {enough}."
    )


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
