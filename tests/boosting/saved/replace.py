"""Refit the saved models in this folder, and store their predictions.

Every later release must load these files and predict the same, so once a format version is
released, add models under new names and leave the old ones alone:

    python tests/boosting/saved/replace.py            # writes only the missing models
    python tests/boosting/saved/replace.py --replace  # overwrites them all
"""

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import poolboost as pb
from poolboost.models.boosting.blend import Blend

FOLDER = Path(__file__).resolve().parent
FORMULA = "bs(age, df=4) + C(site) * contact + log(age):contact + day"


def main():
    sys.path.insert(0, str(FOLDER.parents[1]))
    from boosting.cases import pooled, visits

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replace", action="store_true", help="overwrite the stored results")
    replace = parser.parse_args().replace

    X, parts = visits(4000)
    tests = pooled(parts.sum(axis=1) - 2.5 + 2.5 * parts.age * parts.contact)
    X.loc[:11, "site"] = [f"outreach {row}" for row in range(12)]
    new = visits(24, seed=1)[0].round({"age": 1})
    new.loc[0, ["age", "site", "day"]] = 99, "harbour", np.datetime64("2031-06-01")
    if replace or not (FOLDER / "rows.csv").exists():
        new.to_csv(FOLDER / "rows.csv", index=False, lineterminator="\n")
    new = pd.read_csv(FOLDER / "rows.csv")

    models = {
        "tree": pb.PoolBoost([pb.Tree(2, 100), pb.Tree(3, 100)], max_rounds=4, cv=2),
        "newton_tree": pb.PoolBoost(
            pb.Tree(newton=True), max_rounds=5, line_search=False, cv=None, monotone={"age": -1}
        ),
        "spline": pb.PoolBoost(pb.Spline(), max_rounds=5, learning_rate=1.0, cv=None),
        "kernel": pb.PoolBoost(pb.Kernel(), max_rounds=5, learning_rate=1.0, cv=None),
        "linear": pb.PoolBoost(pb.Linear(), max_rounds=5, cv=None),
        "constant": pb.PoolBoost(pb.Linear(), max_rounds=0, cv=None),
        "default": pb.PoolBoost(),
        # Stated weights, so that the file has every part whatever the tuning would choose.
        "default_with_trees": pb.PoolBoost(Blend(0.4, 0.3, 0.3, 3, 3), cv=None),
        "glm": pb.PoolGLM("cloglog", FORMULA),
    }
    complete = X.fillna({"age": 30, "contact": False, "day": X.day.min()})
    complete["site"] = X.site.where(X.index >= 12).fillna("unknown")
    warnings.simplefilter("ignore", pb.DataWarning)
    for name, model in models.items():
        path = FOLDER / f"{name}.json"
        if path.exists() and not replace:
            print(f"Kept {path.name}")
            continue
        model.fit(complete if name == "glm" else X, tests).save(path)
        np.savetxt(path.with_suffix(".txt"), model.predict(new), "%.15g")
        print(f"Wrote {path.name}")


if __name__ == "__main__":
    main()
