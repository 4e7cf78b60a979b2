"""The people a study would sample, with the model assumed to be true of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arguments import proportion
from poolboost.arrays import Floats, Ints
from poolboost.data.covariates import INTERCEPT
from poolboost.data.validation import probabilities
from poolboost.errors import InputError
from poolboost.likelihood.links import LOGIT, Link

PREVALENCE = "prevalence"
RISK_SLOPE = "risk_slope"


@dataclass(frozen=True)
class AssumedPopulation:
    """Each person's score, and its derivative with respect to each coefficient."""

    score: Floats
    design: Floats
    coefficients: dict[str, float]
    link: Link = LOGIT

    @cached_property
    def risk(self) -> Floats:
        """Each person's chance of being positive."""
        return self.link.risk(self.score)

    @property
    def is_uniform(self) -> bool:
        """Whether everyone is the same, so that grouping cannot matter."""
        return bool(self.design.shape[1] == 1)

    def take(self, rows: Ints) -> "AssumedPopulation":
        """These people, repeats allowed."""
        return replace(self, score=self.score[rows], design=self.design[rows])

    @cached_property
    def estimates(self) -> dict[str, float]:
        """What a study would estimate: the prevalence, then any coefficients."""
        return {PREVALENCE: float(self.risk.mean()), **self.coefficients}

    @cached_property
    def gradients(self) -> Floats:
        """Each estimate's derivatives with respect to the coefficients, one row per estimate."""
        of_prevalence = np.exp(self.link.log_slope(self.score)) @ self.design / len(self.score)
        return np.vstack([of_prevalence, np.eye(self.design.shape[1])[: len(self.coefficients)]])


def assumed_population(prevalence: Any, X: Any, model: Any, risk: Any) -> AssumedPopulation:
    """The population that exactly one of ``prevalence``, ``model`` and ``risk`` describes."""
    if sum(given is not None for given in (prevalence, model, risk)) != 1:
        raise InputError(
            "Give exactly one of: a prevalence; a model, fitted or assumed, with a sample of "
            "covariates; or each specimen's risk."
        )
    if prevalence is not None:
        return _around(LOGIT.score(np.array([proportion("The prevalence", prevalence)])))
    if risk is not None:
        risk = probabilities(risk, "The risk")
        if ((risk == 0) | (risk == 1)).any():
            raise InputError("Planning needs risks above 0 and below 1, not known statuses.")
        return _around(LOGIT.score(risk))
    if X is None or not len(X):
        raise InputError("A model needs a sample of the covariates that the study would meet.")
    if isinstance(model, Mapping | pd.Series):
        return logistic_population(X, dict(model.items()))
    from poolboost.models.base import RiskModel  # Only now, as scikit-learn is slow to import.

    if not isinstance(model, RiskModel):
        raise InputError(
            "The model must be a fitted PoolGLM or PoolBoost, or coefficients by name."
        )
    score = model.decision_function(X)
    if not np.isfinite(score).all():
        raise InputError("The model gives no risk for some rows. Fill or drop their blanks.")
    if (linear := model.linear_predictor(X)) is None:
        return _around(model.log_odds(X))
    design, coefficients = linear
    return AssumedPopulation(
        score, design, coefficients if len(coefficients) > 1 else {}, model.link_
    )


def logistic_population(X: Any, coefficients: Mapping[Any, Any]) -> AssumedPopulation:
    """People whose log-odds are linear in the named columns."""
    if INTERCEPT not in coefficients:
        raise InputError(f"The coefficients need one named {INTERCEPT}: the log-odds at zero.")
    names = [name for name in coefficients if name != INTERCEPT]
    values = {name: coefficients[name] for name in [INTERCEPT, *names]}
    if not all(isinstance(value, Real) and np.isfinite(float(value)) for value in values.values()):
        raise InputError(f"Each coefficient must be a finite number, but they are {values}.")
    design = np.column_stack([np.ones(len(X)), *(_numbers(X, name) for name in names)])
    return AssumedPopulation(design @ list(values.values()), design, values if names else {})


def _numbers(X: Any, name: str) -> Floats:
    if name not in getattr(X, "columns", ()):
        raise InputError(f"There is a coefficient for {name!r}, but the table has no such column.")
    try:
        values = np.asarray(X[name], np.float64)
    except (TypeError, ValueError):
        values = np.array([np.nan])
    if not np.isfinite(values).all():
        raise InputError(f"Column {name!r} has a coefficient, so it needs a number in every row.")
    return values


def _around(log_odds: Floats) -> AssumedPopulation:
    """Risks with no coefficients of their own: estimate their level, and how steeply they vary."""
    if np.ptp(log_odds) < 1e-9:
        return AssumedPopulation(
            np.full(len(log_odds), log_odds[0]), np.ones((len(log_odds), 1)), {}
        )
    design = np.column_stack([log_odds - log_odds.mean(), np.ones(len(log_odds))])
    return AssumedPopulation(log_odds, design, {RISK_SLOPE: 1.0})
