"""How often 95% intervals for prevalence hold the truth, where one constant risk does not do.

Every data set counts: a refusal or a failure is a miss. The Monte Carlo error of a coverage near
95% is 0.7 points with 1,000 data sets, and 1.5 with 200.
"""

import argparse
import sys
from functools import partial

import numpy as np
import pandas as pd
from reproducing import print_table
from scenarios import population_risk
from scipy import special

import poolboost as pb
from poolboost.feedback import quietly
from poolboost.study.examples import clinic

SEED = 2
ASSAY = {"sensitivity": 0.95, "specificity": 0.98}
PEOPLE, TUBES, TRAPS = 5_000, 1_000, 40
NORMAL = special.ndtri((np.arange(20_000) + 0.5) / 20_000)


def steep(count, rng):
    """One covariate. The riskiest tenth of alike pools of 10 are nearly all positive."""
    x = rng.normal(size=count)
    return pd.DataFrame({"x": x}), -3.1 + 1.1 * x


def people(population, protocol, grouping, rng):
    X, log_odds = population(PEOPLE, rng)
    tests = pb.simulate(
        special.expit(log_odds), protocol, **ASSAY, grouping=grouping, random_state=rng
    )
    return X, tests, population_risk(population)


def tubes(sizes, risk, rng, clusters=None):
    results = rng.random(len(sizes)) < 1 - (1 - risk) ** sizes
    members = np.arange(len(sizes))[:, None]
    return pb.PooledTests(members, results, 1, 1, sizes=sizes, clusters=clusters)


def mosquitoes(deviation, rng, *, slope=0.8, named=True):
    """Tubes of 1 to 50 from traps that differ by this much. ``x`` varies within traps.

    Traps that are not ``named`` as clusters have a covariate that does not matter.
    """
    x, trap = rng.normal(size=TUBES), np.arange(TUBES) % TRAPS
    risk = special.expit(-5 + slope * x + deviation * rng.normal(size=TRAPS)[trap])
    tests = tubes(rng.integers(1, 51, TUBES), risk, rng, trap if deviation and named else None)
    X = pd.DataFrame({"x": x} if named else {"x": x, "height": rng.normal(size=TRAPS)[trap]})
    return X, tests, special.expit(-5 + np.hypot(slope, deviation) * NORMAL).mean()


def holds(found, truth):
    return float(found.lower <= truth <= found.upper)


def fitted_risks(draw, boosted, pools_are_alike, rng):
    X, tests, truth = draw(rng)
    if boosted:
        found = {"boosted": pb.mean_risk(pb.PoolBoost(n_jobs=1).fit(X, tests), X, tests)}
    else:
        found = {
            "constant risk": pb.prevalence(tests).iloc[0],
            "regression": pb.mean_risk(pb.PoolGLM(interval=None).fit(X, tests), X, tests),
        }
        if pools_are_alike:
            found["covariates="] = pb.prevalence(tests, covariates=X).iloc[0]
    bias = {f"{name}, bias": one.estimate / truth - 1 for name, one in found.items()}
    return {name: holds(one, truth) for name, one in found.items()} | bias


def borrowed(donors, deviation, hazard, rng):
    """Ten areas with one trap and some with three. Each trap has 20 tubes of 25."""
    area = np.append(np.arange(10), 10 + np.arange(donors).repeat(3)).repeat(20)
    trap = np.arange(len(area)) // 20
    risk = -np.expm1(-hazard * np.exp(deviation * rng.normal(size=trap[-1] + 1)[trap]))
    truth = -np.expm1(-hazard * np.exp(deviation * NORMAL)).mean()
    tests = tubes(np.full(len(area), 25), risk, rng, trap)
    found = {}
    for name, given in (("", tests), (", clusters ignored", tests.with_clusters(None))):
        covered = pb.prevalence(given, area).eval(
            "lower <= @truth <= upper", local_dict={"truth": truth}
        )
        found |= {f"one trap{name}": covered[:10].mean(), f"three traps{name}": covered[10:].mean()}
    return found


def no_positives(traps, deviation, rng):
    """The chance of an upper limit that is too low, at the risk where that is most likely."""
    sizes, trap = np.full(120, 50), np.arange(120) % traps
    limit = pb.prevalence(tubes(sizes, 0, rng, trap))["upper"][0]
    effects = np.exp(deviation * rng.normal(size=(1000, traps)) - deviation**2 / 2)
    return {"covered": 1 - np.exp(np.log1p(-limit) * sizes.sum() * effects.mean(axis=1)).mean()}


