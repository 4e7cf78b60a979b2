"""Fit and save any of these models that this folder lacks, with their predictions.

Every later release must load the folder's files and predict the same, so none is ever written
twice. The files without a prefix have format 1. For a new format, list new names here.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import poolboost as pb
from poolboost.models.additive.estimator import PoolGAM
from poolboost.models.boosting.blend import Blend

FOLDER = Path(__file__).resolve().parent
MODELS = {
    "format_2_gam": PoolGAM(),
    # Stated weights, so that the file has every part whatever the tuning would choose.
    "format_2_default": pb.PoolBoost(Blend(0.5, trees=0.5, rounds_alone=12), cv=None),
    "format_2_spline": pb.PoolBoost(pb.Spline(), max_rounds=12, learning_rate=1.0, cv=None),
    "format_2_gam_with_sites": PoolGAM(random="site"),
    "format_2_glm": pb.PoolGLM(formula="ns(weight, df=3) + I((height - 1)^2)"),
    "format_2_glm_with_sites": pb.PoolGLM(formula="weight + height + (1|site)"),
}


def training_data():
    """Visits whose risk has a corner, a curve of a sum of numbers, and one bad year."""
    sys.path.insert(0, str(FOLDER.parents[1]))
    from boosting.cases import alone, visits

    X, parts = visits(6000)
    X[["weight", "height"]] = np.random.default_rng(1).normal(size=(len(X), 2))
    log_odds = parts.day + 2.5 * ((X.age < 30) & (X.site == "north")) + (X.day.dt.year == 2021)
    log_odds += 1.5 * np.sin(1.5 * (X.weight + X.height)) - 2.5
    return X, alone(np.random.default_rng(0).logistic(size=len(X)) < log_odds)


def main():
    warnings.simplefilter("ignore", pb.DataWarning)
    for name, model in MODELS.items():
        if not (path := FOLDER / f"{name}.json").exists():
            X, tests = training_data()
            model.fit(X.fillna({"site": "west"}) if "sites" in name else X, tests).save(path)
            rows = pd.read_csv(FOLDER / "format_2_rows.csv")
            np.savetxt(path.with_suffix(".txt"), model.predict(rows), "%.15g")
            print(f"Wrote {path.name}")


if __name__ == "__main__":
    main()
