"""Which engine takes each subgroup. The engines, and Numba with them, load when first needed."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from poolboost.arrays import Bools, Ints
from poolboost.likelihood.graph import Graph

if TYPE_CHECKING:
    from poolboost.likelihood.blocks import Blocks
    from poolboost.likelihood.propagation import Propagation


class EnginePlan:
    """It rests on the design alone, not on the results."""

    def __init__(self, graph: Graph, sizes: Ints, repeats: Ints) -> None:
        self.graph = graph
        self.sizes = sizes.astype(np.float64) if (sizes != 1).any() else None
        self.repeats = repeats if (repeats != 1).any() else None

    @property
    def nested(self) -> Blocks | None:
        return self._nesting[0]

    @property
    def swept(self) -> Blocks | None:
        return self._overlapping[0]

    @property
    def propagated(self) -> Propagation | None:
        return self._overlapping[1]

    @cached_property
    def _nesting(self) -> tuple[Blocks | None, Bools]:
        from poolboost.likelihood import nested

        return nested.plan(self.graph)

    @cached_property
    def _overlapping(self) -> tuple[Blocks | None, Propagation | None]:
        graph = self.graph
        if len(graph.test_node) == graph.n_subgroups or not (overlaps := self._nesting[1]).any():
            return None, None
        from poolboost.likelihood import propagation, sweep

        swept, too_wide = sweep.plan(graph.part(overlaps))
        left = overlaps.copy()
        left[left] = too_wide
        return swept, propagation.Propagation(graph.part(left)) if left.any() else None

    @cached_property
    def overlapping_rows(self) -> tuple[Ints, Blocks]:
        """The rows of subgroups that do not nest, and blocks that take each of them alone."""
        from poolboost.likelihood import nested

        rows = np.flatnonzero(np.append(self._nesting[1], False)[self.graph.row_subgroup])
        return rows, nested.plan_lone_rows(len(rows))
