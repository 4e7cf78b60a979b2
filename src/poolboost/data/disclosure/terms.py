"""Terms of a model that so few specimens decide that their values are those results."""

import numpy as np

from poolboost.arrays import Bools, Floats, Ints
from poolboost.data.disclosure.counts import MIN_ROWS, enough, too_few
from poolboost.text import listed

_DECISIVE = 0.95
"""The share of a combination's sum of squares at which the other rows no longer hide a few."""
_MOST = MIN_ROWS - 1
TOO_FEW = f"fewer than {MIN_ROWS} specimens"


def shared_rank(count: int) -> int:
    """How far in from each end of ``count`` sorted values a saved bound must lie."""
    return min(_MOST, count // 4)


def narrow_combinations(columns: Floats, specimens: Ints) -> Floats:
    """Combinations of the columns, one per row of the result, that vary in too few specimens.

    The fit can move those specimens' risks and nobody else's, so it reproduces their results. This
    covers a number that is constant but for a few, a piece of a spline, a slope within a level and
    two columns that nearly agree. Such specimens share a leverage of one, so one of them has at
    least a quarter, and the others are the rows that move most with it.
    """
    light = np.flatnonzero(too_few(specimens))
    if not len(light):
        return np.empty((0, columns.shape[1]))
    weighted = columns if (specimens == 1).all() else columns * np.sqrt(specimens)[:, None]
    whiten = np.linalg.inv(np.linalg.cholesky(weighted.T @ weighted)).T
    rows = (weighted if len(light) == len(specimens) else weighted[light]) @ whiten
    counts, found = specimens[light], []
    for row in rows[np.einsum("ij,ij->i", rows, rows) >= _DECISIVE / _MOST]:
        closest = np.argsort(-np.abs(rows @ row) / np.sqrt(counts))[:_MOST]
        _, lengths, axes = np.linalg.svd(rows[closest[~enough(np.cumsum(counts[closest]))]], False)
        if lengths[0] ** 2 >= _DECISIVE:
            found.append(whiten @ axes[0])
    return np.reshape(found, (-1, columns.shape[1]))


def refuse_small_cells(cells: list[str]) -> str:
    return _refusal(
        f"have {listed(cells)}",
        "Merge a category's rare levels with `rare='merge'`, or simplify the term",
    )


def refuse_narrow_terms(terms: list[str]) -> str:
    return _refusal(
        f"decide the effect of {listed(terms)}",
        "Leave the term out, use fewer knots, or cap extreme values, as in minimum(x, 10)",
    )


def _refusal(cause: str, remedy: str) -> str:
    return (
        f"{TOO_FEW.capitalize()} {cause}, so a saved model or report would give away their "
        f"results. {remedy}. The fit can still be printed without saving it."
    )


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
