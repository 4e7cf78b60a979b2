"""A plan's tables, the rule by which it ranks the designs, and what it says of the first."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arrays import Ints
from poolboost.errors import InputError
from poolboost.study.evaluation import FEWEST_RESULTS, DesignFigures
from poolboost.study.protocols import SAFE_SHARE
from poolboost.text import percentage


def plan_tables(
    evaluated: list[DesignFigures],
    values: Mapping[str, float],
    targets: list[str],
    prevalence: float,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each design, individual testing first, and one for each of its estimates.

    ``share_found`` is relative to individual testing, for the pathogen that fares worst.
    """
    designs, estimates = [], []
    for found in evaluated:
        name = {"protocol": str(found.protocol), "grouping": found.grouping}
        precision: dict[str, dict[str, float]] = {}
        for estimate, (variance, error) in found.variances.items():
            efficiency = evaluated[0].variances[estimate][0] / variance
            precision[estimate] = {
                "value": values[estimate],
                "std_error": variance**0.5,
                "std_error_mc_error": error / variance**0.5 / 2,
                "efficiency": efficiency,
                "efficiency_mc_error": efficiency * error / variance,
            }
        estimates += [name | {"estimate": key} | row for key, row in precision.items()]
        worst = min((precision[target] for target in targets), key=lambda row: row["efficiency"])
        figures = found.characteristics | {
            "efficiency": (worst["efficiency"], worst["efficiency_mc_error"])
        }
        designs.append(
            name
            | {"people": found.people, "tests": found.people * figures["tests_per_person"][0]}
            | {key: value for key, (value, _) in figures.items()}
            | {f"{key}_mc_error": error for key, (_, error) in figures.items()}
            | {"method": found.method, "sparse": found.is_sparse}
            | {"family": re.sub(r":[^+]*", "", name["protocol"])}
            | {"pool_size": found.largest_pool, "stages": found.protocol.n_stages}
            | {"diagnoses": found.protocol.tests_individuals}
        )
    table = pd.DataFrame(designs)
    table["share_found"] = (_sensitivities(table) / _sensitivities(table).iloc[0]).min(axis=1)
    table["saved_per_1000"] = 1000 * (1 - table["tests_per_person"])
    table["missed_per_1000"] = 1000 * prevalence * (1 - table["sensitivity"])
    return table, pd.DataFrame(estimates)


def _sensitivities(designs: pd.DataFrame) -> pd.DataFrame:
    """The procedure's sensitivity overall, and for each pathogen if there are several."""
    return designs.filter(regex="^sensitivity(?!.*_mc_error$)")


