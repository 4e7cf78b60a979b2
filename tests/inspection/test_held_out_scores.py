"""Comparison and importance, against closed forms and scikit-learn on perfect individual tests."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, xlogy
from sklearn.linear_model import LogisticRegression

import poolboost as pb


def alone(status, **options):
    return pb.PooledTests(np.arange(len(status))[:, None], status, 1, 1, **options)


def bernoulli(status, risk):
    return xlogy(status, risk) + xlogy(1 - status, 1 - risk)


def logistic(X, status, C=np.inf):
    return LogisticRegression(C=C, tol=1e-10, max_iter=1000).fit(X, status)


def held_out_terms(X, status, folds):
    risk = np.empty(len(status))
    for fold in range(5):
        out = folds == fold
        if X.shape[1]:
            risk[out] = logistic(X[~out], status[~out]).predict_proba(X[out])[:, 1]
        else:
            risk[out] = status[~out].mean()
    return bernoulli(status, risk)


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, 3)), columns=["strong", "weak", "noise"])
    status = (rng.random(1500) < expit(-1.5 + X.strong + 0.5 * X.weak)).to_numpy(int)
    tests = alone(status)
    model = pb.PoolGLM().fit(X, tests)
    return X, status, tests, model, pb.cross_fit(model, X, tests, n_jobs=1)


def test_held_out_importance_is_the_drop_in_predictiveness(study):
    X, status, tests, model, fits = study
    found = pb.importance(model, X, tests, held_out=fits, n_jobs=1).set_index("covariate")
    full, null = (held_out_terms(part, status, fits.folds) for part in (X, X[[]]))
    draws = np.random.default_rng(0).integers(len(X), size=(2000, len(X)))
    for name in X:
        gain = full - held_out_terms(X.drop(columns=name), status, fits.folds)
        assert found.importance[name] == pytest.approx(gain.sum() / -null.sum(), abs=1e-6)
        resampled = gain[draws].sum(axis=1) / null[draws].sum(axis=1)
        assert found.std_error[name] == pytest.approx(resampled.std(), rel=0.06)
    assert found.index.tolist() == ["strong", "weak", "noise"]
    assert found.scaled.tolist() == pytest.approx(
        100 * found.importance.clip(0) / found.importance.max()
    )


def test_in_sample_importance_is_the_papers(study):
    X, status, tests, model, _ = study

    def predictiveness(part):
        fitted = bernoulli(status, logistic(part, status).predict_proba(part)[:, 1]).sum()
        return 1 - fitted / bernoulli(status, status.mean()).sum()

    found = pb.importance(model, X, tests, in_sample=True, n_jobs=1).set_index("covariate")
    for name in X:
        drop = predictiveness(X) - predictiveness(X.drop(columns=name))
        assert found.importance[name] == pytest.approx(drop, abs=1e-7)
    assert found.std_error.isna().all()


def test_comparison_matches_independent_fits(study):
    X, status, tests, model, fits = study
    found = pb.compare(model, X, tests, held_out=fits).set_index("model")
    full, null = (held_out_terms(part, status, fits.folds) for part in (X, X[[]]))
    ridge = np.empty(len(X))
    for out in (fits.folds == fold for fold in range(5)):
        standard = (X - X[~out].mean()) / X[~out].std(ddof=0)
        ridge[out] = logistic(standard[~out], status[~out], 2.5**2).predict_proba(standard[out])[
            :, 1
        ]
    expected = [null.sum(), bernoulli(status, ridge).sum(), full.sum()]
    assert found.log_likelihood.tolist() == pytest.approx(expected, abs=0.01)
    assert found.std_error["constant"] == pytest.approx((full - null).std(ddof=1) * 1500**0.5, 1e-4)


@pytest.mark.filterwarnings("ignore:.*outside the training range")
def test_held_out_predictions_ignore_their_own_results_even_through_tuning(study):
    X, status, tests, _, _ = study
    model = pb.PoolBoost([pb.Spline(1), pb.Spline(4)], max_rounds=8, n_jobs=1).fit(X, tests)
    fits = pb.cross_fit(model, X, tests, cv=3, n_jobs=1)
    for fold, fitted in enumerate(fits.models):
        kept = fits.folds != fold
        blind = pb.PoolBoost(**model.get_params(deep=False)).fit(X[kept], alone(status[kept]))
        pd.testing.assert_frame_equal(fitted.cv_results_, blind.cv_results_)
        np.testing.assert_allclose(fits.risk[~kept], blind.predict(X[~kept]))


def test_clusters_stay_whole_and_widen_the_standard_error(study):
    X, status, *_ = study
    X, status = X[:300], status[:300]
    once = pb.compare(pb.PoolGLM().fit(X, alone(status)), X, alone(status), n_jobs=1)
    rows = np.arange(300).repeat(4)
    copies = alone(status[rows], clusters=rows)
    found = pb.compare(pb.PoolGLM().fit(X.iloc[rows], copies), X.iloc[rows], copies, n_jobs=1)
    assert found.lead[0] == pytest.approx(4 * once.lead[0], rel=1e-4)
    assert found.std_error[0] == pytest.approx(4 * once.std_error[0], rel=1e-4)


def test_a_category_and_a_date_each_count_once():
    rng = np.random.default_rng(1)
    X = pd.DataFrame(
        {
            "site": rng.choice(list("abcd"), 2000),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(700, size=2000), "D"),
        }
    )
    risk = np.where(X.site == "c", 0.3, 0.03)
    tests = pb.simulate(risk, "dorfman:4", sensitivity=0.95, specificity=0.98, random_state=0)
    model = pb.PoolBoost(pb.Spline(1), max_rounds=8, cv=None).fit(X, tests)
    found = pb.importance(model, X, tests, n_jobs=1)
    assert found.covariate.tolist() == ["site", "day"]
    assert (found.importance > 2 * found.std_error).tolist() == [True, False]


def test_mismatched_arguments_are_refused(study):
    X, status, tests, model, fits = study
    with pytest.raises(pb.InputError, match="must come from cross_fit"):
        pb.compare(model, X, alone(1 - status), held_out=fits)
    with pytest.raises(pb.InputError, match="1,499 rows"):
        pb.importance(model, X[1:], tests)
    with pytest.raises(pb.InputError, match="no covariate 'age'"):
        pb.importance(model, X, tests, covariates=["age"])
    with pytest.raises(pb.InputError, match="Call fit"):
        pb.importance(pb.PoolBoost(), X, tests)
    with pytest.raises(pb.InputError, match="all agree"):
        pb.importance(model, X, alone(0 * status))


@pytest.mark.filterwarnings("ignore::poolboost.errors.PoolboostWarning")
def test_nested_sites_whose_names_begin_again_in_each_village_are_held_out_singly():
    site, rng = np.arange(9).repeat(20), np.random.default_rng(0)
    X = pd.DataFrame({"village": site // 3, "site": site % 3}).astype("category")
    tests = alone(rng.random(180) < expit(rng.normal(size=9))[site])
    model = pb.PoolGLM(random="village/site").fit(X, tests)
    folds = pb.cross_fit(model, X, tests, cv=4, n_jobs=1).folds
    assert pd.Series(folds).groupby(site).nunique().tolist() == [1] * 9
    assert set(folds) == {0, 1, 2, 3}
