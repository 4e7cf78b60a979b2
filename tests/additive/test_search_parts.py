"""Each part of the search, on data that the other parts fit clearly worse."""

import numpy as np
import pandas as pd
import pytest
from boosting.cases import alone, reloaded
from numpy.testing import assert_allclose, assert_array_equal
from scenarios import excess_loss
from scipy.special import expit

import poolboost as pb
from poolboost.models.additive import interactions, search
from poolboost.models.additive.estimator import PoolGAM
from poolboost.models.additive.evidence import Histogram
from poolboost.models.additive.quadratic import LocalQuadratic

pytestmark = pytest.mark.filterwarnings("ignore::poolboost.errors.DataWarning")
SEARCH = interactions.InteractionSearch


def normal(n, count, correlation=0.0):
    rng = np.random.default_rng(0)
    values = np.sqrt(1 - correlation) * rng.normal(size=(n, count))
    return pd.DataFrame(values + np.sqrt(correlation) * rng.normal(size=(n, 1))).add_prefix("x")


def tested(truth):
    status = np.random.default_rng(1).random(len(truth)) < expit(np.asarray(truth))
    return alone(status).with_clusters("none")


tested.__test__ = False


def nothing(*_):
    return False


PARTS = {
    "ridge slopes": (
        (search, "MOST_SLOPES", 0),
        lambda: normal(4000, 20, 0.6),
        lambda X: X @ np.tile([0.25, -0.25], 10),
    ),
    "index": (
        (SEARCH, "_try_index", nothing),
        lambda: normal(4000, 5),
        lambda X: 1.2 * np.sin(X.x0 + X.x1 - X.x2 + 0.5),
    ),
    "products": (
        (SEARCH, "_try_product", nothing),
        lambda: normal(5000, 3),
        lambda X: 2.5 * ((X.x0 > 0.37) & (X.x1 < -0.11)),
    ),
    "triples": (
        (SEARCH, "_try_triple", nothing),
        lambda: normal(5000, 4),
        lambda X: 2.5 * ((X.x0 > 0) & (X.x1 < 0.3) & (X.x2 > -0.3)),
    ),
}


@pytest.mark.parametrize("name", PARTS)
def test_a_part_lowers_the_loss_by_a_fifth(name, monkeypatch):
    switch, covariates, effect = PARTS[name]
    X = covariates()
    truth = np.asarray(effect(X)) - 2
    model = PoolGAM().fit(X, tested(truth))
    assert_array_equal(reloaded(model).predict(X), model.predict(X))
    monkeypatch.setattr(*switch)
    without = PoolGAM().fit(X, tested(truth))
    losses = [excess_loss(truth, each.decision_function(X)) for each in (model, without)]
    assert losses[0] < 0.8 * losses[1]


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


def test_a_level_without_positives_keeps_its_effect_in_pools(monkeypatch):
    level = np.random.default_rng(0).integers(3, size=6000)
    X = pd.DataFrame({"level": pd.Categorical(level)})
    risk = np.where(level == 0, 0.0, 0.08)
    tests = pb.simulate(risk, "master:5", sensitivity=0.95, specificity=0.98, random_state=0)
    low, high = PoolGAM().fit(X, tests).predict(pd.DataFrame({"level": [0, 1]}))
    assert low < 0.012
    assert_allclose(high, 0.08, rtol=0.25)
    monkeypatch.setattr(Histogram, "averaged_from_zero", lambda self, _: self)
    assert PoolGAM().fit(X, tests).predict(pd.DataFrame({"level": [0]})) > 0.012


def test_doubtful_effects_count_in_proportion():
    X = normal(3000, 6)
    truth = np.asarray(-2 + X.x0 + 0.08 * X.iloc[:, 1:].sum(axis=1))
    assert len(PoolGAM().fit(X, tested(truth)).ensemble_.features) == 6


def test_trees_take_the_weight_where_the_effects_fall_short(monkeypatch):
    X = normal(4000, 2)
    truth = np.asarray(-3 + 3.0 * ((X.x0 > 0) & (X.x1 > 0)))
    monkeypatch.setattr(SEARCH, "run", lambda self: (self.best, []))
    blended, effects = (pb.PoolBoost(cv=cv).fit(X, tested(truth)) for cv in (3, None))
    losses = [excess_loss(truth, each.decision_function(X)) for each in (blended, effects)]
    assert losses[0] < 0.6 * losses[1]
    assert "decision tree" in blended.summary()
    assert blended.retuned().cv == 3


def test_trees_that_cannot_win_are_given_up():
    X = normal(5000, 8)
    model = pb.PoolBoost(cv=3).fit(X, tested(-2 + 1.5 * np.sin(X.sum(axis=1) / 1.5)))
    trees = model.cv_results_.query("learner == 'Trees'")
    assert trees.rounds.max() <= 20
    assert model.retuned().cv is None


def test_a_resample_seeks_only_the_interactions_that_were_found():
    X = normal(4000, 3)
    first, second = (tested(-2 + 2.0 * (X[name] > 0) * (X.x2 > 0)) for name in ("x0", "x1"))
    model = pb.PoolBoost(cv=None).fit(X, first)
    assert_allclose(model.for_resample().fit(X, first).predict(X), model.predict(X), rtol=0.1)
    assert {1, 2} not in model.for_resample().fit(X, second).ensemble_.interacting
    assert {1, 2} in model.frozen().fit(X, second).ensemble_.interacting
