"""Each part of the search, on data that the other parts fit clearly worse."""

import numpy as np
import pandas as pd
import pytest
from boosting.cases import alone, reloaded
from numpy.testing import assert_allclose, assert_array_equal
from scenarios import excess_loss
from scipy.special import expit, softmax
from search_parts import without

import poolboost as pb
from poolboost.models.additive import rivals, search
from poolboost.models.additive.estimator import PoolGAM
from poolboost.models.additive.quadratic import LocalQuadratic
from poolboost.models.additive.screening import Screen
from poolboost.models.ensemble.terms import Ensemble, SurfaceTerm

pytestmark = pytest.mark.filterwarnings("ignore::poolboost.errors.DataWarning")


def normal(n, count, correlation=0.0):
    rng = np.random.default_rng(0)
    values = np.sqrt(1 - correlation) * rng.normal(size=(n, count))
    return pd.DataFrame(values + np.sqrt(correlation) * rng.normal(size=(n, 1))).add_prefix("x")


def tested(truth):
    status = np.random.default_rng(1).random(len(truth)) < expit(np.asarray(truth))
    return alone(status).with_clusters("none")


tested.__test__ = False


# For each part: the number of rows, of covariates, their correlation, and their effect.
PARTS = {
    "ridge slopes": (4000, 20, 0.6, lambda X: X @ np.tile([0.25, -0.25], 10)),
    "index": (4000, 5, 0, lambda X: 1.2 * np.sin(X.x0 + X.x1 - X.x2 + 0.5)),
    "products": (5000, 3, 0, lambda X: 2.5 * ((X.x0 > 0.37) & (X.x1 < -0.11))),
    "triples": (5000, 4, 0, lambda X: 2.5 * ((X.x0 > 0) & (X.x1 < 0.3) & (X.x2 > -0.3))),
    "sloped thresholds": (6000, 1, 0, lambda X: 0.4 * X.x0 + (X.x0 > 0.5)),
    "index path": (6000, 5, 0, lambda X: 1.2 * np.sin(X.x0 + X.x1) + 1.5 * (X.x2 > 0) * (X.x3 > 0)),
}


@pytest.mark.parametrize("name", PARTS)
def test_a_part_lowers_the_loss_by_a_fifth(name):
    *shape, effect = PARTS[name]
    X = normal(*shape)
    truth = np.asarray(effect(X)) - 2
    model = PoolGAM().fit(X, tested(truth))
    assert_array_equal(reloaded(model).predict(X), model.predict(X))
    other = without(name, lambda: PoolGAM().fit(X, tested(truth)))
    losses = [excess_loss(truth, each.decision_function(X)) for each in (model, other)]
    assert losses[0] < 0.8 * losses[1]


# These help on average, though not on every data set. Each has a protocol and the log-odds.
ON_AVERAGE = {
    "averaged information": (12_000, 1, "master:3", lambda X: -2.5 - 4 * (X.x0 > 0)),
    "learnt shapes": (5000, 8, "individual", lambda X: -4.5 + 0.8 * (X > 0.3).sum(axis=1)),
    "index instead": (4000, 5, "individual", lambda X: -2 + 1.2 * np.tanh(X.sum(axis=1) / 1.5)),
}


@pytest.mark.parametrize("name", ON_AVERAGE)
def test_a_part_lowers_the_mean_loss_by_a_tenth(name):
    n, count, protocol, log_odds = ON_AVERAGE[name]
    X = normal(n, count)
    truth = np.asarray(log_odds(X), float)

    def total_loss():
        accuracy = {"sensitivity": 0.95, "specificity": 0.98}
        data = [pb.simulate(expit(truth), protocol, random_state=k, **accuracy) for k in range(6)]
        fits = [PoolGAM().fit(X, tests.with_clusters("none")) for tests in data]
        return sum(excess_loss(truth, fit.decision_function(X)) for fit in fits)

    assert total_loss() < 0.9 * without(name, total_loss)


def test_two_pairs_with_a_feature_in_common_are_tried_as_one_box(monkeypatch):
    X = normal(5000, 4)
    truth = np.asarray(2.5 * ((X.x0 > 0) & (X.x1 < 0.3) & (X.x2 > -0.3))) - 2
    monkeypatch.setattr(Screen, "triple", lambda *_: ())

    def found():
        return PoolGAM().fit(X, tested(truth)).ensemble_.interacting

    assert {0, 1, 2} in found()
    assert {0, 1, 2} not in without("joined pairs", found)


def test_close_rivals_are_averaged_by_their_evidence(monkeypatch):
    kept, average = [], rivals.Rivals.average
    monkeypatch.setattr(rivals.Rivals, "average", lambda self: kept.append(self) or average(self))
    X, shares = normal(3000, 2), []
    for rise in (0.6, 0.8, 1.0):
        score = PoolGAM().fit(X, tested(-2 + rise * (X.x0 > 0) * (X.x1 > 0))).decision_function(X)
        weights = softmax([each.evidence / 2 for each in kept[-1]])
        expected = weights @ [each.quadratic.score for each in kept[-1]]
        # Saved terms join their bins by lines, and so differ a little at a threshold.
        assert np.median(np.abs(score - expected)) < 0.01
        shares.append(weights.max())
    assert min(shares) < 0.8


