"""Prevalence against known answers."""

import json

import numpy as np
import pytest
from reference_cases import load_case
from scipy import stats

import poolboost as pb

CASES = ["all_negative", "all_positive", "equal", "hivsurv", "unequal"]


def pools(sizes, results, se=1, sp=1, **options):
    return pb.PooledTests(np.arange(len(sizes))[:, None], results, se, sp, sizes=sizes, **options)


def one(tests, **options):
    return pb.prevalence(tests, **options).iloc[0]


def limits(row):
    return [row["lower"], row["upper"]]


def reference(shared, name):
    case = json.loads((shared / "reference" / f"prevalence_{name}.json").read_text())
    given = case["input"]
    counts = zip(given["positive_pools"], given["pools"], strict=True)
    results = np.concatenate([np.arange(count) < positive for positive, count in counts])
    return np.repeat(given["pool_size"], given["pools"]), results, case


@pytest.mark.parametrize("name", CASES)
def test_reference_cases(shared, name):
    sizes, results, case = reference(shared, name)
    tests, exact = pools(sizes, results), case["exact"]
    for estimator in ("mle", "firth"):
        found = one(tests, estimator=estimator)["estimate"]
        assert found == pytest.approx(exact[estimator], abs=1e-9)
    for key in {"lrt", "score", "skew-score", "wald"} & set(exact):
        found = one(tests, interval=key.replace("lrt", "lr"))
        assert limits(found) == pytest.approx(exact[key], abs=1e-9), key
    for assay in exact["imperfect"]:
        tests = pools(sizes, results, assay["se"], assay["sp"])
        assert one(tests)["estimate"] == pytest.approx(assay["mle"], abs=1e-9)
        firth = one(tests, estimator="firth")["estimate"]
        assert [firth] == pytest.approx(assay["firth_roots"] or [0], abs=1e-9)


@pytest.mark.parametrize("name", ["all_negative", "all_positive"])
def test_where_all_pools_agree_the_limits_are_those_of_bingroup2(shared, name):
    sizes, results, case = reference(shared, name)
    peers = {row["interval"]: row for row in case["perfect_assay"] if "binGroup2" in row["peer"]}
    for ours, theirs in ((None, "exact"), ("score", "score")):
        found = one(pools(sizes, results), interval=ours)
        assert limits(found) == pytest.approx(limits(peers[theirs]), abs=1e-7)


def test_where_all_pools_are_positive_the_skew_corrected_limit_is_bingroup2s(shared):
    sizes, results, case = reference(shared, "all_positive")
    peer = next(row for row in case["perfect_assay"] if row["point"] == "firth")
    found = one(pools(sizes, results), estimator="firth", interval="skew-score")
    assert limits(found) == pytest.approx(limits(peer), abs=1e-7)


def test_one_small_positive_pool_hardly_moves_the_skew_corrected_limit():
    def lower(sizes):
        return one(pools(sizes, [1] * len(sizes)), interval="skew-score")["lower"]

    # A pool of 10 is likelier to be positive than one of 2, and so is weaker evidence.
    assert lower([10] * 33) < lower([2] + [10] * 32) < 1.1 * lower([10] * 33)


def test_firths_estimate_stops_at_what_a_single_positive_specimen_rules_out():
    found = one(pools([1, 1000], [1, 1]), estimator="firth")
    assert [found["estimate"], found["lower"]] == pytest.approx([0.025, 0.025])


@pytest.mark.parametrize("interval", [None, "lr", "score", "skew-score", "wald"])
def test_firths_estimates_and_their_contrasts_lie_within_their_intervals(interval):
    rng, groups = np.random.default_rng(0), np.arange(12).repeat(3)
    sizes, repeats = rng.choice([1, 2, 10, 50, 1000], 36), rng.choice([1, 3, 30], 36)
    tests = pools(sizes, rng.random(36) < 0.85, 0.9, repeats=repeats)
    table = pb.prevalence(tests, groups, estimator="firth", interval=interval, versus=0)[1:]
    assert table["estimate"].between(table["lower"], table["upper"]).all()
    for name in ("difference", "ratio"):
        assert table[name].between(table[f"{name}_lower"], table[f"{name}_upper"]).all()


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(("estimator", "interval"), [("firth", "skew-score"), ("mir", None)])
def test_pooledinfrate_is_matched_wherever_it_gives_an_interval(shared, name, estimator, interval):
    sizes, results, case = reference(shared, name)
    found = one(pools(sizes, results), estimator=estimator, interval=interval)
    rows = [row for row in case["perfect_assay"] if "PooledInfRate" in row["peer"]]
    [peer] = [row for row in rows if row["point"] == estimator]
    assert found["lower"] < found["upper"]
    if peer["upper"]:
        assert found["estimate"] == pytest.approx(peer["estimate"], abs=1e-7)
        assert limits(found) == pytest.approx(limits(peer), abs=1e-7)


