"""Testing protocols: which pools a block of specimens forms, and who goes on to be retested."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from poolboost.arguments import whole_number
from poolboost.arrays import Bools, Floats, Ints
from poolboost.data.codes import group_sizes, ranks_within
from poolboost.data.limits import MAX_SUBGROUP_ROWS
from poolboost.errors import InputError
from poolboost.study.arrangement import UNKNOWN, Arrangement, Layer, LayerResults

if TYPE_CHECKING:
    from poolboost.study.accuracy import Assay

MAX_CONFIRMATIONS = 10
SAFE_SHARE = 0.9
"""Of the infections that individual testing finds, the share that default advice must find."""


@dataclass(frozen=True)
class Protocol:
    """What all protocols share.

    ``confirm`` is the number of confirmatory retests of a specimen that tests positive alone.
    They stop at the first negative, and the diagnosis is positive only if all are positive.
    """

    confirm: int = field(default=0, kw_only=True)
    tests_individuals: ClassVar[bool] = True
    needs_risks: ClassVar[bool] = False

    def __post_init__(self) -> None:
        whole_number("The number of confirmatory retests", self.confirm, 0, MAX_CONFIRMATIONS)

    @property
    def block_size(self) -> int:
        """The specimens in a full block."""
        return 1

    def layers(self, arrangement: Arrangement) -> list[Layer]:
        """Every pool that may come to be tested, in order of stage."""
        return []

    @cached_property
    def pool_layers(self) -> list[Layer]:
        """The kinds of pool, each with its stage and the name of its column in a sheet."""
        return self.layers(Arrangement.of_sizes(np.arange(1), np.ones(1, np.int64)))

    @property
    def pooled_stages(self) -> int:
        """The stages before specimens are tested alone."""
        return max((layer.stage for layer in self.pool_layers), default=0)

    @property
    def largest_pool(self) -> int:
        """The most specimens in one test."""
        return self.block_size

    @property
    def n_stages(self) -> int:
        """All stages, confirmatory ones included."""
        return self.pooled_stages + len(self.individual_tests)

    @property
    def individual_tests(self) -> list[str]:
        """The names, as columns, of the tests of one specimen alone."""
        confirmations = [f"confirm_{count}" for count in range(1, self.confirm + 1)]
        return ["result", *confirmations] if self.tests_individuals else []

    def result_columns(self, by_pathogen: bool) -> dict[str, str]:
        """Where a sheet keeps each layer's results, with ``{}`` for any pathogen's name."""
        layers = self.pool_layers + self.individual_layers(1)
        return {layer.name: layer.result_column + "_{}" * by_pathogen for layer in layers}

    def sized_for(self, assay: "Assay") -> Self:
        """The protocol with any size that was left open chosen to suit the assay."""
        return self

    def arranged(self, rows: Ints, batch: Ints, risk: Floats | None, assay: "Assay") -> Arrangement:
        """Cut rows, given in order with their batches, into whole blocks and a short one each."""
        in_batch = ranks_within(batch)
        position = in_batch % self.block_size
        sizes = np.minimum(self.block_size, group_sizes(batch) - in_batch + position)
        return Arrangement(rows, position, sizes)

    def individual_layers(self, n: int) -> list[Layer]:
        """The tests of ``n`` specimens alone, which follow the pools."""
        stages = enumerate(self.individual_tests, start=self.pooled_stages + 1)
        return [Layer(np.arange(n), n, name, stage, alone=True) for stage, name in stages]

    def retested(self, positive: Sequence[Floats], block: Ints) -> Floats:
        """Who goes on, given the result of each specimen's pool in each layer of a stage."""
        return positive[0]

    def follow(
        self, layers: Sequence[Layer], block: Ints, results_of: Callable[[Layer, Bools], Floats]
    ) -> tuple[list[LayerResults], Floats]:
        """Each layer's outcome, and whether each specimen is still positive after the last.

        This is the one statement of the protocol, which simulation and the bench share.
        ``results_of`` takes a layer and the pools that are due. A specimen goes on to the next
        stage if the results for any pathogen send it there.
        """
        goes_on = np.ones(len(block))
        outcomes = []
        for _, group in groupby(layers, lambda layer: layer.stage):
            stage = []
            for layer in group:
                due, cleared = layer.any(goes_on == 1), ~layer.any(goes_on > 0)
                stage.append(LayerResults(layer, due, cleared, results_of(layer, due)))
            by_layer = [[one.layer.spread(row, 0.0) for row in one.results] for one in stage]
            sent = np.max([self.retested(each, block) for each in zip(*by_layer, strict=True)], 0)
            # A later result settles what an earlier, missing one left open.
            settled = np.where(goes_on == UNKNOWN, sent, np.minimum(goes_on, sent))
            goes_on = np.where(stage[0].layer.of_row >= 0, settled, goes_on)
            outcomes += stage
        return outcomes, goes_on

    @property
    def _form(self) -> str:
        return ""

    def __str__(self) -> str:
        name = type(self).__name__.lower().removesuffix("pool")
        return name + self._form + (f"+confirm:{self.confirm}" if self.confirm else "")


