"""TEMPORARY: old names, until their users have moved."""

# ruff: noqa
# mypy: ignore-errors
from poolboost.inference.flatness import flatness_at
from poolboost.inference.profile_limits import Profiler


class ProfileLimits(Profiler):
    def __init__(self, objective, peaks):
        super().__init__(objective, peaks, flatness_at(objective, peaks[0]), one_peak=True)
        self.peaks = peaks
