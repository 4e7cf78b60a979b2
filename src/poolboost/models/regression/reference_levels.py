"""Move a default reference level that separation has made useless.

Against a level with no positives every other level's coefficient is infinite, although those levels
can be compared with one another perfectly well. A rare species that sorts first does this.
"""

from dataclasses import replace

import numpy as np

from poolboost.inference.flatness import has_part
from poolboost.inference.solution import Solution
from poolboost.models.regression.formula.parsing import parse
from poolboost.models.regression.training import TrainingRows
from poolboost.text import quoted


def with_usable_references(
    rows: TrainingRows, solution: Solution, formula: str | None
) -> TrainingRows | None:
    """The same model against other reference levels, or None if that would gain no estimate."""
    if not solution.flat.tails.size:
        return None
    design = rows.design
    stated = {each.name for each in parse(formula).factors if each.options} if formula else set()
    factors, notes = list(design.factors), []
    for position, factor in enumerate(design.factors):
        columns = [which for which, term in enumerate(design.terms) if term == (position,)]
        if factor.name in stated or len(factor.levels) != len(columns) + 1:
            continue
        by_level = np.vstack([np.zeros(solution.objective.size), solution.contrasts[columns]])
        comparable = [
            np.count_nonzero(~has_part(by_level - level, solution.flat.tails)) for level in by_level
        ]
        if comparable[0] > 1 or max(comparable) == 1:
            continue
        chosen = int(np.lexsort(np.array([factor.shares, comparable]))[-1])
        order = [chosen, *(level for level in range(len(by_level)) if level != chosen)]
        factors[position] = replace(
            factor,
            levels=tuple(factor.levels[level] for level in order),
            shares=tuple(factor.shares[level] for level in order),
        )
        notes.append(
            f"The reference level of {quoted(factor.name)} is {quoted(factor.levels[chosen])}, "
            f"because no level has a finite estimate against {quoted(factor.levels[0])}."
        )
    if not notes:
        return None
    design = replace(design, factors=tuple(factors))
    inputs, matrix = (
        replace(rows.inputs, design=design),
        design.matrix(rows.values, len(rows.frame), []),
    )
    return replace(rows, inputs=inputs, matrix=matrix, notes=[*rows.notes, *notes])
