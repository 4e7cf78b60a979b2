"""`PoolGLM`: regression of individual risk on covariates, from pooled tests."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from poolboost.arguments import check_choice, check_level, is_number
from poolboost.arrays import Floats
from poolboost.data.fields import Fields
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import ConvergenceWarning, InputError
from poolboost.feedback import warn
from poolboost.inference import accuracy
from poolboost.inference.scaling import Redundant
from poolboost.inference.solution import Solution, solve
from poolboost.likelihood.links import LINKS, Link
from poolboost.models.base import RiskModel
from poolboost.models.regression import likelihood_ratio, rare, record, summary, training
from poolboost.models.regression.references import with_usable_references
from poolboost.models.regression.result import Result, convergence_notes, result_of
from poolboost.models.regression.training import NameRows, Training
from poolboost.parallel import one_blas_thread

_CHOICES: dict[str, tuple[str | None, ...]] = {
    "link": tuple(LINKS),
    "method": ("direct", "em"),
    "interval": ("wald", "profile", None),
    "missing": ("error", "drop"),
    "rare": ("keep", "merge"),
    "sandwich": ("corrected", "plain"),
}
_METHODS = {"direct": "direct maximum likelihood", "em": "EM"}


class PoolGLM(RiskModel):
    """A generalised linear model of one specimen's risk, fitted to tests under any protocol.

    Errors are cluster-robust if the tests have clusters, and an accuracy given as ``"estimate"``
    is fitted with the coefficients.

    Parameters
    ----------
    link : {"logit", "probit", "cloglog"}
    formula : str, optional
        Such as ``"age + C(site) * bs(week, df=4)"``. By default every column of ``X`` is a term.
    method : {"direct", "em"}
        Newton's method on the likelihood, or EM on the unseen statuses. The estimate is the same.
    ridge : float
        Takes ``ridge / 2`` times the sum of the squared slopes, each per standard deviation of
        its column, from the log-likelihood.
    interval : {"wald", "profile", None}
        With "wald", profile limits are still used where a Wald interval would mislead. None never
        profiles, which suits simulations.
    level : float
        The confidence level.
    missing : {"error", "drop"}
        "drop" leaves out every subgroup that holds a blank covariate.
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

    def __init__(
        self,
        link: str = "logit",
        formula: str | None = None,
        method: str = "direct",
        *,
        ridge: float = 0.0,
        interval: str | None = "wald",
        level: float = 0.95,
        missing: str = "error",
        rare: str = "keep",
        sandwich: str = "corrected",
        lenient: bool = False,
    ) -> None:
        self.link = link
        self.formula = formula
        self.method = method
        self.ridge = ridge
        self.interval = interval
        self.level = level
        self.missing = missing
        self.rare = rare
        self.sandwich = sandwich
        self.lenient = lenient

    def _fit(self, X: pd.DataFrame, tests: PooledTests, *, by_name: bool) -> None:
        with one_blas_thread():
            prepared, solution = self._solved(X, tests)
            if not self.lenient and (
                moved := with_usable_references(prepared, solution, X, self.formula)
            ):
                prepared = moved
                solution = self._solve(moved.matrix, moved.tests, moved.inputs.design.intercept)
            names = prepared.inputs.design.names
            result = result_of(solution, names, self.interval, float(self.level), prepared.notes)
        self.inputs_, self.result_ = replace(prepared.inputs, by_name=by_name), result
        self.settings_, self.small_cells_ = self._settings(), prepared.small_cells
        prepared.tests.warn_if_approximate()
        for note in prepared.notes:
            warn(note)
        for note in convergence_notes(solution, names):
            warn(note, ConvergenceWarning)

    def _settings(self) -> dict[str, Any]:
        for name, choices in _CHOICES.items():
            check_choice(name, getattr(self, name), choices)
        if not is_number(self.ridge, 0, 1e12):
            raise InputError(f"ridge is {self.ridge!r}. Give 0 for none, or a number such as 1.")
        return {name: getattr(self, name) for name in (*_CHOICES, "formula")} | {
            "ridge": float(self.ridge),
            "level": check_level(self.level),
            "lenient": bool(self.lenient),
        }

    def _prepared(self, X: Any, tests: PooledTests, name_rows: NameRows) -> Training:
        self._settings()
        flags = {"drop_blanks": self.missing == "drop", "merge_rare": self.rare == "merge"}
        return training.prepare(
            X, tests, self.formula, lenient=self.lenient, name_rows=name_rows, **flags
        )

    def check_saveable(self, X: Any, tests: PooledTests, name_rows: NameRows) -> None:
        """Refuse now, before any fitting, what `save` would refuse afterwards."""
        rare.require_none(self._prepared(X, tests, name_rows).small_cells)

    def _solved(
        self, X: Any, tests: PooledTests, name_rows: NameRows = training.rows_by_position
    ) -> tuple[Training, Solution]:
        prepared, lenient = self._prepared(X, tests, name_rows), self.lenient
        if prepared.tests.clusters is not None and prepared.tests.n_groups < 2 and not lenient:
            raise InputError("Robust errors need at least two clusters. Leave out --cluster.")
        design = prepared.inputs.design
        try:
            return prepared, self._solve(prepared.matrix, prepared.tests, design.intercept)
        except Redundant as problem:
            if not lenient or len(problem.partners) == len(design.names):
                raise training.collinear(problem, design) from None
            prepared = prepared.without(list(problem.partners))
        return prepared, self._solve(prepared.matrix, prepared.tests, design.intercept)

    def _solve(
        self, matrix: Floats, tests: PooledTests, intercept: bool, within: Solution | None = None
    ) -> Solution:
        return solve(
            matrix,
            tests,
            LINKS[self.link],
            intercept=intercept,
            method=self.method,
            ridge=self.ridge,
            correct_leverage=self.sandwich == "corrected",
            also_from=within,
        )

    def __sklearn_is_fitted__(self) -> bool:
        return "result_" in vars(self)

    @property
    def link_(self) -> Link:
        return LINKS[self.settings_["link"]]

    @property
    def _drops_blanks(self) -> bool:
        return self.missing == "drop"

    @property
    def _result(self) -> Result:
        self.require_fit()
        return self.result_

    @property
    def _inputs(self) -> training.Inputs:
        self.require_fit()
        return self.inputs_

    @property
    def _terms(self) -> "pd.Index[str]":
        return pd.Index(self._inputs.design.names, name="term")

    @property
    def coefficients_(self) -> "pd.Series[float]":
        return pd.Series(self._result.coefficients, self._terms, name="estimate", copy=True)

    @property
    def std_errors_(self) -> "pd.Series[float]":
        return pd.Series(self._result.std_errors, self._terms, name="std_error")

    @property
    def covariance_(self) -> pd.DataFrame:
        return pd.DataFrame(self._result.coefficient_covariance, self._terms, self._terms)

    @property
    def separated_(self) -> list[str]:
        pairs = zip(self._result.coefficients, self.inputs_.design.names, strict=True)
        return [name for value, name in pairs if not np.isfinite(value)]

    @property
    def accuracy_(self) -> pd.DataFrame:
        return summary.accuracy_table(self._result)

    @property
    def log_likelihood_(self) -> float:
        return self._result.log_likelihood

    @property
    def aic_(self) -> float:
        return 2 * self._result.effective_parameters - 2 * self.log_likelihood_

    @property
    def bic_(self) -> float:
        charge = float(np.log(self._result.counts["specimens"]))
        return charge * self._result.effective_parameters - 2 * self.log_likelihood_

    @property
    def converged_(self) -> bool:
        return self._result.converged

    @property
    def exact_(self) -> bool:
        return self._result.exact

    @property
    def notes_(self) -> list[str]:
        return list(self._result.notes)

    @property
    def covariate_kinds_(self) -> dict[str, str]:
        return dict(self._inputs.kinds)

    def design_matrix(self, X: Any) -> Floats:
        """The columns that the coefficients multiply. What training never saw is warned of."""
        notes: list[str] = []
        matrix = self._inputs.matrix(X, notes)
        for note in notes:
            warn(note)
        return matrix

    def decision_function(self, X: Any) -> Floats:
        """The linear predictor: the log-odds, under the logit link."""
        return self._result.scores(self.design_matrix(X))

    def risk_table(self, X: Any) -> pd.DataFrame:
        return self.predict_interval(X)

    def predict_interval(self, X: Any, level: float | None = None) -> pd.DataFrame:
        """Each row's ``risk`` with Wald limits, which are NaN where separation decides the risk."""
        matrix, link = self.design_matrix(X), LINKS[self.settings_["link"]]
        level = self._result.level if level is None else check_level(level)
        score, margin = self._result.scores(matrix), self._result.score_margins(matrix, level)
        scores = {"risk": score, "lower": score - margin, "upper": score + margin}
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame({name: link.risk(each) for name, each in scores.items()}, index)

    def with_fitted_accuracy(self, tests: PooledTests) -> PooledTests:
        """The tests with the model's estimates wherever their accuracy is to be estimated."""
        if tests.accuracy_known:
            return tests
        # Other data may hold an error that an estimate of exactly 1 would make impossible.
        fitted = {one.unknown: min(one.estimate, 1 - 1e-12) for one in self._result.accuracy}
        return accuracy.filled_in(tests, fitted)

    def summary_frame(self) -> pd.DataFrame:
        """By term: estimate, error, test, interval and its kind, and odds or rate ratios."""
        return summary.coefficient_table(self._result, list(self._terms), self.settings_["link"])

    def conf_int(self) -> pd.DataFrame:
        """The ``lower`` and ``upper`` limits of each coefficient."""
        return self.summary_frame()[["lower", "upper"]]

    def summary(self) -> str:
        """The fit as text."""
        table, settings = self.summary_frame(), self.settings_
        facts = [("Link", settings["link"]), ("Method", _METHODS[settings["method"]])]
        if settings["ridge"]:
            facts.append(("Ridge penalty", f"{settings['ridge']:g}"))
        effects = self.inputs_.design.effects
        return summary.summary_text(self._result, table, effects, facts, self.aic_, self.bic_)

    def term_tests(self, X: Any, tests: PooledTests) -> pd.DataFrame:
        """A likelihood-ratio test of each term, after all others but its own interactions."""
        with one_blas_thread():
            prepared = self._for_testing(X, tests)[0]
            return likelihood_ratio.term_tests(
                prepared, lambda matrix, *more: self._solve(matrix, prepared.tests, *more)
            )

    def lr_test(self, smaller: "PoolGLM | str", X: Any, tests: PooledTests) -> "pd.Series[Any]":
        """The likelihood-ratio test against a model, or a formula, nested in this one.

        Both are fitted to the rows that this model can use.
        """
        if isinstance(smaller, str):
            smaller = PoolGLM(self.link, smaller, rare=self.rare)
        if not isinstance(smaller, PoolGLM) or smaller.link != self.link or smaller.ridge:
            raise InputError("Give a formula, or a PoolGLM with the same link and no penalty.")
        with one_blas_thread():
            prepared, large = self._for_testing(X, tests)
            likelihood_ratio.require_shared_columns(smaller.formula, prepared)
            frame = training.frame_for(X, tests)[prepared.rows]
            if smaller.formula is None and "inputs_" in vars(smaller):
                frame = training.only(frame, list(smaller.inputs_.kinds))
            small = smaller._solved(frame, prepared.tests)[1]
            if large.log_likelihood < small.log_likelihood:
                intercept = prepared.inputs.design.intercept
                large = self._solve(prepared.matrix, prepared.tests, intercept, small)
            return pd.Series(likelihood_ratio.ratio_test(large, small))

    def _for_testing(self, X: Any, tests: PooledTests) -> tuple[Training, Solution]:
        if self.ridge:
            raise InputError("Likelihood-ratio tests do not hold under a penalty. Use ridge 0.")
        if X is not None and self.formula is None and "inputs_" in vars(self):
            X = training.only(training.frame_for(X, tests), list(self.inputs_.kinds))
        return self._solved(X, tests)

    def frozen(self) -> Self:
        """An unfitted copy for resamples and subsets of the covariates. It profiles nothing."""
        changes = {"lenient": True, "interval": None, "method": "direct", "sandwich": "plain"}
        return type(self)(**self.get_params() | changes)

    def retuned(self) -> Self:
        return self.frozen()

    def to_dict(self) -> dict[str, Any]:
        self.require_fit()
        rare.require_none(self.small_cells_)
        return {
            "result": record.result_to_dict(self._result, self.inputs_.design.names),
            "settings": self.settings_,
            "inputs": record.inputs_to_dict(self.inputs_),
        }

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> Self:
        fields = Fields(content)
        settings = fields.record("settings")
        settings.require(settings.is_null("formula") or settings.text("formula"), "formula")
        model = cls(**settings.content)
        model.settings_, model.small_cells_ = model._settings(), []
        model.inputs_ = record.read_inputs(fields.record("inputs"))
        model.result_ = record.read_result(fields.record("result"), model.inputs_.design.names)
        return model
