"""TEMPORARY: old names, until their users have moved."""


# ruff: noqa
# mypy: ignore-errors
def Profiler(solution):
    return solution.profiler
