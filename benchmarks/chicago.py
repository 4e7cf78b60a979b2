"""The default model on Chicago's West Nile pools: held-out pools, and forecasts a week ahead.

python benchmarks/chicago.py chicago_west_nile.csv
"""

import argparse
import warnings

import numpy as np
import pandas as pd

import poolboost as pb


def held_out(X, tests, folds=5):
    """The log-likelihood of every fifth pool in turn, from a fit to the others."""
    for fold in range(folds):
        out = np.arange(len(X)) % folds == fold
        yield tests[out].log_likelihood(pb.PoolBoost().fit(X[~out], tests[~out]).predict(X[out]))


def forecasts(X, tests):
    """The log-likelihood of each week's pools, from the dates and results of earlier ones."""
    for year in (2011, 2013):
        for sunday in pd.date_range(f"{year}-06-30", f"{year}-09-18", freq="W-SUN"):
            days = (X["Date"] - sunday).dt.days.to_numpy()
            past, week = days < 0, (days >= 0) & (days < 7)
            if week.any():
                model = pb.PoolBoost(cv=None).fit(X[["Date"]][past], tests[past])
                yield tests[week].log_likelihood(model.predict(X[week]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    warnings.simplefilter("ignore", pb.DataWarning)
    X, tests = pb.read(
        parser.parse_args().file,
        covariates=["Date", "Species", "Latitude", "Longitude"],
        size="NumMosquitos",
        result="WnvPresent",
        sensitivity=1,
        specificity=1,
    )
    weeks = list(forecasts(X, tests))
    print(f"Forecasts of {len(weeks)} weeks: {sum(weeks):.1f}", flush=True)
    folds = list(held_out(X, tests))
    print(f"Held-out pools: {sum(folds):.1f}, by fold {np.round(folds, 1)}")


if __name__ == "__main__":
    main()
