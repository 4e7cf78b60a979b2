"""Collections that may count specimens of a kind that the pools do not stand for."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from poolboost.arrays import Bools
from poolboost.data.cells.table import Column, Table
from poolboost.data.levels import label_key
from poolboost.errors import InputError
from poolboost.reading.headers import has_words
from poolboost.surveillance.programme import Programme
from poolboost.text import percentage, quoted

_MALE, _FEMALE = re.compile(r"m$|males?\b"), re.compile(r"f$|females?\b")
_MOST_SEXES, _MOST_SPECIES = 12, 500
_SPECIES = "species|genus|taxon|spp?"
_GENUS = re.compile(r"(aedes|anopheles|culex|culiseta|ixodes|amblyomma|ae|an\.|cx|cs)\.? ")
# Conditions on such columns choose among the tests of one catch, and not among catches.
_OF_TESTS = "pathogen|virus|agent|disease|target|tests?|assay|results?|ct|lab|pools?|sex|gender"
_NEARLY_ALL = 0.9


def males(column: Column) -> Bools:
    """The rows of males, if this is a column of both sexes."""
    keys = column.cells.keys.to_pylist() if column.cells.n_distinct <= _MOST_SEXES else []
    # Beside other letters, M and F are codes for something else.
    letters = {key for key in keys if key and len(key) == 1 and key.isalpha()}
    if letters - set("fmu") or not any(_FEMALE.match(key or "") for key in keys):
        return np.zeros(len(column.codes), np.bool_)
    return np.asarray(np.array([bool(_MALE.match(key or "")) for key in keys])[column.codes])


def refuse_both_sexes(table: Table, caught: Bools, settled: list[str]) -> None:
    """Male mosquitoes neither bite nor are tested, but male ticks are, so the user must say."""
    for column in _other_columns(table, settled):
        if (rows := males(column) & caught).any():
            raise InputError(
                f"Column {quoted(column.name)} of {table.name} has males as well as females, as "
                f"in {quoted(column.text(int(rows.argmax())))}. Untested males would inflate the "
                "vector index. Give `collections_where=` for this column, with each of its values "
                "that is tested.",
                columns=[column.name],
            )


def species_columns(table: Table, caught: Bools, settled: list[str]) -> list[str]:
    """The columns, known by heading or by a vector's genus, in which several species count."""
    found = []
    for column in _other_columns(table, settled):
        keys = column.cells.keys.to_pylist() if column.cells.n_distinct <= _MOST_SPECIES else []
        with_genus = sum(bool(_GENUS.match(key or "")) for key in keys)
        names_species = has_words(column.name, _SPECIES) or with_genus > 1
        if names_species and len(np.unique(column.key_codes()[caught])) > 1:
            found.append(column.name)
    return found


def _other_columns(table: Table, settled: list[str]) -> Iterator[Column]:
    named = {label_key(name) for name in settled}
    columns = map(table.column_at, range(len(table.headers)))
    return (column for column in columns if label_key(column.name) not in named)


def refuse_untested_kinds(
    programme: Programme, catches: pd.DataFrame, species: list[str], conditions: list[str]
) -> None:
    """Unless nearly all was tested, which shows that the pools stand for the whole catch.

    ``species`` are columns that only the collections are known to have, and ``conditions`` are
    columns that chose the pools and that the collections lack.
    """
    rows = programme.rows[programme.rows["week"].isin(catches["week"])]
    catches = catches[catches["week"].isin(rows["week"]) & (catches["species"] >= 0)]
    caught = catches[catches["catch"] > 0]
    share = rows["specimens"].sum() / max(caught["catch"].sum(), 1)
    tested = f"The pools hold {percentage(share, 2)} of the catch"
    if species and share < _NEARLY_ALL:
        raise InputError(
            f"{tested}, and column {quoted(species[0])} of the collections has several species. "
            "Any that are not tested would inflate the vector index. Name the column with "
            "`species=`, or give `collections_where=` with each of its values that is tested.",
            columns=species[:1],
        )
    conditions = [name for name in conditions if not has_words(name, _OF_TESTS)]
    with_pools = caught.drop_duplicates("visit")["site"].isin(rows["site"]).mean()
    if conditions and min(share, with_pools) < _NEARLY_ALL:
        raise InputError(
            f"`where=` chooses pools by {quoted(conditions[0])}, which the collections lack, so "
            f"the vector index would count the catch that it leaves out. {tested}. Add that column "
            "to the collections, or choose their rows with `collections_where=`.",
            columns=conditions[:1],
        )
