"""Which columns of a lab's sheet hold a protocol's pools and results."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from poolboost.data.cells.table import Table
from poolboost.data.cells.values import Cells, matches
from poolboost.errors import InputError
from poolboost.reading.layout import Layout, Pool
from poolboost.reading.layouts.pathogens import each_pathogen
from poolboost.study.protocols import Array, Protocol
from poolboost.text import counted, fold, quoted

_POOL_RESULT = r"(pool|pool_\d+|row_pool|column_pool)_result"
_RESULT_WORDS = r"pos|neg|positive|negative|(?:not )?detected"


def has_pathogen_rows(tables: Sequence[Table], layout: Layout) -> bool:
    """Whether ``pathogen`` is a column of one of the tables."""
    return len(layout.pathogen) == 1 and not layout.is_wide and _has(tables, layout.pathogen[0])


def layouts_by_pathogen(
    tables: Sequence[Table], protocol: Protocol, given: Layout
) -> dict[str | None, Layout]:
    """Columns that the user did not name have the names that ``assign`` gives them."""
    usual = protocol.result_columns(bool(given.pathogen) and not has_pathogen_rows(tables, given))
    alone = [usual.pop(name) for name in protocol.individual_tests]
    pools = [Pool((_as_spelt(tables, name),), result) for name, result in usual.items()]
    partial = isinstance(protocol, Array) and 0 < len(given.pools) < len(pools)
    if len(given.pools) > len(pools) or len(given.result) > len(alone) or partial:
        raise InputError(
            f"{protocol} has {counted(len(pools), 'kind')} of pool and "
            f"{counted(len(alone), 'test')} of a specimen alone, which does not match `pools=` "
            "and `result=`. Name them in the order of testing, or change `protocol=`."
        )
    full = replace(
        given,
        pools=(*given.pools, *pools[len(given.pools) :]),
        result=(*given.result, *alone[len(given.result) :]),
    )
    layouts = {
        name: replace(
            own,
            pools=tuple(Pool(keys, _as_spelt(tables, result)) for keys, result in own.pools),
            result=tuple(_as_spelt(tables, result) for result in own.result),
        )
        for name, own in each_pathogen(tables, full).items()
    }
    names = [name for own in layouts.values() for name in own.result_columns]
    _refuse_unread_results(tables, names, protocol, given, is_wide=full.is_wide)
    return layouts


def with_columns_to_come(
    tables: Sequence[Table], protocol: Protocol, given: Layout, layouts: Sequence[Layout]
) -> Table:
    """The sheet, with an empty column for each later pool or result that it has none for yet."""
    stages = [layer.stage for layer in protocol.pool_layers]
    unnamed = range(len(given.pools), len(stages))
    keys = [layouts[0].pools[place].keys[0] for place in unnamed if stages[place] > 1]
    results = [own.pools[place].result for place in unnamed for own in layouts]
    for place in range(len(given.result), len(protocol.individual_tests)):
        results += [own.result[place] for own in layouts]
    absent = [name for name in dict.fromkeys([*keys, *results]) if not _has(tables, name)]
    sheet, empty = tables[0], pd.Series([None] * len(tables[0]), dtype=object)
    # A join fills and checks only the columns that are asked for.
    asked = (*sheet.asked, *results)
    return replace(sheet.with_columns(absent, lambda _: Cells(empty)), asked=asked)


def _refuse_unread_results(
    tables: Sequence[Table], names: list[str], protocol: Protocol, given: Layout, *, is_wide: bool
) -> None:
    """Results under another name, or of another protocol, would be ordered again."""
    absent = [name for name in names if not _has(tables, name)]
    of_pathogen = "(_.+)?" if is_wide else ""
    for table in tables:
        for index, header in enumerate(table.headers):
            name = _snake(header)
            if name in map(_snake, names) or re.match("(typed_)?(call|next_test)", name):
                continue
            usual = re.fullmatch(rf"{_POOL_RESULT}{of_pathogen}|result|confirm_\d+", name)
            instead = absent and (
                re.search("result|retest", name)
                or matches(table.cells(index).folded, _RESULT_WORDS).any()
            )
            if instead or (usual and not given.result_columns):
                lacking = (
                    f" It has no {quoted(absent[0])}: if that is right, add it." if absent else ""
                )
                raise InputError(
                    f"{table.name} has a column {quoted(header)}, which {protocol} would not "
                    "read. Give the `protocol=` and any `pathogen=` that the sheet was made with, "
                    f"or name the columns with `pools=` and `result=`.{lacking}",
                    columns=[header],
                )


def _has(tables: Sequence[Table], name: str) -> bool:
    return any(name in table for table in tables)


def _as_spelt(tables: Sequence[Table], name: str) -> str:
    """The tables' spelling of a name, such as Pool Result for pool_result."""
    similar = (each for table in tables for each in table.headers if _snake(each) == _snake(name))
    return name if _has(tables, name) else next(similar, name)


def _snake(name: str) -> str:
    return re.sub(r"[\W_]+", "_", fold(name)).strip("_")
