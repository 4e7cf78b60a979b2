import warnings

import joblib
import numpy as np
import pandas as pd
import pytest

import poolboost as pb
from poolboost.feedback import warn


def unreliable(rng):
    draw = rng.random()
    if draw < 0.1:
        raise ZeroDivisionError("no positives")
    if draw < 0.3:
        warn("no finite optimum", pb.ConvergenceWarning)  # As a fit does.
    return {"draw": np.nan if draw > 0.95 else draw}


@pytest.mark.parametrize("n_jobs", [1, 4])
def test_every_replicate_is_accounted_for(n_jobs):
    draws = np.array([rng.random() for rng in np.random.default_rng(0).spawn(200)])
    expected = np.select(
        [(draws < 0.1) | (draws > 0.95), draws < 0.3], ["failed", "separated"], "ok"
    )
    before = warnings.showwarning
    with joblib.parallel_config("threading"), pytest.warns(pb.ConvergenceWarning) as caught:
        result = pb.replicate(unreliable, 200, random_state=0, n_jobs=n_jobs)
    assert warnings.showwarning is before
    assert result.outcomes == list(expected)
    assert [str(warning.message) for warning in caught] == [str(result)]
    assert f"{sum(expected == 'failed')} failed" in str(result)
    assert len(result.table()) == 200
    summary, ok = result.summary(truth={"draw": 0.5}).loc["draw"], draws[expected == "ok"]
    assert summary["bias"] == pytest.approx(ok.mean() - 0.5)
    assert summary["rmse"] == pytest.approx(np.sqrt(np.mean((ok - 0.5) ** 2)))
    assert summary[["ok", "separated", "failed"]].sum() == 200


def test_a_study_that_never_works_is_an_error():
    with pytest.raises(pb.ConvergenceError, match="KeyError: 'slope'"):
        pb.replicate(lambda rng: {}["slope"], 3, n_jobs=1)


def test_a_separated_regression_is_counted():
    def study(rng):
        x = np.arange(40.0)
        tests = pb.simulate(x > 29, "master:5", by=x, sensitivity=1, specificity=1)
        return pb.PoolGLM().fit(pd.DataFrame({"x": x}), tests).coefficients_

    with pytest.warns(pb.ConvergenceWarning, match="2 separated"):
        pb.replicate(study, 2, n_jobs=1)
