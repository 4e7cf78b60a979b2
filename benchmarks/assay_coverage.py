"""How often 95% intervals cover the truth when the assay is not known exactly.

python benchmarks/assay_coverage.py [DATA_SETS]
"""

import sys

import numpy as np
from scipy.special import expit

import poolboost as pb
from poolboost.feedback import quietly


def covers(row, truth):
    return row["lower"] <= truth <= row["upper"]


def dilution(rng):
    """4,000 people in Dorfman pools of 8, with 8% of positives lost at each doubling."""
    x = rng.normal(size=4000)
    assay = {"sensitivity": {1: 0.97, 8: 0.97 * 0.92**3}, "specificity": 0.99}
    tests = pb.simulate(expit(-2.8 + 0.9 * x), "dorfman:8", random_state=rng, **assay)
    model = pb.PoolGLM().fit(x[:, None], tests.with_accuracy(0.97, 0.99, dilution="estimate"))
    limits = model.conf_int()
    return {
        "dilution": covers(model.accuracy_.loc["dilution"], 0.08),
        "intercept, dilution estimated": covers(limits.iloc[0], -2.8),
        "slope, dilution estimated": covers(limits.iloc[1], 0.9),
    }


def validation_counts(rng):
    """1,000 pools of 5 tested once, and a new validation study for each data set."""
    positives = rng.binomial(1000, 0.9 - 0.88 * 0.93**5)
    found, cleared = rng.binomial([50, 150], [0.9, 0.98])
    assays = {
        "prevalence, validation counts": (f"{found}/50", f"{cleared}/150"),
        "prevalence, their rates taken as known": (found / 50, cleared / 150),
    }
    pools = {"sizes": [5, 5], "repeats": [positives, 1000 - positives]}
    return {
        name: covers(
            pb.prevalence(pb.PooledTests([[0], [1]], [1, 0], *assay, **pools)).iloc[0], 0.07
        )
        for name, assay in assays.items()
    }


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    for study in (dilution, validation_counts):
        with quietly():
            trials = [study(np.random.default_rng(seed)) for seed in range(count)]
        for name in trials[0]:
            print(f"{name:42}{100 * np.mean([each[name] for each in trials]):6.1f}%", flush=True)
