"""How often a report calls something clear when there is nothing to find.

    python benchmarks/false_claims.py [--data-sets 200] [--models glm default] [CASE ...]

A data set counts once if any useless covariate clearly improves the predictions or, where all are
useless, if the model is clearly better than a constant risk.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

import poolboost as pb
from poolboost import parallel
from poolboost.feedback import quietly
from poolboost.inspection.labels import CONSTANT
from poolboost.report.analysis import Analysis

MODELS = {"glm": pb.PoolGLM, "default": pb.PoolBoost}
TUBES, SIZE = 600, 20


def noise(rng):
    return pd.DataFrame(
        {
            "x": rng.normal(size=TUBES),
            "skewed": rng.lognormal(size=TUBES),
            "species": rng.choice(list("abcd"), TUBES, p=[0.6, 0.25, 0.1, 0.05]),
        }
    )


def positives_at_random(count, rng):
    return noise(rng), rng.permutation(TUBES) < count


def by_risk(log_odds, rng):
    return rng.random(TUBES) < 1 - (1 - expit(log_odds)) ** SIZE


def noise_at_traps(rng):
    """Thirty traps differ in risk, and no cluster is stated."""
    trap = np.arange(TUBES) % 30
    X = pd.DataFrame(rng.normal(size=(30, 3))[trap], columns=["a", "b", "c"])
    return X, by_risk(-4.5 + rng.normal(size=30)[trap], rng)


def beside_a_real_effect(rng):
    X = noise(rng).assign(real=rng.normal(size=TUBES))
    return X, by_risk(-4.5 + X.real.to_numpy(), rng)


CASES = {f"{count}-positives": partial(positives_at_random, count) for count in (3, 8, 25, 150)}
CASES |= {"noise-at-traps": noise_at_traps, "beside-a-real-effect": beside_a_real_effect}


def claims(case, kind, number, rng):
    """Whether there was a false claim, and whether any real effect was found."""
    X, results = CASES[case](rng)
    tests = pb.PooledTests(np.arange(TUBES)[:, None], results, 1, 1, sizes=[SIZE] * TUBES)
    with quietly():
        model = MODELS[kind]().fit(X, tests)
        analysis = Analysis(model, X, tests)
        clear = set(analysis.importance.query("clear").covariate)
        ahead = "real" not in X and analysis.comparison.ahead[CONSTANT]
    return bool(clear - {"real"}) or ahead, "real" in clear


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--data-sets", type=int, default=200)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    count, missed = options.data_sets, False
    for kind in options.models:
        for case in options.cases:
            work = partial(claims, case, kind)
            found = parallel.run_seeded(
                work, range(count), 0, n_jobs=options.jobs, label=case, prefer="processes"
            )
            false, real = np.sum(found, axis=0)
            upper = stats.binomtest(false, count).proportion_ci().high
            line = f"{kind}, {case}: {false} of {count} false (95% upper limit {upper:.1%})"
            print(line + f"; the real effect found in {real}" * bool(real), flush=True)
            missed |= false / count > (0.10 if case == "noise-at-traps" else 0.05)
    raise SystemExit(int(missed))


if __name__ == "__main__":
    main()
