"""Informative pooling: the pool sizes that need the fewest tests for the risks at hand.

Once specimens are sorted by risk, the best split into consecutive pools is a shortest path.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from poolboost.arguments import whole_number
from poolboost.arrays import Floats, Ints
from poolboost.assay.accuracy import chance_positive
from poolboost.feedback import progress
from poolboost.study.arrangement import Arrangement, Layer
from poolboost.study.protocols import SAFE_SHARE, Protocol, first_pools, subpools

if TYPE_CHECKING:
    from poolboost.study.accuracy import Assay

MAX_SIZE = 100
USUAL_LARGEST = 20
NEVER_POOLED_ABOVE = 0.5
"""Even beside a specimen without risk, such a one saves tests only when the assay misses it."""
_RUN = 1024
"""Pools whose splits are compared at once: few enough to stay in the processor's cache."""


@dataclass(frozen=True)
class Informative(Protocol):
    """Pool by risk, in the sizes that need the fewest tests. The riskiest are tested alone.

    Parameters
    ----------
    size : int, optional
        The largest pool. By default 20, or less if dilution would leave larger pools finding
        under 90% of what individual testing finds.
    stages : {2, 3}
        With three, a positive pool is split into smaller ones before specimens are tested alone.

    Examples
    --------
    >>> import poolboost as pb
    >>> pb.assign(6, pb.Informative(), by=[0.01, 0.6, 0.02, 0.01, 0.2, 0.1])["pool"].tolist()
    [1, <NA>, 1, 1, <NA>, 1]
    """

    size: int | None = None
    stages: int = 2
    needs_risks = True

    def __post_init__(self) -> None:
        super().__post_init__()
        whole_number("The largest informative pool", self.block_size, 2, MAX_SIZE)
        whole_number("The number of stages of informative pooling", self.stages, 2, 3)

    @property
    def block_size(self) -> int:
        return MAX_SIZE if self.size is None else self.size

    @property
    def _form(self) -> str:
        return f":{self.size}" * bool(self.size) + "+stages:3" * (self.stages == 3)

    def sized_for(self, assay: "Assay") -> Self:
        if self.size is not None:
            return self
        sizes = np.arange(2, max(int(min(assay.largest_known_size, USUAL_LARGEST)), 2) + 1)
        found = np.prod([assay.at(stage, sizes)[0] for stage in range(1, self.stages)], axis=0)
        # If even pairs fall short, smaller pools are no cure, and only further loss is limited.
        floor = SAFE_SHARE * (1 if found[0] >= SAFE_SHARE else found[0])
        return replace(self, size=int(sizes[np.minimum.accumulate(found) >= floor - 1e-12][-1]))

    def arranged(self, rows: Ints, batch: Ints, risk: Floats | None, assay: "Assay") -> Arrangement:
        assert risk is not None
        costs, n = _ExpectedTests(risk, assay), len(rows)
        table = np.full((n, min(self.block_size, n)), np.inf)
        table[:, 0] = costs.alone(np.arange(n), 1)
        with progress("Pool sizes", table.shape[1] - 1) as advance:
            for size in range(2, table.shape[1] + 1):
                one_batch = batch[: n - size + 1] == batch[size - 1 :]
                starts = np.flatnonzero(one_batch & (risk[size - 1 :] <= NEVER_POOLED_ABOVE))
                table[starts, size - 1] = costs.of_pools(size)[starts]
                advance()
        blocks = Arrangement.of_sizes(rows, _shortest_path(table))
        if self.stages == 2:
            return blocks
        opens = np.asarray(blocks.position == 0)
        for size in np.unique(blocks.block_sizes[blocks.block_sizes > 1]):
            starts = np.flatnonzero((blocks.position == 0) & (blocks.block_sizes == size))
            last_part, end = costs.last_parts(starts, size), np.full(len(starts), size)
            while end.any():
                end -= last_part[end, np.arange(len(starts))]
                opens[starts + end] = True
        parts = Arrangement.of_sizes(rows, np.diff(np.flatnonzero(opens), append=n))
        return replace(blocks, parts=parts)

    def layers(self, arrangement: Arrangement) -> list[Layer]:
        layers, parts = [first_pools(arrangement)], arrangement.parts
        if self.stages == 3:
            # Without the risks there is no best split, and a pool's members are tested alone.
            parts = parts or arrangement
            layers.append(subpools(2, parts.position, parts.block_sizes, arrangement.block_sizes))
        return layers


