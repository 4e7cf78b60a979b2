"""Files with results for several pathogens, each of which is read apart."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from poolboost.data.cells.kinds import categories, find, has_column
from poolboost.data.cells.table import Table
from poolboost.errors import InputError
from poolboost.reading.layout import Layout, Pool
from poolboost.text import fold, listed, quoted

PLACEHOLDER = "{}"
_MOST_PATHOGENS = 200


@dataclass(frozen=True)
class Target:
    """One pathogen, and the layout of its tests alone."""

    name: str | None
    layout: Layout
    column: str | None = None
    """In a long file, the column that names each row's pathogen."""


def is_wide(layout: Layout) -> bool:
    """Whether each pathogen has result columns of its own."""
    return any(PLACEHOLDER in name for name in layout.result_columns)


def wide_targets(layout: Layout) -> list[Target]:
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
    return [Target(name, _filled_in(layout, name)) for name in layout.pathogen]


def _filled_in(layout: Layout, pathogen: str) -> Layout:
    def filled(value: Any) -> Any:
        if isinstance(value, Pool):
            return Pool(*map(filled, value))
        if isinstance(value, tuple):
            return tuple(map(filled, value))
        return value.replace(PLACEHOLDER, pathogen) if isinstance(value, str) else value

    names = ("pools", "result", "size", "n_pools", "total", "assay", "sensitivity", "specificity")
    changes = {name: filled(getattr(layout, name)) for name in names}
    return dataclasses.replace(layout, pathogen=(), **changes)


def long_targets(tables: list[Table], layout: Layout) -> list[Target]:
    """A target for each pathogen that the rows in view name."""
    if len(layout.pathogen) > 1:
        raise InputError(
            f"`pathogen=` lists {listed([quoted(name) for name in layout.pathogen])}, so write "
            "{} where the pathogen stands in the result columns' names, as in `result='{}'`. If "
            "the file has a row for each pathogen, name the one column that tells them apart."
        )
    (name,) = layout.pathogen
    holders = [table for table in tables if has_column(table, name)] or tables
    column = find(holders[-1], name)
    levels = categories(column)
    if not 0 < len(levels.categories) <= _MOST_PATHOGENS:
        raise column.error(
            [], f"must name 1 to {_MOST_PATHOGENS} pathogens, but has {len(levels.categories):,}."
        )
    return [Target(level, layout, name) for level in levels.categories]
