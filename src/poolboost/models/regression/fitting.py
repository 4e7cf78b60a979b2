"""Fit a regression, allowing for dependence that the user did not state, and test its terms."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arrays import Floats
from poolboost.errors import InputError
from poolboost.feedback import progress
from poolboost.inference.newton import complement
from poolboost.inference.pool_effects import (
    may_distort_the_assay,
    require_clusters_within_sites,
    with_pool_effects,
)
from poolboost.inference.scaling import Redundant, scaling_of
from poolboost.inference.shared_values import further_sites, with_found_clusters
from poolboost.inference.sites.fit import SiteFit, with_site_effects
from poolboost.inference.sites.groupings import POOLS, site_terms
from poolboost.inference.solution import Solution
from poolboost.inference.solving import solve
from poolboost.likelihood.links import LINKS
from poolboost.models.regression.formula.parsing import parse
from poolboost.models.regression.settings import RegressionSettings
from poolboost.models.regression.small_cells import disclosure_in
from poolboost.models.regression.training import (
    TrainingRows,
    collinear,
    prepare,
    with_usable_references,
)
from poolboost.text import listed, quoted

_TEST_COLUMNS = ["statistic", "df", "p_value", "method"]


@dataclass(frozen=True)
class RegressionFit:
    """A fit that still has its rows."""

    rows: TrainingRows
    settings: RegressionSettings
    solution: Solution

    @classmethod
    def of(cls, rows: TrainingRows, settings: RegressionSettings) -> "RegressionFit":
        """Unless lenient, with any clusters, pool effects or references that it calls for."""
        tests = rows.tests
        # An estimate of accuracy leans on the independence of a pool's members; a slope does not.
        by_pool = may_distort_the_assay(tests)
        if tests.has_repeats and (by_pool or POOLS in site_terms(settings.random)):
            copies, tests = tests.written_out()
            frame, names = rows.frame.iloc[copies], list(rows.inputs.kinds)
            out = prepare(frame, tests, settings, by_name=rows.inputs.by_name, covariates=names)
            rows = replace(out, notes=rows.notes)
        if settings.lenient:
            return _fitted(rows, settings)
        require_clusters_within_sites(tests, rows.groupings)
        fit = _fitted(rows, settings)._with_found_clusters()
        fit = fit._with_pool_effects() if by_pool else fit
        moved = with_usable_references(fit.rows, fit.solution, settings.formula)
        return fit if moved is None else _fitted(moved, settings)

    def _with_found_clusters(self) -> "RegressionFit":
        rows, solution = self.rows, self.solution
        if isinstance(solution, SiteFit):
            found = further_sites(rows.covariates[list(rows.values)], solution)
        else:
            found = with_found_clusters(rows.covariates, rows.tests, solution.score, solution.link)
        if found is None:
            return self
        rows = replace(
            rows,
            tests=found.tests,
            groupings=(*rows.groupings, *found.groupings),
            clusters_found=tuple(found.names),
            notes=[*rows.notes, found.note],
        )
        if not (found.names or found.groupings):
            return replace(self, rows=rows)
        # Where the pools say too little to add effects, the model stays as it was asked for.
        with suppress(InputError):
            return _fitted(rows, self.settings)
        return self

    def _with_pool_effects(self) -> "RegressionFit":
        if (found := with_pool_effects(self.solution)) is None:
            return self
        solution, note = found
        note += " The coefficients compare specimens of one pool."
        rows = replace(self.rows, groupings=(*solution.groupings,), notes=[*self.rows.notes, note])
        return RegressionFit(rows, self.settings, solution)

    def nested_test(
        self, smaller: RegressionSettings, covariates: list[str] | None = None
    ) -> "pd.Series[Any]":
        """Against a smaller model. Without a formula, that has these ``covariates``, or all."""
        rows, large = self.rows, self._without_penalty()
        if smaller.formula is not None:
            covariates = parse(smaller.formula).columns
        used = {name.casefold() for name in rows.inputs.kinds}
        if extra := [quoted(name) for name in covariates or [] if name.casefold() not in used]:
            raise InputError(
                "The model to test against must be the smaller one, but only it has "
                f"{listed(extra)}. Fit the larger model, and test it against a part of its terms."
            )
        fewer = prepare(rows.frame, rows.tests, smaller, covariates=covariates)
        if not {each.name for each in fewer.groupings} <= {each.name for each in rows.groupings}:
            raise InputError(
                "The model to test against has a site effect that the larger one lacks."
            )
        small = _fitted(replace(fewer, groupings=rows.groupings), smaller).solution
        if large.log_likelihood < small.log_likelihood:
            large = _solved(rows, rows.matrix, self.settings, small)
        return pd.Series(_ratio_test(large, small), _TEST_COLUMNS)

    def term_tests(self) -> pd.DataFrame:
        """Test each term after all others but the interactions that contain it (type II).

        A main effect's test then depends on no reference level and no centring.
        """
        rows, design, full = self.rows, self.rows.design, self._without_penalty()
        if not design.intercept:
            raise InputError(
                "Tests of terms need a model with an intercept. Remove the - 1 or 0 +."
            )

        def without(left_out: set[tuple[int, ...]], within: Solution | None = None) -> Solution:
            kept = [term not in left_out for term in design.terms]
            return _solved(rows, rows.matrix[:, kept], self.settings, within)

        tested, found = [term for term in dict.fromkeys(design.terms) if term], []
        with progress("Testing terms", len(tested)) as advance:
            for term in tested:
                above = {other for other in tested if set(term) < set(other)}
                small, large = without(above | {term}), without(above) if above else full
                if large.log_likelihood < small.log_likelihood:
                    large = without(above, small)
                found.append(_ratio_test(large, small))
                advance()
        names = pd.Index([design.term_name(term) for term in tested], name="term")
        return pd.DataFrame(found, names, _TEST_COLUMNS)

    def _without_penalty(self) -> Solution:
        if self.settings.ridge:
            raise InputError("Likelihood-ratio tests do not hold under a penalty. Use `ridge=0`.")
        return self.solution


def require_saveable(rows: TrainingRows) -> None:
    """Refuse now, before any fitting, what saving would refuse afterwards."""
    try:
        scaling = scaling_of(rows.matrix, intercept=rows.design.intercept)
    except Redundant as problem:
        raise collinear(problem, rows.design) from None
    columns = scaling.apply(rows.matrix)
    if reason := disclosure_in(rows.design, rows.values, rows.tests, columns, scaling):
        raise InputError(reason)


def _fitted(rows: TrainingRows, settings: RegressionSettings) -> RegressionFit:
    """Just the model that the rows describe, less any collinear columns if lenient."""
    if rows.tests.clusters is not None and rows.tests.n_groups < 2 and not settings.lenient:
        raise InputError("Robust errors need at least two clusters. Leave out `cluster=`.")
    try:
        solution = _solved(rows, rows.matrix, settings)
    except Redundant as problem:
        raise collinear(problem, rows.design) from None
    if solution.dropped:
        rows = rows.with_design(replace(rows.design, omitted=solution.dropped))
    return RegressionFit(rows, settings, solution)


def _solved(
    rows: TrainingRows, matrix: Floats, settings: RegressionSettings, within: Solution | None = None
) -> Solution:
    """Fit some of the model's columns. The result is never below a fit ``within`` them."""
    plain = solve(
        matrix,
        rows.tests,
        LINKS[settings.link],
        intercept=rows.design.intercept,
        method=settings.method,
        ridge=settings.ridge,
        correct_leverage=settings.sandwich == "corrected",
        also_from=within.plain if isinstance(within, SiteFit) else within,
        drop_redundant=settings.lenient,
    )
    return with_site_effects(plain, rows.groupings) if rows.groupings else plain


def _ratio_test(large: Solution, small: Solution) -> tuple[float, int, float, str]:
    outer, inner = large.objective.columns, small.objective.columns
    within = outer.T @ inner / len(outer)
    degrees = outer.shape[1] - inner.shape[1]
    if degrees < 1 or np.abs(outer @ within - inner).max() > 1e-5:
        raise InputError(
            "A likelihood-ratio test needs one model to be a special case of the other, with "
            "fewer coefficients. Splines with different knots are not: compare their AIC. Both "
            "models have the same site effects, whose own tests are in the summary."
        )
    tested = complement(within).T @ np.eye(large.objective.width, large.objective.size)
    statistic, p_value = large.ratio_test(small, tested)
    method = "cluster-adjusted likelihood ratio" if large.sandwich else "likelihood ratio"
    method += ", with site effects" if isinstance(large, SiteFit) else ""
    return statistic, degrees, p_value, method
