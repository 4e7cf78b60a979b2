"""How often the 95% intervals of `PoolGLM` and `prevalence` hold the truth.

Every data set counts: a refusal, a failure or a missing limit is a miss. With 1,000 data sets the
Monte Carlo error of a coverage near 95% is 0.7 points. All protocols test the same people, so their
errors go together. The case "individual" is the control: an ordinary logistic fit of the true
statuses.
"""

import argparse
import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from reproducing import print_table
from scipy import optimize, special

import poolboost as pb

SEED = 1
ASSAY = {"sensitivity": 0.95, "specificity": 0.98}
PERFECT = {"sensitivity": 1, "specificity": 1}
TRUTH = {"Intercept": -3.3, "x": 0.8, "exposed": 0.7}
PEOPLE = 5_000
PROTOCOLS = ("master:5", "dorfman:5", "array:5x5")
TARGET = (0.93, 0.97)
POOL_SIZES, POOLS_OF_EACH = np.array([5, 10, 25, 50]), 10


def _people(rng):
    """Covariates and risks. The mean risk is 6%."""
    X = pd.DataFrame({"x": rng.normal(size=PEOPLE), "exposed": 1.0 * (rng.random(PEOPLE) < 0.3)})
    return X, special.expit(TRUTH["Intercept"] + X.to_numpy() @ list(TRUTH.values())[1:])


def _covered(label, limits, truth):
    return {
        (label, name): limits.at[name, "lower"] <= value <= limits.at[name, "upper"]
        for name, value in truth.items()
    }


def known_accuracy(protocol, interval, rng):
    X, risk = _people(rng)
    assay = PERFECT if protocol == "individual" else ASSAY
    tests = pb.simulate(risk, protocol, **assay, random_state=rng)
    model = pb.PoolGLM(interval=interval).fit(X, tests)
    return _covered("default" if interval == "wald" else interval, model.conf_int(), TRUTH)


def estimated_accuracy(rng):
    X, risk = _people(rng)
    tests = pb.simulate(risk, "dorfman:5", **ASSAY, random_state=rng)
    model = pb.PoolGLM().fit(X, tests.with_accuracy("estimate", "estimate"))
    return _covered("default", pd.concat([model.conf_int(), model.accuracy_]), TRUTH | ASSAY)


def clustered(n_sites, rng):
    """Sites of unequal size in Dorfman pools. ``exposed`` is true of 40% of the sites.

    Each site scales its risks by its own factor with a mean of one. The true marginal model is
    then the stated one, which it would not be with a random intercept.
    """
    sites = np.sort(
        rng.choice(n_sites, PEOPLE, p=np.resize([1, 2, 3, 4, 5], n_sites) / n_sites / 3)
    )
    X = pd.DataFrame(
        {"x": rng.uniform(-1.7, 1.7, PEOPLE), "exposed": 1.0 * (sites < 0.4 * n_sites)}
    )
    risk = special.expit(TRUTH["Intercept"] + X.to_numpy() @ list(TRUTH.values())[1:])
    risk *= 3 * rng.beta(2, 4, n_sites)[sites]
    plain = pb.simulate(risk, "dorfman:5", **ASSAY, batch=sites, random_state=rng)
    test = np.repeat(np.arange(plain.n_tests), np.diff(plain.starts))
    tests = pb.PooledTests.from_pairs(test, plain.rows, plain.results, **ASSAY, clusters=sites)
    # The sites' shares of the people are fixed in expectation, and so is the overall prevalence.
    x = np.linspace(-1.7, 1.7, 2001)
    by_exposure = special.expit(TRUTH["Intercept"] + TRUTH["x"] * x + [[0], [TRUTH["exposed"]]])
    overall = {"prevalence": by_exposure.mean(axis=1) @ [0.6, 0.4]}
    found = {}
    for label, given in (
        ("cluster-robust", tests),
        ("clusters ignored", plain.with_clusters("none")),
    ):
        found |= _covered(label, pb.PoolGLM().fit(X, given).conf_int(), TRUTH)
        found |= _covered(label, pb.prevalence(given).set_axis(["prevalence"]), overall)
    return found | _covered(
        "plain sandwich", pb.PoolGLM(sandwich="plain").fit(X, tests).conf_int(), TRUTH
    )


def few_positives(expected, rng):
    """Ten pools of each size under a perfect assay, of which so many are positive on average."""

    def chances(risk):
        return 1 - (1 - risk) ** POOL_SIZES

    risk = optimize.brentq(lambda risk: POOLS_OF_EACH * chances(risk).sum() - expected, 0, 1)
    limits = _prevalence_limits(tuple(rng.binomial(POOLS_OF_EACH, chances(risk))))
    return {("", name): lower <= risk <= upper for name, (lower, upper) in limits.items()}


def _prevalence_limits(positives):
    results = (np.arange(POOLS_OF_EACH) < np.array(positives)[:, None]).ravel()
    sizes = POOL_SIZES.repeat(POOLS_OF_EACH)
    tests = pb.PooledTests(np.arange(len(sizes))[:, None], results, 1, 1, sizes=sizes)
    return {
        name or "default": tuple(pb.prevalence(tests, interval=name).loc[0, ["lower", "upper"]])
        for name in (None, "lr", "score", "skew-score", "wald")
    }


TABLES = {
    "protocols": {
        protocol: partial(known_accuracy, protocol, "wald")
        for protocol in (*PROTOCOLS, "individual")
    },
    "profile": {protocol: partial(known_accuracy, protocol, "profile") for protocol in PROTOCOLS},
    "accuracy": {"dorfman:5": estimated_accuracy},
    "clusters": {f"{count} sites": partial(clustered, count) for count in (10, 40)},
    "prevalence": {f"{count} expected": partial(few_positives, count) for count in range(1, 6)},
}


def coverage(study, replicates, jobs=1):
    """The share covered, by (interval, quantity), and what became of the replicates."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pb.ConvergenceWarning)  # The counts are printed instead.
        found = pb.replicate(study, replicates, random_state=SEED, n_jobs=jobs)
    covered = pd.DataFrame([value or {} for value in found.values], dtype=float).fillna(0)
    return covered.mean().to_dict(), found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", choices=TABLES, action="append", help="default: all")
    parser.add_argument("--case", help="only this row, such as array:5x5")
    parser.add_argument("--replicates", type=int, default=1000, help="default: %(default)s")
    parser.add_argument("--jobs", type=int, help="cores to use (default: all)")
    settings = parser.parse_args()
    for table in settings.table or TABLES:
        rows = {}
        for case, study in TABLES[table].items():
            if settings.case not in (None, case):
                continue
            shares, found = coverage(study, settings.replicates, settings.jobs)
            print(f"{table}, {case}: {found}", file=sys.stderr, flush=True)
            for (label, name), share in shares.items():
                heading = {"case": case} | ({"interval": label} if label else {})
                missed = table == "protocols" and not TARGET[0] <= share <= TARGET[1]
                text = f"{100 * share:.1f}" + " **missed**" * missed
                rows.setdefault((case, label), heading)[name] = text
        print_table(f"Coverage of 95% intervals, in %: {table}", list(rows.values()))


if __name__ == "__main__":
    main()
