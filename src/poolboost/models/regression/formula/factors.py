"""One factor of a term, as training fixed it: a number, a curve or a category."""

from dataclasses import dataclass

import numpy as np

from poolboost.arrays import Floats, Ints
from poolboost.data.disclosure.counts import common_values
from poolboost.data.levels import label_key, level_codes
from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.models.regression.formula import expressions
from poolboost.models.regression.formula.curves import Basis, learn_basis
from poolboost.models.regression.formula.expressions import Labels, Tree, Values
from poolboost.models.regression.formula.syntax import Request
from poolboost.models.saving.records import Number
from poolboost.text import as_text, counted, quoted, suggestion

RARE = "(rare)"
"""The level, where there is one, of every value that has none of its own."""
_FEW_LEVELS = 10


@dataclass(frozen=True)
class Factor:
    """A category has ``levels``, the reference first, and each one's share of the training rows.

    Its fields are written to model files as they stand.
    """

    name: str
    tree: Tree
    curve: Basis | None
    levels: tuple[str, ...]
    shares: tuple[Number, ...]

    def names(self, *, every_level: bool) -> list[str]:
        if self.curve is not None:
            return [f"{self.name}[{number + 1}]" for number in range(self.curve.width)]
        if not self.levels:
            return [self.name]
        if every_level:
            return [f"{self.name}[{level}]" for level in self.levels]
        return [f"{self.name}[T.{level}]" for level in self.levels[1:]]

    def columns(self, values: Values, count: int) -> Floats:
        """(rows, columns), with a column for every level of a category and NaN for a blank."""
        if not self.levels:
            x = expressions.numbers(self.tree, values, count)
            return x[:, None] if self.curve is None else self.curve.columns(x)
        labels = _labels(self.tree, values, count)
        unseen, blank = len(self.levels), len(self.levels) + 1
        found = level_codes(self.levels, labels.levels)
        codes = np.array([*(unseen if code is None else code for code in found), blank])
        codes = codes[labels.codes]
        if (new := codes == unseen).any():
            rows, keys = counted(int(new.sum()), "row"), list(map(label_key, self.levels))
            if label_key(RARE) not in keys:
                named = common_values(labels.levels, np.bincount(labels.codes[new]))
                warn(
                    f"Training did not see the value of {quoted(self.name)} in {rows}{named}. "
                    "Such a value gets the average effect of the levels that it saw."
                )
            else:
                warn(f"The value of {quoted(self.name)} counts as {quoted(RARE)} in {rows}.")
                codes[new] = keys.index(label_key(RARE))
        table = np.vstack([np.eye(unseen), self.shares, np.full(unseen, np.nan)])
        return np.asarray(table[codes])


def _labels(tree: Tree, values: Values, count: int) -> Labels:
    if tree[0] == "column" and isinstance(column := values[tree[1]], Labels):
        return column
    return Labels.of(expressions.numbers(tree, values, count))


def learn_factor(request: Request, values: Values, repeats: Ints, *, lenient: bool) -> Factor:
    """Fix a factor's levels, knots and constants from the training rows."""
    count = len(repeats)
    tree = expressions.settled(request.tree, values, repeats, check_levels=not lenient)
    is_category = tree[0] == "column" and isinstance(values[tree[1]], Labels)
    if request.expansion == "C" or (request.expansion is None and is_category):
        return _learn_category(request, tree, _labels(tree, values, count), repeats, lenient)
    if request.expansion is None:
        return Factor(request.name, tree, None, levels=(), shares=())
    x = expressions.numbers(tree, values, count)
    finite = np.isfinite(x)
    # With no finite value the rows are named, as for any other undefined term.
    curve = learn_basis(request, x[finite], repeats[finite]) if finite.any() else None
    return Factor(request.name, tree, curve, levels=(), shares=())


def _learn_category(
    request: Request, tree: Tree, labels: Labels, repeats: Ints, lenient: bool
) -> Factor:
    counts = np.bincount(labels.codes + 1, repeats, len(labels.levels) + 1)[1:]
    used = np.flatnonzero(counts).tolist()
    if not lenient and len(used) > _FEW_LEVELS and np.count_nonzero(counts == 1) > len(used) / 2:
        raise InputError(
            f"{quoted(request.name)} has {len(used):,} different values, most of them in a single "
            "row, so each coefficient would describe one individual. Leave it out if it is an "
            "identifier, or else combine its values."
        )
    stated = request.options.get("levels", [])
    named = [
        request.options.get("reference"),
        *(stated if isinstance(stated, list) else [stated]),
    ]
    leading = [as_text(level) for level in named if level is not None]
    found = level_codes([labels.levels[code] for code in used], leading)
    for level, position in zip(leading, found, strict=True):
        if position is None and not lenient:
            choices = [labels.levels[code] for code in used]
            raise InputError(
                f"In the formula, {quoted(request.name)} names the level {quoted(level)}, which "
                f"no tested row has. {suggestion(level, choices, 'levels')}"
            )
    first = [used[position] for position in found if position is not None]
    order = list(dict.fromkeys([*first, *used]))
    levels = tuple(labels.levels[code] for code in order)
    return Factor(request.name, tree, None, levels, tuple((counts[order] / counts.sum()).tolist()))
