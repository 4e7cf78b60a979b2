"""Tuning, the bootstrap and studies give the same results on every kind of worker."""

from contextlib import contextmanager

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import poolboost as pb
from poolboost.study.examples import clinic

ASSAY = {"sensitivity": 0.95, "specificity": 0.98}
LOOPBACK = "127.0.0.1"


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        protocol="tcp://",
        host=LOOPBACK,
        dashboard_address=None,
        # Even without a dashboard the scheduler answers health checks, by default on port 8787.
        scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0"},
    )
    with cluster, distributed.Client(cluster) as client:
        yield client


@contextmanager
def on_cluster(client):
    def executed():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    before = executed()
    with joblib.parallel_config(backend="dask"):
        yield
    assert executed() > before, "nothing ran on the cluster"


@pytest.fixture(scope="module")
def data():
    X, log_odds = clinic(1500, 0)
    return X, pb.simulate(expit(log_odds), "dorfman:4", random_state=0, **ASSAY)


GRID = [pb.Tree(max_depth=1, min_leaf=50), pb.Tree(max_depth=2, min_leaf=50), pb.Spline(knots=1)]


@pytest.mark.parametrize("settings", [{"learner": GRID, "max_rounds": 8}, {}], ids=["grid", "auto"])
def test_tuning(client, data, settings):
    here = pb.PoolBoost(**settings, n_jobs=1).fit(*data)
    with on_cluster(client):
        there = pb.PoolBoost(**settings).fit(*data)
    pd.testing.assert_frame_equal(there.cv_results_, here.cv_results_, check_exact=True)
    np.testing.assert_array_equal(there.predict(data[0]), here.predict(data[0]))


def test_bootstrap(client, data):
    model = pb.PoolBoost(GRID[1], max_rounds=8, cv=None, n_jobs=1).fit(*data)

    def bands(n_jobs):
        refits = pb.bootstrap(model, *data, n_resamples=20, n_jobs=n_jobs)
        return pb.effect(model, data[0], "age", bands=refits)

    with on_cluster(client):
        there = bands(None)
    pd.testing.assert_frame_equal(there, bands(1), check_exact=True)


def test_plans(client):
    settings = {"people": 1000, "protocols": "halving", "simulated": 2000, **ASSAY}
    with on_cluster(client):
        there = pb.plan(0.05, **settings)
    here = pb.plan(0.05, **settings, n_jobs=1)
    pd.testing.assert_frame_equal(there.designs, here.designs, check_exact=True)


def test_studies_with_their_failures(client):
    def study(rng):
        x = rng.normal(size=60)
        if x[0] > 1:
            raise ValueError("a freezer failed")
        tests = pb.simulate(expit(2 * x - 3), "master:5", by=x, random_state=rng, **ASSAY)
        return pb.PoolGLM().fit(pd.DataFrame({"x": x}), tests).coefficients_

    def run(n_jobs):
        with pytest.warns(pb.ConvergenceWarning):
            return pb.replicate(study, 40, random_state=0, n_jobs=n_jobs)

    here = run(1)
    assert all(here.counts.values())
    with on_cluster(client):
        elsewhere = [run(None)]
    for backend in ("threading", "loky"):
        with joblib.parallel_config(backend=backend):
            elsewhere.append(run(2))
    for there in elsewhere:
        assert there.messages == here.messages
        pd.testing.assert_frame_equal(there.table(), here.table(), check_exact=True)
