"""The table of collections: every trap-night, and what was caught in it."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arrays import Bools
from poolboost.data.cells.options import TableOptions, conditions
from poolboost.data.cells.table import Column, Table
from poolboost.data.levels import label_key
from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.reading.as_read import says
from poolboost.reading.reader import read_covariates
from poolboost.reading.selection import conditions_met
from poolboost.surveillance.programme import ProgrammeColumns, labels_of, refuse_rows, weeks_of
from poolboost.text import counted, listed, quoted

_MALE, _FEMALE = re.compile(r"m$|males?\b"), re.compile(r"f$|females?\b")
_MOST_SEXES = 12
_OF_CATCH = "species|genus|sex|gender|stage"


@dataclass(frozen=True)
class CollectionsSource:
    """A path or frame, and the options with which the table of tests was read."""

    table: Any
    options: TableOptions = field(default_factory=TableOptions)


def read_collections(
    given: CollectionsSource, columns: ProgrammeColumns, catch: str, nights: str | None, only: Any
) -> pd.DataFrame:
    """The label columns, with ``week``, ``visit`` (a site on a date), ``nights`` and ``catch``.

    Labels are under the keys 0, 1 and so on, in the order of ``columns.labels``.
    """
    if columns.site is None:
        raise InputError("A trap-night is one site on one date, so `collections=` needs `site=`.")
    numbers = dict.fromkeys(filter(None, [catch, nights]), "number")
    kinds = dict.fromkeys(columns.labels, "label") | numbers | {columns.date: "date"}
    shared = {
        name: getattr(given.options, name) for name in ("encoding", "dates", "decimal", "blank")
    }
    read = read_covariates(given.table, kinds, **shared)
    for note in read.notes:
        warn(note)

    # What selects the pools selects the collections too, but a tube's count is not a trap's.
    inherited = given.options.where.items()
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
            f"{listed([quoted(name) for name in where])}."
        )
    try:
        return _checked(read.X[traps], caught[traps], columns, catch, nights)
    except InputError as error:
        raise InputError(
            f"{read.table.name}: {error}", rows=error.rows, columns=error.columns
        ) from None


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


def _checked(
    table: pd.DataFrame,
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

    labels = {key: labels_of(table[name]) for key, name in enumerate(columns.labels)}
    found = pd.DataFrame(labels).assign(
        week=weeks_of(table, columns.date), catch=caught, nights=1.0
    )
    days = table[columns.date].dt.normalize()
    # Each area may have its own trap 1, but the sexes come from one trap.
    places = [site, *(name for name in columns.by if not says(name, _OF_CATCH))]
    keys: list[Any] = [*map(columns.labels.index, dict.fromkeys(places)), days]
    found["visit"] = found.groupby(keys, observed=True).ngroup()
    if nights is not None:
        by_visit = table[nights].groupby(found["visit"])
        found["nights"] = by_visit.transform("max")
        remedy = "Write the number of nights that the trap was set."
        refuse_rows(table, nights, ~(found["nights"] > 0), "is blank or zero", remedy)
        differs = found["nights"] != by_visit.transform("min")
        refuse_rows(table, nights, differs, "differs for one site on one date", remedy)
    return found
