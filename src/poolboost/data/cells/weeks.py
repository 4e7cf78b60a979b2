"""Moved."""

from poolboost.data.cells.date_parts import ISO, MMWR  # noqa: F401
from poolboost.data.cells.dates import Days  # noqa: F401
