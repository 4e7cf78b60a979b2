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
from poolboost.arrays import Floats
from poolboost.data.pooled_tests import PooledTests
from poolboost.inference.folds import Fold, Gain
from poolboost.inference.one_parameter import best_constant
from poolboost.models.additive.estimator import fit_effects
from poolboost.models.boosting.default_trees import begin_trees
from poolboost.models.boosting.held_out_paths import (
    HeldOutPath,
    TreeGrowth,
    after,
    effects_path,
    gain_curve,
    tree_paths,
)
from poolboost.models.boosting.tuning import results_table
from poolboost.models.ensemble.data import RowSubset, TrainingData
from poolboost.models.ensemble.fading import with_fading_dates
from poolboost.models.ensemble.summary import EFFECTS
from poolboost.models.ensemble.terms import Ensemble, EnsembleTerm
from poolboost.text import counted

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
    """

    effects: float = 1.0
    trees: float = 0.0
    rounds_alone: int = 0
    interacting: frozenset[frozenset[int]] | None = field(default=None, repr=False, compare=False)
    """If given, the only sets of features within which interactions are sought."""

    def parts(self) -> dict[str, float]:
        """The weight of each part but the constant, by its name in a summary."""
        return {EFFECTS: self.effects, counted(self.rounds_alone, "decision tree"): self.trees}


def tune(
    data: TrainingData, tests: PooledTests, folds: list[Fold], max_rounds: int
) -> tuple[Blend, pd.DataFrame, Ensemble | None]:
    """Return the blend, the held-out curves, and the effects fitted to every row."""
    if not max_rounds:
        nothing = Gain(tests.n_groups, 0.0, 0.0)
        return Blend(0.0), results_table(folds, [("Blend", {0: nothing})], (0, 0)), None
    jobs: list[Callable[[], Any]] = [partial(fit_effects, RowSubset(data), tests)]
    jobs += [partial(_begin_fold, data, fold, max_rounds) for fold in folds]
    whole, *begun = parallel.run(operator.call, jobs, n_jobs=data.n_jobs, label="Cross-validating")
    growths, effects = map(list, zip(*begun, strict=True))
    of_effects = gain_curve(effects)
    n_effects = max(of_effects)
    trees = tree_paths(growths, of_effects[n_effects].total, max_rounds, data.n_jobs)
    of_trees = gain_curve(trees)
    n_trees = max(of_trees, key=lambda rounds: of_trees[rounds].total)
    stacked = [
        np.array([after(effect, n_effects).score, after(tree, n_trees).score, effect[0].score])
        for effect, tree in zip(effects, trees, strict=True)
    ]
    weights = _best_weights(folds, stacked)
    on_effects, on_trees, _ = weights.tolist()
    n_effects, n_trees = n_effects * bool(on_effects), n_trees * bool(on_trees)
    # All the rows bear more trees than a fold's share of them does.
    more = tests.n_rows / np.mean([len(fold.rows) for fold in folds])
    blend = Blend(on_effects, on_trees, min(round(n_trees * more), max_rounds))
    gains = (fold.gain(weights @ scores) for fold, scores in zip(folds, stacked, strict=True))
    rounds = n_effects + n_trees
    curves = [("Effects", of_effects), ("Trees", of_trees), ("Blend", {rounds: Gain.over(gains)})]
    return blend, results_table(folds, curves, (2, rounds)), whole


def fit(data: TrainingData, tests: PooledTests, blend: Blend, effects: Ensemble | None) -> Ensemble:
    """Fit the parts that have weight on every row, and add them up."""
    if effects is not None and blend == Blend():
        return effects
    intercept = constant = best_constant(tests)
    terms: list[EnsembleTerm] = []
    if blend.effects:
        effects = effects or fit_effects(RowSubset(data), tests, constant, blend.interacting)
        intercept += blend.effects * (effects.intercept - constant)
        terms += [term.scaled(blend.effects) for term in effects.terms]
    if blend.trees and blend.rounds_alone:
        boosting = begin_trees(RowSubset(data), tests, constant)
        boosting.advance_to(blend.rounds_alone)
        terms += [term.scaled(blend.trees) for term in with_fading_dates(boosting.terms(), data)]
    return Ensemble(intercept, terms)


def _begin_fold(data: TrainingData, fold: Fold, max_rounds: int) -> tuple[TreeGrowth, HeldOutPath]:
    """The first trees come first, so that their binning overlaps with that of the whole fit."""
    split = RowSubset(data, fold.rows, fold.held_out_rows)
    growth = TreeGrowth.start(fold, split).carried_on(FIRST_TREES, max_rounds)
    effects = fit_effects(split, fold.training, fold.start)
    return growth, effects_path(fold, effects, data.matrix[fold.held_out_rows])


def _best_weights(folds: list[Fold], stacked: list[Floats]) -> Floats:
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
