"""CPU time of fits with many levels, beside that of another checkout if its ``src`` is given.

python benchmarks/speed_many_levels.py [OTHER_CHECKOUT/src]
"""

import os
import subprocess
import sys
import time
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit
from timing import Row

import poolboost as pb


def regression(levels, tubes):
    rng, rows = np.random.default_rng(0), np.arange(tubes)
    trap, sizes, x = (
        rng.integers(levels, size=tubes),
        rng.integers(1, 51, tubes),
        rng.normal(size=tubes),
    )
    risk = expit(-5.5 + 0.7 * rng.normal(size=levels)[trap] + 0.3 * x)
    results = rng.random(tubes) > (1 - risk) ** sizes
    tests = pb.PooledTests.from_pairs(rows, rows, results, 1, 1, sizes=sizes)
    return lambda: pb.PoolGLM().fit(pd.DataFrame({"trap": pd.Categorical(trap), "x": x}), tests)


def prevalence(groups, people):
    assay = {"sensitivity": 0.95, "specificity": 0.98}
    tests = pb.simulate(np.full(people, 0.05), "dorfman:5", random_state=0, **assay)
    return lambda: pb.prevalence(tests, by=np.random.default_rng(0).integers(groups, size=people))


CASES = {
    "Regression on a category of 150 levels, 5,000 tubes": (regression, 150, 5000, 0.2),
    "Prevalence of 200 groups that share pools, 10,000 people": (prevalence, 200, 10_000, 0.1),
}


def seconds(make, *sizes):
    make(3, 300)()
    job, start = make(*sizes), time.process_time()
    job()
    return time.process_time() - start


def measured_in(source):
    environment = os.environ | {"PYTHONPATH": source}
    shown = subprocess.check_output([sys.executable, __file__, "--seconds"], env=environment)
    return map(float, shown.split())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    ours = [seconds(*case[:3]) for case in CASES.values()]
    if sys.argv[1:] == ["--seconds"]:
        sys.exit(print(*ours))
    others = measured_in(sys.argv[1]) if sys.argv[1:] else [np.nan] * len(ours)
    for (name, case), *pair in zip(CASES.items(), ours, others, strict=True):
        print(Row(name, *pair, case[3]))
    print(Row("The same against 100 groups", ours[1], seconds(prevalence, 100, 10_000)))
