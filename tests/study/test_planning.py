from functools import partial

import numpy as np
import pandas as pd
import protocol_oracle as oracle
import pytest
from scipy.special import expit

import poolboost as pb
from poolboost.study.examples import clinic

PERFECT = {"sensitivity": 1, "specificity": 1}
IMPERFECT = {"sensitivity": {"pool": 0.85, "individual": 0.95}, "specificity": 0.96}
MODEL = {"Intercept": -2, "x": 0.7}
plan = partial(pb.plan, n_jobs=1)


def accuracy(stage, size):
    return (0.95 if size == 1 else 0.85), 0.96


def estimate(result, protocol, name):
    (row,) = result.estimates.query("protocol == @protocol and estimate == @name").itertuples()
    return row


def test_master_pools_have_the_posters_asymptotic_variance():
    x = np.sort(np.random.default_rng(0).uniform(-7, 1.6, 200))
    result = plan(
        X=pd.DataFrame({"x": x[::-1]}),
        model=MODEL,
        protocols="master:5",
        groupings="alike",
        **PERFECT,
    )
    p = expit(-2 + 0.7 * x)
    theta = 1 - (1 - p).reshape(-1, 5).prod(axis=1)
    odds, a, b = (1 - theta) / theta, p.reshape(-1, 5).sum(1), (p * x).reshape(-1, 5).sum(1)
    pooled = odds @ a**2 / ((odds @ a**2) * (odds @ b**2) - (odds @ (a * b)) ** 2)
    w = p * (1 - p)
    alone = w.sum() / (w.sum() * (w @ x**2) - (w @ x) ** 2)
    slope = estimate(result, "master:5", "x")
    assert (slope.std_error**2, slope.efficiency) == pytest.approx((pooled, alone / pooled), 1e-10)
    assert set(result.designs["method"]) == {"exact"}


@pytest.mark.parametrize(
    ("protocol", "size", "procedure", "method"),
    [
        ("individual", 1, oracle.nested([]), "exact"),
        ("master:4", 4, oracle.master([[0, 1, 2, 3]]), "exact"),
        ("dorfman:4", 4, oracle.nested([[[0, 1, 2, 3]]]), "exact"),
        ("dorfman:3+confirm:1", 3, oracle.nested([[[0, 1, 2]]], confirm=1), "simulated"),
        ("halving:4", 4, oracle.nested([[[0, 1, 2, 3]], [[0, 1], [2, 3]]]), "simulated"),
        ("array:2x2", 4, oracle.grid([[0, 1], [2, 3]], [[0, 2], [1, 3]]), "simulated"),
    ],
)
def test_prevalence_errors_agree_with_enumeration(protocol, size, procedure, method):
    result = plan(0.08, people=12_000, protocols=protocol, **IMPERFECT)
    block = oracle.fisher_information(procedure, np.ones((size, 1)), np.full(size, 0.08), accuracy)
    expected = 0.08 * 0.92 / np.sqrt(block[0, 0] * 12_000 / size)
    found = estimate(result, protocol, "prevalence")
    assert result.designs["method"].iloc[-1] == method
    assert (found.std_error_mc_error > 0) == (method == "simulated")
    assert found.std_error_mc_error < 0.01 * expected
    assert found.std_error == pytest.approx(expected, abs=4 * found.std_error_mc_error + 1e-12)


def test_a_short_last_pool_counts_exactly():
    result = plan(0.08, people=4_002, protocols="dorfman:4", **IMPERFECT)
    full, short = (
        oracle.fisher_information(
            oracle.nested([[list(range(n))]]), np.ones((n, 1)), np.full(n, 0.08), accuracy
        )[0, 0]
        for n in (4, 2)
    )
    expected = 0.08 * 0.92 / np.sqrt(1000 * full + short)
    assert estimate(result, "dorfman:4", "prevalence").std_error == pytest.approx(expected, 1e-10)


def test_simulated_slope_errors_agree_with_enumeration():
    x = np.array([-1.0, 0, 1, 2])
    result = plan(
        X=pd.DataFrame({"x": x}),
        model=MODEL,
        people=4000,
        batch=4,
        protocols="dorfman:4",
        groupings="random",
        **IMPERFECT,
    )
    design = np.column_stack([np.ones(4), x])
    procedure = oracle.nested([[[0, 1, 2, 3]]])
    block = oracle.fisher_information(procedure, design, expit(design @ [-2, 0.7]), accuracy)
    found = estimate(result, "dorfman:4", "x")
    expected = np.sqrt(np.linalg.inv(1000 * block)[1, 1])
    assert found.std_error == pytest.approx(expected, abs=4 * found.std_error_mc_error)


