"""Rows that a join left without a partner."""

from poolboost.data.cells.doubts import Doubt
from poolboost.errors import Answer
from poolboost.reading.as_read import AsRead
from poolboost.text import fold

_MISTYPED = Answer("The keys are mistyped or rows are missing: correct them. 007 is not 7", {})


def unmatched_keys(read: AsRead) -> Doubt | None:
    """A tube without its result or site, or a result without its tube.

    A list of traps may hold unused ones, and a list of retests need not hold everybody.
    """
    layout = read.layout
    results = set(map(fold, layout.result_columns))
    retests = set(map(fold, layout.result)) if layout.pools or layout.tests is not None else set()
    for match in read.matches:
        supplied = set(map(fold, match.columns))
        if match.unmatched.any() and not (supplied and supplied <= retests):
            return match.key.doubt(
                match.unmatched,
                f"has no row in {match.second_key.table.name}.",
                [_MISTYPED],
                "There is none, so the joined cells are blank",
            )
        if match.unused.any() and supplied & results:
            return match.second_key.doubt(
                match.unused,
                f"has no row in {match.key.table.name}, so its result would be lost.",
                [_MISTYPED],
                "These are controls or other work, to be left out",
            )
    return None
