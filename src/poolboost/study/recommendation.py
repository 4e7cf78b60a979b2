"""The rule by which a plan picks one design."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd

from poolboost.errors import InputError
from poolboost.study.appraisal import FEWEST_RESULTS, Appraisal


@dataclass(frozen=True)
class Wishes:
    """What the user wants of a design."""

    goal: str
    targets: list[str]
    min_efficiency: float
    min_sensitivity: float
    fixed_people: bool

    def __post_init__(self) -> None:
        if self.goal not in ("estimate", "diagnose"):
            raise InputError(f"The goal must be 'estimate' or 'diagnose', not {self.goal!r}.")
        floors = {"efficiency": self.min_efficiency, "sensitivity": self.min_sensitivity}
        for name, floor in floors.items():
            if not isinstance(floor, Real) or not 0 <= float(floor) <= 1:
                raise InputError(f"The least {name} must be from 0 to 1, not {floor!r}.")


def recommend(
    designs: pd.DataFrame, appraisals: list[Appraisal], wishes: Wishes
) -> tuple[int, str, list[str]]:
    """The best design's position, the reason and any cautions. Individual testing comes first."""
    efficiency, tests = designs["efficiency"].to_numpy(), designs["tests_per_person"].to_numpy()
    allowed = designs["sensitivity"].to_numpy() >= wishes.min_sensitivity - 1e-12
    if not allowed.any():
        raise InputError(
            f"No design reaches a sensitivity of {wishes.min_sensitivity:g}; the best has "
            f"{designs['sensitivity'].max():.4g}. Ask for less."
        )
    notes = []
    subject = wishes.targets[0] if len(wishes.targets) == 1 else "every estimate"
    if wishes.goal == "diagnose":
        allowed &= [found.protocol.tests_individuals for found in appraisals]
        best = _lowest(tests, allowed)
        reason = (
            f"It needs the fewest tests, {tests[best]:.3g} a person, and finds "
            f"{designs['sensitivity'][best]:.1%} of those who are positive "
            f"(individual testing: {designs['sensitivity'][0]:.1%})."
        )
    else:
        trusted = allowed & ~designs["sparse"].to_numpy()
        allowed = trusted if trusted.any() else allowed
        if wishes.fixed_people and (kept := allowed & (efficiency >= wishes.min_efficiency)).any():
            best = _lowest(tests, kept)
            reason = (
                f"It needs the fewest tests, {tests[best]:.3g} a person, of the designs that keep "
                f"{wishes.min_efficiency:.0%} of individual testing's efficiency for {subject}."
            )
        else:
            best = _lowest(-efficiency, allowed)
            reason = (
                f"It is the most precise, with {'at least ' * (len(wishes.targets) > 1)}"
                f"{efficiency[best]:.3g} times the efficiency of individual testing for {subject}."
            )
        notes += _close_calls(designs, best, allowed, wishes)
    if designs["sparse"][best]:
        notes.append(
            f"It expects fewer than {FEWEST_RESULTS} positives or negative pools, so its standard "
            "errors are rough and a fit may separate. Plan a larger study."
        )
    if not appraisals[best].protocol.tests_individuals:
        notes.append(
            "Master pools diagnose nobody. If people need results, set the goal to diagnose."
        )
    return best, reason, notes


def _lowest(values: np.ndarray, allowed: np.ndarray) -> int:
    if not allowed.any():
        raise InputError("No design both diagnoses and reaches that sensitivity. Ask for less.")
    return int(np.where(allowed, values, np.inf).argmin())


def _close_calls(
    designs: pd.DataFrame, best: int, allowed: np.ndarray, wishes: Wishes
) -> list[str]:
    """A caution if another draw could well have changed the choice."""
    efficiency, error = designs["efficiency"], designs["efficiency_mc_error"]
    if wishes.fixed_people:
        no_dearer = designs["tests"] <= designs["tests"][best]
        close = no_dearer & ((efficiency - wishes.min_efficiency).abs() < 2 * error)
    else:
        margin = 2 * np.hypot(error, error[best])
        close = (efficiency[best] - efficiency < margin) & (designs.index != best)
    if not (close & allowed).any():
        return []
    names = ", ".join(designs["protocol"][close & allowed].unique())
    return [
        f"The choice is within Monte Carlo error for {names}. Simulate more people to settle it."
    ]
