"""The table of collections: every trap-night, and what was caught in it."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arrays import Bools
from poolboost.data.cells.kinds import has_column
from poolboost.data.cells.options import TableOptions, conditions
from poolboost.data.cells.table import Column, Table
from poolboost.data.levels import label_key, level_codes
from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.reading.as_read import says
from poolboost.reading.layout import Layout
from poolboost.reading.reader import open_rows, read_covariates
from poolboost.reading.selection import conditions_met
from poolboost.surveillance.programme import (
    Programme,
    ProgrammeColumns,
    labels_of,
    refuse_rows,
    weeks_of,
)
from poolboost.text import as_text, counted, listed, quoted, quoted_list

_MALE, _FEMALE = re.compile(r"m$|males?\b"), re.compile(r"f$|females?\b")
_MOST_SEXES = 12
_OF_CATCH = "species|genus|sex|gender|stage"


@dataclass(frozen=True)
class CollectionsSource:
    """A path or frame, and the options with which the table of tests was read."""

    table: Any
    options: TableOptions = field(default_factory=TableOptions)


def read_collections(
    given: Any, programme: Programme, catch: str, nights: str | None, only: Any
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The catches up to the programme's week, and the labels of the areas, which they may add to.

    A row has the programme's codes, with ``visit`` (a site on a date), ``nights`` and ``catch``.
    """
    columns = programme.columns
    if columns.site is None:
        raise InputError("A trap-night is one site on one date, so `collections=` needs `site=`.")
    source = given if isinstance(given, CollectionsSource) else CollectionsSource(given)
    table, caught, name = _chosen_rows(source, columns, catch, nights, only)
    named = [each for each in columns.labels if each in table]
    labels = pd.DataFrame({each: _spelt_as(table[each], programme.table[each]) for each in named})
    try:
        catches = _checked(table, labels, caught, columns, catch, nights)
    except InputError as error:
        raise InputError(f"{name}: {error}", rows=error.rows, columns=error.columns) from None
    catches = catches[catches["week"] <= programme.week]
    if not catches["week"].isin(programme.rows["week"]).any():
        raise InputError(
            "The collections share no week with the pools. Check their dates, and `week=`."
        )
    labels = _with_areas(labels.loc[catches.index], programme)
    area, areas = _area_codes(labels, programme)
    species = _species_codes(labels, programme, catches["catch"] > 0)
    site = labels.groupby(list(programme.site_columns)).ngroup()
    return catches.assign(area=area, species=species, site=site), areas


def _chosen_rows(
    source: CollectionsSource, columns: ProgrammeColumns, catch: str, nights: str | None, only: Any
) -> tuple[pd.DataFrame, Bools, str]:
    """The rows of the traps that count, which of them have a catch that counts, and a name."""
    shared = {
        name: getattr(source.options, name) for name in ("encoding", "dates", "decimal", "blank")
    }
    numbers = dict.fromkeys(filter(None, [catch, nights]), "number")
    labels = columns.labels
    if columns.by:
        whole, _ = open_rows(source.table, Layout().with_settings(**shared), [catch, columns.date])
        lacking = {name for name in columns.by if not has_column(whole, name)} - {columns.site}
        labels = [name for name in labels if name not in lacking]
    kinds = dict.fromkeys(labels, "label") | numbers | {columns.date: "date"}
    read = read_covariates(source.table, kinds, **shared)
    for note in read.notes:
        warn(note)

    # What selects the pools selects the collections too, but a tube's count is not a trap's.
    inherited = source.options.where.items()
    where = {name: values for name, values in inherited if name in read.table and name != catch}
    where |= conditions(only or {})
    traps, caught = np.ones((2, len(read.X)), np.bool_)
    for name, met in zip(where, conditions_met(read.table, where), strict=True):
        # A trap that caught only males, or another species, was still set for the night.
        of_catch = says(name, _OF_CATCH) or name == columns.species
        of_catch = of_catch or (name in read.table and bool(_males(read.table[name]).any()))
        (caught if of_catch else traps)[~met] = False
    if not (traps & caught).any():
        raise InputError(f"No row of {read.table.name} meets every `collections_where=`.")
    counted_rows = traps & caught & (read.X[catch] > 0).to_numpy()
    _refuse_both_sexes(read.table, counted_rows, [*where, *columns.labels])
    if where:
        warn(
            f"Counted {counted((traps & caught).sum(), 'row')} of {read.table.name}, chosen by "
            f"{quoted_list(where)}."
        )
    return read.X[traps], caught[traps], read.table.name


