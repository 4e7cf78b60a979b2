"""Tuning, the bootstrap and studies give the same results on every kind of worker."""

import os
import signal
import sys
import threading
import types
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
PATIENCE_SECONDS = 180

pytestmark = pytest.mark.skipif(not hasattr(signal, "SIGALRM"), reason="needs a POSIX alarm")


@contextmanager
def deadline():
    """joblib waits for ever if the cluster loses a task, so interrupt it."""
    before = signal.signal(signal.SIGALRM, lambda *_: pytest.fail("the cluster did not answer"))
    signal.alarm(PATIENCE_SECONDS)
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, before)


@pytest.fixture(autouse=True)
def never_hang():
    with deadline():
        yield


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    with deadline():
        cluster = distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=2,
            memory_limit=None,
            protocol="tcp://",
            host=LOOPBACK,
            dashboard_address=None,
            # Even without a dashboard the scheduler answers health checks, by default on port 8787.
            scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0"},
        )
        client = distributed.Client(cluster)
    yield client
    with deadline():
        client.close()
        cluster.close()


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


def test_the_cluster_listens_on_loopback_only(client):
    psutil = pytest.importorskip("psutil")
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [each for process in processes for each in process.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {LOOPBACK}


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
        # Not expit: pickle would look for it in this module, which workers cannot import.
        risk = 1 / (1 + np.exp(3 - 2 * x))
        tests = pb.simulate(risk, "master:5", by=x, random_state=rng, **ASSAY)
        return pb.PoolGLM().fit(pd.DataFrame({"x": x}), tests).coefficients_

    def run(n_jobs):
        with pytest.warns(pb.ConvergenceWarning):
            return pb.replicate(study, 24, random_state=0, n_jobs=n_jobs)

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


def test_a_study_that_cannot_reach_the_workers_is_an_error(client, monkeypatch):
    module = types.ModuleType("only_on_this_machine")
    exec("def study(rng): return 1", vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    lock = threading.Lock()
    with joblib.parallel_config(backend="dask"):
        with pytest.raises(ModuleNotFoundError, match=module.__name__):
            pb.replicate(module.study, 2)
        with pytest.raises(TypeError, match="pickle"):
            pb.replicate(lambda rng: lock.locked(), 2)
    assert len(client.nthreads()) == 2


def test_a_dead_worker_loses_only_its_own_replicate(client):
    draws = [rng.random() for rng in np.random.default_rng(0).spawn(6)]

    def study(rng):
        draw = rng.random()
        return os._exit(1) if draw == draws[2] else draw

    lost = pytest.warns(pb.ConvergenceWarning, match="5 ok, 0 separated, 1 failed.*worker died")
    with joblib.parallel_config(backend="dask"), lost:
        result = pb.replicate(study, 6, random_state=0)
    assert result.values == [*draws[:2], None, *draws[3:]]
