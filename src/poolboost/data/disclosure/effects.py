"""Moved to `terms`."""

from poolboost.data.disclosure.terms import rests_on_few_rows, smallest_leaf, sparse_cells

__all__ = ["rests_on_few_rows", "smallest_leaf", "sparse_cells"]
