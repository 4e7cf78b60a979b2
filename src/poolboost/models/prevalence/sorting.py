"""Notice pools that were filled with alike specimens, where the user has not said so.

Without retests the results cannot show it, but the table's other columns can.
"""

import numpy as np
import pandas as pd
from scipy import special

from poolboost.arrays import Ints
from poolboost.data.covariates import as_levels
from poolboost.data.pooled_tests import PooledTests
from poolboost.feedback import collecting, warn
from poolboost.inference.pool_independence import retested_pools
from poolboost.models.prevalence.estimate import GroupEstimates, PrevalenceMethod
from poolboost.models.prevalence.modelled import estimate_with_covariates
from poolboost.text import listed, quoted

_LEAST_CORRELATION, _LEVEL = 0.2, 1e-6
_MOST_LEVELS = 50
# As a share of an interval's width, which is about four standard errors.
_MATERIAL = 0.125


def may_be_sorted(tests: PooledTests) -> bool:
    """Whether pools hold several rows, and no retests would reveal how alike they are."""
    pooled = int(tests.tested.sum()) > tests.n_subgroups
    return pooled and not (tests.independent or tests.results_agree or retested_pools(tests))


def allowing_for_sorting(
    plain: GroupEstimates,
    tests: PooledTests,
    groups: Ints,
    data: pd.DataFrame,
    method: PrevalenceMethod,
) -> GroupEstimates:
    """``plain``, unless columns of ``data`` are alike within pools and raise the estimate."""
    names = [name for name, column in data.items() if _is_alike(column, tests.subgroups)]
    if not names:
        return plain
    usual = PrevalenceMethod(confidence=method.confidence, one_sided=method.one_sided)
    with collecting() as notes:
        adjusted = estimate_with_covariates(tests, groups, data[names], usual)
    specimens = np.bincount(groups, tests.sizes * tests.repeats)
    pairs = zip(plain.groups, adjusted.groups, strict=True)
    rises, widths = np.nan_to_num(
        [(b.estimate - a.estimate, a.upper - a.lower) for a, b in pairs]
    ).T
    if specimens @ rises <= _MATERIAL * np.linalg.norm(specimens * widths):
        return plain
    cause = f"The members of a pool are alike in {listed([quoted(name) for name in names], 5)}"
    if not method.is_likelihood:
        warn(f"{cause}, so this method understates prevalence. The default one allows for that.")
        return plain
    warn(
        f"{cause}, and a constant risk would understate prevalence. The estimate is therefore the "
        "mean of the risks fitted to those columns. Choose others with `covariates=`, or turn "
        "this off with `cluster='none'`."
    )
    for note in notes:
        warn(str(note), type(note))
    return adjusted


def _is_alike(column: "pd.Series", pools: Ints) -> bool:
    """By an analysis of variance between pools, of a number's ranks or a category's indicators."""
    if column.dtype.kind in "biufM":
        ranks = column.rank()
        values = [ranks.fillna(ranks.mean()).to_numpy(np.float64)]
    elif (codes := as_levels(column).cat.codes.to_numpy()).max() < _MOST_LEVELS:
        values = [1.0 * (codes == code) for code in np.unique(codes)]
    else:
        return False
    sizes, total, within = np.bincount(pools), 0.0, 0.0
    for each in values:
        total += ((each - each.mean()) ** 2).sum()
        within += ((each - (np.bincount(pools, each) / sizes)[pools]) ** 2).sum()
    # A column that no pool's members differ in may be the pool's own result, such as its Ct.
    if not within > 1e-9 or len(sizes) < 2:
        return False
    degrees = len(sizes) - 1, len(pools) - len(sizes)
    correlation = 1 - (within / degrees[1]) / (total / sum(degrees))
    ratio = ((total - within) / degrees[0]) / (within / degrees[1])
    return bool(correlation > _LEAST_CORRELATION and special.fdtrc(*degrees, ratio) < _LEVEL)
