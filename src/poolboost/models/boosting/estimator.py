"""`PoolBoost`: gradient boosting on the likelihood of pooled tests."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import pandas as pd
from sklearn.base import clone

from poolboost.arguments import flag, number, seed_of, whole_number
from poolboost.data.pooled_tests import PooledTests
from poolboost.data.splitting import SubgroupKFold
from poolboost.errors import InputError
from poolboost.inference.folds import Fold
from poolboost.models.boosting import blend, tuning
from poolboost.models.boosting.blend import Blend
from poolboost.models.boosting.learners import checked_learners
from poolboost.models.boosting.summary import gain_lines, learner_line
from poolboost.models.ensemble.data import TrainingData
from poolboost.models.ensemble.model import EnsembleModel
from poolboost.models.ensemble.terms import Ensemble
from poolboost.models.ensemble.training import can_learn

MAX_ROUNDS = 100_000
LEARNER_ROUNDS = 100
DEFAULT_MODEL_ROUNDS = 2_000


class PoolBoost(EnsembleModel):
    """Each individual's risk as a flexible function of covariates, from any pooled tests.

    Parameters
    ----------
    learner : learner or list of learners, optional
        `Tree`, `Spline`, `Kernel`, `Linear` or a scikit-learn regressor. A list is a grid to
        choose from. By default the model is a `PoolGAM`, which finds curves, thresholds and
        interactions by itself, blended with trees as far as held-out tests agree.
    max_rounds : int, optional
        The most rounds that cross-validation may choose; with ``cv=None``, the number of rounds.
        It is 100 for a stated learner. The default model stops its trees itself, by 2,000.
    learning_rate : float
        Each round's step is the line search's optimum times this. For stated learners only.
    line_search : bool
        If False, each step is ``learning_rate`` itself.
    cv : int, splitter or None
        The number of folds. Pools and clusters stay whole.
    monotone : dict, optional
        1 for a covariate with which the risk never falls, -1 for one with which it never rises.
    additive : bool
        Allow no interactions between covariates.
    random : str or list of str, optional
        Columns of ``X`` that name sites, each with a normal effect: ``"village/site"`` nests, and
        a list crosses. Known sites get their own effect, and new ones the average over sites.
    level : float or None
        The confidence level for site effects and estimated accuracy. None skips those intervals.
    n_jobs : int, optional
        The number of threads; by default, one per core. It never changes the model.
    random_state : int or None
        Seeds the folds.

    Attributes
    ----------
    cv_results_ : DataFrame or None
        The total held-out ``log_likelihood`` by ``learner`` and ``rounds``, the ``std_error`` of
        its gain over zero rounds, and which row was ``selected``.
    learner_, n_rounds_, steps_
        The learner chosen, its number of rounds, and the step of each. For the default model:
        the blend, its count of effects and trees, and None.
    exact_ : bool
        False if the fit rests on belief propagation.

    Examples
    --------
    >>> import numpy as np
    >>> import poolboost as pb
    >>> X = np.linspace(0, 1, 2000).reshape(-1, 1)
    >>> tests = pb.simulate(
    ...     0.2 * X[:, 0], pb.Dorfman(4), sensitivity=0.95, specificity=0.98, random_state=0
    ... )
    >>> model = pb.PoolBoost().fit(X, tests)
    >>> low, high = model.predict([[0.1], [0.9]])
    >>> bool(low < 0.05 and high > 0.15)
    True
    """

    file_kind = "boost"

    def __init__(
        self,
        learner: Any = None,
        *,
        max_rounds: int | None = None,
        learning_rate: float = 0.3,
        line_search: bool = True,
        cv: Any = 5,
        monotone: Mapping[Any, int] | None = None,
        additive: bool = False,
        random: Any = None,
        level: float | None = 0.95,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.learner = learner
        self.max_rounds = max_rounds
        self.learning_rate = learning_rate
        self.line_search = line_search
        self.cv = cv
        self.monotone = monotone
        self.additive = additive
        self.random = random
        self.level = level
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def _finds_clusters(self) -> bool:
        """Folds that the user has laid out would cut any clusters that were found."""
        return isinstance(self.cv, SubgroupKFold) or not hasattr(self.cv, "get_n_splits")

    def _fit_ensemble(
        self, data: TrainingData, tests: PooledTests, X: pd.DataFrame, given: PooledTests
    ) -> Ensemble:
        learners, schedule = self.stated_learners(), self.schedule()
        if self.cv is None and len(learners) > 1:
            raise InputError(
                "Choosing among learners needs folds. Set `cv=5`, or give one learner."
            )
        data = replace(data, seed=seed_of(self.random_state), n_jobs=self.n_jobs)
        folds = None if self.cv is None else tuning.tuning_folds(self.cv, data, tests, X, given)
        if not can_learn(data, tests):
            schedule = replace(schedule, max_rounds=0)
        self.cv_results_: pd.DataFrame | None = None
        self.steps_: list[float] | None = None
        if not learners:
            return self._fit_default(data, tests, schedule.max_rounds, folds)
        self.learner_ = learners[0]
        if folds is not None:
            tuned = tuning.cross_validate(data, folds, learners, schedule)
            self.learner_, rounds, self.cv_results_ = tuned
            schedule = replace(schedule, max_rounds=rounds)
        ensemble, self.steps_ = tuning.fit_rounds(data, tests, self.learner_, schedule)
        return ensemble

    def _fit_default(
        self, data: TrainingData, tests: PooledTests, max_rounds: int, folds: list[Fold] | None
    ) -> Ensemble:
        self.learner_, effects = self.learner or Blend(), None
        if self.learner is None and folds is not None:
            self.learner_, self.cv_results_, effects = blend.tune(data, tests, folds, max_rounds)
        return blend.fit(data, tests, self.learner_ if max_rounds else Blend(0.0), effects)

    def stated_learners(self) -> list[Any]:
        """The learners to choose from, or none for the default model."""
        return [] if isinstance(self.learner, Blend | None) else checked_learners(self.learner)

    def schedule(self) -> tuning.BoostingSchedule:
        """The checked settings of the rounds."""
        rounds = self.max_rounds
        if rounds is None:
            rounds = LEARNER_ROUNDS if self.stated_learners() else DEFAULT_MODEL_ROUNDS
        schedule = tuning.BoostingSchedule(
            whole_number("max_rounds", rounds, 0, MAX_ROUNDS),
            number("learning_rate", self.learning_rate, above=0),
            flag("line_search", self.line_search),
        )
        if schedule.line_search and schedule.learning_rate > 1:
            raise InputError(
                f"`learning_rate=` is {self.learning_rate}, which would overshoot the line "
                "search's best step. Give at most 1, or set `line_search=False`."
            )
        return schedule

    @property
    def n_rounds_(self) -> int:
        return self.ensemble_.n_rounds if self.steps_ is None else len(self.steps_)

    def frozen(self) -> Self:
        """An unfitted copy with every tuned choice fixed, for a resample or fewer covariates."""
        fixed: Self = (
            super()
            .frozen()
            .set_params(
                learner=clone(self.learner_, safe=False),
                max_rounds=None if self.steps_ is None else self.n_rounds_,
                cv=None,
            )
        )
        return fixed

    def for_resample(self) -> Self:
        """Like `frozen`, but the default model seeks only the interactions that it found before."""
        fixed = self.frozen()
        if isinstance(fixed.learner, Blend):
            fixed.learner = replace(fixed.learner, interacting=self.ensemble_.interacting)
        return fixed

    def description(self) -> tuple[str, str]:
        method = "gradient boosting of the log-odds on the likelihood of the tests"
        tuned = "" if self.cv_results_ is None else ", tuned by cross-validation"
        return "Gradient boosting", f"{method}{tuned}."

    def tuning_summary(self) -> list[str]:
        """What cross-validation chose, in sentences. Empty if it did not run."""
        self.require_fit()
        if self.cv_results_ is None:
            return []
        if not self.n_rounds_:
            return ["No covariate improved the held-out predictions."]
        gains = gain_lines(self.cv_results_, self.schedule().max_rounds)
        return [learner_line(self.learner_, self.n_rounds_), *gains]

    def _opening_lines(self) -> list[str]:
        if (lines := self.tuning_summary()) or not self.n_rounds_:
            return lines
        return [learner_line(self.learner_, self.n_rounds_)]
