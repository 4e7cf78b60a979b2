"""The Fisher information that a design gives about a model's coefficients."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import binom

from poolboost.arrays import Floats
from poolboost.assay.accuracy import chance_positive
from poolboost.data.pooled_tests import PooledTests
from poolboost.inference.curvature import curvature_along
from poolboost.inference.objective import Objective
from poolboost.study.accuracy import Assay
from poolboost.study.arrangement import Arrangement
from poolboost.study.population import AssumedPopulation
from poolboost.study.protocols import Dorfman, Protocol
from poolboost.study.simulation import recorded_tests, run_protocol

_JACKKNIFE_GROUPS = 20


@dataclass(frozen=True)
class SampledStudies:
    """``count`` equal studies, one after another in bench order.

    A specimen's weight is the number of people it stands for, and is the same across its block.
    """

    people: AssumedPopulation
    arrangement: Arrangement
    assay: Assay
    weights: Floats
    count: int

    def totals(self, values: Floats) -> Floats:
        return np.asarray((values * self.weights).reshape(self.count, -1).sum(axis=1))

    def simulated_tests(self, rng: np.random.Generator) -> PooledTests:
        status = rng.random(len(self.people.score)) < self.people.risk
        outcomes, _ = run_protocol([status], self.arrangement, [self.assay], rng)
        return recorded_tests(outcomes, self.arrangement, self.assay)


def has_closed_form(protocol: Protocol, population: AssumedPopulation) -> bool:
    """Whether the information of given pools is known without simulating their results."""
    counts_suffice = isinstance(protocol, Dorfman) and not protocol.confirm
    return protocol.n_stages == 1 or (counts_suffice and population.is_uniform)


def information(studies: SampledStudies, rng: np.random.Generator) -> Floats:
    """Each study's information, of shape (studies, terms, terms)."""
    people, arrangement, assay = studies.people, studies.arrangement, studies.assay
    if not has_closed_form(assay.protocol, people):
        curvature = _observed(people, studies.simulated_tests(rng))[arrangement.rows]
    elif assay.protocol.n_stages == 1:
        curvature = _tested_once(people.take(arrangement.rows), arrangement, assay)
    else:
        curvature = _dorfman(people, arrangement, assay)
    shape = (studies.count, -1, people.design.shape[1])
    weighted = (people.design[arrangement.rows] * studies.weights[:, None]).reshape(shape)
    matrices = weighted.transpose(0, 2, 1) @ curvature.reshape(shape)
    return np.asarray(matrices + matrices.transpose(0, 2, 1)) / 2


# The next three return the information about the specimens' scores, times the design matrix.


def _tested_once(people: AssumedPopulation, arrangement: Arrangement, assay: Assay) -> Floats:
    """Each test is one Bernoulli trial. With a perfect assay this is Bilder's AsVar formula."""
    (layer,) = assay.protocol.layers(arrangement) or assay.protocol.individual_layers(
        len(people.score)
    )
    log_clear = people.link.log_complement(people.score)
    hazard_slope = np.exp(people.link.log_hazard_slope(people.score))
    se, sp = assay.at(1, layer.sizes)
    log_pool_clear = layer.total(log_clear)
    clear, infected = np.exp(log_pool_clear), -np.expm1(log_pool_clear)
    variance = chance_positive(infected, se, sp) * ((1 - se) * infected + sp * clear)
    weight = ((se + sp - 1) * clear) ** 2 / np.maximum(variance, np.finfo(float).tiny)
    totals = np.column_stack([layer.total(hazard_slope * x) for x in people.design.T])
    return np.asarray((hazard_slope * weight[layer.of_row])[:, None] * totals[layer.of_row])


def _dorfman(people: AssumedPopulation, arrangement: Arrangement, assay: Assay) -> Floats:
    """With a constant risk, a pool's data are its result and its count of positive retests."""
    risk = float(people.risk[0])
    ((se, sp),) = assay.alone()
    retest = chance_positive(risk, se, sp)
    sizes, size_of_specimen = np.unique(arrangement.block_sizes, return_inverse=True)
    per_person = np.full(len(sizes), (se + sp - 1) ** 2 / (retest * (1 - retest)))
    for index in np.flatnonzero(sizes > 1):
        size = sizes[index]
        (pool_se,), (pool_sp,) = assay.at(1, sizes[[index]])
        count = np.arange(size + 1)
        clear = (1 - risk) ** size
        clear_slope = -size * clear / (1 - risk)
        # Treat the pool as truly positive, then correct for its being truly negative.
        correction = (1 - pool_sp - pool_se) * np.append(binom.pmf(count, size, 1 - sp), -1)
        detected = pool_se * binom.pmf(count, size, retest)
        detected_slope = detected * (count - size * retest) / (retest * (1 - retest))
        chance = np.append(detected, 1 - pool_se) + correction * clear
        slope = np.append(detected_slope * (se + sp - 1), 0) + correction * clear_slope
        possible = chance > 1e-12 * risk
        per_person[index] = (slope[possible] ** 2 / chance[possible]).sum() / size
    risk_slope = np.exp(people.link.log_slope(people.score[:1]))
    return np.asarray((per_person[size_of_specimen] * risk_slope**2)[:, None] * people.design)


def _observed(people: AssumedPopulation, tests: PooledTests) -> Floats:
    """The observed information of one simulated run, at the true coefficients.

    It has the right mean, and varies far less than the squared score: most of it is the
    information in the statuses themselves, which does not depend on the results.
    """
    tests.warn_if_approximate()

    def gradient(score: Floats) -> Floats:
        return tests.likelihood.evaluate(score, people.link).gradient

    return np.column_stack([curvature_along(gradient, people.score, x) for x in people.design.T])


def variance_inflation(
    tests: PooledTests, people: AssumedPopulation, gradients: Floats, scale: float
) -> tuple[Floats, Floats]:
    """Each estimate's variance with the accuracy estimated too, over that with it known.

    ``tests`` are a simulated run on ``people``, and the study is ``scale`` times as large. The
    information is the sum of squared scores, which is exactly singular where the tests alone
    cannot tell accuracy from risk. Also returns the Monte Carlo errors.
    """
    objective = Objective(people.design, tests, people.link, offset=people.score)
    terms = objective.width
    truth = objective.at(np.append(np.zeros(terms), objective.assay.angles()))
    by_pool = objective.cluster_gradients(truth, tests.subgroups)
    validated = np.append(np.zeros(terms), objective.assay.expected_information)
    parts = [by_pool[group::_JACKKNIFE_GROUPS] for group in range(_JACKKNIFE_GROUPS)]
    squares = scale * np.array([part.T @ part for part in parts])

    def inflation(information: Floats) -> Floats:
        known = np.linalg.pinv(information[:terms, :terms], hermitian=True)
        joint = np.linalg.pinv(information + np.diag(validated), hermitian=True)[:terms, :terms]
        with_counts, without = (((gradients @ each) * gradients).sum(1) for each in (joint, known))
        return np.asarray(with_counts / without)

    total, share = squares.sum(axis=0), 1 - 1 / _JACKKNIFE_GROUPS
    leaving_one_out = np.array([inflation((total - square) / share) for square in squares])
    return inflation(total), leaving_one_out.std(axis=0) * np.sqrt(_JACKKNIFE_GROUPS - 1)
