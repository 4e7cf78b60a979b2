"""Cells as text: what counts as the same word, what counts as blank, and wording for messages."""

import datetime
import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import SupportsInt

import numpy as np

DASH = "-"
BLANKS = ("", DASH, "--", ".", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null")
DITTOS = ('"', "''", "\u201c", "\u201d", "\u3003", "ditto", "same as above")
_YES, _NO = ("yes", "y", "true", "1"), ("no", "n", "false", "0")
_ANSWERS = dict.fromkeys(_YES, "yes") | dict.fromkeys(_NO, "no")
_ABBREVIATION_POINT = re.compile(r"(?<=[^\W\d_])\.(?= |$)")
_FOOTNOTE = re.compile("(?<=[0-9])(?=[\u00b9\u00b2\u00b3\u2070\u2074-\u2079])")
_LOOKALIKES = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", DASH)
    | dict.fromkeys("\u200b\u200e\u200f\ufeff", "")
)


def as_text(value: object) -> str:
    """A typed value as a clean CSV file would hold it."""
    if isinstance(value, str):
        return value
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value)


def fold(text: str) -> str:
    """The text without the differences of case, spacing and typeface that people ignore."""
    text = _FOOTNOTE.sub("^", text)  # Or a raised digit would become part of the number before it.
    return " ".join(unicodedata.normalize("NFKC", text).translate(_LOOKALIKES).casefold().split())


def label_key(value: object) -> str:
    """What two labels share if they mean the same: ``Swab`` and ``swab``, 7 and 7.0, not 007."""
    text = fold(as_text(value))
    whole, point, zeros = text.partition(".")
    return whole if point and whole.isdecimal() and zeros == "0" else text


def level_keys(values: Iterable[object]) -> list[str]:
    """What the values of one category share if they are one level.

    Beyond `label_key`, ``Cx.`` is ``Cx``; and where all values answer yes or no, ``Y`` is ``Yes``.
    """
    keys = [label_key(value) for value in values]
    keys = [key if key in BLANKS else _ABBREVIATION_POINT.sub("", key) for key in keys]
    if all(key in _ANSWERS or key in BLANKS for key in keys):
        return [_ANSWERS.get(key, key) for key in keys]
    return keys


def level_codes(levels: Sequence[str], values: Sequence[object]) -> list[int | None]:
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


def quoted(text: object) -> str:
    """A user's text in quotes, cut to a length that suits a message."""
    shown = " ".join(str(text).split())
    return f"'{shown}'" if len(shown) <= 60 else f"'{shown[:57]}...'"


def listed(items: Sequence[object], limit: int = 3, total: int | None = None) -> str:
    """``a, b and c``, or ``a, b, c and 12 more``."""
    shown = [str(item) for item in items[:limit]]
    if more := (len(items) if total is None else total) - len(shown):
        shown.append(f"{more:,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def counted(count: SupportsInt, noun: str) -> str:
    """``1 row`` or ``1,200 rows``."""
    return f"{int(count):,} {noun}{'' if int(count) == 1 else 's'}"


def suggestion(name: str, choices: Iterable[str], plural: str) -> str:
    """The nearest of the choices as a question, or else a list of them."""
    by_folded = {fold(choice): choice for choice in choices if choice.strip()}
    if nearest := difflib.get_close_matches(fold(name), list(by_folded)[:5000], n=1):
        return f"Did you mean {quoted(by_folded[nearest[0]])}?"
    shown = [quoted(choice) for choice in list(by_folded.values())[:20]]
    return f"The {plural} are {listed(shown, 20, len(by_folded))}." if shown else "It is empty."
