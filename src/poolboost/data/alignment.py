"""Moved."""

from poolboost.data.frames import aligned  # noqa: F401
