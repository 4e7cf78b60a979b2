"""A lab's sheet, read as the pools of a protocol and the results so far."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from poolboost.arrays import Bools, Ints
from poolboost.data.cells.kinds import key_columns
from poolboost.data.cells.table import Table
from poolboost.data.codes import Codes, first_rows, group_sizes, linked_codes
from poolboost.errors import InputError
from poolboost.feedback import collecting, warn
from poolboost.reading.checks.keys import placeholder_key, results_from_another_day, split_pools
from poolboost.reading.checks.questions import check_accepted
from poolboost.reading.checks.results import dashes
from poolboost.reading.dataset import Dataset
from poolboost.reading.formats.sources import open_table
from poolboost.reading.joining import open_second_tables
from poolboost.reading.layout import Layout
from poolboost.reading.layouts import results as marks
from poolboost.reading.layouts.from_columns import refuse_incomplete_ids
from poolboost.reading.selection import conditions_on, refuse_repeated_ids, rows_meeting
from poolboost.study.arrangement import Arrangement, Layer
from poolboost.study.bench_columns import (
    has_pathogen_rows,
    layouts_by_pathogen,
    with_columns_to_come,
)
from poolboost.study.bench_results import bench_outcomes, unrun_blanks
from poolboost.study.calls import Recorded
from poolboost.study.protocols import Array, Protocol
from poolboost.text import listed, natural_order, quoted

_ONE_AT_A_TIME = "If each pathogen has specimens or pools of its own, choose one with `where=`."


@dataclass(frozen=True)
class SheetPools:
    """A layer as the sheet names it, with a label for each pool."""

    layer: Layer
    keys: tuple[str, ...]
    labels: list[str]
    n_written: int
    """The pools after these were left for the protocol to form."""


class BenchSheet:
    """Arrays have an entry per specimen, in the sheet's order, unless they say otherwise."""

    def __init__(self, source: object, protocol: Protocol, layout: Layout) -> None:
        self.protocol, self.layout = protocol, layout
        check_accepted(layout)
        usual = [] if layout.pools else [layer.name for layer in protocol.pool_layers]
        data = open_table(source, [*layout.named_columns, *usual], layout)
        seconds = open_second_tables(data, layout)
        tables = [data, *(second.table for second in seconds)]
        layouts = layouts_by_pathogen(tables, protocol, layout)
        data = with_columns_to_come(tables, protocol, layout, list(layouts.values()))
        with collecting() as notes:
            self.datasets = [Dataset(data, seconds, own, {}) for own in layouts.values()]
        for note in dict.fromkeys(map(str, notes)):
            warn(note)
        self.pathogens = [name for name in layouts if name is not None]
        self.is_long = has_pathogen_rows([data], layout)
        """Whether the sheet itself has a row for each specimen and pathogen."""
        self.given, alike = data, _joined_alike(self.datasets)
        self.shows_joins = self.is_long or alike
        """Whether the sheet has a place for every joined cell."""
        self.whole = self.datasets[0].whole if alike else data
        self.rows = self.whole.take(
            rows_meeting(self.whole, conditions_on(self.whole, layout.where))
        )
        self.specimen_of_row = self._specimens()
        """For each row of the whole sheet; -1 for one that is left out."""
        self.table = self.rows.take(~pd.Index(self.specimens_of(self.rows)).duplicated())
        """A row for each specimen."""
        if self.is_long:
            self._refuse_missing_pathogens()
        for dataset in self.datasets:
            split_pools(dataset, protocol.largest_pool)
            placeholder_key(dataset)
            for column in dataset.written[: len(protocol.pool_layers)]:
                # A specimen with a day but no pool is yet to be tested alone.
                refuse_incomplete_ids(column, in_test=True)
        self.pools, self.block = self._pools()

    def specimens_of(self, table: Table) -> Ints:
        """The specimen of each row in view."""
        return self.specimen_of_row[table.positions]

    def result_names(self, layer: int) -> list[str]:
        """The columns that hold a layer's results: one, or one per pathogen."""
        return list(dict.fromkeys(each.layout.result_columns[layer] for each in self.datasets))

    def _specimens(self) -> Ints:
        if self.is_long:
            names = self.rows[self.layout.pathogen[0]]
            names.refuse_rows(names.blank, "names no pathogen. Fill it in.")
        codes = np.arange(len(self.rows))
        if self.layout.id is not None:
            ids = self.rows[self.layout.id]
            blank = ids.key_codes() < 0
            ids.refuse_rows(blank, "has no specimen ID. Give the row one, or delete it.")
            own = [each.table[ids.name] for each in self.datasets] if self.is_long else [ids]
            for column in own:
                refuse_repeated_ids(column)
            # Letter case counts only where it tells two specimens apart.
            by_case = any(group_sizes(column.key_codes()).max() > 1 for column in own)
            codes = ids.key_codes(as_written=by_case)
        elif self.is_long:
            raise InputError("With a row for each pathogen, name the specimens with `id=`.")
        specimens = np.full(len(self.whole), -1)
        specimens[self.rows.positions] = pd.factorize(codes)[0]
        return specimens

    def _refuse_missing_pathogens(self) -> None:
        """A pool's result would be reported for a specimen that was never to be tested for it."""
        for name, dataset in zip(self.pathogens, self.datasets, strict=True):
            lacking = ~np.isin(np.arange(len(self.table)), self.specimens_of(dataset.table))
            if lacking.any():
                problem = f"the specimen has no row for {quoted(name)}. Add one. {_ONE_AT_A_TIME}"
                raise self.table.error(lacking, problem)

    def _pools(self) -> tuple[list[SheetPools], Ints]:
        """The sheet's pools. Where it does not say how one is split, the protocol does."""
        n, protocol = len(self.table), self.protocol
        written = [
            self._written(like, pool.keys)
            for like, pool in zip(protocol.pool_layers, self.datasets[0].layout.pools, strict=True)
        ]
        block = _connected([one.layer for one in written], n)
        self._check(written, block)
        blocks = Arrangement.of_sizes(np.arange(n), np.bincount(block))
        pools, parent = [], block
        own_order, usual_order = [np.arange(n), block], [np.arange(n), blocks.block]
        for given, usual in zip(written, protocol.layers(blocks), strict=True):
            implied = np.empty(n, np.int64)
            implied[np.lexsort(own_order)] = usual.of_row[np.lexsort(usual_order)]
            unsplit = np.bincount(parent, given.layer.of_row >= 0)[parent] == 0
            pools.append(_with_added(given, np.where(unsplit & (usual.stage > 1), implied, -1)))
            # Pools of the same size take each other's places.
            for order, layer in [(own_order, pools[-1].layer), (usual_order, usual)]:
                order[1:1] = [layer.of_row, -layer.spread(layer.sizes, 0)]
            if not isinstance(protocol, Array):
                layer = pools[-1].layer
                self._refuse_straddling(pools[-1], parent)
                parent = np.where(layer.of_row >= 0, parent.max() + 1 + layer.of_row, parent)
        return pools, block

    def _written(self, like: Layer, keys: tuple[str, ...]) -> SheetPools:
        """Pools are numbered in the order of their labels, with 2 before 10."""
        columns, specimens = key_columns(self.rows, keys), self.specimens_of(self.rows)
        pools = Codes.of(*(column.key_codes() for column in columns))
        pool = pools.of_row[first_rows(specimens)]
        if (differs := pools.of_row != pool[specimens]).any():
            raise columns[-1].error(
                specimens == specimens[np.argmax(differs)],
                f"one specimen's rows name different pools. Correct them. {_ONE_AT_A_TIME}",
            )
        texts = zip(*(column.texts()[pools.first_rows] for column in columns), strict=True)
        labels = [", ".join(text) for text in texts]
        order = np.argsort([natural_order(text) for text in labels])
        layer = Layer.from_pools(like.name, like.stage, np.append(np.argsort(order), -1)[pool])
        names = tuple(column.name for column in columns)
        return SheetPools(layer, names, [labels[i] for i in order], len(labels))

    def _check(self, written: Sequence[SheetPools], block: Ints) -> None:
        protocol, sizes = self.protocol, group_sizes(block)
        if (large := sizes > protocol.block_size).any():
            raise self.table.error(
                block == block[large][0],
                f"{sizes[large][0]:,} specimens are pooled together, but {protocol} has at most "
                f"{protocol.block_size}. Check `protocol=`. If pool numbers restart each day or "
                "plate, name both columns in `pools=`, as in date,pool.",
            )
        pooled = [one.layer.of_row >= 0 for one in written]
        if not protocol.tests_individuals and not pooled[0].all():
            raise self.table.error(~pooled[0], "no pool is named, and only pools are tested.")
        if isinstance(protocol, Array):
            *_, row, column = (one.layer.of_row for one in written)
            taken = pd.DataFrame({"row": row, "column": column}).duplicated(keep=False).to_numpy()
            in_grid = np.bincount(block, column >= 0)[block] > 0
            if (wrong := in_grid & (taken | (row < 0) | (column < 0))).any():
                raise self.table.error(wrong, "each specimen needs its own row and column.")

    def _refuse_straddling(self, pools: SheetPools, parent: Ints) -> None:
        layer = pools.layer
        parents = pd.Series(parent).groupby(layer.of_row).transform("nunique").to_numpy()
        if (wrong := (layer.of_row >= 0) & (parents > 1)).any():
            raise self.table.error(
                wrong,
                f"a pool in {listed(pools.keys)} spans pools of the stage before. If its labels "
                "restart in each of those, name both columns in `pools=`, as in pool,subpool.",
            )

    @cached_property
    def not_yet_run(self) -> list[list[Bools]]:
        """For each pathogen and result column, the rows whose blank is not taken for a negative."""
        return [[unrun_blanks(one, each) for one in each.settled] for each in self.datasets]

    def recorded(self) -> list[Recorded]:
        """The results of every layer, in the order of testing."""
        n, n_pooled = len(self.table), len(self.pools)
        layers = [*(pools.layer for pools in self.pools), *self.protocol.individual_layers(n)]
        outcomes = np.full((len(layers), len(self.datasets), n), marks.BLANK)
        for index, dataset in enumerate(self.datasets):
            dashes(dataset)
            results_from_another_day(dataset, self.protocol.largest_pool)
            outcomes[:, index, self.specimens_of(dataset.table)] = [
                np.where(unrun, marks.BLANK, bench_outcomes(column))
                for column, unrun in zip(dataset.settled, self.not_yet_run[index], strict=True)
            ]
        for place, layer in enumerate(layers):
            # Under an ID such as "individual", the result in a pool's column is the specimen's own.
            if (own := ~layer.grouped & (outcomes[place] != marks.BLANK)).any():
                outcomes[n_pooled][own] = outcomes[place][own]
        return list(map(Recorded.of, layers, outcomes))


