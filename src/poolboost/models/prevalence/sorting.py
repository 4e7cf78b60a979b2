"""Notice pools that were filled with alike specimens, where the user has not said so.

Without many retests the results cannot show it, but the table's other columns can.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from poolboost.arrays import Bools, Floats, Ints
from poolboost.data.codes import distinct_codes, first_rows, is_within
from poolboost.data.covariates import as_levels
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import PoolboostError
from poolboost.feedback import collecting, pass_on, quietly, warn
from poolboost.inference.pool_independence import retested_pools
from poolboost.models.prevalence.estimate import (
    Estimate,
    GroupEstimates,
    PrevalenceMethod,
    rough_error,
)
from poolboost.models.prevalence.modelled import estimate_with_covariates, is_better, regression
from poolboost.parallel import one_blas_thread
from poolboost.reading.headers import has_words
from poolboost.reading.layouts.results import reads_as_results
from poolboost.text import quoted_list

_LEAST_CORRELATION, _LEVEL = 0.2, 1e-6
_MOST_LEVELS = 50
_STRATUM_LEVEL, _NEARLY_ALL = 0.01, 0.9
_LARGEST_AUC = 0.98
_WRITTEN_AFTER_TESTING = r"posterior|call|treat\w+|comments?|remarks?|notif\w+|follow ?up|verified"
# A column that no pool mixes may as well be a remark on its result, so it is known by its heading.
_KNOWN_BEFORE_TESTING = (
    r"(?:trap|site|clinic|village|farm|school|ward|herd|flock|hospital|district|zone|region|area"
    r"|county|town|city|state|province|facility|location|species|sex|gender|age|risk|stratum"
    r"|strata|year|season|month)s?"
)
# In standard errors.
_MATERIAL = 0.5


def may_be_sorted(tests: PooledTests) -> bool:
    """Whether pools hold several rows, and too few were retested to show how alike they are."""
    pooled = np.bincount(tests.subgroups[tests.tested]) > 1
    if tests.independent or tests.results_agree or not pooled.any():
        return False
    return bool(retested_pools(tests) < _NEARLY_ALL * (pooled & _positive_pools(tests)).sum())


def _positive_pools(tests: PooledTests) -> Bools:
    return np.bincount(tests.test_subgroups, tests.results) > 0


def allowing_for_sorting(
    plain: GroupEstimates,
    tests: PooledTests,
    groups: Ints,
    data: pd.DataFrame,
    method: PrevalenceMethod,
) -> GroupEstimates:
    """``plain``, unless columns of ``data`` are alike within pools and raise the estimate."""
    names, unclear = _sorting_columns(data, tests), _unclear_strata(data, tests)
    if unclear:
        warn(
            f"Results differ by {quoted_list(unclear, 5)}, which no pool mixes. If that was known "
            "before testing, a constant risk may understate prevalence: give it as `cluster=` if "
            "it names sampled places, and otherwise in `covariates=`."
        )
    if not names:
        return plain
    usual = PrevalenceMethod(confidence=method.confidence, one_sided=method.one_sided)
    with collecting() as notes:
        fitted = regression(tests, groups, data[names])
        if not is_better(fitted[1], regression(tests, groups, pd.DataFrame())[1]):
            return plain
        adjusted = estimate_with_covariates(tests, groups, data[names], usual, fitted)
    if not _is_higher(adjusted, plain, np.bincount(groups, tests.specimens), method.level):
        return plain
    cause = _alike_in(names)
    if not method.is_likelihood:
        warn(f"{cause}, so this method understates prevalence. The default one allows for that.")
        return plain
    warn(
        f"{cause}, and a constant risk would understate prevalence. The estimate is therefore the "
        "mean of the risks fitted to those columns. Choose others with `covariates=`, or turn "
        "this off with `cluster='none'`."
    )
    pass_on(notes)
    return adjusted


@dataclass(frozen=True)
class OmittedColumns:
    """Columns that pools were filled by and a model lacks, and the prevalence allowing for them."""

    names: list[str]
    prevalence: Estimate

    @property
    def caution(self) -> str:
        return (
            f"{_alike_in(self.names)}, which the model leaves out. Its risks are therefore too "
            "low, since a positive pool holds more positives than it expects. Add "
            f"{'that column' if len(self.names) == 1 else 'those columns'} to the model."
        )


def omitted_columns(
    X: pd.DataFrame, others: pd.DataFrame, tests: PooledTests, level: float = 0.95
) -> OmittedColumns | None:
    """Those of ``others`` that pools were filled by, if they raise what ``X`` alone would give."""
    if not may_be_sorted(tests):
        return None
    X, others, tests = X[tests.tested], others[tests.tested], tests[tests.tested]
    # A model that knows each clinic needs no column for the clinics' regions.
    known = [distinct_codes(column) for _, column in X.select_dtypes("category").items()]
    names = [
        name
        for name in _sorting_columns(others.drop(columns=list(X), errors="ignore"), tests)
        if not any(is_within(codes, distinct_codes(others[name])) for codes in known)
    ]
    if not names:
        return None
    own = X[_sorting_columns(X, tests)]
    wider = own.assign(**{name: others[name].array for name in names})
    groups, method = np.zeros(tests.n_rows, np.int64), PrevalenceMethod(confidence=level)
    try:
        with quietly(), one_blas_thread():
            own_fit, wider_fit = regression(tests, groups, own), regression(tests, groups, wider)
            if not is_better(wider_fit[1], own_fit[1]):
                return None
            without = estimate_with_covariates(tests, groups, own, method, own_fit)
            found = estimate_with_covariates(tests, groups, wider, method, wider_fit)
    except PoolboostError:  # The model's own fit must not fail for columns that nobody named.
        return None
    higher = _is_higher(found, without, [1], level)
    return OmittedColumns(names, found.groups[0]) if higher else None


def _alike_in(names: Sequence[str]) -> str:
    return f"The members of a pool are alike in {quoted_list(names, 5)}"


def _is_higher(
    adjusted: GroupEstimates, plain: GroupEstimates, specimens: ArrayLike, level: float
) -> bool:
    pairs = zip(plain.groups, adjusted.groups, strict=True)
    changes = [(b.estimate - a.estimate, rough_error(a.lower, a.upper, level)) for a, b in pairs]
    rises, errors = np.nan_to_num(changes).T * specimens
    return bool(rises.sum() > _MATERIAL * np.linalg.norm(errors))


def _sorting_columns(data: pd.DataFrame, tests: PooledTests) -> list[str]:
    def fills_pools(name: str, column: "pd.Series") -> bool:
        if is_within(tests.subgroups, distinct_codes(column)):
            return _is_stratum(name, column, tests)
        return _is_alike(column, tests) and not _follows_results(column, tests)

    return [name for name, column in _possible_causes(data) if fills_pools(name, column)]


def _unclear_strata(data: pd.DataFrame, tests: PooledTests) -> list[str]:
    """The columns that no pool mixes and results differ by, but that cannot safely be fitted."""
    return [
        name
        for name, column in _possible_causes(data)
        if is_within(tests.subgroups, distinct_codes(column))
        and _differing_shares(column, tests) is not None
        and not _is_stratum(name, column, tests)
        and (has_words(name, _KNOWN_BEFORE_TESTING) or not _follows_results(column, tests))
    ]


def _possible_causes(data: pd.DataFrame) -> list[tuple[str, "pd.Series"]]:
    named = ((str(name), column) for name, column in data.items())
    return [each for each in named if not has_words(each[0], _WRITTEN_AFTER_TESTING)]


def _is_stratum(name: str, column: "pd.Series", tests: PooledTests) -> bool:
    """Whether a column that no pool mixes, such as the clinic, marks pools of unlike risk.

    A level whose pools are nearly all positive would be fitted a risk near 1.
    """
    shares = _differing_shares(column, tests) if has_words(name, _KNOWN_BEFORE_TESTING) else None
    return shares is not None and bool(shares.max() <= _NEARLY_ALL)


def _differing_shares(column: "pd.Series", tests: PooledTests) -> Floats | None:
    """The share of positive pools at each value of a column that no pool mixes, if they differ.

    A column that describes whole clusters is left to their own correction.
    """
    codes, positive = distinct_codes(column), _positive_pools(tests)
    of_clusters = tests.clusters is not None and is_within(tests.groups, codes)
    if of_clusters or not 0 < codes.max() < _MOST_LEVELS or reads_as_results(column.unique()):
        return None
    of_pools, share = codes[first_rows(tests.subgroups)], positive.mean()
    pools = np.bincount(of_pools)
    shares = np.bincount(of_pools, positive) / pools
    statistic = pools @ (shares - share) ** 2 / (share * (1 - share) + 1e-300)
    return shares if special.chdtrc(len(pools) - 1, statistic) < _STRATUM_LEVEL else None


def _is_alike(column: "pd.Series", tests: PooledTests) -> bool:
    """By an analysis of variance between the negative pools.

    What a positive result prompts, such as treatment, is alike within pools too, but not there.
    """
    negative = ~_positive_pools(tests)[tests.subgroups]
    pools = distinct_codes(tests.subgroups[negative])
    if len(sizes := np.bincount(pools)) < 2:
        return False
    total = within = 0.0
    for each in _ranks_or_indicators(column[negative]):
        total += ((each - each.mean()) ** 2).sum()
        within += ((each - (np.bincount(pools, each) / sizes)[pools]) ** 2).sum()
    if not total > 1e-9 or len(pools) == len(sizes):
        return False
    degrees = len(sizes) - 1, len(pools) - len(sizes)
    correlation = 1 - (within / degrees[1]) / (total / sum(degrees))
    ratio = ((total - within) / degrees[0]) / (within / degrees[1] + 1e-100)
    return bool(correlation > _LEAST_CORRELATION and special.fdtrc(*degrees, ratio) < _LEVEL)


def _follows_results(column: "pd.Series", tests: PooledTests) -> bool:
    """Whether it was written after the pools were tested, as a retest, a call or a posterior is.

    It then ranks nearly all the positive pools apart from the others, or has a value that only
    positive pools hold.
    """
    pools = tests.subgroups
    positive, sizes = _positive_pools(tests), np.bincount(pools)
    if positive.all():
        return False
    for each in [*_ranks_or_indicators(column), 1.0 * column.notna().to_numpy()]:
        means = np.bincount(pools, each) / sizes
        ranks = pd.Series(means).rank().to_numpy()
        auc = 0.5 + (ranks[positive].mean() - ranks[~positive].mean()) / len(ranks)
        only_positive = positive[means > 0].all() and positive.mean() ** np.sum(means > 0) < 1e-3
        if max(auc, 1 - auc) > _LARGEST_AUC or only_positive:
            return True
    return False


def _ranks_or_indicators(column: "pd.Series") -> list[Floats]:
    """A number's ranks, or an indicator of each of a category's levels if they are few."""
    if column.dtype.kind in "biufM":
        ranks = column.rank()
        return [np.asarray(ranks.fillna(ranks.mean()), np.float64)]
    codes = as_levels(column).cat.codes.to_numpy()
    return [1.0 * (codes == code) for code in np.unique(codes) if codes.max() < _MOST_LEVELS]