def test_the_monte_carlo_error_is_the_spread_between_seeds():
    settings = {"people": 5000, "protocols": "halving:8", "simulated": 4000, **IMPERFECT}
    rows = pd.DataFrame(plan(0.05, random_state=s, **settings).designs.iloc[1] for s in range(40))
    assert rows["efficiency"].std() == pytest.approx(rows["efficiency_mc_error"].mean(), rel=0.3)


def test_fixed_tests_and_budgets_are_spent_but_not_exceeded():
    by_tests = plan(0.03, tests=500, protocols=["master", "dorfman"], **PERFECT)
    assert by_tests.designs["tests"].round(6).between(490, 500).all()
    size = by_tests.designs.query("family == 'master'")["pool_size"].to_numpy()
    # Thompson's (1962) variance, against p(1 - p) for one specimen.
    efficiency = 0.03 * 0.97 * size**2 * 0.97 ** (size - 2) / (1 - 0.97**size)
    assert list(by_tests.designs.query("family == 'master'")["efficiency"]) == pytest.approx(
        efficiency
    )

    costs = {"budget": 100_000, "specimen_cost": 10, "test_cost": 5}
    by_budget = plan(0.2, protocols="master", **costs, **PERFECT)
    assert by_budget.designs["cost"].between(99_750, 100_000).all()
    assert by_budget.name == "master:2"


def test_the_recommendation_follows_the_goal():
    ask = partial(
        plan, 0.02, people=9600, protocols=["master", "dorfman", "halving:16"], **IMPERFECT
    )
    # By Thompson's formula, pools of 10, 12 and 20 keep 0.912, 0.893 and 0.820 of the efficiency.
    assert ask(**PERFECT).name == "master:20"
    assert ask(**PERFECT, min_efficiency=0.9).name == "master:10"
    assert ask(goal="diagnose", min_sensitivity=0).name == "halving:16"
    assert ask(goal="diagnose", min_sensitivity=0.8).recommended["family"] == "dorfman"
    strict = ask(goal="diagnose", min_sensitivity=0.9)
    assert strict.name == "individual"
    assert "find 90% or more" in strict.reason


def test_pools_that_would_nearly_all_be_positive_are_not_recommended():
    result = plan(0.2, tests=20, protocols="master", **PERFECT)
    assert result.designs.query("pool_size >= 8")["sparse"].all()
    assert not result.recommended["sparse"]


def test_batches_lie_between_alike_and_random():
    X = pd.DataFrame({"x": np.linspace(-7, 1.6, 1000)})
    ask = partial(plan, X=X, model=MODEL, protocols="master:10", target="x", **PERFECT)
    _, alike, random = ask().designs["efficiency"]
    one_pool, two_pools = (ask(batch=size).designs.iloc[1] for size in (10, 20))
    margin = 4 * two_pools["efficiency_mc_error"]
    assert alike - margin > two_pools["efficiency"] > random + margin
    assert one_pool["efficiency"] == pytest.approx(random, abs=6 * one_pool["efficiency_mc_error"])


def test_default_sizes_stop_where_the_stated_accuracy_does():
    for largest in (6, 50):
        settings = {"sensitivity": {1: 0.98, largest: 0.9}, "specificity": 1, "protocols": "master"}
        assert plan(0.01, tests=100, **settings).designs["pool_size"].max() == largest


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_a_fitted_regression_predicts_the_errors_of_its_own_study(link):
    X, log_odds = clinic(30_000, 0)
    X = X[["age"]].assign(contact=X["contact"].map({0: "no", 1: "yes"}))
    tests = pb.simulate(expit(log_odds), "master:3", random_state=0, **IMPERFECT)
    model = pb.PoolGLM(link=link).fit(X, tests)
    result = plan(X=X, model=model, protocols="master:3", groupings="random", **IMPERFECT)
    planned = result.estimates.query("protocol == 'master:3'").set_index("estimate")["std_error"]
    assert list(planned[model.std_errors_.index]) == pytest.approx(
        list(model.std_errors_), rel=0.08
    )


def test_a_boosted_model_plans_as_its_risks_do():
    X, log_odds = clinic(1000, 0)
    tests = pb.simulate(expit(log_odds), "dorfman:4", random_state=0, **IMPERFECT)
    model = pb.PoolBoost(learner=pb.Linear(), max_rounds=3, cv=None, n_jobs=1).fit(X, tests)
    ask = partial(plan, protocols="master:4", groupings="alike", **IMPERFECT)
    estimates = ask(X=X, model=model).estimates
    assert set(estimates["estimate"]) == {"prevalence", "risk_slope"}
    pd.testing.assert_frame_equal(estimates, ask(risk=model.predict(X)).estimates)


