"""How many rows a fitted leaf or interaction must rest on."""

from poolboost.arrays import Bools, Floats, Ints
from poolboost.data.disclosure.counts import MIN_ROWS, enough


def smallest_leaf(asked: int) -> int:
    """Smaller branches are cut from a tree, unless the user asked for leaves that small."""
    return min(asked, MIN_ROWS)


def sparse_cells(counts: Floats | Ints, near_down: Floats, near_across: Floats) -> Bools:
    """The cells with so few rows in or near them that an effect would show their results.

    Each ``near`` matrix has a one for every two bins of its axis that an effect blurs together.
    """
    return ~enough(near_down @ counts @ near_across)


def rests_on_few_rows(effect: Floats) -> bool:
    """Whether most of an effect, given row by row, falls on a few of them."""
    squares = effect * effect
    return not enough(squares.sum() ** 2 / max(float(squares @ squares), 1e-300) + 1e-9)
