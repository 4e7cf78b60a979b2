"""Differences, ratios and one-sided limits."""

import json

import numpy as np
import pandas as pd
import pytest
from glm_help import CHI_SQUARE, maximise, pools, refusal, run, run_json, screened
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import poolboost as pb

DIFFERENCE = ["difference", "difference_lower", "difference_upper"]
RATIO = ["ratio", "ratio_lower", "ratio_upper"]


def test_reference_differences(shared):
    folder = shared / "reference" / "prevalence_difference"
    expected = json.loads((folder / "expected.json").read_text())
    command = ["prevalence", folder / "pools.csv", "--size", "size", "--result", "positive"]
    command += ["--se", "1", "--sp", "1", "--by", "case,group", "--versus", "B"]
    for row in run_json(*command)[::2]:
        found = [row[key] for key in DIFFERENCE]
        assert found == pytest.approx(list(expected[row["case"]].values()), rel=1e-5)
    row = run_json(*command, "--estimator", "firth", "--interval", "skew-score")[4]
    peer = expected["unequal, PooledInfRate 1.6 (Firth, skew-score)"]
    assert row["difference"] == pytest.approx(peer["Diff"], rel=1e-6)
    # PooledInfRate finds these two roots to R's default tolerance, which is 1.2e-4.
    limits = [row[key] for key in DIFFERENCE[1:]]
    assert limits == pytest.approx([peer["Lower"], peer["Upper"]], abs=2e-5)


@settings(max_examples=20)
@given(
    st.lists(st.sampled_from([0, 1, 2, 5, 11, 12]), min_size=2, max_size=2),
    st.sampled_from([(1, 1), (0.9, 0.97)]),
)
def test_limits_are_the_extremes_of_the_joint_likelihood_region(positives, accuracy):
    sizes, (se, sp) = np.array([10, 3]), accuracy
    results = (np.arange(12) < np.array(positives)[:, None]).ravel()
    tests = pools(sizes.repeat(12), results, se, sp)
    row = pb.prevalence(tests, np.repeat(["a", "b"], 12), versus="b", interval="lr").iloc[0]
    risks = np.append(0, special.expit(np.linspace(-14, 14, 1400)))
    none = (1 - risks) ** sizes[:, None]
    one, other = stats.binom.logpmf(np.array(positives)[:, None], 12, se + (1 - sp - se) * none)
    first, second = risks[
        np.argwhere(one[:, None] + other > one.max() + other.max() - CHI_SQUARE / 2).T
    ]
    expected = [(first - second).min(), (first - second).max()]
    assert list(row[DIFFERENCE[1:]]) == pytest.approx(expected, abs=0.006)
    ratios = np.arctan2(first, second)[first + second > 0]
    assert list(np.arctan(row[RATIO[1:]].astype(float))) == pytest.approx(
        [ratios.min(), ratios.max()], abs=0.015
    )


@pytest.mark.parametrize(("agreed", "sensitivity"), [(0, 1), (1, 1), (0, "99990/100000")])
def test_a_group_whose_tests_all_agree_is_compared_by_its_exact_limit(agreed, sensitivity):
    results = np.r_[np.arange(2000) < 80, np.zeros(50)] != agreed
    tests, groups = pools([1] * 2050, results, sensitivity), np.repeat(["a", "b"], [2000, 50])
    assert stats.fisher_exact([[80, 1920], [0, 50]]).pvalue > 0.25
    limit, other = abs(agreed - (1 - 0.025 ** (1 / 50))), abs(agreed - 0.04)
    near, far = ("lower", "upper") if agreed else ("upper", "lower")
    row = pb.prevalence(tests, groups, versus="a").iloc[1]
    found = [row[f"difference_{near}"], row[f"ratio_{near}"]]
    assert found == pytest.approx([limit - other, limit / other], rel=1e-3)
    row = pb.prevalence(tests, groups, versus="b").iloc[0]
    found = [row[f"difference_{far}"], row[f"ratio_{far}"]]
    assert found == pytest.approx([other - limit, other / limit], rel=1e-3)


def test_groups_that_share_pools_are_compared_in_their_joint_likelihood():
    X, tests = screened("master:3", count=900)
    row, codes = (
        pb.prevalence(tests, X["site"], versus="a").iloc[1],
        pd.Categorical(X["site"]).codes,
    )

    def held(ratio):
        def log_likelihood(scores):
            first, third = special.expit(scores)
            return tests.log_likelihood(np.array([first, min(ratio * first, 1), third])[codes])

        return maximise(log_likelihood, [-3.5, -2])[0]

    top, *limits = map(held, row[RATIO])
    assert 2 * (top - np.array(limits)) == pytest.approx(CHI_SQUARE, abs=1e-3)


def test_groups_within_the_same_clusters_are_compared_as_pairs():
    positives = np.repeat([8, 40, 25, 60, 12, 33, 50, 20], 2) + np.tile([6, 0], 8)
    positives[::4] += 25
    results = (np.arange(100) < positives[:, None]).ravel()
    tests = pools([1] * 1600, results, clusters=np.arange(8).repeat(200))
    row = pb.prevalence(tests, np.tile(np.repeat(["a", "b"], 100), 8), versus="b").iloc[0]
    paired = stats.ttest_rel(positives[::2] / 100, positives[1::2] / 100).confidence_interval()
    assert list(row[DIFFERENCE[1:]]) == pytest.approx(list(paired), abs=0.005)


