"""What site effects cost: against the same fit without them, and as the sites grow in number.

The fits with effects include the SD's profile interval, its test and each site's risk.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special
from timing import Row, medians

import poolboost as pb
from poolboost.feedback import quietly

CHICAGO = Path(__file__).parents[2] / "shared" / "data" / "chicago_west_nile.csv"


def tubes(sizes, results, **options):
    return pb.PooledTests(np.arange(len(sizes))[:, None], results, 1, 1, sizes=sizes, **options)


def chicago(path):
    table = pd.read_csv(path)
    week = pd.to_datetime(table["Date"]).dt.isocalendar().week.astype(float)
    X = pd.DataFrame({"w": (week - 33) / 4, "Trap": table["Trap"].astype("category")})
    for label, clusters in (("", None), (", which seeks no clusters", "none")):
        tests = tubes(table["NumMosquitos"], table["WnvPresent"], clusters=clusters)
        fits = (pb.PoolGLM("cloglog", "w + I(w^2)", random=each).fit for each in ("Trap", None))
        seconds = medians(*(partial(fit, X, tests) for fit in fits))
        yield Row(
            f"Chicago's season with trap effects, against the fit without{label}", *seconds, 20
        )


def survey(sites):
    rng = np.random.default_rng(0)
    site, x = np.arange(sites).repeat(8), rng.normal(size=8 * sites)
    risk = special.expit(-3.5 + 0.5 * x + 0.7 * rng.normal(size=sites)[site])
    tests = tubes(np.full(len(x), 15), rng.random(len(x)) > (1 - risk) ** 15)
    return partial(pb.PoolGLM(random="site").fit, pd.DataFrame({"x": x, "site": site}), tests)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chicago", type=Path, default=CHICAGO)
    path = parser.parse_args().chicago
    for row in chicago(path) if path.exists() else ():
        print(row, flush=True)
    print(Row("5,000 sites, against 500", *medians(survey(5000), survey(500), repeats=3), 12))


if __name__ == "__main__":
    with quietly():
        main()
