"""Who shares a pool with whom."""

from typing import Any

import numpy as np
import pandas as pd

from poolboost.arguments import check_choice, whole_number
from poolboost.arrays import Floats, Ints
from poolboost.data.frames import aligned, row_labels
from poolboost.data.limits import MAX_ROWS
from poolboost.data.validation import probabilities
from poolboost.errors import InputError
from poolboost.study.accuracy import Assay
from poolboost.study.arrangement import Arrangement
from poolboost.study.protocols import Protocol

GROUPINGS = ("random", "alike", "different", "arrival")
SORTED_GROUPINGS = ("alike", "different")


def fill_order(grouping: str | None, protocol: Protocol, has_key: bool) -> str:
    """The grouping that was asked for; else alike if there is something to sort on, or random."""
    grouping = grouping or ("alike" if has_key or protocol.needs_risks else "random")
    check_choice("The grouping", grouping, GROUPINGS)
    return grouping


def arrange(
    n: int,
    assay: Assay,
    rng: np.random.Generator,
    *,
    grouping: str | None = None,
    by: Any = None,
    batch: Any = None,
    risk: Floats | None = None,
) -> Arrangement:
    """Put ``n`` rows in the blocks of the assay's protocol. ``risk`` stands in for ``by``."""
    protocol = assay.protocol
    grouping = fill_order(grouping, protocol, by is not None)
    by = risk if by is None else by
    if protocol.needs_risks:
        if by is None or grouping != "alike":
            raise InputError(
                "Informative pools are sorted and sized by each specimen's risk. "
                + ("Give `risk=` or `model=`." if by is None else "Leave out `grouping=`.")
            )
        by = probabilities(by, "The risk that informative pools are sorted by")
    rows = np.arange(n) if grouping == "arrival" else rng.permutation(n)
    if grouping in SORTED_GROUPINGS:
        if by is None:
            raise InputError(
                f"Grouping {grouping!r} sorts the specimens: say by what, a covariate or a "
                "predicted risk, with `by=`."
            )
        rows = rows[np.argsort(sort_key(by, n)[rows], kind="stable")]
    batches = _batch_numbers(batch, n)
    rows = rows[np.argsort(batches[rows], kind="stable")]
    batches = batches[rows]
    blocks = protocol.arranged(rows, batches, by[rows] if protocol.needs_risks else None, assay)
    if grouping == "different":
        # Every block gets its first specimen before any gets a second, as when dealing cards.
        blocks.rows[np.lexsort((blocks.position, batches))] = rows.copy()
    return blocks


def in_one_order(specimens: Any, **others: Any) -> list[Any]:
    """The others in the order of the specimens, or else of the first that has an index."""
    indexes = [row_labels(values) for values in (specimens, *others.values())]
    index = next((index for index in indexes if index is not None), None)
    return [aligned(values, index, name) for name, values in others.items()]


def column_or_values(table: Any, values: Any) -> Any:
    """The table's column if ``values`` is a name, else the values themselves."""
    if not isinstance(values, str):
        return values
    if values not in getattr(table, "columns", ()):
        raise InputError(f"There is no column {values!r} among the specimens' columns.")
    return table[values]


def _one_per_specimen(values: Any, n: int, name: str) -> "pd.Series[Any]":
    if np.shape(values) != (n,):
        raise InputError(f"{name} must hold one value for each of the {n:,} specimens.")
    return pd.Series(values)


def sort_key(by: Any, n: int) -> Floats:
    """Numbers in the order of ``by``, which may hold dates or labels. Blanks come last."""
    values = _one_per_specimen(by, n, "`by=`")
    if pd.api.types.is_numeric_dtype(values):
        return values.to_numpy(np.float64, na_value=np.inf)
    codes = pd.factorize(values, sort=True)[0]
    return np.where(codes < 0, np.inf, codes)


def _batch_numbers(batch: Any, n: int) -> Ints:
    if batch is None:
        return np.zeros(n, np.int64)
    if np.ndim(batch) == 0:
        return np.arange(n) // whole_number("The batch size", batch, 1, MAX_ROWS)
    codes = pd.factorize(_one_per_specimen(batch, n, "`batch=`"))[0]
    if (codes < 0).any():
        raise InputError(f"The batch is blank at position {codes.argmin()}. Give every one.")
    return codes.astype(np.int64)