@pytest.mark.filterwarnings("ignore:Some clusters have a higher risk")
def test_a_clustered_group_without_positives_keeps_its_borrowed_width():
    results = np.r_[np.arange(200) % 50 < np.repeat([2, 20, 5, 12], 50), np.zeros(200)]
    tests = pools([10] * 400, results, clusters=np.arange(8).repeat(50))
    table = pb.prevalence(tests, np.repeat(["a", "b"], 200), versus="a")
    one, none = (row for _, row in table.iterrows())
    assert none["difference_lower"] == pytest.approx(-one["upper"])
    assert none["ratio_upper"] > none["upper"] / one["estimate"]


def test_for_single_specimens_the_score_interval_is_mees():
    tests = pools([1] * 150, np.r_[np.arange(70) < 56, np.arange(80) < 48])
    table = pb.prevalence(tests, np.repeat([1, 2], [70, 80]), versus=2, interval="score")
    for limit in table.loc[0, DIFFERENCE[1:]]:
        second = np.linspace(0.3, 0.999 - limit, 100_001)
        fit = stats.binom.logpmf(56, 70, second + limit) + stats.binom.logpmf(48, 80, second)
        risks = second[fit.argmax()] + np.array([limit, 0])
        assert (0.2 - limit) ** 2 / (risks * (1 - risks) / [70, 80]).sum() == pytest.approx(
            CHI_SQUARE, abs=1e-3
        )


@pytest.mark.parametrize(
    ("versus", "references"),
    [
        ("North ", [0, 0, 2, 2, None]),
        ("year=2024", [2, 3, 2, 3, None]),
        ((2024, "south"), [3] * 5),
        ("2024,south", [3] * 5),
    ],
)
def test_the_reference_is_named_in_one_column_or_in_all(versus, references):
    by = pd.DataFrame(
        {"year": [2023, 2023, 2024, 2024, 2025], "area": ["north", "south"] * 2 + ["west"]}
    )
    results = (np.arange(10) < np.arange(1, 6)[:, None]).ravel()
    table = pb.prevalence(
        pools([1] * 50, results), by.loc[by.index.repeat(10)], versus=versus, per=10
    )
    expected = [np.nan if other is None else own - other for own, other in enumerate(references)]
    assert list(table["difference"]) == pytest.approx(expected, nan_ok=True)


def test_the_command_prints_comparisons_and_names_a_wrong_reference(tmp_path):
    (tmp_path / "t.csv").write_text("area,r\n" + "north,1\nnorth,0\nsouth,0\nsouth,0\n" * 5)
    command = ["prevalence", tmp_path / "t.csv", "--result", "r", "--se", "1", "--sp", "1"]
    assert "against the reference" in run(*command, "--by", "area", "--versus", "south").stdout
    assert "Did you mean 'south'" in refusal(*command, "--by", "area", "--versus", "suoth")
    assert "Add --by" in refusal(*command, "--versus", "south")


def test_one_sided_limits():
    row = pb.prevalence(pools([100] * 65, [0] * 65), one_sided=True, per=100).iloc[0]
    assert (row["lower"], row["upper"]) == pytest.approx((0, 0.04608), abs=5e-6)
    tests = pools([10] * 30, np.arange(30) < 7)
    row = pb.prevalence(tests, one_sided=True).iloc[0]
    assert (row["lower"], row["upper"]) == pytest.approx(
        (0, pb.prevalence(tests, level=0.9)["upper"][0])
    )
    assert row["method"].endswith("one-sided")


def test_an_assay_that_is_almost_known_gives_the_limits_of_a_known_one():
    results, groups = np.r_[np.arange(20) < 6, np.arange(20) < 2, np.zeros(20)], np.arange(60) // 20
    known, counted = (
        pb.prevalence(pools([10] * 60, results, se), groups, versus=1)[DIFFERENCE + RATIO]
        for se in (0.9, "90000/100000")
    )
    np.testing.assert_allclose(counted, known, rtol=1e-3, atol=1e-9)


def test_a_ratio_is_unbounded_just_where_one_group_could_explain_every_result():
    labels = np.random.default_rng(1).choice(["a", "b"], 160)
    labels[::4], labels[1::4] = "a", "b"
    tests = pb.PooledTests(np.arange(160).reshape(40, 4), np.arange(40) < 9, 1, 1)
    table = pb.prevalence(tests, labels, versus="a")
    row = table.iloc[1]
    top = tests.log_likelihood(table["estimate"].to_numpy()[1 * (labels == "b")])
    for group, limit, unbounded in (("a", "ratio_lower", 0), ("b", "ratio_upper", np.inf)):
        alone = max(
            tests.log_likelihood((labels == group) * risk) for risk in np.arange(1, 60) / 200
        )
        assert (row[limit] == unbounded) == (2 * (top - alone) < CHI_SQUARE)
    assert row["ratio_lower"] == 0
