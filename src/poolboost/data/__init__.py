"""Pooled tests, tables, layouts and covariate encoding."""