def _connected(layers: Sequence[Layer], n: int) -> Ints:
    """A number for each set of specimens that pools link together."""
    # Each specimen counts as a pool of its own too, and those come first.
    pools, members, start = [np.arange(n)], [np.arange(n)], n
    for layer in layers:
        members.append(np.flatnonzero(layer.grouped))
        pools.append(start + layer.of_row[layer.grouped])
        start += layer.count
    return linked_codes(np.concatenate(pools), by=np.concatenate(members))[:n]


def _joined_alike(datasets: Sequence[Dataset]) -> bool:
    """Not so where an export has rows for each pathogen, which one sheet cannot all show."""
    rows = [[match.rows for match in dataset.matches] for dataset in datasets]
    return all(np.array_equal(rows[0], other) for other in rows[1:])


def _with_added(given: SheetPools, implied: Ints) -> SheetPools:
    """New pools are numbered on from the sheet's highest number."""
    distinct, which = np.unique(implied[implied >= 0], return_inverse=True)
    pool = given.layer.of_row.copy()
    pool[implied >= 0] = given.n_written + which
    numbers = [int(found[0]) for text in given.labels if (found := re.search(r"\d+$", text))]
    labels = [str(max(numbers, default=0) + 1 + index) for index in range(len(distinct))]
    layer = Layer.from_pools(given.layer.name, given.layer.stage, pool)
    return SheetPools(layer, given.keys, [*given.labels, *labels], given.n_written)
