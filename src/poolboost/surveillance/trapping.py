"""The table of collections: every trap-night, and what was caught in it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arrays import Ints
from poolboost.data.cells.kinds import has_column
from poolboost.data.cells.options import conditions
from poolboost.data.cells.table import Table
from poolboost.data.levels import level_codes
from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.reading.formats.sources import open_table
from poolboost.reading.headers import has_words
from poolboost.reading.layout import Layout
from poolboost.reading.reader import read_covariates
from poolboost.reading.selection import conditions_met, conditions_on
from poolboost.surveillance.agreement import agreeing_weeks
from poolboost.surveillance.mixed_catch import (
    males,
    refuse_both_sexes,
    refuse_untested_kinds,
    species_columns,
)
from poolboost.surveillance.programme import (
    TOTAL,
    Programme,
    ProgrammeColumns,
    joined_labels,
    labels_of,
    refuse_rows,
    weeks_of,
)
from poolboost.text import counted, listed, quoted, quoted_list

_OF_CATCH = "species|genus|sex|gender|stage"
_OF_TIME = r"\w*(?:year|week)|yr|season"


@dataclass(frozen=True)
class CollectionsSource:
    """A path or frame, and the options with which the table of tests was read."""

    table: Any
    options: Layout = field(default_factory=Layout)


@dataclass(frozen=True, eq=False)
class _Chosen:
    """The collections as read, and for each row whether its trap counts, and its catch too."""

    values: pd.DataFrame
    table: Table
    trap_counts: "pd.Series"
    catch_counts: "pd.Series"
    conditions: list[str]
    """The columns that chose the rows."""
    unmatched: list[str]
    """Columns that chose the pools and are not here, unless the user chose the traps instead."""


@dataclass(frozen=True, eq=False)
class Collections:
    catches: pd.DataFrame
    """Up to the programme's week, in its codes, with ``visit`` (a site on a date), ``nights`` and
    ``catch``."""
    areas: pd.DataFrame
    """The labels of the pools' areas, and then of any others."""
    later: "pd.Series"
    """The catch of each later week that had one."""


def read_collections(
    given: Any, programme: Programme, catch: str, nights: str | None, only: Any
) -> Collections:
    columns = programme.columns
    if columns.site is None:
        raise InputError("A trap-night is one site on one date, so `collections=` needs `site=`.")
    source = given if isinstance(given, CollectionsSource) else CollectionsSource(given)
    chosen = _chosen_rows(source, columns, catch, nights, only)
    settled = [*chosen.conditions, *columns.labels]
    caught = (chosen.catch_counts & (chosen.values[catch] > 0)).to_numpy()
    refuse_both_sexes(chosen.table, caught, settled)

    # Pools may also come from the other traps of a site that counts, so their rows stay for now.
    table, sites = chosen.values, chosen.values[columns.site]
    beside = sites.isin(sites[chosen.trap_counts].dropna()) & table[columns.date].notna()
    table = table[chosen.trap_counts | beside]
    named = [each for each in columns.labels if each in table]
    labels = pd.DataFrame({each: _spelt_as(table[each], programme.table[each]) for each in named})
    try:
        catches = _checked(table, labels, chosen, columns, catch, nights)
    except InputError as error:
        message = f"{chosen.table.name}: {error}"
        raise InputError(message, rows=error.rows, columns=error.columns) from None
    # Weeks that the user left out of the pools are not awaiting results.
    of_time = [name for name in chosen.unmatched if has_words(name, _OF_TIME)]
    later = catches[(catches["week"] > programme.week) & (catches["catch"] > 0) & (not of_time)]
    catches = catches[catches["week"] <= programme.week]
    if not catches["week"][catches["trap_counts"]].isin(programme.rows["week"]).any():
        raise InputError(
            "The collections share no week with the pools. Check their dates, and `week=`."
        )
    catches, areas = _with_codes(catches, labels.loc[catches.index], programme)
    kinds = [] if columns.species else species_columns(chosen.table, caught, settled)
    refuse_untested_kinds(
        programme, catches, kinds, [name for name in chosen.unmatched if name not in of_time]
    )
    catches = agreeing_weeks(programme, catches)
    return Collections(catches[catches["trap_counts"]], areas, later.groupby("week")["catch"].sum())


