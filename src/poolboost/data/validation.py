"""Checks of arrays, and those behind `PooledTests`. Each error names the place and the remedy."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from poolboost.arrays import Bools, Floats, Ints
from poolboost.data.limits import MAX_POOL_SIZE, MAX_ROWS, MAX_SUBGROUP_ROWS
from poolboost.data.membership import Membership
from poolboost.errors import InputError
from poolboost.likelihood.graph import offsets

Describe = Callable[[int], str]


def by_position(test: int) -> str:
    return f"test {test}"


def first(mask: Bools) -> int:
    return int(np.argmax(mask))


def one_each(values: Any, count: int, name: str, unit: str) -> NDArray[Any]:
    """A copy of ``values`` as an array of ``count`` items; a single value is repeated."""
    try:
        array = np.array(values)
    except ValueError:
        raise InputError(f"{name} holds lists. Give one value for each {unit}.") from None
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


def probabilities(values: Any, name: str, count: int | None = None) -> Floats:
    """``values`` as a vector of probabilities. Given the ``count`` of rows, one may serve all."""
    vector = numbers(values, name)
    if count is not None:
        vector = one_each(vector, count, name, "row")
    elif vector.ndim != 1 or not vector.size:
        raise InputError(
            f"{name} must hold one value for each specimen, as in np.full(1000, 0.05)."
        )
    if (bad := ~((vector >= 0) & (vector <= 1))).any():
        raise InputError(
            f"{name} must be from 0 to 1 (5% is 0.05), but position {first(bad)} holds "
            f"{vector[first(bad)]:g}."
        )
    return vector


def results_of(values: Any, describe: Describe) -> Bools:
    array = np.asarray(values)
    if array.ndim != 1:
        raise InputError("results must be a list with one result for each test.")
    if array.dtype.kind != "b" and not (known := pd.Series(array).isin([0, 1]).to_numpy()).all():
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


def members_of(lists: Iterable[Iterable[int]]) -> Membership:
    try:
        tests = [list(test) for test in lists]
        rows = np.array([row for test in tests for row in test])
    except (TypeError, ValueError):
        rows = np.empty((0, 0))
    if rows.ndim != 1:
        raise InputError("members must hold a list of rows for each test, as in [[0, 1], [1]].")
    lengths = np.array([len(test) for test in tests], dtype=np.int64)
    return Membership(offsets(lengths), whole_numbers(rows, "members"))


def check_members(members: Membership, n_rows: int, describe: Describe) -> None:
    rows, lengths = members.rows, members.lengths
    if (empty := lengths == 0).any():
        raise InputError(
            f"There are no specimens in {describe(first(empty))}. Leave that test out."
        )
    if (bad := (rows < 0) | (rows >= n_rows)).any():
        raise InputError(
            f"Row {rows[first(bad)]} is named in {describe(members.tests[first(bad)])}, but "
            f"positions run from 0 to {n_rows - 1}. Give row positions, not identifiers."
        )
    rising = rows[1:] > rows[:-1]
    rising[members.starts[1:-1] - 1] = True
    if not rising.all():
        pairs = np.sort(members.tests * n_rows + rows)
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


def repeats_of(values: Any, n_rows: int, members: Membership) -> Ints:
    if values is None:
        return np.broadcast_to(np.int64(1), n_rows)
    repeats = one_each(whole_numbers(values, "repeats"), n_rows, "repeats", "row")
    if (bad := repeats < 1).any():
        raise InputError(f"Row {first(bad)} stands for no pools. Leave it out.")
    rows, lengths = members.rows, members.lengths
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
            f"limit is {MAX_POOL_SIZE:,}. Check the sizes and the pool IDs."
        )
    if (large := subgroup_rows > MAX_SUBGROUP_ROWS).any():
        raise InputError(
            f"Shared tests link {subgroup_rows[first(large)]:,} rows to "
            f"{describe(first(test_subgroups == first(large)))}; the limit is "
            f"{MAX_SUBGROUP_ROWS:,}. If pool numbers restart each day or plate, add that column "
            "to the pool ID."
        )


def clusters_of(values: Any, n_rows: int, members: Membership, describe: Describe) -> NDArray[Any]:
    """A subgroup spans clusters exactly when one of its tests does."""
    clusters = one_each(values, n_rows, "clusters", "row")
    starts, rows = members.starts, members.rows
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
    return clusters


def check_possible(members: Membership, clears: Bools, proves: Bools, describe: Describe) -> None:
    """Some tests clear all their members, and some prove that one of them is positive."""
    if not (clears.any() and proves.any()):
        return
    cleared_by, clearing = np.full(members.rows.max() + 1, -1), clears[members.tests]
    cleared_by[members.rows[clearing]] = members.tests[clearing]
    all_cleared = np.minimum.reduceat(cleared_by[members.rows], members.starts[:-1]) >= 0
    if (impossible := proves & all_cleared).any():
        test, more = first(impossible), impossible.sum() - 1
        raise InputError(
            f"The results are impossible under the stated accuracy: {describe(test)} is positive "
            "with specificity 1, yet each of its members is in a negative test with sensitivity "
            f"1, such as {describe(cleared_by[members.first_rows[test]])}."
            + (f" The same holds for {more:,} more." if more else "")
            + " Correct the results, or state a sensitivity or specificity below 1."
        )
