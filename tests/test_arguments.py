"""Numbers as they are typed, and the checks of single values."""

import math

import pytest

from poolboost import arguments
from poolboost.errors import InputError


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.02", 0.02),
        ("0,02", 0.02),
        ("0,020", 0.02),
        (" 2 %", 0.02),
        ("2,5%", 0.025),
        ("-1E3", -1000),
        ("20 000", 20_000),
        ("1.500", 1.5),
        ("1,500", None),
        ("1,2,3", None),
        ("nan", None),
        ("1_000", None),
        ("", None),
    ],
)
def test_a_typed_number(text, expected):
    assert arguments.number_in(text) == expected


def test_a_comma_that_may_mark_thousands_is_not_guessed():
    with pytest.raises(InputError, match=r"Write 20000 or 20\.$"):
        arguments.typed_number("`budget=`", "20,000")


@pytest.mark.parametrize("value", [0, 1.5, math.nan, math.inf, True, None, "0.5"])
def test_a_refusal_states_the_limits(value):
    assert arguments.number("x", 1, above=0, at_most=1) == 1
    with pytest.raises(InputError, match=r"Give a number above 0 and at most 1\."):
        arguments.number("x", value, above=0, at_most=1)
