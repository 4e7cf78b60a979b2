"""The list of checks. A check's question has its name, with hyphens for underscores."""

from collections.abc import Callable, Sequence

from poolboost.data.cells.options import TableOptions
from poolboost.errors import InputError
from poolboost.reading.checks import covariates, keys, results, rows
from poolboost.reading.dataset import Dataset
from poolboost.text import quoted, suggestion

CHECKS: Sequence[Callable[[Dataset], None]] = (
    keys.unmatched_keys,
    keys.split_pools,
    rows.summary_rows,
    rows.totals_row,
    rows.pool_size,
    rows.several_pathogens,
    rows.repeated_tubes,
    rows.pasted_twice,
    keys.placeholder_key,
    keys.pool_numbers_restart,
    keys.merged_keys,
    results.dashes,
    results.copied_negatives,
    results.only_positives,
    results.unrelated_results,
    keys.site_numbers_restart,
    covariates.missing_code,
    covariates.mistyped_year,
)
"""In order: those that explain a later step's error come before the first to take that step."""
_ASKED_WHILE_PARSING = ("sheet", "short-rows", "quotation-marks", "dates", "decimal")


def _name(check: Callable[[Dataset], None]) -> str:
    return check.__name__.replace("_", "-")


def ask_questions(data: Dataset) -> None:
    """Raise the `Question` of the first check that has one and is not accepted."""
    for check in CHECKS:
        if _name(check) not in data.layout.accept:
            check(data)


def check_accepted(options: TableOptions) -> None:
    """Refuse a name that no question has."""
    known = [*map(_name, CHECKS), *_ASKED_WHILE_PARSING]
    for name in options.accept:
        if name not in known:
            raise InputError(
                f"`accept=` names {quoted(name)}, which is no question. "
                + suggestion(name, known, "questions")
            )