class _ExpectedTests:
    """The expected tests of runs of consecutive specimens, for many starting points at once."""

    def __init__(self, risk: Floats, assay: "Assay") -> None:
        self._stages = assay.protocol.pooled_stages
        sizes = np.arange(2, min(assay.protocol.block_size, len(risk)) + 1)
        self._accuracy = [np.column_stack(assay.at(1 + s, sizes)) for s in range(self._stages)]
        self._positives = np.append(0, np.cumsum(risk))
        self._log_clear = np.append(0, np.cumsum(np.log1p(-np.minimum(risk, 1 - 1e-16))))
        se, sp = np.array(assay.alone()).T
        # Confirmations make a specimen tested alone cost more than one test.
        self._if_positive = 1 + np.cumprod(se)[:-1].sum()
        self._if_negative = 1 + np.cumprod(1 - sp)[:-1].sum()

    def _clear(self, starts: Ints, size: int) -> Floats:
        return np.asarray(np.exp(self._log_clear[starts + size] - self._log_clear[starts]))

    def alone(
        self, starts: Ints, size: int, reached: Floats | float = 1.0, detected: float = 1.0
    ) -> Floats:
        """Of testing them alone, with these chances of coming to it: overall, and if positive."""
        positives = detected * (self._positives[starts + size] - self._positives[starts])
        extra = self._if_positive - self._if_negative
        return np.asarray(self._if_negative * size * reached + extra * positives)

    def of_pools(self, size: int) -> Floats:
        """Of the pool at each start, under its best split.

        A pool that would save tests only when the assay misses it costs infinitely many.
        """
        starts, se = np.arange(len(self._positives) - size), self._accuracy[0][size - 2, 0]
        if self._stages == 1:
            retests, lowest_se = self.alone(starts, size, self._positive(1, starts, size), se), se
        else:
            runs = (slice(first, first + _RUN) for first in starts[::_RUN])
            retests = se * np.concatenate([self._split(run, size, None) for run in runs])
            lowest_se = se * self._accuracy[1][: size - 1, 0].min()
        saves = 1 + retests / lowest_se < self.alone(starts, size)
        return np.where(saves, 1 + retests, np.inf)

    def last_parts(self, starts: Ints, size: int) -> Ints:
        """The last subpool's size in the best split of each pool's first 0, 1, 2 ... specimens."""
        last_part = np.zeros((size + 1, len(starts)), np.int64)
        self._split(starts, size, last_part)
        return last_part

    def _positive(self, stage: int, starts: Ints, size: int) -> Floats:
        se, sp = self._accuracy[stage - 1][size - 2]
        return chance_positive(1 - self._clear(starts, size), se, sp)

    @cached_property
    def _after_subpool(self) -> Floats:
        """The tests alone that follow a tested subpool, by its size less one and where it ends."""
        n = len(self._positives) - 1
        table = np.zeros((len(self._accuracy[1]) + 1, n + 1))
        table[0, 1:] = self.alone(np.arange(n), 1)
        for size, (se, _) in enumerate(self._accuracy[1], start=2):
            starts = np.arange(n - size + 1)
            table[size - 1, size:] = self.alone(starts, size, self._positive(2, starts, size), se)
        return table

    def _split(self, which: slice | Ints, size: int, last_part: Ints | None) -> Floats:
        """The fewest retests of these pools over their sensitivity, filling in any ``last_part``.

        A subpool costs what it would if its pool were always infected, which is the same for all
        pools, plus a correction for the pool's being clear, which is the same all along the pool.
        """
        (se, sp), parts = self._accuracy[0][size - 2], np.arange(1, size)[:, None]
        starts = np.arange(len(self._positives) - size)[which]
        correction = (1 - sp - se) / se * self._clear(starts, size)
        false_positive = np.append(1, 1 - self._accuracy[1][: size - 2, 1])[:, None]
        shared = (parts > 1) * (1 + correction)
        shared += self._if_negative * parts * false_positive * correction
        own = sliding_window_view(self._after_subpool[: size - 1], size + 1, axis=1)[:, which]
        best = np.zeros((size + 1, len(starts)))
        for end in range(1, size + 1):
            options = own[:end, :, end] + shared[:end]
            options += best[end - 1 :: -1][: size - 1]
            best[end] = options.min(axis=0)
            if last_part is not None:
                last_part[end] = options.argmin(axis=0) + 1
        return np.asarray(best[size])


def _shortest_path(costs: Floats) -> Ints:
    """The cheapest run of pool sizes, where ``costs[start, size - 1]`` is that of one pool."""
    n, largest = costs.shape
    to_end, size = np.zeros(n + largest), np.ones(n, np.int64)
    for start in range(n - 1, -1, -1):
        totals = costs[start] + to_end[start + 1 : start + 1 + largest]
        best = totals.argmin()
        to_end[start], size[start] = totals[best], best + 1
    sizes, start = [], 0
    while start < n:
        sizes.append(size[start])
        start += size[start]
    return np.array(sizes)
