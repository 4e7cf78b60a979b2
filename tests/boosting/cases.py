"""Simulated data and learners that the boosting tests share."""

import numpy as np
import pandas as pd
from scipy.special import expit

import poolboost as pb
from poolboost.models.saving import boosting as records
from poolboost.models.saving.records import plain

LEARNERS = {
    "tree": pb.Tree(2, 100),
    "newton": pb.Tree(2, 100, newton=True),
    "spline": pb.Spline(knots=1),
    "kernel": pb.Kernel(),
    "linear": pb.Linear(),
}


def pooled(log_odds, protocol="dorfman:4"):
    risk = expit(np.asarray(log_odds, float))
    return pb.simulate(risk, protocol, sensitivity=0.95, specificity=0.98, random_state=0)


def alone(status):
    return pb.PooledTests(np.arange(len(status))[:, None], status, 1, 1)


def fixed(learner, rounds, **options):
    return pb.PoolBoost(learner, max_rounds=rounds, cv=None, **{"learning_rate": 1.0} | options)


def reloaded(model):
    """The model as its file would restore it."""
    return records.from_record(model.file_kind, plain(records.to_record(model)))


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def visits(n, seed=0):
    """Covariates of every kind with blanks, and the part of the log-odds that each one adds."""
    rng = np.random.default_rng(seed)
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(1095, size=n), "D")
    X = pd.DataFrame(
        {
            "age": rng.uniform(15, 60, n),
            "site": rng.choice(["north", "east", "south", "west"], n),
            "contact": pd.array(rng.random(n) < 0.3, "boolean"),
            "day": day,
        }
    )
    parts = pd.DataFrame(
        {
            "age": (37.5 - X.age) / 20,
            "site": X.site.map({"north": 1.0, "east": -0.8, "south": 0.4, "west": -0.6}),
            "contact": 1.4 * X.contact.astype(float) - 0.4,
            "day": 0.9 * np.cos(2 * np.pi * (X.day.dt.day_of_year - 200) / 365),
        }
    )
    blank = pd.DataFrame(rng.random(X.shape) < 0.1, columns=X.columns)
    return X.mask(blank), parts.mask(blank, 0.7)


def fitted_on_visits(learner, n=1000, rounds=8, **options):
    X, parts = visits(n)
    return X, fixed(learner, rounds, **options).fit(X, pooled(parts.sum(axis=1) - 2))


def tangled():
    """Covariates, and tests that overlap too much for the exact likelihood."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(-1, 1, 625)})
    return X, pooled(X.x - 4, "array:25x25")
