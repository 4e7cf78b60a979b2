"""Simulated data, and independent likelihoods, for the tests of regression and prevalence."""

import json

import numpy as np
import pandas as pd
from click.testing import CliRunner
from scipy import optimize, special

import poolboost as pb
from poolboost.cli.main import main

CHI_SQUARE = 3.841459


def people(count=600, seed=0):
    """Covariates and true risks."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.uniform(15, 45, count), "site": rng.choice(list("abc"), count)})
    return X, special.expit(-0.5 - 0.06 * X["age"] + 0.8 * (X["site"] == "b")).to_numpy()


def screened(protocol="dorfman:4", count=600, seed=0, se=0.95, sp=0.98):
    X, risk = people(count, seed)
    return X, pb.simulate(risk, protocol, sensitivity=se, specificity=sp, random_state=seed)


def rebuilt(tests, **changes):
    stated = {"sensitivity": tests.sensitivity, "specificity": tests.specificity}
    return pb.PooledTests(tests.members, tests.results, **stated | changes)


def pools(sizes, results, se=1, sp=1, **options):
    """One row a pool."""
    return pb.PooledTests(np.arange(len(sizes))[:, None], results, se, sp, sizes=sizes, **options)


def master_log_likelihood(score, results, se=1, sp=1):
    """Of equal pools of consecutive rows, tested once, in closed form."""
    log_none = -np.logaddexp(0, score).reshape(len(results), -1).sum(axis=1)
    none, some = np.exp(log_none), -np.expm1(log_none)
    chances = np.where(results, se * some + (1 - sp) * none, (1 - se) * some + sp * none)
    return np.log(np.maximum(chances, 1e-300)).sum()


def maximise(function, start):
    """The highest value and its place, by a search that shares no code with the package."""
    found = optimize.minimize(lambda at: -function(at), start, method="BFGS", jac="3-point")
    return -found.fun, found.x


def run(*arguments):
    return CliRunner().invoke(main, [str(item) for item in arguments])


def run_json(*arguments):
    result = run(*arguments, "--json")
    assert result.exit_code == 0, result.output

    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(result.stdout, parse_constant=refuse)


def refusal(*arguments):
    result = run(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    return result.stderr
