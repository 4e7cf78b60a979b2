"""Rows that may not each be one tube or one person."""

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from poolboost.arrays import Bools, Floats, Ints
from poolboost.data.cells.kinds import header_names
from poolboost.data.cells.numbers import plain_numbers
from poolboost.data.cells.table import Column
from poolboost.data.cells.values import matches
from poolboost.data.codes import Codes
from poolboost.errors import Answer
from poolboost.reading.dataset import Dataset
from poolboost.reading.headers import columns_headed, has_words, unnamed_columns
from poolboost.reading.layouts.results import NEGATIVE, UNKNOWN, written_marks
from poolboost.reading.layouts.sizes import size_column
from poolboost.text import fold, quoted, quoted_list

_HOW_MANY = r"(?:n|no|nb|nr|num|number|total|count)(?: of)? ?"
_POOL_COUNT = rf"(?:{_HOW_MANY})?(?:pools|tubes|groups)(?:tested)?|{_HOW_MANY}(?:pool|tests)"
_POSITIVE_COUNT = rf"^x$|positives|{_HOW_MANY}pos\w*|pos\w* ?pools|pools ?pos\w*"
_ANY_COUNT = r"^n$|tested|tests|trials|count|total|number"
_PATHOGEN = r"pathogens?|virus|analyte|arbovirus"
_TARGET = r"target|agent|organism|disease|infection|gene|marker|detector|test|assay|panel"
_REPLICATE = r"rep|repl|replicate|duplicate|repeat|well|run|aliquot"
_TUBE = r"^(?:tube|vial|sample|specimen|barcode|accession|pool)(?: ?(?:id|no|num|number|name))?$"
_KNOWN_PATHOGENS = (
    r"wnv?|slev?|[we]eev?|denv ?-?\d?|chikv|zikv|usuv|jev|rrv|lacv|jcv|ct|ng|gc|tv|hiv|hbv|hcv|rsv"
    r"|sars-cov-2|(?:west nile|dengue|zika|chlamydia|gonorrh|influenza|flu |borrelia|babesia).*"
)
_MOST_LEVELS = 50
# So many rows, with so many different sizes among them, do not recur by chance.
_RUN, _SIZES_IN_RUN = 8, 5
# Where no date, site or ID tells tubes apart, a short run does recur, above all in a sorted file.
_RUN_OF_SIZES_ALONE = 24


def summary_rows(data: Dataset) -> None:
    """Rows that count pools and positive pools, read as if each were one pool."""
    layout = data.layout
    if layout.n_pools or layout.pools or layout.ct_below or len(layout.result) != 1:
        return
    result = data.selection[layout.result[0]]
    if (positives := _counts(result)) is None:
        return
    unread = written_marks(result, layout) == UNKNOWN
    is_count = unread.any() or has_words(result.name, _POSITIVE_COUNT)
    sizes = size_column(data.selection, layout)
    patterns = [_POOL_COUNT, _ANY_COUNT] if is_count else [_POOL_COUNT]
    for column in (one for each in patterns for one in unnamed_columns(data.selection, each)):
        pools = _counts(column)
        if pools is None or (pools < positives).any() or not (pools > 1).any():
            continue
        if has_words(column.name, "pos.*|neg.*|size|specimens|mosquitoes|individuals|people"):
            continue
        each = Answer("A row counts pools of its size", {"n_pools": column.name})
        answers = [each]
        if sizes is not None and not (plain_numbers(sizes) < pools).any():
            settings = {"n_pools": column.name, "total": sizes.name, "size": None}
            in_all = Answer(f"{quoted(sizes.name)} counts the specimens in all of them", settings)
            answers = [each, in_all] if has_words(sizes.name, r"\w*size|^m$") else [in_all, each]
        data.layout.ask(
            "summary-rows",
            f"The rows of {data.selection.name} look like summaries: {quoted(column.name)} may "
            f"count pools, and {quoted(result.name)} the positive ones. As it stands, each row "
            "would be read as one pool.",
            answers,
            "Each row is one pool",
            rows=data.selection.numbers_of(pools > 1).tolist(),
            columns=[column.name, result.name],
        )


