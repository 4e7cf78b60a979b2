"""How often the bootstrap's 95% bands hold the true effect, with the report's own settings.

    python benchmarks/band_coverage.py [--data-sets 20] [sine additive clinic ...]

Coverage is the share of a curve's points at which the band holds the true average risk. For an
indicator, it is how often the interval holds the true change in log-odds.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from known_model import KnownModel
from scenarios import SCENARIOS

import poolboost as pb
from poolboost import parallel
from poolboost.report.analysis import RESAMPLES

TARGET = 0.90


def one_data_set(name, number, rng):
    X, screening = SCENARIOS[name].screen(rng)
    model = pb.PoolBoost().fit(X, screening.tests)
    bands = pb.bootstrap(model, X, screening.tests, n_resamples=RESAMPLES, random_state=number)
    truth = KnownModel(SCENARIOS[name].log_odds, model.covariate_kinds_)
    rows = []
    for covariate in X:
        if X[covariate].nunique() == 2:
            found = pb.contrasts(model, X, covariates=[covariate], bands=bands)
            true = pb.contrasts(truth, X, covariates=[covariate]).change
        else:
            found = pb.effect(model, X, covariate, bands=bands)
            true = pb.effect(truth, X, covariate).risk
        covered = true.between(found.lower, found.upper)
        rows.append((name, number, covariate, covered.mean(), (found.upper - found.lower).mean()))
    return pd.DataFrame(rows, columns=["scenario", "data set", "covariate", "coverage", "width"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scenarios", nargs="*", default=["sine", "additive", "clinic"])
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
