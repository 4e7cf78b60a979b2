"""A programme's smoothed rates, its forecast, and how earlier forecasts fared."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from poolboost.arrays import Floats, Ints
from poolboost.assay.accuracy import chance_positive
from poolboost.data.pooled_tests import PooledTests
from poolboost.feedback import progress
from poolboost.inference.accuracy import with_estimates
from poolboost.models.prevalence.constant import fit_groups
from poolboost.models.prevalence.curves import CLOGLOG
from poolboost.models.prevalence.estimate import PrevalenceMethod
from poolboost.surveillance.calendar import WEEKS_IN_YEAR
from poolboost.surveillance.programme import CELL, RATES, STRATA, Programme
from poolboost.surveillance.smoother import RECENT_WEEKS, Smoother

_DRAWS, _PAST_DRAWS = 1000, 400
_PAST_FORECASTS = 10
_FEWEST_WEEKS = 3
_ONE_SD = 0.6827
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class RateDraws:
    """Draws from the posterior of the rate in each of some cells.

    ``cells`` has their codes and specimens. ``of`` takes labels from its index, and gives (cells,
    draws). It is a function because a large programme's finest cells would not fit in memory.
    """

    cells: pd.DataFrame
    of: Callable[[Ints], Floats]

    def mean_by(self, keys: list[str], cells: pd.DataFrame) -> "RateDraws":
        """The mean over the specimens in each group of some ``cells``, which may have new codes."""
        groups = cells.groupby(keys)
        codes, specimens = groups.ngroup().to_numpy(), groups["specimens"].sum()
        shares = cells["specimens"].to_numpy() / specimens.to_numpy()[codes]
        weights = sparse.csc_array((shares, (codes, np.arange(len(cells)))))
        labels = cells.index.to_numpy()
        means: Any = sum(weights[:, part] @ self.of(labels[part]) for part in _parts(len(cells)))
        return RateDraws(specimens.reset_index(), means.__getitem__)

    def mean_of(self, cells: pd.DataFrame) -> Floats:
        """Draws of the mean over the specimens in all these ``cells``."""
        return self.mean_by(["all"], cells.assign(all=0)).of(np.arange(1)).ravel()

    def summary(self, keys: list[str], cells: pd.DataFrame, level: float) -> pd.DataFrame:
        """The `RATES` of those groups, indexed by their keys."""
        groups = self.mean_by(keys, cells)
        draws = groups.of(np.arange(len(groups.cells)))
        table = groups.cells.set_index(keys)[[]]
        table[RATES] = np.column_stack([draws.mean(axis=1), *limits(draws, level)])
        return table


@dataclass(frozen=True, eq=False)
class SmoothedRates:
    """``by_site`` and ``strata`` end with next week, with each area's specimens of late."""

    by_site: RateDraws
    strata: RateDraws
    lasting: RateDraws
    """As ``by_site``, but fitted without the places and species that came or went. Shrinkage
    would pass a part of their difference from the rest to the seasons that they were in."""
    untested: RateDraws
    """The further cells that were asked for."""
    tested: pd.DataFrame
    """By `CELL`: the ``specimens``, the infected ``expected`` from the smoothed rate, and the
    ``infected`` that the results imply."""
    past_forecasts: pd.DataFrame


def _parts(count: int) -> list[slice]:
    return [slice(start, start + _ROWS_AT_ONCE) for start in range(0, count, _ROWS_AT_ONCE)]


def limits(draws: Floats, level: float) -> Floats:
    return np.asarray(np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=-1))


