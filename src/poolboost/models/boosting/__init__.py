"""Gradient boosting on the pooled likelihood."""
