"""The words for test results."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from poolboost.arguments import number_in
from poolboost.arrays import Bools, Floats
from poolboost.data.cells.numbers import readings
from poolboost.data.cells.table import Column
from poolboost.data.cells.values import among, flags, matches
from poolboost.data.levels import DASH, label_key
from poolboost.errors import InputError
from poolboost.reading.layout import Layout
from poolboost.text import fold, listed, quoted

Marks = NDArray[np.int8]
"""For each row, one of the following."""
POSITIVE, NEGATIVE, BLANK, UNFINISHED, UNDECIDED_DASH, UNKNOWN = 1, 0, -1, -2, -3, -4
CONFLICT = -5
"""The outcome of a pool whose rows give different results."""

EMPTY_WORD = "blank"
"""Given as a word for negative, it stands for the blanks that no other test explains."""
_PENDING = "pending|in progress|awaited|awaiting"
_NOT_TESTED = "nt|(?:not|un)[-_ ]?(?:tested|retested|done)"
_NO_AMPLIFICATION = (
    r"undetermined|undet|no ?c[tqp]|no amp(?:lification)?|not amplified|no signal|no value"
)
_MOST_CYCLES, _WORDS_LISTED = 100, 30
_MOST_CODES = 5
"""More numbers than this in a column are measurements, which are not worth listing."""
_FOR_NUMBERS = "For Ct values, give `ct_below=`; for counts of pools, `n_pools=`."
_FOR_WORDS = (
    "Correct the cells, or say what each means with `positive=`, `negative=` or `not_tested=`."
)

# P, ND and NR are missing on purpose: they also stand for pending, not done and no result.
_WORDS = {
    POSITIVE: r"\+|\+ve|pos|positive|yes|y|true|t|detected|reactive|present|confirmed"
    r"|\+?1(?:[.,]0*)?(?:e[+-]?0+)?",
    NEGATIVE: r"-ve|neg|negative|no|n|false|f|(?:not|non|un)[-_ ]?(?:detected|reactive)|absent"
    r"|none detected|0(?:[.,]0*)?(?:e[+-]?0+)?",
    UNFINISHED: rf"{_PENDING}|inconclusive|invalid|indeterminate|equivocal|insufficient|qns"
    rf"|{_NOT_TESTED}",
}


def result_marks(column: Column, layout: Layout) -> Marks:
    """What each row's cell says. A word that is no result is an error."""
    refuse_unknown_words([column], layout)
    return written_marks(column, layout)


def reads_as_results(values: Iterable[object]) -> bool:
    """Whether the values include words for positive and for negative, and no number but 0 and 1."""
    words = [fold(str(value)) for value in values]
    return {number_in(word) for word in words} <= {None, 0, 1} and all(
        any(re.fullmatch(_WORDS[mark], word) for word in words) for mark in (POSITIVE, NEGATIVE)
    )


def blanks_are_negative(layout: Layout) -> bool:
    return EMPTY_WORD in map(label_key, layout.negative)


def written_marks(column: Column, layout: Layout) -> Marks:
    """The same with no error. A dash is left undecided unless the user has named it."""
    return _meanings(column, layout)[column.codes]


def _meanings(column: Column, layout: Layout) -> Marks:
    """For each distinct cell."""
    cells = column.cells
    marks = np.where(cells.blank, BLANK, UNKNOWN).astype(np.int8)
    if layout.ct_below is not None:
        least, most = _cycles(column)
        marks[~cells.blank & (least >= layout.ct_below)] = NEGATIVE
        marks[~cells.blank & (most < layout.ct_below)] = POSITIVE
        marks[matches(cells.folded, rf"(?:{_NO_AMPLIFICATION})\.?")] = NEGATIVE
    for mark, pattern in _WORDS.items():
        marks[matches(cells.folded, rf"(?:{pattern})\.?")] = mark
    marks[among(cells.folded, [DASH])] = UNDECIDED_DASH
    # A blank of 0 for all columns is meant for the covariates, and one for this column is not.
    own = [label_key(word) for word in cells.stated_blanks if word not in layout.blank]
    marks[among(cells.keys, own)] = BLANK
    for word, mark in _stated_words(layout).items():
        marks[among(cells.keys, [word])] = mark
    return marks


