"""How often the bootstrap's 95% bands hold the true effect, with the report's own settings.

    python benchmarks/band_coverage.py [--data-sets 20] [sine additive ...]

Coverage is the share of a curve's points at which the band holds the true average risk.
"""

import argparse
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scenarios import SCENARIOS, Scenario

import poolboost as pb
from poolboost import parallel
from poolboost.report.analysis import RESAMPLES

TARGET = 0.90


@dataclass
class Truth:
    """A scenario in the place of a fitted model."""

    scenario: Scenario
    covariate_kinds_: dict

    def decision_function(self, X):
        return self.scenario.log_odds(X)


def one_data_set(name, number, rng):
    X, screening = SCENARIOS[name].screen(rng)
    model = pb.PoolBoost().fit(X, screening.tests)
    bands = pb.bootstrap(model, X, screening.tests, n_resamples=RESAMPLES, random_state=number)
    truth = Truth(SCENARIOS[name], model.covariate_kinds_)
    rows = []
    for covariate in X:
        curve = pb.effect(model, X, covariate, bands=bands)
        covered = pb.effect(truth, X, covariate).risk.between(curve.lower, curve.upper)
        rows.append((name, number, covariate, covered.mean(), (curve.upper - curve.lower).mean()))
    return pd.DataFrame(rows, columns=["scenario", "data set", "covariate", "coverage", "width"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scenarios", nargs="*", default=["sine", "additive"])
    parser.add_argument("--data-sets", type=int, default=20)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    missed = False
    for name in options.scenarios:
        results = pd.concat(
            parallel.run_seeded(
                partial(one_data_set, name),
                range(options.data_sets),
                0,
                n_jobs=options.jobs,
                label=name,
                prefer="processes",
            )
        )
        each = results.groupby("data set").coverage.mean()
        error = each.std() / np.sqrt(len(each))
        print(f"{name}: coverage {each.mean():.1%} (standard error {error:.1%})")
        print(results.groupby("covariate")[["coverage", "width"]].mean().round(3), flush=True)
        missed |= each.mean() < TARGET
    raise SystemExit(int(missed))


if __name__ == "__main__":
    main()
