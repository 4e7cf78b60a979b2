"""Finding columns by the words in their headers."""

import re

from poolboost.data.cells.kinds import header_names
from poolboost.data.cells.table import Column, Table
from poolboost.text import fold

_COLUMNS_SEARCHED = 200


def has_words(header: str, pattern: str) -> bool:
    """Whether a header holds the pattern as whole words. ``NumPools`` is ``num pools``."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_.\W]+", " ", header.replace("#", " number "))
    return not pattern or bool(re.search(rf"\b(?:{pattern})\b", fold(words)))


def columns_headed(table: Table, pattern: str = "") -> list[Column]:
    """The columns whose headers hold the pattern as whole words."""
    return [
        table.column_at(index)
        for index, header in enumerate(table.headers[:_COLUMNS_SEARCHED])
        if header and index not in table.uncalculated and has_words(header, pattern)
    ]


def unnamed_columns(table: Table, pattern: str = "") -> list[Column]:
    """Those of `columns_headed` that no setting names."""
    named = set(map(fold, header_names(table.asked)))
    return [each for each in columns_headed(table, pattern) if fold(each.name) not in named]
