"""The one rule for which spellings are one level of a category, and which are blank."""

import re
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from poolboost.arrays import Ints
from poolboost.text import as_text, fold

DASH = "-"
BLANKS = ("", DASH, "--", ".", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null")
BLANK_LABEL = "(blank)"
"""How a blank is shown where it is a group of its own."""
DITTOS = ('"', "''", "\u201c", "\u201d", "\u3003", "ditto", "same as above")
YES, NO = ("yes", "y", "true", "1"), ("no", "n", "false", "0")
_ANSWERS = dict.fromkeys(YES, "yes") | dict.fromkeys(NO, "no")
_ABBREVIATION_POINT = re.compile(r"(?<=[^\W\d_])\.(?= |$)")


def label_key(value: object) -> str:
    """What two labels share if they mean the same: ``Swab`` and ``swab``, 7 and 7.0, not 007."""
    text = fold(as_text(value))
    whole, point, zeros = text.partition(".")
    return whole if point and whole.isdecimal() and zeros == "0" else text


def is_blank(key: str) -> bool:
    """Whether a category's key means no value. A dash may be a level, as in Rh + and -."""
    return key in BLANKS and key != DASH


def level_keys(values: Iterable[object]) -> list[str]:
    """What the values of one category share if they are one level.

    Beyond `label_key`, ``Cx.`` is ``Cx``; and where all values answer yes or no, ``Y`` is ``Yes``.
    """
    keys = [label_key(value) for value in values]
    keys = [key if key in BLANKS else _ABBREVIATION_POINT.sub("", key) for key in keys]
    if all(key in _ANSWERS or key in BLANKS for key in keys):
        return [_ANSWERS.get(key, key) for key in keys]
    return keys


def commonest(level: Ints, counts: Ints) -> Ints:
    """For each level, which of its spellings has the largest count. A blank has the level -1."""
    by_use = np.lexsort((-counts, level))
    levels, first = np.unique(level[by_use], return_index=True)
    return by_use[first[levels >= 0]]


def level_codes(levels: Collection[object], values: Sequence[object]) -> list[int | None]:
    """The position of each value among a model's levels, if it is one of them in any spelling."""
    exact = {label_key(level): code for code, level in enumerate(levels)}
    alike = {key: code for code, key in enumerate(level_keys(levels))}
    if alike.keys() <= {"yes", "no"}:
        # Beside other values, 1 and 0 may be codes for anything.
        words = {word: answer for word, answer in _ANSWERS.items() if not word.isdecimal()}
        alike |= {word: alike[answer] for word, answer in words.items() if answer in alike}
    return [
        exact.get(label_key(value), alike.get(key))
        for value, key in zip(values, level_keys(values), strict=True)
    ]