def _cycles(column: Column) -> tuple[Floats, Floats]:
    """The least and the most that each distinct cell's Ct can be, as ``>40`` gives only one."""
    texts = column.cells.folded
    read = readings(pc.replace_substring_regex(texts, r"^(?:[<>]=?|[≤≥]) ?", ""))
    # No Ct runs into thousands, so in 31,420 the mark is decimal.
    cycles = np.fmin(read.point, read.comma)
    cycles[(cycles <= 0) | (cycles > _MOST_CYCLES) | read.percent] = np.nan
    most = np.where(flags(pc.starts_with(texts, "<")), np.nextafter(cycles, 0), cycles)
    below, above = matches(texts, "[<≤].*"), matches(texts, "[>≥].*")
    return np.where(below, np.nan, cycles), np.where(above, np.nan, most)


def has_ct(column: Column) -> Bools:
    """The rows that hold a plain Ct value."""
    least, most = _cycles(column)
    return np.asarray(least == most)[column.codes]


def is_pending(column: Column) -> Bools:
    """The rows whose result is still to come, unlike those whose test failed."""
    return matches(column.cells.folded, rf"(?:{_PENDING})\.?")[column.codes]


def is_not_tested(column: Column) -> Bools:
    """The rows that say that no test was run, and not that one failed."""
    return matches(column.cells.folded, rf"(?:{_NOT_TESTED}|{DASH})\.?")[column.codes]


def refuse_unknown_words(columns: Sequence[Column], layout: Layout) -> None:
    """List every word of these columns that is no result, so that one more run is enough."""
    words: dict[str, str] = {}
    faulty, remedy = [], _FOR_WORDS
    for column in columns:
        marks = _meanings(column, layout)
        _refuse_clashing_codes(column, marks, _stated_words(layout))
        if (unknown := (marks == UNKNOWN) & (column.counts > 0)).any():
            column.refuse_failed_formulas()
            faulty.append((column, unknown[column.codes]))
            if layout.ct_below is None and (cycles := unknown & (_cycles(column)[0] > 1)).any():
                remedy = f"{_FOR_NUMBERS} {_FOR_WORDS}"
                unknown &= ~cycles | (cycles.sum() <= _MOST_CODES)
            for text in column.cells.texts.filter(unknown).to_pylist():
                words.setdefault(label_key(text), text)
    if not faulty:
        return
    column, rows = faulty[0]
    first = column.text(int(np.argmax(rows)))
    others = [quoted(text) for key, text in words.items() if key != label_key(first)]
    more = f", nor {'is' if len(others) == 1 else 'are'} {listed(others, _WORDS_LISTED)}"
    problem = f"is neither positive nor negative{more * bool(others)}. {remedy}"
    error = column.error_at_first(rows, problem)
    error.columns = [column.name for column, _ in faulty]
    raise error


def _refuse_clashing_codes(column: Column, marks: Marks, stated: dict[str, int]) -> None:
    """Where 2 is said to be positive, 1 is more likely to be negative than positive as well."""
    if not any(word.isdecimal() for word in stated):
        return
    keys = column.cells.keys
    codes, named = matches(keys, r"\d+") & (column.counts > 0), among(keys, list(stated))
    column.refuse_rows(
        (codes & ~named & (marks >= NEGATIVE) & np.isin(marks, marks[codes & named]))[column.codes],
        "would mean the same as another number that you named. Say what it means, with "
        "`positive=`, `negative=` or `not_tested=`.",
    )


def _stated_words(layout: Layout) -> dict[str, int]:
    stated: dict[str, int] = {}
    given = {POSITIVE: layout.positive, NEGATIVE: layout.negative, UNFINISHED: layout.not_tested}
    for mark, words in given.items():
        for word in words:
            if stated.setdefault(label_key(word), mark) != mark:
                raise InputError(
                    f"{quoted(word)} is given to more than one of `positive=`, `negative=` and "
                    "`not_tested=`. Give it to one."
                )
    return stated


def uses_plus(column: Column) -> bool:
    """Whether the whole column, rows left out included, or a table that filled it has a +."""
    sources = [column, *(other[column.name] for other, _ in column.joined)]
    return any(among(each.cells.folded, ["+"]).any() for each in sources)
