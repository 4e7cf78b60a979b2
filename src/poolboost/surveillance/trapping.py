"""The table of collections: every trap-night, and what was caught in it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from poolboost.data.cells.options import TableOptions, conditions
from poolboost.data.levels import label_key
from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.reading.reader import read_covariates
from poolboost.reading.selection import conditions_met
from poolboost.surveillance.programme import ProgrammeColumns, labels_of, refuse_rows, weeks_of
from poolboost.text import counted, listed, quoted

_SEXES = {"f", "female", "females", "m", "male", "males"}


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

    # What selects the pools selects the collections too, where they have that column.
    where = {name: values for name, values in given.options.where.items() if name in read.table}
    where |= conditions(only or {})
    traps, caught = np.ones((2, len(read.X)), np.bool_)
    for name, met in zip(where, conditions_met(read.table, where), strict=True):
        # A trap that caught only males, or another species, was still set for the night.
        of_catch = "species" in label_key(name) or name == columns.species
        of_catch = of_catch or {label_key(value) for value in where[name]} <= _SEXES
        (caught if of_catch else traps)[~met] = False
    if not (traps & caught).any():
        raise InputError(f"No row of {read.table.name} meets every `collections_where=`.")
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
    found["visit"] = found.groupby([columns.labels.index(site), days], observed=True).ngroup()
    if nights is not None:
        by_visit = table[nights].groupby(found["visit"])
        found["nights"] = by_visit.transform("max")
        remedy = "Write the number of nights that the trap was set."
        refuse_rows(table, nights, ~(found["nights"] > 0), "is blank or zero", remedy)
        differs = found["nights"] != by_visit.transform("min")
        refuse_rows(table, nights, differs, "differs for one site on one date", remedy)
    return found
