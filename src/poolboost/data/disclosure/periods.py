"""Moved to `rounding`."""

from poolboost.data.disclosure.rounding import covered_periods

__all__ = ["covered_periods"]
