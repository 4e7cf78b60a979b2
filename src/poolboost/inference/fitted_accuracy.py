"""TEMPORARY: old names, until their users have moved."""

# ruff: noqa
# mypy: ignore-errors
from poolboost.inference import solution
from poolboost.inference.accuracy import accuracy_table


def fit_accuracy(tests, score, link, level):
    return solution.fit_accuracy(tests, score, link).accuracy(level)
