"""How far the posteriors of large plates are from an independent calculation, and their time."""

import sys
import time
from pathlib import Path

import numpy as np

import poolboost as pb
from poolboost.feedback import quietly

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from plate_oracle import by_inclusion_exclusion, by_tempering, compressed, plate, results_of

EACH = int(sys.argv[1]) if len(sys.argv) > 1 else 10
SE, SP = 0.95, 0.98
DESIGNS = {
    "16 x 24": lambda _: plate(16, 24),
    "16 x 24, master and quadrants": lambda _: plate(16, 24, quadrants=True, master=True),
    "20 x 20, master": lambda _: plate(20, 20, master=True),
    "20 x 20, quadrants": lambda _: plate(20, 20, quadrants=True),
    "384 in 48 pools of 48": compressed,
}


def trial(design, n_positive, rng):
    pools = design(rng)
    n = max(map(max, pools)) + 1
    risk = rng.uniform(0.002, 0.02, n) if rng.random() < 0.5 else np.full(n, 0.005)
    results = results_of(pools, rng.choice(n, n_positive, replace=False), SE, SP, rng)
    tests = pb.PooledTests(pools, results, SE, SP)
    started = time.process_time()
    with quietly():
        posterior = tests.posterior(risk)
    seconds = time.process_time() - started
    oracle = by_tempering if design is compressed else by_inclusion_exclusion
    return np.abs(posterior - oracle(pools, results, risk, SE, SP)).max(), seconds


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    trial(DESIGNS["16 x 24"], 1, rng)  # Compiles.
    print("| design | worst error | median seconds | most seconds |\n|---|---|---|---|")
    for name, design in DESIGNS.items():
        errors, seconds = np.transpose([trial(design, 5 - k % 5, rng) for k in range(EACH)])
        print(f"| {name} | {errors.max():.1g} | {np.median(seconds):.2f} | {seconds.max():.2f} |")
