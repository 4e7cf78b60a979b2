"""The protocols that a plan compares."""

from collections.abc import Iterable, Sequence
from math import isinf, isqrt

from poolboost.arguments import whole_number
from poolboost.data.limits import MAX_SUBGROUP_ROWS
from poolboost.errors import InputError
from poolboost.study.informative import MAX_SIZE, Informative
from poolboost.study.notation import as_protocol
from poolboost.study.protocols import (
    Array,
    Dorfman,
    Halving,
    Hierarchy,
    Individual,
    MasterPool,
    Protocol,
)

SIZES = (2, 3, 4, 5, 6, 8, 10, 12, 16, 20)
# Compared by default only if the accuracy is stated for pools so large.
LARGE_SIZES = (25, 30, 40, 50, 64, 80, 100)
FAMILIES = ("master", "dorfman", "hierarchy", "array")
LARGEST_TUBE = 100
MAX_PROTOCOLS = 2_000
# The likelihood of a wider array takes twice as long with each further row.
_WIDEST_DEFAULT_ARRAY = 10
# By the number of stages. With three, the search grows with the cube of the largest pool.
_LARGEST_INFORMATIVE = {2: MAX_SIZE, 3: 32}


def candidates(
    protocols: Iterable[Protocol | str] | Protocol | str | None,
    sizes: Iterable[int] | None,
    largest_known: float,
    usual_families: Sequence[str] = FAMILIES,
) -> list[Protocol]:
    """Individual testing, then the given protocols. A family's name stands for all its sizes."""
    if isinstance(protocols, Protocol | str):
        protocols = [protocols]
    usual = SIZES if isinf(largest_known) else SIZES + LARGE_SIZES
    chosen = [size for size in usual if size <= largest_known] if sizes is None else sizes
    pool_sizes = [whole_number("A pool size", size, 2, MAX_SUBGROUP_ROWS) for size in chosen]
    sides = [side for side in pool_sizes if sizes is not None or 4 <= side <= _WIDEST_DEFAULT_ARRAY]
    found: dict[Protocol, None] = {Individual(): None}
    for item in usual_families if protocols is None else protocols:
        family = _family(item, pool_sizes, sides, largest_known)
        if str(item).strip().lower() == "informative":
            family = (
                Informative(None if sizes is None else min(max(pool_sizes), largest), stages)
                for stages, largest in _LARGEST_INFORMATIVE.items()
            )
        for protocol in family:
            found[protocol] = None
            if len(found) > MAX_PROTOCOLS:
                raise InputError(f"Compare at most {MAX_PROTOCOLS:,} protocols. List fewer sizes.")
    return list(found)


def tubes(
    protocols: Iterable[Protocol | str] | Protocol | str | None,
    sizes: Iterable[int] | None,
    largest_known: float,
) -> list[Protocol]:
    """The protocols that a survey chooses from: by default, pools of every size up to 100."""
    chosen = range(1, int(min(largest_known, LARGEST_TUBE)) + 1) if sizes is None else sizes
    pool_sizes = [whole_number("A pool size", size, 1, MAX_SUBGROUP_ROWS) for size in chosen]
    found: list[Protocol] = []
    for item in [protocols] if isinstance(protocols, Protocol | str) else protocols or ["master"]:
        if str(item).strip().lower() == "master":
            found += [MasterPool(size) if size > 1 else Individual() for size in pool_sizes]
        else:
            found += _family(item, SIZES, SIZES, largest_known)
    if not 0 < len(found) <= MAX_PROTOCOLS:
        raise InputError(f"Compare from 1 to {MAX_PROTOCOLS:,} pool sizes.")
    return found


def _family(
    item: Protocol | str, sizes: Sequence[int], sides: Sequence[int], largest_known: float
) -> Iterable[Protocol]:
    match item.strip().lower() if isinstance(item, str) else item:
        case "master":
            return map(MasterPool, sizes)
        case "dorfman":
            return map(Dorfman, sizes)
        case "halving":
            return (Halving(size) for size in sizes if size > 2)
        case "hierarchy":
            return (Hierarchy([size, _subpool(size)]) for size in sizes if size > 3)
        case "array":
            return map(Array, sides)
        case "array+master":
            return (Array(side, master=True) for side in sides if side**2 <= largest_known)
    return [as_protocol(item)]


def _subpool(size: int) -> int:
    """Three stages need the fewest tests when the middle pools hold about the square root."""
    return -(-size // isqrt(size))
