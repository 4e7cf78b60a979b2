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
from poolboost.inference.sites.groupings import POOLS, site_columns, site_terms
from poolboost.models.base import RiskModel
from poolboost.models.ensemble.data import TrainingData
from poolboost.models.ensemble.fitted import EnsembleFit
from poolboost.models.ensemble.fitting import fit_with_sites_and_assay
from poolboost.models.ensemble.monotone import CheckedConstraints, monotone_by_name
from poolboost.models.ensemble.sites import plan_sites
from poolboost.models.ensemble.summary import SUM_OF_EFFECTS, summary_lines
from poolboost.models.ensemble.terms import Ensemble
from poolboost.models.ensemble.training import training_data


class EnsembleModel(RiskModel):
    """A subclass has these settings, and fits an ensemble to the encoded rows."""

    monotone: Mapping[Any, int] | None
    additive: bool
    level: float | None
    fit_: EnsembleFit
    _fitted: EnsembleFit

    def _fit(self, frame: pd.DataFrame, tests: PooledTests, *, by_name: bool) -> None:
        additive = flag("additive", self.additive)
        level = None if self.level is None else check_level(self.level)
        monotone = self.monotone if isinstance(self.monotone, Mapping) else {}
        plan = plan_sites(frame, tests, self.random, monotone, detect=self._finds_clusters)
        plan = replace(plan, pool_effects=POOLS in site_terms(self.random))
        covariates = frame.drop(columns=list(plan.columns))

        def fit_scores(known: PooledTests) -> EnsembleFit:
            encoder, data, tested = training_data(covariates, known, self.monotone, additive)
            ensemble = self._fit_ensemble(data, tested, frame, known)
            return EnsembleFit(replace(encoder, by_name=by_name), ensemble, tested.exact)

        required = level is not None and bool(site_columns(self.random))
        self.fit_ = fit_with_sites_and_assay(fit_scores, covariates, plan, level, required=required)

    @property
    def _finds_clusters(self) -> bool:
        return True

    @abstractmethod
    def _fit_ensemble(
        self, data: TrainingData, tests: PooledTests, X: pd.DataFrame, given: PooledTests
    ) -> Ensemble:
        """Fit to the tested rows. ``X`` and ``given`` hold all the rows, in the user's order."""

    def decision_function(self, X: Any) -> Floats:
        """The log-odds that one specimen of each row is positive."""
        return self._fitted.log_odds(X)

    def covariate_score(self, X: Any) -> Floats:
        return self._fitted.typical_log_odds(X)

    @property
    def encoder_(self) -> CovariateEncoder:
        return self._fitted.encoder

    @property
    def ensemble_(self) -> Ensemble:
        return self._fitted.ensemble

    @property
    def covariate_kinds_(self) -> dict[str, str]:
        return self.encoder_.kinds | dict.fromkeys(self.site_columns_, "category")

    @property
    def site_columns_(self) -> list[str]:
        return list(self._fitted.site_columns)

    def summary(self) -> str:
        """What was fitted, in a few lines."""
        return "\n".join([*self._opening_lines(), *summary_lines(self._fitted)])

    def _opening_lines(self) -> list[str]:
        return [SUM_OF_EFFECTS] if self.ensemble_.terms else []

    def frozen(self) -> Self:
        """An unfitted copy with every tuned choice fixed, for a resample or fewer covariates."""
        monotone = CheckedConstraints(monotone_by_name(self.monotone, self.encoder_))
        fixed: Self = self.retuned().set_params(monotone=monotone)
        return fixed

    def retuned(self) -> Self:
        fresh: Self = clone(self).set_params(level=None, random=self._random_for_refits())
        return fresh
