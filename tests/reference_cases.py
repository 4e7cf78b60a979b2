"""Load the cases with known answers, without going through the package's own reader."""

import json

import pandas as pd

import poolboost as pb

GLM_CASES = [
    "array_10x10",
    "array_4x4",
    "array_5x5",
    "dorfman",
    "dorfman_two_assays",
    "halving",
    "halving_cloglog",
    "hier3",
    "hivsurv_perfect_logit",
    "hivsurv_se90_logit",
    "hivsurv_se90_probit",
]


def load_case(shared, name):
    """Return the covariates, the tests and the expected answers of one case."""
    folder = shared / "reference" / name
    people = pd.read_csv(folder / "individuals.csv", index_col="id")
    pairs = pd.read_csv(folder / "tests.csv")
    each = pairs.groupby("test", sort=False).first()
    tests = pb.PooledTests.from_pairs(
        each.index.get_indexer(pairs["test"]),
        people.index.get_indexer(pairs["id"]),
        each["result"],
        each["se"],
        each["sp"],
        n_rows=len(people),
        assays=each.get("assay"),
    )
    return people.reset_index(drop=True), tests, json.loads((folder / "expected.json").read_text())
