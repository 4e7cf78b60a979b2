"""The one reader behind every command and `poolboost.read`."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import pandas as pd

from poolboost.data.cells.kinds import find, has_column, header_names, typed
from poolboost.data.cells.options import TableOptions
from poolboost.data.cells.table import Column, Table
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.reading import assembly
from poolboost.reading.dataset import Covariates, Dataset
from poolboost.reading.formats.sources import open_table
from poolboost.reading.layout import Accuracy, Layout, Pool, Source
from poolboost.reading.layouts import from_table
from poolboost.reading.layouts.from_columns import column_batches
from poolboost.reading.layouts.split_pools import refuse_cut_pools
from poolboost.reading.selection import conditions_met, refuse_repeated_ids, selected_rows
from poolboost.text import as_text, fold, quoted

Names: TypeAlias = str | Iterable[str]


def read(
    source: Source | None = None,
    covariates: Names = (),
    *,
    pools: Sequence[tuple[Names, str]] = (),
    result: Names = (),
    size: str | None = None,
    tests: Source | None = None,
    id: str | None = None,
    sensitivity: Accuracy | None = None,
    specificity: Accuracy | None = None,
    assay: str | None = None,
    where: Mapping[str, Any] | None = None,
    cluster: str | None = None,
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
) -> tuple[pd.DataFrame, PooledTests]:
    """Read covariates and tests from a lab's file or from a frame.

    Each keyword is the command-line option of the same name, and they combine. Rows left out and
    results not counted are reported as `DataWarning`.

    Parameters
    ----------
    source : path, or pandas or Polars DataFrame
        CSV, TSV, xlsx or Parquet. It may be left out when ``tests`` is all there is.
    covariates : list of str
        Columns, or ``year(Date)``, ``month(Date)``, ``week(Date)`` and ``date(Time)``.
    pools : list of (key, result)
        Rows with the same key were tested together. A key may be a list of columns. Give one pair
        for each stage or array axis.
    result : str or list of str
        Columns holding a test of the row alone.
    size : str, optional
        The column with the number of specimens that a row stands for.
    tests : path or DataFrame, optional
        A table with the columns ``test``, ``id`` and ``result``, and optionally ``se``, ``sp``,
        ``assay`` and ``stage``; or a matrix from groupTesting or GB4GT.
    id : str, optional
        The column with each row's own identifier.
    sensitivity, specificity : float, str or dict
        A number, a column, ``"estimate"``, or a dict whose keys are assay labels, result columns
        or ``"label:column"``. There is no default.
    assay : str, optional
        The column of assay labels.
    where : dict, optional
        Keep only rows with this value, or one of these values, in each column.
    cluster : str, optional
        The column of traps or sites, which stay whole in folds and resamples.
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

    Returns
    -------
    X : DataFrame
        The covariates of the rows in use. Its index is that of a pandas ``source``, or else each
        row's position among the data rows.
    tests : PooledTests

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
    layout = Layout(
        pools=_pools(pools, source),
        results=_names(result),
        size=size,
        tests=tests,
        id=id,
        sensitivity=sensitivity,
        specificity=specificity,
        assay=assay,
        where=_conditions(where),
        cluster=cluster,
        categorical=_names(categorical),
        positive=_names(positive),
        negative=_names(negative),
        not_tested=_names(not_tested),
        dash=dash,
        cleared=cleared,
        sheet=sheet,
        tests_sheet=tests_sheet,
        dates=dates,
        decimal=decimal,
    )
    dataset = read_dataset(source, layout, _names(covariates))
    for note in dataset.notes:
        warn(note)
    index = (
        source.index if isinstance(source, pd.DataFrame) else pd.RangeIndex(dataset.n_input_rows)
    )
    if len(dataset.X) < len(index):
        index = index[dataset.source_rows]
    return dataset.X.set_axis(index), dataset.tests.with_index(index)


def read_dataset(
    source: Source | None,
    layout: Layout,
    covariates: Sequence[str] = (),
    columns: Sequence[str] = (),
    by: Sequence[str] = (),
) -> Dataset:
    """Read tests and covariates. ``columns`` are typed like covariates, and ``by`` as labels."""
    _check_layout(layout)
    listing = None if layout.tests is None else from_table.open_tests(layout)
    whole, layout = _open_individuals(source, listing, layout, [*covariates, *columns, *by])
    _refuse_results_as_covariates(whole, layout, covariates)
    notes = [*whole.notes, *(listing.table.notes if listing else ())]
    where = {
        name: values
        for name, values in layout.where.items()
        if has_column(whole, name) or not (listing and has_column(listing.table, name))
    }
    selected = selected_rows(whole, where, notes)
    refuse_cut_pools(whole, conditions_met(whole, where), layout)
    table, sizes = assembly.without_fillers(whole.take(selected), layout, notes)
    if layout.id is not None:
        refuse_repeated_ids(table[layout.id])
    listed = [from_table.table_batch(listing, table, selected, layout, notes)] if listing else []
    batches = [*column_batches(table, layout, listed, notes), *listed]
    tests = assembly.pooled_tests(batches, table, sizes, layout, notes)
    return Dataset(
        X=_frame(table, dict.fromkeys(covariates)),
        columns=_frame(table, dict.fromkeys(columns) | dict.fromkeys(by, "label")),
        notes=notes,
        inputs=[t.path for t in (whole, listing.table if listing else None) if t and t.path],
        table=table,
        label_columns=_label_columns(whole, layout),
        numbered=source is not None,
        tests=tests,
        test_counts=[(batch.name, len(batch)) for batch in batches],
    )


