"""What every model of individual risk offers."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metadata_routing import UNUSED

from poolboost.arrays import Floats
from poolboost.data.covariates import paired
from poolboost.data.frames import has_names, index_of, labelled_like, rows_error
from poolboost.data.levels import BLANK_LABEL
from poolboost.data.pooled_tests import PooledTests
from poolboost.data.subgroups import with_subgroup_mates
from poolboost.errors import InputError
from poolboost.files import FilePath
from poolboost.inference.accuracy import accuracy_table, with_estimates
from poolboost.inference.shared_values import FoundClusters, with_found_clusters
from poolboost.inference.sites.groupings import (
    ENOUGH_SITES,
    POOLS,
    clustered_by_sites,
    grouping_by,
    site_terms,
)
from poolboost.inference.sites.result import Fitted, component_table, is_exact
from poolboost.likelihood.links import LOGIT, Link
from poolboost.models.saving import model_file
from poolboost.parallel import one_blas_thread


class RiskModel(RegressorMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """A scikit-learn estimator whose ``y`` is a `PooledTests`.

    Explanations, reports, plans and workflows use only what is declared here.
    """

    file_kind: ClassVar[str]
    """Its name in a model file."""
    weighs_repeats: ClassVar[bool] = False
    """Whether `_fit` takes rows that stand for several pools as they are."""

    has_coefficients: ClassVar[bool] = False
    """Whether it has a regression's table of terms, `summary_frame`, for a report to show."""

    random: Any

    __metadata_request__fit: ClassVar = {"tests": UNUSED}
    __metadata_request__score: ClassVar = {"tests": UNUSED}

    def fit(
        self, X: Any, y: PooledTests | None = None, *, tests: PooledTests | None = None
    ) -> Self:
        """Fit to covariates ``X``, with one row for each row of the tests, which are ``y``."""
        frame, tests = paired(X, tests if y is None else y, keep_repeats=self.weighs_repeats)
        # A failed fit must not pass for the earlier one.
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        with one_blas_thread():
            self._fit(frame, tests, by_name=has_names(X))
        return self

    @abstractmethod
    def _fit(self, frame: pd.DataFrame, tests: PooledTests, *, by_name: bool) -> None:
        """Set the fitted attributes. Without ``by_name``, the columns are x0, x1 and so on."""

    def __sklearn_is_fitted__(self) -> bool:
        return "fit_" in vars(self)

    def require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            name = type(self).__name__
            raise NotFittedError(f"This {name} is not fitted yet. Call fit(X, tests) first.")

    @property
    def _fitted(self) -> Fitted:
        self.require_fit()
        fit: Fitted = self.fit_
        return fit

    @property
    @abstractmethod
    def covariate_kinds_(self) -> dict[str, str]:
        """Each covariate's kind: number, boolean, date or category."""

    @property
    def exact_(self) -> bool:
        """False if the fit rests on an approximate likelihood."""
        return is_exact(self._fitted)

    @property
    def link_(self) -> Link:
        return LOGIT

    @property
    def site_columns_(self) -> list[str]:
        """The columns that name sites with random effects. They are among the covariates."""
        return []

    @property
    def clusters_found_(self) -> list[str]:
        """The covariates whose shared values the fit treated as clusters."""
        return list(self._fitted.clusters_found)

    @property
    def random_effects_(self) -> pd.DataFrame:
        """The standard deviation of each level of sites, with its interval."""
        return component_table(self._fitted.sites)

    @property
    def site_effects_(self) -> dict[str, pd.DataFrame]:
        """For each level of sites, a table of their shrunken effects and risks."""
        tables = self._fitted.sites.tables if self._fitted.sites else {}
        return {name: table.copy() for name, table in tables.items()}

    @property
    def accuracy_(self) -> pd.DataFrame:
        """Whatever was estimated of the assay, with intervals."""
        return accuracy_table(self._fitted.accuracy)

    @property
    def is_linear(self) -> bool:
        """Whether each covariate has only a slope, or an offset for each level."""
        return False

    def regression_settings(self) -> dict[str, str]:
        """Any formula and link with which a regression would be this model again."""
        return {}

    def linear_predictor(self, X: Any) -> tuple[Floats, dict[str, float]] | None:
        """The design matrix and its coefficients, if the score is their product."""
        return None

    @property
    def n_features_in_(self) -> int:
        return len(self.covariate_kinds_)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        return np.array(list(self.covariate_kinds_), dtype=object)

    @abstractmethod
    def decision_function(self, X: Any) -> Floats:
        """Each row's score, on the scale of the link; NaN where the model has no prediction."""

    def covariate_score(self, X: Any) -> Floats:
        """The score without the effects of any sites that are known only by their covariates."""
        return self.decision_function(X)

    def predict(self, X: Any) -> Floats:
        """The risk that one specimen of each row is positive, in the order of ``X``.

        The array remembers a frame's index, by which the tests and other columns are matched to it.
        """
        score = self.decision_function(X)
        return labelled_like(self.link_.risk(score), X)

    def log_odds(self, X: Any) -> Floats:
        """Each row's log-odds, whatever the link."""
        score, link = self.decision_function(X), self.link_
        return score if link is LOGIT else link.log_risk(score) - link.log_complement(score)

    def risk_table(self, X: Any) -> pd.DataFrame:
        """Each row's ``risk``, with ``lower`` and ``upper`` limits if the model has them."""
        return pd.DataFrame({"risk": self.predict(X)}, index_of(X))

    def score(
        self,
        X: Any,
        y: PooledTests | None = None,
        sample_weight: None = None,
        *,
        tests: PooledTests | None = None,
    ) -> float:
        """The log-likelihood of the tests, divided by the number of tested rows."""
        if sample_weight is not None:
            raise InputError("Pooled tests take no sample_weight: a pool's rows share one result.")
        frame, tests = paired(X, tests if y is None else y, keep_repeats=True)
        score = self.decision_function(frame if X is None or has_names(X) else X)
        if (blank := np.isnan(score) & tests.tested).any():
            kept = tests.tested & ~with_subgroup_mates(tests, blank)
            if not (self._drops_blanks and kept.any()):
                remedy = "Fill in the covariates."
                raise rows_error(frame.index, blank, "There is no prediction for", remedy)
            score, tests = score[kept], tests[kept]
        tests.warn_if_approximate()
        likelihood = self.with_fitted_accuracy(tests).likelihood
        found = likelihood.evaluate(np.nan_to_num(score), self.link_)
        return found.log_likelihood / int(tests.repeats @ tests.tested)

    @property
    def _drops_blanks(self) -> bool:
        return False

    def clustered(
        self, X: pd.DataFrame, tests: PooledTests, fewest_sites: int = ENOUGH_SITES
    ) -> tuple[PooledTests, list[str]]:
        """The tests with the clusters that the model finds, or its sites, and their columns.

        Of nested sites it takes the coarsest that are many enough. Tests that it leaves as they
        are come with no columns.
        """
        if tests.clusters is None and (found := self._found_clusters(X, tests)):
            return found.tests, found.names
        if not (names := self.site_columns_):
            return tests, []
        labels = X.loc[tests.tested, names].astype(object).fillna(BLANK_LABEL)
        keys = [[name for name in each if name in names] for each in self.site_effects_.values()]
        groupings = [grouping_by(labels, "", key) for key in keys if key]
        return clustered_by_sites(tests, groupings, fewest_sites)

    def _found_clusters(self, X: pd.DataFrame, tests: PooledTests) -> FoundClusters | None:
        """The clusters that a fit finds in tests that state none, from shared covariate values."""
        if self.clusters_found_:
            return with_found_clusters(X, tests, known=self.clusters_found_)
        # A flexible model has absorbed the clusters' differences, so its scores would hide them.
        return None if self.site_columns_ else with_found_clusters(X, tests)

    def with_fitted_accuracy(self, tests: PooledTests) -> PooledTests:
        """The tests, with the model's estimates wherever their accuracy is to be estimated."""
        return tests if tests.accuracy_known else with_estimates(tests, self._fitted.accuracy)

    def _random_for_refits(self) -> Any:
        """A refit does not look for alike pool-mates, and would then be another model."""
        terms = site_terms(self.random)
        found = self.__sklearn_is_fitted__() and POOLS in self.random_effects_.index
        return [*terms, POOLS] if found and POOLS not in terms else self.random

    @abstractmethod
    def frozen(self) -> Self:
        """An unfitted copy with every tuned choice fixed, for a resample or fewer covariates."""

    def for_resample(self) -> Self:
        """An unfitted copy for a bootstrap resample of the same covariates."""
        return self.frozen()

    def retuned(self) -> Self:
        """An unfitted copy that makes every tuned choice afresh."""
        return self.frozen()

    @abstractmethod
    def summary(self) -> str:
        """What was fitted, as text."""

    @abstractmethod
    def description(self) -> tuple[str, str]:
        """Its name, and the end of the sentence "Risk was modelled by", for a report."""

    def tuning_summary(self) -> list[str] | None:
        """What cross-validation chose: empty if it did not run, and None with nothing to tune."""
        return None

    def save(self, path: FilePath) -> None:
        """Write the model as JSON, for `poolboost.load` and ``poolboost predict``."""
        model_file.save(self, path)
