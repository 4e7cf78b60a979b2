"""What the models whose log-odds are an `Ensemble` of encoded covariates have in common."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import pandas as pd
from sklearn.base import clone

from poolboost.arguments import flag
from poolboost.arrays import Floats
from poolboost.data.encoding import CovariateEncoder
from poolboost.data.pooled_tests import PooledTests
from poolboost.feedback import warn
from poolboost.inference.shared_values import with_found_clusters
from poolboost.models.base import RiskModel
from poolboost.models.ensemble.data import TrainingData
from poolboost.models.ensemble.monotone import SettledMonotone, monotone_by_name
from poolboost.models.ensemble.terms import Ensemble
from poolboost.models.ensemble.training import EnsembleFit, training_data


class EnsembleModel(RiskModel):
    """A subclass has these settings, and fits an ensemble to the encoded rows."""

    monotone: Mapping[Any, int] | None
    additive: bool
    fit_: EnsembleFit

    def _fit(self, frame: pd.DataFrame, tests: PooledTests, *, by_name: bool) -> None:
        found = with_found_clusters(frame, tests) if self._finds_clusters else None
        if found is not None:
            warn(found.note)
            tests = found.tests
        encoder, data, tested = training_data(
            frame, tests, self.monotone, flag("additive", self.additive)
        )
        ensemble = self._fit_ensemble(data, tested, frame, tests)
        names = () if found is None else tuple(found.names)
        self.fit_ = EnsembleFit(replace(encoder, by_name=by_name), ensemble, tested.exact, names)

    @property
    def _finds_clusters(self) -> bool:
        return True

    @abstractmethod
    def _fit_ensemble(
        self, data: TrainingData, tests: PooledTests, X: pd.DataFrame, given: PooledTests
    ) -> Ensemble:
        """Fit to the tested rows. ``X`` and ``given`` hold all the rows, in the user's order."""

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fit_")

    @property
    def _fitted(self) -> EnsembleFit:
        self.require_fit()
        return self.fit_

    def decision_function(self, X: Any) -> Floats:
        """The log-odds that one specimen of each row is positive."""
        return self._fitted.log_odds(X)

    @property
    def encoder_(self) -> CovariateEncoder:
        return self._fitted.encoder

    @property
    def ensemble_(self) -> Ensemble:
        return self._fitted.ensemble

    @property
    def exact_(self) -> bool:
        return self._fitted.exact

    @property
    def clusters_found_(self) -> list[str]:
        """The covariates whose shared values were treated as clusters."""
        return list(self._fitted.clusters_found)

    @property
    def covariate_kinds_(self) -> dict[str, str]:
        return self.encoder_.kinds

    def frozen(self) -> Self:
        """An unfitted copy with every tuned choice fixed, for a resample or fewer covariates."""
        monotone = SettledMonotone(monotone_by_name(self.monotone, self.encoder_))
        fixed: Self = clone(self).set_params(monotone=monotone)
        return fixed
