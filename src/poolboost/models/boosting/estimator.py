"""`PoolBoost`: gradient boosting on the likelihood of pooled tests."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from poolboost.arguments import flag, positive_number, whole_number
from poolboost.arrays import Floats
from poolboost.data.encoding import CovariateEncoder
from poolboost.data.fields import Fields
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.models.base import RiskModel
from poolboost.models.boosting import blend, tuning
from poolboost.models.boosting.blend import Blend
from poolboost.models.boosting.design import Design, SettledMonotone, monotone_by_name
from poolboost.models.boosting.forest import Forest
from poolboost.models.boosting.learners import (
    checked_learners,
    learner_to_dict,
    read_learner,
)
from poolboost.models.boosting.terms import Ensemble
from poolboost.models.boosting.training import can_learn, planned_folds, training_data
from poolboost.parallel import one_blas_thread
from poolboost.text import counted

MAX_ROUNDS = 100_000
LEARNER_ROUNDS = 100
DEFAULT_MODEL_ROUNDS = 2_000


class PoolBoost(RiskModel):
    """Each individual's risk as a flexible function of covariates, from any pooled tests.

    Parameters
    ----------
    learner : learner or list of learners, optional
        `Tree`, `Spline`, `Kernel`, `Linear` or a scikit-learn regressor. A list is a grid to
        choose from. By default the model finds curves, thresholds and interactions by itself,
        and blends them with trees as far as held-out tests agree.
    max_rounds : int, optional
        The most rounds that cross-validation may choose; with ``cv=None``, the number of rounds.
        It is 100 for a stated learner. The default model stops its trees itself, by 2,000.
    learning_rate : float
        Each round's step is the line search's optimum times this. For stated learners only.
    line_search : bool
        If False, each step is ``learning_rate`` itself.
    cv : int, splitter or None
        The number of folds. Subgroups and clusters stay whole.
    monotone : dict, optional
        1 for a covariate with which the risk never falls, -1 for one with which it never rises.
    additive : bool
        Allow no interactions between covariates.
    n_jobs : int, optional
        The number of threads; by default, one a core. It never changes the model.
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
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _fit(self, X: pd.DataFrame, tests: PooledTests, *, by_name: bool) -> None:
        learners, schedule = self._learners(), self._schedule()
        if self.cv is None and len(learners) > 1:
            raise InputError("Choosing among learners needs folds. Set cv=5, or give one learner.")
        encoder, design, tested = training_data(
            X,
            tests,
            monotone=self.monotone,
            additive=self.additive,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
        )
        cv = planned_folds(self.cv, X, tests)
        if not can_learn(design, tested):
            schedule = replace(schedule, max_rounds=0)
        self.cv_results_: pd.DataFrame | None = None
        self.steps_: list[float] | None = None
        with one_blas_thread():
            if learners:
                self._fit_learners(design, tested, learners, schedule, cv)
            else:
                self._fit_default(design, tested, schedule.max_rounds, cv)
        self.encoder_, self._exact = replace(encoder, by_name=by_name), tested.exact

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "encoder_")

    def _fit_learners(
        self,
        design: Design,
        tests: PooledTests,
        learners: list[Any],
        schedule: tuning.Schedule,
        cv: Any,
    ) -> None:
        self.learner_ = learners[0]
        if self.cv is not None:
            results = tuning.cross_validate(design, tests, learners, schedule, cv)
            index, rounds = divmod(int(np.argmax(results["selected"])), schedule.max_rounds + 1)
            self.learner_, self.cv_results_ = learners[index], results
            schedule = replace(schedule, max_rounds=rounds)
        self.ensemble_, self.steps_ = tuning.fit_rounds(design, tests, self.learner_, schedule)

    def _fit_default(self, design: Design, tests: PooledTests, max_rounds: int, cv: Any) -> None:
        self.learner_, effects = self.learner or Blend(), None
        if self.learner is None and self.cv is not None:
            self.learner_, self.cv_results_, effects = blend.tune(design, tests, cv, max_rounds)
        self.ensemble_ = blend.fit(design, tests, self.learner_, max_rounds, effects)

    def _learners(self) -> list[Any]:
        """The learners to choose from, or none for the default model."""
        return [] if isinstance(self.learner, Blend | None) else checked_learners(self.learner)

    def _schedule(self) -> tuning.Schedule:
        rounds = self.max_rounds
        if rounds is None:
            rounds = LEARNER_ROUNDS if self._learners() else DEFAULT_MODEL_ROUNDS
        schedule = tuning.Schedule(
            whole_number("max_rounds", rounds, 0, MAX_ROUNDS),
            positive_number("learning_rate", self.learning_rate),
            flag("line_search", self.line_search),
        )
        if schedule.line_search and schedule.learning_rate > 1:
            raise InputError(
                f"learning_rate is {self.learning_rate}, which would overshoot the line search's "
                "best step. Give at most 1, or set line_search=False."
            )
        return schedule

    def decision_function(self, X: Any) -> Floats:
        """The log-odds that one specimen of each row is positive."""
        check_is_fitted(self)
        return self.ensemble_.predict(self.encoder_.transform(X))

    @property
    def exact_(self) -> bool:
        return self._exact

    @property
    def n_rounds_(self) -> int:
        if self.steps_ is not None:
            return len(self.steps_)
        return sum(len(t.roots) if isinstance(t, Forest) else 1 for t in self.ensemble_.terms)

    @property
    def covariate_kinds_(self) -> dict[str, str]:
        return self.encoder_.kinds

    def frozen(self) -> Self:
        """An unfitted copy with every tuned choice fixed, for a resample or fewer covariates."""
        check_is_fitted(self)
        monotone = SettledMonotone(monotone_by_name(self.monotone, self.encoder_))
        fixed: Self = clone(self).set_params(
            learner=clone(self.learner_, safe=False),
            max_rounds=None if self.steps_ is None else self.n_rounds_,
            cv=None,
            monotone=monotone,
        )
        return fixed

    def summary(self) -> str:
        """What was fitted, in a few lines."""
        check_is_fitted(self)
        lines = [f"{counted(self.n_rounds_, 'round')} of {tuning.describe(self.learner_)}."]
        if isinstance(self.learner_, Blend):
            lines = [f"Self-tuned blend: {self.learner_.describe()}."]
        if not self.n_rounds_:
            lines = [f"One risk for all rows: {expit(self.ensemble_.intercept):.3g}."]
        if (results := self.cv_results_) is not None and self.n_rounds_:
            chosen = results[results["selected"]].iloc[0]
            gain = chosen["log_likelihood"] - results["log_likelihood"].iloc[0]
            lines.append(
                f"Held-out log-likelihood {chosen['log_likelihood']:.1f}, which is {gain:.1f} "
                f"(standard error {chosen['std_error']:.1f}) above one risk for all."
            )
            if chosen["rounds"] >= self._schedule().max_rounds:
                lines.append("The last round was the best, so a higher max_rounds may do better.")
        if not self.exact_:
            lines.append("The likelihood is approximate (belief propagation).")
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        check_is_fitted(self)
        schedule, results = self._schedule(), self.cv_results_
        learners = [self.learner] if isinstance(self.learner, Blend) else self._learners()
        seeded = isinstance(self.random_state, int | np.integer)
        folds = self.cv.get_n_splits() if hasattr(self.cv, "get_n_splits") else self.cv
        return {
            "settings": {
                "learners": [_learner_to_dict(each) for each in learners],
                **vars(schedule),
                "cv": None if folds is None else int(folds),
                "monotone": monotone_by_name(self.monotone, self.encoder_),
                "additive": bool(self.additive),
                "random_state": int(self.random_state) if seeded else None,
            },
            "exact": self.exact_,
            "learner": _learner_to_dict(self.learner_),
            "steps": self.steps_,
            "encoder": self.encoder_.to_dict(),
            "ensemble": self.ensemble_.to_dict(),
            "cv_results": None if results is None else tuning.results_to_dict(results),
        }

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> Self:
        fields = Fields(content)
        settings = fields.record("settings")
        learners = [_read_learner(each) for each in settings.records("learners")]
        signs = settings.record("monotone")
        model = cls(
            learners[0] if len(learners) == 1 else learners or None,
            max_rounds=settings.integer("max_rounds"),
            learning_rate=settings.number("learning_rate"),
            line_search=settings.flag("line_search"),
            cv=None if settings.is_null("cv") else settings.integer("cv"),
            monotone={name: signs.integer(name, -1, 1) for name in signs.content} or None,
            additive=settings.flag("additive"),
            random_state=None
            if settings.is_null("random_state")
            else settings.integer("random_state"),
        )
        model._exact = fields.flag("exact")
        model.learner_ = _read_learner(fields.record("learner"))
        model.steps_ = None if fields.is_null("steps") else fields.numbers("steps").tolist()
        model.encoder_ = CovariateEncoder.from_dict(fields.record("encoder").content)
        model.ensemble_ = Ensemble.from_dict(
            fields.record("ensemble").content, model.encoder_.features
        )
        model.cv_results_ = None
        if not fields.is_null("cv_results"):
            model.cv_results_ = tuning.read_results(fields.record("cv_results"))
        model._schedule()  # Both raise for settings that no fit could have had.
        monotone_by_name(model.monotone, model.encoder_)
        return model


def _learner_to_dict(learner: Any) -> dict[str, Any]:
    return learner.to_dict() if isinstance(learner, Blend) else learner_to_dict(learner)


def _read_learner(fields: Fields) -> Any:
    return Blend.read(fields) if fields.text("type") == "blend" else read_learner(fields)
