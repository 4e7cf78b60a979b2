"""Weigh the default's parts by held-out likelihood, and fit the blend on every row."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from poolboost import parallel
from poolboost.arrays import Floats
from poolboost.data.fields import Fields
from poolboost.data.pooled_tests import PooledTests
from poolboost.data.subgroups import sum_by_group
from poolboost.models.boosting.design import Design, Sample
from poolboost.models.boosting.line_search import best_constant
from poolboost.models.boosting.parts import AFTER_EFFECTS, ALONE, Trees, fit_effects
from poolboost.models.boosting.paths import Growth, Path, effects_path, scores_at, tree_paths
from poolboost.models.boosting.terms import Ensemble, Term
from poolboost.models.boosting.tuning import Fold, make_folds
from poolboost.text import counted

# Chance, and the choice of rounds, flatter any rival of the effects. So moving all the weight
# away from them costs a toll, and a blend must beat them by a margin, both in held-out nats.
TOLL, MARGIN = 2.0, 5.0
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

    def describe(self) -> str:
        parts = {
            "fitted effects": self.effects,
            f"fitted effects followed by {counted(self.rounds_after_effects, 'tree')}": (
                self.effects_then_trees
            ),
            counted(self.rounds_alone, "tree"): self.trees,
            "a constant": 1 - self.effects - self.effects_then_trees - self.trees,
        }
        return "; ".join(f"{share:.0%} on {name}" for name, share in parts.items() if share > 1e-9)

    def to_dict(self) -> dict[str, Any]:
        return {"type": "blend", **vars(self)}

    @classmethod
    def read(cls, fields: Fields) -> Self:
        return cls(
            fields.number("effects"),
            fields.number("effects_then_trees"),
            fields.number("trees"),
            fields.integer("rounds_after_effects"),
            fields.integer("rounds_alone"),
        )


def tune(
    design: Design, tests: PooledTests, cv: Any, max_rounds: int
) -> tuple[Blend, pd.DataFrame, Ensemble | None]:
    """Return the blend, the held-out curves, and the effects fitted to every row."""
    folds = make_folds(design, tests, cv)
    if not max_rounds:
        nothing = _by_group(folds, [np.full(fold.held_out.n_rows, fold.start) for fold in folds])
        return Blend(0.0), pd.DataFrame([_record("Blend", 0, nothing, nothing)]), None
    # The search for effects often holds the interpreter's lock and trees do not, so they alternate.
    jobs: list[Callable[[], Any]] = [partial(_all_effects, design, tests)]
    for fold in folds:
        jobs += [partial(_first_trees, fold, max_rounds), partial(_effects_of, fold)]
    whole, *found = parallel.run(
        operator.call, jobs, n_jobs=design.n_jobs, label="Cross-validating"
    )
    effects, continued = map(list, zip(*found[1::2], strict=True))
    rivals = [continued, found[::2]]
    after_effects, alone = tree_paths(rivals, max_rounds, design.n_jobs)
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
    more = tests.n_rows / np.mean([fold.sample.n_rows for fold in folds])
    blend = Blend(*weights[:3].tolist(), *(min(round(n * more), max_rounds) for n in used[1:]))
    total = rounds[0] * bool(weights[:2].any()) + sum(used[1:])
    chosen = judge("Blend", total, [weights @ scores for scores in stacked])
    return blend, pd.DataFrame([*(row for rows in curves.values() for row in rows), chosen]), whole


def fit(
    design: Design, tests: PooledTests, blend: Blend, max_rounds: int, effects: Ensemble | None
) -> Ensemble:
    """Fit the parts that have weight on every row, and add them up."""
    constant = Ensemble(best_constant(tests))
    if not max_rounds:
        return constant
    weight = blend.effects + blend.effects_then_trees
    if effects is None:
        effects = _all_effects(design, tests) if weight else constant
    forests = [
        (share, partial(_grow, trees, Sample(design), tests, start, rounds))
        for share, trees, start, rounds in (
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


def _all_effects(design: Design, tests: PooledTests) -> Ensemble:
    return fit_effects(Sample(design), tests, best_constant(tests))


def _grow(
    trees: Trees, sample: Sample, tests: PooledTests, start: Ensemble, rounds: int
) -> list[Term]:
    score = start.predict(sample.design.matrix)
    boosting = trees.adapted(tests, score).begin(sample, tests, score, None)
    while len(boosting.steps) < rounds and boosting.advance():
        pass
    return boosting.terms()


def _first_trees(fold: Fold, max_rounds: int) -> Growth:
    return Growth.after(Ensemble(fold.start), ALONE, fold).carried_on(FIRST_TREES, max_rounds)


def _effects_of(fold: Fold) -> tuple[Path, Growth]:
    effects = fit_effects(fold.sample, fold.training, fold.start)
    return effects_path(fold, effects), Growth.after(effects, AFTER_EFFECTS, fold)


def _by_group(folds: list[Fold], scores: list[Floats]) -> Floats:
    parts = [
        sum_by_group(fold.held_out, fold.held_out.likelihood.evaluate(score).by_subgroup)
        for fold, score in zip(folds, scores, strict=True)
    ]
    return np.concatenate(parts)


def _best_weights(folds: list[Fold], stacked: list[Floats]) -> Floats:
    """Weights that sum to one, for each fold's stack of held-out scores. Effects come first,
    and the constant last.
    """
    count = len(stacked[0])
    toll = TOLL * (np.arange(count) > 0)
    # Nats grow with the data, and the optimiser's tolerances do not.
    scale = sum(fold.held_out.n_rows for fold in folds) / 1000

    def loss(weights: Floats) -> tuple[float, Floats]:
        value, slope = float(toll @ weights), toll.copy()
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
        return float(toll @ weights) - scale * loss(weights)[0]

    if fit_of(weights) <= fit_of(effects_alone) + MARGIN:
        weights = effects_alone
    return np.asarray(weights if fit_of(weights) > fit_of(constant) else constant)
