"""Two ways in which LightGBM can stop: without a split, and in a forked child."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from boosting.cases import alone

import poolboost as pb
from poolboost.models.boosting.blend import Blend

FORK = """
import multiprocessing, numpy as np, poolboost as pb
from poolboost.models.boosting import trees
trees._CELLS_FOR_THREADS = 0
X = np.random.default_rng(0).normal(size=(400, 4))
tests = pb.PooledTests(np.arange(400)[:, None], X[:, 0] > 0, 0.9, 0.9)
def fit(): pb.PoolBoost(pb.Tree(1), max_rounds=1, cv=None, n_jobs=2).fit(X, tests)
fit()
child = multiprocessing.get_context("fork").Process(target=fit, daemon=True)
child.start()
child.join(60)
assert child.exitcode == 0
"""


def test_a_rare_flag_does_not_end_the_trees():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=1500), "flag": np.arange(1500) < 8})
    tests = alone(rng.logistic(size=1500) < 1.5 * X.x - 2)
    for seed in range(4):
        model = pb.PoolBoost(
            Blend(0.0, trees=1.0, rounds_alone=10), cv=None, random_state=seed
        ).fit(X, tests)
        assert model.ensemble_.terms[-1].n_rounds == 10


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks safely after threads.")
def test_a_child_forked_after_a_threaded_fit_can_fit():
    environment = os.environ | {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}
    done = subprocess.run(
        [sys.executable, "-c", FORK], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
