"""Weigh the default's parts by held-out likelihood, and fit the blend on every row."""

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
from poolboost.data.subgroups import sum_by_group
from poolboost.inference.one_parameter import best_constant
from poolboost.models.additive.estimator import PoolGAM
from poolboost.models.boosting.default_trees import AFTER_EFFECTS, ALONE, TreeSettings
from poolboost.models.boosting.held_out_paths import (
    HeldOutPath,
    TreeGrowth,
    effects_path,
    scores_at,
    tree_paths,
)
from poolboost.models.boosting.tuning import TuningFold, make_folds
from poolboost.models.ensemble.data import RowSubset, TrainingData
from poolboost.models.ensemble.fading import with_fading_dates
from poolboost.models.ensemble.terms import Ensemble, EnsembleTerm

# The best of several models looks better than it is. So moving all the weight away from the effects
# costs a penalty, and a blend must beat them by a margin, both in held-out nats.
PENALTY, MARGIN = 2.0, 5.0
LEAST_WEIGHT = 0.02
# Trees alone are given so many rounds before they are first judged.
FIRST_TREES = 48


@dataclass(frozen=True)
class Blend:
    """What the default's tuning chose. The weights are on each part's log-odds, and what they
    leave of one goes to a constant."""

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
    folds = make_folds(data, tests, cv)
    if not max_rounds:
        nothing = _by_group(folds, [np.full(fold.held_out.n_rows, fold.start) for fold in folds])
        return Blend(0.0), pd.DataFrame([_record("Blend", 0, nothing, nothing)]), None
    # The search for effects often holds the interpreter's lock and trees do not, so they alternate.
    jobs: list[Callable[[], Any]] = [partial(gam.fit_encoded, RowSubset(data), tests)]
    for fold in folds:
        jobs += [partial(_first_trees, fold, max_rounds), partial(_effects_of, gam, fold)]
    whole, *found = parallel.run(operator.call, jobs, n_jobs=data.n_jobs, label="Cross-validating")
    effects, continued = map(list, zip(*found[1::2], strict=True))
    rivals = [continued, found[::2]]
    after_effects, alone = tree_paths(rivals, max_rounds, data.n_jobs)
    paths = {"Effects": effects, "Effects, then trees": after_effects, "Trees": alone}

    constant = scores_at(effects, 0)
    baseline = _by_group(folds, constant)

    def judge(learner: str, rounds: int, scores: list[Floats]) -> dict[str, Any]:
        return _record(learner, rounds, _by_group(folds, scores), baseline)

    curves = {
        name: [
            judge(name, rounds, scores_at(each, rounds)) for rounds in sorted(set().union(*each))
        ]
        for name, each in paths.items()
    }
    _, *trees = (max(curve, key=lambda row: row["log_likelihood"]) for curve in curves.values())
    rounds = [curves["Effects"][-1]["rounds"], *(best["rounds"] for best in trees)]
    parts = [scores_at(each, count) for each, count in zip(paths.values(), rounds, strict=True)]
    stacked = [np.array(scores) for scores in zip(*parts, constant, strict=True)]
    weights = _best_weights(folds, stacked)
    used = [count * bool(weight) for count, weight in zip(rounds, weights, strict=False)]
    # All the rows bear more trees than a fold's share of them does.
    more = tests.n_rows / np.mean([fold.split.n_rows for fold in folds])
    blend = Blend(*weights[:3].tolist(), *(min(round(n * more), max_rounds) for n in used[1:]))
    total = rounds[0] * bool(weights[:2].any()) + sum(used[1:])
    chosen = judge("Blend", total, [weights @ scores for scores in stacked])
    return blend, pd.DataFrame([*(row for rows in curves.values() for row in rows), chosen]), whole


def fit(
    gam: PoolGAM, data: TrainingData, tests: PooledTests, blend: Blend, effects: Ensemble | None
) -> Ensemble:
    """Fit the parts that have weight on every row, and add them up."""
    constant = Ensemble(best_constant(tests))
    weight = blend.effects + blend.effects_then_trees
    if effects is None:
        split, start = RowSubset(data), constant.intercept
        effects = gam.fit_encoded(split, tests, start, blend.interacting) if weight else constant
    forests = [
        (share, partial(_grow, trees, RowSubset(data), tests, first, rounds))
        for share, trees, first, rounds in (
            (blend.effects_then_trees, AFTER_EFFECTS, effects, blend.rounds_after_effects),
            (blend.trees, ALONE, constant, blend.rounds_alone),
        )
        if share and rounds
    ]
    terms = [term.scaled(weight) for term in effects.terms if weight]
    for share, grow in forests:
        terms += [term.scaled(share) for term in grow()]
    return Ensemble(weight * effects.intercept + (1 - weight) * constant.intercept, terms)


def _record(learner: str, rounds: int, by_group: Floats, baseline: Floats) -> dict[str, Any]:
    return {
        "learner": learner,
        "rounds": rounds,
        "log_likelihood": by_group.sum(),
        "std_error": np.sqrt(len(by_group)) * (by_group - baseline).std(ddof=1),
        "selected": learner == "Blend",
    }


def _grow(
    trees: TreeSettings, split: RowSubset, tests: PooledTests, start: Ensemble, rounds: int
) -> list[EnsembleTerm]:
    score = start.predict(split.data.matrix)
    boosting = trees.adapted(tests, score).begin(split, tests, score, None)
    while len(boosting.steps) < rounds and boosting.advance():
        pass
    return with_fading_dates(boosting.terms(), split.data)


def _first_trees(fold: TuningFold, max_rounds: int) -> TreeGrowth:
    return TreeGrowth.after(Ensemble(fold.start), ALONE, fold).carried_on(FIRST_TREES, max_rounds)


def _effects_of(gam: PoolGAM, fold: TuningFold) -> tuple[HeldOutPath, TreeGrowth]:
    effects = gam.fit_encoded(fold.split, fold.training, fold.start)
    return effects_path(fold, effects), TreeGrowth.after(effects, AFTER_EFFECTS, fold)


def _by_group(folds: list[TuningFold], scores: list[Floats]) -> Floats:
    parts = [
        sum_by_group(fold.held_out, fold.held_out.likelihood.evaluate(score).by_subgroup)
        for fold, score in zip(folds, scores, strict=True)
    ]
    return np.concatenate(parts)


def _best_weights(folds: list[TuningFold], stacked: list[Floats]) -> Floats:
    """Weights that sum to one, for each fold's stack of held-out scores. Effects come first,
    and the constant last.
    """
    count = len(stacked[0])
    penalty = PENALTY * (np.arange(count) > 0)
    # Nats grow with the data, and the optimiser's tolerances do not.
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
