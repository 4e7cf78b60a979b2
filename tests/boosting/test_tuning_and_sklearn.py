"""Cross-validation, threads, and life among scikit-learn's tools."""

import pickle

import numpy as np
import pandas as pd
import pytest
from boosting.cases import LEARNERS, fitted_on_visits, fixed, pooled, tangled, visits
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, PredefinedSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import ExtraTreeRegressor

import poolboost as pb
from poolboost.models.saving.model_file import model_text


@pytest.fixture(scope="module")
def wave():
    X = np.random.default_rng(0).integers(12, size=(2000, 1)).astype(float)
    return X, pooled(-2 + np.cos(X[:, 0] / 1.8))


def test_the_curves_equal_refitting_each_fold_by_hand(wave):
    X, tests = wave
    learners = [pb.Linear(), pb.Tree(1, 50), pb.Kernel(3)]
    model = pb.PoolBoost(learners, max_rounds=3, learning_rate=1.0, cv=3).fit(X, tests)
    expected = np.zeros((3, 4, tests.n_subgroups))
    for train, held in pb.SubgroupKFold(3).split(X, tests):
        for index, rounds in np.ndindex(3, 4):
            fit = fixed(learners[index], rounds).fit(X[train], tests[train])
            found = tests.likelihood.evaluate(fit.decision_function(X)).by_subgroup
            expected[index, rounds, tests.subgroups[held]] = found[tests.subgroups[held]]
    results, gains = model.cv_results_, expected - expected[:, :1]
    assert_allclose(results.log_likelihood, expected.sum(axis=2).ravel(), rtol=1e-9)
    errors = gains.std(axis=2, ddof=1) * np.sqrt(tests.n_subgroups)
    assert_allclose(results.std_error, errors.ravel(), atol=1e-6)

    index, rounds = divmod(expected.sum(axis=2).argmax(), 4)
    assert (model.learner_, model.n_rounds_) == (learners[index], rounds)
    assert np.flatnonzero(results.selected).tolist() == [4 * index + rounds]
    assert_array_equal(model.predict(X), fixed(learners[index], rounds).fit(X, tests).predict(X))
    assert_array_equal(model.predict(X), model.frozen().fit(X, tests).predict(X))


def test_noise_gets_zero_rounds():
    X = np.random.default_rng(0).normal(size=(2000, 5))
    model = pb.PoolBoost(pb.Tree(5, 10), max_rounds=5, learning_rate=1.0)
    model.fit(X, pooled(np.full(2000, -2)))
    assert model.n_rounds_ == 0
    assert np.ptp(model.predict(X)) == 0
    assert "The risk is constant" in model.summary()


def test_the_summary_says_when_more_rounds_may_help(wave):
    model = pb.PoolBoost(pb.Spline(), max_rounds=2, learning_rate=0.1).fit(*wave)
    assert "more rounds may do better" in model.summary()


@pytest.mark.parametrize("learner", [None, pb.Tree()])
def test_too_few_subgroups_is_an_error_that_leaves_no_model(wave, learner):
    model = fixed(learner, 0).fit(*wave).set_params(cv=5, max_rounds=3)
    tests = pb.PooledTests(np.arange(12).reshape(3, 4), [1, 0, 0], 0.9, 0.9)
    with pytest.raises(pb.InputError, match=r"at least 5 pools.*have 3.*cv=None"):
        model.fit(np.arange(12), tests)
    with pytest.raises(NotFittedError):
        model.predict([[1]])


def test_a_splitter_may_not_cut_a_subgroup_or_a_cluster(wave):
    X, tests = wave
    with pytest.raises(pb.InputError, match="leaves out some members of test"):
        pb.PoolBoost(pb.Linear(), cv=KFold(3, shuffle=True, random_state=0)).fit(X, tests)
    in_sites = pb.PooledTests(np.arange(2000)[:, None], X[:, 0] > 8, 1, 1, clusters=X[:, 0])
    with pytest.raises(pb.InputError, match="cuts a cluster"):
        pb.PoolBoost(pb.Linear(), cv=KFold(2)).fit(X, in_sites)


