"""The rule by which a plan ranks its designs, and what it says of the first."""

from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
import pandas as pd

from poolboost.arrays import Ints
from poolboost.errors import InputError
from poolboost.study.evaluation import FEWEST_RESULTS
from poolboost.study.plan_tables import sensitivities
from poolboost.study.protocols import SAFE_SHARE


@dataclass(frozen=True)
class Criteria:
    """What the user wants of a design. In every table here, individual testing comes first."""

    goal: str
    targets: list[str]
    min_efficiency: float
    min_sensitivity: float | None
    """None for the default, which asks for `SAFE_SHARE` of what individual testing finds."""
    fixed_people: bool

    def __post_init__(self) -> None:
        floors = {"efficiency": self.min_efficiency, "sensitivity": self.min_sensitivity or 0}
        for name, floor in floors.items():
            if not isinstance(floor, Real) or not 0 <= float(floor) <= 1:
                raise InputError(f"`min_{name}=` must be from 0 to 1, not {floor!r}.")

    def ranks(self, designs: pd.DataFrame) -> Ints:
        """Each design's rank, 1 being the one to recommend."""
        allowed = self._allowed(designs)
        if not allowed.any():
            raise InputError(
                f"No suitable design reaches a sensitivity of {self.min_sensitivity:g}. Ask for "
                f"less: individual testing has {designs['sensitivity'][0]:.4g}."
            )
        if self.goal == "diagnose":
            keys = [designs["tests_per_person"], self._saves_by_missing(designs), ~allowed]
        else:
            good_enough = self.fixed_people & (designs["efficiency"] >= self.min_efficiency)
            merit = designs["tests_per_person"].where(good_enough, -designs["efficiency"])
            keys = [
                merit,
                ~good_enough,
                self._saves_by_missing(designs),
                designs["sparse"],
                ~allowed,
            ]
        return np.argsort(np.lexsort(keys)) + 1

    def reason(self, designs: pd.DataFrame, best: int) -> str:
        """Why the first-ranked design is so."""
        sentences, chosen = [self._merit(designs, best)], designs.iloc[best]
        if best and chosen["diagnoses"]:
            sentences.append(
                f"Per 1,000 people it saves {chosen['saved_per_1000']:.0f} tests and misses "
                f"{chosen['missed_per_1000']:.3g} infections, where individual testing misses "
                f"{designs['missed_per_1000'][0]:.3g}."
            )
        if self.min_sensitivity:
            floor = 100 * self.min_sensitivity
            sentences.append(f"Only designs that find {floor:g}% or more competed.")
        return " ".join([*sentences, *self._informative_saving(designs)])

    def _informative_saving(self, designs: pd.DataFrame) -> list[str]:
        """Against the best random pools that take no more stages."""
        usable = designs[self._allowed(designs) & designs["diagnoses"]]
        usable = usable.sort_values("tests_per_person", kind="stable")
        by_risk = usable[usable["family"].str.startswith("informative")]
        if by_risk.empty:
            return []
        ours = by_risk.iloc[0]
        random = usable[(usable["grouping"] == "random") & (usable["stages"] <= ours["stages"])]
        if random.empty:
            return []
        rival = random.iloc[0]
        fewer = rival["tests_per_person"] - ours["tests_per_person"]
        return [
            f"Pooling by risk ({ours['protocol']}) needs {1000 * abs(fewer):.0f} "
            f"{'fewer' if fewer >= 0 else 'more'} tests per 1,000 people "
            f"({abs(fewer) / rival['tests_per_person']:.0%}) than the best random pools "
            f"({rival['protocol']})."
        ]

    def _merit(self, designs: pd.DataFrame, best: int) -> str:
        chosen = designs.iloc[best]
        subject = self.targets[0] if len(self.targets) == 1 else "every estimate"
        fewest = f"It needs the fewest tests, {chosen['tests_per_person']:.3g} per person,"
        if self.goal == "diagnose" and not best:
            return "No pooled design saves tests while finding enough of the infections."
        if self.goal == "diagnose":
            return (
                f"{fewest} and finds {chosen['sensitivity']:.2%} of the infections "
                f"(individual testing: {designs['sensitivity'][0]:.2%})."
            )
        if self.fixed_people and chosen["efficiency"] >= self.min_efficiency:
            return (
                f"{fewest} of the designs that keep {self.min_efficiency:.0%} of individual "
                f"testing's efficiency for {subject}."
            )
        return (
            f"It is the most precise, with {'at least ' * (len(self.targets) > 1)}"
            f"{chosen['efficiency']:.3g} times the efficiency of individual testing for {subject}."
        )

    def cautions(self, designs: pd.DataFrame, best: int) -> list[str]:
        """What to know before following the recommendation."""
        notes = []
        if self.goal == "estimate" and (close := self._close_calls(designs, best)):
            notes.append(
                f"Monte Carlo error could tip the choice for or against {', '.join(close)}. "
                "Simulate more people to settle it."
            )
        cheaper = designs["tests_per_person"] < designs["tests_per_person"][best]
        unguarded = replace(self, min_sensitivity=0.0).ranks(designs).argmin()
        if self.min_sensitivity is None and unguarded != best:
            unsafe = designs.iloc[int(unguarded)]
            notes.append(
                f"Designs that find under {SAFE_SHARE:.0%} of what individual testing finds were "
                f"passed over. The best of them, {unsafe['protocol']}, would save "
                f"{unsafe['saved_per_1000']:.0f} tests and miss {unsafe['missed_per_1000']:.3g} "
                "infections per 1,000 people. `min_sensitivity=` sets another floor."
            )
        if (cheaper & self._saves_by_missing(designs)).any():
            notes.append(
                "Designs that save tests only by missing positive pools were passed over: they "
                "need more tests than individual testing for each positive found."
            )
        sizes = designs["pool_size"][designs["family"] == designs["family"][best]]
        if sizes.min() < sizes[best] == sizes.max():
            notes.append("Its pools are the largest of their kind compared; larger may do better.")
        if designs["sparse"][best]:
            notes.append(
                f"It expects fewer than {FEWEST_RESULTS} positives or negative pools, so its "
                "standard errors are rough and a fit may separate. Plan a larger study."
            )
        if not designs["diagnoses"][best]:
            notes.append("Master pools diagnose nobody. If people need results, plan to diagnose.")
        return notes

    def _saves_by_missing(self, designs: pd.DataFrame) -> "pd.Series[bool]":
        """Designs that take fewer tests than individual testing only by missing positive pools."""
        tests, found = designs["tests_per_person"], designs["sensitivity"]
        saves = (tests < tests[0]) & (self.goal == "diagnose" or self.fixed_people)
        return pd.Series(saves & (tests * found[0] > tests[0] * found))

    def _allowed(self, designs: pd.DataFrame) -> "pd.Series[bool]":
        if self.min_sensitivity is None:
            sensitive = (designs["share_found"] >= SAFE_SHARE - 1e-9) | ~designs["diagnoses"]
        else:
            lowest = sensitivities(designs).min(axis="columns")
            sensitive = lowest >= self.min_sensitivity - 1e-12
        return sensitive & (designs["diagnoses"] | (self.goal == "estimate"))

    def _close_calls(self, designs: pd.DataFrame, best: int) -> list[str]:
        efficiency, error = designs["efficiency"], designs["efficiency_mc_error"]
        if self.fixed_people:
            no_dearer = designs["tests"] <= designs["tests"][best]
            close = no_dearer & ((efficiency - self.min_efficiency).abs() < 2 * error)
        else:
            margin = 2 * np.hypot(error, error[best])
            close = (efficiency[best] - efficiency < margin) & (designs.index != best)
        return list(
            designs["protocol"][close & self._allowed(designs) & ~designs["sparse"]].unique()
        )