def _males(column: Column) -> Bools:
    """The rows of males, if this is a column of both sexes."""
    keys = column.cells.keys.to_pylist() if column.cells.n_distinct <= _MOST_SEXES else []
    # Beside other letters, M and F are codes for something else.
    letters = {key for key in keys if key and len(key) == 1 and key.isalpha()}
    if letters - set("fmu") or not any(_FEMALE.match(key or "") for key in keys):
        return np.zeros(len(column.codes), np.bool_)
    return np.asarray(np.array([bool(_MALE.match(key or "")) for key in keys])[column.codes])


def _refuse_both_sexes(table: Table, counted_rows: Bools, settled: list[str]) -> None:
    """Male mosquitoes neither bite nor are tested, but male ticks are, so the user must say."""
    named = {label_key(name) for name in settled}
    for column in map(table.column_at, range(len(table.headers))):
        if label_key(column.name) not in named and (males := _males(column) & counted_rows).any():
            male = column.text(int(males.argmax()))
            raise InputError(
                f"Column {quoted(column.name)} of {table.name} has males as well as females, as "
                f"in {quoted(male)}. Untested males would inflate the vector index. Give "
                "`collections_where=` for this column, with each of its values that is tested.",
                columns=[column.name],
            )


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
    counted_rows: Any,
    columns: ProgrammeColumns,
    catch: str,
    nights: str | None,
) -> pd.DataFrame:
    site = str(columns.site)
    refuse_rows(table, site, table[site].isna(), "is blank", "Name the site.")
    caught = table[catch].where(counted_rows, 0)
    if columns.species is not None:  # An empty trap is often a row with no species and no count.
        caught = caught.mask(caught.isna() & table[columns.species].isna(), 0)
    remedy = "Write the number caught: 0 for an empty trap. Delete the row if the trap failed."
    refuse_rows(table, catch, ~(caught >= 0), "is blank or negative", remedy)

    found = pd.DataFrame({"week": weeks_of(table, columns.date), "catch": caught, "nights": 1.0})
    # Each area may have its own trap 1, but the sexes come from one trap.
    places = [site, *(name for name in columns.by if not says(name, _OF_CATCH))]
    keys = [labels[name] for name in places if name in labels]
    found["visit"] = found.groupby([*keys, table[columns.date].dt.normalize()]).ngroup()
    if nights is not None:
        by_visit = table[nights].groupby(found["visit"])
        found["nights"] = by_visit.transform("max")
        remedy = "Write the number of nights that the trap was set."
        refuse_rows(table, nights, ~(found["nights"] > 0), "is blank or zero", remedy)
        differs = found["nights"] != by_visit.transform("min")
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


def _area_codes(labels: pd.DataFrame, programme: Programme) -> tuple[Any, pd.DataFrame]:
    known = programme.labels("area")
    if not known.shape[1]:
        return 0, known
    found = labels[known.columns]
    areas = pd.concat([known, found]).drop_duplicates(ignore_index=True)
    codes = pd.MultiIndex.from_frame(areas).get_indexer(pd.MultiIndex.from_frame(found))
    _require_some(codes < len(known), known.columns[0])
    if len(lacking := known.drop(codes, errors="ignore")):
        names = [quoted(", ".join(map(as_text, row))) for row in lacking.to_numpy()]
        warn(f"No vector index for {listed(names, 8)}, which the collections lack.")
    return codes, areas


def _species_codes(labels: pd.DataFrame, programme: Programme, caught: "pd.Series") -> Any:
    """A species that no pool holds has the code -1."""
    if (name := programme.columns.species) is None:
        return 0
    known = pd.Index(programme.labels("species")[name])
    codes = known.get_indexer(pd.Index(labels[name]))
    _require_some(codes >= 0, name)
    others = [quoted(each) for each in labels[name][(codes < 0) & caught].unique()]
    absent = programme.counts(programme.rows, ["species"]).drop(codes, errors="ignore")
    if len(absent):
        names = [quoted(each) for each in known[absent.index]]
        problem = f"The pools have {listed(names, 8)}, which the collections lack"
        # A species that is pooled but never caught is probably spelt in two ways.
        if others and absent["positive_pools"].any():
            raise InputError(
                f"{problem}, so positive pools would be left out of the vector index. Only the "
                f"collections have {listed(others, 8)}. Spell each species alike in both tables, "
                "or leave it out with `where=`.",
                columns=[name],
            )
        warn(f"{problem}. Those pools add nothing to the vector index.")
    if others:
        warn(
            f"The abundance leaves out {counted(len(others), 'kind')} of catch that no pool holds: "
            f"{listed(others, 8)}."
        )
    return codes


def _require_some(shared: Bools, name: str) -> None:
    if not shared.any():
        raise InputError(
            f"The collections and the pools have no value of {quoted(name)} in common. Spell them "
            "alike in both tables.",
            columns=[name],
        )
