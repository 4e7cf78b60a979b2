"""Who shares a pool with whom."""

from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from poolboost.arguments import whole_number
from poolboost.arrays import Floats, Ints
from poolboost.data.alignment import aligned
from poolboost.data.limits import MAX_ROWS
from poolboost.errors import InputError
from poolboost.study.arrangement import Arrangement, Layer
from poolboost.study.notation import as_protocol
from poolboost.study.protocols import Array, Protocol

Grouping: TypeAlias = Literal["random", "alike", "different", "arrival"]
GROUPINGS: tuple[Grouping, ...] = ("random", "alike", "different", "arrival")
SORTED_GROUPINGS = ("alike", "different")
Seed: TypeAlias = int | np.random.Generator | None


def assign(
    specimens: int | Any,
    protocol: Protocol | str,
    *,
    grouping: Grouping | None = None,
    by: Any = None,
    batch: Any = None,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """Put specimens into pools for the bench.

    Parameters
    ----------
    specimens : int or DataFrame
        How many there are, or a table with a row for each.
    protocol : Protocol or str
        Such as ``pb.Dorfman(5)`` or ``"array:8x12"``.
    grouping : {"random", "alike", "different", "arrival"}, optional
        Alike fills the pools in order of ``by``; different deals the sorted specimens round the
        pools; arrival keeps the given order. The default is alike if ``by`` is given, else random.
    by : column name or array, optional
        A covariate, or a predicted risk to pool alike on several covariates. Blanks sort last.
    batch : column name, array or int, optional
        Each specimen's arrival batch, or the size of consecutive batches. No pool spans two.
    random_state : int or Generator
        Seeds the random grouping and the breaking of ties.

    Returns
    -------
    DataFrame
        A row for each specimen, in order, with its ``pool`` and any later ``pool_2``, ... to test
        if that is positive. An array adds ``array``, ``array_row``, ``array_column``, ``row_pool``
        and ``column_pool``. Pools are numbered from 1; a specimen in none is tested alone.

    Examples
    --------
    >>> import poolboost as pb
    >>> pb.assign(6, pb.Dorfman(3), by=[41, 19, 35, 22, 18, 50])["pool"].tolist()
    [2, 1, 2, 1, 1, 2]
    """
    protocol = as_protocol(protocol)
    if protocol.block_size == 1:
        raise InputError("Individual testing has no pools to assign. Choose another protocol.")
    n = len(specimens) if hasattr(specimens, "__len__") else specimens
    by, batch = in_one_order(
        specimens, by=named_column(specimens, by), batch=named_column(specimens, batch)
    )
    arrangement = arrange(
        whole_number("The number of specimens", n, 1, MAX_ROWS),
        protocol.block_size,
        grouping or ("random" if by is None else "alike"),
        by,
        batch,
        generator(random_state),
    )
    columns = {}
    if isinstance(protocol, Array):
        row, column = np.divmod(arrangement.position, protocol.columns)
        places = {"array": arrangement.block, "array_row": row, "array_column": column}
        columns = {name: arrangement.by_row(place + 1) for name, place in places.items()}
    columns |= {
        layer.name: pool_numbers(layer, arrangement) for layer in protocol.layers(arrangement)
    }
    return pd.DataFrame(columns, index=index_of(specimens))


def arrange(
    n: int, block_size: int, grouping: str, by: Any, batch: Any, rng: np.random.Generator
) -> Arrangement:
    """Put ``n`` rows in blocks. Each batch fills whole blocks and then at most one short one."""
    if grouping not in GROUPINGS:
        raise InputError(f"The grouping must be one of {', '.join(GROUPINGS)}, not {grouping!r}.")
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
    batch_of_specimen, counts = batches[rows], np.bincount(batches)
    in_batch = np.arange(n) - (np.cumsum(counts) - counts)[batch_of_specimen]
    position = in_batch % block_size
    if grouping == "different":
        # Every block gets its first specimen before any gets a second, as when dealing cards.
        rows[np.lexsort((position, batch_of_specimen))] = rows.copy()
    return Arrangement(
        rows, position, np.minimum(block_size, counts[batch_of_specimen] - in_batch + position)
    )


def pool_numbers(layer: Layer, arrangement: Arrangement) -> Any:
    """Each row's pool in a layer, counted from 1; blank for a row in none."""
    pool = arrangement.by_row(layer.pool)
    return pd.arrays.IntegerArray(pool + 1, pool < 0)


def generator(random_state: Seed) -> np.random.Generator:
    """The random stream that a seed stands for."""
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise InputError(f"The seed must be a whole number from 0, not {random_state!r}.") from None


def index_of(values: Any) -> "pd.Index[Any] | None":
    return values.index if isinstance(values, pd.DataFrame | pd.Series) else None


def in_one_order(specimens: Any, **others: Any) -> list[Any]:
    """The others in the order of the specimens, or else of the first that has an index."""
    indexes = [index_of(values) for values in (specimens, *others.values())]
    index = next((index for index in indexes if index is not None), None)
    return [aligned(values, index, name) for name, values in others.items()]


def named_column(table: Any, values: Any) -> Any:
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
