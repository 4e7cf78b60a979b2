"""The one reader behind every command and `poolboost.read`."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from poolboost.arrays import Bools
from poolboost.data.cells.kinds import find, has_column
from poolboost.data.cells.options import TableOptions, texts
from poolboost.data.cells.table import Column, Table
from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.reading.as_read import AsRead
from poolboost.reading.checks.questions import ask_questions, check_accepted
from poolboost.reading.dataset import Covariates, Dataset
from poolboost.reading.formats.sources import open_table
from poolboost.reading.joining import SecondTable, joined, open_second_tables
from poolboost.reading.layout import Accuracy, Layout, Source
from poolboost.reading.layouts import from_table, pathogens
from poolboost.reading.layouts.results import BLANK, UNFINISHED
from poolboost.reading.selection import (
    conditions_on,
    selected_rows,
)
from poolboost.text import fold, quoted

Names: TypeAlias = str | Iterable[str]


def read(
    source: Source | None = None,
    covariates: Names = (),
    *,
    pools: Sequence[tuple[Names, str]] = (),
    result: Names = (),
    size: str | int | None = None,
    n_pools: str | None = None,
    total: str | None = None,
    pathogen: Names = (),
    ct_below: float | None = None,
    join: Sequence[Any] = (),
    tests: Source | None = None,
    id: str | None = None,
    sensitivity: Accuracy | None = None,
    specificity: Accuracy | None = None,
    dilution: float | str | None = None,
    assay: str | None = None,
    where: Mapping[str, Any] | Names | None = None,
    cluster: Names | None = None,
    categorical: Names = (),
    positive: Names = (),
    negative: Names = (),
    not_tested: Names = (),
    dash: str | None = None,
    cleared: str | None = None,
    sheet: str | None = None,
    tests_sheet: str | None = None,
    dates: str | None = None,
    decimal: str | None = None,
    blank: Any = (),
    encoding: str | None = None,
    accept: Names = (),
) -> Any:
    """Read covariates and tests from a lab's file or from a frame.

    Each keyword is the command-line option of the same name, and they combine. Rows left out and
    results not counted are reported as `DataWarning`.

    Parameters
    ----------
    source : path, or pandas or Polars DataFrame
        CSV, a workbook, Parquet, or a file of R, Stata or SAS. It may be left out when ``tests``
        is all there is.
    covariates : list of str
        Columns, or parts of dates such as ``year(Date)``, ``week(Date)`` and ``epiweek(Date)``.
    pools : list of (key, result)
        Rows with the same key were tested together. A key may be a list of columns. Give one pair
        for each stage or array axis.
    result : str or list of str
        Columns holding a test of the row alone.
    size : str or int, optional
        The number of specimens that a row stands for: a column, or one number for every row.
    n_pools : str, optional
        The column with the number of pools that a row stands for. ``result`` then counts the
        positive ones.
    total : str, optional
        With ``n_pools``, in place of ``size``: the specimens in all of a row's pools.
    pathogen : str or list of str
        The column that names each row's pathogen, or the names that ``{}`` stands for in the
        result columns' names.
    ct_below : float, optional
        Numbers in result columns are Ct values, which are positive below this cut-off.
    join : (table, key), or a list of such pairs
        Add the columns of a second file or frame to the rows with the same key.
    tests : path or DataFrame, optional
        A table with the columns ``test``, ``id`` and ``result``, and optionally ``se``, ``sp``,
        ``assay`` and ``stage``; or a matrix from groupTesting or GB4GT.
    id : str, optional
        The column with each row's own identifier.
    sensitivity, specificity : float, str or dict
        A number, a column, ``"estimate"``, or a dict whose keys are assay labels, result columns
        or ``"label:column"``. There is no default.
    dilution : float or "estimate", optional
        The share of positives that each doubling of a pool loses.
    assay : str, optional
        The column of assay labels.
    where : dict, str or list of str
        Keep only rows with this value, or one of these values, in each column; or rows that meet
        conditions such as ``"Date>=2013-08-01"``.
    cluster : str or list of str
        The columns that name a trap or site, which stays whole in folds and resamples. ``"none"``
        asserts that specimens are independent.
    categorical : list of str
        Columns whose numbers are codes.
    positive, negative, not_tested : list of str
        More words for results.
    dash : {"negative", "not-retested"}, optional
        What ``-`` means after a negative pool.
    cleared : {"tested", "inferred"}, optional
        Whether negative results within a negative pool are tests, or were only copied from it.
    sheet, tests_sheet : str, optional
        Needed when several sheets of a workbook hold the named columns.
    dates : {"dmy", "mdy", "ymd"}, optional
        Needed when no date shows which number is the day.
    decimal : {".", ","}, optional
        Needed when no number shows which mark is decimal.
    blank : list
        More values that mean "missing", such as -999.
    encoding : str, optional
        Needed when text is not UTF-8, UTF-16 or Windows-1252.
    accept : list of str
        Names of `Question` errors to pass over, because the file is as the keywords say.

    Returns
    -------
    X : DataFrame
        The covariates of the rows in use. Its index is that of a pandas ``source``, or else each
        row's position among the data rows. A summary row becomes a row for each size and result.
    tests : PooledTests
        With several pathogens, a dict gives the pair ``(X, tests)`` for each.

    Examples
    --------
    >>> import pandas as pd
    >>> import poolboost as pb
    >>> lab = pd.DataFrame({
    ...     "age": [23, 31, 19, 44],
    ...     "pool": ["A", "A", "B", "B"],
    ...     "pool result": ["neg", "neg", "pos", "pos"],
    ...     "retest": [None, None, "pos", "neg"],
    ... })
    >>> X, tests = pb.read(lab, ["age"], pools=[("pool", "pool result")], result="retest",
    ...                    sensitivity=0.95, specificity=0.98)
    >>> [members.tolist() for members in tests.members]
    [[0, 1], [2, 3], [2], [3]]
    """
    settings = {name: value for name, value in locals().items() if hasattr(Layout(), name)}
    datasets = read_datasets(source, Layout().with_settings(**settings), texts(covariates or ()))
    for note in dict.fromkeys(note for dataset in datasets for note in dataset.notes):
        warn(note)
    found = {}
    for dataset in datasets:
        index = source.index if isinstance(source, pd.DataFrame) else None
        index = pd.RangeIndex(dataset.n_input_rows) if index is None else index
        index = index if dataset.table.chosen is None else index[dataset.source_rows]
        found[dataset.pathogen] = dataset.X.set_axis(index), dataset.tests.with_index(index)
    return found.get(None, found)


def read_datasets(
    source: Source | None,
    layout: Layout,
    covariates: Sequence[str] = (),
    columns: Sequence[str] = (),
    by: Sequence[str] = (),
) -> list[Dataset]:
    """Read tests and covariates, for each pathogen apart. Without ``pathogen`` there is one.

    ``columns`` are typed like covariates, and ``by`` as labels.
    """
    layout.validate()
    check_accepted(layout)
    wide = pathogens.wide_layouts(layout) if pathogens.is_wide(layout) else []
    names = [*covariates, *columns, *by, *(n for each in wide for n in each.layout.named_columns)]
    listing = None if layout.tests is None else from_table.open_tests(layout)
    whole, layout = _open_individuals(source, listing, layout, names)
    seconds = open_second_tables(whole, layout)
    tables = [whole, *(second.table for second in seconds), *([listing.table] if listing else [])]
    kinds = dict.fromkeys(by, "label") | dict.fromkeys([*columns, *covariates])
    datasets, untested = [], []
    found = pathogens.each_pathogen(tables, layout, listing.n_diseases if listing else 1)
    for position, each in enumerate(found):
        read, own_rows = _selected(whole, seconds, listing, each.layout, kinds, position)
        _refuse_results_as_covariates(read.whole, each.layout, covariates)
        if len(found) > 1 and _awaits_results(read):
            untested.append(f"{quoted(each.name)} has no results, and was left out.")
            continue
        ask_questions(read)
        tests, frame = read.tests, _filled(read)
        dataset = Dataset(
            X=frame[list(dict.fromkeys(covariates))],
            columns=frame[list(dict.fromkeys([*columns, *by]))],
            notes=read.notes,
            inputs=[table.path for table in tables if table.path],
            table=read.rows.table,
            label_columns=_label_columns(read.whole, layout),
            numbered=source is not None,
            own_rows=own_rows,
            tests=tests,
            test_counts=[(batch.name, len(batch)) for batch in read.batches],
            pathogen=each.name,
        )
        datasets.append(dataset)
    if not datasets:
        raise InputError(f"{whole.name} holds no test results for any pathogen.")
    datasets[0].notes.extend(untested)
    return datasets


def _awaits_results(read: AsRead) -> bool:
    """Whether every result is blank or pending, which should not stop the other pathogens."""
    marks = [column.marks for column in read.written]
    return bool(marks) and not read.listing and np.isin(marks, (BLANK, UNFINISHED)).all().item()


def read_dataset(
    source: Source | None,
    layout: Layout,
    covariates: Sequence[str] = (),
    columns: Sequence[str] = (),
    by: Sequence[str] = (),
) -> Dataset:
    """`read_datasets` for work that takes one pathogen at a time."""
    first, *others = read_datasets(source, layout, covariates, columns, by)
    if others:
        raise InputError(
            "This takes one pathogen at a time. Leave out `pathogen=`, and choose one with "
            "`where=` or by naming its result columns."
        )
    return first


def read_covariates(
    source: Source, kinds: Mapping[str, str | None] | Sequence[str] = (), **settings: Any
) -> Covariates:
    """Read a table without tests. ``kinds`` names the columns, and may say what each must be.

    The settings are the fields of `TableOptions`.
    """
    layout = Layout().with_settings(**settings)
    read, inputs = _opened(
        source, layout, kinds if isinstance(kinds, Mapping) else dict.fromkeys(kinds)
    )
    ask_questions(read)
    frame = _filled(read)
    return Covariates(
        X=frame,
        columns=frame[[]],
        notes=read.notes,
        inputs=inputs,
        table=read.table,
        label_columns=_label_columns(read.whole, layout),
    )


def open_rows(source: Source, layout: Layout, names: Sequence[str] = ()) -> tuple[Table, Bools]:
    """The table with any joined columns, and the rows that ``where`` keeps. Nothing is checked."""
    read, _ = _opened(source, layout, dict.fromkeys(names))
    return read.whole, read.selected


def _opened(
    source: Source, layout: Layout, kinds: Mapping[str, str | None]
) -> tuple[AsRead, list[Path]]:
    check_accepted(layout)
    whole = open_table(source, [*layout.named_columns, *kinds], layout)
    seconds = open_second_tables(whole, layout)
    paths = [table.path for table in (whole, *(second.table for second in seconds)) if table.path]
    return _selected(whole, seconds, None, layout, kinds)[0], paths


def _selected(
    whole: Table,
    seconds: Sequence[SecondTable],
    listing: from_table.Listing | None,
    layout: Layout,
    kinds: Mapping[str, str | None],
    disease: int = 0,
) -> tuple[AsRead, Bools | None]:
    """One pathogen's part of the tables and, if DATA is long, the rows that are its own."""
    notes = [*whole.notes, *(listing.table.notes if listing else ())]
    is_long = any(name in layout.where and has_column(whole, name) for name in layout.pathogen)
    whole, matches = joined(whole, seconds, layout.where, notes)
    where = layout.where
    if listing is not None:
        theirs = conditions_on(listing.table, where).keys() - conditions_on(whole, where).keys()
        where = {name: wanted for name, wanted in where.items() if name not in theirs}
        listing = from_table.tests_of(listing, layout, disease, notes)
    selected, own = selected_rows(whole, where, layout.pathogen, notes)
    read = AsRead(
        whole=whole,
        where=where,
        selected=selected,
        layout=layout,
        kinds=kinds,
        matches=matches,
        listing=listing,
        notes=notes,
    )
    return read, own if is_long else None


