"""`PoolGLM`: regression of individual risk on covariates, from pooled tests."""

from typing import Any, Self

import numpy as np
import pandas as pd

from poolboost.arguments import check_level
from poolboost.arrays import Floats
from poolboost.data.covariates import paired
from poolboost.data.frames import index_of
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.inference.shared_values import FoundClusters, with_found_clusters
from poolboost.likelihood.links import Link
from poolboost.models.base import RiskModel
from poolboost.models.regression import summary
from poolboost.models.regression.fitting import RegressionFit
from poolboost.models.regression.result import Regression, regression_of
from poolboost.models.regression.settings import RegressionSettings
from poolboost.models.regression.training import TrainingRows, prepare
from poolboost.parallel import one_blas_thread


class PoolGLM(RegressionSettings, RiskModel):
    """A generalised linear model of one specimen's risk, fitted to tests under any protocol.

    Errors are cluster-robust if the tests have clusters, or if results vary too much between the
    groups that share a covariate's value. An accuracy given as ``"estimate"`` is fitted with the
    coefficients.

    Parameters
    ----------
    link : {"logit", "probit", "cloglog"}
    formula : str, optional
        Such as ``"age + C(site) * bs(week, df=4)"``. By default every column of ``X`` is a term.
    method : {"direct", "em"}
        Newton's method on the likelihood, or EM on the unseen statuses. The estimate is the same.
    random : str or list of str, optional
        Columns of ``X`` whose sites each have a normal effect, as ``(1|site)`` gives in a formula.
        ``"village/site"`` nests, and a list crosses.
    ridge : float
        Takes ``ridge / 2`` times the sum of the squared slopes, each per standard deviation of
        its column, from the log-likelihood.
    interval : {"wald", "profile", None}
        With "wald", profile limits are still used where a Wald interval would mislead. None never
        profiles, which suits simulations.
    level : float
        The confidence level.
    missing : {"error", "drop"}
        "drop" leaves out every pool that holds a blank covariate.
    rare : {"keep", "merge"}
        A model that keeps a level with fewer than five specimens cannot be saved.
    sandwich : {"corrected", "plain"}
        With clusters: corrected for their leverage, or only by G / (G - 1).
    lenient : bool
        For refits on resamples: leave out collinear columns, and terms whose covariate is absent.

    Attributes
    ----------
    coefficients_, std_errors_ : Series
        By term. A coefficient with no finite estimate is infinite, or NaN if its sign is open too.
    covariance_ : DataFrame
    separated_ : list of str
        The terms with no finite estimate.
    converged_ : bool
        Whether a single finite maximum was reached.
    accuracy_ : DataFrame
        Each estimated sensitivity and specificity, with its profile interval.
    random_effects_ : DataFrame
        For each grouping of sites: its SD with a profile interval, a test of it, and the ICC.
    site_effects_ : dict of DataFrame
        For each grouping, every site's shrunken effect and risk, with intervals.
    clusters_found_ : list of str
        The covariates whose shared values were taken as clusters.
    log_likelihood_, aic_, bic_ : float
    notes_ : list of str

    Examples
    --------
    >>> import numpy as np
    >>> import poolboost as pb
    >>> age = np.linspace(15, 45, 4000)
    >>> risk = 1 / (1 + np.exp(1 + 0.05 * age))
    >>> tests = pb.simulate(risk, "dorfman:4", sensitivity=0.95, specificity=0.98, random_state=0)
    >>> model = pb.PoolGLM().fit({"age": age}, tests)
    >>> lower, upper = model.conf_int().loc["age"]
    >>> bool(lower < -0.05 < upper)
    True
    """

    file_kind = "glm"
    weighs_repeats = has_coefficients = True
    fit_: Regression
    _fitted: Regression

    @classmethod
    def of(cls, fitted: Regression) -> Self:
        """The estimator around a fit that a command made, or that a file holds."""
        model = cls(**vars(fitted.settings))
        model.fit_ = fitted
        return model

    def _fit(self, frame: pd.DataFrame, tests: PooledTests, *, by_name: bool) -> None:
        settings = self.checked()
        rows = prepare(frame, tests, settings, by_name=by_name)
        self.fit_ = regression_of(RegressionFit.of(rows, settings))

    def _rows(self, X: Any, tests: PooledTests) -> TrainingRows:
        frame, tests = paired(X, tests, keep_repeats=True)
        return prepare(frame, tests, self.checked(), covariates=self._fitted_covariates())

    def _fitted_covariates(self) -> list[str] | None:
        return list(self.fit_.inputs.kinds) if self.__sklearn_is_fitted__() else None

    @property
    def _terms(self) -> "pd.Index[str]":
        return pd.Index(self._fitted.inputs.design.names, name="term")

    @property
    def _drops_blanks(self) -> bool:
        return self.missing == "drop"

    @property
    def link_(self) -> Link:
        return self._fitted.link

    @property
    def ratio_name_(self) -> str | None:
        """What the exponential of a coefficient is: ``odds_ratio``, ``rate_ratio`` or None."""
        return summary.RATIOS.get(self.link_.name)

    @property
    def effect_terms_(self) -> list[str]:
        """The coefficients that mean something alone, unlike the intercept and a curve's."""
        return self._fitted.inputs.design.effects

    @property
    def reference_levels_(self) -> dict[str, str]:
        """The level of each category against which its other levels are compared."""
        factors = self._fitted.inputs.design.factors
        return {f.tree[1]: f.levels[0] for f in factors if f.levels and f.tree[0] == "column"}

    @property
    def coefficients_(self) -> "pd.Series[float]":
        return pd.Series(self._fitted.coefficients, self._terms, name="estimate", copy=True)

    @property
    def std_errors_(self) -> "pd.Series[float]":
        return pd.Series(self._fitted.std_errors, self._terms, name="std_error")

    @property
    def covariance_(self) -> pd.DataFrame:
        return pd.DataFrame(self._fitted.coefficient_covariance, self._terms, self._terms)

    @property
    def separated_(self) -> list[str]:
        return list(self._terms[~np.isfinite(self._fitted.coefficients)])

    @property
    def site_columns_(self) -> list[str]:
        return self._fitted.sites.columns if self._fitted.sites else []

    @property
    def log_likelihood_(self) -> float:
        return self._fitted.log_likelihood

    @property
    def aic_(self) -> float:
        return self._fitted.aic

    @property
    def bic_(self) -> float:
        return self._fitted.bic

    @property
    def converged_(self) -> bool:
        return self._fitted.converged

    @property
    def notes_(self) -> list[str]:
        return list(self._fitted.notes)

    @property
    def covariate_kinds_(self) -> dict[str, str]:
        return dict(self._fitted.inputs.kinds)

    def design_matrix(self, X: Any) -> Floats:
        """The columns that the coefficients multiply. What training never saw is warned of."""
        return self._fitted.inputs.matrix(X)

    @property
    def is_linear(self) -> bool:
        return self.formula is None

    def regression_settings(self) -> dict[str, str]:
        formula = {"formula": self.formula} if self.formula else {}
        return formula | ({} if self.link == "logit" else {"link": self.link})

    def linear_predictor(self, X: Any) -> tuple[Floats, dict[str, float]] | None:
        if self._fitted.sites:
            return None
        return self.design_matrix(X), dict(zip(self._terms, self.coefficients_, strict=True))

    def decision_function(self, X: Any) -> Floats:
        """The risk on the scale of the link: without site effects, the linear predictor."""
        return self._fitted.scores(X)

    def risk_table(self, X: Any) -> pd.DataFrame:
        return self.predict_interval(X)

    def predict_interval(self, X: Any, level: float | None = None) -> pd.DataFrame:
        """Each row's ``risk`` with Wald limits, which are NaN where separation decides the risk."""
        level = self._fitted.level if level is None else check_level(level)
        return pd.DataFrame(self._fitted.risks(X, level), index_of(X))

    def _found_clusters(self, X: pd.DataFrame, tests: PooledTests) -> FoundClusters | None:
        """The fit has looked already. Beside site effects, what it found has effects too."""
        found = self.clusters_found_ and not self.site_columns_
        return with_found_clusters(X, tests, known=self.clusters_found_) if found else None

    def summary_frame(self) -> pd.DataFrame:
        """By term: estimate, error, test, interval and its kind, and odds or rate ratios."""
        return summary.coefficient_table(self._fitted)

    def conf_int(self) -> pd.DataFrame:
        """The ``lower`` and ``upper`` limits of each coefficient."""
        return self.summary_frame()[["lower", "upper"]]

    def summary(self) -> str:
        """The fit as text."""
        return summary.summary_text(self._fitted)

    def description(self) -> tuple[str, str]:
        return summary.description(self._fitted)

    def term_tests(self, X: Any, tests: PooledTests) -> pd.DataFrame:
        """A likelihood-ratio test of each term, after all others but its own interactions."""
        with one_blas_thread():
            return RegressionFit.of(self._rows(X, tests), self.checked()).term_tests()

    def lr_test(self, smaller: "PoolGLM | str", X: Any, tests: PooledTests) -> "pd.Series[Any]":
        """The likelihood-ratio test against a model, or a formula, nested in this one.

        Both are fitted to the rows that this model can use.
        """
        if isinstance(smaller, str):
            smaller = PoolGLM(self.link, smaller, rare=self.rare)
        if not isinstance(smaller, PoolGLM) or smaller.link != self.link or smaller.ridge:
            raise InputError("Give a formula, or a PoolGLM with the same link and no penalty.")
        with one_blas_thread():
            fit = RegressionFit.of(self._rows(X, tests), self.checked())
            return fit.nested_test(smaller.checked(), smaller._fitted_covariates())

    def frozen(self) -> Self:
        """An unfitted copy for resamples and subsets of the covariates. It profiles nothing."""
        changes = {"lenient": True, "interval": None, "method": "direct", "sandwich": "plain"}
        return type(self)(**self.get_params() | changes | {"random": self._random_for_refits()})
