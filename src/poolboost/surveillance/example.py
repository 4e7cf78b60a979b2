"""A simulated mosquito programme, whose true rates are known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from poolboost.arrays import Floats, Ints

_ZONES = ("North", "East", "South", "West")
_SPECIES = {"Culex pipiens": (30.0, 1.0), "Culex tarsalis": (12.0, 1.5)}
"""The usual catch in a trap-night, and the relative infection rate."""
_TUBE = 50


@dataclass(frozen=True)
class SimulatedProgramme:
    """``truth`` has the zone's abundance and the rate behind each row of ``collections``."""

    pools: pd.DataFrame
    collections: pd.DataFrame
    truth: pd.DataFrame


def mosquito_programme(
    rng: np.random.Generator,
    *,
    seasons: int = 4,
    traps: int = 32,
    last_week: int = 20,
    peak_rate: float = 0.01,
) -> SimulatedProgramme:
    """Traps set on one night a week from mid-May, for 20 weeks or up to the last season's last.

    Each season rises exponentially to a sharp peak of its own and falls more slowly. Zones peak at
    different times, and some have an outbreak that starts and ends abruptly.
    """
    zone = np.arange(traps) % len(_ZONES)
    bearing = np.pi / 2 * (zone + rng.uniform(-0.45, 0.45, traps))
    reach = 0.12 * np.sqrt(rng.uniform(0.05, 1, traps))
    trap_rate, trap_catch = rng.gamma(5, 1 / 5, traps), rng.gamma(3, 1 / 3, traps)
    visits = []
    for season in range(seasons):
        weeks: Ints = np.arange(last_week if season == seasons - 1 else 20)
        course = peak_rate * _courses(weeks, rng)
        week, trap = (each.ravel() for each in np.meshgrid(weeks, range(traps), indexing="ij"))
        start = np.busday_offset(f"{2025 - seasons + season}-05-15", 0, "forward", "Tue")
        for species, (catch, relative_rate) in _SPECIES.items():
            columns = {
                "date": start + 7 * week,
                "trap": [f"T{number + 1:02}" for number in trap],
                "zone": np.array(_ZONES)[zone[trap]],
                "species": species,
                "latitude": (38.5 + reach * np.cos(bearing)).round(4)[trap],
                "longitude": (-121.5 + 1.3 * reach * np.sin(bearing)).round(4)[trap],
                "abundance": catch * (0.4 + np.sin(np.pi * week / 20)),
                "attraction": trap_catch[trap],
                "rate": course[zone[trap], week] * trap_rate[trap] * relative_rate,
            }
            visits.append(pd.DataFrame(columns))
    truth = pd.concat(visits).sort_values(["date", "trap"], kind="stable", ignore_index=True)
    expected_catch = truth["abundance"] * truth.pop("attraction")
    truth["caught"] = rng.poisson(expected_catch * rng.gamma(3, 1 / 3, len(truth)))

    tubes = truth.loc[truth.index.repeat(-(-truth["caught"] // _TUBE))]
    count = np.minimum(tubes["caught"] - _TUBE * tubes.groupby(level=0).cumcount(), _TUBE)
    positive = rng.random(len(tubes)) > (1 - tubes["rate"]) ** count
    results = {"count": count, "result": np.where(positive, "positive", "negative")}
    pools = tubes.loc[:, :"longitude"].assign(**results).reset_index(drop=True)
    return SimulatedProgramme(pools, truth[["date", "trap", "zone", "species", "caught"]], truth)


def _courses(weeks: Ints, rng: np.random.Generator) -> Floats:
    """(zones, weeks): one season's rates, relative to the usual peak."""
    peak = 12 + rng.uniform(-2.5, 2.5) + rng.uniform(-1, 1, (len(_ZONES), 1))
    rise, fall = rng.uniform(0.35, 0.6), rng.uniform(0.15, 0.35)
    course = rng.gamma(3, 1 / 3) * np.exp(np.minimum(rise * (weeks - peak), fall * (peak - weeks)))
    start = rng.integers(6, 17, (len(_ZONES), 1))
    outbreak = (weeks >= start) & (weeks < start + 3) & (rng.random((len(_ZONES), 1)) < 0.25)
    return np.asarray(course * (1 + 2 * outbreak) * rng.gamma(30, 1 / 30, len(weeks)))
