"""Result columns whose cells may not be the tests that they seem."""

from itertools import combinations

import numpy as np
from scipy import special

from poolboost.assay.grammar import is_perfect
from poolboost.errors import Answer, InputError
from poolboost.reading.dataset import Dataset
from poolboost.reading.layouts.results import EMPTY_WORD, NEGATIVE, POSITIVE, uses_plus
from poolboost.text import quoted

_FILLED_IN_FROM = 20
_ONLY_POSITIVES_FROM = 10
_BY_CHANCE = 1e-4
_USUAL_ERROR = 0.02


def dashes(data: Dataset) -> None:
    """A dash that may mean negative, or that no test was done."""
    for each in [*data.listed_results, *data.settled]:
        if not each.doubtful_dashes.any():
            continue
        negative = Answer("It is a negative test", {"dash": "negative"})
        if uses_plus(each.column):
            answers = [Answer("It was not retested", {"dash": "not-retested"}), negative]
            cause = "follows a negative test, so it may mean negative or not retested."
        else:
            answers = [negative, Answer("It was not tested", {"not_tested": "-"})]
            cause = "may mean negative, as the column has no other negative, or not tested."
        reading = "negative" if uses_plus(each.column) or data.layout.dash else "blank"
        each.column.ask("dashes", each.doubtful_dashes, cause, answers, f"Read it as {reading}")


def copied_negatives(data: Dataset) -> None:
    """Exports often report each member of a negative pool as negative, though none was tested."""
    layout, columns = data.layout, data.settled
    # Under a perfect assay such results add nothing, tested or not.
    perfect = is_perfect(layout.sensitivity, "sensitivity") and not layout.dilution
    if layout.cleared or (perfect and is_perfect(layout.specificity, "specificity")):
        return
    for each in columns:
        negative, positive = each.under_earlier(only_pools=True)
        cleared, said = negative & ~positive, each.by_row
        n_negative, n_positive = (np.sum(cleared & (said == mark)) for mark in (NEGATIVE, POSITIVE))
        if n_negative >= max(_FILLED_IN_FROM, cleared.sum() / 2, 1000 * n_positive):
            each.column.ask(
                "copied-negatives",
                cleared & (said == NEGATIVE),
                "is in a negative pool, so it may be a test or only the pool's result copied down.",
                [
                    Answer("They were copied from the pool", {"cleared": "inferred"}),
                    Answer("Each was tested", {"cleared": "tested"}),
                ],
                "Count them as tests",
            )


def only_positives(data: Dataset) -> None:
    """A sheet that marks only its positives would show every test as positive.

    So would an instrument that leaves the Ct blank where nothing was amplified.
    """
    for each in [*data.listed_results, *data.settled]:
        positive, done = each.by_row == POSITIVE, each.by_row >= NEGATIVE
        if not done.any() or each.states_negatives(data.layout):
            continue
        unsettled = each.unexplained_blanks(data.settled if each in data.settled else [])
        least = 1 if data.layout.ct_below else max(_ONLY_POSITIVES_FROM, int(positive.sum()))
        followed_up = each.under_earlier()[1]
        if not data.layout.ct_below and np.sum(positive & followed_up) < _ONLY_POSITIVES_FROM:
            unsettled &= ~followed_up
        if unsettled.sum() >= least:
            holds = "Ct values and no word for negative" if data.layout.ct_below else "positives"
            each.column.ask(
                "only-positives",
                unsettled,
                f"may mean negative, as the column holds only {holds}.",
                [Answer("A blank is negative", {"negative": EMPTY_WORD})],
                "A blank was not tested",
            )


def unrelated_results(data: Dataset) -> None:
    """A column for each virus looks like a test and its repeat, except that they seldom agree."""
    for one, other in combinations([each for each in data.settled if not each.keys], 2):
        done = (one.outcome >= NEGATIVE) & (other.outcome >= NEGATIVE)
        neither, just_one, both = np.bincount((one.outcome + other.outcome)[done], minlength=3)
        if not neither or just_one < max(2 * both, 1):
            continue
        missed, false = _error_rates(data)
        expected = 2 * (false * done.sum() + missed * (both + 1) / (1 - missed))
        if special.gammainc(just_one, expected) < _BY_CHANCE and just_one > 1:
            names = [one.column.name, other.column.name]
            alone = [each.column.name for each in data.settled if not each.keys]
            each_apart = Answer("They are different pathogens", {"pathogen": alone, "result": "{}"})
            apart = [] if data.layout.pools or data.listed or data.layout.pathogen else [each_apart]
            data.layout.ask(
                "unrelated-results",
                f"{quoted(names[0])} and {quoted(names[1])} count as tests for one infection, yet "
                f"agree on only {both:,} of {both + just_one:,} positives.",
                [*apart, *(Answer(f"Use only {quoted(n)}", {"result": n}) for n in names)],
                "They are tests for the same infection",
                rows=one.column.table.numbers_of(done & (one.outcome != other.outcome)).tolist(),
                columns=names,
            )


def _error_rates(data: Dataset) -> tuple[float, float]:
    """The most that the stated assay misses, and calls falsely."""
    try:
        tests = data.tests
    except InputError:  # Under a perfect assay, results that disagree are impossible.
        return 0, 0
    rates = tests.sensitivity, tests.specificity
    missed, false = (float(np.nan_to_num(1 - each, nan=_USUAL_ERROR).max()) for each in rates)
    return missed, false
