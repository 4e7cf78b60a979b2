"""What a page that is passed around may show of the data, and of the command that made it."""

import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import PureWindowsPath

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

_CONDITIONS = ("--where", "--collections-where")
_CELLS = ("--positive", "--negative", "--not-tested", "--blank", "--versus", "--reference")
_ACCURACIES = ("--se", "--sp", "--dilution")
# A slash in these is part of a name.
_NOT_PATHS = ("--covariates", "--categorical", "--monotone", "--random", "--by", "--title")
_QUOTED_LEVEL = re.compile(r"""`[^`]*`|(?P<quote>['"])(?P<level>.*?)(?P=quote)""")


def shown(counts: ArrayLike) -> Bools:
    """Whether a level or a site with so many rows may have its own risk on a page."""
    return np.asarray(np.asarray(counts) >= SHOWN_ROWS)


def quoted_command(command: str, common: Iterable[object] = ()) -> str:
    """The command without its folders, and without cells of the data other than ``common`` ones.

    A value that picks rows may be a record number, and a folder may be named for a person.
    """
    allowed = {label_key(value) for value in common}
    words, option = [], ""
    for word in shlex.split(command):
        if word.startswith("--"):
            option, equals, value = word.partition("=")
            words.append(option + equals + (value and _argument(option, value, allowed)))
            option *= not equals
        else:
            words.append(_argument(option, word, allowed))
            option = ""
    return " ".join(word if _is_plain(word) else shlex.quote(word) for word in words)


def quoted_formula(formula: str, common: Iterable[object] = ()) -> str:
    """The formula without the levels that it names, other than ``common`` ones."""
    allowed = {label_key(value) for value in common}

    def masked(found: re.Match[str]) -> str:
        kept = found["level"] is None or label_key(found["level"]) in allowed
        return found[0] if kept else f"{found['quote']}{HIDDEN}{found['quote']}"

    return _QUOTED_LEVEL.sub(masked, formula)


def _argument(option: str, value: str, allowed: set[str]) -> str:
    def cells(text: str) -> str:
        return text if all(label_key(cell) in allowed for cell in text.split(",")) else HIDDEN

    if option in _CONDITIONS:
        return re.sub(r"(?s)([=<>]+)(.*)", lambda found: found[1] + cells(found[2]), value)
    if option in _CELLS:
        return cells(value)
    if option in _ACCURACIES:
        labels = r"(?s)(^|(?<=[\de]),)(?!(?:pool|individual|\d{1,3})=)([^=]+)="
        return re.sub(labels, lambda found: f"{found[1]}{cells(found[2])}=", value)
    if option == "--formula":
        return quoted_formula(value, allowed)
    # A Windows path takes either kind of slash.
    return value if option in _NOT_PATHS else PureWindowsPath(value).name or value[-1:]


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
