"""Dependence between specimens that the user did not state, and what allows for it."""

from dataclasses import replace

from poolboost.inference.pool_effects import with_pool_effects
from poolboost.inference.pool_independence import retested_pools
from poolboost.inference.shared_values import with_found_clusters
from poolboost.inference.solution import Solution
from poolboost.models.regression.training import TrainingRows


def with_clusters_found(rows: TrainingRows, solution: Solution) -> TrainingRows | None:
    """None if this fit shows no clusters, or if the user has named the sites."""
    if rows.groupings:
        return None
    score, link = solution.peak.point.score, solution.objective.link
    if (found := with_found_clusters(rows.covariates, rows.tests, score, link)) is None:
        return None
    notes = [*rows.notes, found.note]
    return replace(rows, tests=found.tests, clusters_found=tuple(found.names), notes=notes)


def may_need_pool_effects(rows: TrainingRows) -> bool:
    """An estimate of accuracy leans on the independence of a pool's members; a slope does not."""
    tests = rows.tests
    return not (tests.accuracy_known or tests.independent) and retested_pools(tests) > 0


def with_alike_members(rows: TrainingRows, solution: Solution) -> tuple[TrainingRows, Solution]:
    """With an effect for each pool, if its members are more alike than this fit allows."""
    if (found := with_pool_effects(solution)) is None:
        return rows, solution
    fit, p_value = found
    note = (
        f"Members of a pool may be more alike than the covariates explain (p = {p_value:.1g}), "
        "which would distort the estimated accuracy. Each pool therefore has an effect of its own, "
        "and the coefficients compare specimens of one pool. `cluster='none'` turns this off."
    )
    return replace(rows, groupings=tuple(fit.groupings), notes=[*rows.notes, note]), fit
