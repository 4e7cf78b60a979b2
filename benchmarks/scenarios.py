"""Simulated populations with a known risk, for measuring accuracy.

The default model was developed with all of these in view. random_scenarios.py draws fresh ones.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy import special
from scipy.special import expit, log_expit

import poolboost as pb
from poolboost.study.examples import clinic

SENSITIVITY, SPECIFICITY = 0.95, 0.98
PI = np.pi


@dataclass(frozen=True)
class Scenario:
    """The true log-odds is ``intercept + terms(X) @ coefficients``."""

    covariates: Callable[[int, np.random.Generator], pd.DataFrame]
    intercept: float
    coefficients: list[float]
    terms: Callable[[pd.DataFrame], list]
    people: int = 10_000
    protocol: object = field(default_factory=lambda: pb.Dorfman(4))
    pooled_by: str | None = None

    def true_terms(self, X):
        return np.array(self.terms(X), dtype=float).reshape(-1, len(X)).T

    def log_odds(self, X):
        return self.intercept + self.true_terms(X) @ np.array(self.coefficients)

    def screen(self, rng, people=None):
        """Covariates, and the screening of those people (tests, statuses and diagnoses)."""
        X = self.covariates(people or self.people, rng)
        return X, pb.screen(
            expit(self.log_odds(X)),
            self.protocol,
            sensitivity=SENSITIVITY,
            specificity=SPECIFICITY,
            by=X[self.pooled_by] if self.pooled_by else None,
            random_state=rng,
        )


def excess_loss(true_log_odds, log_odds):
    """The mean Kullback-Leibler divergence of a fit from the truth, in thousandths of a nat."""
    risk = expit(true_log_odds)
    if_positive = log_expit(true_log_odds) - log_expit(log_odds)
    if_negative = log_expit(-true_log_odds) - log_expit(-log_odds)
    return 1000 * float(np.mean(risk * if_positive + (1 - risk) * if_negative))


def named(values):
    return pd.DataFrame(values, columns=[f"x{j + 1}" for j in range(values.shape[1])])


def uniform(count, low=-1.0, high=1.0):
    return lambda n, rng: named(rng.uniform(low, high, (n, count)))


def correlated(n, rng, count):
    return named(0.8 * rng.normal(size=(n, 1)) + 0.6 * rng.normal(size=(n, count)))


def registry(n, rng):
    """A skewed number, a number with blanks, a site of 40 levels, and indicators."""
    return pd.DataFrame(
        {
            "income": rng.lognormal(0, 1, n),
            "weight": np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n)),
            "site": pd.Categorical(rng.integers(40, size=n), categories=range(40)),
            "sex": rng.integers(2, size=n),
            "travel": rng.random(n) < 0.1,
            "noise": rng.normal(size=n),
        }
    )


SITE_EFFECTS = np.random.default_rng(0).normal(size=40)

SCENARIOS = {
    "sine": Scenario(uniform(1, 0, 2 * PI), -2, [0.5], lambda d: [np.sin(d.x1)]),
    "additive": Scenario(
        uniform(3), -2, [0.5, 0.5, 0.5], lambda d: [np.sin(2 * PI * d.x1), d.x2, d.x3**2]
    ),
    "clinic": Scenario(
        lambda n, rng: clinic(n, rng)[0],
        -3.45,
        [1.1, -0.03, 0.331, 0.351, 1.367, 0.338],
        lambda d: [np.exp(-(((d.age - 19) / 6) ** 2)), d.age - 25, *d.iloc[:, 1:].T.to_numpy()],
    ),
    "interaction": Scenario(
        uniform(10),
        -3.4,
        [1.5, 1.3, 1],
        lambda d: [d.x1 * d.x2, (d.x3 > 0.3) & (d.x4 < 0), d.x5.abs()],
    ),
    "steps": Scenario(
        uniform(6),
        -3.3,
        [1.2, 0.8, 0.7],
        lambda d: [d.x1 > 0.4, d.x2 < -0.5, (d.x3 > 0) & (d.x1 > -0.2)],
    ),
    "null": Scenario(uniform(5), -2.5, [], lambda d: []),
    "master": Scenario(
        uniform(4), -3.4, [1, 0.6], lambda d: [d.x1, np.cos(PI * d.x2)], 20_000, pb.MasterPool(5)
    ),
}

STRESS_SCENARIOS = {
    "many weak": Scenario(
        partial(correlated, count=15),
        -2.8,
        [0.25, -0.2, 0.15] * 4,
        lambda d: list(d.iloc[:, :12].T.to_numpy()),
    ),
    "three-way": Scenario(
        uniform(6),
        -3,
        [2, 1.2],
        lambda d: [(d.x1 > 0) & (d.x2 > -0.3) & (d.x3 < 0.2), (d.x1 < 0) & (d.x4 > 0) & (d.x5 > 0)],
    ),
    "ridge": Scenario(uniform(5), -2.8, [1], lambda d: [np.sin(1.5 * (d.x1 + d.x2 + d.x3 + 0.5))]),
    "hot spot": Scenario(
        uniform(4),
        -3.3,
        [2, 0.6, 0.5],
        lambda d: [np.exp(-((d.x1 - 0.3) ** 2 + (d.x2 + 0.4) ** 2) / 0.15), d.x3, d.x3 > 0.5],
    ),
    "registry": Scenario(
        registry,
        -2.9,
        [-0.4, 0.4, 0.6, 0.4, 0.5, 0.8],
        lambda d: [
            np.log(d.income),
            d.weight.fillna(0),
            d.weight.isna(),
            SITE_EFFECTS[d.site.astype(int)],
            d.sex * (d.income < 1),
            d.travel,
        ],
    ),
    "alike": Scenario(
        uniform(4),
        -3.6,
        [0.8, 0.7],
        lambda d: [np.sin(3 * d.x1), d.x2],
        20_000,
        pb.MasterPool(10),
        pooled_by="x1",
    ),
    "small": Scenario(uniform(5), -2.3, [1, 0.8], lambda d: [d.x1, d.x2 > 0], 1_000),
    "rare arrays": Scenario(
        uniform(3), -4.6, [1.5, 0.8], lambda d: [d.x1.clip(lower=0), d.x2], 20_000, pb.Array(8, 12)
    ),
}


@cache
def population_risk(population):
    """Kept out of the scripts, since workers cannot load a cached function from one."""
    return special.expit(population(2_000_000, np.random.default_rng(0))[1]).mean()
