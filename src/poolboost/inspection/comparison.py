"""Does the model predict new results better than a constant risk, and than a linear model?"""

from typing import Any

import pandas as pd

from poolboost.data.pooled_tests import PooledTests
from poolboost.feedback import quietly
from poolboost.inspection.baselines import predict_constant, predict_linear
from poolboost.inspection.fitted import Model, by_group, std_error_of_sum
from poolboost.inspection.held_out import HeldOut, held_out_for

CONSTANT, LINEAR, FITTED = "constant", "linear", "this model"


def compare(
    model: Model,
    X: Any,
    tests: PooledTests,
    *,
    held_out: HeldOut | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Score the model, a constant and a linear model on folds held out from fitting and tuning.

    The linear model is a logistic regression with one slope a number or date and one offset a
    level, under a weak ridge penalty that keeps rare levels from ruining its predictions.

    Parameters
    ----------
    model : PoolBoost or PoolGLM
    X, tests
        The data it was fitted on.
    held_out : HeldOut, optional
        From `cross_fit`, to reuse its fits or to choose the folds.

    Returns
    -------
    DataFrame
        A row for each ``model``: its held-out ``log_likelihood``, its ``predictiveness`` (the
        share of the constant's deviance that it removes), this model's ``lead`` over it in
        log-likelihood, and the ``std_error`` of that lead over subgroups or clusters.

    Examples
    --------
    >>> import numpy as np, pandas as pd, poolboost as pb
    >>> X = pd.DataFrame({"x": np.linspace(-1, 1, 2000)})
    >>> tests = pb.simulate(X.x**2 / 3, "dorfman:4", sensitivity=1, specificity=1, random_state=0)
    >>> scores = pb.compare(pb.PoolBoost(pb.Spline(knots=1)).fit(X, tests), X, tests)
    >>> scores.model[scores.lead > 2 * scores.std_error].tolist()
    ['constant', 'linear']
    """
    fits = held_out_for(model, X, tests, held_out, n_jobs)
    with quietly():
        scores = {
            CONSTANT: fits.refit(predict_constant),
            LINEAR: fits.refit(predict_linear),
            FITTED: fits.log_odds,
        }
    each = {name: by_group(fits.tests, score) for name, score in scores.items()}
    return pd.DataFrame(
        {
            "model": name,
            "log_likelihood": values.sum(),
            "predictiveness": 1 - values.sum() / each[CONSTANT].sum(),
            "lead": (each[FITTED] - values).sum(),
            "std_error": std_error_of_sum(each[FITTED] - values),
        }
        for name, values in each.items()
    )
