"""Weigh the default's effects and trees by held-out likelihood, and fit the blend on every row."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from poolboost import parallel
from poolboost.arrays import Floats, Ints
from poolboost.data.pooled_tests import PooledTests
from poolboost.inference.one_parameter import best_constant
from poolboost.models.additive.estimator import PoolGAM
from poolboost.models.boosting.default_trees import begin_trees
from poolboost.models.boosting.held_out_paths import (
    HeldOutPath,
    TreeGrowth,
    effects_path,
    fits_at,
    tree_paths,
)
from poolboost.models.boosting.tuning import HeldOutFit, TuningFold, splits_of
from poolboost.models.ensemble.data import RowSubset, TrainingData
from poolboost.models.ensemble.fading import with_fading_dates
from poolboost.models.ensemble.terms import Ensemble, EnsembleTerm

# The best of several models looks better than it is. So moving all the weight away from the effects
# costs a penalty, and a blend must beat them by a margin, both in held-out log-likelihood.
PENALTY, MARGIN = 2.0, 10.0
LEAST_WEIGHT = 0.02
# Trees are given so many rounds before they are first judged.
FIRST_TREES = 20


@dataclass(frozen=True)
class Blend:
    """What the default's tuning chose. The weights are on each part's log-odds, and what they
    leave of one goes to a constant.

    Only files of format 1 have trees that follow the effects. A refit leaves those trees out.
    """

    effects: float = 1.0
    effects_then_trees: float = 0.0
    trees: float = 0.0
    rounds_after_effects: int = 0
    rounds_alone: int = 0
    interacting: frozenset[frozenset[int]] | None = field(default=None, repr=False, compare=False)
    """If given, the only sets of features within which interactions are sought."""


def tune(
    gam: PoolGAM, data: TrainingData, tests: PooledTests, cv: Any, max_rounds: int
) -> tuple[Blend, pd.DataFrame, Ensemble | None]:
    """Return the blend, the held-out curves, and the effects fitted to every row."""
    splits = splits_of(data, tests, cv)
    if not max_rounds:
        nothing = [TuningFold.of(data, tests, split).constant for split in splits]
        return Blend(0.0), pd.DataFrame([_record("Blend", 0, nothing, nothing)]), None
    jobs: list[Callable[[], Any]] = [partial(gam.fit_encoded, RowSubset(data), tests)]
    jobs += [partial(_begin_fold, gam, data, tests, max_rounds, split) for split in splits]
    whole, *begun = parallel.run(operator.call, jobs, n_jobs=data.n_jobs, label="Cross-validating")
    growths, effects = map(list, zip(*begun, strict=True))
    folds, constant = [growth.fold for growth in growths], fits_at(effects, 0)

    def curve(learner: str, paths: list[HeldOutPath]) -> list[dict[str, Any]]:
        kept = sorted(set().union(*paths))
        return [_record(learner, n, fits_at(paths, n), constant) for n in kept]

    of_effects = curve("Effects", effects)
    n_effects = of_effects[-1]["rounds"]
    trees = tree_paths(growths, of_effects[-1]["log_likelihood"], max_rounds, data.n_jobs)
    of_trees = curve("Trees", trees)
    n_trees = max(of_trees, key=lambda row: row["log_likelihood"])["rounds"]
    parts = fits_at(effects, n_effects), fits_at(trees, n_trees), constant
    stacked = [np.array([each.score for each in fits]) for fits in zip(*parts, strict=True)]
    weights = _best_weights(folds, stacked)
    on_effects, on_trees, _ = weights.tolist()
    n_effects, n_trees = n_effects * bool(on_effects), n_trees * bool(on_trees)
    # All the rows bear more trees than a fold's share of them does.
    more = tests.n_rows / np.mean([fold.split.n_rows for fold in folds])
    blend = Blend(on_effects, trees=on_trees, rounds_alone=min(round(n_trees * more), max_rounds))
    blended = [fold.judged(weights @ scores) for fold, scores in zip(folds, stacked, strict=True)]
    chosen = _record("Blend", n_effects + n_trees, blended, constant)
    return blend, pd.DataFrame([*of_effects, *of_trees, chosen]), whole


def fit(
    gam: PoolGAM, data: TrainingData, tests: PooledTests, blend: Blend, effects: Ensemble | None
) -> Ensemble:
    """Fit the parts that have weight on every row, and add them up."""
    if effects is not None and blend == Blend():
        return effects
    intercept = constant = best_constant(tests)
    terms: list[EnsembleTerm] = []
    if weight := blend.effects + blend.effects_then_trees:
        effects = effects or gam.fit_encoded(RowSubset(data), tests, constant, blend.interacting)
        intercept += weight * (effects.intercept - constant)
        terms += [term.scaled(weight) for term in effects.terms]
    if blend.trees and blend.rounds_alone:
        boosting = begin_trees(RowSubset(data), tests, constant)
        boosting.advance_to(blend.rounds_alone)
        terms += [term.scaled(blend.trees) for term in with_fading_dates(boosting.terms(), data)]
    return Ensemble(intercept, terms)


def _record(
    learner: str, rounds: int, fits: list[HeldOutFit], constant: list[HeldOutFit]
) -> dict[str, Any]:
    by_group = np.concatenate([each.by_group for each in fits])
    gains = by_group - np.concatenate([each.by_group for each in constant])
    return {
        "learner": learner,
        "rounds": rounds,
        "log_likelihood": by_group.sum(),
        "std_error": np.sqrt(len(by_group)) * gains.std(ddof=1),
        "selected": learner == "Blend",
    }


def _begin_fold(
    gam: PoolGAM, data: TrainingData, tests: PooledTests, max_rounds: int, split: tuple[Ints, Ints]
) -> tuple[TreeGrowth, HeldOutPath]:
    """The first trees come first, so that their binning overlaps with that of the whole fit."""
    fold = TuningFold.of(data, tests, split)
    growth = TreeGrowth.start(fold).carried_on(FIRST_TREES, max_rounds)
    return growth, effects_path(fold, gam.fit_encoded(fold.split, fold.training, fold.start))


def _best_weights(folds: list[TuningFold], stacked: list[Floats]) -> Floats:
    """Weights that sum to one, for each fold's stack of held-out scores. Effects come first,
    and the constant last.
    """
    count = len(stacked[0])
    penalty = PENALTY * (np.arange(count) > 0)
    # The log-likelihood grows with the data, and the optimiser's tolerances do not.
    scale = sum(fold.held_out.n_rows for fold in folds) / 1000

    def loss(weights: Floats) -> tuple[float, Floats]:
        value, slope = float(penalty @ weights), penalty.copy()
        for fold, scores in zip(folds, stacked, strict=True):
            found = fold.held_out.likelihood.evaluate(weights @ scores)
            value -= found.log_likelihood
            slope -= scores @ found.gradient
        return value / scale, slope / scale

    effects_alone, *_, constant = np.eye(count)
    with parallel.one_blas_thread():
        weights = minimize(
            loss,
            effects_alone,
            jac=True,
            method="SLSQP",
            bounds=[(0, 1)] * count,
            constraints={"type": "eq", "fun": lambda w: w.sum() - 1, "jac": np.ones_like},
            options={"ftol": 1e-4},
        ).x
    weights = np.where(weights < LEAST_WEIGHT, 0, weights)
    weights /= weights.sum()

    def fit_of(weights: Floats) -> float:
        return float(penalty @ weights) - scale * loss(weights)[0]

    if fit_of(weights) <= fit_of(effects_alone) + MARGIN:
        weights = effects_alone
    return np.asarray(weights if fit_of(weights) > fit_of(constant) else constant)
