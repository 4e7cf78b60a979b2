"""Do the results look as the model and the stated accuracy say they should?"""

from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import special, stats

from poolboost.arguments import check_choice
from poolboost.arrays import Bools, Floats, Ints
from poolboost.assay.accuracy import chance_positive
from poolboost.data.disclosure.reports import shown
from poolboost.data.pooled_tests import PooledTests
from poolboost.data.subgroups import group_of_subgroups
from poolboost.inference.clusters import design_effect
from poolboost.inspection.fitted import fitted_data
from poolboost.inspection.held_out import HeldOut, held_out_for
from poolboost.inspection.labels import OVERTURNED, UNCONFIRMED
from poolboost.likelihood.links import LOGIT
from poolboost.models.base import RiskModel

_MOST_BINS = 8
_EXPECTED_PER_BIN = 10
_MOST_STAGES = 6
_COUNTS = ["observed", "expected", "lower", "upper", "p_value"]


def calibration(
    model: RiskModel,
    X: Any,
    tests: PooledTests,
    *,
    by: Literal["risk", "size"] = "risk",
    held_out: HeldOut | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Observed against expected positive first-stage tests, from held-out predictions.

    Retests are left out, because they were run only after a positive. Dilution shows as too few
    positives among the large pools.

    Parameters
    ----------
    model : PoolBoost or PoolGLM
    X, tests
        The data it was fitted on.
    by : {"risk", "size"}
        Sort the pools by their specimens' mean predicted risk, or by their number of specimens.
    held_out : HeldOut, optional
        From `cross_fit`, to reuse its fits or to choose the folds.

    Returns
    -------
    DataFrame
        One row per bin: its mean ``risk``, or its ``smallest`` and ``largest`` size; the number of
        ``pools``; the positives ``observed`` and ``expected``; the ``lower`` and ``upper`` ends
        of the range that chance allows 95% of the time; and a ``p_value``.
        ``attrs["trend_z"]`` is positive where the excess of positives grows from the first bin
        to the last. If the model is right, it is about standard normal by size, and nearer zero
        by risk. A model that is no better than a constant has a falling trend by risk.

    Examples
    --------
    >>> import numpy as np, pandas as pd, poolboost as pb
    >>> X = pd.DataFrame({"x": np.linspace(0, 1, 1000)})
    >>> tests = pb.simulate(0.2 * X.x, "dorfman:4", sensitivity=1, specificity=1, random_state=0)
    >>> pb.calibration(pb.PoolGLM().fit(X, tests), X, tests, by="size").pools.tolist()
    [250]
    """
    check_choice("by", by, ("risk", "size"))
    fits = held_out_for(model, X, tests, held_out, n_jobs)
    first = fits.tests.select_tests(fits.tests.first_stage)
    hazard = -first.sizes * LOGIT.log_complement(fits.log_odds)
    holds_positive = -np.expm1(-np.add.reduceat(hazard[first.rows], first.starts[:-1]))
    chance = chance_positive(holds_positive, first.sensitivity, first.specificity)
    groups, folds = (each[first.membership.first_rows] for each in (fits.tests.groups, fits.folds))
    sizes = first.pool_sizes
    risk = np.add.reduceat((first.sizes * fits.risk)[first.rows], first.starts[:-1]) / sizes

    sorted_on = risk if by == "risk" else sizes.astype(np.float64)
    # Equal expected counts make every bin about as informative, however rare the positives.
    bins = _bins(sorted_on, chance)
    correlation = _correlation(first.results, chance, groups)
    rows = []
    for inside in (bins == number for number in range(bins.max() + 1)):
        span = {"smallest": sizes[inside].min(), "largest": sizes[inside].max()}
        counts = _count(first.results[inside], chance[inside], groups[inside], correlation)
        label = {"risk": risk[inside].mean()} if by == "risk" else span
        rows.append({**label, "pools": inside.sum(), **counts})
    frame = pd.DataFrame(rows)
    position = np.log(np.maximum(sorted_on, np.finfo(float).tiny))
    frame.attrs["trend_z"] = _trend(first.results, chance, groups, position, folds)
    return frame


def retest_agreement(model: RiskModel, X: Any, tests: PooledTests) -> pd.DataFrame:
    """Whether retests contradict the stage before as often as the stated accuracy implies.

    Each pool, or set of linked pools, counts once per stage.
    It disagrees when a stage with a positive is followed by
    retests that are all negative, or when a wholly negative stage is followed by a positive.
    The chance of that, given all its earlier results, comes from the likelihood.

    Parameters
    ----------
    model : PoolBoost or PoolGLM
    X, tests
        The data it was fitted on.

    Returns
    -------
    DataFrame
        A row for each ``stage`` of retests and kind of ``disagreement``: the pools
        ``retested``, then the counts as in `calibration`. It is empty without retests.

    Examples
    --------
    >>> import numpy as np, pandas as pd, poolboost as pb
    >>> X = pd.DataFrame({"x": np.linspace(0, 1, 1000)})
    >>> tests = pb.simulate(0.2 * X.x, "dorfman:4", sensitivity=1, specificity=1, random_state=0)
    >>> pb.retest_agreement(pb.PoolGLM().fit(X, tests), X, tests).observed.tolist()
    [0]
    """
    table, tests, _ = fitted_data(model, X, tests)
    tests = model.with_fitted_accuracy(tests)
    score, stages, groups = model.log_odds(table), _stages(tests), group_of_subgroups(tests)

    def any_of(chosen: Bools) -> Bools:
        return np.bincount(tests.test_subgroups[chosen], minlength=tests.n_subgroups) > 0

    def log_chance(results: Bools, counted: Bools) -> Floats:
        evidence = (np.where(counted, chance, 1) for chance in tests.chances_of(results))
        return tests.likelihood.with_evidence(*evidence).evaluate(score).by_subgroup

    rows = []
    for stage in range(2, min(stages.max(), _MOST_STAGES) + 1):
        earlier, now = stages < stage, stages == stage
        both = log_chance(tests.results & earlier, earlier | now)
        all_negative = np.exp(both - log_chance(tests.results, earlier)).clip(max=1)
        was_positive = any_of(tests.results & (stages == stage - 1))
        is_positive = any_of(tests.results & now)
        for kind, among, happened, chance in (
            (UNCONFIRMED, any_of(now) & was_positive, ~is_positive, all_negative),
            (OVERTURNED, any_of(now) & ~was_positive, is_positive, 1 - all_negative),
        ):
            if among.any():
                counts = _count(happened[among], chance[among], groups[among])
                rows.append((stage, kind, among.sum(), *counts.values()))
    return pd.DataFrame(rows, columns=["stage", "disagreement", "retested", *_COUNTS])


def _stages(tests: PooledTests) -> Ints:
    """Each test's stage within its subgroup, from 1. Unless stated, the first are peeled off."""
    if tests.stages is not None:
        return pd.Series(tests.stages).groupby(tests.test_subgroups).rank("dense").to_numpy(int)
    stages = np.full(tests.n_tests, _MOST_STAGES + 1)
    for stage in range(1, _MOST_STAGES + 1):
        if (left := stages > _MOST_STAGES).any():
            stages[np.flatnonzero(left)[tests.select_tests(left).first_stage]] = stage
    return stages


def _bins(values: Floats, chance: Floats) -> Ints:
    """Bins of rising values that keep ties together, and hold several pools each."""
    _, tie = np.unique(values, return_inverse=True)
    pools, expected = np.bincount(tie), np.bincount(tie, chance)
    wanted = int(np.clip(chance.sum() // _EXPECTED_PER_BIN, 2, _MOST_BINS))
    if len(pools) > _MOST_BINS:
        middle = (np.cumsum(expected) - expected / 2) / (expected.sum() or 1)
        tie = np.minimum(middle * wanted, wanted - 1).astype(np.int64)[tie]
    enough = chance.sum() / (3 * wanted) if len(pools) > _MOST_BINS else 0
    merged, number, held = [], 0, np.zeros(2)
    for content in zip(np.bincount(tie), np.bincount(tie, chance), strict=True):
        merged.append(number)
        held += content
        if shown(held[0]) and held[1] >= enough:
            number, held = number + 1, np.zeros(2)
    # A last bin that is too small joins the one before.
    return np.minimum(merged, max(number - 1, 0))[tie].astype(np.int64)


def _count(
    happened: Bools, chance: Floats, groups: Ints, correlation: float = 0
) -> dict[str, float]:
    """Observed and expected events, with the range and p-value of a binomial count.

    Events in one array or cluster are correlated, so they count as fewer, larger events. A bin
    with few clusters cannot show how much, and takes the ``correlation`` found in all the bins.
    """
    observed, expected, trials = int(happened.sum()), float(chance.sum()), len(chance)
    residual = happened - chance
    shared = correlation * _cross_products(np.sqrt(chance * (1 - chance)), groups)
    inflation = max(
        design_effect(residual - residual.mean(), groups), 1 + shared / (chance @ (1 - chance) or 1)
    )
    effective = max(round(trials / float(inflation)), 1)
    unit, share = trials / effective, min(expected / trials, 1)
    lower, upper = stats.binom.interval(0.95, effective, share)
    below = stats.binom.cdf(np.ceil(observed / unit), effective, share)
    above = stats.binom.sf(np.floor(observed / unit) - 1, effective, share)
    p_value = min(2 * below, 2 * above, 1)
    values = observed, expected, round(lower * unit), round(upper * unit), p_value
    return dict(zip(_COUNTS, values, strict=True))


def _correlation(happened: Bools, chance: Floats, groups: Ints) -> float:
    """Between the results of two tests in one group, by the method of moments."""
    possible = _cross_products(np.sqrt(chance * (1 - chance)), groups)
    return max(_cross_products(happened - chance, groups) / possible, 0) if possible > 1e-9 else 0


def _cross_products(values: Floats, groups: Ints) -> float:
    return float((np.bincount(groups, values) ** 2).sum() - values @ values)


def _trend(happened: Bools, chance: Floats, groups: Ints, position: Floats, folds: Ints) -> float:
    """The score statistic for a slope in ``position``, on the scale of a standard normal."""
    variance = chance * (1 - chance)
    n_groups = len(np.unique(groups))
    if np.ptp(position) < 1e-9 or variance.sum() == 0 or n_groups < 2:
        return np.nan
    # A fold with many positives is predicted from folds with few, which would pass for a trend.
    means = np.bincount(folds, variance * position) / np.bincount(folds, variance).clip(min=1e-300)
    centred = position - means[folds]
    scores = np.bincount(groups, centred * (happened - chance))[np.unique(groups)]
    spread = max((centred**2 * variance).sum(), n_groups * scores.var(ddof=1))
    if spread <= 1e-18 * variance.sum():
        return np.nan
    statistic = scores.sum() / np.sqrt(spread)
    # With few clusters the statistic follows Student's t.
    tail = stats.t.logsf(abs(statistic), n_groups - 1)
    return float(np.copysign(min(-special.ndtri_exp(tail), abs(statistic)), statistic))
