"""The true log-odds, as a model that explanations accept."""

import numpy as np

from poolboost.models.base import RiskModel


class KnownModel(RiskModel):
    """A formula in the place of a fitted model."""

    covariate_kinds_, exact_ = None, True
    _fit = frozen = summary = description = None

    def __init__(self, formula, covariate_kinds_):
        self.formula, self.covariate_kinds_ = formula, covariate_kinds_

    def __sklearn_is_fitted__(self):
        return True

    def decision_function(self, X):
        return np.asarray(self.formula(X), float)