def smooth(
    programme: Programme, untested: pd.DataFrame | None, level: float, rng: np.random.Generator
) -> SmoothedRates:
    """``untested`` has the codes and specimens of any cells without tests that need a rate."""
    rows, (tests, assay_sd) = programme.rows, _with_settled_accuracy(programme.tests)
    grouped = rows.groupby(CELL)
    cell, seen = np.asarray(grouped.ngroup(), np.int64), grouped["specimens"].sum().reset_index()
    # An area that was not tested in the last year is not forecast.
    latest = seen.groupby("area")["week"].transform("max")
    lately = seen[(seen["week"] > latest - RECENT_WEEKS) & (latest > latest.max() - WEEKS_IN_YEAR)]
    coming = lately.assign(week=programme.week + 1).groupby(CELL)["specimens"].sum().reset_index()
    every = pd.concat([seen, coming, untested], ignore_index=True)
    cells, untested = every[: len(seen) + len(coming)], every[len(seen) + len(coming) :]

    smoother = Smoother(tests, cell, every, programme.week)
    tested_in = rows["week"].groupby(tests.subgroups).max().to_numpy()
    weeks = np.unique(tested_in)
    # Only a week that follows a tested week was ever forecast.
    past = weeks[_FEWEST_WEEKS:][np.diff(weeks)[_FEWEST_WEEKS - 1 :] == 1][-_PAST_FORECASTS:]
    record = []
    with progress("Smoothing the weekly rates", len(past) + 1) as advance:
        for week in past:
            smoother.fit(tested_in < week)
            log_hazards = smoother.draws(_PAST_DRAWS, rng)
            rate = _rates(cells, log_hazards).summary(["week"], cells[cells["week"] == week], level)
            pools = tests.first_stage & (tested_in[tests.test_subgroups] == week)
            counts = _positive_pools(tests, log_hazards, cell, np.flatnonzero(pools), rng)
            fewest, most = limits(counts, level)
            found = tests.test_repeats[pools] @ tests.results[pools]
            counted = counts.mean(), int(np.floor(fewest)), int(np.ceil(most)), found
            record.append((week, *rate.iloc[0], *counted))
            advance()
        smoother.fit(tested_in <= programme.week)
        advance()
    names = ["week", *RATES, "expected", "fewest", "most", "positive_pools"]
    by_site = _rates(cells, smoother.draws(_DRAWS, rng, assay_sd))
    expected, infected = smoother.infected(seen["specimens"].to_numpy())
    lasting, kept = by_site, np.bincount(tests.subgroups, programme.lasting) > 0
    if kept.any() and not kept.all():
        smoother.fit(kept)
        lasting = _rates(cells, smoother.draws(_DRAWS, rng, assay_sd))
    return SmoothedRates(
        by_site=by_site,
        strata=by_site.mean_by(STRATA, cells),
        lasting=lasting,
        untested=RateDraws(untested, by_site.of),
        tested=seen.set_index(CELL).assign(expected=expected, infected=infected),
        past_forecasts=pd.DataFrame(record, columns=names),
    )


def _rates(cells: pd.DataFrame, log_hazards: Callable[[Ints], Floats]) -> RateDraws:
    return RateDraws(cells, lambda labels: CLOGLOG.risk(log_hazards(labels)))


def _with_settled_accuracy(tests: PooledTests) -> tuple[PooledTests, float]:
    """The tests at their best accuracy, and the SD that its uncertainty adds to the log rate."""
    if not tests.unknowns:
        return tests, 0.0
    tests, everything = tests.with_clusters("none"), np.zeros(tests.n_rows, np.int64)
    method = PrevalenceMethod(confidence=_ONE_SD)
    free = fit_groups(tests, everything, method)
    tests = with_estimates(tests, free.accuracy)
    tests = tests.with_accuracy(tests.sensitivity, tests.specificity)
    (wide,), (narrow,) = free.groups, fit_groups(tests, everything, method).groups
    if not (wide.lower > 0 and narrow.lower > 0):
        return tests, 0.0
    widths = np.log([wide.upper / wide.lower, narrow.upper / narrow.lower])
    return tests, float(np.sqrt(max(widths[0] ** 2 - widths[1] ** 2, 0)) / 2)


def _positive_pools(
    tests: PooledTests,
    log_hazards: Callable[[Ints], Floats],
    cell: Ints,
    pools: Ints,
    rng: np.random.Generator,
) -> Floats:
    """For each draw, how many of these pools test positive, as a binomial with their moments."""
    members = sparse.csr_array((tests.sizes[tests.rows], cell[tests.rows], tests.starts))[pools]
    used = np.unique(members.indices)
    hazard, (mean, squares) = np.exp(log_hazards(used)), np.zeros((2, _PAST_DRAWS))
    for part in _parts(len(pools)):
        se, sp = (each[pools[part], None] for each in (tests.sensitivity, tests.specificity))
        chance = chance_positive(-np.expm1(-(members[part][:, used] @ hazard)), se, sp)
        repeats = tests.test_repeats[pools[part]]
        mean, squares = mean + repeats @ chance, squares + repeats @ chance**2
    trials = np.round(mean**2 / np.maximum(squares, 1e-300)).clip(min=1)
    return rng.binomial(trials.astype(np.int64), (mean / trials).clip(0, 1)).astype(np.float64)