def _counts(column: Column) -> Floats | None:
    """The column's numbers, if it holds nothing but counts and blanks."""
    values = plain_numbers(column)
    filled = values[~column.blank]
    return values if len(filled) and ((filled >= 0) & (filled == np.floor(filled))).all() else None


def totals_row(data: Dataset) -> None:
    """A last row of totals that has no label."""
    column = size_column(data.selection, data.layout)
    if column is None or len(sizes := plain_numbers(column)) <= 10:
        return
    if not sizes[-1] == np.nansum(sizes[:-1]) > 2 * np.nanmax(sizes[:-1], initial=0):
        return
    column.ask(
        "totals-row",
        np.arange(len(sizes)) == len(sizes) - 1,
        "is the sum of all the other sizes.",
        [Answer("It is a row of totals: delete it", {})],
        "It is a pool",
    )


def pool_size(data: Dataset) -> None:
    """A pool's size written beside each member would be counted once for each of them."""
    if (sizes := data.rows.sizes) is None or data.layout.n_pools:
        return
    groups = [(each.tests, sizes) for each in data.written if each.keys]
    if data.listing:
        groups += [(each.tests, sizes[each.row]) for each in data.listed]
    for tests, size in groups:
        n_rows = tests.spread(tests.sizes, 0)
        if 2 * np.sum((size == n_rows) & (n_rows > 1)) > np.sum(n_rows > 1):
            column = size_column(data.selection, data.layout)
            data.layout.ask(
                "pool-size",
                f"The size ({quoted(data.layout.size)}) equals the number of rows in the pool. "
                "`size=` counts the specimens in one row, so each pool would be that many times "
                "too large.",
                [Answer("It is the size of the whole pool", {"size": None})],
                "Each row stands for that many specimens",
                columns=[column.name] if column else [],
            )


def several_pathogens(data: Dataset) -> None:
    """Results for several pathogens in one column, which would be mixed into one estimate."""
    if not data.layout.result_columns:
        return
    result = data.selection[data.layout.result_columns[0]]
    negative = written_marks(result, data.layout) == NEGATIVE
    if data.layout.n_pools:
        negative[:] = True
    for column in unnamed_columns(data.selection, f"{_PATHOGEN}|{_TARGET}"):
        levels = Codes.of(column.value_codes())
        # A column that says which virus was found has one level, or none, for the negatives.
        if not 1 < levels.any(negative).sum() <= _MOST_LEVELS:
            continue
        known = matches(column.cells.folded, _KNOWN_PATHOGENS) & (column.counts > 0)
        words = written_marks(column, data.layout) == UNKNOWN
        named = has_words(column.name, _PATHOGEN) and words[levels.grouped].all()
        if known.sum() > 1 or (named and _counts(column) is None):
            names = _level_names(column)
            data.layout.ask(
                "several-pathogens",
                f"Column {quoted(column.name)} of {data.selection.name} names several pathogens "
                f"({quoted_list(names, 5)}), whose results would be mixed.",
                _by_level(data, column),
                "They are all tests for one infection",
                columns=[column.name],
            )


def _level_names(column: Column) -> list[str]:
    return [column.text(row) for row in np.sort(Codes.of(column.value_codes()).first_rows)]


def _by_level(data: Dataset, column: Column) -> list[Answer]:
    first = _level_names(column)[0]
    apart = Answer("Analyse each pathogen apart", {"pathogen": column.name})
    one = Answer(f"Use only the rows of {quoted(first)}", {"where": {column.name: first}})
    return [one] if data.layout.pathogen or has_words(column.name, _REPLICATE) else [apart, one]