def _chosen_rows(
    source: CollectionsSource, columns: ProgrammeColumns, catch: str, nights: str | None, only: Any
) -> _Chosen:
    shared = ("encoding", "dates", "decimal", "blank")
    layout = Layout().with_settings(**{name: getattr(source.options, name) for name in shared})
    numbers = dict.fromkeys(filter(None, [catch, nights]), "number")
    labels = columns.labels
    if columns.by:
        whole = open_table(source.table, [catch, columns.date], layout)
        lacking = {name for name in columns.by if not has_column(whole, name)} - {columns.site}
        labels = [name for name in labels if name not in lacking]
    kinds = dict.fromkeys(labels, "label") | numbers | {columns.date: "date"}
    read = read_covariates(source.table, kinds, layout)
    for note in read.notes:
        warn(note)

    # What selects the pools selects the collections too, but a tube's count is not a trap's.
    inherited = {name: values for name, values in source.options.where.items() if name != catch}
    own = conditions(only or {})
    where = {**conditions_on(read.table, inherited), **own}
    harmless = [*where, *columns.by, source.options.size]
    unmatched = [name for name in inherited if name not in harmless]
    traps, caught = np.ones((2, len(read.X)), np.bool_)
    for name, met in zip(where, conditions_met(read.table, where), strict=True):
        # A trap that caught only males, or another species, was still set for the night.
        of_catch = has_words(name, _OF_CATCH) or name == columns.species
        of_catch = of_catch or (name in read.table and bool(males(read.table[name]).any()))
        (caught if of_catch else traps)[~met] = False
        if name in own and not of_catch:
            unmatched = []
    if not (traps & caught).any():
        raise InputError(f"No row of {read.table.name} meets every `collections_where=`.")
    if where:
        warn(
            f"Counted {counted((traps & caught).sum(), 'row')} of {read.table.name}, chosen by "
            f"{quoted_list(where)}."
        )
    trap_counts, catch_counts = (pd.Series(each, read.X.index) for each in (traps, traps & caught))
    return _Chosen(read.X, read.table, trap_counts, catch_counts, list(where), unmatched)


def _spelt_as(values: "pd.Series", pools: "pd.Series") -> "pd.Series":
    """Labels in the pools' own spelling, where the pools have them."""
    values, levels = labels_of(values), pools.cat.categories
    own = values.cat.categories
    codes = level_codes(levels, own.tolist())
    spelt = [x if code is None else levels[code] for x, code in zip(own, codes, strict=True)]
    return pd.Series(np.array(spelt, object)[values.cat.codes], values.index, dtype=object)


def _checked(
    table: pd.DataFrame,
    labels: pd.DataFrame,
    chosen: _Chosen,
    columns: ProgrammeColumns,
    catch: str,
    nights: str | None,
) -> pd.DataFrame:
    """Each row's week and visit, its ``catch`` that counts, and the catch as ``listed``."""
    site, counts = str(columns.site), chosen.trap_counts.loc[table.index]
    refuse_rows(table, site, table[site].isna(), "is blank", "Name the site.")
    caught = table[catch].where(chosen.catch_counts, 0)
    if columns.species is not None:  # An empty trap is often a row with no species and no count.
        caught = caught.mask(caught.isna() & table[columns.species].isna(), 0)
    remedy = "Write the number caught: 0 for an empty trap. Delete the row if the trap failed."
    refuse_rows(table, catch, ~(caught >= 0), "is blank or negative", remedy)

    found = pd.DataFrame({"week": weeks_of(table, columns.date), "catch": caught, "nights": 1.0})
    found = found.assign(listed=table[catch].fillna(0), trap_counts=counts)
    # Each area may have its own trap 1, but the sexes come from one trap.
    places = [site, *(name for name in columns.by if not has_words(name, _OF_CATCH))]
    keys = [labels[name] for name in places if name in labels]
    found["visit"] = found.groupby([*keys, table[columns.date].dt.normalize()]).ngroup()
    if nights is not None:
        by_visit = table[nights].where(counts).groupby(found["visit"])
        found["nights"] = by_visit.transform("max")
        remedy = "Write the number of nights that the trap was set."
        refuse_rows(table, nights, counts & ~(found["nights"] > 0), "is blank or zero", remedy)
        differs = counts & (found["nights"] != by_visit.transform("min"))
        refuse_rows(table, nights, differs, "differs for one site on one date", remedy)
    return found


