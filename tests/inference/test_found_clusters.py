"""Clusters that are found from covariates' shared values."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import poolboost as pb
from poolboost.inference.shared_values import with_found_clusters
from poolboost.inference.solving import solve
from poolboost.likelihood.links import LOGIT


def tubes(score, rng, **options):
    rows, results = np.arange(len(score)), rng.random(len(score)) > (1 - expit(score)) ** 20
    return pb.PooledTests.from_pairs(rows, rows, results, 1, 1, sizes=[20] * len(rows), **options)


def dorfman(score, rng):
    return pb.simulate(expit(score), "dorfman:4", sensitivity=0.95, specificity=1, random_state=rng)


def same_groups(one, other):
    return len(set(one)) == len(set(other)) == len(set(zip(one, other, strict=True)))


def variances(X, tests):
    fit = solve(np.column_stack([np.ones(len(X)), X]), tests, LOGIT, intercept=True)
    return np.diag(fit.contrasts @ fit.covariance @ fit.contrasts.T)[1:]


@pytest.fixture
def noise(cases):
    table = pd.read_csv(cases / "noise_at_traps.csv")
    rows = np.arange(len(table))
    return table, lambda **options: pb.PooledTests.from_pairs(
        rows, rows, table["virus"], 1, 1, sizes=table["count"], **options
    )


def test_noise_at_traps_gives_the_traps(noise):
    table, tests = noise
    found = with_found_clusters(table.filter(like="noise"), tests())
    assert found.names == ["noise_a", "noise_b", "noise_c"]
    assert same_groups(found.tests.clusters, table["trap"])
    assert "the 30 groups" in found.note


def test_what_the_user_stated_stands(noise):
    table, tests = noise
    for clusters in ("none", np.arange(len(table)) % 7):
        assert with_found_clusters(table.filter(like="noise"), tests(clusters=clusters)) is None


def test_counted_pools_give_the_same_clusters(noise):
    table = noise[0].value_counts().reset_index(name="pools")
    rows, more = np.arange(len(table)), {"sizes": table["count"], "repeats": table["pools"]}
    tests = pb.PooledTests.from_pairs(rows, rows, table["virus"], 1, 1, **more)
    found = with_found_clusters(table.filter(like="noise"), tests)
    assert same_groups(found.tests.clusters, table["trap"])


def test_rounded_coordinates_are_taken_together():
    rng = np.random.default_rng(0)
    trap, places = np.arange(30).repeat(60), rng.choice(100, 30, replace=False)
    X = pd.DataFrame({"north": places[trap] // 10, "east": places[trap] % 10})
    found = with_found_clusters(X, tubes(-4.5 + rng.normal(size=30)[trap], rng))
    assert same_groups(found.tests.clusters, trap)


def test_categories_may_name_traps_together():
    rng = np.random.default_rng(0)
    trap, kinds = np.arange(30).repeat(60), rng.choice(64, 30, replace=False)
    X = pd.DataFrame(np.unravel_index(kinds[trap], (4, 4, 4)), ["habitat", "bait", "model"]).T
    X = X.assign(species=rng.integers(3, size=1800), fed=rng.random(1800) < 0.5).astype("category")
    found = with_found_clusters(X, tubes(-4.5 + rng.normal(size=30)[trap], rng))
    assert found.names == ["habitat", "bait", "model"]
    assert same_groups(found.tests.clusters, trap)


@pytest.mark.parametrize("seed", range(2))
def test_curves_and_categories_are_not_clusters(seed):
    rng = np.random.default_rng(seed)
    age, kind, dose = (
        rng.integers(15, 70, 5000),
        rng.integers(20, size=5000),
        rng.integers(6, size=5000),
    )
    score = -2 - ((age - 30) / 15) ** 2 + rng.normal(size=20)[kind] + rng.normal(size=6)[dose] / 2
    X = pd.DataFrame({"age": age, "kind": pd.Categorical(kind)})
    X["dose"] = np.array([0, 1, 2, 5, 10, 50])[dose]
    assert with_found_clusters(X, dorfman(score, rng)) is None


def test_ages_to_two_decimals_are_not_clusters():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.uniform(15, 40, 12_000).round(2)})
    assert with_found_clusters(X, dorfman(np.full(12_000, -3.5), rng)) is None


def test_traps_and_days_each_widen_their_own_covariate():
    rng = np.random.default_rng(0)
    trap, day = np.divmod(np.arange(1200), 40)
    X = pd.DataFrame({"altitude": rng.normal(size=30)[trap], "rain": rng.normal(size=40)[day]})
    tests = tubes(-4 + rng.normal(size=30)[trap] + rng.normal(size=40)[day], rng)
    found = pickle.loads(pickle.dumps(with_found_clusters(X, tests).tests))
    again = with_found_clusters(X, tests, known=["altitude", "rain"]).tests
    assert (again.crossed_clusters == found.crossed_clusters).all()
    assert with_found_clusters(X, tests, known=[]) is None
    one_way = [variances(X, tests.with_clusters(by))[i] for i, by in enumerate((trap, day))]
    assert variances(X, found) == pytest.approx(one_way, rel=0.2)


def test_pools_may_span_the_groups():
    rng = np.random.default_rng(0)
    clinic = rng.integers(30, size=4000)
    X = pd.DataFrame({"distance": rng.normal(size=30)[clinic]})
    tests = dorfman(-2.5 + rng.normal(size=30)[clinic], rng)
    found = with_found_clusters(X, tests).tests
    assert same_groups(found.crossed_clusters[:, 0], clinic)
    assert variances(X, found) > 3 * variances(X, tests)
    assert len(list(pb.SubgroupKFold().split(X, found))) == 5
