"""The protocols that a plan compares."""

from collections.abc import Iterable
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
TUBE_SIZES = range(1, 101)
MAX_PROTOCOLS = 2_000
# The likelihood of a wider array takes twice as long with each further row.
_DEFAULT_SIDES = range(4, 11)
# By the number of stages. With three, the search grows with the cube of the largest pool.
_LARGEST_INFORMATIVE = {2: MAX_SIZE, 3: 32}


def candidates(
    protocols: Iterable[Protocol | str] | Protocol | str,
    sizes: Iterable[int] | None,
    largest_known: float,
    *,
    survey: bool,
) -> list[Protocol]:
    """The given protocols, in which a family's name stands for all its sizes.

    By default, a survey chooses from pools of every size up to 100.
    """
    usual = TUBE_SIZES if survey else SIZES if isinf(largest_known) else SIZES + LARGE_SIZES
    chosen = [size for size in usual if size <= largest_known] if sizes is None else sizes
    chosen = [
        whole_number("A pool size", size, 1 if survey else 2, MAX_SUBGROUP_ROWS) for size in chosen
    ]
    sides = [side for side in chosen if sizes is not None or side in _DEFAULT_SIDES]

    def family(item: Protocol | str) -> Iterable[Protocol]:
        match item.strip().lower() if isinstance(item, str) else item:
            case "master":
                return (MasterPool(size) if size > 1 else Individual() for size in chosen)
            case "dorfman":
                return (Dorfman(size) for size in chosen if size > 1)
            case "halving":
                return (Halving(size) for size in chosen if size > 2)
            case "hierarchy":
                # Three stages need the fewest tests when the middle pools hold the square root.
                return (Hierarchy([size, -(-size // isqrt(size))]) for size in chosen if size > 3)
            case "array":
                return map(Array, sides)
            case "array+master":
                return (Array(side, master=True) for side in sides if side**2 <= largest_known)
            case "informative":
                return (
                    Informative(None if sizes is None else min(max(chosen), largest), stages)
                    for stages, largest in _LARGEST_INFORMATIVE.items()
                )
        return [as_protocol(item)]

    found: dict[Protocol, None] = {}
    for item in [protocols] if isinstance(protocols, Protocol | str) else protocols:
        for protocol in family(item):
            found[protocol] = None
            if len(found) > MAX_PROTOCOLS:
                raise InputError(f"Compare at most {MAX_PROTOCOLS:,} protocols. List fewer sizes.")
    return list(found)
