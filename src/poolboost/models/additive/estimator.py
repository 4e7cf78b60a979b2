"""`PoolGAM`: a sum of curves, thresholds and interactions, each chosen by its evidence."""

from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np
from msgspec.structs import replace

from poolboost.data.pooled_tests import PooledTests
from poolboost.inference.one_parameter import best_constant
from poolboost.models.additive.axes import cut
from poolboost.models.additive.binned_rows import BinnedRows
from poolboost.models.additive.dates import Calendar, DateEffect
from poolboost.models.additive.feature_shapes import FeatureShapes
from poolboost.models.additive.quadratic import LocalQuadratic
from poolboost.models.additive.search import search
from poolboost.models.ensemble.data import RowSubset, TrainingData
from poolboost.models.ensemble.fading import with_fading_dates
from poolboost.models.ensemble.model import EnsembleModel
from poolboost.models.ensemble.terms import (
    CurveTerm,
    Ensemble,
    EnsembleTerm,
    LevelsTerm,
    SurfaceTerm,
)
from poolboost.models.ensemble.training import can_learn


class PoolGAM(EnsembleModel):
    """A generalised additive model with interactions, whose effects are chosen by their evidence.

    It needs no cross-validation. `PoolBoost` starts from it, and adds trees where they help.

    Parameters
    ----------
    monotone : dict, optional
        1 for a covariate with which the risk never falls, -1 for one with which it never rises.
    additive : bool
        Allow no interactions between covariates.
    random : str or list of str, optional
        Columns of ``X`` that name sites, each with a normal effect: ``"village/site"`` nests, and
        a list crosses. Known sites get their own effect, and new ones the average over sites.
    level : float or None
        The confidence level for site effects and estimated accuracy. None skips those intervals.

    Examples
    --------
    >>> import numpy as np
    >>> import poolboost as pb
    >>> X = np.linspace(0, 1, 2000).reshape(-1, 1)
    >>> risk = 0.2 * X[:, 0]
    >>> tests = pb.simulate(risk, "dorfman:4", sensitivity=1, specificity=1, random_state=0)
    >>> low, high = pb.PoolGAM().fit(X, tests).predict([[0.1], [0.9]])
    >>> bool(low < 0.05 and high > 0.15)
    True
    """

    file_kind = "gam"

    def __init__(
        self,
        *,
        monotone: Mapping[Any, int] | None = None,
        additive: bool = False,
        random: Any = None,
        level: float | None = 0.95,
    ) -> None:
        self.monotone = monotone
        self.additive = additive
        self.random = random
        self.level = level

    def _fit_ensemble(
        self, data: TrainingData, tests: PooledTests, X: Any, given: PooledTests
    ) -> Ensemble:
        if not can_learn(data, tests):
            return Ensemble(best_constant(tests), [])
        return fit_effects(RowSubset(data), tests)

    def description(self) -> tuple[str, str]:
        method = "a penalised additive model of the log-odds"
        return "Additive model", f"{method}, fitted to the likelihood of the tests."


def fit_effects(
    split: RowSubset,
    tests: PooledTests,
    start: float | None = None,
    interacting: Collection[frozenset[int]] | None = None,
) -> Ensemble:
    """The effects of some encoded rows, from their constant log-odds if that is known.

    Interactions are sought only within the ``interacting`` sets of features, if given.
    """
    data = split.data
    features, calendars = data.shared.once("axes", lambda: _axes(data))
    chosen = slice(None) if split.rows is None else split.rows
    rows = BinnedRows(features, data.dates, chosen)
    dates = [
        DateEffect(rows, (j, j + 1), calendar, calendar.axis.codes[chosen])
        for j, calendar in zip(data.dates, calendars, strict=True)
        if len(calendar.days) > 1
    ]
    quadratic = LocalQuadratic(tests, best_constant(tests) if start is None else start)
    rivals = search(rows, quadratic, dates, [] if data.additive else interacting)
    return _ensemble(*rivals.average(), data)


def _axes(data: TrainingData) -> tuple[list[FeatureShapes], list[Calendar]]:
    columns = [np.ascontiguousarray(column) for column in data.matrix.T]
    features = [
        FeatureShapes(cut(column, feature.kind, feature.n_levels), sign)
        for column, feature, sign in zip(columns, data.features, data.monotone, strict=True)
    ]
    return features, [Calendar(cut(columns[j], "days")) for j in data.dates]


def _ensemble(intercept: float, found: list[EnsembleTerm], data: TrainingData) -> Ensemble:
    """One term for each feature's main effects and each pair's surfaces; the strongest first.

    A sum of products is no product, so each rival's own stays a term, as does its index.
    """
    sums: dict[Hashable, EnsembleTerm] = {}
    for term in found:
        key = term.features if isinstance(term, CurveTerm | LevelsTerm | SurfaceTerm) else term
        sums[key] = _added(term, sums[key]) if key in sums else term
    mains = [term for term in sums.values() if len(term.features) == 1]
    interactions = [term for term in sums.values() if len(term.features) > 1]
    terms = [*mains, *with_fading_dates(interactions, data)]
    some_rows = data.matrix[:: max(1, len(data.matrix) // 1000)]
    terms.sort(key=lambda term: -term.predict(some_rows).var())
    return Ensemble(intercept, terms)


def _added(term: Any, other: Any) -> Any:
    if isinstance(term, SurfaceTerm):
        return replace(term, values=term.values + other.values)
    if isinstance(term, LevelsTerm):
        return replace(term, values=term.values + other.values, blank=term.blank + other.blank)
    knots = np.union1d(term.knots, other.knots)
    values = sum(np.interp(knots, each.knots, each.values) for each in (term, other))
    return replace(term, knots=knots, values=values, blank=term.blank + other.blank)
