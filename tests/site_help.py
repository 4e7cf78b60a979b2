"""Small surveys of sites, and their likelihoods by brute force."""

import itertools

import numpy as np
import pandas as pd
from glm_help import maximise, pools
from scipy import special, stats

import poolboost as pb

GRID = np.linspace(-7, 7, 351)
LOG_WEIGHTS = np.log(stats.norm.pdf(GRID) * (GRID[1] - GRID[0]))


def tubes(sites=20, per_site=12, sd=0.8, seed=0, se=1, sp=1, intercept=-3.0):
    """Covariates, tests and the sites' true effects."""
    rng = np.random.default_rng(seed)
    site = np.arange(sites).repeat(per_site)
    effects, x, sizes = sd * rng.normal(size=sites), rng.normal(size=len(site)), 0 * site + 10
    risk = special.expit(intercept + 0.5 * x + effects[site])
    truth = rng.random(len(site)) > (1 - risk) ** sizes
    results = rng.random(len(site)) < np.where(truth, se, 1 - sp)
    X = pd.DataFrame({"x": x, "site": [f"s{each:04}" for each in site]})
    return X, pools(sizes, results, se, sp), effects


def people(site, protocol="dorfman:4", sd=0.8, seed=0, se=0.95, sp=0.98):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=len(site))
    risk = special.expit(-2.2 + 0.5 * x + sd * rng.normal(size=site.max() + 1)[site])
    options = {"sensitivity": se, "specificity": sp, "grouping": "arrival", "random_state": seed}
    return pd.DataFrame({"x": x, "site": site}), pb.simulate(risk, protocol, **options)


def tube_terms(score, sd, site, tests):
    """(sites, grid): the log of each site's likelihood times the density, under the logit."""
    log_none = -tests.sizes[:, None] * np.logaddexp(0, score[:, None] + sd * GRID)
    none, some = np.exp(log_none), -np.expm1(log_none)
    se, sp = tests.sensitivity[0], tests.specificity[0]
    chances = np.where(
        tests.results[:, None], se * some + (1 - sp) * none, (1 - se) * some + sp * none
    )
    by_site = pd.DataFrame(np.log(chances + 1e-300)).groupby(np.asarray(site)).sum()
    return by_site.to_numpy() + LOG_WEIGHTS


def tube_log_likelihood(score, sd, site, tests):
    return special.logsumexp(tube_terms(score, sd, site, tests), axis=1).sum()


def joint_log_likelihood(score, site, sd, tests):
    """Of a few sites at once, on an even grid around the most probable effects."""
    count = site.max() + 1

    def height(effects):
        prior = stats.norm.logpdf(effects, 0, sd).sum()
        return tests.log_likelihood(special.expit(score + effects[site])) + prior

    centre, steps = maximise(height, np.zeros(count))[1], 0.3 * np.arange(-4, 5)
    terms = [height(centre + step) for step in itertools.product(steps, repeat=count)]
    return special.logsumexp(terms) + count * np.log(0.3)