def test_skew_score_takes_wilsons_interval_without_positives_or_without_pooling(cases):
    layout = {"size": "count", "result": "virus", "sensitivity": 1, "specificity": 1}
    options = {"estimator": "firth", "interval": "skew-score"}
    found = one(pb.read(cases / "no_positives.csv", **layout)[1], per=1000, **options)
    assert limits(found) == pytest.approx([0, 29.137], abs=5e-4)
    found = one(pools([1] * 40, [1] * 7 + [0] * 33), **options)
    assert limits(found) == pytest.approx(
        list(stats.binomtest(7, 40).proportion_ci(0.95, "wilson"))
    )


def test_protocols_with_retests(shared):
    cases = json.loads((shared / "reference" / "prevalence_propgt.json").read_text())["results"]
    for case in cases:
        tests, exact = load_case(shared, case["data_case"])[1], case["exact"]
        found = one(tests)
        assert found["estimate"] == pytest.approx(exact["estimate"], abs=1e-8)
        for limit in limits(found):
            deviance = 2 * (exact["loglik"] - tests.log_likelihood(limit))
            assert deviance == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-6)
        model = pb.PoolGLM().fit(None, tests)
        error = model.std_errors_.iloc[0] * exact["estimate"] * (1 - exact["estimate"])
        assert error == pytest.approx(exact["standard_error"], abs=1e-8)


def test_chicago(shared):
    path = shared / "data" / "chicago_west_nile.csv"
    layout = {"size": "NumMosquitos", "result": "WnvPresent", "sensitivity": 1, "specificity": 1}
    found = one(pb.read(path, **layout)[1], per=1000)
    assert [found["estimate"], *limits(found)] == pytest.approx([4.309, 3.960, 4.679], abs=5e-4)


def test_all_negative():
    tests = pools([50] * 10, [0] * 10)
    found = one(tests)
    assert (found["estimate"], found["lower"], found["method"]) == (0, 0, "MLE, exact limit")
    assert found["upper"] == pytest.approx(0.007351, abs=5e-7)
    assert one(tests, interval="lr")["upper"] == pytest.approx(0.003834, abs=5e-7)
    assert one(tests, interval="wald").equals(found)


def test_all_positive():
    tests = pools([10] * 3, [1] * 3)
    found = one(tests)
    assert (found["estimate"], found["upper"]) == (1, 1)
    assert (1 - (1 - found["lower"]) ** 10) ** 3 == pytest.approx(0.025)
    assert one(tests, interval="lr")["lower"] == pytest.approx(0.07216, abs=5e-6)


@pytest.mark.parametrize(
    ("tests", "expected", "tolerance"),
    [
        (pools([1000, 1000], [1, 0]), 0.00069291, 5e-9),
        (pools([1, 1, 3, 6, 1, 1, 1], [0] * 6 + [1]), 1 / 14, 1e-12),
        (pools([5] * 60, [1] * 29 + [0] * 31, se=0.9), 0.1427, 5e-5),
        (pools([10**6] * 2, [1, 0]), -np.expm1(np.log(0.5) / 1e6), 1e-18),
        (pools([5] * 100, [1] + [0] * 99, sp=0.98), 0, 0),
        (pools([5] * 100, [1] * 95 + [0] * 5, se=0.9), 1, 0),
    ],
)
def test_awkward_estimates(tests, expected, tolerance):
    assert one(tests)["estimate"] == pytest.approx(expected, abs=tolerance, rel=0)


def test_single_specimens_give_the_binomial_intervals():
    tests, binomial = pools([1] * 40, [1] * 7 + [0] * 33), stats.binomtest(7, 40)
    wilson = binomial.proportion_ci(0.9, "wilson")
    assert limits(one(tests, interval="score", level=0.9)) == pytest.approx(list(wilson))
    assert one(tests, estimator="firth")["estimate"] == pytest.approx(7 / 40)
    exact = stats.binomtest(0, 40).proportion_ci()
    assert limits(one(pools([1] * 40, [0] * 40))) == pytest.approx(list(exact))
