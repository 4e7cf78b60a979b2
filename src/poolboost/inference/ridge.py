"""TEMPORARY: old names, until their users have moved."""

# ruff: noqa
# mypy: ignore-errors
from poolboost.inference.objective import complete_information, ridge_coefficients