def _open_individuals(
    source: Source | None,
    listing: from_table.Listing | None,
    layout: Layout,
    names: Sequence[str | None],
) -> tuple[Table, Layout]:
    """The table of individuals, and the layout with the id that a table of tests implies."""
    with_id = dataclasses.replace(layout, id=layout.id or "id")
    if source is None:
        if listing is None:
            raise InputError("Give a file or frame to read, or a table of tests.")
        return from_table.individuals_of(listing, with_id), with_id
    implied = listing is not None and listing.ids is not None and layout.id is None
    layout = with_id if implied else layout
    table = open_table(source, [*layout.named_columns, *names], layout)
    if implied and "id" not in table:
        raise InputError(f"Say which column of {table.name} holds the tests' ids, with `id=`.")
    return table, layout


def _refuse_results_as_covariates(table: Table, layout: Layout, covariates: Sequence[str]) -> None:
    results = [table[name].cells for name in layout.result_columns]
    for position, name in enumerate(layout.result_columns):
        if results[position] in results[:position]:
            raise InputError(
                f"{quoted(name)} is named as a result twice, which would count its tests twice. "
                "Name each result column once.",
                columns=[name],
            )
    for name in layout.pathogen:
        if name in table and table[name].cells in results:
            raise table[name].error([], "holds results. Give `pathogen=` a column of names.")
    for name in covariates:
        if name in table and table[name].cells in results:
            raise InputError(
                f"{quoted(name)} holds test results, so as a covariate it would give the outcome "
                "away. Leave it out of the covariates.",
                columns=[name],
            )


def _filled(read: AsRead) -> pd.DataFrame:
    for name, kind in read.kinds.items():
        if kind is None and read.columns[name].isna().all():
            raise find(read.table, name).error([], "is blank in every row used. Leave it out.")
    return read.columns


def _label_columns(whole: Table, options: TableOptions) -> list[Column]:
    for name in options.categorical:
        find(whole, name)  # A misspelt name would leave the codes as numbers.
    names = {fold(name): name for name in (options.id, *options.keep) if name is not None}
    return [find(whole, name) for name in names.values()]
