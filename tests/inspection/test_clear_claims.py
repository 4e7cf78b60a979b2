"""What is called clear, what is judged together, and which clusters every error rests on."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from scipy.special import expit

import poolboost as pb
from poolboost.inspection.held_out import is_clear
from poolboost.inspection.pool_sensitivity import pool_sensitivity
from poolboost.inspection.proxies import proxy_sets

pytestmark = pytest.mark.filterwarnings("ignore::poolboost.errors.PoolboostWarning")
TUBES = {"size": "count", "result": "virus", "sensitivity": 1, "specificity": 1}


def alone(status, **options):
    return pb.PooledTests(np.arange(len(status))[:, None], status, 1, 1, **options)


def test_a_steady_gain_is_not_clear_if_it_is_tiny_or_rests_on_few_positives():
    many, three = alone(np.arange(1000) < 100), alone(np.arange(1000) < 3)
    assert is_clear(np.full(1000, 0.01), many)
    assert not is_clear(np.full(1000, 0.002), many)
    assert not is_clear(np.full(1000, 0.01), many, among=2000)
    gain = np.where(np.arange(1000) < 3, 2.0, 0.001)
    assert is_clear(gain, many)
    assert not is_clear(gain, three)


def test_three_positives_make_nothing_clear(cases):
    X, tests = pb.read(cases / "three_positives.csv", ["x", "sp"], **TUBES)
    model = pb.PoolGLM().fit(X, tests)
    held_out = pb.cross_fit(model, X, tests, n_jobs=1)
    assert not pb.importance(model, X, tests, held_out=held_out, n_jobs=1).clear.any()
    assert not pb.compare(model, X, tests, held_out=held_out).query("lead > 0").clear.any()


def test_noise_that_traps_share_is_judged_on_held_out_traps(cases):
    X, tests = pb.read(cases / "noise_at_traps.csv", ["noise_a", "noise_b", "noise_c"], **TUBES)
    model = pb.PoolBoost(pb.Tree(3, 20), max_rounds=5, cv=None).fit(X, tests)
    held_out = pb.cross_fit(model, X, tests, n_jobs=1)
    assert (X.assign(fold=held_out.folds).groupby("noise_a").fold.nunique() == 1).all()
    assert not pb.importance(model, X, tests, held_out=held_out, n_jobs=1).clear.any()
    assert pb.bootstrap(model, X, tests, n_resamples=10, n_jobs=1).n_groups == 30
    independent = tests.with_clusters("none")
    assert pb.compare(model, X, independent, n_jobs=1).query("lead > 0").clear.any()


def test_proxies_are_found_in_every_form():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(2000, 6)), columns=["a", "b", "c", "bent", "lone", "weak"])
    trap, days = rng.integers(40, size=2000), rng.integers(1500, size=2000)
    X = X.assign(
        total=X.a + X.b + X.c,
        square=X.bent**2,
        weak=X.weak + X.lone,
        trap=pd.Categorical(trap),
        height=rng.normal(size=40)[trap],
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
        warmth=np.cos(2 * np.pi * days / 365.25),
        name=pd.Categorical(np.arange(2000)),
        flat=1.0,
    )
    assert {members for members in proxy_sets(X).values() if len(members) > 1} == {
        ("a", "b", "c", "total"),
        ("bent", "square"),
        ("trap", "height"),
        ("day", "warmth"),
    }


def test_proxies_share_the_importance_of_leaving_out_both():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, 3)), columns=["dose", "copy", "noise"])
    X["copy"] = X.dose + 0.05 * X["copy"]
    tests = alone(rng.random(1500) < expit(-2 + X.dose))
    found = pb.importance(pb.PoolGLM().fit(X, tests), X, tests, n_jobs=1).set_index("covariate")
    single = X[["dose", "noise"]]
    expected = pb.importance(pb.PoolGLM().fit(single, tests), single, tests, n_jobs=1)
    assert found.judged_together["copy"] == ("dose", "copy")
    assert found.importance["copy"] == pytest.approx(expected.importance[0], rel=0.05)
    assert found.clear.to_dict() == {"dose": True, "copy": True, "noise": False}


@pytest.mark.parametrize("spread", [0, 1.2])
def test_a_category_that_names_the_clusters_is_judged_on_known_clusters(spread):
    rng = np.random.default_rng(0)
    trap = np.arange(40).repeat(60)
    status = rng.random(2400) < expit(-1.5 + rng.normal(0, spread, 40)[trap])
    X, tests = pd.DataFrame({"trap": [f"T{n}" for n in trap]}), alone(status, clusters=trap)
    model = pb.PoolBoost(pb.Linear(), max_rounds=0, cv=None).fit(X, tests)
    (found,) = pb.importance(model, X, tests, n_jobs=1).itertuples()
    assert (found.known_clusters, found.clear) == (True, spread > 0)


def test_a_list_of_models_is_scored_on_the_same_folds_and_rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(800, 2)), columns=["a", "b"])
    tests = alone(rng.random(800) < expit(-1 + X.a))
    X.loc[:49, "b"] = np.nan
    models = [pb.PoolGLM(formula="a").fit(X, tests), pb.PoolGLM(formula="b", missing="drop")]
    found = pb.compare(models, X, tests, n_jobs=1)
    complete = X[50:], tests[50:]
    each = [
        pb.compare(model, *complete, n_jobs=1)
        for model in (models[0], pb.PoolGLM(formula="b").fit(*complete))
    ]
    expected = [each[0].log_likelihood[0], *(one.log_likelihood[2] for one in each)]
    assert found.log_likelihood.tolist() == pytest.approx(expected)
    assert found.lead.tolist() == pytest.approx(expected[1] - np.array(expected))
    assert found.clear.tolist() == [True, False, True]
    assert "formula='b'" in found.model[2]
    with pytest.raises(pb.InputError, match="list or dict"):
        pb.compare([models[0], "linear"], X, tests)


def dorfman_log_likelihood(found, negative_pools, risk, pooled, single, specificity):
    """Of pools of 4, of which the positive ones had these numbers of positive retests."""
    clear, false = (1 - risk) ** 4, 1 - specificity
    each = single * risk + false * (1 - risk)
    if_clear = clear * false**found * specificity ** (4 - found)
    positive = pooled * (each**found * (1 - each) ** (4 - found) - if_clear) + false * if_clear
    negative = (1 - pooled) * (1 - clear) + specificity * clear
    return np.log(positive).sum() + negative_pools * np.log(negative)


def test_the_sensitivities_of_pools_and_single_tests_match_a_closed_form():
    accuracy = {"sensitivity": {"pool": 0.75, "individual": 0.97}, "specificity": 0.98}
    tests = pb.simulate(np.full(12_000, 0.2), "dorfman:4", **accuracy, random_state=0)
    is_pool = tests.pool_sizes > 1
    found = np.bincount(tests.test_subgroups, tests.results & ~is_pool)
    found = found[tests.test_subgroups[is_pool & tests.results]]

    def best(model, start):
        def loss(values):
            return -dorfman_log_likelihood(found, 3000 - len(found), *model(*values))

        options = {"bounds": [(0.01, 1 - 1e-9)] * 3, "method": "Nelder-Mead", "tol": 1e-8}
        return optimize.minimize(loss, start, **options)

    null = best(lambda risk, both, sp: (risk, both, both, sp), [0.2, 0.9, 0.98])
    apart = best(lambda *free: (*free, null.x[2]), [0.2, 0.8, 0.9])
    (result,) = pool_sensitivity(tests.with_accuracy(0.9, 0.98), np.zeros(12_000))
    assert [result.pooled, result.single] == pytest.approx(apart.x[1:], abs=1e-3)
    assert result.statistic == pytest.approx(2 * (null.fun - apart.fun), abs=0.01)
    assert result.p_value < 0.01
    (as_stated,) = pool_sensitivity(tests, np.zeros(12_000))
    assert (as_stated.stated, as_stated.p_value > 0.01) == (pytest.approx(0.75), True)


def test_sorted_covariates_and_weights_are_matched_by_their_index(cases):
    X, tests = pb.read(cases / "one_season.csv", ["date"], **TUBES)
    X = X.assign(x=np.random.default_rng(0).normal(size=len(X)))
    model, moved = pb.PoolGLM().fit(X, tests), X.sort_values("x")
    pd.testing.assert_frame_equal(
        pb.compare(model, moved, tests, n_jobs=1), pb.compare(model, X, tests, n_jobs=1)
    )
    X, moved = (table.rename(index=str) for table in (X, moved))
    weights = (X.date > X.date.median()) + 0.01
    curves = [pb.effect(model, table, "x", weights=weights) for table in (X, moved)]
    np.testing.assert_allclose(curves[0].risk, curves[1].risk)


def test_validation_counts_widen_the_bands():
    X = pd.DataFrame({"x": np.linspace(-1, 1, 4000)})
    tests = pb.simulate(
        expit(-1 + X.x), "individual", sensitivity=0.8, specificity=1, random_state=0
    )
    widths = []
    for stated in (tests, tests.with_accuracy("16/20", 1)):
        model = pb.PoolBoost(pb.Linear(), max_rounds=5, learning_rate=1, cv=None).fit(X, stated)
        bands = pb.bootstrap(model, X, stated, n_resamples=15, n_jobs=1)
        (point,) = pb.effect(model, X, "x", values=[0], bands=bands).itertuples()
        widths.append(point.upper - point.lower)
    assert widths[1] > 2 * widths[0]
