"""Levels and cells so small that their coefficient would give away those people's results."""

import numpy as np

from poolboost.arrays import Floats, Ints
from poolboost.data.disclosure.counts import MIN_ROWS
from poolboost.errors import InputError
from poolboost.models.regression.formula.design import Design
from poolboost.models.regression.formula.expressions import Labels, Values
from poolboost.models.regression.formula.factors import RARE, Factor
from poolboost.text import as_text, counted, listed, quoted


def merged(values: Values, sizes: Ints, notes: list[str]) -> Values:
    """The values to learn levels from: rare ones as one level, or blank if still too few."""
    result = dict(values)
    for name, column in values.items():
        if not isinstance(column, Labels):
            continue
        specimens = np.bincount(column.codes, sizes, len(column.levels))
        rare = (specimens > 0) & (specimens < MIN_ROWS)
        if rare.any():
            enough = specimens[rare].sum() >= MIN_ROWS
            codes = np.where(rare[column.codes], len(rare) if enough else -1, column.codes)
            result[name] = Labels(codes, [*column.levels, RARE])
            fate = f"merged as {quoted(RARE)}" if enough else "given the average effect"
            notes.append(
                f"In {quoted(name)}, {counted(int(rare.sum()), 'level')} with fewer than "
                f"{MIN_ROWS} specimens: {fate}."
            )
    return result


def small_cells(design: Design, values: Values, sizes: Ints) -> list[str]:
    """The levels, and the cells of interactions, that hold some but too few specimens."""
    parts = [_parts(factor, values, len(sizes)) for factor in design.factors]
    found = []
    for term in dict.fromkeys(design.terms):
        split = [part for position in term if (part := parts[position]) is not None]
        if not split:
            continue
        codes, shape = np.array([code for code, _ in split]), [len(names) for _, names in split]
        known = (codes >= 0).all(axis=0)
        specimens = np.bincount(np.ravel_multi_index(tuple(codes[:, known]), shape), sizes[known])
        for cell in np.flatnonzero((specimens > 0) & (specimens < MIN_ROWS)):
            levels = zip(split, np.unravel_index(cell, shape), strict=True)
            found.append(quoted(", ".join(names[level] for (_, names), level in levels)))
    return list(dict.fromkeys(found))


def _parts(factor: Factor, values: Values, count: int) -> tuple[Ints, list[str]] | None:
    """Each row's level and the levels' names, for a category or a number with two values."""
    if factor.curve is not None:
        return None
    columns: Floats = factor.columns(values, count, [])
    if factor.levels:
        codes = np.where(columns.max(axis=1) == 1, columns.argmax(axis=1), -1)
        return codes, [f"{factor.name} = {level}" for level in factor.levels]
    x = columns[:, 0]
    low, high = float(x.min()), float(x.max())
    if ((x != low) & (x != high)).any():
        return None
    return (x > low).astype(np.int64), [f"{factor.name} = {as_text(end)}" for end in (low, high)]


def require_none(cells: list[str]) -> None:
    if cells:
        raise InputError(
            f"Fewer than {MIN_ROWS} specimens have {listed(cells)}, so a saved model or report "
            "would give away their results. Merge a category's rare levels with --rare merge "
            "(rare='merge' in Python), or simplify the term. The fit can still be printed "
            "without saving it."
        )
