"""Compare designs before there are data, and recommend one."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from poolboost import parallel
from poolboost.arguments import whole_number
from poolboost.errors import InputError
from poolboost.study.accuracy import Assay, Rate, largest_known_size
from poolboost.study.candidates import candidates
from poolboost.study.evaluation import DesignFigures, Scenario, evaluate_design
from poolboost.study.grouping import Grouping, Seed, generator, in_one_order, named_column, sort_key
from poolboost.study.population import INTERCEPT, Population, assumed_population
from poolboost.study.protocols import Individual, Protocol
from poolboost.study.recommendation import Criteria

MAX_PEOPLE = 10**10
MAX_SIMULATED = 5_000_000
MAX_BATCH = 100_000


@dataclass(frozen=True)
class Plan:
    """A comparison of designs.

    Attributes
    ----------
    designs : DataFrame
        A row for each protocol and grouping: ``people``, expected ``tests`` (and ``cost``),
        ``tests_per_person``, the procedure's ``sensitivity``, ``specificity``, ``ppv`` and ``npv``,
        and the lowest relative ``efficiency`` among the targets. Columns ending ``_mc_error`` are
        Monte Carlo errors. ``method`` is exact, averaged (closed forms, over random pools) or
        simulated. ``sparse`` marks designs too small for large-sample standard errors, and
        ``rank`` is 1 for the recommended design.
    estimates : DataFrame
        A row for each design and estimate: its assumed ``value``, ``std_error`` and ``efficiency``,
        the variance under individual testing within the same limit divided by the design's.
    recommended : Series
        The recommended row of ``designs``.
    reason : str
        Why.
    limit, goal, targets, notes
        What was held fixed, what was sought, the estimates that counted, and any cautions.
    """

    designs: pd.DataFrame
    estimates: pd.DataFrame
    recommended: "pd.Series[Any]"
    reason: str
    limit: str
    goal: str
    targets: list[str]
    notes: list[str]

    @property
    def name(self) -> str:
        """The recommended design in words."""
        protocol, grouping = self.recommended[["protocol", "grouping"]]
        return str(protocol) if grouping == "any" else f"{protocol}, grouping {grouping}"

    def shortlist(self) -> pd.DataFrame:
        """The best design of each family and grouping, in order of rank."""
        return self.designs.sort_values("rank").drop_duplicates(["family", "grouping"])

    def __str__(self) -> str:
        return "\n".join([f"Recommended for {self.limit}: {self.name}.", self.reason, *self.notes])


def plan(
    prevalence: float | None = None,
    *,
    X: Any = None,
    model: Any = None,
    risk: Any = None,
    sensitivity: Rate,
    specificity: Rate,
    people: int | None = None,
    tests: int | None = None,
    budget: float | None = None,
    specimen_cost: float | None = None,
    test_cost: float | None = None,
    protocols: Iterable[Protocol | str] | Protocol | str | None = None,
    sizes: Iterable[int] | None = None,
    groupings: Iterable[Grouping] | Grouping = ("alike", "random"),
    by: Any = None,
    batch: int | None = None,
    goal: Literal["estimate", "diagnose"] = "estimate",
    target: str | None = None,
    min_efficiency: float = 0.8,
    min_sensitivity: float = 0.0,
    simulated: int = 50_000,
    random_state: Seed = 0,
    n_jobs: int | None = None,
) -> Plan:
    """Compare protocols, pool sizes and groupings with individual testing, and recommend one.

    Parameters
    ----------
    prevalence, X, model, risk
        What is assumed true: a ``prevalence``; or a covariate sample ``X`` with a ``model`` (a
        fitted PoolGLM or PoolBoost, or logistic coefficients such as ``{"Intercept": -2, "age":
        -0.02}``); or each sampled person's ``risk``. Where there are no coefficients, the
        estimates are the prevalence and ``risk_slope``, the slope on the assumed log-odds.
    sensitivity, specificity
        As in :func:`poolboost.simulate`, but not as a list, since protocols differ in their
        stages. Give them by pool size if pooling dilutes.
    people, tests, budget
        The limit, one of these. Tests and budget limit the expected spending. A budget needs
        ``specimen_cost`` and ``test_cost``. The default is the size of the sample, if any.
    protocols : list, optional
        Protocols, or the families "master", "dorfman", "hierarchy", "halving", "array" and
        "array+master", which take each of ``sizes`` (for arrays, the side). By default
        they go up to 20, or as far towards 100 as the accuracy is stated by size.
    groupings, by, batch
        The groupings to compare; what they sort on, a column of ``X`` or an array (by default
        the risk); and the number of specimens that arrive together, if they cannot wait.
    goal : {"estimate", "diagnose"}
        To estimate: the most precise design within the tests or budget, or for fixed people the
        cheapest that keeps ``min_efficiency``. To diagnose: the fewest tests per person among
        protocols that end in individual tests.
    target : str, optional
        The estimate whose precision counts. By default, whichever but the intercept fares worst.
    min_sensitivity : float
        Recommend no procedure that finds a smaller share of the positive people.
    simulated : int
        People simulated for each design without a closed form. Four times as many halve the error.

    Returns
    -------
    Plan

    Examples
    --------
    >>> import poolboost as pb
    >>> plan = pb.plan(0.05, sensitivity=0.95, specificity=0.98, people=2000,
    ...                protocols=["dorfman"], goal="diagnose")
    >>> plan.name, round(float(plan.recommended["tests"]))
    ('dorfman:5', 861)
    """
    risk, by = in_one_order(X, risk=risk, by=named_column(X, by))
    population = assumed_population(prevalence, X, model, risk)
    if not 1e-12 < population.risk.mean() < 1 - 1e-12:
        raise InputError("The assumed risks are all near 0 or 1. Check their scale and units.")
    n_sample = len(population.score)
    if people is None and tests is None and budget is None and prevalence is None:
        people = n_sample
    limit, spending = _limit(people, tests, budget, specimen_cost, test_cost)
    scenario = Scenario(
        population,
        sensitivity,
        specificity,
        by=None if by is None else sort_key(by, n_sample),
        batch=None if batch is None else whole_number("The batch size", batch, 2, MAX_BATCH),
        simulated=whole_number("The number simulated", simulated, 1000, MAX_SIMULATED),
        seed=int(generator(random_state).integers(2**63)),
        **spending,
    )
    criteria = Criteria(
        goal,
        _targets(target, population),
        min_efficiency,
        min_sensitivity,
        fixed_people=people is not None,
    )
    largest_known = min(largest_known_size(sensitivity), largest_known_size(specificity))
    designs = _designs(scenario, candidates(protocols, sizes, largest_known), groupings)
    reference = _individual_testing(scenario)
    others = parallel.run(
        partial(evaluate_design, scenario), designs, n_jobs=n_jobs, label="Designs"
    )
    evaluated = [reference, *filter(None, others)]
    table, estimates = _tables(evaluated, population, criteria.targets)
    if test_cost is not None:
        cost = table["people"] * (specimen_cost or 0) + table["tests"] * test_cost
        table.insert(4, "cost", cost)
    table["rank"] = criteria.ranks(table)
    best = int(table["rank"].argmin())
    reason, notes = criteria.reason(table, best), criteria.cautions(table, best)
    if None in others:
        notes.append(f"Designs left out, as {limit} would not fill one: {others.count(None)}.")
    if largest_known == np.inf and evaluated[best].protocol.largest_pool > 1:
        notes.append(
            f"This assumes no further dilution in pools of {evaluated[best].protocol.largest_pool}"
            ". If sensitivity falls with pool size, give it by size."
        )
    return Plan(table, estimates, table.iloc[best], reason, limit, goal, criteria.targets, notes)


def _limit(
    people: Any, tests: Any, budget: Any, specimen_cost: Any, test_cost: Any
) -> tuple[str, dict[str, Any]]:
    if sum(limit is not None for limit in (people, tests, budget)) != 1:
        raise InputError("Give exactly one limit: `people=`, `tests=` or `budget=`.")
    amounts = {"budget": budget, "specimen cost": specimen_cost, "test cost": test_cost}
    for name, amount in amounts.items():
        if amount is not None and not (isinstance(amount, Real) and 0 <= float(amount) < np.inf):
            raise InputError(f"The {name} must be a number from 0 up, not {amount!r}.")
    priced = any(amount is not None for amount in amounts.values())
    if priced and (specimen_cost is None or not test_cost):
        raise InputError(
            "Give the cost of a specimen (`specimen_cost=`, 0 if free) and of a test "
            "(`test_cost=`, above 0)."
        )
    free = {"people": None, "budget": np.inf, "specimen_cost": 0.0, "test_cost": 1.0}
    if people is not None:
        people = whole_number("The number of people", people, 1, MAX_PEOPLE)
        return f"{people:,} people", free | {"people": people}
    if tests is not None:
        tests = whole_number("The number of tests", tests, 1, MAX_PEOPLE)
        return f"{tests:,} tests", free | {"budget": tests}
    if budget > MAX_PEOPLE * (specimen_cost + test_cost):
        raise InputError(f"The budget pays for over {MAX_PEOPLE:,} people. Check the costs.")
    costs = {"budget": budget, "specimen_cost": specimen_cost, "test_cost": test_cost}
    return f"a budget of {budget:,.10g}", free | costs


def _targets(target: str | None, population: Population) -> list[str]:
    if target is None:
        return [name for name in population.estimates if name != INTERCEPT]
    if target not in population.estimates:
        raise InputError(f"The target {target!r} is not among {list(population.estimates)}.")
    return [target]


def _designs(
    scenario: Scenario, protocols: list[Protocol], groupings: Iterable[str] | str
) -> list[tuple[Protocol, str]]:
    groupings = list(dict.fromkeys([groupings] if isinstance(groupings, str) else groupings))
    if not groupings or not set(groupings) <= {"alike", "random", "different"}:
        raise InputError(f"Compare the groupings alike, random or different, not {groupings}.")
    designs = []
    for protocol in protocols:
        # Fail now, not after the designs before it have been worked out.
        assay = Assay(protocol, scenario.sensitivity, scenario.specificity)
        assay.at(1, np.array([protocol.largest_pool]))
        if protocol != Individual():
            matters = protocol.block_size > 1 and not scenario.population.is_uniform
            designs += [(protocol, grouping) for grouping in (groupings if matters else ["random"])]
    return designs


def _individual_testing(scenario: Scenario) -> DesignFigures:
    reference = evaluate_design(scenario, (Individual(), "random"))
    if reference is None:
        raise InputError("The budget does not pay for a single specimen and its test.")
    if not np.isfinite(list(reference.variances.values())).all():
        raise InputError(
            "Even individual tests of this sample could not estimate the model: a covariate is "
            "constant or repeats others, a level is missing, or the risks are all near 0 or 1."
        )
    return reference


def _tables(
    evaluated: list[DesignFigures], population: Population, targets: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    designs, estimates = [], []
    for found in evaluated:
        matters = found.protocol.block_size > 1 and not population.is_uniform
        name = {"protocol": str(found.protocol), "grouping": found.grouping if matters else "any"}
        precision: dict[str, dict[str, float]] = {}
        for estimate, (variance, error) in found.variances.items():
            efficiency = evaluated[0].variances[estimate][0] / variance
            precision[estimate] = {
                "value": population.estimates[estimate],
                "std_error": variance**0.5,
                "std_error_mc_error": error / variance**0.5 / 2,
                "efficiency": efficiency,
                "efficiency_mc_error": efficiency * error / variance,
            }
        estimates += [name | {"estimate": key} | row for key, row in precision.items()]
        worst = min((precision[target] for target in targets), key=lambda row: row["efficiency"])
        figures = found.characteristics | {
            "efficiency": (worst["efficiency"], worst["efficiency_mc_error"])
        }
        designs.append(
            name
            | {"people": found.people, "tests": found.people * figures["tests_per_person"][0]}
            | {key: value for key, (value, _) in figures.items()}
            | {f"{key}_mc_error": error for key, (_, error) in figures.items()}
            | {"method": found.method, "sparse": found.is_sparse}
            | {"family": re.sub(r":[^+]*", "", name["protocol"])}
            | {"pool_size": found.protocol.largest_pool}
            | {"diagnoses": found.protocol.tests_individuals}
        )
    return pd.DataFrame(designs), pd.DataFrame(estimates)
