"""`assign`: specimens into pools for the bench, and the columns of the sheet that holds them."""

from typing import Any

import numpy as np
import pandas as pd

from poolboost.arguments import Seed, generator, whole_number
from poolboost.assay.grammar import Rate
from poolboost.data.frames import index_of
from poolboost.data.limits import MAX_ROWS
from poolboost.data.validation import probabilities
from poolboost.errors import InputError
from poolboost.study.accuracy import Assay
from poolboost.study.grouping import arrange, column_or_values, in_one_order
from poolboost.study.protocols import Array, Protocol

ARRAY_PLACES = ("array", "array_row", "array_column")


def assign(
    specimens: int | Any,
    protocol: Protocol | str,
    *,
    grouping: str | None = None,
    by: Any = None,
    batch: Any = None,
    risk: Any = None,
    sensitivity: Rate = 1.0,
    specificity: Rate = 1.0,
    dilution: Any = None,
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
    risk : column name or array, optional
        Each specimen's chance of being positive. It stands in for ``by``, and sizes the pools of
        ``pb.Informative()``.
    sensitivity, specificity, dilution : optional
        As in :func:`poolboost.simulate`, for sizing informative pools. The default is a perfect
        assay.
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
    assay = Assay(protocol, sensitivity, specificity, dilution)
    protocol = assay.protocol
    if protocol.block_size == 1:
        raise InputError("Individual testing has no pools to assign. Choose another protocol.")
    n = len(specimens) if hasattr(specimens, "__len__") else specimens
    named = {"by": by, "batch": batch, "risk": risk}
    by, batch, risk = in_one_order(
        specimens, **{name: column_or_values(specimens, values) for name, values in named.items()}
    )
    if protocol.needs_risks and by is not None and risk is not None:
        raise InputError("Informative pools are sorted by the risk. Leave out `by=`.")
    arrangement = arrange(
        whole_number("The number of specimens", n, 1, MAX_ROWS),
        assay,
        generator(random_state),
        grouping=grouping,
        by=by if by is not None or risk is None else probabilities(risk, "The risk"),
        batch=batch,
    )
    columns = {}
    if isinstance(protocol, Array):
        row, column = np.divmod(arrangement.position, protocol.columns)
        places = zip(ARRAY_PLACES, (arrangement.block, row, column), strict=True)
        columns = {name: arrangement.by_row(place + 1) for name, place in places}
    for layer in protocol.layers(arrangement):
        columns[layer.name] = arrangement.pool_numbers(layer)
    return pd.DataFrame(columns, index=index_of(specimens))
