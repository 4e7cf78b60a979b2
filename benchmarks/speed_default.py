"""The default model's time, and what a user waits for. Run this file for these rows alone."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial

import lightgbm
import numpy as np
from scenarios import SCENARIOS
from timing import Row, medians

import poolboost as pb

ADDITIVE = SCENARIOS["additive"]


def _fit(X, screening, threads):
    pb.PoolBoost(n_jobs=threads).fit(X, screening.tests)


def default_fit(repeats=7):
    """Beside LightGBM at its own defaults: five folds, early stopping, and a refit."""
    X, dorfman = ADDITIVE.screen(np.random.default_rng(0))
    _, plates = replace(ADDITIVE, protocol=pb.Array(8, 12)).screen(np.random.default_rng(0))

    def ordinary(threads):
        parameters = {"objective": "binary", "verbosity": -1, "num_threads": threads}
        data = lightgbm.Dataset(X, dorfman.status, free_raw_data=False)
        stop = lightgbm.early_stopping(50, verbose=False)
        curve = lightgbm.cv(parameters, data, 2000, nfold=5, callbacks=[stop])
        lightgbm.train(parameters, data, len(curve["valid binary_logloss-mean"]))

    ours, baseline, arrays = medians(
        partial(_fit, X, dorfman, 1),
        partial(ordinary, 1),
        partial(_fit, X, plates, 1),
        repeats=repeats,
    )
    return [
        Row("Default fit, 10,000 people, against LightGBM's tuned fit", ours, baseline, 10),
        Row("Default fit, 96-well arrays against Dorfman pools", arrays, ours, 10),
    ]


def two_threads(repeats=11):
    data = ADDITIVE.screen(np.random.default_rng(0), 100_000)
    seconds = medians(partial(_fit, *data, 2), partial(_fit, *data, 1), repeats=repeats)
    return [Row("Default fit, 100,000 people, two threads against one", *seconds, 1 / 1.6)]


def demo_waits():
    """Whole commands, with every core. The first has an empty cache of compiled code."""
    with tempfile.TemporaryDirectory() as folder:

        def demo():
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "poolboost", "demo"],
                cwd=folder,
                env=os.environ | {"NUMBA_CACHE_DIR": folder},
                check=True,
                capture_output=True,
            )
            return time.perf_counter() - start

        first, second = demo(), demo()
    return [
        Row("`poolboost demo`, first run against second", first, second),
        Row("Compilation (their difference) against the limit", first - second, 15, 1),
    ]


if __name__ == "__main__":
    for measure in (default_fit, two_threads, demo_waits):
        print(*measure(), sep="\n", flush=True)
