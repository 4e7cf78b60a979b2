"""How often a regression rejects a true null when a covariate is shared by a trap or a day.

For independent data the figure that matters is how often clusters are found, which should be rare.

    python benchmarks/found_clusters.py [DATA_SETS]
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import poolboost as pb
from poolboost.inference.clusters import critical_value
from poolboost.inference.shared_values import with_found_clusters
from poolboost.inference.solving import solve
from poolboost.likelihood.links import LOGIT


def tubes(score, rng):
    sizes, rows = rng.integers(5, 51, len(score)), np.arange(len(score))
    results = rng.random(len(score)) > (1 - expit(score)) ** sizes
    return pb.PooledTests.from_pairs(rows, rows, results, 1, 1, sizes=sizes)


def dorfman(score, rng):
    assay = {"sensitivity": 0.95, "specificity": 0.98}
    return pb.simulate(expit(score), "dorfman:4", random_state=rng, **assay)


def traps(rng, count=30, each=60, sd=0.8, covariates=3, decimals=3):
    trap = np.arange(count).repeat(each)
    noise = rng.normal(size=(count, covariates)).round(decimals)
    score = -4.8 + sd * rng.normal(size=count)[trap]
    return pd.DataFrame(noise[trap]).add_prefix("x"), tubes(score, rng)


def traps_and_days(rng, first):
    trap, day = np.divmod(np.arange(30 * 40), 40)
    X = pd.DataFrame({"altitude": rng.normal(size=30)[trap], "rain": rng.normal(size=40)[day]})
    score = -4.8 + 0.7 * (rng.normal(size=30)[trap] + rng.normal(size=40)[day])
    return X[[first, *X.columns.drop(first)]], tubes(score, rng)


def mixed_clinics(rng):
    clinic = rng.integers(30, size=4000)
    score = -2.7 + 0.6 * rng.normal(size=30)[clinic]
    return pd.DataFrame({"x": rng.normal(size=30)[clinic]}), dorfman(score, rng)


def ages(rng, curve):
    age = rng.integers(15, 70, 6000)
    X = pd.DataFrame({"x": rng.normal(size=6000), "age": age})
    return X, dorfman(-2.5 + curve(age), rng)


def seasons(rng):
    day = 7 * rng.integers(20, 42, 3000) + 364 * rng.integers(3, size=3000)
    species = rng.integers(8, size=3000)
    X = pd.DataFrame({"x": rng.normal(size=3000), "species": pd.Categorical(species)})
    X["date"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D")
    score = -7 + 3 * np.exp(-(((day % 364 - 220) / 30) ** 2)) + rng.normal(size=8)[species] / 2
    return X, tubes(score, rng)


SCENARIOS = {
    "30 traps, SD 0.8": traps,
    "30 traps, SD 0.3": partial(traps, sd=0.3),
    "30 traps, SD 0.2": partial(traps, sd=0.2),
    "30 traps, one rounded covariate": partial(traps, covariates=1, decimals=1),
    "30 traps, four whole-number scores": partial(traps, covariates=4, decimals=0),
    "200 traps of 5 tubes": partial(traps, count=200, each=5),
    "8 traps, SD 0.8": partial(traps, count=8, covariates=1),
    "8 traps, SD 0.3": partial(traps, count=8, covariates=1, sd=0.3),
    "traps and days, trap covariate": partial(traps_and_days, first="altitude"),
    "traps and days, day covariate": partial(traps_and_days, first="rain"),
    "pools that mix 30 clinics": mixed_clinics,
    "independent: 30 equal traps": partial(traps, sd=0),
    "independent: curved in age": partial(ages, curve=lambda age: -(((age - 35) / 20) ** 2)),
    "independent: a step in age": partial(ages, curve=lambda age: 1.0 * (age < 25)),
    "independent: seasons and species": seasons,
}


def rejects(solution):
    """Whether the 95% Wald interval of the first covariate leaves out zero."""
    contrast, sandwich = solution.contrasts[1], solution.sandwich
    degrees = np.inf if sandwich is None else sandwich.degrees_of_freedom(contrast)
    error = np.sqrt(contrast @ solution.covariance @ contrast)
    return abs(solution.estimates[1]) > critical_value(0.95, degrees) * error


def trial(scenario, seed):
    X, tests = scenario(np.random.default_rng(seed))
    matrix = np.column_stack([np.ones(len(X)), X.select_dtypes("number")])
    plain = solve(matrix, tests, LOGIT, intercept=True)
    found = with_found_clusters(X, tests, plain.peak.point.score)
    robust = plain if found is None else solve(matrix, found.tests, LOGIT, intercept=True)
    return found is not None, rejects(plain), rejects(robust)


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 400
    print(f"{'% of data sets':34}{'clusters found':>16}{'rejected without':>18}{'with':>7}")
    for name, scenario in SCENARIOS.items():
        shares = 100 * np.mean([trial(scenario, seed) for seed in range(count)], axis=0)
        print(f"{name:34}{shares[0]:16.1f}{shares[1]:18.1f}{shares[2]:7.1f}", flush=True)
