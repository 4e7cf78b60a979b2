"""Moved."""

from poolboost.data.covariates import paired  # noqa: F401
