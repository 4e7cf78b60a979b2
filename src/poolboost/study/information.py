"""The Fisher information that a design gives about a model's coefficients.

Each function takes specimens that form ``n_studies`` equal, consecutive studies and returns one
matrix for each. A specimen's weight is the number of people it stands for, and is the same across
its block.
"""

import numpy as np
from scipy.stats import binom

from poolboost.arrays import Floats
from poolboost.inference.curvature import curvature_along
from poolboost.study.accuracy import Assay
from poolboost.study.arrangement import Arrangement, Layer
from poolboost.study.population import AssumedPopulation
from poolboost.study.protocols import Dorfman, Protocol
from poolboost.study.simulation import recorded_tests, run_protocol


def has_closed_form(protocol: Protocol, population: AssumedPopulation) -> bool:
    """Whether the information of given pools is known without simulating their results."""
    counts_suffice = isinstance(protocol, Dorfman) and not protocol.confirm
    return protocol.n_stages == 1 or (counts_suffice and population.is_uniform)


def information(
    people: AssumedPopulation,
    arrangement: Arrangement,
    weights: Floats,
    assay: Assay,
    n_studies: int,
    rng: np.random.Generator,
) -> Floats:
    """Each study's information, of shape (studies, terms, terms)."""
    design = people.design[arrangement.rows]
    if not has_closed_form(assay.protocol, people):
        curvature = _simulated(people, arrangement, assay, rng)
    elif assay.protocol.n_stages == 1:
        curvature = _tested_once(people, arrangement, assay)
    else:
        curvature = _dorfman(people, arrangement, assay)
    shape = (n_studies, -1, design.shape[1])
    weighted = (design * weights[:, None]).reshape(shape)
    matrices = weighted.transpose(0, 2, 1) @ curvature.reshape(shape)
    return np.asarray(matrices + matrices.transpose(0, 2, 1)) / 2


# The functions below return the information about the specimens' scores, times the design matrix.


def _tested_once(people: AssumedPopulation, arrangement: Arrangement, assay: Assay) -> Floats:
    """Each test is one Bernoulli trial. With a perfect assay this is Bilder's AsVar formula."""
    n = len(arrangement.rows)
    (layer,) = assay.protocol.layers(arrangement) or [Layer.of_singles("result", 1, n)]
    score = people.score[arrangement.rows]
    log_clear = people.link.log_complement(score)
    hazard_slope = np.exp(people.link.log_hazard_slope(score))
    se, sp = assay.at(1, layer.sizes)
    log_pool_clear = layer.total(log_clear)
    clear, infected = np.exp(log_pool_clear), -np.expm1(log_pool_clear)
    variance = (se * infected + (1 - sp) * clear) * ((1 - se) * infected + sp * clear)
    weight = ((se + sp - 1) * clear) ** 2 / np.maximum(variance, np.finfo(float).tiny)
    totals = np.column_stack(
        [layer.total(hazard_slope * x) for x in people.design[arrangement.rows].T]
    )
    return np.asarray((hazard_slope * weight[layer.pool])[:, None] * totals[layer.pool])


def _dorfman(people: AssumedPopulation, arrangement: Arrangement, assay: Assay) -> Floats:
    """With a constant risk, a pool's data are its result and its count of positive retests."""
    risk = float(people.risk[0])
    ((se, sp),) = assay.alone()
    retest = se * risk + (1 - sp) * (1 - risk)
    sizes, size_of_specimen = np.unique(arrangement.filled, return_inverse=True)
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


def _simulated(
    people: AssumedPopulation, arrangement: Arrangement, assay: Assay, rng: np.random.Generator
) -> Floats:
    """The observed information of one simulated run, at the true coefficients.

    It has the right mean, and varies far less than the squared score: most of it is the
    information in the statuses themselves, which does not depend on the results.
    """
    status = rng.random(len(people.score)) < people.risk
    outcomes, _ = run_protocol([status], arrangement, [assay], rng)
    tests = recorded_tests(outcomes, arrangement, assay)
    tests.warn_if_approximate()

    def gradient(score: Floats) -> Floats:
        return tests.likelihood.evaluate(score, people.link).gradient

    columns = [curvature_along(gradient, people.score, x) for x in people.design.T]
    return np.column_stack(columns)[arrangement.rows]
