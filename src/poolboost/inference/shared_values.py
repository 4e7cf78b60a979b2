"""Find clusters that the user did not name, from covariates that many rows share.

A covariate measured once per trap has as many independent values as there are traps. If traps
differ for any other reason, errors that take every pool as independent are far too small.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse, special

from poolboost.arrays import Floats, Ints
from poolboost.data.codes import indicator_matrix, is_within, joint_codes
from poolboost.data.pooled_tests import PooledTests
from poolboost.feedback import progress
from poolboost.inference.covariate_groups import (
    FEWEST_STEPS,
    CodedCovariate,
    SharedValues,
    coded_covariates,
    groupings_in,
    smooth_design,
)
from poolboost.inference.objective import complete_information, ridge_coefficients
from poolboost.inference.one_parameter import best_constant
from poolboost.inference.sites.fit import SiteFit
from poolboost.inference.sites.groupings import POOLS, Grouping, unnamed_grouping, whole_subgroups
from poolboost.likelihood.links import LOGIT, Link
from poolboost.text import quoted, quoted_list

# Places usually do differ, and a miss costs false discoveries. Ages and days usually do not.
_LEVEL_FOR_SITES, _LEVEL_FOR_STEPS = 0.05, 0.001
# With very many rows the least misfit is significant. Below this, a 5% test rejects under 10%.
_LEAST_DISPERSION = 1.35
_MOST_SITES = 1_000
_WORTH_REFITTING = 0.5
_PRIOR_PRECISION = 0.02
_INFLUENTIAL_UNITS = 10_000


@dataclass(frozen=True)
class FoundClusters:
    """The tests with their clusters, the covariates that gave them, and a sentence for the user.

    A model with site effects has no robust errors, so there the clusters come as ``groupings``.
    """

    tests: PooledTests
    names: list[str]
    note: str
    groupings: tuple[Grouping, ...] = ()


def with_found_clusters(
    X: pd.DataFrame,
    tests: PooledTests,
    score: Floats | None = None,
    link: Link = LOGIT,
    *,
    known: Collection[str] | None = None,
) -> FoundClusters | None:
    """Cluster by shared values of ``X``, if results vary between them more than they should.

    They are judged against a smooth additive model, on top of any ``score``. That should come from
    a model with few parameters: a flexible one has already absorbed the clusters' differences.
    None if there are no such groups, or if the tests state their clusters or their independence.
    The ``known`` names of an earlier search give the same clusters again, without testing.
    """
    if tests.clusters is not None or tests.independent or tests.results_agree or not X.shape[1]:
        return None
    rows = np.flatnonzero(tests.tested)
    covariates = coded_covariates(X if len(rows) == len(X) else X.iloc[rows])
    if not (candidates := groupings_in(covariates, tests.repeats[rows])):
        return None
    if known is not None:
        named = [each for each in candidates if set(each.names) <= set(known)]
        # A coarser grouping's names are among a finer one's; found alone, it leaves those out.
        named = [one for one in named if not any(set(one.names) < set(o.names) for o in named)]
        return _clustered(tests, named) if named else None
    used = (tests if len(rows) == tests.n_rows else tests[rows]).with_provisional_accuracy()
    start = np.full(len(rows), best_constant(used, link)) if score is None else score[rows]
    found: list[SharedValues] = []
    with progress("Looking for clusters", len(candidates)) as advance:
        for candidate in candidates:
            # Differences between traps must not count again as differences between their villages.
            finer = [each for each in found if is_within(each.codes, candidate.codes)]
            covered = any(is_within(candidate.codes, each.codes) for each in found)
            units = finer[0].codes if finer else None
            if not covered and _varies(used, covariates, candidate, candidates, start, link, units):
                found = [
                    *(each for each in found if not is_within(each.codes, candidate.codes)),
                    candidate,
                ]
            advance()
    return _clustered(tests, found) if found else None


def further_sites(X: pd.DataFrame, fit: SiteFit) -> FoundClusters | None:
    """The groups with shared values of ``X`` whose results vary more than the sites explain.

    Those that look like places get effects. Steps, such as weeks, are only pointed out, since
    their effects would take over part of the curve that the user asked for. Sites that change with
    a covariate of few values get an effect at each.
    """
    if fit.tests.independent or not X.shape[1]:
        return None
    tests, covariates = fit.tests.with_provisional_accuracy(), coded_covariates(X)
    candidates = groupings_in(covariates, tests.repeats)
    sites, found = [each.codes for each in fit.groupings], []
    for candidate in candidates:
        if any(_nearly_same(candidate.codes, each) for each in sites):
            continue
        # The effects of traps would hide the differences between their villages.
        finer = [each for each in sites if is_within(each, candidate.codes)]
        score = fit.plain.score if finer else fit.score + fit.posterior.mode.shift
        units = min(finer, key=np.max, default=None)
        if _varies(tests, covariates, candidate, candidates, score, fit.link, units):
            found.append(candidate)
            sites.append(candidate.codes)
    places, notes = [each for each in found if each.sites], []
    for some, remedy in (
        (places, "Those groups therefore have effects too. `cluster='none'` turns this off."),
        ([each for each in found if not each.sites], "To allow for that, add them to `random=`."),
    ):
        if some:
            notes.append(
                f"Results vary beyond the site effects between {_described(some)}. {remedy}"
            )
    groupings = [unnamed_grouping(f"({', '.join(each.names)})", each.codes) for each in places]
    few = (each for each in covariates if len(each.values) < FEWEST_STEPS and not places)
    changing = (changing_sites(fit, each.codes, each.name, _LEVEL_FOR_STEPS) for each in few)
    if first := next(filter(None, changing), None):
        groupings += first[1].groupings
        notes.append(first[1].note)
    if not notes:
        return None
    return FoundClusters(fit.tests, _names(places), " ".join(notes), tuple(groupings))


def changing_sites(
    fit: SiteFit, groups: Ints, name: str, level: float = _LEVEL_FOR_SITES
) -> tuple[Grouping, FoundClusters] | None:
    """The coarsest sites whose effects change with the groups, and a grouping for each in each.

    Hot spots that move between years would otherwise pass for a difference between the years.
    """
    tests, score = fit.tests.with_provisional_accuracy(), fit.score + fit.posterior.mode.shift
    for sites in sorted(fit.groupings, key=lambda each: each.count):
        cells = joint_codes(sites.codes, groups)
        fitted = any(_nearly_same(cells, each.codes) for each in fit.groupings)
        if fitted or tests.independent or sites.count > _MOST_SITES or sites.name == POOLS:
            continue
        design = sparse.hstack([indicator_matrix(sites.codes), indicator_matrix(groups)], "csr")
        ratio, p_value = _overdispersion(tests, cells, design, score, fit.link, None)
        if p_value < level / len(fit.groupings) and ratio > _LEAST_DISPERSION:
            note = (
                f"The effects of {quoted(sites.name)} change with {quoted(name)}, so each "
                "combination has an effect too. `cluster='none'` turns this off."
            )
            grouping = unnamed_grouping(f"({sites.name}:{name})", cells)
            return sites, FoundClusters(fit.tests, [], note, (grouping,))
    return None


def _nearly_same(one: Ints, other: Ints) -> bool:
    return bool(min(one.max(), other.max()) > 0.7 * joint_codes(one, other).max())


def _varies(
    tests: PooledTests,
    covariates: list[CodedCovariate],
    grouping: SharedValues,
    tried: list[SharedValues],
    start: Floats,
    link: Link,
    units: Ints | None,
) -> bool:
    """Whether one of the groupings that are ``tried`` is overdispersed."""
    level = _LEVEL_FOR_SITES if grouping.sites else _LEVEL_FOR_STEPS
    level /= sum(each.sites == grouping.sites for each in tried)
    groups, design = grouping.codes, smooth_design(covariates, grouping)
    start = np.clip(start, *link.score(np.array([1e-9, 1 - 1e-6])))
    test = partial(_overdispersion, tests, groups, design, link=link, units=units)
    # Most data have a rounded age or a date, and a first look spares them the fit.
    if not grouping.sites and test(start)[1] > _WORTH_REFITTING:
        return False
    precision = np.full(design.shape[1], _PRIOR_PRECISION)
    score = start + design @ ridge_coefficients(design, tests, precision, start, link, 1e-6)
    ratio, p_value = test(score)
    return p_value < level and ratio > _LEAST_DISPERSION


def _overdispersion(
    tests: PooledTests,
    groups: Ints,
    design: sparse.csr_array,
    score: Floats,
    link: Link,
    units: Ints | None,
) -> tuple[float, float]:
    """A score test for a variance between groups, beyond what ``design`` explains.

    It gives the groups' weighted sum of squared scores over its expectation, and a p-value by
    Satterthwaite's approximation. Variances are taken from the independent ``units``, by default
    the subgroups, so pools may span groups, and alike pool-mates do not count as clustering.
    """
    residual, rows = tests.likelihood.evaluate(score, link).gradient, np.arange(tests.n_rows)
    if not np.isfinite(residual).all():
        return 1.0, 1.0
    expected = np.bincount(groups, complete_information(tests, score, link))
    membership = sparse.csr_array(((expected + expected.mean())[groups] ** -0.5, (rows, groups)))
    if units is None:
        by_unit = sparse.csr_array((residual / np.sqrt(tests.repeats), (tests.subgroups, rows)))
    else:
        by_unit = sparse.csr_array((residual, (units, rows)))
    own, fitted = by_unit @ membership, by_unit @ design
    values, axes = np.linalg.eigh((fitted.T @ fitted).toarray())
    root = axes / np.sqrt(np.maximum(values, 0) + _PRIOR_PRECISION)
    # The covariance of the groups' scores is ``raw - explained @ explained.T``.
    raw, explained = own.T @ own, (own.T @ fitted) @ root
    scores = membership.T @ residual - explained @ (root.T @ (design.T @ residual))
    mean = raw.trace() - (explained**2).sum()
    half_variance = raw.power(2).sum() - 2 * (explained * (raw @ explained)).sum()
    half_variance += ((explained.T @ explained) ** 2).sum()
    if not (mean > 0.02 * raw.trace() and half_variance > 0):
        return 1.0, 1.0
    # Squared scores overstate how much a rare positive explains of itself.
    lengths = own.power(2).sum(axis=1)
    largest = np.argsort(-lengths)[:_INFLUENTIAL_UNITS]
    mean += lengths[largest] @ ((fitted[largest] @ root) ** 2).sum(axis=1)
    ratio, degrees = float(scores @ scores / mean), mean**2 / half_variance
    return ratio, float(special.chdtrc(degrees, ratio * degrees))


def _clustered(tests: PooledTests, found: list[SharedValues]) -> FoundClusters:
    whole, exact = whole_subgroups(found[0].codes, tests.subgroups[tests.tested])
    codes = np.full((tests.n_rows, 1 + len(found)), -1)
    codes[tests.tested] = np.column_stack([whole, *(each.codes for each in found)])
    if exact:
        codes[:, 1] = codes[:, 0]
    crossed = None if exact and len(found) == 1 else codes[:, 1:]
    note = (
        f"Results vary more than chance allows between {_described(found)}. Errors and tests "
        "therefore treat those groups as clusters. To name the clusters yourself use `cluster=`, "
        "and to treat all pools as independent, `cluster='none'`."
    )
    return FoundClusters(tests.with_clusters(codes[:, 0], crossed), _names(found), note)


def _names(found: list[SharedValues]) -> list[str]:
    return list(dict.fromkeys(name for each in found for name in each.names))


def _described(found: list[SharedValues]) -> str:
    return " and between ".join(
        f"the {each.count:,} groups of rows that share a value of " + quoted_list(each.names, 5)
        for each in found
    )
