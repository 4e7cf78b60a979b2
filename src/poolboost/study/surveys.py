"""Surveys of pools tested once: their possible results, and what the analysis makes of them."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product
from typing import Any, TypeAlias

import numpy as np
from scipy.special import expit, logit, xlog1py
from scipy.stats import binom

from poolboost.arrays import Floats, Ints
from poolboost.assay.accuracy import chance_positive
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.feedback import quietly
from poolboost.inference.clusters import critical_value
from poolboost.inference.one_parameter import root_between
from poolboost.inference.sites.averaging import normal_nodes
from poolboost.models.prevalence.table import prevalence as analyse
from poolboost.study.accuracy import Assay

Intervals: TypeAlias = tuple[Floats, Floats, Floats]
"""Possible results of a survey: the chance of each, and its lower and upper limits."""

SIMULATED_SURVEYS = 4000
_ANALYSED_COUNTS = 13
_MANY_SITES = 500
_LARGEST_SD = 6.0
_EFFECTS, _EFFECT_WEIGHTS = normal_nodes(_LARGEST_SD / 2)
_INTERCEPTS = np.linspace(-50, 30, 401)


@dataclass(frozen=True)
class Survey:
    """Pools of one size. Its unit is a site if there are ``pools_per_site``, and else a pool.

    Sites differ by a normal effect on the log-odds, and a prevalence is the mean over sites.
    """

    assay: Assay
    assumed: float
    """The prevalence, above 0, at which the sites have this ``icc``."""
    icc: float
    pools_per_site: int | None
    seed: int

    @property
    def size(self) -> int:
        return self.assay.protocol.block_size

    @property
    def unit(self) -> str:
        return "site" if self.pools_per_site else "pool"

    @cached_property
    def _accuracy(self) -> tuple[float, float]:
        (se,), (sp,) = self.assay.at(1, np.array([self.size]))
        return se, sp

    @property
    def pools(self) -> int:
        """In one unit."""
        return self.pools_per_site or 1

    def _infected(self, prevalence: float) -> Floats:
        """The chance that a pool holds a positive specimen, at each site effect."""
        return _infected(_site_risks(prevalence, _site_sd(self.assumed, self.icc)), self.size)

    def _positive(self, prevalence: float) -> Floats:
        return chance_positive(self._infected(prevalence), *self._accuracy)

    def detection(self, prevalence: float, units: int) -> float:
        """The chance that some infected pool tests positive."""
        infected, chance, weights = self._infected(prevalence), [], []
        for se, _, log_likelihood in self.plausible_accuracies:
            found = -np.expm1(xlog1py(self.pools, -se * infected)) @ _EFFECT_WEIGHTS
            chance.append(-np.expm1(xlog1py(units, -min(found, 1))))
            weights.append(np.exp(log_likelihood))
        return float(np.average(chance, weights=weights))

    def false_alarm(self, units: int) -> float:
        return float(1 - self._accuracy[1] ** (units * self.pools))

    def standard_error(self, prevalence: float) -> float:
        """Of the estimate from one unit, by the delta method."""
        positive = self._positive(prevalence)
        mean, square = positive @ _EFFECT_WEIGHTS, positive**2 @ _EFFECT_WEIGHTS
        variance = (mean - square) / self.pools + square - mean**2
        step = 1e-6 * min(prevalence or 1e-3, 1 - prevalence)
        slope = (self._positive(prevalence + step) - positive) @ _EFFECT_WEIGHTS / step
        return float(np.sqrt(np.maximum(variance, 0)) / slope) if slope > 0 else np.inf

    def _site_counts(self, positive: Floats) -> Floats:
        """The chances that a site has 0, 1, 2 ... positive pools."""
        counts = np.arange(self.pools + 1)[:, None]
        return np.asarray(binom.pmf(counts, self.pools, positive) @ _EFFECT_WEIGHTS)

    def total_counts(self, prevalence: float, sites: int) -> Floats:
        """The chances that the whole survey has 0, 1, 2 ... positive pools."""
        infected, length = self._infected(prevalence), sites * self.pools + 1
        spectra, weights = [], []
        for se, sp, log_likelihood in self.plausible_accuracies:
            site = self._site_counts(chance_positive(infected, se, sp))
            spectra.append(np.fft.rfft(site, length) ** sites)
            weights.append(np.exp(log_likelihood))
        return np.maximum(np.fft.irfft(np.average(spectra, 0, weights), length), 0)

    def intervals(self, prevalence: float, units: int, level: float, side: str = "") -> Intervals:
        """What the analysis would report. With a ``side``, only that limit has the ``level``."""
        if self.icc:
            return self._with_sites(prevalence, units, 2 * level - 1 if side else level)
        pools, chance = units * self.pools, min(self._positive(prevalence) @ _EFFECT_WEIGHTS, 1)
        first, last = binom.ppf([1e-6, 1 - 1e-6], pools, chance).astype(int)
        counts = np.arange(first, last + 1)
        # The limits are smooth in the count of positive pools, but for the first and the last.
        steps = (1 - np.cos(np.linspace(0, np.pi, _ANALYSED_COUNTS))) / 2
        analysed = counts if len(counts) <= 2 * len(steps) else first + steps * (last - first)
        analysed = np.unique(np.round(analysed).astype(int))
        limits = np.array([self._analysed(count, pools, level, side) for count in analysed])
        lower, upper = (np.interp(counts, analysed, limit) for limit in limits.T)
        chances = binom.pmf(counts, pools, chance)
        return chances / chances.sum(), lower, upper

    def _tests(self, results: Any, **settings: Any) -> PooledTests:
        members, sizes = np.arange(len(results))[:, None], np.full(len(results), self.size)
        tests = PooledTests(members, results, *self._accuracy, sizes=sizes, **settings)
        return tests.with_accuracy_model(self.assay.model(1, sizes))

    def _analysed(self, positive: int, pools: int, level: float, side: str) -> Floats:
        repeats = np.array([pools - positive, positive])
        results = np.flatnonzero(repeats)
        tests = self._tests(results, repeats=repeats[results], clusters="none")
        with quietly():
            two_sided = 2 * level - 1 if side == "above" else level
            found = analyse(tests, level=two_sided, one_sided=side == "below")
        return np.asarray(found[["lower", "upper"]].to_numpy(np.float64)[0])

    @cached_property
    def plausible_accuracies(self) -> list[tuple[float, float, float]]:
        """Sensitivities and specificities, with the log-likelihood of any validation counts."""
        size = np.array([self.size])
        model, grids = self.assay.model(1, size), []
        for unknown in model.unknowns:
            assert unknown.counts is not None
            correct, total = unknown.counts
            # On this scale a share's standard error is the same everywhere.
            errors = np.linspace(-2.5, 2.5, 7) / np.sqrt(4 * total)
            angles = np.arcsin(np.sqrt(correct / total)) + errors
            rates = np.sin(angles[(angles > 0) & (angles < np.pi / 2 + 1e-9)]) ** 2
            grids.append(list(zip(rates, binom.logpmf(correct, total, rates), strict=True)))
        found = []
        for point in product(*grids):
            rates = dict(zip(model.unknowns, (rate for rate, _ in point), strict=True))
            stated = model.filled_in(rates)
            log_likelihood = sum(value for _, value in point)
            found.append((stated.diluted(size)[0], stated.specificity.values[0], log_likelihood))
        return found

    def _with_sites(self, prevalence: float, sites: int, level: float) -> Intervals:
        """The profile interval of a fit with site effects, for thousands of surveys at once.

        A survey comes down to how many sites have 0, 1, 2 ... positive pools. So on a grid of
        prevalences and SDs, the log-likelihoods of all surveys are one matrix product.
        """
        chances = self._site_counts(self._positive(prevalence))
        rng = np.random.default_rng(self.seed)
        drawn = rng.multinomial(sites, chances / chances.sum(), SIMULATED_SURVEYS)
        surveys, times = np.unique(drawn, axis=0, return_counts=True)
        typical = np.diff(np.round(sites * chances.cumsum()), prepend=0).astype(int)
        # Surveys of about the same size share a grid.
        means, tables = _likelihood_grid(self, 4 ** round(np.log2(sites) / 2))
        profile = np.full((len(surveys) + 1, len(means)), -np.inf)
        for by_count, validation in tables:
            np.maximum(profile, np.vstack([surveys, typical]) @ by_count + validation, out=profile)
        side = np.sign(np.arange(len(means)) - profile.argmax(axis=1)[:, None])
        roots = side * np.sqrt(2 * (profile.max(axis=1)[:, None] - profile))
        z = critical_value(level)
        if sites <= _MANY_SITES and 0 < typical[0] < sites:
            z = max(z, -np.interp(self._fitted_lower_limit(typical, level), means, roots[-1]))
        limits = [np.interp([-z, z], np.maximum.accumulate(row), means, 0, 1) for row in roots[:-1]]
        lower, upper = np.transpose(limits)
        return times / times.sum(), lower, upper

    def _fitted_lower_limit(self, sites_with: Ints, level: float) -> float:
        """That of the real analysis, which shows how much it widens intervals for few sites."""
        positives = np.arange(self.pools + 1).repeat(sites_with)
        results = (np.arange(self.pools) < positives[:, None]).ravel()
        sites = {"site": np.arange(len(positives)).repeat(self.pools)}
        with quietly():
            found = analyse(self._tests(results), random="site", data=sites, level=level)
        return float(found["lower"].iloc[0])


@lru_cache(maxsize=2)
def _likelihood_grid(survey: Survey, sites: int) -> tuple[Floats, list[tuple[Floats, float]]]:
    """Prevalences, and for each SD and accuracy the log chances of a site's counts at them."""
    centre, counts, tables = survey.assumed, np.arange(survey.pools + 1), []
    scale = survey.standard_error(centre) / np.sqrt(sites) / (centre * (1 - centre))
    means = expit(logit(centre) + min(scale, 1) * np.sinh(np.linspace(-3.6, 3.6, 101)))
    for sd in _LARGEST_SD * np.linspace(0, 1, 31) ** 1.5:
        infected = _infected(_site_risks(means, sd), survey.size)
        for se, sp, log_likelihood in survey.plausible_accuracies:
            positive = np.clip(chance_positive(infected, se, sp), 1e-300, 1 - 1e-16)
            terms = np.multiply.outer(counts, logit(positive)) + counts[-1] * np.log1p(-positive)
            by_count = np.log(np.maximum(np.exp(terms) @ _EFFECT_WEIGHTS, 1e-300))
            tables.append((by_count, log_likelihood))
    return means, tables