@dataclass(frozen=True)
class Recommendation:
    """The designs of `plan_tables`, judged by what the user wants of one."""

    designs: pd.DataFrame
    goal: str
    targets: list[str]
    min_efficiency: float
    min_sensitivity: float | None
    """None for the default, which asks for `SAFE_SHARE` of what individual testing finds."""
    fixed_people: bool

    @cached_property
    def ranks(self) -> Ints:
        """Each design's rank, 1 being the one to recommend."""
        designs = self.designs
        if not self._allowed.any():
            raise InputError(
                f"No suitable design reaches a sensitivity of {self.min_sensitivity:g}. Ask for "
                f"less: individual testing has {designs['sensitivity'][0]:.4g}."
            )
        keys = [designs["tests_per_person"], self._saves_by_missing]
        if self.goal == "estimate":
            good_enough = self.fixed_people & (designs["efficiency"] >= self.min_efficiency)
            criterion = designs["tests_per_person"].where(good_enough, -designs["efficiency"])
            keys = [criterion, ~good_enough, self._saves_by_missing, designs["sparse"]]
        return np.argsort(np.lexsort([*keys, ~self._allowed])) + 1

    @property
    def best(self) -> "pd.Series[Any]":
        return self.designs.iloc[int(self.ranks.argmin())]

    def reason(self) -> str:
        """Why the first-ranked design is so."""
        sentences, best = [self._why_best()], self.best
        if best["diagnoses"] and best["protocol"] != "individual":
            sentences.append(
                f"Per 1,000 specimens it saves {best['saved_per_1000']:.0f} tests and misses "
                f"{best['missed_per_1000']:.3g} infections, where individual testing misses "
                f"{self.designs['missed_per_1000'][0]:.3g}."
            )
        if self.min_sensitivity:
            floor = percentage(self.min_sensitivity)
            sentences.append(f"Only designs that find {floor} or more competed.")
        return " ".join([*sentences, *self._informative_saving()])

    def _informative_saving(self) -> list[str]:
        """Against the best random pools that take no more stages."""
        usable = self.designs[self._allowed & self.designs["diagnoses"]]
        usable = usable.sort_values("tests_per_person", kind="stable")
        by_risk = usable[usable["family"].str.startswith("informative")].head(1)
        no_longer = usable["stages"] <= by_risk["stages"].max()
        random = usable[(usable["grouping"] == "random") & no_longer]
        if random.empty:
            return []
        ours, rival = by_risk.iloc[0], random.iloc[0]
        fewer = rival["tests_per_person"] - ours["tests_per_person"]
        return [
            f"Pooling by risk ({ours['protocol']}) needs {1000 * abs(fewer):.0f} "
            f"{'fewer' if fewer >= 0 else 'more'} tests per 1,000 specimens "
            f"({abs(fewer) / rival['tests_per_person']:.0%}) than the best random pools "
            f"({rival['protocol']})."
        ]

    def _why_best(self) -> str:
        best = self.best
        subject = self.targets[0] if len(self.targets) == 1 else "every estimate"
        fewest = f"It needs the fewest tests, {best['tests_per_person']:.3g} per specimen,"
        if self.goal == "diagnose" and best["protocol"] == "individual":
            return "No pooled design saves tests while finding enough of the infections."
        if self.goal == "diagnose":
            return (
                f"{fewest} and finds {best['sensitivity']:.2%} of the infections "
                f"(individual testing: {self.designs['sensitivity'][0]:.2%})."
            )
        if self.fixed_people and best["efficiency"] >= self.min_efficiency:
            return (
                f"{fewest} of the designs that keep {self.min_efficiency:.0%} of individual "
                f"testing's efficiency for {subject}."
            )
        return (
            f"It is the most precise, with {'at least ' * (len(self.targets) > 1)}"
            f"{best['efficiency']:.3g} times the efficiency of individual testing for {subject}."
        )

    def cautions(self) -> list[str]:
        """What to know before following the recommendation."""
        notes, designs, best = [], self.designs, self.best
        if self.goal == "estimate" and (close := self._close_calls()):
            notes.append(
                f"Monte Carlo error could tip the choice for or against {', '.join(close)}. "
                "Simulate more specimens to settle it."
            )
        unsafe = replace(self, min_sensitivity=0.0).best
        if self.min_sensitivity is None and unsafe.name != best.name:
            notes.append(
                f"Designs that find under {SAFE_SHARE:.0%} of what individual testing finds were "
                f"passed over. The best of them, {unsafe['protocol']}, would save "
                f"{unsafe['saved_per_1000']:.0f} tests and miss {unsafe['missed_per_1000']:.3g} "
                "infections per 1,000 specimens. `min_sensitivity=` sets another floor."
            )
        if (designs["tests_per_person"][self._saves_by_missing] < best["tests_per_person"]).any():
            notes.append(
                "Designs that save tests only by missing positive pools were passed over: they "
                "need more tests than individual testing for each positive found."
            )
        sizes = designs["pool_size"][designs["family"] == best["family"]]
        if sizes.min() < best["pool_size"] == sizes.max():
            notes.append("Its pools are the largest of their kind compared; larger may do better.")
        if best["sparse"]:
            notes.append(
                f"It expects fewer than {FEWEST_RESULTS} positives or negative pools, so its "
                "standard errors are rough and a fit may separate. Plan a larger study."
            )
        if not best["diagnoses"]:
            notes.append("Master pools give no individual results. For those, plan to diagnose.")
        return notes

    @property
    def _saves_by_missing(self) -> "pd.Series[bool]":
        """Designs that take fewer tests than individual testing only by missing positive pools."""
        tests, found = self.designs["tests_per_person"], self.designs["sensitivity"]
        saves = (tests < tests[0]) & (self.goal == "diagnose" or self.fixed_people)
        return pd.Series(saves & (tests * found[0] > tests[0] * found))

    @property
    def _allowed(self) -> "pd.Series[bool]":
        diagnoses = self.designs["diagnoses"]
        if self.min_sensitivity is None:
            sensitive = (self.designs["share_found"] >= SAFE_SHARE - 1e-9) | ~diagnoses
        else:
            sensitive = _sensitivities(self.designs).min(axis=1) >= self.min_sensitivity - 1e-12
        return sensitive & (diagnoses | (self.goal == "estimate"))

    def _close_calls(self) -> list[str]:
        best, designs = self.best, self.designs[self._allowed & ~self.designs["sparse"]]
        efficiency, error = designs["efficiency"], designs["efficiency_mc_error"]
        if self.fixed_people:
            no_dearer = designs["tests"] <= best["tests"]
            close = no_dearer & ((efficiency - self.min_efficiency).abs() < 2 * error)
        else:
            margin = 2 * np.hypot(error, best["efficiency_mc_error"])
            close = (best["efficiency"] - efficiency < margin) & (designs.index != best.name)
        return list(designs["protocol"][close].unique())
