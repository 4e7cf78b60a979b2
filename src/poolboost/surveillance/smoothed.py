"""A programme's smoothed rates, its forecast, and how earlier forecasts fared."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from poolboost.arrays import Floats, Ints
from poolboost.data.pooled_tests import PooledTests
from poolboost.feedback import progress
from poolboost.inference.accuracy import filled_in
from poolboost.models.prevalence.estimate import PrevalenceMethod
from poolboost.models.prevalence.groups import fit_groups
from poolboost.surveillance.calendar import WEEKS_IN_YEAR
from poolboost.surveillance.components import RECENT_WEEKS, components
from poolboost.surveillance.programme import KEYS, Programme
from poolboost.surveillance.smoother import LogHazards, Smoother

DRAWS = 1000
PAST_FORECASTS = 10
_PAST_DRAWS = 400
_FEWEST_WEEKS = 3
_ONE_SD = 0.6827
_ROWS_AT_ONCE = 20_000


@dataclass(frozen=True, eq=False)
class SmoothedRates:
    """``cells`` has each week, area, species and site with its specimens, and then next week's.

    Next week's cells are those of each area's last few weeks, if it was tested in the last year.
    """

    cells: pd.DataFrame
    posterior: LogHazards
    track_record: pd.DataFrame
    level: float

    def draws(self, groups: Ints) -> Floats:
        """(groups, draws): the mean risk of the specimens in each group of cells; -1 is none."""
        return _mean_rates(self.posterior, self.cells, groups)

    def summary(self, draws: Floats) -> pd.DataFrame:
        lower, upper = limits(draws, self.level)
        return pd.DataFrame({"estimate": draws.mean(axis=1), "lower": lower, "upper": upper})


def limits(draws: Floats, level: float) -> Floats:
    return np.asarray(np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=-1))


def smooth(programme: Programme, level: float, rng: np.random.Generator) -> SmoothedRates:
    rows, (tests, assay_sd) = programme.rows, _with_settled_accuracy(programme.tests)
    grouped = rows.groupby(KEYS)
    cell, seen = np.asarray(grouped.ngroup(), np.int64), grouped["specimens"].sum().reset_index()
    latest = seen.groupby("area")["week"].transform("max")
    lately = seen[(seen["week"] > latest - RECENT_WEEKS) & (latest > latest.max() - WEEKS_IN_YEAR)]
    coming = lately.assign(week=programme.week + 1).groupby(KEYS)["specimens"].sum().reset_index()
    cells = pd.concat([seen, coming], ignore_index=True)

    smoother = Smoother(tests, cell, list(components(cells, programme.week)))
    tested_in = rows["week"].groupby(tests.subgroups).max().to_numpy()
    weeks = np.unique(tested_in)
    # Only a week that follows a tested week was ever forecast.
    past = weeks[_FEWEST_WEEKS:][np.diff(weeks)[_FEWEST_WEEKS - 1 :] == 1][-PAST_FORECASTS:]
    record = []
    with progress("Smoothing the weekly rates", len(past) + 1) as advance:
        for week in past:
            smoother.fit(tested_in < week)
            posterior = smoother.draws(_PAST_DRAWS, rng)
            rate = _mean_rates(posterior, cells, np.where(cells["week"] == week, 0, -1))[0]
            pools = tests.first_stage & (tested_in[tests.test_subgroups] == week)
            counts = _positive_pools(tests, posterior, cell, np.flatnonzero(pools), rng)
            fewest, most = limits(counts, level)
            found = tests.test_repeats[pools] @ tests.results[pools]
            counted = counts.mean(), int(np.floor(fewest)), int(np.ceil(most)), found
            record.append((week, rate.mean(), *limits(rate, level), *counted))
            advance()
        smoother.fit(tested_in <= programme.week)
        advance()
    names = ["week", "estimate", "lower", "upper", "expected", "fewest", "most", "positive_pools"]
    track_record = pd.DataFrame(record, columns=names)
    return SmoothedRates(cells, smoother.draws(DRAWS, rng, assay_sd), track_record, level)


def _with_settled_accuracy(tests: PooledTests) -> tuple[PooledTests, float]:
    """The tests at their best accuracy, and the standard deviation that its uncertainty adds to
    the log of the overall rate."""
    if not tests.unknowns:
        return tests, 0.0
    tests, everything = tests.with_clusters("none"), np.zeros(tests.n_rows, np.int64)
    method = PrevalenceMethod(confidence=_ONE_SD)
    free = fit_groups(tests, everything, method)
    tests = filled_in(tests, {each.unknown: each.estimate for each in free.accuracy})
    tests = tests.with_accuracy(tests.sensitivity, tests.specificity)
    (wide,), (narrow,) = free.groups, fit_groups(tests, everything, method).groups
    if not (wide.lower > 0 and narrow.lower > 0):
        return tests, 0.0
    widths = np.log([wide.upper / wide.lower, narrow.upper / narrow.lower])
    return tests, float(np.sqrt(max(widths[0] ** 2 - widths[1] ** 2, 0)) / 2)


def _mean_rates(posterior: LogHazards, cells: pd.DataFrame, groups: Ints) -> Floats:
    used = np.flatnonzero(groups >= 0)
    entries = cells["specimens"].to_numpy(np.float64)[used], (groups[used], used)
    return posterior.mean_rates(sparse.csr_array(entries, (groups.max() + 1, len(cells))))


def _positive_pools(
    tests: PooledTests, posterior: LogHazards, cell: Ints, pools: Ints, rng: np.random.Generator
) -> Floats:
    """For each draw, how many of these pools test positive, as a binomial with their moments."""
    members = sparse.csr_array((tests.sizes[tests.rows], cell[tests.rows], tests.starts))[pools]
    used = np.unique(members.indices)
    hazard, (mean, squares) = np.exp(posterior.of(used)), np.zeros((2, _PAST_DRAWS))
    for start in range(0, len(pools), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        se, sp = (each[pools[part], None] for each in (tests.sensitivity, tests.specificity))
        chance = se - (se + sp - 1) * np.exp(-(members[part][:, used] @ hazard))
        repeats = tests.test_repeats[pools[part]]
        mean, squares = mean + repeats @ chance, squares + repeats @ chance**2
    trials = np.round(mean**2 / np.maximum(squares, 1e-300)).clip(min=1)
    return rng.binomial(trials.astype(np.int64), (mean / trials).clip(0, 1)).astype(np.float64)