def test_a_splitter_sees_the_rows_as_given(wave):
    X, tests = wave
    members = [np.add(rows, 7) for rows in tests.members]
    padded = np.r_[X[:7], X], pb.PooledTests(members, tests.results, 0.95, 0.98)
    folds = PredefinedSplit(padded[1].subgroups % 2)
    model = pb.PoolBoost(pb.Linear(), max_rounds=1, cv=folds).fit(*padded)
    halves = [tests.subgroups % 2 == half for half in (0, 1)]
    expected = sum(
        tests[held].log_likelihood(
            fixed(pb.Linear(), 1, learning_rate=0.3).fit(X[~held], tests[~held]).predict(X[held])
        )
        for held in halves
    )
    assert model.cv_results_.log_likelihood[1] == pytest.approx(expected)


def test_tests_must_match_the_rows(wave):
    X, tests = wave
    with pytest.raises(pb.InputError, match="1,999 rows, but the tests cover 2,000"):
        pb.PoolBoost().fit(X[1:], tests)
    with pytest.raises(pb.InputError, match="must be a PooledTests"):
        pb.PoolBoost().fit(X, np.zeros(2000))


def test_threads_never_change_the_tuning_and_the_seed_does():
    X, parts = visits(2000)
    tests = pooled(parts.sum(axis=1) - 2)
    grid = [*LEARNERS.values(), ExtraTreeRegressor(max_depth=2)]
    one, many, other = (
        pb.PoolBoost(grid, max_rounds=4, cv=3, n_jobs=n_jobs, random_state=seed).fit(X, tests)
        for n_jobs, seed in [(1, 7), (4, 7), (1, 8)]
    )
    assert one.cv_results_.equals(many.cv_results_)
    assert_array_equal(one.predict(X), many.predict(X))
    assert not one.cv_results_.equals(other.cv_results_)


def test_threads_never_change_trees_large_enough_to_use_them():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(52_000, 10)) * (rng.random((52_000, 10)) < np.linspace(0.05, 1, 10))
    tests = pooled(X.sum(axis=1) / 3 - 3)
    one, many = (fixed(pb.Tree(4, newton=True), 3, n_jobs=n).fit(X, tests) for n in (1, 3))
    assert model_text(one) == model_text(many)


def test_pipeline_and_grid_search(wave):
    X, tests = wave
    folds = pb.SubgroupKFold(3)
    pipeline = make_pipeline(StandardScaler(), fixed(pb.Spline(knots=0), 3))
    search = GridSearchCV(pipeline, {"poolboost__learner__degree": [1, 3]}, cv=folds).fit(X, tests)
    assert search.best_params_ == {"poolboost__learner__degree": 3}
    by_hand = [
        tests[held].log_likelihood(clone(pipeline).fit(X[train], tests[train]).predict(X[held]))
        / len(held)
        for train, held in folds.split(X, tests)
    ]
    assert search.best_score_ == pytest.approx(np.mean(by_hand))
    assert_allclose(cross_val_score(pipeline, X, tests, cv=folds), by_hand)
    assert_allclose(search.predict(X), pipeline[-1].fit(X, tests).predict(X), rtol=1e-6)


@pytest.mark.parametrize("learner", [*LEARNERS.values(), Ridge(), None])
def test_clone_and_pickle(learner):
    X, model = fitted_on_visits(learner, monotone={"age": 0})
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    copy = clone(model)
    assert repr(copy) == repr(model)
    with pytest.raises(NotFittedError):
        copy.predict(X)


def test_an_outside_learner_says_that_it_needs_pickle(tmp_path):
    _, model = fitted_on_visits(Ridge())
    with pytest.raises(pb.InputError, match=r"Ridge cannot be saved as JSON\. Save it with pickle"):
        model.save(tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("learner", [pb.Linear(), None])
def test_the_approximation_is_stated_at_every_step(learner, tmp_path):
    X, tests = tangled()
    with pytest.warns(pb.ApproximationWarning):
        model = fixed(learner, 2).fit(X, tests)
    with pytest.warns(pb.ApproximationWarning):
        model.score(X, tests)
    model.save(tmp_path / "model.json")
    with pytest.warns(pb.ApproximationWarning):
        loaded = pb.load(tmp_path / "model.json")
    assert not loaded.exact_
    assert "belief propagation" in loaded.summary()


@pytest.mark.filterwarnings("error")
def test_an_exact_fit_claims_no_approximation():
    X = pd.DataFrame({"x": np.linspace(-1, 1, 192)})
    model = fixed(pb.Linear(), 2).fit(X, pooled(X.x - 3, "array:8x12"))
    assert model.exact_
    assert "approximate" not in model.summary()