def test_a_pure_interaction_of_two_categories_needs_no_common_factor():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(4, size=(6000, 2)), columns=["a", "b"]).astype("category")
    truth = -2.5 + 1.5 * (X.a == X.b).to_numpy()
    assert excess_loss(truth, PoolGAM().fit(X, tested(truth)).decision_function(X)) < 2.5


def test_the_cluster_correction_keeps_noise_at_traps_out(monkeypatch):
    rng = np.random.default_rng(0)
    trap = rng.integers(30, size=6000)
    X = pd.DataFrame(rng.normal(size=(30, 2))[trap]).add_prefix("noise")
    tests = tested(-2 + rng.normal(size=30)[trap])

    def spread(tests):
        return PoolGAM().fit(X, tests).decision_function(X).std()

    assert spread(tests.with_clusters(trap + 1000)) < 0.3 < 0.6 < spread(tests)


def test_the_pool_correction_keeps_noise_out_of_pools_of_alike_people(monkeypatch):
    X = normal(20_000, 1)
    tests = pb.simulate(
        np.full(len(X), 0.03),
        "master:20",
        sensitivity=0.95,
        specificity=0.98,
        by=X.x0,
        random_state=0,
    )
    corrected = PoolGAM().fit(X, tests).decision_function(X).std()
    monkeypatch.setattr(LocalQuadratic, "design_effects", lambda *_: (1.0, 1.0))
    assert corrected < 0.1 < PoolGAM().fit(X, tests).decision_function(X).std()


def test_a_level_without_positives_keeps_its_effect_in_pools():
    level = np.random.default_rng(0).integers(3, size=6000)
    X = pd.DataFrame({"level": pd.Categorical(level)})
    risk = np.where(level == 0, 0.0, 0.08)
    tests = pb.simulate(risk, "master:5", sensitivity=0.95, specificity=0.98, random_state=0)
    low, high = PoolGAM().fit(X, tests).predict(pd.DataFrame({"level": [0, 1]}))
    assert low < 0.012
    assert_allclose(high, 0.08, rtol=0.25)


def test_trees_take_the_weight_where_the_effects_fall_short(monkeypatch):
    X = normal(4000, 2)
    truth = np.asarray(-3 + 3.0 * ((X.x0 > 0) & (X.x1 > 0)))
    monkeypatch.setattr(search, "add_interactions", lambda *_: None)
    blended, effects = (pb.PoolBoost(cv=cv).fit(X, tested(truth)) for cv in (3, None))
    losses = [excess_loss(truth, each.decision_function(X)) for each in (blended, effects)]
    assert losses[0] < 0.6 * losses[1]
    assert "decision tree" in blended.summary()


def test_trees_that_cannot_win_are_given_up():
    X = normal(5000, 8)
    model = pb.PoolBoost(cv=3).fit(X, tested(-2 + 1.5 * np.sin(X.sum(axis=1) / 1.5)))
    trees = model.cv_results_.query("learner == 'Trees'")
    assert trees.rounds.max() <= 20


def test_refits_that_tune_afresh_may_take_trees_that_the_whole_fit_left(monkeypatch):
    X = normal(2000, 2)
    tests = tested(np.asarray(-3 + 3.5 * ((X.x0 > 0) & (X.x1 > 0))))
    model = pb.PoolBoost(cv=3).fit(X, tests)
    assert not model.learner_.trees
    monkeypatch.setattr(search, "add_interactions", lambda *_: None)
    held_out = pb.cross_fit(model, X, tests, cv=2)
    for fold, refit in enumerate(held_out.models):
        rows = held_out.folds != fold
        assert refit.learner_.trees
        assert refit.learner_ == pb.PoolBoost(cv=3).fit(X[rows], tests[rows]).learner_


def test_surfaces_of_one_pair_are_saved_as_their_sum(monkeypatch):
    found, average = [], rivals.Rivals.average

    def twice(self):
        intercept, terms = average(self)
        terms += [term.scaled(0.5) for term in terms]
        found.append(Ensemble(intercept, terms))
        return intercept, terms

    monkeypatch.setattr(rivals.Rivals, "average", twice)
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(4, size=(3000, 2)), columns=["a", "b"]).astype("category")
    model = PoolGAM().fit(X, tested(-2.5 + 2.0 * (X.a == X.b).to_numpy()))
    assert sum(isinstance(term, SurfaceTerm) for term in model.ensemble_.terms) == 1
    assert_allclose(model.decision_function(X), found[0].predict(model.encoder_.transform(X)))


def test_a_resample_seeks_only_the_interactions_that_were_found():
    X = normal(4000, 3)
    first, second = (tested(-2 + 2.0 * (X[name] > 0) * (X.x2 > 0)) for name in ("x0", "x1"))
    model = pb.PoolBoost(cv=None).fit(X, first)
    assert_allclose(model.for_resample().fit(X, first).predict(X), model.predict(X), rtol=0.1)
    assert {1, 2} not in model.for_resample().fit(X, second).ensemble_.interacting
    assert {1, 2} in model.frozen().fit(X, second).ensemble_.interacting


def test_trees_get_their_chance_behind_strong_main_effects(shared):
    X = pd.read_csv(shared / "data" / "nhanes_hepatitis_b.csv").drop(columns="seqn")[::2]
    status = X.pop("hbv_core").to_numpy()
    X = X.astype(dict.fromkeys(["race_eth", "born_us"], "category"))
    model = pb.PoolBoost(cv=3).fit(X, alone(status == 1).with_clusters("none"))
    assert model.cv_results_.query("learner == 'Trees'").rounds.max() > 20
