"""The one reader behind every command and `poolboost.read`."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from poolboost.data.cells.kinds import find
from poolboost.data.cells.options import texts
from poolboost.data.cells.table import Table
from poolboost.data.frames import index_of
from poolboost.errors import InputError
from poolboost.feedback import collecting, warn
from poolboost.reading.checks.questions import ask_questions, check_accepted
from poolboost.reading.dataset import Dataset
from poolboost.reading.formats.sources import open_table
from poolboost.reading.joining import open_second_tables
from poolboost.reading.layout import Accuracy, Layout, Source
from poolboost.reading.layouts.from_table import Listing, open_tests
from poolboost.reading.layouts.pathogens import each_pathogen
from poolboost.reading.layouts.results import BLANK, UNFINISHED
from poolboost.text import quoted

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
        index = index_of(source)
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
    wide = layout.wide_layouts().values() if layout.is_wide else ()
    names = [*covariates, *columns, *by, *(name for each in wide for name in each.named_columns)]
    with collecting() as of_files:
        listings = [] if layout.tests is None else open_tests(layout)
        data, layout = _open_specimens(source, listings, layout, names)
        seconds = open_second_tables(data, layout)
    tables = [data, *(each.table for each in seconds), *(each.table for each in listings[:1])]
    kinds = dict.fromkeys(by, "label") | dict.fromkeys([*columns, *covariates])
    datasets, untested = [], []
    layouts = each_pathogen(tables, layout, len(listings))
    for (pathogen, own), listing in zip(layouts.items(), cycle(listings or [None])):
        with collecting() as notes:
            dataset = Dataset(data, seconds, own, kinds, covariates, listing, pathogen)
            _refuse_results_as_covariates(dataset.whole, own, covariates)
            if len(layouts) > 1 and _awaits_results(dataset):
                untested.append(f"{quoted(pathogen)} has no results, and was left out.")
                continue
            ask_questions(dataset)
            _ = dataset.tests  # Now, so that its notes are kept and its errors precede any output.
        _check_columns(dataset)
        dataset.notes = [str(note) for note in (*of_files, *notes)]
        datasets.append(dataset)
    if not datasets:
        raise InputError(f"{data.name} holds no test results for any pathogen.")
    datasets[0].notes.extend(untested)
    return datasets


def read_covariates(
    source: Source,
    kinds: Mapping[str, str | None] | Sequence[str] = (),
    layout: Layout | None = None,
) -> Dataset:
    """Read a table without tests. ``kinds`` names the columns, and may say what each must be."""
    kinds = kinds if isinstance(kinds, Mapping) else dict.fromkeys(kinds)
    layout = layout or Layout()
    check_accepted(layout)
    with collecting() as notes:
        data = open_table(source, [*layout.named_columns, *kinds], layout)
        dataset = Dataset(data, open_second_tables(data, layout), layout, kinds, list(kinds))
        ask_questions(dataset)
    _check_columns(dataset)
    dataset.notes = [str(note) for note in notes]
    return dataset


def _open_specimens(
    source: Source | None, listings: Sequence[Listing], layout: Layout, names: Sequence[str | None]
) -> tuple[Table, Layout]:
    """DATA, and the layout with the id that a table of tests implies."""
    with_id = dataclasses.replace(layout, id=layout.id or "id")
    if source is None:
        if not listings:
            raise InputError("Give a file or frame to read, or a table of tests.")
        return listings[0].everyone(with_id), with_id
    implied = layout.id is None and any(not listing.is_matrix for listing in listings)
    layout = with_id if implied else layout
    table = open_table(source, [*layout.named_columns, *names], layout)
    if implied and "id" not in table:
        raise InputError(f"Say which column of {table.name} holds the tests' ids, with `id=`.")
    return table, layout


def _awaits_results(dataset: Dataset) -> bool:
    """Whether every result is blank or pending, which should not stop the other pathogens."""
    marks = [column.marks for column in dataset.written]
    return bool(marks) and not dataset.listing and np.isin(marks, (BLANK, UNFINISHED)).all().item()


def _refuse_results_as_covariates(table: Table, layout: Layout, covariates: Sequence[str]) -> None:
    results = [table[name].cells for name in layout.result_columns]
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


def _check_columns(dataset: Dataset) -> None:
    """Refuse a covariate without values, and names that nothing has looked up yet."""
    for name, kind in dataset.kinds.items():
        if dataset.columns[name].isna().all() and kind is None:
            raise find(dataset.table, name).error([], "is blank in every row used. Leave it out.")
    layout = dataset.layout
    for name in filter(None, (*layout.categorical, layout.id, *layout.keep)):
        find(dataset.whole, name)
