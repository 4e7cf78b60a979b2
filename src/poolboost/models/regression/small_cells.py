"""Find the levels, cells and terms of a model that too few specimens decide."""

import numpy as np

from poolboost.arrays import Floats, Ints
from poolboost.data.disclosure import terms
from poolboost.data.disclosure.counts import enough, too_few
from poolboost.data.pooled_tests import PooledTests
from poolboost.feedback import quietly
from poolboost.inference.scaling import Scaling
from poolboost.models.regression.formula.design import Design
from poolboost.models.regression.formula.expressions import Labels, Values
from poolboost.models.regression.formula.factors import RARE, Factor
from poolboost.text import as_text, counted, quoted


def with_rare_levels_merged(values: Values, tests: PooledTests, notes: list[str]) -> Values:
    """The values to learn levels from: rare ones as one level, or blank if still too few."""
    result = dict(values)
    for name, column in values.items():
        if not isinstance(column, Labels):
            continue
        specimens = np.bincount(column.codes, tests.specimens, len(column.levels))
        rare = too_few(specimens)
        if rare.any():
            is_level = enough(specimens[rare].sum())
            codes = np.where(rare[column.codes], len(rare) if is_level else -1, column.codes)
            result[name] = Labels(codes, [*column.levels, RARE])
            fate = f"merged as {quoted(RARE)}" if is_level else "given the average effect"
            notes.append(
                f"In {quoted(name)}, {counted(int(rare.sum()), 'level')} with "
                f"{terms.TOO_FEW}: {fate}."
            )
    return result


def disclosure_in(
    design: Design, values: Values, tests: PooledTests, columns: Floats, scaling: Scaling
) -> str | None:
    """Why the model would give results away, if it would. ``columns`` are the scaled matrix."""
    specimens = tests.specimens
    if cells := _small_cells(design, values, specimens):
        return terms.refuse_small_cells(cells)
    narrow = terms.narrow_combinations(columns, specimens)
    if not len(narrow):
        return None
    spreads = np.linalg.norm(np.linalg.inv(scaling.rotation), axis=0)
    parts = np.abs(narrow @ scaling.rotation.T) * spreads
    parts[:, : design.intercept and len(spreads) > 1] = 0
    involved = np.flatnonzero((parts >= 0.5 * parts.max(axis=1, keepdims=True)).any(axis=0))
    names = dict.fromkeys(quoted(design.term_name(design.terms[column])) for column in involved)
    return terms.refuse_narrow_terms(list(names))


def _small_cells(design: Design, values: Values, sizes: Ints) -> list[str]:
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
        for cell in np.flatnonzero(too_few(specimens)):
            levels = zip(split, np.unravel_index(cell, shape), strict=True)
            found.append(quoted(", ".join(names[level] for (_, names), level in levels)))
    return list(dict.fromkeys(found))


def _parts(factor: Factor, values: Values, count: int) -> tuple[Ints, list[str]] | None:
    """Each row's level and the levels' names, for a category or a number with two values."""
    if factor.curve is not None:
        return None
    with quietly():
        columns = factor.columns(values, count)
    if factor.levels:
        codes = np.where(columns.max(axis=1) == 1, columns.argmax(axis=1), -1)
        return codes, [f"{factor.name} = {level}" for level in factor.levels]
    x = columns[:, 0]
    low, high = float(x.min()), float(x.max())
    if ((x != low) & (x != high)).any():
        return None
    return (x > low).astype(np.int64), [f"{factor.name} = {as_text(end)}" for end in (low, high)]
