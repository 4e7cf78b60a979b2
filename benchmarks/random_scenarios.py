"""Random populations with a known risk, each drawn from a seed.

A scenario has 3 to 12 numbers, perhaps a category, a site and a date, and one to four effects of
kinds drawn with equal chance. Seeds below 1,000 are for development. The others are kept
for the reported figure.
"""

from functools import partial

import numpy as np
import pandas as pd
from scenarios import Scenario, named
from scipy.optimize import brentq
from scipy.special import expit, ndtr

import poolboost as pb

PROTOCOLS = [pb.Dorfman(4), pb.Dorfman(8), pb.MasterPool(5), pb.Array(6, 6), pb.Individual()]
MARGINS = [lambda z: 2 * ndtr(z) - 1, lambda z: z, lambda z: np.exp(0.7 * z)]
FIRST_DAY = np.datetime64("2015-05-20")
SEASON_DAYS = 140


def covariates(n, rng, *, margins, correlation, levels, seasons):
    z = np.sqrt(1 - correlation) * rng.normal(size=(n, len(margins)))
    z += np.sqrt(correlation) * rng.normal(size=(n, 1))
    X = named(np.column_stack([MARGINS[m](z[:, j]) for j, m in enumerate(margins)]))
    for name, count in levels.items():
        X[name] = pd.Categorical(rng.integers(count, size=n), categories=range(count))
    if seasons:
        days = 365 * rng.integers(seasons, size=n) + rng.integers(SEASON_DAYS, size=n)
        X["date"] = FIRST_DAY + days.astype("m8[D]")
    return X


class Effects:
    """Each method draws one effect of its kind, as a function of the covariates."""

    def __init__(self, rng, count):
        self.rng, self.count, self.levels, self.seasons = rng, count, {}, 0

    def columns(self, count):
        return [f"x{j + 1}" for j in self.rng.choice(self.count, count, replace=False)]

    def wave(self):
        """A random smooth function of a standardised number."""
        frequency, phase = self.rng.uniform(0.4, 2.0, 2), self.rng.uniform(0, 2 * np.pi, 2)
        return lambda z: np.sin(np.outer(z, frequency) + phase) @ [1, 0.5]

    def side(self, name, low, high):
        share, sign = self.rng.uniform(low, high), self.rng.choice([-1, 1])
        return lambda X: 1.0 * ((sign * X[name]).rank(pct=True).to_numpy() < share)

    def curve(self):
        (name,), wave = self.columns(1), self.wave()
        return lambda X: wave(standardised(X[name]))

    def step(self):
        return self.side(*self.columns(1), 0.15, 0.85)

    def ridge(self):
        names, wave = self.columns(min(self.count, self.rng.integers(2, 6))), self.wave()
        weights = self.rng.uniform(0.5, 1, len(names)) * self.rng.choice([-1, 1], len(names))
        return lambda X: wave(standardised(standardised(X[names]) @ weights))

    def interaction(self, order):
        """A corner, or else a product of curves and thresholds."""
        names = self.columns(order)
        factors = [self.side(name, 0.3, 0.7) for name in names]
        if self.rng.random() < 0.5:
            for at in range(self.rng.integers(1, order + 1)):
                factors[at] = partial(lambda f, j, X: f(standardised(X[j])), self.wave(), names[at])
        return lambda X: np.prod([factor(X) for factor in factors], axis=0)

    def pair(self):
        return self.interaction(2)

    def triple(self):
        return self.interaction(3)

    def weak(self):
        names = self.columns(self.count)
        slopes = self.rng.normal(size=self.count)
        return lambda X: standardised(X[names]) @ slopes

    def by_level(self, name, low, high):
        count = self.levels.setdefault(name, int(self.rng.integers(low, high)))
        values = self.rng.normal(size=count)
        return lambda X: values[X[name].astype(int)]

    def category(self):
        return self.by_level("group", 3, 9)

    def site(self):
        return self.by_level("site", 20, 100)

    def season(self):
        """A shared peak, which each year shifts, scales and bends."""
        self.seasons = self.seasons or int(self.rng.integers(1, 9))
        peak = self.rng.uniform(55, 95) + self.rng.normal(0, 8, self.seasons)
        level = self.rng.normal(0, 0.15, self.seasons)
        width = self.rng.uniform(20, 40)

        def effect(X):
            year, day = np.divmod((X.date.to_numpy("M8[D]") - FIRST_DAY).astype(int), 365)
            return np.exp(-0.5 * ((day - peak[year]) / width) ** 2) + level[year]

        return effect


KINDS = ["curve", "step", "ridge", "pair", "triple", "weak", "category", "site", "season"]


def standardised(values):
    values = np.asarray(values, float)
    return (values - values.mean(axis=0)) / values.std(axis=0)


def random_scenario(seed):
    """The kinds of effect that were drawn, and the scenario.

    Effects are scaled within the rows given, so evaluate them on training and fresh rows together.
    """
    rng = np.random.default_rng([17, seed])
    effects = Effects(rng, int(rng.integers(3, 13)))
    kinds = rng.choice(KINDS, rng.integers(1, 5)).tolist()
    functions = [getattr(effects, kind)() for kind in kinds]
    draw = partial(
        covariates,
        margins=rng.integers(len(MARGINS), size=effects.count),
        correlation=rng.choice([0, 0.2, 0.5]),
        levels=effects.levels,
        seasons=effects.seasons,
    )

    def terms(X):
        return [standardised(function(X)).clip(-4, 4) for function in functions]

    sizes = rng.uniform(0.3, 0.8, len(kinds)) * rng.choice([-1, 1], len(kinds))
    sizes = np.where(np.equal(kinds, "season"), np.abs(sizes), sizes)
    spread, prevalence = sizes @ terms(draw(5_000, rng)), np.exp(rng.uniform(-3.9, -2.1))
    intercept = brentq(lambda level: expit(level + spread).mean() - prevalence, -15, 5)
    people = round(np.exp(rng.uniform(np.log(1_000), np.log(50_000))))
    protocol = PROTOCOLS[rng.integers(len(PROTOCOLS))]
    return kinds, Scenario(draw, intercept, sizes.tolist(), terms, people, protocol)


def random_data(seed, fresh_people):
    """The kinds of effect, training rows, their tests, fresh rows, and their true log-odds."""
    kinds, scenario = random_scenario(seed)
    rng, n = np.random.default_rng([18, seed]), scenario.people
    X = scenario.covariates(n + fresh_people, rng)
    truth = scenario.log_odds(X)
    tests = pb.simulate(
        expit(truth[:n]), scenario.protocol, sensitivity=0.95, specificity=0.98, random_state=rng
    )
    return kinds, X[:n], tests, X[n:], truth[n:]
