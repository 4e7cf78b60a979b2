"""The largest inputs accepted. Each is far above real use; docs/limits.md explains them."""

from poolboost.errors import InputError

MAX_FILE_BYTES = 1 << 30
MAX_WORKBOOK_BYTES = 1 << 30
"""Unpacked."""
MAX_WORKBOOK_CELLS = 30_000_000
"""In the rectangle that spans a sheet's used cells, or in a data set of Stata, SAS or SPSS."""
MAX_PARQUET_BYTES = 4 << 30
"""Unpacked."""
MAX_CELLS = 250_000_000
MAX_ROWS = 20_000_000
MAX_COLUMNS = 20_000
MAX_TITLE_ROWS = 200
MAX_POOL_SIZE = 1_000_000
"""Specimens in one test."""
MAX_COUNT = 10**12
"""Pools or specimens that one summary row counts."""
MAX_SUBGROUP_ROWS = 100_000
"""Rows linked to one another by shared tests."""
MAX_CATEGORY_LEVELS = 5_000
"""Of a covariate."""


def check(name: str, size: int, limit: int, unit: str) -> None:
    """Refuse a table that is past one of these limits."""
    if size > limit:
        raise InputError(
            f"{name} has more than {limit:,} {unit}, which is the limit. "
            "Export only the rows and columns that you need."
        )


def check_levels(place: str, column: str, count: int) -> None:
    """Refuse a category with too many levels. ``place`` names the column in the message."""
    if count > MAX_CATEGORY_LEVELS:
        raise InputError(
            f"{place} has {count:,} different values, and a category may have "
            f"{MAX_CATEGORY_LEVELS:,}. Leave it out if it is an identifier, or else combine some "
            "of its values.",
            columns=[column],
        )