def read_covariates(
    source: Source,
    kinds: Mapping[str, str | None] | Sequence[str] = (),
    *,
    id: str | None = None,
    keep: Names = (),
    where: Mapping[str, Any] | None = None,
    categorical: Names = (),
    sheet: str | None = None,
    dates: str | None = None,
    decimal: str | None = None,
) -> Covariates:
    """Read a table without tests. ``kinds`` names the columns, and may say what each must be."""
    options = TableOptions(
        id=id,
        keep=_names(keep),
        where=_conditions(where),
        categorical=_names(categorical),
        sheet=sheet,
        dates=dates,
        decimal=decimal,
    )
    whole = open_table(source, header_names([*options.named_columns, *kinds]), options)
    notes = list(whole.notes)
    table = whole.take(selected_rows(whole, options.where, notes))
    if id is not None:
        refuse_repeated_ids(table[id])
    return Covariates(
        X=_frame(table, kinds if isinstance(kinds, Mapping) else dict.fromkeys(kinds)),
        columns=_frame(table, {}),
        notes=notes,
        inputs=[whole.path] if whole.path else [],
        table=table,
        label_columns=_label_columns(whole, options),
    )


def _open_individuals(
    source: Source | None, listing: from_table.Listing | None, layout: Layout, names: Sequence[str]
) -> tuple[Table, Layout]:
    """The table of individuals, and the layout with the id that a table of tests implies."""
    with_id = dataclasses.replace(layout, id=layout.id or "id")
    if source is None:
        if listing is None:
            raise InputError("Give a file or frame to read, or a table of tests.")
        return from_table.individuals_of(listing, with_id), with_id
    implied = listing is not None and listing.ids is not None and layout.id is None
    layout = with_id if implied else layout
    table = open_table(source, header_names([*layout.named_columns, *names]), layout)
    if implied and "id" not in table:
        raise InputError(f"Say which column of {table.name} holds the tests' ids, with --id COL.")
    return table, layout


def _names(names: Any) -> tuple[str, ...]:
    if names is None:
        return ()
    single = isinstance(names, str) or not isinstance(names, Iterable)
    return tuple(map(as_text, [names] if single else names))


def _conditions(where: Mapping[str, Any] | None) -> dict[str, tuple[str, ...]]:
    if not isinstance(where, Mapping | None):
        raise InputError("where must be a dict, as in where={'Virus': 'WNV'}.")
    return {str(name): _names(values) for name, values in (where or {}).items()}


def _pools(pools: Any, source: Source | None) -> tuple[Pool, ...]:
    if any(isinstance(pool, str) or len(pool) != 2 for pool in pools or ()):
        raise InputError("pools must be a list of pairs, as in pools=[('pool', 'pool result')].")

    def keys(key: Names) -> tuple[str, ...]:
        composite = isinstance(key, str) and key not in getattr(source, "columns", ())
        return _names(str(key).split(",") if composite else key)

    return tuple(Pool(keys(key), as_text(result)) for key, result in pools or ())


def _check_layout(layout: Layout) -> None:
    if not layout.result_columns and layout.tests is None:
        raise InputError(
            "Say where the tests are: --result COL for a test of each row, --pool KEY RESULT for "
            "rows tested together, or --tests FILE."
        )
    if not all(pool.keys for pool in layout.pools):
        raise InputError("--pool needs a key column and a result column.")
    for pool in layout.pools:
        if fold(pool.result) in map(fold, pool.keys):
            raise InputError(
                f"{quoted(pool.result)} is both the key and the result of --pool. The key is the "
                "column that names each pool."
            )
    if layout.dash not in (None, "negative", "not-retested"):
        raise InputError(f"dash must be 'negative' or 'not-retested', not {layout.dash!r}.")
    if layout.cleared not in (None, "tested", "inferred"):
        raise InputError(f"cleared must be 'tested' or 'inferred', not {layout.cleared!r}.")


def _refuse_results_as_covariates(table: Table, layout: Layout, covariates: Sequence[str]) -> None:
    results = [table[name].cells for name in layout.result_columns]
    for position, name in enumerate(layout.result_columns):
        if results[position] in results[:position]:
            raise InputError(
                f"{quoted(name)} is named as a result twice, which would count its tests twice. "
                "Name each result column once."
            )
    for name in covariates:
        if name in table and table[name].cells in results:
            raise InputError(
                f"{quoted(name)} holds test results, so as a covariate it would give the outcome "
                "away. Leave it out of the covariates."
            )


def _frame(table: Table, kinds: Mapping[str, str | None]) -> pd.DataFrame:
    columns = {name: typed(table, name, kind) for name, kind in kinds.items()}
    for name, values in columns.items():
        if kinds[name] is None and values.isna().all():
            raise InputError(
                f"{table.name}: column {quoted(name)} is blank in every row used. Leave it out, "
                "or, if it holds formulas, save the workbook from a spreadsheet program."
            )
    return pd.DataFrame(columns, index=pd.RangeIndex(len(table)))


def _label_columns(whole: Table, options: TableOptions) -> list[Column]:
    for name in options.categorical:
        find(whole, name)  # A misspelt name would leave the codes as numbers.
    names = {fold(name): name for name in (options.id, *options.keep) if name is not None}
    return [find(whole, name) for name in names.values()]
