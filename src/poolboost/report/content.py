"""Moved to `frame`."""

from poolboost.report.frame import Block, Section, TextTable, Tile, note

__all__ = ["Block", "Section", "TextTable", "Tile", "note"]
