"""What a page that is passed around may show of the data, and of the command that made it."""

import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from poolboost.arrays import Bools, Ints
from poolboost.data.disclosure.counts import MIN_ROWS, enough, too_few
from poolboost.data.levels import label_key

SHOWN_ROWS = 2 * MIN_ROWS
"""A risk from fewer rows than this is too unsure to show, besides being close to their results."""
HIDDEN = "\N{HORIZONTAL ELLIPSIS}"
OTHER = "(other)"

_ASSAY_LABEL = re.compile(r"(?s)(^|(?<=[\de]),)(?!(?:pool|individual|\d{1,3})=)([^=]+)=")
_EQUALITY = re.compile(r"(`[^`]*`|[\w.]*)(\)* *(?:==|!=|%in%) *)(`[^`]*`|c\([^)]*\)|[(-]*[\w.]+)")
_NUMBER = re.compile(r"""(?<![\w.'"])-?\d[\d.]*(?![\w'"])""")
_QUOTED_LEVEL = re.compile(r"""`[^`]*`|(?P<quote>['"])(?P<level>.*?)(?P=quote)""")


def shown(counts: ArrayLike) -> Bools:
    """Whether a level or a site with so many rows may have its own risk on a page."""
    return np.asarray(np.asarray(counts) >= SHOWN_ROWS)


def common_levels(X: pd.DataFrame, assays: Any = None) -> list[object]:
    """The levels, and the labels of assays, that so many rows have that a page may quote them.

    A number that many rows share comes with its column, as ``age=34``: 34 may also be an id.
    """
    common: list[object] = [] if assays is None else _shared_by_many(pd.Series(assays))
    for name, column in X.items():
        values = _shared_by_many(column)
        common += values if column.dtype == "category" else []
        common += [f"{name}={label_key(value)}" for value in values]
    return common


def _shared_by_many(column: "pd.Series[Any]") -> list[object]:
    counts = column.value_counts()
    return list(counts.index[enough(counts)])


def shareable_command(words: Iterable[tuple[str, str]], common: Iterable[object] = ()) -> str:
    """A command without its folders, and without cells of the data other than ``common`` ones.

    Each word comes with what is sensitive in it. A value that picks rows may be a record number,
    and a folder may be named for a person.
    """
    allowed = {label_key(value) for value in common}
    masked = (_masked(text, sensitive, allowed) for text, sensitive in words)
    return " ".join(word if _is_plain(word) else shlex.quote(word) for word in masked)


def quoted_formula(formula: str, common: Iterable[object] = ()) -> str:
    """The formula without the levels and numbers that pick rows, other than ``common`` ones."""
    allowed = {label_key(value) for value in common}

    def level(found: re.Match[str]) -> str:
        kept = found["level"] is None or label_key(found["level"]) in allowed
        return found[0] if kept else f"{found['quote']}{HIDDEN}{found['quote']}"

    def numbers(side: str, column: str) -> str:
        def number(found: re.Match[str]) -> str:
            key = label_key(f"{column.strip('`')}={label_key(found[0])}")
            return found[0] if key in allowed else HIDDEN

        return side if side.startswith("`") else _NUMBER.sub(number, side)

    def equality(found: re.Match[str]) -> str:
        left, sign, right = found.groups()
        return numbers(left, right) + sign + numbers(right, left)

    return _EQUALITY.sub(equality, _QUOTED_LEVEL.sub(level, formula))


def _masked(word: str, sensitive: str, allowed: set[str]) -> str:
    def cells(text: str) -> str:
        return text if all(label_key(cell) in allowed for cell in text.split(",")) else HIDDEN

    match sensitive:
        case "path":  # A Windows path takes either kind of slash.
            return PureWindowsPath(word).name or word[-1:]
        case "cells":
            return cells(word)
        case "condition":
            return re.sub(r"(?s)([=<>]+)(.*)", lambda found: found[1] + cells(found[2]), word)
        case "accuracy":
            return _ASSAY_LABEL.sub(lambda found: f"{found[1]}{cells(found[2])}=", word)
        case "formula":
            return quoted_formula(word, allowed)
    return word


def _is_plain(word: str) -> bool:
    bare = word.replace(HIDDEN, "x")
    return shlex.quote(bare) == bare


def with_rare_labels_merged(labels: "pd.Series") -> "pd.Series":
    """A category in which the levels that few rows have, which may be names, share one."""
    counts = labels.value_counts(sort=False)
    if not (rare := too_few(counts)).any():
        return labels
    return labels.cat.set_categories([*counts.index[~rare].drop(OTHER, "ignore"), OTHER]).fillna(
        OTHER
    )


def withheld(counts: Ints, sums: Sequence[Ints]) -> Bools:
    """The cells to leave blank: those with few people, and any that would reveal them.

    Each of ``sums`` gives every cell a code, shared by a total and its parts. Where the hidden
    cells of one code are a single cell, or hold few people together, subtraction would give them
    away, so its next smallest cell is hidden too.
    """
    hidden = too_few(counts)
    while True:
        before = hidden.sum()
        for codes in sums:
            n_hidden, people = np.bincount(codes, hidden), np.bincount(codes, hidden * counts)
            exposed = (n_hidden > 0) & ((n_hidden == 1) | ~enough(people))
            shown = np.flatnonzero(exposed[codes] & ~hidden & (counts > 0))
            shown = shown[np.argsort(counts[shown], kind="stable")]
            hidden[shown[np.unique(codes[shown], return_index=True)[1]]] = True
        if hidden.sum() == before:
            return hidden
