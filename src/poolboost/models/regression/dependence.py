"""Dependence between specimens that the user did not state, and what allows for it."""

from dataclasses import replace

import pandas as pd

from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.inference.pool_independence import pool_independence
from poolboost.inference.shared_values import with_found_clusters
from poolboost.inference.sites.fit import SiteFit
from poolboost.inference.sites.groupings import Grouping, holders, pool_grouping
from poolboost.inference.sites.search import at_usual_accuracy
from poolboost.inference.solution import Solution
from poolboost.models.regression.training import TrainingRows
from poolboost.text import quoted

CLUSTERS = "(cluster)"


def with_dependence(rows: TrainingRows, solution: Solution) -> TrainingRows | None:
    """The rows with the clusters or effects that this fit shows them to need, if they need any."""
    found = rows if rows.groupings else _with_clusters(rows, solution)
    found = _with_pool_effects(found, solution)
    return None if found is rows else found


def _with_clusters(rows: TrainingRows, solution: Solution) -> TrainingRows:
    score, link = solution.peak.point.score, solution.objective.link
    if (found := with_found_clusters(rows.covariates, rows.tests, score, link)) is None:
        return rows
    notes = [*rows.notes, found.note]
    return replace(rows, tests=found.tests, clusters_found=tuple(found.names), notes=notes)


def _with_pool_effects(rows: TrainingRows, solution: Solution) -> TrainingRows:
    """Alike pool-mates confirm a positive pool as a better assay would, and pass for one."""
    tests, objective = rows.tests, solution.objective
    if tests.accuracy_known or tests.independent:
        return rows
    if any(holders(each.codes, tests.subgroups) is not None for each in rows.groupings):
        return rows
    score = (
        at_usual_accuracy(solution).point.score
        if not isinstance(solution, SiteFit)
        else solution.peak.point.score + solution.row_effects
    )
    check = pool_independence(tests.with_provisional_accuracy(), score, objective.link)
    if check is None or not check.rejected:
        return rows
    if tests.has_repeats:
        rows = rows.written_out()
    groupings = [*(rows.groupings or _cluster_groupings(rows.tests)), pool_grouping(rows.tests)]
    note = (
        f"Members of a pool are more alike than the model allows (p = {check.p_value:.1g}), which "
        "would pass for a better assay. Each pool therefore has an effect of its own, and the "
        "coefficients compare specimens of one pool. `cluster='none'` turns this off."
    )
    return replace(rows, groupings=tuple(groupings), notes=[*rows.notes, note])


def _cluster_groupings(tests: PooledTests) -> list[Grouping]:
    """A model with effects has no robust errors, so its clusters get effects too."""
    if tests.clusters is None or tests.n_groups == tests.n_subgroups:
        return []
    return [Grouping(CLUSTERS, tests.groups, pd.DataFrame(index=range(tests.n_groups)))]


def require_clusters_within_sites(rows: TrainingRows) -> None:
    """Site effects take the place of robust errors, so they must cover the stated clusters."""
    if rows.tests.clusters is None or not rows.groupings:
        return
    if all(holders(rows.tests.groups, each.codes) is None for each in rows.groupings):
        raise InputError(
            f"The errors come from the effects of {quoted(rows.groupings[0].name)}, which do not "
            "cover the clusters of `cluster=`. Leave that out, and add its column to `random=`: "
            "village/site gives sites within villages."
        )