SAMPLE = {"prevalence": None, "X": pd.DataFrame({"x": [1.0, 2, 3], "same": 1.0, "gap": np.nan})}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"prevalence": 5}, "5% is 0.05"),
        ({"people": None}, "exactly one limit"),
        ({"tests": 10}, "exactly one limit"),
        ({"people": None, "budget": 100}, "cost of a specimen"),
        ({"people": None, "budget": 1, "specimen_cost": 1, "test_cost": 1}, "single specimen"),
        ({"target": "age"}, "not among"),
        ({"min_sensitivity": 0.99}, "Ask for less"),
        ({"sensitivity": [0.9, 0.95]}, "several protocols"),
        ({"groupings": ["sorted"]}, "alike, random or different"),
        (SAMPLE, "exactly one of"),
        (SAMPLE | {"model": {"x": 1}}, "Intercept"),
        (SAMPLE | {"model": MODEL | {"y": 1}}, "no such column"),
        (SAMPLE | {"model": MODEL | {"gap": 1}}, "number in every row"),
        (SAMPLE | {"model": MODEL | {"same": 1}}, "constant or repeats"),
        (SAMPLE | {"model": {"Intercept": -2, "x": 1000}}, "near 0 or 1"),
    ],
)
def test_bad_plans_are_named(changes, message):
    with pytest.raises(pb.InputError, match=message):
        plan(**{"prevalence": 0.05, "people": 100, "protocols": "dorfman", **IMPERFECT} | changes)


@pytest.mark.parametrize("goal", ["estimate", "diagnose"])
def test_missing_positive_pools_is_no_saving(goal):
    assay = {"sensitivity": 0.9, "specificity": 0.98}
    plan = pb.plan(0.4, people=1000, goal=goal, protocols=["dorfman:20"], **assay)
    assert plan.designs["tests_per_person"].min() == pytest.approx(0.95, abs=1e-3)
    assert plan.recommended["protocol"] == "individual"
    assert "missing positive pools" in str(plan)


def test_by_default_a_design_must_find_nine_tenths_of_what_individual_testing_finds():
    assay = {"sensitivity": 0.942, "specificity": 0.976}
    result = plan(
        0.02, people=1600, goal="diagnose", protocols=["dorfman:8", "hierarchy:16,4"], **assay
    )
    assert result.name == "dorfman:8"
    saved = 1000 * (7 / 8 - 0.942 * (1 - 0.98**8) - 0.024 * 0.98**8)
    assert f"saves {saved:.0f} tests and misses {20 * (1 - 0.942**2):.3g} infections" in str(result)
    assert "The best of them, hierarchy:16,4,1" in str(result)
    assert pb.plot(result).axes[2].get_ylim()[1] == 1


TWO = {"sensitivity": {"CT": 0.95, "NG": 0.9}, "specificity": "CT=0.99,NG=0.98"}


def test_either_of_two_pathogens_sets_off_retests():
    protocols = ["dorfman:4", "hierarchy:9,3,1"]
    settings = {"coinfection": 0.02, "people": 900, "goal": "diagnose", "simulated": 1000}
    designs = plan({"CT": 0.06, "NG": 0.06}, protocols=protocols, **settings, **TWO).designs
    # binGroup2, with the chances 0.90, 0.04, 0.04 and 0.02.
    assert list(designs["tests_per_person"]) == pytest.approx([1, 0.594531, 0.565073], abs=5e-7)
    assert list(designs["sensitivity_NG"]) == pytest.approx([0.9, 0.9**2, 0.9**3])


@pytest.mark.parametrize("protocol", ["halving:7+confirm:1", "array:3x4+master"])
def test_a_pathogen_that_is_never_found_costs_no_tests(protocol):
    assay = {"sensitivity": 0.9, "specificity": {"A": 0.96, "B": 1}}
    settings = {"people": 840, "protocols": protocol, "simulated": 12_000}
    found = plan({"A": 0.08, "B": 1e-9}, **settings, **assay).designs.iloc[1]
    alone = pb.operating_characteristics(0.08, protocol, sensitivity=0.9, specificity=0.96)
    margin = 4 * found["tests_per_person_mc_error"] + 1e-7
    assert found["tests_per_person"] == pytest.approx(alone["tests_per_person"], abs=margin)


def test_validation_counts_add_their_variance():
    result = plan(0.05, people=20_000, protocols="master:5", sensitivity="45/50", specificity=1)
    infected = 1 - 0.95**5
    of_share = 0.9 * infected * (1 - 0.9 * infected) / 4000 + infected**2 * 0.9 * 0.1 / 50
    found = estimate(result, "master:5", "prevalence")
    assert found.std_error_mc_error < 0.02 * found.std_error
    expected = np.sqrt(of_share) / (0.9 * 5 * 0.95**4)
    assert found.std_error == pytest.approx(expected, abs=4 * found.std_error_mc_error)
