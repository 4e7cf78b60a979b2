"""A boosted model's file holds nothing that belongs to one person."""

import json

import numpy as np
import pandas as pd
import pytest
from boosting.cases import alone, fixed, pooled
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import poolboost as pb
from poolboost.data.disclosure.counts import MIN_ROWS
from poolboost.data.disclosure.rounding import rounded_range, rounded_thresholds
from poolboost.models.boosting.blend import Blend
from poolboost.models.saving.model_file import model_text

pytestmark = pytest.mark.filterwarnings("ignore::poolboost.errors.DataWarning")
OWN = [pb.Tree(), pb.Tree(5, newton=True), pb.Spline(), pb.Kernel(), pb.Linear()]
each_model = pytest.mark.parametrize("learner", [*OWN, Blend(0.7, 0.3, 10)], ids=repr)


def numbers_in(model):
    found = []
    json.loads(model_text(model), parse_float=lambda text: found.append(float(text)))
    return np.array(found)


@each_model
def test_no_private_value_or_midpoint_of_two_is_in_the_file(learner):
    rng, n = np.random.default_rng(0), 1500
    X = pd.DataFrame(
        {
            "weight": rng.normal(70, 10, n),
            "record": rng.integers(10**11, 10**12, n),
            "dose": rng.choice([100.0, 200.0, 300.0], n),
            "load": np.where(np.arange(n) < 2, rng.uniform(1e4, 1e5, n), np.nan),
            "name": [f"Private {row}" for row in range(n)],
            "country": ["Private isle"] * (MIN_ROWS - 1) + ["Mainland"] * (n - MIN_ROWS + 1),
        },
        index=[f"Private index {row}" for row in range(n)],
    )
    truth = -2 + (X.weight - 70) / 10 + (X.record > 5e11) + (X.dose > 150)
    X.iloc[:3, 2] = 137.03599, 271.82818, 987654.321
    model = fixed(learner, 15).fit(X, pooled(truth))
    assert "Private" not in model_text(model)
    assert {0, 1, 2} <= set(model.ensemble_.features)
    stored = numbers_in(model)
    for name in ("weight", "record", "dose", "load"):
        values, counts = np.unique(X[name].dropna(), return_counts=True)
        lone = counts < MIN_ROWS
        private = np.r_[values[lone], ((values[1:] + values[:-1]) / 2)[lone[1:] | lone[:-1]]]
        assert not np.isclose(stored[:, None], private, rtol=1e-10, atol=0).any()


# A slope is a sum over all the rows, and like a mean it moves with any of them.
@pytest.mark.parametrize("learner", [*OWN[:-1], Blend(0.7, 0.3, 10)], ids=repr)
def test_a_stray_value_cannot_be_worked_back(learner):
    x = np.random.default_rng(0).integers(2, size=2000).astype(float)
    tests = pooled(-3 + 2 * x)
    texts = {model_text(fixed(learner, 5).fit(np.r_[v, x[1:]], tests)) for v in (91234.5, 98765.4)}
    assert len(texts) == 1


@pytest.mark.parametrize("learner", [None, pb.Tree(), pb.Spline(), pb.Kernel()])
def test_a_stray_value_does_not_erase_an_effect(learner):
    x = np.random.default_rng(0).integers(2, size=6000).astype(float)
    model = fixed(learner, 10).fit(np.r_[99999, x[1:]], pooled(-3 + 2 * x))
    assert_allclose(model.decision_function([0, 1]), [-3, -1], atol=0.25)


@each_model
@pytest.mark.parametrize(
    ("usual", "unusual"),
    [(False, True), (30.0, 95.0), (30.0, np.nan), (np.nan, 30.0), ("a", "b"), ("a", None)],
)
def test_the_result_of_a_person_who_stands_out_cannot_be_looked_up(learner, usual, unusual):
    status = np.arange(400) % 40 == 0
    X = pd.DataFrame({"trait": [unusual] + [usual] * 399})
    risk = fixed(learner, 20).fit(X, alone(status)).predict(X)
    assert status[0]
    assert risk[0] == pytest.approx(risk[1], rel=1e-6)


@each_model
def test_a_lone_blank_is_not_sent_the_way_of_its_result(learner):
    x = np.r_[np.nan, np.repeat([0.0, 1, 2], 200)]
    status = np.random.default_rng(0).random(601) < 0.1 + 0.2 * np.nan_to_num(x)
    positive, negative = (
        fixed(learner, 10).fit(x, alone(np.r_[result, status[1:]])).predict([np.nan])
        for result in (True, False)
    )
    assert positive == pytest.approx(negative, abs=0.02)


def test_no_leaf_is_smaller_than_the_limit_though_lightgbm_only_estimates_its_size():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    model = fixed(pb.Tree(6, 5, newton=True), 20).fit(X, alone(rng.random(2000) < 0.02))
    (forest,) = model.ensemble_.terms
    waiting = [(root, X) for root in forest.roots]
    while waiting:
        node, rows = waiting.pop()
        assert len(rows) >= MIN_ROWS
        if forest.feature[node] >= 0:
            left = rows[:, forest.feature[node]] <= forest.value[node]
            waiting += [(forest.left[node], rows[left]), (forest.left[node] + 1, rows[~left])]


FINITE = st.floats(-1e100, 1e100)


@given(st.lists(FINITE | st.just(np.nan), min_size=1), st.lists(FINITE, min_size=1))
def test_rounded_thresholds_part_the_values_alike(values, thresholds):
    values, thresholds = np.array(values), np.array(thresholds)
    rounded = rounded_thresholds(thresholds, values)
    assert_array_equal(values[:, None] <= rounded, values[:, None] <= thresholds)


@given(FINITE, FINITE)
def test_a_rounded_range_covers_the_range_and_little_more(first, second):
    low, high = sorted([first, second])
    wide_low, wide_high = rounded_range(low, high)
    assert wide_low <= low <= high <= wide_high
    assert wide_high - wide_low <= 1.5 * (high - low) + 1e-13 * max(-low, high)


def test_ranges_are_round():
    assert rounded_range(14, 59) == (10, 60)
    assert rounded_range(0.0312, 0.2871) == (0, 0.3)


def test_an_extreme_is_kept_only_if_many_rows_share_it():
    age = np.r_[[14] * MIN_ROWS, np.arange(20, 51), [59] * (MIN_ROWS - 1)]
    model = fixed(pb.Linear(), 0).fit(age, alone(age > 40))
    with pytest.warns(pb.DataWarning, match="about 14 to 60"):
        model.predict([13])


def test_thresholds_find_their_neighbours_far_apart_in_a_long_column():
    values = np.r_[1.37, np.zeros(300_000), np.nan, 9.0, 1.89]
    assert rounded_thresholds(np.array([1.63, -1, 1e300]), values).tolist() == [1.6, -1, 1e300]
