"""Moved."""

from poolboost.data.encoding import Indicators  # noqa: F401
