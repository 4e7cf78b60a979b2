"""Do plans keep their promises? Each design is simulated and analysed as the plan says."""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import poolboost as pb
from poolboost.feedback import quietly
from poolboost.study.examples import clinic

PERFECT = {"sensitivity": 1, "specificity": 1}
IMPERFECT = {"sensitivity": 0.95, "specificity": 0.99}
SITES = {"icc": 0.01, "pools_per_site": 4}
BELOW = {"prevalence": 0.005, "goal": "threshold", "threshold": 0.01, "sizes": [25], **PERFECT}
WITHIN = {"prevalence": 0.02, "goal": "precision", "margin": 0.01, "sizes": [10]}
SURVEYS = {
    "detect": {"prevalence": 0.001, "goal": "detect", "sizes": [50], **PERFECT},
    "detect, ICC 0.01": {"prevalence": 0.001, "goal": "detect", "sizes": [50], **PERFECT, **SITES},
    "precision": WITHIN | PERFECT,
    "precision, imperfect assay": WITHIN | IMPERFECT,
    "precision, ICC 0.01": WITHIN | PERFECT | SITES,
    "threshold, ICC 0": BELOW | SITES | {"icc": 0},
    "threshold, ICC 0.01 known": BELOW | SITES,
    "threshold, ICC 0.01 estimated": BELOW | SITES,
}


def site_risks(mean, icc):
    """The risks of 100,000 sites whose log-odds are normal, matched to the mean and ICC."""
    z, intercept, sd = np.random.default_rng(0).normal(size=100_000), logit(mean), 1.0
    for _ in range(200 if icc else 0):
        risk = expit(intercept + sd * z)
        intercept += np.log(mean / risk.mean())
        sd *= (icc * (1 - mean) / mean / (risk.var() / risk.mean() ** 2)) ** 0.1
    return expit(intercept + sd * z * bool(icc))


def one_survey(settings, needed, risks, estimate_icc, rng):
    size, per_site = needed["pool_size"], settings.get("pools_per_site", 1)
    sites = needed["sites_if_icc_estimated"] if estimate_icc else needed["pools"] // per_site
    site = np.arange(sites).repeat(per_site * size)
    assay = {name: settings[name] for name in PERFECT}
    risk = rng.choice(risks, sites)[site]
    tests = pb.simulate(risk, f"master:{size}", grouping="arrival", random_state=rng, **assay)
    if settings["goal"] == "detect":
        return float(tests.results.any())
    analysis = {"one_sided": settings["goal"] == "threshold"}
    if "level" in needed and not estimate_icc:
        tests, analysis["level"] = tests.with_clusters("none"), needed["level"]
    elif settings.get("icc"):
        analysis |= {"random": "site", "data": {"site": site}}
    with quietly():
        lower, upper = pb.prevalence(tests, **analysis).loc[0, ["lower", "upper"]]
    return float(upper < settings["threshold"]) if analysis["one_sided"] else (upper - lower) / 2


def surveys(replicates, jobs):
    for name, settings in SURVEYS.items():
        needed, estimate_icc = pb.plan(**settings).needed, name.endswith("estimated")
        risks = site_risks(settings["prevalence"], settings.get("icc", 0))
        study = partial(one_survey, settings, needed, risks, estimate_icc)
        found = pb.replicate(study, replicates, random_state=0, n_jobs=jobs).summary().iloc[0]
        promised = next(
            needed[key] for key in ("detection", "half_width", "power") if key in needed
        )
        pools = 4 * needed["sites_if_icc_estimated"] if estimate_icc else needed["pools"]
        yield name, pools, 0.8 if estimate_icc else promised, found["mean"], found["mc_error"]


def sorted_pools(replicates, jobs):
    """Master pools of 10, sorted by risk and analysed with that risk as the covariate."""
    log_odds = clinic(5000, 0)[1]
    risk, truth = expit(log_odds), expit(log_odds).mean()
    plan = pb.plan(risk=risk, protocols="master:10", groupings="alike", n_jobs=1, **IMPERFECT)
    promised = plan.estimates.query("grouping == 'alike' and estimate == 'prevalence'")

    def study(rng):
        tests = pb.simulate(risk, "master:10", by=risk, random_state=rng, **IMPERFECT)
        with quietly():
            found = pb.prevalence(tests, covariates={"log_odds": log_odds}).iloc[0]
        return {
            "error": found["estimate"] - truth,
            "covers": found["lower"] < truth < found["upper"],
        }

    # An error's spread needs more replicates than a mean, since rare surveys are far off.
    table = pb.replicate(study, 4 * replicates, random_state=0, n_jobs=jobs).table()
    rmse, covers = np.sqrt((table["error"] ** 2).mean()), table["covers"].mean()
    error = (table["error"] ** 2).sem() / (2 * rmse)
    yield "sorted pools, standard error", 500, promised["std_error"].item(), rmse, error
    yield "sorted pools, coverage", 500, 0.95, covers, table["covers"].sem()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=400)
    parser.add_argument("--jobs", type=int, default=1)
    given = vars(parser.parse_args())
    rows = [*surveys(**given), *sorted_pools(**given)]
    table = pd.DataFrame(rows, columns=["design", "pools", "promised", "simulated", "mc_error"])
    print(table.to_string(index=False, float_format="{:.4g}".format))