def repeated_tubes(data: Dataset) -> None:
    """One tube on several rows, for its targets or replicates, would count as several tubes.

    It takes two of three signs: a header that names tubes, a column that names targets or
    replicates, and sizes that differ between tubes but never within one.
    """
    layout, table = data.layout, data.selection
    if layout.n_pools or not layout.result_columns:
        return
    column = size_column(table, layout)
    sizes = np.zeros(len(table), np.int64) if column is None else column.value_codes()
    roles = unnamed_columns(data.selection, f"{_PATHOGEN}|{_TARGET}|{_REPLICATE}")
    if not roles and column is None:
        return
    keys = {fold(name) for pool in layout.pools for name in header_names(pool.keys)}
    for tubes in columns_headed(data.selection, "" if roles else _TUBE):
        is_key, names_tubes = fold(tubes.name) in keys, has_words(tubes.name, _TUBE)
        # The members of a pool share its key, and it is their own ids that must not repeat.
        if (is_key or has_words(tubes.name, "pool")) and column is None:
            continue
        if not (names_tubes or column) or (column and tubes.cells is column.cells):
            continue
        tube = Codes.of(tubes.value_codes())
        repeated = tube.spread(tube.sizes > 1)
        if tube.count < 2 or 2 * repeated.sum() <= len(table) or tube.shared(sizes)[1].any():
            continue
        sizes_vary = len(pd.unique(sizes[repeated])) > 2
        role = next((each for each in roles if _tells_apart(each, tube, repeated)), None)
        if sum([names_tubes and not is_key, sizes_vary or is_key, role is not None]) < 2:
            continue
        role = role or next(
            (c for c in unnamed_columns(data.selection) if _tells_apart(c, tube, repeated)), None
        )
        if role and "several-pathogens" in layout.accept and has_words(role.name, _PATHOGEN):
            continue
        beside = f", once for each {quoted(role.name)}" if role else ""
        tubes.ask(
            "repeated-tubes",
            repeated,
            f"is on several rows{beside}, so one tube would be counted several times.",
            _by_level(data, role) if role else [Answer("They are copies: delete them", {})],
            "Each row holds other specimens",
        )


def _tells_apart(column: Column, tube: Codes, repeated: Bools) -> bool:
    """Whether the column has a few levels, of which each tube has each at most once."""
    levels = Codes.of(column.value_codes()[repeated])
    few = 1 < levels.count <= min(_MOST_LEVELS, 2 * tube.sizes.max())
    return few and Codes.of(tube.of_row[repeated], levels.of_row).count == len(levels.of_row)


def pasted_twice(data: Dataset) -> None:
    """A run of tubes that repeats an earlier run in every column.

    Single rows may well be alike, since a large catch is split into tubes of one size. Sizes that
    recur again and again in one order are a design's.
    """
    table, column = data.selection, size_column(data.selection, data.layout)
    if column is None:
        return
    others = (each for each in columns_headed(table) if each.cells is not column.cells)
    run = _RUN if any(each.used.sum() > _SIZES_IN_RUN for each in others) else _RUN_OF_SIZES_ALONE
    if len(table) < 2 * run:
        return
    earlier, later = _runs_seen_twice(column.value_codes(), run)
    for other in columns_headed(table):
        if len(later):
            cells = sliding_window_view(other.value_codes(), run)
            same = (cells[earlier] == cells[later]).all(axis=1)
            earlier, later = earlier[same], later[same]
    if not len(later):
        return
    originals, copies = (np.unique(at[:, None] + np.arange(run)) for at in (earlier, later))
    data.layout.ask(
        "pasted-twice",
        f"In {table.name}, {table.name_rows(copies)} repeat {table.name_rows(originals)} in every "
        "column, as if they had been pasted twice. Those tubes would be counted twice.",
        [Answer("They are copies: delete them", {})],
        "They are other tubes",
        rows=table.numbers_of(copies).tolist(),
    )


def _runs_seen_twice(sizes: Ints, run: int) -> tuple[Ints, Ints]:
    """The two first rows of each run of varied sizes that occurs exactly twice, without overlap."""
    # A sum with random weights stands for each run. It may overflow, which does no harm.
    hashes = np.correlate(sizes, np.random.default_rng(0).integers(2**62, size=run))
    distinct, counts = np.unique(hashes, return_counts=True)
    starts = np.flatnonzero(pd.Index(hashes).isin(distinct[counts == 2]))
    earlier, later = starts[np.argsort(hashes[starts], kind="stable")].reshape(-1, 2).T
    in_order = np.sort(sliding_window_view(sizes, run)[later])
    n_sizes = 1 + np.count_nonzero(np.diff(in_order), axis=1)
    suspect = (n_sizes >= _SIZES_IN_RUN) & (earlier + run <= later)
    return earlier[suspect], later[suspect]