def _with_areas(labels: pd.DataFrame, programme: Programme) -> pd.DataFrame:
    """Where the collections lack a column of the area, each site has that of its pools."""
    site = str(programme.columns.site)
    for name in [name for name in programme.columns.by if name not in labels]:
        pairs = programme.table[[site, name]].astype(object).drop_duplicates()
        areas = pairs.drop_duplicates(site, keep=False).set_index(site)[name]
        labels[name] = labels[site].map(areas)
        # To leave out a trap that caught nothing would inflate its area's abundance.
        if len(unknown := labels[site][labels[name].isna()].unique()):
            raise InputError(
                f"The collections have no column {quoted(name)}, and the pools do not give one "
                f"value of it for {quoted_list(unknown, 8)}. Add it to them.",
                columns=[name],
            )
    return labels


def _with_codes(
    catches: pd.DataFrame, labels: pd.DataFrame, programme: Programme
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The catches with the programme's codes, and the labels of the areas."""
    labels = _with_areas(labels, programme)
    site, _ = _matched(labels, programme.labels("site"))
    known = programme.labels("area")
    area, areas = _matched(labels, known)
    if names := _lacking(known, area):
        warn(f"No vector index for {listed(names, 8)}, which the collections lack.")

    species = _species_codes(labels, programme, catches["catch"] > 0)
    return catches.assign(area=area, species=species, site=site), areas


def _species_codes(labels: pd.DataFrame, programme: Programme, caught: "pd.Series") -> Ints:
    """A species that no pool holds has the code ``TOTAL``."""
    known = programme.labels("species")
    codes, kinds = _matched(labels, known)
    in_pools = codes < len(known)
    others = _names(kinds.iloc[np.unique(codes[~in_pools & caught])])
    if names := _lacking(known, codes):
        problem = f"The pools have {listed(names, 8)}, which the collections lack"
        absent = programme.counts(programme.rows, ["species"]).drop(codes, errors="ignore")
        # A species that is pooled but never caught is probably spelt in two ways.
        if others and absent["positive_pools"].any():
            raise InputError(
                f"{problem}, so positive pools would be left out of the vector index. Only the "
                f"collections have {listed(others, 8)}. Spell each species alike in both tables, "
                "or leave it out with `where=`.",
                columns=known.columns,
            )
        warn(f"{problem}. Those pools add nothing to the vector index.")
    if others:
        warn(
            f"The abundance leaves out {counted(len(others), 'kind')} of catch that no pool holds: "
            f"{listed(others, 8)}."
        )
    return np.where(in_pools, codes, TOTAL)


def _matched(labels: pd.DataFrame, known: pd.DataFrame) -> tuple[Ints, pd.DataFrame]:
    """Each row's code among the pools' levels, and those levels followed by any new ones."""
    if not known.shape[1]:
        return np.zeros(len(labels), np.int64), known
    found = labels[known.columns]
    levels = pd.concat([known, found]).drop_duplicates(ignore_index=True)
    codes = pd.MultiIndex.from_frame(levels).get_indexer(pd.MultiIndex.from_frame(found))
    return np.asarray(codes, np.int64), levels


def _lacking(known: pd.DataFrame, codes: Ints) -> list[str]:
    """The pools' levels that the collections lack, which may not be all of them."""
    lacking = known.drop(codes, errors="ignore")
    if len(lacking) == len(known):
        raise InputError(
            f"The collections and the pools have no value of {quoted(known.columns[0])} in common. "
            "Spell them alike in both tables.",
            columns=known.columns[:1],
        )
    return _names(lacking)


def _names(labels: pd.DataFrame) -> list[str]:
    return [quoted(name) for name in joined_labels(labels)]
