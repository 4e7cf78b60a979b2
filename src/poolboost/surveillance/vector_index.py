"""Abundance, and the vector index: the infected specimens in one trap-night's catch."""

import numpy as np
import pandas as pd
from scipy import special

from poolboost.arrays import Floats
from poolboost.inference.clusters import critical_value
from poolboost.surveillance.agreement import lacks_trap_nights
from poolboost.surveillance.programme import COUNTS, RATES, TOTAL, Programme

_GROUP = ["week", "area"]
# A few traps say little of their own spread, so the programme's counts as this many more.
_BORROWED_TRAPS = 2
_USUAL_SPREAD = 1.0


def with_vector_index(
    programme: Programme,
    weeks: pd.DataFrame,
    catches: pd.DataFrame,
    rates: pd.DataFrame,
    level: float,
    threshold: float | None,
) -> pd.DataFrame:
    """The table of weeks, with further rows for what was caught and not tested."""
    everywhere = programme.with_all_areas(catches).reset_index(drop=True)
    indices = _vector_indices(everywhere, rates, level, threshold)
    if lacks_trap_nights(programme, catches):
        indices = indices.query(f"week != {programme.week} or area != {TOTAL}")
    if not programme.columns.species:
        indices = indices.drop(0, level="species")
    return weeks.join(indices, how="outer").fillna(dict.fromkeys(COUNTS, 0))


def _vector_indices(
    catches: pd.DataFrame, rates: pd.DataFrame, level: float, threshold: float | None
) -> pd.DataFrame:
    """By week, area and species, totals included.

    ``catches`` has codes for week, area, species, site and visit, with ``nights`` and ``catch``;
    species ``TOTAL`` there was never tested. ``rates`` is from `rates_of_catch`.
    """
    # Areas may be split by sex or species, but in their total one trap's catch is together.
    catches = catches.assign(site=catches.groupby(["area", "visit"])["site"].transform("min"))
    visits = catches.drop_duplicates(["area", "visit"])
    nights = visits.groupby([*_GROUP, "site"])["nights"].sum().reset_index()
    species = pd.DataFrame({"species": np.unique(rates.index.get_level_values("species"))})
    caught = catches.groupby([*_GROUP, "site", "species"])["catch"].sum().reset_index()
    by_site = nights.merge(species, how="cross").merge(caught, how="left").fillna({"catch": 0})
    by_site = by_site.join(rates["estimate"], on=[*_GROUP, "species"])
    # Without a rate, a species' catch shows in the abundance and adds nothing to the index.
    by_site["infected"] = by_site["catch"] * by_site["estimate"]

    each = by_site.groupby([*_GROUP, "species"])
    table = pd.DataFrame({"trap_nights": each["nights"].sum()})
    table["abundance"] = each["catch"].sum() / table["trap_nights"]
    rates = rates.reindex(table.index)
    rates.loc[table["abundance"] == 0, RATES] = 0
    table["index"] = table["abundance"] * rates["estimate"]
    table["down"] = (table["abundance"] * (rates["estimate"] - rates["lower"])) ** 2
    table["up"] = (table["abundance"] * (rates["upper"] - rates["estimate"])) ** 2
    table["untested"] = table["abundance"] * rates["modelled"].fillna(1)
    table["weighted"] = rates["weighted"].eq(True)
    table = table.join(_catch_errors(by_site, [*_GROUP, "species"], "catch"))

    total = table.groupby(_GROUP).sum()
    total["trap_nights"] = table.groupby(_GROUP)["trap_nights"].first()
    total["up"] = _total_upper_margin(table, level) ** 2
    total["index"] = total["index"].mask((total["untested"] > 0) & (total["up"] == 0))
    summed = by_site.groupby([*_GROUP, "site"]).agg(
        {"nights": "first", "catch": "sum", "infected": "sum"}
    )
    errors = (_catch_errors(summed.reset_index(), _GROUP, name) for name in ("catch", "infected"))
    by_catch, by_infected = errors
    total[["error", "traps"]] = by_infected.where(total["index"] > 0, by_catch, axis=0)
    total = total.assign(species=TOTAL).set_index("species", append=True)
    return _with_limits(pd.concat([table, total]), level, threshold)


def _total_upper_margin(table: pd.DataFrame, level: float) -> "pd.Series":
    """A species without positives has an exact limit, which is too wide to add to others.

    It enters the sum with its likelihood-ratio limit, and the total still reaches its own.
    """
    shrinkage = critical_value(level) ** 2 / 2 / -np.log((1 - level) / 2)
    added = table["up"].mask(table["index"] == 0, table["up"] * shrinkage**2).groupby(_GROUP).sum()
    highest = (table["index"] + table["up"] ** 0.5).groupby(_GROUP).max()
    own = highest - table["index"].groupby(_GROUP).sum()
    return (added**0.5).clip(lower=own.fillna(0))


def _catch_errors(by_site: pd.DataFrame, keys: list[str], name: str) -> pd.DataFrame:
    """The relative standard error of a catch per trap-night, with traps as the sample."""
    groups = by_site.groupby(keys)
    shares = by_site[name] / groups[name].transform("sum")
    residuals = shares - by_site["nights"] / groups["nights"].transform("sum")
    traps = groups.size()
    squares = (residuals**2).groupby([by_site[key] for key in keys]).sum() * traps**2
    measured = (traps > 1) & (groups[name].sum() > 0)
    usual = (squares / (traps - 1))[measured].median() if measured.any() else _USUAL_SPREAD
    spread = (squares + _BORROWED_TRAPS * usual) / (traps - 1 + _BORROWED_TRAPS)
    return pd.DataFrame({"error": np.sqrt(spread / traps), "traps": traps})


def _with_limits(table: pd.DataFrame, level: float, threshold: float | None) -> pd.DataFrame:
    """The rates' margins add in squares over species, and with the catch's on the log scale."""
    index = table["index"].to_numpy()
    freedom = table["traps"].to_numpy() - 1 + _BORROWED_TRAPS
    margin = table["error"].to_numpy() * [critical_value(level, each) for each in freedom]
    lowest, highest = index - np.sqrt(table["down"]), index + np.sqrt(table["up"])
    with np.errstate(divide="ignore", invalid="ignore"):
        lower = index * np.exp(-np.hypot(np.log(index / lowest.clip(lower=0)), margin))
        reach = np.log(highest / index)
        upper = highest * np.exp(margin**2 / (np.hypot(reach, margin) + reach))
    found = table[["trap_nights", "abundance", "untested"]].assign(
        vector_index=index,
        vector_index_lower=lower.mask(index == 0, 0),
        vector_index_upper=upper.mask(highest == 0, 0),
    )
    if threshold is not None:
        ends = found.filter(like="vector_index").to_numpy().T
        found["chance_above_threshold"] = _chance_above(threshold, *ends, level=level)
    found["weighted_by_catch"] = (table["weighted"] > 0).astype("boolean")
    return found.rename(columns={"untested": "untested_abundance"})


def _chance_above(
    threshold: float, index: Floats, lower: Floats, upper: Floats, *, level: float
) -> Floats:
    """From the interval itself, on a scale where counts are nearly normal, so the two agree."""
    limit = np.where(threshold > index, upper, lower)
    centre = np.cbrt(index)
    with np.errstate(divide="ignore", invalid="ignore"):
        distance = (centre - np.cbrt(threshold)) / np.abs(np.cbrt(limit) - centre)
    return np.asarray(special.ndtr(critical_value(level) * distance))
