import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference_cases import GLM_CASES, load_case
from scipy.special import expit

import poolboost as pb
from poolboost.likelihood.links import LINKS


@pytest.mark.parametrize("name", GLM_CASES)
def test_at_the_stated_coefficients(shared, name):
    X, tests, expected = load_case(shared, name)
    beta = pd.Series(expected["coefficients"])
    score = (X.assign(Intercept=1.0)[beta.index] @ beta).to_numpy()
    link = LINKS[expected["link"]]
    assert tests.exact
    assert_allclose(tests.log_likelihood(link.risk(score)), expected["log_likelihood"], 0, 1e-7)
    found = tests.likelihood.evaluate(score, link)
    assert_allclose(found.log_likelihood, expected["log_likelihood"], 0, 1e-7)
    if (path := shared / "reference" / name / "posterior.csv").exists():
        assert_allclose(tests.posterior(link.risk(score)), pd.read_csv(path)["posterior"], 0, 1e-9)


def test_residuals_of_the_papers_own_code(shared):
    X, tests, expected = load_case(shared, "gb4gt_example")
    risk = expit(-2 + 0.5 * np.sin(X["x"].to_numpy()))
    fits = pd.read_csv(shared / "reference" / "gb4gt_example" / "fits.csv")
    assert_allclose(tests.log_likelihood(risk), expected["log_likelihood_at_truth"], 0, 1e-7)
    assert_allclose(tests.posterior(risk) - risk, fits["residual_at_truth"], 0, 1e-9)


def test_pbest(shared):
    pairs = pd.read_csv(shared / "data" / "pbest_tests.csv")
    results = pairs.groupby("test")["result"].first()
    tests = pb.PooledTests.from_pairs(pairs["test"] - 1, pairs["id"] - 1, results, 0.95, 0.98)
    with pytest.warns(pb.ApproximationWarning):
        posterior = tests.posterior(0.01)
    assert (posterior[[71, 141]] > 0.999).all()
    assert (np.delete(posterior, [71, 141]) < 0.002).all()
    with pytest.raises(pb.InputError, match="test 30 is positive"):
        tests.with_accuracy(1, 1)