def households(deviation, sensitivity, rng):
    """400 Dorfman pools of 5, whose members share an effect."""
    risk = special.expit(-2.8 + deviation * rng.normal(size=400).repeat(5))
    tests = pb.simulate(risk, "dorfman:5", **ASSAY, grouping="arrival", random_state=rng)
    tests, truth = (
        tests.with_accuracy(sensitivity, 0.98),
        special.expit(-2.8 + deviation * NORMAL).mean(),
    )
    found, plain = (pb.prevalence(each).iloc[0] for each in (tests, tests.with_clusters("none")))
    refitted = float("each pool" in found["method"])
    return {
        "default": holds(found, truth),
        "independence": holds(plain, truth),
        "refitted": refitted,
    }


def two_groups(risks, rng):
    """Forty tubes of 1 to 50 in each."""
    tests = tubes(rng.integers(1, 51, 80), np.repeat(risks, 40), rng)
    row = pb.prevalence(tests, np.repeat(["a", "b"], 40), versus="b").iloc[0]
    truths = {"difference": risks[0] - risks[1], "ratio": risks[0] / risks[1]}
    return {
        name: float(row[f"{name}_lower"] <= at <= row[f"{name}_upper"])
        for name, at in truths.items()
    }


DESIGNS = {
    "clinic, alike master pools of 10": partial(people, clinic, "master:10", "alike"),
    "steep, alike master pools of 10": partial(people, steep, "master:10", "alike"),
    "clinic, random master pools of 10": partial(people, clinic, "master:10", "random"),
    "clinic, Dorfman pools of 5": partial(people, clinic, "dorfman:5", "random"),
    "tubes": partial(mosquitoes, 0),
    "tubes from 40 traps, clustered": partial(mosquitoes, 0.7),
    "tubes from 40 traps, not named": partial(mosquitoes, 0.7, named=False),
    "tubes from 40 traps with SD 0.7, no covariate matters": partial(mosquitoes, 0.7, slope=0),
    "tubes from 40 traps with SD 1.2, no covariate matters": partial(mosquitoes, 1.2, slope=0),
}
TABLES = {
    "regression": {
        name: partial(fitted_risks, draw, False, "alike" in name) for name, draw in DESIGNS.items()
    },
    "boosted": {name: partial(fitted_risks, draw, True, False) for name, draw in DESIGNS.items()},
    "borrowed": {
        f"{donors} areas lend, SD {deviation}, hazard {hazard}": partial(
            borrowed, donors, deviation, hazard
        )
        for donors, deviation, hazard in [
            (2, 0.5, 0.01),
            (2, 1, 0.01),
            (10, 0.5, 0.01),
            (10, 1, 0.01),
            (10, 1, 0.001),
        ]
    },
    "households": {
        f"SD {deviation}, sensitivity {sensitivity}": partial(households, deviation, sensitivity)
        for deviation, sensitivity in [(0, 0.95), (1.5, 0.95), (1.5, "estimate")]
    },
    "versus": {
        f"{a} against {b}": partial(two_groups, (a, b)) for a, b in [(0.02, 0.01), (0.005, 0.001)]
    },
    "negative": {
        f"{traps} traps, SD {deviation}": partial(no_positives, traps, deviation)
        for traps in (3, 30)
        for deviation in (0.5, 1, 1.5)
    },
}


def quiet(study, rng):
    with quietly():
        return study(rng)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", choices=TABLES, action="append", help="default: all")
    parser.add_argument("--case", default="", help="only the rows whose names hold this")
    parser.add_argument("--replicates", type=int, default=1000, help="default: %(default)s")
    parser.add_argument("--jobs", type=int, help="cores to use (default: all)")
    settings = parser.parse_args()
    for table in settings.table or TABLES:
        rows = []
        for case, study in TABLES[table].items():
            if settings.case in case:
                found = pb.replicate(
                    partial(quiet, study),
                    settings.replicates,
                    random_state=SEED,
                    n_jobs=settings.jobs,
                )
                print(f"{table}, {case}: {found}", file=sys.stderr, flush=True)
                means = pd.DataFrame([value or {} for value in found.values]).fillna(0).mean()
                rows.append(
                    {"case": case} | {name: f"{100 * mean:.1f}" for name, mean in means.items()}
                )
        print_table(f"Coverage of 95% intervals, and relative bias, in %: {table}", rows)


if __name__ == "__main__":
    main()
