"""What every layout yields, rows of specimens and batches of tests, and arithmetic on keys."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from poolboost.arrays import Bools, Floats, Ints
from poolboost.data.cells.table import Column, Table
from poolboost.reading.layouts.results import BLANK, NEGATIVE, POSITIVE, UNFINISHED, Marks
from poolboost.text import quoted


@dataclass(frozen=True)
class Batch:
    """Tests, with one entry of ``test``, ``row`` and ``place`` for each member of each."""

    name: str
    """Of the result column."""
    table: Table
    """Where the results are written."""
    test: Ints
    row: Ints
    """In the table of individuals."""
    place: Ints
    """In ``table``."""
    results: Bools
    describe: Callable[[int], str]
    stages: Ints | None = None

    def __len__(self) -> int:
        return len(self.results)


@dataclass(frozen=True)
class SpecimenRows:
    """The rows in use, with the specimens and the identical pools that each stands for."""

    table: Table
    sizes: Floats | None = None
    repeats: Ints | None = None
    batches: Sequence[Batch] = ()
    """The tests of a layout that makes its own rows."""


def composite_codes(parts: Sequence[Ints]) -> tuple[Ints, int, Bools]:
    """One code for the parts of a key, the number of codes, and the rows with only some parts."""
    combined, some = parts[0], parts[0] >= 0
    for codes in parts[1:]:
        whole = (combined >= 0) & (codes >= 0)
        pairs = pd.factorize(combined * (codes.max(initial=0) + 1) + codes)[0]
        combined, some = np.where(whole, pairs, -1), some | (codes >= 0)
    return *renumber(combined), some & (combined < 0)


def renumber(codes: Ints) -> tuple[Ints, int]:
    """Codes from 0 without gaps, and their number; -1 stays."""
    used = np.bincount(codes + 1)[1:] > 0
    return np.append(np.cumsum(used) - 1, -1)[codes], int(used.sum())


def first_rows(codes: Ints, count: int) -> Ints:
    """Where each code first occurs."""
    first = np.full(count + 1, len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    return first[:-1]


def tally(codes: Ints, where: Bools, count: int) -> Ints:
    """For each code, its number of entries that are marked; -1 is no code."""
    return np.bincount((codes + 1) * where, minlength=count + 1)[1:]


def shared_result(
    column: Column, marks: Marks, test: Ints, count: int, name: Callable[[int], str], remedy: str
) -> Marks:
    """Each test's one result, written on any of its rows. ``name`` names a test by a row of it."""
    kinds = (POSITIVE, NEGATIVE, UNFINISHED)
    has = [tally(test, marks == kind, count) > 0 for kind in kinds]
    if (conflict := np.sum(has, axis=0) > 1).any():
        rows = np.flatnonzero((test == np.argmax(conflict)) & (marks != BLANK))
        one, other = rows[0], rows[marks[rows] != marks[rows[0]]][0]
        more = f" (as do {conflict.sum() - 1:,} more)" if conflict.sum() > 1 else ""
        raise column.error(
            [one, other],
            f"{name(one)} has two results, {quoted(column.text(one))} and "
            f"{quoted(column.text(other))}{more}. {remedy}",
        )
    return np.select(has, kinds, BLANK).astype(np.int8)


def shared_value(test: Ints, values: NDArray[Any], count: int) -> tuple[NDArray[Any], Bools]:
    """For each test, the value of its members and whether they disagree. Negative is blank."""
    shared = np.full(count, -1, dtype=values.dtype)
    np.maximum.at(shared, test, values)
    return shared, tally(test, (values >= 0) & (values != shared[test]), count) > 0
