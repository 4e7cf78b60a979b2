"""TEMPORARY: old names, until their users have moved."""

# ruff: noqa
# mypy: ignore-errors
from poolboost.inference.newton import Point, Surface, blocks_of
