"""Fitted trees as plain arrays, which predict without LightGBM."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import astuple, replace
from numpy.typing import NDArray

from poolboost.arrays import Bools, Floats, Ints
from poolboost.data.disclosure.rounding import rounded_thresholds
from poolboost.data.encoding import Feature
from poolboost.likelihood.compiling import kernel
from poolboost.models.ensemble.terms import SavedTerm
from poolboost.models.saving.records import Count, require

LEAF = -1
_ROWS_PER_CHUNK = 1 << 14
_ROWS_PER_BLOCK = 128
# LightGBM parts zero from other numbers at 1e-35, which is nobody's value.
_BESIDE_ZERO = 1e-34


class LevelSplit(Struct, frozen=True):
    """The codes of a category that go left at a node."""

    node: Count
    levels: Annotated[list[Count], Meta(min_length=1)]


class Forest(SavedTerm, frozen=True, tag="forest"):
    """A sum of trees. Each array has one entry per node, and children follow their parent.

    A node sends a row to ``left[node]`` or to the node after that one. It goes left if its
    number is at most ``value[node]``, or if its code is among the node's ``left_levels``, where
    it has those. In a leaf, ``feature`` is -1 and ``value`` is the tree's answer.
    """

    roots: Ints
    feature: Ints
    value: Floats
    left: Ints
    blank_left: Bools
    left_levels: list[LevelSplit]

    @classmethod
    def from_lightgbm(cls, booster: Any, steps: Sequence[float], min_rows: int = 1) -> Self:
        """The first ``len(steps)`` trees, each times its step.

        LightGBM only estimates the size of a leaf from its weight. A branch that turns out to
        hold fewer than ``min_rows`` rows is cut, and its rows follow the other branch.
        """
        trees = booster.dump_model(num_iteration=len(steps))["tree_info"] if len(steps) else []
        nodes: list[dict[str, Any]] = []
        roots = []
        entries: list[tuple[int, float, int, bool]] = []
        left_levels = []
        for tree, step in zip(trees, steps, strict=True):
            position = len(nodes)
            roots.append(position)
            nodes.append(tree["tree_structure"])
            while position < len(nodes):
                node = nodes[position]
                while "left_child" in node and min(map(_count, _children(node))) < min_rows:
                    node = max(_children(node), key=_count)
                if "left_child" not in node:
                    entry = (LEAF, step * node["leaf_value"], 0, False)
                else:
                    threshold = node["threshold"]
                    if node["decision_type"] == "==":
                        levels = [int(code) for code in str(threshold).split("||")]
                        left_levels.append(LevelSplit(position, levels))
                        threshold = 0.0
                    entry = (node["split_feature"], threshold, len(nodes), _blank_goes_left(node))
                    nodes += _children(node)
                entries.append(entry)
                position += 1
        feature, value, left, blank_left = ([entry[i] for entry in entries] for i in range(4))
        return cls(
            np.array(roots, np.int64),
            np.array(feature, np.int64),
            np.array(value, np.float64),
            np.array(left, np.int64),
            np.array(blank_left, np.bool_),
            left_levels,
        )

    @property
    def features(self) -> tuple[int, ...]:
        return tuple(np.unique(self.feature[self.feature != LEAF]).tolist())

    @property
    def n_rounds(self) -> int:
        return len(self.roots)

    def predict(self, matrix: Floats) -> Floats:
        if self.feature.max(initial=LEAF) >= matrix.shape[1]:
            raise ValueError("The matrix has fewer columns than the trees were grown on.")
        total = np.zeros(len(matrix))
        for start in range(0, len(matrix), _ROWS_PER_CHUNK):
            rows = slice(start, start + _ROWS_PER_CHUNK)
            # One memory layout means one compilation.
            chunk = np.require(matrix[rows], np.float64, ["C", "W"])
            _add_trees(chunk, total[rows], *self._walk)
        return total

    @cached_property
    def _walk(self) -> tuple[NDArray[Any], ...]:
        """Arrays in which a leaf leads to itself, so that all rows take the same steps."""
        leaf = self.feature == LEAF
        depth = np.zeros(len(leaf), np.int64)
        for node in np.flatnonzero(~leaf)[::-1].tolist():
            child = self.left[node]
            depth[node] = 1 + max(depth[child], depth[child + 1])
        # A node's table says which codes go right. Its last entry stands for all higher codes.
        table_start, table_last = np.zeros((2, len(leaf)), np.int64)
        tables = [np.zeros(1, np.bool_)]
        filled = 1
        for node, levels in map(astuple, self.left_levels):
            tables.append(np.ones(max(levels) + 2, np.bool_))
            tables[-1][levels] = False
            table_start[node], table_last[node] = filled, max(levels) + 1
            filled += len(tables[-1])
        return (
            self.roots.astype(np.uint32),
            depth[self.roots],
            np.maximum(self.feature, 0).astype(np.uint32),
            np.where(leaf, np.inf, self.value),
            np.where(leaf, np.arange(len(leaf)), self.left).astype(np.uint32),
            ~leaf & ~self.blank_left,
            table_start,
            table_last,
            np.concatenate(tables),
            self.value.copy(),
        )

    def with_round_thresholds(self, matrix: Floats) -> Self:
        """The same trees for the rows of ``matrix``, with no threshold that shows their values."""
        value = self.value.copy()
        for feature in self.features:
            nodes = (self.feature == feature) & (np.abs(value) > _BESIDE_ZERO)
            if nodes.any():
                value[nodes] = rounded_thresholds(value[nodes], matrix[:, feature])
        return replace(self, value=value)

    def scaled(self, factor: float) -> Self:
        return replace(self, value=np.where(self.feature == LEAF, factor, 1.0) * self.value)

    def restored(self, features: Sequence[Feature]) -> Self:
        """The compiled walk checks no bounds, so every index is checked here."""
        feature, left, count = self.feature, self.left, len(self.feature)
        require(len(left) == len(self.blank_left) == len(self.value) == count, "left")
        require(((feature >= LEAF) & (feature < len(features))).all(), "feature")
        splits = np.flatnonzero(feature != LEAF)
        require((left >= 0).all() and (left[splits] > splits).all(), "left")
        reached = np.sort(np.concatenate([self.roots, left[splits], left[splits] + 1]))
        require(np.array_equal(reached, np.arange(count)), "left")
        for split in self.left_levels:
            require(split.node < count and feature[split.node] != LEAF, "node")
            require(max(split.levels) < features[feature[split.node]].n_levels, "levels")
        return self


def _children(node: dict[str, Any]) -> list[dict[str, Any]]:
    return [node["left_child"], node["right_child"]]


def _count(node: dict[str, Any]) -> int:
    return int(node["internal_count" if "left_child" in node else "leaf_count"])


def _blank_goes_left(node: dict[str, Any]) -> bool:
    if node["missing_type"] == "None":
        # Training had no blanks. LightGBM would read one as zero, and the majority is wiser.
        return _count(node["left_child"]) >= _count(node["right_child"])
    return node["decision_type"] == "<=" and bool(node["default_left"])


@kernel
def _add_trees(
    matrix: Floats,
    total: Floats,
    roots: NDArray[np.uint32],
    depths: Ints,
    feature: NDArray[np.uint32],
    threshold: Floats,
    left: NDArray[np.uint32],
    blank_right: Bools,
    table_start: Ints,
    table_last: Ints,
    tables: Bools,
    value: Floats,
) -> None:
    # A block of rows descends together, so that no row waits for its own last step.
    at = np.empty(_ROWS_PER_BLOCK, np.uint32)
    for first in range(0, len(matrix), _ROWS_PER_BLOCK):
        block = matrix[first : first + _ROWS_PER_BLOCK]
        for tree in range(len(roots)):
            for row in range(len(block)):
                at[row] = roots[tree]
            for _ in range(depths[tree]):
                for row in range(len(block)):
                    node = at[row]
                    x = block[row, feature[node]]
                    right = x > threshold[node]
                    if x != x:
                        right = blank_right[node]
                    elif len(tables) > 1 and table_start[node]:
                        code = int(x) if 0 <= x < table_last[node] else table_last[node]
                        right = tables[table_start[node] + code]
                    at[row] = left[node] + right
            for row in range(len(block)):
                total[first + row] += value[at[row]]
