"""Files with results for several pathogens, each of which is read apart."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from poolboost.assay.grammar import for_pathogen
from poolboost.data.cells.kinds import categories, find, has_column
from poolboost.data.cells.table import Table
from poolboost.errors import InputError
from poolboost.reading.layout import Layout
from poolboost.reading.layouts.results import NEGATIVE, written_marks
from poolboost.reading.selection import conditions_on, rows_meeting
from poolboost.text import fold, quoted_list

_MOST_PATHOGENS = 200


def each_pathogen(
    tables: Sequence[Table], layout: Layout, in_matrix: int = 0
) -> dict[str | None, Layout]:
    """The pathogens of a wide file, a long one or a matrix, each with the layout of its tests."""
    found: Mapping[str, Layout]
    if in_matrix > 1:
        names = layout.pathogen or [f"Z{i + 1}" for i in range(in_matrix)]
        if (
            len(set(map(fold, names))) != in_matrix
            or len(names) > in_matrix
            or layout.result_columns
        ):
            raise InputError(
                f"The matrix holds the results for {in_matrix} pathogens. Give `pathogen=` "
                "that many names, or leave it out, and name no result columns."
            )
        found = dict.fromkeys(names, layout)
    elif layout.is_wide:
        found = layout.wide_layouts()
    elif layout.pathogen:
        found = _long_layouts(tables, layout)
    else:
        return {None: layout}
    stated = [(quantity, given) for quantity, given in layout.rates.items() if given is not None]
    return {
        name: own.with_settings(
            **{q: for_pathogen(given, q, name, [*found]) for q, given in stated}
        )
        for name, own in found.items()
    }


def _long_layouts(tables: Sequence[Table], layout: Layout) -> dict[str, Layout]:
    if len(layout.pathogen) > 1:
        raise InputError(
            f"`pathogen=` lists {quoted_list(layout.pathogen)}, so write "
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
    for result in (each for each in layout.result_columns or ["result"] if each in table):
        column.refuse_rows(
            (levels.codes < 0) & (written_marks(column.table[result], layout) >= NEGATIVE),
            "names no pathogen, though the row has a result. Fill it in. If the column says only "
            "what was found, give each pathogen a result column.",
        )
    others = {key: wanted for key, wanted in layout.where.items() if fold(key) != fold(name)}
    return {each: replace(layout, where={**others, name: (each,)}) for each in levels.categories}
