"""Compare designs before there are data, and recommend one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from poolboost import parallel
from poolboost.arguments import Seed, check_choice, generator, number, whole_number
from poolboost.assay.grammar import Rate
from poolboost.data.covariates import INTERCEPT
from poolboost.errors import InputError
from poolboost.study.accuracy import Assay
from poolboost.study.evaluation import DesignFigures, Scenario, evaluate_design, evaluate_multiplex
from poolboost.study.grouping import column_or_values, in_one_order, sort_key
from poolboost.study.multiplex import Infections, accuracy_for
from poolboost.study.notation import FAMILIES, candidates
from poolboost.study.population import PREVALENCE, assumed_population
from poolboost.study.protocols import Individual, Protocol
from poolboost.study.recommendation import Recommendation, plan_tables
from poolboost.study.sample_size import sample_size
from poolboost.study.spending import Prices, SpendingLimit
from poolboost.study.survey_goals import survey_goal
from poolboost.text import counted

COMPARING_GOALS = ("estimate", "diagnose")
SURVEY_GOALS = ("detect", "precision", "threshold")
MAX_SIMULATED = 5_000_000
MAX_BATCH = 100_000
_GOALS_OF = {
    **dict.fromkeys(["groupings", "min_efficiency", "simulated"], COMPARING_GOALS),
    **dict.fromkeys(["people", "tests", "budget", "by", "batch"], COMPARING_GOALS),
    **dict.fromkeys(["target", "min_sensitivity", "coinfection"], COMPARING_GOALS),
    **dict.fromkeys(["icc", "pools_per_site", "site_cost", "confidence"], SURVEY_GOALS),
    **dict.fromkeys(["threshold", "power"], ("threshold",)),
    "margin": ("precision",),
}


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
        ``rank`` is 1 for the recommended design. ``saved_per_1000`` are tests and
        ``missed_per_1000`` infections, per 1,000 specimens.
    estimates : DataFrame
        A row for each design and estimate: its assumed ``value``, ``std_error`` and ``efficiency``,
        the variance under individual testing within the same limit divided by the design's.
    recommended : Series
        The recommended row of ``designs``.
    reason : str
        Why.
    needed : dict or None
        For a survey: its ``pools``, ``pool_size``, ``specimens``, any ``sites`` and ``cost``, and
        what they achieve. ``designs`` then has the large-sample answer for each pool size.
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
    needed: dict[str, Any] | None = None

    @property
    def name(self) -> str:
        """The recommended design in words."""
        protocol, grouping = self.recommended[["protocol", "grouping"]]
        return str(protocol) if grouping == "any" else f"{protocol}, grouping {grouping}"

    def shortlist(self) -> pd.DataFrame:
        """The best design of each family and grouping, in order of rank."""
        return self.designs.sort_values("rank").drop_duplicates(["family", "grouping"])

    def __str__(self) -> str:
        answer = f"Recommended for {self.limit}: {self.name}."
        if self.needed:
            answer = f"Needed for {self.limit}: {_amount(self.needed)}."
        return "\n".join([answer, self.reason, *self.notes])


def plan(
    prevalence: float | Mapping[str, float] | None = None,
    *,
    X: Any = None,
    model: Any = None,
    risk: Any = None,
    sensitivity: Rate,
    specificity: Rate,
    dilution: Any = None,
    coinfection: float | None = None,
    people: int | None = None,
    tests: int | None = None,
    budget: float | None = None,
    specimen_cost: float | None = None,
    test_cost: float | None = None,
    site_cost: float | None = None,
    protocols: Iterable[Protocol | str] | Protocol | str | None = None,
    sizes: Iterable[int] | None = None,
    groupings: Iterable[str] | str = ("alike", "random"),
    by: Any = None,
    batch: int | None = None,
    goal: str = "estimate",
    target: str | None = None,
    min_efficiency: float = 0.8,
    min_sensitivity: float | None = None,
    margin: float | None = None,
    threshold: float | None = None,
    confidence: float | None = None,
    power: float | None = None,
    icc: float | None = None,
    pools_per_site: int | None = None,
    simulated: int = 50_000,
    random_state: Seed = 0,
    n_jobs: int | None = None,
) -> Plan:
    """Recommend a protocol, pool size and grouping, or say how many pools a survey needs.

    Parameters
    ----------
    prevalence, X, model, risk
        What is assumed true: a ``prevalence``; or a covariate sample ``X`` with a ``model`` (a
        fitted PoolGLM or PoolBoost, or logistic coefficients such as ``{"Intercept": -2, "age":
        -0.02}``); or each sampled specimen's ``risk``. Where there are no coefficients, the
        estimates are the prevalence and ``risk_slope``, the slope on the assumed log-odds.
    coinfection : float, optional
        With two pathogens on one assay, as in ``prevalence={"CT": 0.06, "NG": 0.02}``, the chance
        of having both. By default infections are independent.
    sensitivity, specificity, dilution
        As in :func:`poolboost.simulate`, but not as a list, since protocols differ in their
        stages. They may be dicts by pathogen.
    people, tests, budget
        The limit, one of these. Tests and budget limit the expected spending. A budget needs
        ``specimen_cost`` and ``test_cost``. The default is the size of the sample, if any.
    protocols : list, optional
        Protocols, or the families "master", "dorfman", "hierarchy", "halving", "array",
        "array+master" and "informative", which take each of ``sizes`` (for arrays, the side). By
        default they go up to 20, or as far towards 100 as the accuracy is stated by size.
    groupings, by, batch
        The groupings to compare; what they sort on, a column of ``X`` or an array (by default
        the risk); and the number of specimens that arrive together, if they cannot wait.
    goal : {"estimate", "diagnose", "detect", "precision", "threshold"}
        To estimate: the most precise design within the tests or budget, or for fixed ``people`` the
        cheapest that keeps ``min_efficiency``. To diagnose: the fewest tests per specimen among
        protocols that end in individual tests. The others size a survey of pools tested once: to
        find a positive pool with the chance ``confidence`` (0.95); to have an interval that reaches
        ``margin`` to each side; or to show, with ``power`` (0.8), on which side of a ``threshold``
        the prevalence lies.
    icc, pools_per_site, site_cost
        For a survey of sites: the correlation of two specimens from one site, the pools taken
        at each, and the cost of a visit.
    target : str, optional
        The estimate whose precision counts. By default, whichever but the intercept fares worst.
    min_sensitivity : float, optional
        Recommend no procedure that finds a smaller share of the positives. By default, one
        that gives diagnoses must find 90% of what individual testing finds.
    simulated : int
        Specimens for each design without a closed form. Four times as many halve the error.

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
    >>> pb.plan(0.001, sensitivity=1, specificity=1, goal="detect", sizes=[50]).needed["pools"]
    60
    """
    groupings = _groupings(groupings)
    _check_settings(goal, locals())
    risk, by = in_one_order(X, risk=risk, by=column_or_values(X, by))
    prices = Prices.given(specimen_cost, test_cost, site_cost, needed=budget is not None)
    seed = int(generator(random_state).integers(2**63))
    infections = None
    prevalences: list[Any] = [prevalence]
    rates = [(sensitivity, specificity, dilution)]
    if isinstance(prevalence, Mapping) or coinfection is not None:
        infections = Infections.of(prevalence, coinfection)
        prevalences, names = list(infections.prevalences), infections.names
        rates = [accuracy_for(name, names, *rates[0]) for name in names]
    assays = [partial(Assay, sensitivity=a, specificity=b, dilution=c) for a, b, c in rates]
    largest_known = min(assay_of(Individual()).largest_known_size for assay_of in assays)

    def finished(designs: pd.DataFrame, estimates: pd.DataFrame, **findings: Any) -> Plan:
        best = designs.iloc[int(designs["rank"].argmin())]
        if best["pool_size"] > 1 and largest_known == np.inf and dilution is None:
            findings["notes"].append(
                f"This assumes no further dilution in pools of {best['pool_size']}. If sensitivity "
                "falls with pool size, give it by size or give `dilution=`."
            )
        return Plan(designs, estimates, best, goal=goal, **findings)

    if goal in SURVEY_GOALS:
        if infections is not None:
            raise InputError("Size a survey for one pathogen at a time: usually the rarest.")
        if prevalence is None or model is not None or risk is not None:
            prevalences = [assumed_population(prevalence, X, model, risk).estimates[PREVALENCE]]
        sought = survey_goal(goal, prevalences[0], margin, threshold, confidence, power)
        pools = candidates(protocols or "master", sizes, largest_known, survey=True)
        by_size, findings = sample_size(
            sought, [*map(assays[0], pools)], icc, pools_per_site, seed, prices
        )
        none = pd.DataFrame(columns=["protocol", "grouping", "estimate"])
        return finished(by_size, none, limit=str(sought), targets=[PREVALENCE], **findings)

    populations = [assumed_population(one, X, model, risk) for one in prevalences]
    population, n_sample = populations[0], len(populations[0].score)
    if not all(1e-12 < one.risk.mean() < 1 - 1e-12 for one in populations):
        raise InputError("The assumed risks are all near 0 or 1. Check their scale and units.")
    if people is None and tests is None and budget is None and prevalence is None:
        people = n_sample
    limit = SpendingLimit.given(people, tests, budget, prices)
    by = None if by is None else sort_key(by, n_sample)
    batch = None if batch is None else whole_number("The batch size", batch, 2, MAX_BATCH)
    simulated = whole_number("The number simulated", simulated, 1000, MAX_SIMULATED)
    scenarios = [
        Scenario(one, assay_of, limit, by, batch, simulated, seed)
        for one, assay_of in zip(populations, assays, strict=True)
    ]
    evaluate, values = partial(evaluate_design, scenarios[0]), population.estimates
    if infections is not None:
        evaluate = partial(evaluate_multiplex, infections, scenarios)
        values = {f"{PREVALENCE}_{n}": p for n, p in zip(names, prevalences, strict=True)}
    targets = [name for name in values if name != INTERCEPT] if target is None else [target]
    if not set(targets) <= set(values):
        raise InputError(f"The target {target!r} is not among {list(values)}.")
    if protocols is None:
        protocols = [
            *FAMILIES,
            *["informative"] * (goal == "diagnose" and not population.is_uniform),
        ]
    designs = _designs(
        scenarios, candidates(protocols, sizes, largest_known, survey=False), groupings
    )
    reference = _individual_testing(evaluate)
    others = parallel.run(evaluate, designs, n_jobs=n_jobs, label="Designs")
    infected = sum(one.risk.mean() for one in populations)
    table, estimates = plan_tables([reference, *filter(None, others)], values, targets, infected)
    if prices is not None:
        table.insert(4, "cost", prices.of(table["people"], table["tests"]))
    advice = Recommendation(
        table, goal, targets, min_efficiency, min_sensitivity, people is not None
    )
    table["rank"], notes = advice.ranks, advice.cautions()
    if None in others:
        notes.append(f"Designs left out, as {limit.text} would not fill one: {others.count(None)}.")
    return finished(
        table, estimates, reason=advice.reason(), limit=limit.text, targets=targets, notes=notes
    )


def _groupings(given: Iterable[str] | str) -> tuple[str, ...]:
    names = tuple(dict.fromkeys([given] if isinstance(given, str) else given))
    if not names or not set(names) <= {"alike", "random", "different"}:
        raise InputError(f"Compare the groupings alike, random or different, not {list(names)}.")
    return names


def _check_settings(goal: str, given: Mapping[str, Any]) -> None:
    check_choice("`goal=`", goal, COMPARING_GOALS + SURVEY_GOALS)
    defaults = plan.__kwdefaults__ or {}
    for name, goals in _GOALS_OF.items():
        is_default = defaults[name] is not None and given[name] == defaults[name]
        if given[name] is not None and not is_default and goal not in goals:
            choices = " or ".join(f"`goal={one!r}`" for one in goals)
            raise InputError(f"`{name}=` does not apply to `goal={goal!r}`, only to {choices}.")
    if given["site_cost"] is not None and given["pools_per_site"] is None:
        raise InputError("`site_cost=` needs `icc=` and `pools_per_site=`.")
    for name in ("min_efficiency", "min_sensitivity"):
        number(f"`{name}=`", given[name] or 0, at_least=0, at_most=1)


def _amount(needed: Mapping[str, Any]) -> str:
    """``76 pools of 25 (1,900 specimens) from 19 sites``."""
    text = f"{counted(needed['pools'], 'pool')} of {needed['pool_size']}"
    text += f" ({counted(needed['specimens'], 'specimen')})"
    if "sites" in needed:
        text += f" from {counted(needed['sites'], 'site')}"
    return text + (f", costing {needed['cost']:,.10g}" if "cost" in needed else "")


def _designs(
    scenarios: Sequence[Scenario], protocols: list[Protocol], groupings: Sequence[str]
) -> list[tuple[Protocol, str]]:
    designs = []
    for named in protocols:
        assay = scenarios[0].assay_of(named)
        protocol = assay.protocol
        # Fail now, not after the designs before it have been worked out.
        assay.at(1, np.array([protocol.largest_pool]))
        if protocol.needs_risks:
            if len(scenarios) > 1:
                raise InputError("Informative pools are sized for the risk of one pathogen.")
            designs.append((protocol, "alike"))
        elif protocol != Individual():
            matters = protocol.block_size > 1 and not scenarios[0].population.is_uniform
            designs += [(protocol, grouping) for grouping in (groupings if matters else ["random"])]
    return list(dict.fromkeys(designs))


def _individual_testing(
    evaluate: Callable[[tuple[Protocol, str]], DesignFigures | None],
) -> DesignFigures:
    reference = evaluate((Individual(), "random"))
    if reference is None:
        raise InputError("The budget does not pay for a single specimen and its test.")
    if not np.isfinite(list(reference.variances.values())).all():
        raise InputError(
            "Even individual tests of this sample could not estimate the model: a covariate is "
            "constant or repeats others, a level is missing, or the risks are all near 0 or 1."
        )
    return reference