def _check_size(size: int, name: str = "The pool size") -> int:
    return whole_number(name, size, 2, MAX_SUBGROUP_ROWS)


@dataclass(frozen=True)
class Individual(Protocol):
    """Test every specimen alone.

    Examples
    --------
    >>> import poolboost as pb
    >>> pb.Individual(confirm=1).n_stages
    2
    """


@dataclass(frozen=True)
class _OfOneSize(Protocol):
    """A protocol that begins with pools of ``size``."""

    size: int

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_size(self.size)

    @property
    def block_size(self) -> int:
        return self.size

    @property
    def _form(self) -> str:
        return f":{self.size}"


@dataclass(frozen=True)
class MasterPool(_OfOneSize):
    """Test pools of ``size`` once, with no retests: for surveillance, not for diagnosis.

    Examples
    --------
    >>> import poolboost as pb
    >>> print(pb.MasterPool(10))
    master:10
    """

    tests_individuals: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.confirm:
            raise InputError("Master pools have no retests to confirm. Use Dorfman's protocol.")

    def layers(self, arrangement: Arrangement) -> list[Layer]:
        return [Layer.from_offsets("pool", 1, arrangement.position, arrangement.block_sizes > 0)]


@dataclass(frozen=True)
class Dorfman(_OfOneSize):
    """Test pools of ``size``, then each member of a positive pool alone.

    Examples
    --------
    >>> import poolboost as pb
    >>> print(pb.Dorfman(4, confirm=1))
    dorfman:4+confirm:1
    """

    def layers(self, arrangement: Arrangement) -> list[Layer]:
        return [first_pools(arrangement)]


@dataclass(frozen=True)
class Hierarchy(Protocol):
    """Split each positive pool into smaller ones, stage by stage, down to single specimens.

    Parameters
    ----------
    sizes : sequence
        The pool size at each stage; the final 1 may be left out. A size need not divide the one
        before: 10 then 4 gives pools of 4, 4 and 2. For other splits, list the sizes of all the
        stage's pools, as in ``[10, (4, 3, 3)]``. A pool that a stage leaves whole is not retested.

    Examples
    --------
    >>> import poolboost as pb
    >>> print(pb.Hierarchy([9, 3, 1]), pb.Hierarchy([10, (4, 3, 3)]))
    hierarchy:9,3,1 hierarchy:10,4/3/3,1
    """

    sizes: Sequence[Any]

    def __post_init__(self) -> None:
        super().__post_init__()
        if not np.iterable(self.sizes) or not len(self.sizes):
            raise InputError("A hierarchy needs a pool size for each stage, as in [9, 3, 1].")
        sizes = [tuple(size) if np.iterable(size) else size for size in self.sizes]
        object.__setattr__(self, "sizes", tuple(sizes if sizes[-1] == 1 else [*sizes, 1]))
        _check_size(self.sizes[0], "The first pool size")
        self._starts()

    @property
    def block_size(self) -> int:
        return int(self.sizes[0])

    @property
    def _form(self) -> str:
        return ":" + ",".join("/".join(map(str, np.atleast_1d(s))) for s in self.sizes)

    def _starts(self) -> list[Ints]:
        """For each stage after the first, the positions at which its pools start."""
        position = np.arange(self.block_size)
        stages = [position[:1]]
        for stage, size in enumerate(self.sizes[1:], start=2):
            parents, name = stages[-1], f"A pool size at stage {stage}"
            if isinstance(size, tuple):
                ends = np.cumsum([0, *(whole_number(name, s, 1, self.block_size) for s in size)])
                starts = ends[:-1]
                if ends[-1] != self.block_size or not np.isin(parents, starts).all():
                    raise InputError(
                        f"The pools of stage {stage} must add up, in order, "
                        f"to those of stage {stage - 1}."
                    )
            else:
                step = whole_number(name, size, 1, MAX_SUBGROUP_ROWS)
                offset = position - parents[np.searchsorted(parents, position, "right") - 1]
                starts = position[offset % step == 0]
            if len(starts) == len(parents):
                raise InputError(f"Stage {stage} splits no pool. Sizes must fall, as in 9, 3, 1.")
            stages.append(starts)
        return stages[1:]

    def layers(self, arrangement: Arrangement) -> list[Layer]:
        layers, before = [first_pools(arrangement)], arrangement.block_sizes
        for stage, starts in enumerate(self._starts()[:-1], start=2):
            part = np.searchsorted(starts, arrangement.position, "right") - 1
            end = np.minimum(np.append(starts[1:], self.block_size)[part], arrangement.block_sizes)
            size = end - starts[part]
            layers.append(subpools(stage, arrangement.position - starts[part], size, before))
            before = size
        return layers


