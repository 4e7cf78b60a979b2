"""Importance, effects, intervals and diagnostics of a fitted model."""
