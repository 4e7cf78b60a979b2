"""Arithmetic in formulas is read as R reads it."""

import numpy as np
import pandas as pd
import pytest

import poolboost as pb
from poolboost.models.regression.formula.expressions import numbers
from poolboost.models.regression.formula.parsing import parse

COUNT = 40
_rng = np.random.default_rng(0)
age, k, flag = _rng.uniform(15, 45, COUNT), _rng.integers(0, 5, COUNT), _rng.integers(0, 2, COUNT)
VALUES = {"age": age, "k": 1.0 * k, "flag": 1.0 * flag}

# R's ?Syntax, from the loosest: each sign's rank and its meaning.
BINARY = {
    "|": (1, np.logical_or),
    "&": (2, np.logical_and),
    "<": (4, np.less),
    ">=": (4, np.greater_equal),
    "==": (4, np.equal),
    "!=": (4, np.not_equal),
    "+": (5, np.add),
    "-": (5, np.subtract),
    "*": (6, np.multiply),
    "/": (6, np.divide),
    "%%": (7, np.mod),
    "%/%": (7, np.floor_divide),
    "^": (9, np.power),
    "**": (9, np.power),
}
UNARY = {"!": (3, np.logical_not), "-": (8, lambda x: 0 - x)}


def value_of(text):
    [factor] = parse(text).factors
    return numbers(factor.tree, VALUES, COUNT)


def random_expression(rng, depth):
    """Text with only the brackets that R needs, its rank, and its value by NumPy."""
    if depth == 0 or rng.random() < 0.15:
        leaf = rng.choice([*VALUES, "2", "0.5", "30"])
        return leaf, 10, VALUES[leaf] if leaf in VALUES else np.full(COUNT, float(leaf))

    def operand(least):
        text, rank, value = random_expression(rng, depth - 1)
        return text if rank >= least else f"({text})", value

    if rng.random() < 0.2:
        sign = rng.choice(list(UNARY))
        rank, function = UNARY[sign]
        parts = [("", None), operand(rank)]
    else:
        sign = rng.choice(list(BINARY))
        rank, function = BINARY[sign]
        parts = [operand(rank + (rank in (4, 9))), operand(rank + (rank != 9))]
    arguments = [value for _, value in parts if value is not None]
    with np.errstate(all="ignore"):
        value = np.where(np.isnan(arguments).any(axis=0), np.nan, function(*arguments))
    return f"{parts[0][0]}{sign}{' ' * rng.integers(2)}{parts[1][0]}", rank, value


def test_random_expressions_agree_with_numpy():
    rng, checked = np.random.default_rng(1), 0
    while checked < 200:
        text, _, expected = random_expression(rng, 4)
        if any(name in text for name in VALUES):
            np.testing.assert_array_equal(value_of(f"I({text})"), expected, text)
            name = parse(f"I({text})").factors[0].name
            np.testing.assert_array_equal(value_of(name), expected, name)
            checked += 1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I((age-30)^2)", (age - 30) ** 2),
        ("{(age-30)^2}", (age - 30) ** 2),
        ("I(age^(1/2))", np.sqrt(age)),
        ("I(age^-1)", 1 / age),
        ("I(-k^2)", -(k**2)),
        ("I(2^k^2)", 2.0 ** (k**2)),
        ("log((age + 1)^2)", 2 * np.log(age + 1)),
        ("I(k > 1 & flag)", (k > 1) & (flag == 1)),
        ("I(k > 3 | age < 20 & flag)", (k > 3) | ((age < 20) & (flag == 1))),
        ("I(k > 1 and not flag)", (k > 1) & (flag == 0)),
        ("I(!k > 1)", k <= 1),
        ("I(2 * k %% 3)", 2 * (k % 3)),
        ("I(2 * k % 3)", 2 * k % 3),
        ("I(k %in% c(0, 3, 4))", np.isin(k, [0, 3, 4])),
        ("I(flag == TRUE)", flag),
        ("ifelse(flag, pmax(age, 30), -1)", np.where(flag, np.maximum(age, 30), -1)),
        ("sin(2*pi*age/52)", np.sin(2 * np.pi * age / 52)),
    ],
)
def test_worked_expressions(text, expected):
    np.testing.assert_allclose(value_of(text), 1.0 * expected)


def test_terms_that_differ_only_in_brackets_are_two_terms():
    X = pd.DataFrame(VALUES)
    tests = pb.PooledTests(np.arange(COUNT)[:, None], np.arange(COUNT) % 3 == 0, 1, 1)
    model = pb.PoolGLM(formula="I((age-30)^2) + I(age-30^2)").fit(X, tests)
    assert list(model.coefficients_.index[1:]) == ["I((age - 30) ^ 2)", "I(age - 30 ^ 2)"]
    np.testing.assert_allclose(model.design_matrix(X)[:, 1:].T, [(age - 30) ** 2, age - 900])


def test_signs_in_quoted_text_and_names_are_left_alone():
    first, second = parse("I(`a^(b` == 'x^2)') + `c|d`").factors
    assert first.tree == ["==", ["column", "a^(b"], ["text", "x^2)"]]
    assert second.tree == ["column", "c|d"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("I(1 < k < 3)", "chains comparisons"),
        ("I(k = 1)", "not allowed"),
        ("log(age", "not closed"),
        ("I(" + "(" * 2000 + "k" + ")" * 2001, "too deeply"),
        ("I(" + "+".join("k" * 2000) + ")", "too deeply"),
        ("age + (age | site)", r"\(1\|site\)"),
        ("age * (1 | site)", "with \\+"),
    ],
    ids=range(7),
)
def test_refusals(text, message):
    with pytest.raises(pb.InputError, match=message):
        parse(text)


@pytest.mark.parametrize(
    ("text", "columns", "random", "intercept"),
    [
        ("(1|site)", [], ("site",), True),
        ("(1 | a/b) + x + (1|week(date)) - 1", ["x"], ("a/b", "week(date)"), False),
        ("0 + x + (1|site)", ["x"], ("site",), False),
    ],
)
def test_site_effects_are_taken_out_of_the_terms(text, columns, random, intercept):
    formula = parse(text)
    assert (formula.columns, formula.random, formula.intercept) == (columns, random, intercept)