@dataclass(frozen=True)
class Halving(_OfOneSize):
    """Split each positive pool in two until single specimens remain.

    Parameters
    ----------
    size : int
        The first pool's size. Odd pools split as evenly as they can.
    stages : int, optional
        Stop halving early, and test specimens alone at this stage.

    Examples
    --------
    >>> import poolboost as pb
    >>> pb.Halving(16).n_stages, pb.Halving(16, stages=3).n_stages
    (5, 3)
    """

    stages: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.stages is not None:
            name = f"The stages of halving {self.size} specimens"
            whole_number(name, self.stages, 2, self._most_stages)

    @property
    def _most_stages(self) -> int:
        return int(self.size - 1).bit_length() + 1

    @property
    def _form(self) -> str:
        return f":{self.size}" + (f"+stages:{self.stages}" if self.stages else "")

    def layers(self, arrangement: Arrangement) -> list[Layer]:
        layers, offset, size = (
            [first_pools(arrangement)],
            arrangement.position,
            arrangement.block_sizes,
        )
        for stage in range(2, self.stages or self._most_stages):
            before, half = size, (size + 1) // 2
            second = offset >= half
            offset, size = offset - half * second, np.where(second, size - half, half)
            layers.append(subpools(stage, offset, size, before))
        return layers


@dataclass(frozen=True)
class Array(Protocol):
    """Test the rows and columns of a grid, then retest where positive ones cross.

    If only rows or only columns are positive, all their members are retested. A short array is
    filled row by row; one that fills a single row is tested as a Dorfman pool.

    Parameters
    ----------
    rows, columns : int
        The grid's shape; square if ``columns`` is left out.
    master : bool
        First test the whole grid as one pool, and go on only if it is positive.

    Examples
    --------
    >>> import poolboost as pb
    >>> print(pb.Array(8, 12), pb.Array(5, master=True))
    array:8x12 array:5x5+master
    """

    rows: int
    columns: int = 0
    master: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "columns", self.columns or self.rows)
        _check_size(self.rows, "The number of rows")
        _check_size(self.columns, "The number of columns")
        _check_size(self.block_size, "The number of specimens in an array")

    @property
    def block_size(self) -> int:
        return self.rows * self.columns

    @property
    def largest_pool(self) -> int:
        return self.block_size if self.master else max(self.rows, self.columns)

    @property
    def _form(self) -> str:
        return f":{self.rows}x{self.columns}" + ("+master" if self.master else "")

    def layers(self, arrangement: Arrangement) -> list[Layer]:
        stage, is_grid = 2 if self.master else 1, arrangement.block_sizes > self.columns
        along = arrangement.position % self.columns
        axes = [
            Layer.from_offsets("row_pool", stage, along, arrangement.block_sizes > 1),
            Layer.from_offsets("column_pool", stage, arrangement.position - along, is_grid),
        ]
        if self.master:
            return [Layer.from_offsets("pool", 1, arrangement.position, is_grid), *axes]
        return axes

    def retested(self, positive: Sequence[Floats], block: Ints) -> Floats:
        if len(positive) == 1:
            return positive[0]
        row, column = positive
        no_row, no_column = (1 - _largest_in_block(axis, block) for axis in positive)
        by_row = np.minimum(row, np.maximum(column, no_column))
        return np.asarray(np.maximum(by_row, np.minimum(column, no_row)))


def _largest_in_block(values: Floats, block: Ints) -> Floats:
    largest = np.zeros(block.max() + 1)
    np.maximum.at(largest, block, values)
    return largest[block]


def first_pools(arrangement: Arrangement) -> Layer:
    # A specimen left over on its own is tested once, not as a pool of one and then again.
    return Layer.from_offsets("pool", 1, arrangement.position, arrangement.block_sizes > 1)


def subpools(stage: int, offset: Ints, size: Ints, size_before: Ints) -> Layer:
    return Layer.from_offsets(f"pool_{stage}", stage, offset, (size > 1) & (size < size_before))
