"""Files with results for several pathogens, each of which is read apart."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from poolboost.assay.grammar import for_pathogen
from poolboost.data.cells.kinds import categories, find, has_column
from poolboost.data.cells.table import Table
from poolboost.errors import InputError
from poolboost.reading.layout import Layout, Pool
from poolboost.reading.layouts.results import NEGATIVE, result_marks
from poolboost.reading.selection import conditions_on, rows_meeting
from poolboost.text import fold, listed, quoted

PLACEHOLDER = "{}"
_MOST_PATHOGENS = 200


@dataclass(frozen=True)
class PathogenLayout:
    """One pathogen, and the layout of its tests alone."""

    name: str | None
    layout: Layout
    column: str | None = None
    """In a long file, the column that names each row's pathogen."""


def is_wide(layout: Layout) -> bool:
    """Whether each pathogen has result columns of its own."""
    return any(PLACEHOLDER in name for name in layout.result_columns)


def wide_layouts(layout: Layout) -> list[PathogenLayout]:
    """A layout for each named pathogen, with its name in place of ``{}``."""
    if not layout.pathogen:
        raise InputError("{} in a column's name stands for a pathogen. List them in `pathogen=`.")
    if shared := [name for name in layout.result_columns if PLACEHOLDER not in name]:
        raise InputError(
            f"{quoted(shared[0])} would count as a result for every pathogen. Write {{}} where "
            "the pathogen stands in each result column's name.",
            columns=shared[:1],
        )
    if len(set(map(fold, layout.pathogen))) < len(layout.pathogen):
        raise InputError("`pathogen=` names a pathogen twice. Name each once.")
    return [PathogenLayout(name, _filled_in(layout, name)) for name in layout.pathogen]


def _filled_in(layout: Layout, pathogen: str) -> Layout:
    def filled(value: Any) -> Any:
        if isinstance(value, Pool):
            return Pool(*map(filled, value))
        if isinstance(value, tuple):
            return tuple(map(filled, value))
        return value.replace(PLACEHOLDER, pathogen) if isinstance(value, str) else value

    names = ("pools", "result", "size", "n_pools", "total", "assay")
    changes = {name: filled(getattr(layout, name)) for name in names}
    return dataclasses.replace(layout, pathogen=(), **changes)


def each_pathogen(
    tables: Sequence[Table], layout: Layout, matrix_results: int = 1
) -> list[PathogenLayout]:
    """The pathogens of a wide file, a long one or a matrix, each with its own accuracy."""
    if matrix_results > 1:
        names = layout.pathogen or [f"Z{i + 1}" for i in range(matrix_results)]
        if len(set(map(fold, names))) != matrix_results or layout.result_columns:
            raise InputError(
                f"The matrix holds the results for {matrix_results} pathogens. Give `pathogen=` "
                "that many names, or leave it out, and name no result columns."
            )
        found = [PathogenLayout(name, layout) for name in names]
    elif is_wide(layout):
        found = wide_layouts(layout)
    elif layout.pathogen:
        found = _long_layouts(tables, layout)
    else:
        return [PathogenLayout(None, layout)]
    names = [str(each.name) for each in found]
    return [
        dataclasses.replace(each, layout=_with_own_accuracy(each.layout, name, names))
        for each, name in zip(found, names, strict=True)
    ]


def _with_own_accuracy(layout: Layout, name: str, names: Sequence[str]) -> Layout:
    stated = {"sensitivity": layout.sensitivity, "specificity": layout.specificity}
    own: dict[str, Any] = {
        quantity: for_pathogen(given, quantity, name, names)
        for quantity, given in stated.items()
        if given is not None
    }
    return dataclasses.replace(layout, **own)


def _long_layouts(tables: Sequence[Table], layout: Layout) -> list[PathogenLayout]:
    if len(layout.pathogen) > 1:
        raise InputError(
            f"`pathogen=` lists {listed([quoted(name) for name in layout.pathogen])}, so write "
            "{} where the pathogen stands in the result columns' names, as in `result='{}'`. If "
            "the file has a row for each pathogen, name the one column that tells them apart."
        )
    (name,) = layout.pathogen
    table = ([table for table in tables if has_column(table, name)] or tables[:1])[-1]
    column = find(table.take(rows_meeting(table, conditions_on(table, layout.where))), name)
    levels = categories(column)
    if not 0 < len(levels.categories) <= _MOST_PATHOGENS:
        raise column.error(
            [], f"must name 1 to {_MOST_PATHOGENS} pathogens, but has {len(levels.categories):,}."
        )
    for result in (
        column.table[each] for each in layout.result_columns or ["result"] if each in table
    ):
        column.refuse_rows(
            (levels.codes < 0) & (result_marks(result, layout, strict=False) >= NEGATIVE),
            "names no pathogen, though the row has a result. Fill it in. If the column says only "
            "what was found, give each pathogen a result column.",
        )
    others = {key: wanted for key, wanted in layout.where.items() if fold(key) != fold(name)}
    return [
        PathogenLayout(level, dataclasses.replace(layout, where={**others, name: (level,)}), name)
        for level in levels.categories
    ]
