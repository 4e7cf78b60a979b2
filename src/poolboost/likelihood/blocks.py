"""Lay subgroups of one shape side by side, and run an exact kernel over them.

An engine plans each subgroup as a *program*: its nodes in the order to visit them, each with a
code that is odd for a row. Subgroups with equal codes fill the lanes of a block.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from poolboost.arrays import Floats, Ints
from poolboost.likelihood.compiling import kernel
from poolboost.likelihood.engine import Engine, Outputs
from poolboost.likelihood.graph_kernels import SCRAMBLE
from poolboost.likelihood.vector_math import WIDTH

Positions = NDArray[np.uint32]

# Every factor is at most one, so a term that underflows is below 1e-307. Beside a total above
# this it is beyond the last digit, and beside a smaller one the block is redone in logarithms.
LOWEST_PLAIN_LOG_LIKELIHOOD = -600.0


@dataclass(frozen=True)
class Programs:
    """Subgroup ``subgroups[k]`` visits ``nodes[starts[k]:stops[k]]``."""

    subgroups: Ints
    starts: Ints
    stops: Ints
    nodes: Ints
    codes: Ints


@dataclass(frozen=True)
class Blocks:
    """Block ``b`` takes steps ``starts[b]:starts[b + 1]``, each of one code and `WIDTH` nodes.

    A short block repeats its last subgroup, which only writes the same answers again.
    """

    run_kernel: Callable[..., None]
    scratch_vectors: int
    starts: Ints
    codes: NDArray[np.int32]
    nodes: Positions
    subgroups: Positions

    @classmethod
    def pack(
        cls, programs: Programs, run_kernel: Callable[..., None], scratch_vectors: int
    ) -> "Blocks":
        count = len(programs.subgroups)
        shape = np.empty(count, np.int64)
        table = np.full(1 << (2 * count).bit_length(), -1)
        _find_shapes(programs.starts, programs.stops, programs.codes, table, shape)
        order = np.argsort(shape, kind="stable")
        alike = np.bincount(shape)
        alike = alike[alike > 0]
        blocks_each = -(-alike // WIDTH)
        copies = np.ones(count, np.int64)
        copies[np.cumsum(alike) - 1] += blocks_each * WIDTH - alike
        lanes = np.repeat(order, copies)
        starts = np.zeros(len(lanes) // WIDTH + 1, np.int64)
        np.cumsum((programs.stops - programs.starts)[lanes[::WIDTH]], out=starts[1:])
        codes = np.empty(starts[-1], np.int32)
        nodes = np.empty(starts[-1] * WIDTH, np.uint32)
        _interleave(programs.starts[lanes], programs.nodes, programs.codes, starts, nodes, codes)
        subgroups = programs.subgroups[lanes].astype(np.uint32)
        return cls(run_kernel, scratch_vectors, starts, codes, nodes, subgroups)

    def bind(self, log_ratio: Floats) -> "BlockEngine":
        """Attach each node's log likelihood ratio, positive against negative."""
        return BlockEngine(self, log_ratio)


class BlockEngine(Engine):
    """Blocks with their evidence."""

    def __init__(self, blocks: Blocks, log_ratio: Floats) -> None:
        self._blocks = blocks
        self._log_ratio = log_ratio
        self._every_block = np.arange(len(blocks.starts) - 1)
        ratio = log_ratio[blocks.nodes]
        smaller = np.abs(ratio)
        np.exp(np.negative(smaller, out=smaller), out=smaller)
        self._evidence = np.copysign(smaller, ratio, out=smaller)

    @cached_property
    def _log_evidence(self) -> Floats:
        return self._log_ratio[self._blocks.nodes]

    def run(self, log_odds: Floats, outputs: Outputs, in_logs: bool) -> None:
        again = self._every_block
        if not in_logs:
            self._run(self._every_block, self._evidence, log_odds, outputs, None)
            if not outputs.by_subgroup.min() < LOWEST_PLAIN_LOG_LIKELIHOOD:
                return
            lowest = outputs.by_subgroup[self._blocks.subgroups].reshape(-1, WIDTH).min(axis=1)
            again = np.flatnonzero(lowest < LOWEST_PLAIN_LOG_LIKELIHOOD)
        if len(again):
            with np.errstate(invalid="ignore"):
                self._run(again, self._log_evidence, log_odds, outputs, True)

    def _run(
        self, which: Ints, evidence: Floats, log_odds: Floats, outputs: Outputs, logs: bool | None
    ) -> None:
        blocks = self._blocks
        # Start on a cache line, so that no vector straddles two.
        scratch = np.empty((blocks.scratch_vectors + 1) * WIDTH)
        scratch = scratch[-scratch.ctypes.data % 64 // 8 :]
        blocks.run_kernel(
            which,
            blocks.starts,
            blocks.codes,
            blocks.nodes,
            blocks.subgroups,
            evidence,
            log_odds,
            scratch,
            outputs.residual,
            outputs.by_subgroup,
            outputs.node_posterior,
            logs,
        )


@kernel
def _find_shapes(starts: Ints, stops: Ints, codes: Ints, table: Ints, shape: Ints) -> None:
    # An open-addressing table gives each program the position of the first one equal to it.
    for program in range(len(starts)):
        length = stops[program] - starts[program]
        digest = length
        for step in range(starts[program], stops[program]):
            digest = (digest ^ codes[step] ^ (digest >> 29)) * SCRAMBLE
        place = digest >> 24
        while True:
            place = (place + 1) & (len(table) - 1)
            if table[place] < 0:
                table[place] = program
            other = table[place]
            if stops[other] - starts[other] != length:
                continue
            step = 0
            while step < length and codes[starts[other] + step] == codes[starts[program] + step]:
                step += 1
            if step == length:
                shape[program] = other
                break


@kernel
def _interleave(
    lane_starts: Ints,
    program_nodes: Ints,
    program_codes: Ints,
    starts: Ints,
    nodes: Positions,
    codes: NDArray[np.int32],
) -> None:
    for block in range(len(starts) - 1):
        for step in range(starts[block + 1] - starts[block]):
            at = starts[block] + step
            codes[at] = program_codes[lane_starts[block * WIDTH] + step]
            for lane in range(WIDTH):
                nodes[at * WIDTH + lane] = program_nodes[lane_starts[block * WIDTH + lane] + step]
