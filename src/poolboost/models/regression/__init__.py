"""Regression on the pooled likelihood."""
