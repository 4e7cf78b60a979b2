"""A lab's sheet, read as the pools of a protocol and the results so far."""

import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from poolboost.arrays import Bools, Ints
from poolboost.data.cells.kinds import categories, key_columns
from poolboost.data.cells.values import matches
from poolboost.data.codes import Codes, group_sizes
from poolboost.errors import InputError
from poolboost.reading.layout import PLACEHOLDER, Layout, Pool
from poolboost.reading.layouts import results as marks
from poolboost.reading.reader import open_rows
from poolboost.reading.selection import conditions_met, refuse_repeated_ids
from poolboost.study.arrangement import UNKNOWN, Arrangement, Layer
from poolboost.study.calls import Recorded
from poolboost.study.protocols import Array, Protocol
from poolboost.text import counted, fold, listed, natural_order, quoted

_AWAITED = 2
"""A mark beside those of `reading.layouts.results`, for which a pending test is unfinished."""
_POOL_RESULT = r"(pool|pool_\d+|row_pool|column_pool)_result"
_RESULT_WORDS = r"pos|neg|positive|negative|(?:not )?detected"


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
        self.protocol, self._given = protocol, layout
        usual = [] if layout.pools else [layer.name for layer in protocol.pool_layers]
        self.whole, selected = open_rows(source, layout, usual)
        self.rows = self.whole.take(selected)
        self.is_long = (
            len(layout.pathogen) == 1 and not layout.is_wide and layout.pathogen[0] in self.whole
        )
        self.layout = self._with_usual_columns()
        self.pathogens, self.pathogen_of_row = self._pathogens()
        self._refuse_unread_results()
        self.specimen_of_row = self._specimens()
        self.table = self.rows.take(~pd.Index(self.specimen_of_row).duplicated())
        """A row for each specimen."""
        self.pools, self.block = self._pools()

    def _with_usual_columns(self) -> Layout:
        """Columns that the user did not name have the names that ``assign`` gives them."""
        given, protocol = self._given, self.protocol
        usual = protocol.result_columns(bool(given.pathogen) and not self.is_long)
        alone = [usual.pop(name) for name in protocol.individual_tests]
        pools = [Pool((self._header(name),), result) for name, result in usual.items()]
        partial = isinstance(protocol, Array) and 0 < len(given.pools) < len(pools)
        if len(given.pools) > len(pools) or len(given.result) > len(alone) or partial:
            raise InputError(
                f"{protocol} has {counted(len(pools), 'kind')} of pool and "
                f"{counted(len(alone), 'test')} of a specimen alone, which does not match `pools=` "
                "and `result=`. Name them in the order of testing, or change `protocol=`."
            )
        return dataclasses.replace(
            given,
            pools=(*given.pools, *pools[len(given.pools) :]),
            result=(*given.result, *alone[len(given.result) :]),
        )

    def _header(self, name: str) -> str:
        """The sheet's spelling of a name, such as Pool Result for pool_result."""
        similar = (header for header in self.whole.headers if _snake(header) == _snake(name))
        return name if name in self.whole else next(similar, name)

    def _refuse_unread_results(self) -> None:
        """Results under another name, or of another protocol, would be ordered again."""
        names = [name for each in self.layout.result_columns for name in self.result_names(each)]
        absent = [name for name in names if name not in self.whole]
        of_pathogen = "(_.+)?" if self.layout.is_wide else ""
        for index, header in enumerate(self.whole.headers):
            name = _snake(header)
            if name in map(_snake, names) or re.match("(typed_)?(call|next_test)", name):
                continue
            usual = re.fullmatch(rf"{_POOL_RESULT}{of_pathogen}|result|confirm_\d+", name)
            instead = absent and (
                re.search("result|retest", name)
                or matches(self.whole.cells(index).folded, _RESULT_WORDS).any()
            )
            if instead or (usual and not self._given.result_columns):
                lacking = (
                    f" It has no {quoted(absent[0])}: if that is right, add it." if absent else ""
                )
                raise InputError(
                    f"{self.whole.name} has a column {quoted(header)}, which {self.protocol} would "
                    "not read. Give the `protocol=` and any `pathogen=` that the sheet was made "
                    f"with, or name the columns with `pools=` and `result=`.{lacking}",
                    columns=[header],
                )

    def _pathogens(self) -> tuple[list[str], Ints | None]:
        if not self.is_long:
            wide = self.layout.pathogen or self.layout.is_wide
            return list(self.layout.wide_layouts()) if wide else [], None
        column = self.rows[self.layout.pathogen[0]]
        levels = categories(column)
        column.refuse_rows(np.asarray(levels.codes < 0), "names no pathogen. Fill it in.")
        return list(levels.categories), np.asarray(levels.codes, np.int64)

    def _specimens(self) -> Ints:
        if not len(self.rows):
            raise InputError(f"{self.whole.name} has no specimens.")
        if self.layout.id is None:
            if self.is_long:
                raise InputError("With a row for each pathogen, name the specimens with `id=`.")
            return np.arange(len(self.rows))
        ids = self.rows[self.layout.id]
        ids.refuse_rows(ids.key_codes() < 0, "names no specimen. Give the row an id or delete it.")
        for index in range(len(self.pathogens)) if self.is_long else [None]:
            own = np.broadcast_to(self.pathogen_of_row == index, len(self.rows))
            refuse_repeated_ids(self.rows.take(own)[self.layout.id])
        return np.asarray(pd.factorize(ids.key_codes())[0], np.int64)

    def _pools(self) -> tuple[list[SheetPools], Ints]:
        """The sheet's pools. Where it does not say how one is split, the protocol does."""
        n, protocol = len(self.table), self.protocol
        written = [
            self._written(like, pool.keys)
            for like, pool in zip(protocol.pool_layers, self.layout.pools, strict=True)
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
        pool, labels = np.full(len(self.table), -1), []
        named = any(keys == given.keys for given in self._given.pools)
        if named or like.stage == 1 or keys[0] in self.table:
            columns = key_columns(self.table, keys)
            keys = tuple(column.name for column in columns)
            codes = [column.key_codes() for column in columns]
            for column, part in zip(columns, codes, strict=True):
                column.refuse_rows(
                    (part < 0) & (codes[-1] >= 0), "leaves half a pool key. Fill it in."
                )
            pools = Codes.of(*codes)
            self._refuse_cut_pools(keys)
            texts = zip(*(column.texts()[pools.first_rows] for column in columns), strict=True)
            labels = [", ".join(text) for text in texts]
            order = np.argsort([natural_order(text) for text in labels])
            pool, labels = pools.spread(np.argsort(order), -1), [labels[i] for i in order]
        return SheetPools(Layer.from_pools(like.name, like.stage, pool), keys, labels, len(labels))

    def _refuse_cut_pools(self, keys: tuple[str, ...]) -> None:
        """A label that more specimens share than a pool can hold was used again, as on another day.

        Its pools are then told apart by the other conditions, or as runs of adjacent rows.
        """
        whole, used = self.whole, np.isin(self.whole.positions, self.rows.positions)
        if used.all():
            return
        labels = Codes.of(*(key.value_codes() for key in key_columns(whole, keys)))
        ids = whole[self.layout.id].value_codes() if self.layout.id else np.arange(len(whole))
        # A specimen's rows for other pathogens are no loss, and count once.
        left_out = ~np.isin(ids, ids[used])
        unmet = ~np.array(conditions_met(whole, self.layout.where))
        runs = np.cumsum(np.diff(labels.of_row, prepend=-1) != 0)
        scopes = [runs, 0 * runs, *(np.where(unmet.sum(axis=0) > own, -1, 0) for own in unmet)]
        for pools in (Codes.of(labels.of_row, scope) for scope in scopes):
            members = ~pd.Index(Codes.of(pools.of_row, ids).of_row).duplicated()
            fits = pools.tally(members) <= self.protocol.largest_pool
            if (cut := pools.spread(fits & pools.any(used)) & left_out).any():
                raise whole.error(
                    cut,
                    "`where=` leaves out part of a pool, whose result depends on all its "
                    "specimens. Keep pools whole. If pool numbers restart, name both columns in "
                    "`pools=`.",
                )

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

    def result_names(self, template: str) -> list[str]:
        """The columns that hold a test's results: one, or one per pathogen."""
        wide = self.pathogens if self.pathogens and not self.is_long else [""]
        return [self._header(template.replace(PLACEHOLDER, name)) for name in wide]

    def recorded(self) -> list[Recorded]:
        """The results of every layer, in the order of testing."""
        n, found = len(self.table), []
        layers = [(pools.layer, pools.n_written) for pools in self.pools]
        layers += [(layer, n) for layer in self.protocol.individual_layers(n)]
        for (layer, n_written), template in zip(layers, self.layout.result_columns, strict=True):
            unnamed = (layer.of_row < 0) | (layer.of_row >= n_written)
            cells = np.full((len(self.pathogens) or 1, n), marks.BLANK)
            for index, name in enumerate(self.result_names(template)):
                if name in self.rows or template in self._given.result_columns:
                    which = self.pathogen_of_row if self.is_long else index
                    cells[which, self.specimen_of_row] = self._marks(name, layer, unnamed)
            positive, negative, awaited, failed = (
                np.array([layer.any(row == mark) for row in cells])
                for mark in (marks.POSITIVE, marks.NEGATIVE, _AWAITED, marks.UNFINISHED)
            )
            mistyped = np.sum([positive, negative, awaited | failed], axis=0) > 1
            results = np.where(mistyped | (positive == negative), UNKNOWN, positive)
            found.append(Recorded(layer, results, awaited, failed, mistyped))
        return found

    def _marks(self, name: str, layer: Layer, unnamed: Bools) -> marks.Marks:
        column = self.rows[name]
        if layer.alone and column.merged:
            raise column.error([], "has cells merged across specimens. Give each its own result.")
        found = marks.result_marks(column, self.layout)
        found[(found == marks.UNFINISHED) & marks.is_pending(column)] = _AWAITED
        dash_is_negative = self.layout.dash or marks.uses_plus(column)
        found[found == marks.UNDECIDED_DASH] = marks.NEGATIVE if dash_is_negative else marks.BLANK
        column.refuse_rows(
            np.isin(found, [marks.NEGATIVE, marks.POSITIVE]) & unnamed[self.specimen_of_row],
            "is the result of a pool, but the row names no such pool. Write the pool on every one "
            "of its rows: unmerge any merged cells and fill down.",
        )
        return found


def _snake(name: str) -> str:
    return re.sub(r"[\W_]+", "_", fold(name)).strip("_")


def _connected(layers: Sequence[Layer], n: int) -> Ints:
    """A number for each set of specimens that pools link together."""
    own = np.arange(n)
    partners = [own]
    for layer in layers:
        first_member = pd.Series(own).groupby(layer.of_row).transform("first")
        partners.append(np.where(layer.of_row < 0, own, first_member))
    links = np.tile(own, len(partners)), np.concatenate(partners)
    graph = sparse.csr_array((np.ones(len(links[0])), links), (n, n))
    return np.asarray(connected_components(graph, directed=False)[1], np.int64)


def _with_added(given: SheetPools, implied: Ints) -> SheetPools:
    """New pools are numbered on from the sheet's highest number."""
    distinct, which = np.unique(implied[implied >= 0], return_inverse=True)
    pool = given.layer.of_row.copy()
    pool[implied >= 0] = given.n_written + which
    numbers = [int(found[0]) for text in given.labels if (found := re.search(r"\d+$", text))]
    labels = [str(max(numbers, default=0) + 1 + index) for index in range(len(distinct))]
    layer = Layer.from_pools(given.layer.name, given.layer.stage, pool)
    return SheetPools(layer, given.keys, [*given.labels, *labels], given.n_written)
