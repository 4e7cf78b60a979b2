"""How much worse the model predicts when it is refitted without a covariate."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from poolboost import parallel
from poolboost.arrays import Floats
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.feedback import quietly
from poolboost.inspection.baselines import constant_log_odds, predict_constant
from poolboost.inspection.fitted import (
    Model,
    by_group,
    fitted_data,
    known_covariates,
    log_odds,
    std_error_of_sum,
    with_known_accuracy,
)
from poolboost.inspection.held_out import HeldOut, held_out_for


def importance(
    model: Model,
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
    stand in for each other both score low.

    Parameters
    ----------
    model : PoolBoost or PoolGLM
    X, tests
        The data it was fitted on.
    covariates : list of str, optional
        Those to leave out in turn; all by default.
    in_sample : bool
        Score on the data used for fitting, as the paper does. That rewards noise, and has no
        standard error.
    held_out : HeldOut, optional
        From `cross_fit`, to reuse its fits or to choose the folds.

    Returns
    -------
    DataFrame
        ``covariate``, ``importance``, ``std_error`` and ``scaled`` (0 to 100), largest first.

    Examples
    --------
    >>> import numpy as np, pandas as pd, poolboost as pb
    >>> X = pd.DataFrame(np.random.default_rng(0).random((2000, 2)), columns=["noise", "dose"])
    >>> tests = pb.simulate(0.3 * X.dose, "dorfman:4", sensitivity=1, specificity=1, random_state=0)
    >>> pb.importance(pb.PoolGLM().fit(X, tests), X, tests).covariate.tolist()
    ['dose', 'noise']
    """
    table, tests = fitted_data(model, X, tests)
    names = known_covariates(table, covariates)
    if tests.results_agree:
        raise InputError("Importance needs both positive and negative results; these all agree.")
    everything = list(table.columns)
    # The full model is refitted like the others, so that only the missing covariate differs.
    subsets = [everything, *([other for other in everything if other != name] for name in names)]

    if in_sample:
        tests = with_known_accuracy(model, tests)
        constant = np.full(tests.n_rows, constant_log_odds(tests))

        def predict(kept: list[str]) -> Floats:
            return log_odds(model.frozen().fit(table[kept], tests), table[kept])

    else:
        fits = held_out_for(model, table, tests, held_out, n_jobs)
        tests, constant = fits.tests, fits.refit(predict_constant)

        def predict(kept: list[str]) -> Floats:
            return fits.refit(lambda fold, tuned: fold.predict(tuned.frozen(), kept))

    with quietly():
        full, *reduced = parallel.run(
            lambda kept: by_group(tests, predict(kept)),
            subsets,
            n_jobs=n_jobs,
            label="Leaving out each covariate",
        )
    null_loss = -by_group(tests, constant)
    drops = np.array([(full - without).sum() / null_loss.sum() for without in reduced])
    errors = [
        # The delta method for a ratio of two sums over the same groups.
        np.nan if in_sample else std_error_of_sum(full - without - drop * null_loss)
        for without, drop in zip(reduced, drops, strict=True)
    ]
    frame = pd.DataFrame(
        {
            "covariate": names,
            "importance": drops,
            "std_error": np.array(errors) / null_loss.sum(),
            "scaled": 100 * (drops.clip(min=0) / (drops.max(initial=0) or 1)),
        }
    )
    return frame.sort_values("importance", ascending=False, kind="stable", ignore_index=True)
