"""What each part of the search for effects adds: the excess loss without it, over that with it.

    python benchmarks/search_parts.py [PART ...]

The figures are geometric means, over random development scenarios and over the fixed ones.
"""

import argparse
import warnings
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
from random_scenarios import random_data
from scenarios import SCENARIOS, STRESS_SCENARIOS, excess_loss

import poolboost as pb
from poolboost.models.additive import (
    binned_rows,
    feature_shapes,
    histogram,
    interactions,
    rivals,
    search,
)

SEARCH = interactions.InteractionSearch
FRESH_PEOPLE = 10_000


def nothing(*_):
    return None


class NoSlopes(search.RidgeSlopes):
    log_prior_odds = -np.inf


SWITCHES = {
    "ridge slopes": [(search, "RidgeSlopes", NoSlopes), (interactions, "RidgeSlopes", NoSlopes)],
    "index": [(SEARCH, "try_index", nothing)],
    "products": [(SEARCH, "_try_product", nothing)],
    "triples": [(SEARCH, "_try_triple", nothing)],
    "pure pairs": [(interactions, "LEAST_LOG_ODDS", np.inf)],
    "averaged rivals": [(rivals, "TRUST", 1e6)],
    "learnt shapes": [(binned_rows.BinnedRows, "note_shape", nothing)],
    "averaged information": [(histogram.Histogram, "averaged_from_zero", lambda self, _: self)],
    "joined pairs": [(SEARCH, "_try_joining_pairs", nothing)],
    "index instead": [(interactions, "INDEX_INSTEAD", np.inf)],
    "index path": [(interactions, "PATH_BEHIND", -np.inf)],
    "sloped thresholds": [(feature_shapes, "SLOPED_THRESHOLD_PRIOR", 0.0)],
}


def without(part, fit):
    with ExitStack() as patches:
        for switch in SWITCHES[part]:
            patches.enter_context(patch.object(*switch))
        return fit()


def fixed_data(scenario, seed):
    rng = np.random.default_rng([19, seed])
    X, screening = scenario.screen(rng)
    fresh = scenario.covariates(FRESH_PEOPLE, rng)
    return X, screening.tests, fresh, scenario.log_odds(fresh)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(SWITCHES))
    parser.add_argument("--scenarios", type=int, default=120)
    parser.add_argument("--data-sets", type=int, default=4)
    options = parser.parse_args()
    warnings.simplefilter("ignore", pb.PoolboostWarning)
    data_sets = [random_data(seed, FRESH_PEOPLE)[1:] for seed in range(options.scenarios)]
    fixed = {name: each for name, each in (SCENARIOS | STRESS_SCENARIOS).items() if name != "null"}
    data_sets += [fixed_data(s, seed) for s in fixed.values() for seed in range(options.data_sets)]

    def log_losses():
        return np.log(
            [
                excess_loss(truth, pb.PoolGAM().fit(X, tests).decision_function(fresh))
                for X, tests, fresh, truth in data_sets
            ]
        )

    whole = log_losses()
    print("| Without | Random | Fixed | Worst fixed scenario |\n|---|---|---|---|")
    for part in options.parts:
        random, others = np.split(without(part, log_losses) - whole, [options.scenarios])
        by_scenario = np.exp(others.reshape(len(fixed), -1).mean(axis=1))
        worst = f"{by_scenario.max():.2f}, {list(fixed)[by_scenario.argmax()]}"
        means = np.exp([random.mean(), others.mean()])
        print(f"| {part} | {means[0]:.3f} | {means[1]:.3f} | {worst} |", flush=True)


if __name__ == "__main__":
    main()
