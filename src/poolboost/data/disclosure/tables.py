"""What a published table of counts and rates may show of people."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from poolboost.arrays import Bools, Ints
from poolboost.data.disclosure.counts import enough, too_few

OTHER = "(other)"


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
