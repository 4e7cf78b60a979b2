"""Refits on resampled pools or clusters, from which effects get their bands."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from poolboost import parallel
from poolboost.arguments import whole_number
from poolboost.arrays import Floats
from poolboost.data.pooled_tests import PooledTests
from poolboost.data.splitting import require_groups
from poolboost.errors import InputError
from poolboost.feedback import quietly
from poolboost.inference.clusters import critical_value
from poolboost.inspection.fitted import fitted_data
from poolboost.inspection.level_limits import LevelLimits
from poolboost.models.base import RiskModel

_MIN_GROUPS = _MIN_RESAMPLES = 10
# A spread below this is rounding: no refit responded to the covariate at all.
_NO_SPREAD = 1e-9
# A resample that misses all of a rare level's positives sends a regression's log-odds to minus
# infinity. One such refit should widen the band, not make it endless.
_FURTHEST = 3.0


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap:
    """The result of `bootstrap`.

    Attributes
    ----------
    models : list
        One fitted model per resample.
    level : float
        The coverage that the bands aim at.
    """

    models: list[RiskModel]
    level: float
    n_groups: int
    level_limits: LevelLimits
    n_jobs: int | None = None

    def margins(
        self, statistic: Callable[[RiskModel], Floats], model: RiskModel
    ) -> tuple[Floats, Floats]:
        """How far the band of some log-odds reaches down and up; NaN where no resample moves them.

        A standard deviation settles with far fewer refits than the tail percentiles do. Refits
        stray from the model as the model strays from the truth, as when both flatten a peak, so
        the band reaches that much further the other way.
        """
        with quietly():
            draws = np.array(parallel.run(statistic, self.models, n_jobs=self.n_jobs))
            estimate = statistic(model)
        middle = np.median(draws, axis=0)
        draws = draws.clip(middle - _FURTHEST, middle + _FURTHEST)
        bias = (draws.mean(axis=0) - estimate).clip(-_FURTHEST, _FURTHEST)
        # Resampling n groups understates their variance by (n - 1) / n.
        spread = draws.std(axis=0, ddof=1) * np.sqrt(self.n_groups / (self.n_groups - 1))
        freedom = 1 / (1 / (len(self.models) - 1) + 1 / (self.n_groups - 1))
        margin = np.where(spread > _NO_SPREAD, critical_value(self.level, freedom) * spread, np.nan)
        return margin + bias.clip(min=0), margin - bias.clip(max=0)


def bootstrap(
    model: RiskModel,
    X: Any,
    tests: PooledTests,
    *,
    n_resamples: int = 100,
    level: float = 0.95,
    retune: bool = False,
    random_state: int | None = 0,
    n_jobs: int | None = None,
) -> Bootstrap:
    """Refit the model on pools, or clusters if there are any, drawn with replacement.

    Pools that share specimens are drawn together. Validation counts are redrawn too.

    Pass the result to `effect` or `contrasts` as ``bands``.

    Parameters
    ----------
    model : PoolBoost or PoolGLM
    X, tests
        The data it was fitted on.
    n_resamples : int
    level : float
    retune : bool
        Tune afresh on each resample, which is several times slower. The copies of a pool
        stay in one fold. By default each refit keeps the model's tuned settings.

    Examples
    --------
    >>> import numpy as np, pandas as pd, poolboost as pb
    >>> X = pd.DataFrame({"x": np.linspace(0, 1, 1000)})
    >>> tests = pb.simulate(0.2 * X.x, "dorfman:4", sensitivity=1, specificity=1, random_state=0)
    >>> model = pb.PoolGLM().fit(X, tests)
    >>> bands = pb.bootstrap(model, X, tests, n_resamples=20)
    >>> pb.effect(model, X, "x", bands=bands).columns.tolist()
    ['covariate', 'value', 'risk', 'lower', 'upper']
    """
    table, tests, _ = fitted_data(model, X, tests)
    whole_number("n_resamples", n_resamples, _MIN_RESAMPLES)
    if not 0 < level < 1:
        raise InputError(f"level is {level!r}. Give a number between 0 and 1, such as 0.95.")
    require_groups(tests, _MIN_GROUPS, "A bootstrap")
    if tests.results_agree:
        raise InputError("A bootstrap needs both positive and negative results; these all agree.")

    def refit(_: int, rng: np.random.Generator) -> RiskModel:
        rows, resampled = tests.resample(rng.integers(tests.n_groups, size=tests.n_groups))
        unfitted = model.retuned() if retune else model.for_resample()
        return unfitted.fit(table.iloc[rows], resampled.with_validation_redrawn(rng))

    with quietly():
        models = parallel.run_seeded(
            refit, range(n_resamples), random_state, n_jobs=n_jobs, label="Bootstrap"
        )
        score = model.log_odds(table)
    quantile = critical_value(level, tests.n_groups - 1)
    limits = LevelLimits(table, model.with_fitted_accuracy(tests), score, quantile)
    return Bootstrap(models, level, tests.n_groups, limits, n_jobs)
