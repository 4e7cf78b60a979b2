"""The prevalence in each of many groups, with one risk for all the specimens of a group."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from poolboost.arrays import Ints
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.feedback import progress
from poolboost.models.prevalence.clusters import require_two_clusters, with_borrowed_clustering
from poolboost.models.prevalence.curves import AnyProtocol, RiskCurve, TestedOnce
from poolboost.models.prevalence.estimate import Estimate, GroupEstimates, PrevalenceMethod
from poolboost.models.prevalence.single import estimate_one
from poolboost.parallel import one_blas_thread


def fit_groups(tests: PooledTests, groups: Ints, method: PrevalenceMethod) -> GroupEstimates:
    """Every row must be tested, and ``groups`` must count from 0 without gaps."""
    require_two_clusters(tests, groups)
    families = families_of(tests, groups)
    if not method.is_likelihood:
        _require_simple_pools(tests, families)
    with one_blas_thread():
        if tests.unknowns:
            from poolboost.models.prevalence.joint import estimate_jointly

            found = estimate_jointly(tests, groups, method)
        else:
            found = GroupEstimates(_by_family(tests, groups, families, method))
        return borrowing_clustering(found, tests, groups, method.level)


def borrowing_clustering(
    found: GroupEstimates, tests: PooledTests, groups: Ints, level: float
) -> GroupEstimates:
    """With every interval allowing for the clusters, if there are any."""
    if tests.clusters is None:
        return found
    curves = curves_of(tests.with_provisional_accuracy(), families_of(tests, groups)[groups])
    return replace(
        found, groups=with_borrowed_clustering(found.groups, curves, tests, groups, level)
    )


def families_of(tests: PooledTests, groups: Ints) -> Ints:
    """For each group, the set of groups that pools link it to, even if no one test holds both."""
    if (groups == groups[np.unique(tests.subgroups, return_index=True)[1]][tests.subgroups]).all():
        return np.arange(groups.max() + 1)
    from scipy.sparse.csgraph import connected_components

    meets = sparse.csr_array((np.ones(len(groups)), (tests.subgroups, groups)))
    return np.asarray(connected_components(meets.T @ meets, directed=False)[1], np.int64)


def _require_simple_pools(tests: PooledTests, families: Ints) -> None:
    if tests.unknowns:
        reason = "the accuracy is uncertain or to be estimated"
    elif tests.n_tests > tests.n_subgroups:
        reason = "some specimens are in more than one test"
    elif families.max() + 1 < len(families):
        reason = "some pools span groups"
    else:
        return
    raise InputError(
        "Firth's estimate, the minimum infection rate, and the score and Wald intervals are for "
        f"pools tested once, each within one group, with a stated accuracy; here {reason}. Use the "
        "default, the MLE with a likelihood-ratio interval, which suits any design."
    )


def _by_family(
    tests: PooledTests, groups: Ints, families: Ints, method: PrevalenceMethod
) -> list[Estimate]:
    found: dict[int, Estimate] = {}
    clustered, shared = tests.clusters is not None, np.bincount(families)[families] > 1
    if not shared.all():
        alone, rows = np.flatnonzero(~shared), np.flatnonzero(~shared[groups])
        curves = curves_of(tests[rows] if shared.any() else tests, groups[rows])
        with progress("Estimating prevalence", len(alone)) as advance:
            for group, curve in zip(alone.tolist(), curves, strict=True):
                one = estimate_one(curve, method, clustered=clustered)
                exact = not isinstance(curve, AnyProtocol) or curve.tests.exact
                found[group] = one if exact else replace(one, exact_likelihood=False)
                advance()
    if shared.any():
        from poolboost.models.prevalence.joint import estimate_jointly

        rows = np.flatnonzero(shared[groups])
        for part, own in _split(tests[rows], rows, families[groups[rows]]):
            members, codes = np.unique(groups[own], return_inverse=True)
            estimates = estimate_jointly(part, codes, method).groups
            found.update(zip(members.tolist(), estimates, strict=True))
    return [found[group] for group in range(len(families))]


def curves_of(tests: PooledTests, groups: Ints) -> Iterator[RiskCurve]:
    """The likelihood of each group, in order. No pool may span two."""
    if tests.n_tests == tests.n_subgroups:
        yield from TestedOnce.by_group(tests, groups)
    else:
        yield from (AnyProtocol(part) for part, _ in _split(tests, np.arange(len(groups)), groups))


def _split(tests: PooledTests, rows: Ints, codes: Ints) -> Iterator[tuple[PooledTests, Ints]]:
    """The tests and rows of each code. Halving keeps the work near linear with many codes."""
    if codes.min() == codes.max():
        yield tests, rows
        return
    lower = codes <= (codes.min() + codes.max()) // 2
    for half in (lower, ~lower):
        yield from _split(tests[half], rows[half], codes[half])
