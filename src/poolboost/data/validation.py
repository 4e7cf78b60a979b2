"""The checks behind `PooledTests`. Each error names the test or row, and the remedy."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from poolboost.arrays import Bools, Floats, Ints
from poolboost.data.limits import MAX_POOL_SIZE, MAX_ROWS, MAX_SUBGROUP_ROWS
from poolboost.errors import InputError

Describe = Callable[[int], str]


def first(mask: Bools) -> int:
    return int(np.argmax(mask))


def one_each(values: Any, count: int, name: str, unit: str) -> NDArray[Any]:
    """A copy of ``values`` as an array of ``count`` items; a single value is repeated."""
    array = np.array(values)
    if array.ndim == 0:
        return np.full(count, array)
    if array.shape != (count,):
        raise InputError(
            f"{name} has shape {array.shape}, but the number of {unit}s is {count:,}. "
            f"Give one value for each {unit}."
        )
    return array


def numbers(values: Any, name: str) -> Floats:
    try:
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers: {error}.") from None


def whole_numbers(values: Any, name: str) -> Ints:
    array = np.asarray(values)
    if array.dtype.kind == "b":
        raise InputError(f"{name} must be whole numbers, not true and false.")
    if array.dtype.kind not in "iu":
        array = numbers(array, name)
        if (bad := ~(np.abs(array) < 2**53) | (array != np.floor(array))).any():
            raise InputError(f"{name} must be whole numbers, but one is {array[bad][0]:g}.")
    return array.astype(np.int64, copy=False)


def results_of(values: Any, describe: Describe) -> Bools:
    array = np.asarray(values)
    if array.ndim != 1:
        raise InputError("results must be a list with one result for each test.")
    known = pd.Series(array).isin([0, 1]).to_numpy() if array.dtype.kind != "b" else None
    if known is not None and not known.all():
        at = first(~known)
        raise InputError(
            f"The result of {describe(at)} is {array.tolist()[at]!r}, which is neither positive "
            "nor negative. Write 1 or 0, and leave out tests without a result."
        )
    return array.astype(np.bool_)


def check_informative(
    sensitivity: Floats, specificity: Floats, dilution: float, describe: Describe
) -> None:
    if (bad := sensitivity + specificity <= 1).any():
        at = first(bad)
        diluted = ", and that `dilution=` is the share lost, not kept" if dilution > 0 else ""
        raise InputError(
            f"The sensitivity ({sensitivity[at]:g}) and specificity ({specificity[at]:g}) of "
            f"{describe(at)} add up to 1 or less, which is no better than chance. Check that they "
            f"are not the error rates{diluted}."
        )


def row_count(n_rows: int | None, rows: Ints, *per_row: Any) -> int:
    if n_rows is None:
        lengths = [len(values) for values in per_row if np.ndim(values) == 1]
        n_rows = lengths[0] if lengths else int(rows.max(initial=-1)) + 1
    if not isinstance(n_rows, int | np.integer) or not 0 <= n_rows <= MAX_ROWS:
        raise InputError(
            f"The number of rows is {n_rows!r}, but it must be a whole number of at most "
            f"{MAX_ROWS:,}. Members are row positions from 0, not identifiers."
        )
    return int(n_rows)


def check_members(starts: Ints, rows: Ints, n_rows: int, describe: Describe) -> None:
    lengths = np.diff(starts)
    if (empty := lengths == 0).any():
        raise InputError(f"There is nobody in {describe(first(empty))}. Leave that test out.")
    if len(rows) and (rows.min() < 0 or rows.max() >= n_rows):
        at = first((rows < 0) | (rows >= n_rows))
        test = int(np.searchsorted(starts, at, side="right")) - 1
        raise InputError(
            f"Row {rows[at]} is named in {describe(test)}, but positions run from 0 to "
            f"{n_rows - 1}. Give row positions, not identifiers."
        )
    rising = rows[1:] > rows[:-1]
    rising[starts[1:-1] - 1] = True
    if not rising.all():
        pairs = np.sort(np.repeat(np.arange(len(lengths)), lengths) * n_rows + rows)
        if (twice := pairs[1:] == pairs[:-1]).any():
            test, row = divmod(int(pairs[first(twice)]), n_rows)
            raise InputError(f"Row {row} is named twice in {describe(test)}. Name it once.")


def sizes_of(values: Any, n_rows: int) -> Ints:
    if values is None:
        return np.broadcast_to(np.int64(1), n_rows)
    sizes = one_each(whole_numbers(values, "sizes"), n_rows, "sizes", "row")
    if (bad := (sizes < 1) | (sizes > MAX_POOL_SIZE)).any():
        raise InputError(
            f"The size of row {first(bad)} is {sizes[first(bad)]:,}, but a row stands for 1 to "
            f"{MAX_POOL_SIZE:,} specimens. Correct it or leave the row out."
        )
    return sizes


def repeats_of(values: Any, n_rows: int, starts: Ints, rows: Ints) -> Ints:
    if values is None:
        return np.broadcast_to(np.int64(1), n_rows)
    repeats = one_each(whole_numbers(values, "repeats"), n_rows, "repeats", "row")
    if (bad := repeats < 1).any():
        raise InputError(f"Row {first(bad)} stands for no pools. Leave it out.")
    lengths = np.diff(starts)
    if (shared := (repeats[rows] > 1) & (lengths > 1).repeat(lengths)).any():
        raise InputError(
            f"Row {rows[first(shared)]} stands for several pools, so it cannot be in a test with "
            "other rows. Give each of its pools a row."
        )
    return repeats


def check_limits(
    pool_sizes: Ints, subgroup_rows: Ints, test_subgroups: Ints, describe: Describe
) -> None:
    if (large := pool_sizes > MAX_POOL_SIZE).any():
        raise InputError(
            f"There are {pool_sizes[first(large)]:,} specimens in {describe(first(large))}; the "
            f"limit is {MAX_POOL_SIZE:,}. Check the sizes and the pool key."
        )
    if (large := subgroup_rows > MAX_SUBGROUP_ROWS).any():
        raise InputError(
            f"Shared tests link {subgroup_rows[first(large)]:,} rows to "
            f"{describe(first(test_subgroups == first(large)))}; the limit is "
            f"{MAX_SUBGROUP_ROWS:,}. If pool numbers restart each day or plate, add that column "
            "to the key."
        )


def check_clusters(clusters: NDArray[Any], starts: Ints, rows: Ints, describe: Describe) -> None:
    """A subgroup spans clusters exactly when one of its tests does."""
    codes = pd.factorize(clusters)[0][rows]
    lowest = np.minimum.reduceat(codes, starts[:-1])
    if (blank := lowest < 0).any():
        raise InputError(
            f"A member of {describe(first(blank))} has a blank cluster. Give every tested row one."
        )
    if (mixed := lowest != np.maximum.reduceat(codes, starts[:-1])).any():
        test = first(mixed)
        labels = pd.unique(clusters[rows[starts[test] : starts[test + 1]]]).tolist()
        raise InputError(
            f"The members of {describe(test)} come from more than one cluster ({labels[0]!r} and "
            f"{labels[1]!r}). Rows tested together must share a cluster: choose a wider one."
        )


def check_possible(
    starts: Ints, rows: Ints, n_rows: int, clears: Bools, proves: Bools, describe: Describe
) -> None:
    """Some tests clear all their members, and some prove that one of them is positive."""
    if not (clears.any() and proves.any()):
        return
    test_of = np.repeat(np.arange(len(clears)), np.diff(starts))
    cleared_by = np.full(n_rows, -1)
    clearing = clears[test_of]
    cleared_by[rows[clearing]] = test_of[clearing]
    impossible = proves & (np.minimum.reduceat(cleared_by[rows], starts[:-1]) >= 0)
    if impossible.any():
        test = first(impossible)
        more = int(impossible.sum()) - 1
        raise InputError(
            f"The results are impossible under the stated accuracy: {describe(test)} is positive "
            "with specificity 1, yet each of its members is in a negative test with sensitivity "
            f"1, such as {describe(int(cleared_by[rows[starts[test]]]))}."
            + (f" The same holds for {more:,} more." if more else "")
            + " Correct the results, or state a sensitivity or specificity below 1."
        )
