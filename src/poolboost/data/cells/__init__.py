"""Columns of cells as people type them, read as numbers, dates, categories and booleans."""
