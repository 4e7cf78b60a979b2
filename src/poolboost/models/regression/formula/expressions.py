"""Arithmetic on columns, held as a tree of lists that is walked and never run as code.

A tree is ``["column", name]``, ``["number", value]``, ``["text", value]``, or the name of an
operation followed by its arguments.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from poolboost.arrays import Bools, Floats, Ints
from poolboost.data.covariates import as_levels, as_numbers
from poolboost.data.levels import level_codes
from poolboost.errors import InputError
from poolboost.text import as_text, quoted, suggestion

Tree: TypeAlias = list[Any]

FUNCTIONS: dict[str, Callable[..., Any]] = {
    name: getattr(np, name)
    for name in (
        *("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos", "floor", "ceil"),
        *("minimum", "maximum"),
    )
} | {"ifelse": np.where}
_OPERATORS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "//": np.floor_divide,
    "%": np.mod,
    "**": np.power,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
}
_OPERATIONS = FUNCTIONS | _OPERATORS
_ARITIES = {name: getattr(each, "nin", 3) for name, each in _OPERATIONS.items()}
_LEAVES = ("column", "text", "number")
STANDARDISERS = ("center", "scale")
"""Replaced by plain arithmetic once the training rows are known."""
MAX_DEPTH = 80
_DAYS_PER_YEAR = 365.2425


@dataclass(frozen=True)
class Labels:
    """A category's values. ``codes`` are positions in ``levels``, and -1 for a blank."""

    codes: Ints
    levels: list[str]

    @classmethod
    def of(cls, column: Any) -> "Labels":
        merged = as_levels(column).cat
        return cls(
            np.asarray(merged.codes, np.int64), [as_text(each) for each in merged.categories]
        )

    def __getitem__(self, rows: Bools | Ints) -> "Labels":
        return Labels(self.codes[rows], self.levels)


Values: TypeAlias = Mapping[str, Floats | Labels]


def values_of(columns: pd.DataFrame, kinds: Mapping[str, str]) -> Values:
    """Typed covariates as numbers and labels. A date counts in years."""
    values: dict[str, Floats | Labels] = {}
    for name, kind in kinds.items():
        if kind == "category":
            values[name] = Labels.of(columns[name])
        else:
            plain = as_numbers(columns[name])
            values[name] = 1970 + plain / _DAYS_PER_YEAR if kind == "date" else plain
    return values


def blanks_in(column: Floats | Labels) -> Bools:
    return column.codes < 0 if isinstance(column, Labels) else np.isnan(column)


def depth_of(tree: Tree) -> int:
    return 1 + max((depth_of(part) for part in tree[1:] if isinstance(part, list)), default=0)


def is_tree(tree: Any, unary: Collection[str] = (), depth: int = 0) -> bool:
    """Whether something is a tree that `numbers` can walk, but for any further ``unary`` heads."""
    if not isinstance(tree, list) or len(tree) < 2 or depth > 1.5 * MAX_DEPTH:
        return False
    head, *rest = tree
    if head in _LEAVES:
        return len(rest) == 1 and type(rest[0]) is (float if head == "number" else str)
    known = isinstance(head, str) and len(rest) == _ARITIES.get(head, head in unary)
    return known and all(is_tree(part, unary, depth + 1) for part in rest)


def columns_in(tree: Tree) -> list[str]:
    if tree[0] in _LEAVES:
        return [tree[1]] if tree[0] == "column" else []
    return [name for part in tree[1:] for name in columns_in(part)]


def numbers(tree: Tree, values: Values, count: int) -> Floats:
    """The value of a tree on each row; NaN where it rests on a blank."""
    head, *rest = tree
    if head == "number":
        return np.full(count, rest[0])
    if head == "text":
        raise InputError(f"In the formula, the text {quoted(rest[0])} stands where a number must.")
    if head == "column":
        if isinstance(column := values[rest[0]], Labels):
            raise InputError(
                f"The formula does arithmetic on {quoted(rest[0])}, which is a category. Use it "
                f"alone, or compare it with a level, as in I({rest[0]} == 'yes')."
            )
        return column
    if compared := _compared_category(tree, values):
        _, column, level = compared
        matches = [(code == 0) == (head == "==") for code in level_codes([level], column.levels)]
        return np.asarray(np.array([*matches, np.nan])[column.codes])
    arguments = [numbers(part, values, count) for part in rest]
    with np.errstate(all="ignore"):
        result = np.asarray(_OPERATIONS[head](*arguments), dtype=np.float64)
    return np.where(np.isnan(arguments).any(axis=0), np.nan, result)


def _compared_category(tree: Tree, values: Values) -> tuple[str, Labels, str] | None:
    """The name, the values and the level, if the tree compares a category with a constant."""
    if tree[0] in ("==", "!="):
        for column, level in (tree[1:], tree[:0:-1]):
            labels = values[column[1]] if column[0] == "column" else None
            if isinstance(labels, Labels) and level[0] in ("text", "number"):
                return column[1], labels, as_text(level[1])
    return None


def settled(tree: Tree, values: Values, repeats: Ints, *, check_levels: bool) -> Tree:
    """The tree with the training rows' means and standard deviations written into it."""
    head, *rest = tree
    if head in _LEAVES:
        return tree
    if check_levels and (compared := _compared_category(tree, values)):
        name, column, level = compared
        if 0 not in level_codes([level], column.levels):
            raise InputError(
                f"The formula compares {quoted(name)} with {quoted(level)}, which is none of its "
                f"values. {suggestion(level, column.levels, 'values')}"
            )
    parts = [settled(part, values, repeats, check_levels=check_levels) for part in rest]
    if head not in STANDARDISERS:
        return [head, *parts]
    inner = numbers(parts[0], values, len(repeats))
    inner, repeats = inner[np.isfinite(inner)], repeats[np.isfinite(inner)]
    if repeats.sum() < 2:
        return parts[0]
    mean = float(np.average(inner, weights=repeats))
    spread = float(np.sqrt(repeats @ (inner - mean) ** 2 / (repeats.sum() - 1)))
    centred = ["-", parts[0], ["number", mean]]
    return centred if head == "center" else ["/", centred, ["number", spread or 1.0]]
