"""What one design would cost, and how precise its estimates would be."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from poolboost.arrays import Floats, Ints
from poolboost.study.accuracy import Assay
from poolboost.study.characteristics import Expectations, expectations
from poolboost.study.grouping import SORTED_GROUPINGS, arrange
from poolboost.study.information import (
    SampledStudies,
    has_closed_form,
    information,
    variance_inflation,
)
from poolboost.study.multiplex import Infections
from poolboost.study.population import PREVALENCE, AssumedPopulation
from poolboost.study.protocols import Protocol
from poolboost.study.spending import SpendingLimit

FEWEST_RESULTS = 5
_FEWEST_STUDIES = 20
_SINGULAR = 1e-12
Figures: TypeAlias = dict[str, tuple[float, float]]
"""Values by name, each with its Monte Carlo error, which is 0 if it is exact."""


@dataclass(frozen=True)
class Scenario:
    """What every design of a comparison shares, for one pathogen."""

    population: AssumedPopulation
    assay_of: Callable[[Protocol], Assay]
    limit: SpendingLimit
    by: Floats | None
    batch: int | None
    simulated: int
    seed: int

    @property
    def sort_key(self) -> Floats:
        """What the alike and different groupings sort on."""
        return self.population.score if self.by is None else self.by


@dataclass(frozen=True)
class DesignFigures:
    protocol: Protocol
    grouping: str
    people: int
    largest_pool: int
    method: str
    characteristics: Figures
    variances: Figures
    is_sparse: bool
    """Whether too few positives, or negative pools, are expected for large-sample theory."""


def evaluate_design(scenario: Scenario, design: tuple[Protocol, str]) -> DesignFigures | None:
    """Work out one design, or None if the limit does not pay for one of its blocks."""
    protocol, grouping = design
    assay = scenario.assay_of(protocol)
    n_people = scenario.limit.people or _affordable(scenario, assay, grouping)
    if n_people < _smallest_study(protocol, scenario.batch):
        return None
    # All designs start from one seed, so that the luck of the draw mostly cancels between them.
    rng = np.random.default_rng(scenario.seed)
    closed = has_closed_form(protocol, scenario.population)
    studies = _studies(scenario, assay, grouping, n_people, rng, closed)
    expected = expectations(studies.people.risk, studies.arrangement, assay)
    variances = _variances(information(studies, rng), scenario.population)
    method = "simulated" if not closed else "exact" if studies.count == 1 else "averaged"
    stages = np.arange(1, protocol.n_stages + 1)
    sizes = np.where(stages <= protocol.pooled_stages, protocol.largest_pool, 1)
    if assay.model(stages, sizes).unknowns:
        simulated = _studies(scenario, assay, grouping, n_people, rng, False)
        variances, method = _widened(variances, scenario, simulated, n_people, rng), "simulated"
    ratios = {
        name: _ratio(studies.totals(top), studies.totals(bottom))
        for name, (top, bottom) in expected.ratios().items()
    }
    largest = min(protocol.largest_pool, int(studies.arrangement.block_sizes.max()))
    sparse = _rarer_results(studies, expected) < FEWEST_RESULTS
    if protocol.block_size == 1 or scenario.population.is_uniform:
        grouping = "any"
    return DesignFigures(protocol, grouping, n_people, largest, method, ratios, variances, sparse)


def evaluate_multiplex(
    infections: Infections, scenarios: Sequence[Scenario], design: tuple[Protocol, str]
) -> DesignFigures | None:
    """One design for several pathogens. They share the tests, and each has its own calls."""
    protocol, first = design[0], scenarios[0]
    assays = [scenario.assay_of(protocol) for scenario in scenarios]
    tests = infections.tests_per_person(assays, first.batch, first.simulated, first.seed)
    n_people = first.limit.affordable(tests[0], _smallest_study(protocol, first.batch))
    limit = SpendingLimit(first.limit.text, n_people)
    each = [evaluate_design(replace(one, limit=limit), design) for one in scenarios if n_people]
    if not (found := dict(zip(infections.names, filter(None, each), strict=False))):
        return None
    prevalences = infections.prevalences
    characteristics = {"tests_per_person": tests}
    for key, weights in [("sensitivity", prevalences), ("specificity", 1 - prevalences)]:
        values = [one.characteristics[key] for one in found.values()]
        characteristics[key] = tuple(np.average(values, axis=0, weights=weights))
    variances = {}
    for name, one in found.items():
        variances[f"{PREVALENCE}_{name}"] = one.variances[PREVALENCE]
        for key in ("sensitivity", "specificity", "ppv", "npv"):
            characteristics[f"{key}_{name}"] = one.characteristics[key]
    sparse = any(one.is_sparse for one in found.values())
    last = found[infections.names[-1]]
    return replace(last, characteristics=characteristics, variances=variances, is_sparse=sparse)


def _smallest_study(protocol: Protocol, batch: int | None) -> int:
    return 1 if protocol.needs_risks else min(protocol.block_size, batch or protocol.block_size)


def _affordable(scenario: Scenario, assay: Assay, grouping: str) -> int:
    tests_per_person, unit = 1.0, _smallest_study(assay.protocol, scenario.batch)
    # Pooling alike saves more in a larger study, so the cost is worked out again at that size.
    for _ in range(2):
        n_people = max(scenario.limit.affordable(tests_per_person, unit), unit)
        rng = np.random.default_rng(scenario.seed)
        studies = _studies(scenario, assay, grouping, n_people, rng, True)
        expected = expectations(studies.people.risk, studies.arrangement, assay)
        tests_per_person = float(np.average(expected.tests, weights=studies.weights))
    return scenario.limit.affordable(tests_per_person, unit)


def _studies(
    scenario: Scenario,
    assay: Assay,
    grouping: str,
    n_people: int,
    rng: np.random.Generator,
    closed_form: bool,
) -> SampledStudies:
    population, n_sample = scenario.population, len(scenario.population.score)
    protocol = assay.protocol
    unit = scenario.batch or protocol.block_size
    if protocol.block_size == 1 and closed_form:
        rows, weights, count = np.arange(n_sample), np.full(n_sample, n_people / n_sample), 1
    elif closed_form and population.is_uniform and not protocol.needs_risks:
        weights, count = _weights(n_people, unit, unit), 1
        rows = np.zeros(len(weights), np.int64)
    elif closed_form and n_people == n_sample and _pools_are_fixed(scenario, grouping):
        rows, weights, count = np.arange(n_sample), np.ones(n_sample), 1
    else:
        weights = _weights(n_people, unit, scenario.simulated // _FEWEST_STUDIES)
        count = max(_FEWEST_STUDIES, scenario.simulated // len(weights))
        rows = _draw(n_sample, count, len(weights), rng)
    size = len(weights)
    study, place = np.divmod(np.arange(len(rows)), size)
    batches = study * size + place // (scenario.batch or size)
    by = (population.risk if protocol.needs_risks else scenario.sort_key)[rows]
    arrangement = arrange(len(rows), assay, rng, grouping=grouping, by=by, batch=batches)
    return SampledStudies(population.take(rows), arrangement, assay, np.tile(weights, count), count)


def _pools_are_fixed(scenario: Scenario, grouping: str) -> bool:
    """Whether sorting leaves nothing to chance: people who tie are interchangeable."""
    if grouping not in SORTED_GROUPINGS or scenario.batch:
        return False
    population, key = scenario.population, scenario.sort_key
    order = np.argsort(key, kind="stable")
    tied = key[order][1:] == key[order][:-1]
    return not np.diff(population.design[order], axis=0)[tied].any()


def _weights(n_people: int, unit: int, at_most: int) -> Floats:
    """Weights for a scale model of a study: fewer whole units, and then the same remainder."""
    units, remainder = divmod(n_people, unit)
    kept = min(units, max(at_most // unit, 1))
    return np.append(np.full(kept * unit, units / max(kept, 1)), np.ones(remainder))


def _draw(n_sample: int, count: int, size: int, rng: np.random.Generator) -> Ints:
    """Rows for the studies, using everyone in the sample as evenly as can be."""
    copies = np.tile(np.arange(n_sample), (-(-count * size // n_sample), 1))
    return np.asarray(rng.permuted(copies, axis=1).ravel()[: count * size])


def _standard_error(values: Floats) -> float:
    if np.ptp(values) <= 1e-9 * np.abs(values).max():
        return 0.0
    return float(values.std(ddof=1) / np.sqrt(len(values)))


def _ratio(top: Floats, bottom: Floats) -> tuple[float, float]:
    ratio = float(top.sum() / bottom.sum())
    return ratio, _standard_error(ratio + (top - ratio * bottom) / bottom.mean())


def _variances(matrices: Floats, population: AssumedPopulation) -> Figures:
    """By the delta method; so is each one's error, from the spread between the studies."""
    mean = matrices.mean(axis=0)
    scale = np.sqrt(np.maximum(np.diag(mean), np.finfo(float).tiny))
    scaled = mean / scale / scale[:, None]
    if np.linalg.eigvalsh(scaled)[0] < _SINGULAR:
        return dict.fromkeys(population.estimates, (np.inf, 0.0))
    directions = np.linalg.solve(scaled, (population.gradients / scale).T).T / scale
    by_study = np.einsum("ei,sij,ej->es", directions, matrices, directions)
    return {
        name: (float(values.mean()), _standard_error(values))
        for name, values in zip(population.estimates, by_study, strict=True)
    }


def _widened(
    variances: Figures,
    scenario: Scenario,
    studies: SampledStudies,
    n_people: int,
    rng: np.random.Generator,
) -> Figures:
    """The variances where the assay's accuracy comes from validation counts."""
    tests, gradients = studies.simulated_tests(rng), scenario.population.gradients
    factors, errors = variance_inflation(tests, studies.people, gradients, n_people / len(tests))
    widened = {}
    for name, factor, factor_error in zip(variances, factors, errors, strict=True):
        variance, error = variances[name]
        if np.isfinite(variance):
            widened[name] = variance * factor, np.hypot(error * factor, variance * factor_error)
    return variances | widened


def _rarer_results(studies: SampledStudies, expected: Expectations) -> float:
    protocol = studies.assay.protocol
    if protocol.tests_individuals:
        return float(studies.totals(expected.risk).mean())
    (pools,) = protocol.layers(studies.arrangement)
    log_clear = studies.people.link.log_complement(studies.people.score[studies.arrangement.rows])
    clear = np.exp(pools.total(log_clear))[pools.of_row]
    return float(min(studies.totals(expected.tests * part).mean() for part in (clear, 1 - clear)))
