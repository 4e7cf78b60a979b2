"""How much worse the model predicts when it is refitted without a covariate."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from poolboost import parallel
from poolboost.arrays import Floats
from poolboost.data.covariates import group_codes
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.feedback import quietly
from poolboost.inference.folds import Fold, Gain, folds_of, log_likelihood_by_group
from poolboost.inspection.comparison import linear_design, ridge_fit
from poolboost.inspection.fitted import fitted_data, known_covariates, with_column, without_sites
from poolboost.inspection.held_out import (
    HeldOut,
    by_row,
    constant_by_group,
    dealt_folds,
    held_out_for,
    is_clear,
)
from poolboost.inspection.proxies import names_clusters, proxy_sets
from poolboost.models.base import RiskModel

# Standard deviations, in log-odds, of the clusters' own effects. Held-out pools choose one.
_CLUSTER_SDS = (0.25, 0.5, 1.0)
_COLUMNS = ["covariate", "importance", "std_error", "clear", "judged_together", "known_clusters"]


def importance(
    model: RiskModel,
    X: Any,
    tests: PooledTests,
    *,
    covariates: Sequence[str] | None = None,
    in_sample: bool = False,
    held_out: HeldOut | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """The drop in deviance predictiveness when each covariate is left out and the model refitted.

    Predictiveness is one minus the ratio of a model's log-likelihood to that of a constant risk
    (Porter et al., section 3.3). A category or a date is one covariate. Covariates that can
    stand in for each other are left out together, and share one score. Folds of whole clusters
    cannot judge a category that names them, so it is judged on held-out pools of known clusters.

    Parameters
    ----------
    model : PoolBoost or PoolGLM
    X, tests
        The data it was fitted on.
    covariates : list of str, optional
        Those to leave out in turn; all by default.
    in_sample : bool
        Score on the data used for fitting, one covariate at a time, as the paper does. That
        rewards noise, and has no standard error.
    held_out : HeldOut, optional
        From `cross_fit`, to reuse its fits or to choose the folds.

    Returns
    -------
    DataFrame
        ``covariate``, ``importance``, ``std_error`` and ``scaled`` (0 to 100), largest first;
        whether the gain is ``clear``, which chance brings about for at most 5% of tables; the
        covariates ``judged_together`` with this one; and whether that was for ``known_clusters``.

    Examples
    --------
    >>> import numpy as np, pandas as pd, poolboost as pb
    >>> X = pd.DataFrame(np.random.default_rng(0).random((2000, 2)), columns=["noise", "dose"])
    >>> tests = pb.simulate(0.3 * X.dose, "dorfman:4", sensitivity=1, specificity=1, random_state=0)
    >>> pb.importance(pb.PoolGLM().fit(X, tests), X, tests).covariate.tolist()
    ['dose', 'noise']
    """
    table, tests, _ = fitted_data(model, X, tests)
    names = known_covariates(without_sites(model, table) if in_sample else table, covariates)
    sites = () if in_sample else tuple(model.site_columns_)
    if tests.results_agree:
        raise InputError("Importance needs both positive and negative results; these all agree.")
    if in_sample:
        sets: dict[str, tuple[str, ...]] = {name: (name,) for name in names}
        tests = model.with_fitted_accuracy(tests)
        every_row = np.arange(len(table))
        folds, models = folds_of(tests, [(every_row, every_row)], n_jobs), [model]
        scores = _refitted_without([()], table, tests, folds, models, n_jobs)[()]
    else:
        related = proxy_sets(without_sites(model, table))
        sets = {name: related.get(name, sites) for name in names}
        fits = held_out_for(model, table, tests, held_out, n_jobs)
        table, tests, scores = fits.table, fits.tests, fits.log_odds
        folds, models = fits.splits, fits.models
    refitted = [members for members in dict.fromkeys(sets.values()) if members != sites]
    # Held-out sites are predicted without their own effects already.
    without = _refitted_without(refitted, table, tests, folds, models, n_jobs) | {sites: scores}
    full, null_loss = log_likelihood_by_group(tests, scores), -constant_by_group(tests, folds)

    judged = {}
    for members in dict.fromkeys(sets.values()):
        of_clusters = any(names_clusters(table[name], tests) for name in members)
        if known := (members == sites or (of_clusters and not in_sample)):
            columns = table[list(members)]
            if len(sites) > 1 and members == sites:
                # The names of nested sites may begin again in each village.
                joint = pd.Categorical(group_codes(columns))
                columns = with_column(columns, sites[-1], joint)
            gain = _gain_for_known_clusters(columns, tests, without[members])
        else:
            gain = full - log_likelihood_by_group(tests, without[members])
        drop = gain.sum() / null_loss.sum()
        # The delta method for a ratio of two sums over the same groups.
        error = Gain.of(gain - drop * null_loss).std_error / null_loss.sum()
        clear = not in_sample and is_clear(gain, tests, among=table.shape[1])
        judged[members] = drop, np.nan if in_sample else error, clear, members, known
    frame = pd.DataFrame([(name, *judged[sets[name]]) for name in names], columns=_COLUMNS)
    drops = frame["importance"].to_numpy(np.float64).clip(min=0)
    frame.insert(3, "scaled", 100 * drops / (drops.max(initial=0) or 1))
    return frame.sort_values("importance", ascending=False, kind="stable", ignore_index=True)


def _refitted_without(
    sets: list[tuple[str, ...]],
    table: pd.DataFrame,
    tests: PooledTests,
    folds: list[Fold],
    models: list[RiskModel],
    n_jobs: int | None,
) -> dict[tuple[str, ...], Floats]:
    """Held-out log-odds without each set of covariates, under each fold's tuned settings."""

    def predict(job: tuple[tuple[str, ...], tuple[Fold, RiskModel]]) -> Floats:
        left_out, (fold, model) = job
        kept = table.drop(columns=list(left_out))
        fitted = model.frozen().fit(kept.iloc[fold.rows], fold.training)
        return fitted.log_odds(kept.iloc[fold.held_out_rows])

    count, jobs = len(folds), product(sets, zip(folds, models, strict=True))
    with quietly():
        scores = parallel.run(predict, jobs, n_jobs=n_jobs, label="Leaving out each covariate")
    return {
        members: by_row(tests, folds, scores[position * count : (position + 1) * count])
        for position, members in enumerate(sets)
    }


def _gain_for_known_clusters(table: pd.DataFrame, tests: PooledTests, offset: Floats) -> Floats:
    """What shrunken effects of these covariates add to ``offset``, on folds of single pools.

    The model itself cannot be asked: it was tuned to predict new clusters, where they are useless.
    """
    folds = dealt_folds(tests.with_clusters("none"), 5, 0, n_jobs=1)
    designs = [linear_design(table, fold) for fold in folds]

    def held_out(sd: float, width: int | None = None) -> Floats:
        shifts = (
            new[:, :width] @ ridge_fit(seen[:, :width], fold.training, offset[fold.rows], sd)
            for fold, (seen, new) in zip(folds, designs, strict=True)
        )
        return log_likelihood_by_group(tests, offset + by_row(tests, folds, shifts))

    return max(map(held_out, _CLUSTER_SDS), key=np.sum) - held_out(1.0, width=1)
