"""The table of weeks: counts and rates by area and species, with their totals."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from poolboost.arrays import Ints
from poolboost.data.disclosure.reports import withheld
from poolboost.models.prevalence.groups import estimate_groups
from poolboost.surveillance.programme import Programme
from poolboost.surveillance.smoothed import SmoothedRates
from poolboost.surveillance.vector_index import TOTAL

STRATA = ["week", "area", "species"]
RATES = ["estimate", "lower", "upper"]
COUNTS = ["pools", "specimens", "positive_pools"]


def weekly_rates(
    programme: Programme, smoothed: SmoothedRates, estimator: str, interval: str | None
) -> pd.DataFrame:
    """Indexed by the codes of ``STRATA``. A week without tests has no row."""
    seen = smoothed.cells["week"].to_numpy() <= programme.week
    tables = []
    for totals in _totals(programme):
        groups, index = group_codes(programme.rows.assign(**totals), STRATA)
        found = estimate_groups(
            programme.tests, groups, estimator=estimator, interval=interval, level=smoothed.level
        )
        table = programme.counts(groups).set_axis(index)
        table[RATES] = [(each.estimate, each.lower, each.upper) for each in found]
        cells = np.full(len(seen), -1)
        cells[seen] = group_codes(smoothed.cells[seen].assign(**totals), STRATA)[0]
        summary = smoothed.summary(smoothed.draws(cells)).to_numpy()
        table[["smoothed", "smoothed_lower", "smoothed_upper"]] = summary
        tables.append(table.assign(method=[each.method for each in found]))
    return pd.concat(tables)


def _totals(programme: Programme) -> Iterator[dict[str, int]]:
    """Each set of codes to total over. Without its column, an area or species is only a total."""
    columns = programme.columns
    apart: dict[str, int] = {}
    for area in [apart] * bool(columns.by) + [{"area": TOTAL}]:
        for species in [apart] * bool(columns.species) + [{"species": TOTAL}]:
            yield area | species


def group_codes(frame: pd.DataFrame, keys: list[str]) -> tuple[Ints, pd.Index]:
    """A code for each row, and the keys of each code."""
    groups = frame.groupby(keys)
    return np.asarray(groups.ngroup(), np.int64), groups.size().index


def without_small_counts(weeks: pd.DataFrame) -> pd.DataFrame:
    """For people: the results of a few, and what would reveal them, are left blank."""
    keys = weeks.index.to_frame(index=False)
    sums = [
        group_codes(keys, ["week", kept])[0]
        for kept, summed in (("area", "species"), ("species", "area"))
        if keys[summed].nunique() > 1
    ]
    hidden = withheld(weeks["specimens"].fillna(0).to_numpy(np.int64), sums)
    weeks = weeks.mask(np.broadcast_to(hidden[:, None], weeks.shape))
    weeks.loc[hidden, "method"] = "withheld, to protect a few individuals"
    return weeks
