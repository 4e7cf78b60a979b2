"""TEMPORARY: old names, until their users have moved."""

# ruff: noqa
# mypy: ignore-errors
from poolboost.inference import quick_limits
from poolboost.inference.quick_limits import Smooth


class Target(quick_limits.Target):
    def __init__(self, quantity):
        super().__init__(quantity, 1)

    def negated(self):
        return quick_limits.Target(self.quantity, -1)
