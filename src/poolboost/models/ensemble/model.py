"""What the models whose log-odds are an `Ensemble` of encoded covariates have in common."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import pandas as pd
from sklearn.base import clone

from poolboost.arguments import check_level, flag
from poolboost.arrays import Floats
from poolboost.data.encoding import CovariateEncoder
from poolboost.data.pooled_tests import PooledTests
from poolboost.inference.accuracy import filled_in
from poolboost.inference.fitted_accuracy import accuracy_table
from poolboost.inference.sites.groupings import site_columns
from poolboost.inference.sites.result import spread_table
from poolboost.models.base import RiskModel
from poolboost.models.ensemble.data import TrainingData
from poolboost.models.ensemble.fitted import EnsembleFit
from poolboost.models.ensemble.fitting import fit_with_sites_and_assay
from poolboost.models.ensemble.monotone import SettledMonotone, monotone_by_name
from poolboost.models.ensemble.sites import plan_sites
from poolboost.models.ensemble.terms import Ensemble
from poolboost.models.ensemble.training import training_data


class EnsembleModel(RiskModel):
    """A subclass has these settings, and fits an ensemble to the encoded rows."""

    monotone: Mapping[Any, int] | None
    additive: bool
    random: Any
    level: float | None
    fit_: EnsembleFit

    def _fit(self, frame: pd.DataFrame, tests: PooledTests, *, by_name: bool) -> None:
        additive = flag("additive", self.additive)
        level = None if self.level is None else check_level(self.level)
        monotone = self.monotone if isinstance(self.monotone, Mapping) else {}
        plan = plan_sites(frame, tests, self.random, monotone, detect=self._finds_clusters)
        covariates = frame.drop(columns=list(plan.columns))

        def fit_scores(known: PooledTests) -> EnsembleFit:
            encoder, data, tested = training_data(covariates, known, self.monotone, additive)
            ensemble = self._fit_ensemble(data, tested, frame, known)
            return EnsembleFit(replace(encoder, by_name=by_name), ensemble, tested.exact)

        insist = level is not None and bool(site_columns(self.random))
        self.fit_ = fit_with_sites_and_assay(fit_scores, covariates, plan, level, insist=insist)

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
        return self.encoder_.kinds | dict.fromkeys(self.site_columns_, "category")

    @property
    def site_columns_(self) -> list[str]:
        return list(self._fitted.site_columns)

    @property
    def random_effects_(self) -> pd.DataFrame:
        return spread_table(self._fitted.sites)

    @property
    def site_effects_(self) -> dict[str, pd.DataFrame]:
        tables = self._fitted.sites.tables if self._fitted.sites else {}
        return {name: table.copy() for name, table in tables.items()}

    @property
    def accuracy_(self) -> pd.DataFrame:
        return accuracy_table(self._fitted.accuracy)

    def with_fitted_accuracy(self, tests: PooledTests) -> PooledTests:
        return filled_in(tests, {one.unknown: one.estimate for one in self._fitted.accuracy})

    def frozen(self) -> Self:
        """An unfitted copy with every tuned choice fixed, for a resample or fewer covariates."""
        monotone = SettledMonotone(monotone_by_name(self.monotone, self.encoder_))
        fixed: Self = clone(self).set_params(monotone=monotone, level=None)
        return fixed

    def retuned(self) -> Self:
        fresh: Self = clone(self).set_params(level=None)
        return fresh
