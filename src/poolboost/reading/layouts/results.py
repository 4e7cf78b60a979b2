"""The words for test results."""

from typing import SupportsInt

import numpy as np
from numpy.typing import NDArray

from poolboost.data.cells.table import Column
from poolboost.data.cells.values import among, matches
from poolboost.data.levels import DASH, label_key
from poolboost.errors import InputError
from poolboost.reading.layout import Layout
from poolboost.text import counted, listed, quoted

Marks = NDArray[np.int8]
"""For each row, one of the following."""
POSITIVE, NEGATIVE, BLANK, UNFINISHED, UNDECIDED_DASH, UNKNOWN = 1, 0, -1, -2, -3, -4

# P, ND and NR are missing on purpose: they also stand for pending, not done and no result.
_WORDS = {
    POSITIVE: r"\+|\+ve|pos|positive|yes|y|true|t|detected|reactive|present"
    r"|\+?1(?:[.,]0*)?(?:e[+-]?0+)?",
    NEGATIVE: r"-ve|neg|negative|no|n|false|f|(?:not|non|un)[-_ ]?(?:detected|reactive)|absent"
    r"|none detected|0(?:[.,]0*)?(?:e[+-]?0+)?",
    UNFINISHED: r"pending|inconclusive|invalid|indeterminate|equivocal|insufficient|qns|nt"
    r"|(?:not|un)[-_ ]?(?:tested|retested|done)",
}


def result_marks(column: Column, layout: Layout, *, strict: bool = True) -> Marks:
    """What each row's cell says. A dash is left undecided unless the user has named it."""
    cells = column.cells
    marks = np.where(cells.blank, BLANK, UNKNOWN).astype(np.int8)
    for mark, pattern in _WORDS.items():
        marks[matches(cells.folded, rf"(?:{pattern})\.?")] = mark
    marks[among(cells.folded, [DASH])] = UNDECIDED_DASH
    stated = _stated_words(layout)
    for word, mark in stated.items():
        marks[among(cells.keys, [word])] = mark
    if strict and layout.n_pools is None:
        _refuse_clashing_codes(column, marks, stated)
        column.refuse(
            marks == UNKNOWN,
            "is neither positive nor negative. Correct it, or say what it means with "
            "--positive, --negative or --not-tested.",
        )
    return marks[column.codes]


def _refuse_clashing_codes(column: Column, marks: Marks, stated: dict[str, int]) -> None:
    """Where 2 is said to be positive, 1 is more likely to be negative than positive as well."""
    if not any(word.isdecimal() for word in stated):
        return
    keys = column.cells.keys
    codes, named = matches(keys, r"\d+") & (column.counts > 0), among(keys, list(stated))
    column.refuse(
        codes & ~named & (marks >= NEGATIVE) & np.isin(marks, marks[codes & named]),
        "would mean the same as another number that you named. Say what it means, with "
        "--positive, --negative or --not-tested.",
    )


def _stated_words(layout: Layout) -> dict[str, int]:
    stated: dict[str, int] = {}
    for mark, words in [
        (POSITIVE, layout.positive),
        (NEGATIVE, layout.negative),
        (UNFINISHED, layout.not_tested),
    ]:
        for word in words:
            if stated.setdefault(label_key(word), mark) != mark:
                raise InputError(
                    f"{quoted(word)} is given to more than one of --positive, --negative and "
                    "--not-tested. Give it to one."
                )
    return stated


def uses_plus(column: Column) -> bool:
    """Whether the whole column, rows left out included, has a + in it."""
    return bool(among(column.cells.folded, ["+"]).any())


def unfinished_note(column: Column, marks: Marks, n_tests: SupportsInt) -> list[str]:
    """How many tests had a word such as Pending in place of a result."""
    if not int(n_tests):
        return []
    codes = np.unique(column.codes[marks == UNFINISHED]) % column.cells.n_distinct
    words = {label_key(text): text for text in column.cells.texts.take(codes).to_pylist()}
    return [
        f"{counted(n_tests, 'test')} in {quoted(column.name)} counted as not tested: "
        f"{listed([quoted(word) for word in words.values()], 5)}."
    ]
