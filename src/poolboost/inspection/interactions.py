"""How strongly the model's score depends on each covariate, and on each pair acting together."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arguments import generator
from poolboost.arrays import Floats
from poolboost.feedback import quietly
from poolboost.inspection.fitted import (
    known_covariates,
    scored_population,
    with_column,
    without_sites,
)
from poolboost.models.base import RiskModel

_DRAWS = 4000
_MOST_COVARIATES = 12
_ROUNDING = 1e-9


def permutation_importance(
    model: RiskModel, X: Any, *, random_state: int | None = 0
) -> "pd.Series[float]":
    """The standard deviation of the score that is due to each covariate, largest first.

    It needs no refit, so it can choose among many covariates. It says what the model uses, not
    whether using it helps.
    """
    table, _ = scored_population(model, X, None)
    change, names = _shuffler(model, table, random_state), without_sites(model, table).columns
    spread = [_root_mean_square(change(name)) / np.sqrt(2) for name in names]
    return pd.Series(spread, names, float).sort_values(ascending=False, kind="stable")


def interactions(
    model: RiskModel,
    X: Any,
    *,
    covariates: Sequence[str] | None = None,
    random_state: int | None = 0,
) -> pd.DataFrame:
    """The pairs of covariates whose joint effect is furthest from the sum of their own effects.

    A pair's ``strength`` is the standard deviation of the part of the score (the log-odds, unless
    a GLM has another link) that needs both covariates. It is 0 in an additive model. It
    describes the model, and is no significance test.

    Parameters
    ----------
    model : PoolBoost or PoolGLM
    X : table
    covariates : list of str, optional
        By default, the twelve that move the score most.

    Returns
    -------
    DataFrame
        ``first``, ``second`` and ``strength``, strongest first.

    Examples
    --------
    >>> import numpy as np, pandas as pd, poolboost as pb
    >>> X = pd.DataFrame(np.random.default_rng(0).random((1000, 3)), columns=["a", "b", "c"])
    >>> tests = pb.simulate(X.a * X.c, "dorfman:4", sensitivity=1, specificity=1, random_state=0)
    >>> model = pb.PoolGLM(formula="a * c + b").fit(X, tests)
    >>> sorted(pb.interactions(model, X).loc[0, ["first", "second"]])
    ['a', 'c']
    """
    table, _ = scored_population(model, X, None)
    if covariates is None:
        covariates = list(permutation_importance(model, table, random_state=random_state).index)
        del covariates[_MOST_COVARIATES:]
    change = _shuffler(model, table, random_state)
    alone = {name: change(name) for name in known_covariates(table, covariates)}
    # Whatever involves only one of the two cancels in this double difference, and what involves
    # both appears four times, uncorrelated.
    rows = [
        (a, b, _root_mean_square(change(a, b) - alone[a] - alone[b]) / 2)
        for a, b in combinations(alone, 2)
    ]
    frame = pd.DataFrame(rows, columns=["first", "second", "strength"]).astype({"strength": float})
    return frame.sort_values("strength", ascending=False, kind="stable", ignore_index=True)


def _shuffler(model: RiskModel, table: pd.DataFrame, seed: int | None) -> Callable[..., Floats]:
    """Gives the change in random rows' scores when the named covariates come from other rows."""
    rng = generator(seed)
    rows = table.iloc[rng.integers(len(table), size=_DRAWS)]
    donors = {name: rng.integers(len(table), size=_DRAWS) for name in table.columns}

    def score(*names: str) -> Floats:
        shuffled = rows
        for name in names:
            shuffled = with_column(shuffled, name, table[name].array[donors[name]])
        with quietly():
            return model.covariate_score(shuffled)

    unchanged = score()
    return lambda *names: score(*names) - unchanged


def _root_mean_square(values: Floats) -> float:
    size = float(np.sqrt(np.mean(values**2)))
    return size if size > _ROUNDING else 0.0
