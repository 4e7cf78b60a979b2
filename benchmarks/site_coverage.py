"""How often the 95% intervals of a fit with site effects hold the truth, with 30 sites.

Every data set counts: a refusal or a failure is a miss. With 1,000 data sets the Monte Carlo error
of a coverage near 95% is 0.7 points. ``x`` varies within sites, and ``treated`` is true of half of
them. The prevalence is the mean over sites, for the data set's own covariates.
"""

import argparse
import time

import numpy as np
import pandas as pd
from scipy import special

import poolboost as pb
from poolboost.errors import PoolboostError
from poolboost.inference.clusters import critical_value
from poolboost.inference.sites.fit import fit_sites
from poolboost.inference.sites.groupings import groupings_of
from poolboost.likelihood.links import LOGIT
from poolboost.parallel import one_blas_thread

SEED, SITES, SD = 1, 30, 0.7
SLOPES = {"x": 0.5, "treated": -0.4}
ASSAY = {"sensitivity": 0.95, "specificity": 0.98}
NODES, WEIGHTS = special.roots_hermitenorm(40)


def population(per_site, intercept, rng):
    site = np.arange(SITES).repeat(per_site)
    X = pd.DataFrame({"x": rng.normal(size=len(site)), "treated": site % 2, "site": site})
    score = intercept + X[list(SLOPES)].to_numpy() @ list(SLOPES.values())
    effects = SD * rng.normal(size=SITES)
    return X, score, effects, special.expit(score + effects[site])


def tubes(rng):
    """15 tubes of 5 to 25 mosquitoes from each site."""
    X, score, effects, risk = population(15, -3.5, rng)
    sizes = rng.integers(5, 26, len(X))
    infected = rng.random(len(X)) > (1 - risk) ** sizes
    chance = np.where(infected, ASSAY["sensitivity"], 1 - ASSAY["specificity"])
    results = rng.random(len(X)) < chance
    tests = pb.PooledTests(np.arange(len(X))[:, None], results, **ASSAY, sizes=sizes)
    return X, score, effects, tests


def dorfman(rng, grouping="arrival"):
    """60 people from each site, in Dorfman pools of 4."""
    X, score, effects, risk = population(60, -2.2, rng)
    tests = pb.simulate(risk, "dorfman:4", **ASSAY, grouping=grouping, random_state=rng)
    return X, score, effects, tests


DESIGNS = {"tubes": tubes, "dorfman": dorfman, "spanning": lambda rng: dorfman(rng, "random")}


def covered(X, score, effects, tests):
    matrix = np.column_stack([np.ones(len(X)), X[list(SLOPES)]])
    fit = fit_sites(matrix, tests, LOGIT, groupings_of(X, "site"))
    found = {}
    for which, (name, truth) in enumerate(SLOPES.items(), 1):
        contrast = fit.contrasts[which]
        critical = critical_value(0.95, fit.degrees_of_freedom(contrast))
        margin = critical * np.sqrt(contrast @ fit.covariance @ contrast)
        found[name] = abs(fit.coefficients[which] - truth) <= margin
    [spread] = fit.components(0.95)
    risks = special.expit(score[:, None] + SD * NODES) @ WEIGHTS / WEIGHTS.sum()
    _, lower, upper = fit.risk_interval(fit.mean_risk(), 0.95)
    own = np.bincount(X["site"], tests.sizes * special.expit(score + effects[X["site"]]))
    table = fit.site_table(0, 0.95)
    return found | {
        "SD": spread.lower <= SD <= spread.upper,
        "prevalence": lower <= np.average(risks, weights=tests.sizes) <= upper,
        "site risks": (own / table["specimens"]).between(table["lower"], table["upper"]).mean(),
        "mean SD": spread.sd / 100,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=1000)
    parser.add_argument("--design", choices=DESIGNS, action="append")
    options = parser.parse_args()
    results = {name: [] for name in options.design or DESIGNS}
    for count, seed in enumerate(np.random.SeedSequence(SEED).spawn(options.replicates), 1):
        for name, rows in results.items():
            try:
                rows.append(covered(*DESIGNS[name](np.random.default_rng(seed))))
            except PoolboostError:
                rows.append({})
        if count % 50 == 0 or count == options.replicates:
            print(f"After {count} data sets, and {time.process_time():.0f} CPU seconds:")
            for name, rows in results.items():
                table = pd.DataFrame(rows).astype(float)
                means = (f"{key} {100 * mean:.3g}" for key, mean in table.fillna(0).mean().items())
                print(
                    f"  {name}: {', '.join(means)}; {table['SD'].isna().sum()} failed", flush=True
                )


if __name__ == "__main__":
    with one_blas_thread():
        main()