@lru_cache(maxsize=8)
def _site_sd(prevalence: float, icc: float) -> float:
    """The SD of the sites' log-odds at which their variance in prevalence is ``icc`` p (1 - p)."""

    def excess(sd: float) -> float:
        variance = (_site_risks(prevalence, sd) - prevalence) ** 2 @ _EFFECT_WEIGHTS
        return float(variance / (prevalence * (1 - prevalence)) - icc)

    if not icc:
        return 0.0
    if excess(_LARGEST_SD) < 0:
        raise InputError(f"`icc=` is {icc:g}, too high for a prevalence of {prevalence:g}.")
    return root_between(excess, 0, _LARGEST_SD)


def _site_risks(mean: float | Floats, sd: float) -> Floats:
    """The risk at each site effect, on a last axis, where its mean over the sites is ``mean``."""
    if not sd or not np.any(mean):
        return np.multiply.outer(mean, np.ones(len(_EFFECTS)))
    intercept = np.interp(logit(mean), _mean_log_odds(sd), _INTERCEPTS)
    return np.asarray(expit(np.add.outer(intercept, sd * _EFFECTS)))


@lru_cache(maxsize=64)
def _mean_log_odds(sd: float) -> Floats:
    scores = _INTERCEPTS[:, None] + sd * _EFFECTS
    positive, negative = (expit(sign * scores) @ _EFFECT_WEIGHTS for sign in (1, -1))
    return np.asarray(np.log(positive) - np.log(negative))


def _infected(risk: Floats, size: int) -> Floats:
    return np.asarray(-np.expm1(xlog1py(size, -risk)))
