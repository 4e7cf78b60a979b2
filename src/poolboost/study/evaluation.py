"""What one design would cost, and how precise its estimates would be."""

from dataclasses import dataclass

import numpy as np

from poolboost.arrays import Floats, Ints
from poolboost.study.accuracy import Assay, Rate
from poolboost.study.arrangement import Arrangement
from poolboost.study.characteristics import Expectations, expectations
from poolboost.study.grouping import SORTED_GROUPINGS, arrange
from poolboost.study.information import has_closed_form, information
from poolboost.study.population import Population
from poolboost.study.protocols import Protocol

FEWEST_RESULTS = 5
_FEWEST_STUDIES = 20
_SINGULAR = 1e-12


@dataclass(frozen=True)
class Scenario:
    """What every design of a comparison shares. The budget applies unless people is set.

    A fixed number of tests is a budget in which a test costs 1 and a specimen nothing.
    """

    population: Population
    sensitivity: Rate
    specificity: Rate
    by: Floats | None
    batch: int | None
    people: int | None
    budget: float
    specimen_cost: float
    test_cost: float
    simulated: int
    seed: int

    @property
    def sort_key(self) -> Floats:
        """What the alike and different groupings sort on."""
        return self.population.score if self.by is None else self.by


@dataclass(frozen=True)
class DesignFigures:
    """One design's figures. Each comes as (value, Monte Carlo error), the error 0 if exact."""

    protocol: Protocol
    grouping: str
    people: int
    method: str
    characteristics: dict[str, tuple[float, float]]
    variances: dict[str, tuple[float, float]]
    is_sparse: bool
    """Whether too few positives, or negative pools, are expected for large-sample theory."""


@dataclass(frozen=True)
class _SampledStudies:
    """Equal studies, one after another in bench order. A specimen stands for ``weights`` people."""

    people: Population
    arrangement: Arrangement
    weights: Floats
    count: int

    def totals(self, values: Floats) -> Floats:
        return np.asarray((values * self.weights).reshape(self.count, -1).sum(axis=1))


def evaluate_design(scenario: Scenario, design: tuple[Protocol, str]) -> DesignFigures | None:
    """Work out one design, or None if the limit does not pay for one of its blocks."""
    protocol, grouping = design
    assay = Assay(protocol, scenario.sensitivity, scenario.specificity)
    n_people = scenario.people or _affordable(scenario, assay, grouping)
    if n_people < min(protocol.block_size, scenario.batch or protocol.block_size):
        return None
    # All designs start from one seed, so that the luck of the draw mostly cancels between them.
    rng = np.random.default_rng(scenario.seed)
    closed = has_closed_form(protocol, scenario.population)
    studies = _studies(scenario, protocol, grouping, n_people, rng, closed)
    expected = expectations(studies.people.risk, studies.arrangement, assay)
    matrices = information(
        studies.people, studies.arrangement, studies.weights, assay, studies.count, rng
    )
    averaged = "exact" if studies.count == 1 else "averaged"
    return DesignFigures(
        protocol,
        grouping,
        n_people,
        averaged if closed else "simulated",
        {
            name: _ratio(studies.totals(top), studies.totals(bottom))
            for name, (top, bottom) in expected.ratios().items()
        },
        _variances(matrices, scenario.population),
        _rarer_results(studies, expected, protocol) < FEWEST_RESULTS,
    )


def _affordable(scenario: Scenario, assay: Assay, grouping: str) -> int:
    """The most people, in whole blocks, whose expected cost is within the budget."""
    protocol, tests_per_person = assay.protocol, 1.0
    unit = min(protocol.block_size, scenario.batch or protocol.block_size)

    def within_budget() -> int:
        each = scenario.specimen_cost + scenario.test_cost * tests_per_person
        return int(scenario.budget / each / unit + 1e-9) * unit

    # Pooling alike saves more in a larger study, so the cost is worked out again at that size.
    for _ in range(2):
        rng = np.random.default_rng(scenario.seed)
        studies = _studies(scenario, protocol, grouping, max(within_budget(), unit), rng, True)
        expected = expectations(studies.people.risk, studies.arrangement, assay)
        tests_per_person = float(np.average(expected.tests, weights=studies.weights))
    return within_budget()


def _studies(
    scenario: Scenario,
    protocol: Protocol,
    grouping: str,
    n_people: int,
    rng: np.random.Generator,
    closed_form: bool,
) -> _SampledStudies:
    population, n_sample = scenario.population, len(scenario.population.score)
    unit = scenario.batch or protocol.block_size
    if protocol.block_size == 1 and closed_form:
        rows, weights, count = np.arange(n_sample), np.full(n_sample, n_people / n_sample), 1
    elif closed_form and population.is_uniform:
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
    arrangement = arrange(
        len(rows), protocol.block_size, grouping, scenario.sort_key[rows], batches, rng
    )
    return _SampledStudies(population.take(rows), arrangement, np.tile(weights, count), count)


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


def _variances(matrices: Floats, population: Population) -> dict[str, tuple[float, float]]:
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


def _rarer_results(studies: _SampledStudies, expected: Expectations, protocol: Protocol) -> float:
    if protocol.tests_individuals:
        return float(studies.totals(expected.risk).mean())
    (pools,) = protocol.layers(studies.arrangement)
    log_clear = studies.people.link.log_complement(studies.people.score[studies.arrangement.rows])
    clear = np.exp(pools.total(log_clear))[pools.pool]
    return float(min(studies.totals(expected.tests * part).mean() for part in (clear, 1 - clear)))
