"""How close each method comes to the true risk, on simulated and on real people.

python benchmarks/accuracy.py                     the seven scenarios, 20 data sets each
python benchmarks/accuracy.py --stress            eight scenarios of other kinds
python benchmarks/accuracy.py --field-data DIR    the hepatitis B file in DIR
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from scenarios import SCENARIOS, SENSITIVITY, SPECIFICITY, STRESS_SCENARIOS, excess_loss
from scipy.special import logit

import poolboost as pb
from poolboost import parallel

FRESH_PEOPLE = 50_000
PAPER_GRID = [pb.Tree(max_depth=d, min_leaf=m) for d in (1, 5) for m in (100, 200, 300)]


def tuned_lightgbm(X, labels, **settings):
    """LightGBM on ordinary labels, with its rounds chosen by five-fold early stopping."""
    parameters = {"objective": "binary", "verbosity": -1, "num_threads": 1} | settings
    data = lightgbm.Dataset(X, labels, free_raw_data=False)
    stop = lightgbm.early_stopping(20, verbose=False)
    curve = lightgbm.cv(parameters, data, 2000, nfold=5, callbacks=[stop])
    return lightgbm.train(parameters, data, len(curve["valid binary_logloss-mean"]))


def careful_lightgbm(X, labels):
    """Small shrunken trees, which beat LightGBM's defaults on rare outcomes."""
    return tuned_lightgbm(X, labels, learning_rate=0.05, num_leaves=8)


def without_blanks(X):
    """For the linear model: a blank becomes zero, with an indicator."""
    blank = X.loc[:, X.isna().any()]
    return X.assign(**blank.fillna(0)).join(blank.isna().add_suffix("_blank"))


def one_data_set(scenario, _, rng):
    X, screening = scenario.screen(rng)
    tests = screening.tests
    fresh = scenario.covariates(FRESH_PEOPLE, rng)
    paper = pb.PoolBoost(PAPER_GRID, max_rounds=30, learning_rate=1.0, cv=5)

    def glm(columns):
        return pb.PoolGLM(interval=None).fit(columns(X), tests).decision_function(columns(fresh))

    fits = {
        "default": pb.PoolBoost().fit(X, tests).decision_function(fresh),
        "paper": paper.fit(X, tests).decision_function(fresh),
        "linear GLM": glm(without_blanks),
        "LightGBM": careful_lightgbm(X, screening.diagnosis).predict(fresh, raw_score=True),
        "floor": glm(lambda frame: pd.DataFrame(scenario.true_terms(frame)).add_prefix("term")),
    }
    truth = scenario.log_odds(fresh)
    return {method: excess_loss(truth, log_odds) for method, log_odds in fits.items()}


def default_alone(scenario, _, rng):
    X, screening = scenario.screen(rng)
    fresh = scenario.covariates(FRESH_PEOPLE, rng)
    log_odds = pb.PoolBoost().fit(X, screening.tests).decision_function(fresh)
    return {"default": excess_loss(scenario.log_odds(fresh), log_odds)}


def simulated(scenarios, options):
    for number, (name, scenario) in enumerate(scenarios.items()):
        if name in (options.only or scenarios):
            job = partial(default_alone if options.default_alone else one_data_set, scenario)
            stream = np.random.SeedSequence([options.seed, number])
            losses = pd.DataFrame(
                parallel.run_seeded(job, range(options.data_sets), stream, n_jobs=options.jobs)
            )
            cells = [
                f"{each} {losses[each].mean():.2f} ± {losses[each].sem():.2f}" for each in losses
            ]
            print(f"{name}: {', '.join(cells)}", flush=True)


def hepatitis(folder, seeds):
    """The share that pooled tests keep of LightGBM's held-out gain from everyone's true result."""
    X = pd.read_csv(folder / "nhanes_hepatitis_b.csv").drop(columns="seqn")
    status = X.pop("hbv_core").to_numpy()
    X = X.astype(dict.fromkeys(["sex", "race_eth", "born_us", "education", "marital"], "category"))
    held_out = np.arange(len(X)) % 5 == 4
    known = status[~held_out]

    def loss(log_odds):
        return np.mean(np.logaddexp(0, log_odds) - status[held_out] * log_odds)

    null = loss(logit(known.mean()))
    unpooled = min(
        loss(fit(X[~held_out], known).predict(X[held_out], raw_score=True))
        for fit in (tuned_lightgbm, careful_lightgbm)
    )
    shares = []
    for seed in seeds:
        tests = pb.simulate(
            known,
            pb.Dorfman(5),
            sensitivity=SENSITIVITY,
            specificity=SPECIFICITY,
            random_state=seed,
        )
        model = pb.PoolBoost().fit(X[~held_out], tests)
        shares.append((null - loss(model.decision_function(X[held_out]))) / (null - unpooled))
    return shares


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stress", action="store_true")
    parser.add_argument("--only", nargs="+", metavar="SCENARIO")
    parser.add_argument("--default-alone", action="store_true")
    parser.add_argument("--field-data", type=Path)
    parser.add_argument("--data-sets", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    warnings.simplefilter("ignore", pb.DataWarning)
    if options.field_data:
        print("Hepatitis B, poolings 0-4:", np.round(hepatitis(options.field_data, range(5)), 4))
    else:
        scenarios = STRESS_SCENARIOS if options.stress else SCENARIOS
        simulated(scenarios, options)


if __name__ == "__main__":
    main()
