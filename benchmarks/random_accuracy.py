"""The default model's excess loss on random scenarios, beside other methods.

    git worktree add ../released b0fc52e
    python benchmarks/random_accuracy.py --released ../released

The seeds from 2,000 on give the reported figure. To develop the model, use ``--first-seed 0``.
"""

import argparse
import os
import pickle
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy import FRESH_PEOPLE, PAPER_GRID
from random_scenarios import random_data
from scenarios import SENSITIVITY, SPECIFICITY, excess_loss

import poolboost as pb

RELEASED_FITS = """
import pickle, sys, warnings, poolboost as pb
warnings.simplefilter("ignore")
fits = [
    pb.PoolBoost(n_jobs=1).fit(X, pb.PooledTests(*tests, n_rows=len(X))).decision_function(fresh)
    for X, tests, fresh in pickle.load(sys.stdin.buffer)
]
pickle.dump(fits, sys.stdout.buffer)
"""


def released_fits(checkout, data_sets):
    """The log-odds that another checkout's default gives, from the very same tests."""
    plain = [
        (X, (tests.members, tests.results, SENSITIVITY, SPECIFICITY), fresh)
        for _, X, tests, fresh, _ in data_sets
    ]
    done = subprocess.run(
        [sys.executable, "-c", RELEASED_FITS],
        input=pickle.dumps(plain),
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": str(checkout / "src")},
        check=True,
    )
    return pickle.loads(done.stdout)


def losses_on(kinds, X, tests, fresh, truth):
    models = {
        "default": (pb.PoolBoost(n_jobs=1), tests),
        "paper": (
            pb.PoolBoost(PAPER_GRID, max_rounds=30, learning_rate=1.0, n_jobs=1),
            tests.with_clusters("none"),
        ),
        "linear GLM": (pb.PoolGLM(interval=None), tests.with_clusters("none")),
    }
    row = {"effects": " ".join(kinds), "people": len(X)}
    for name, (model, used) in models.items():
        log_odds = model.fit(X, used).decision_function(fresh)
        # A level without positives gives a regression infinite log-odds, and an infinite loss.
        row[name] = excess_loss(truth, np.clip(log_odds, -12, 12))
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--released", type=Path)
    parser.add_argument("--first-seed", type=int, default=2000)
    parser.add_argument("--scenarios", type=int, default=40)
    options = parser.parse_args()
    warnings.simplefilter("ignore", pb.PoolboostWarning)
    seeds = range(options.first_seed, options.first_seed + options.scenarios)
    data_sets = [random_data(seed, FRESH_PEOPLE) for seed in seeds]
    table = pd.DataFrame([losses_on(*each) for each in data_sets], seeds)
    if options.released:
        fits = zip(data_sets, released_fits(options.released, data_sets), strict=True)
        table["released"] = [excess_loss(each[-1], log_odds) for each, log_odds in fits]
    print(table.round(2).to_string())
    for method in table.columns[3:]:
        logs = np.log(table["default"] / table[method])
        low, high = np.exp(logs.mean() + np.array([-2, 2]) * logs.sem())
        print(
            f"default / {method}: {np.exp(logs.mean()):.3f} ({low:.2f} to {high:.2f}); "
            f"over 1.25 in {np.sum(logs > np.log(1.25))} of {len(table)}"
        )


if __name__ == "__main__":
    main()
