"""Follow each fold's held-out log-odds as effects, and then trees, are added."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Self

import numpy as np

from poolboost import parallel
from poolboost.arrays import Floats
from poolboost.likelihood.links import LOGIT
from poolboost.models.boosting.default_trees import TreeSettings
from poolboost.models.boosting.tuning import TuningFold
from poolboost.models.ensemble.terms import Ensemble

# Trees are judged at rounds this far apart, and stop well past the best one.
CHECK_FACTOR = 1.25
PATIENCE_FACTOR, PATIENCE = 1.3, 6
# In held-out nats: a smaller gain does not renew the patience.
LEAST_PROGRESS = 1.0

# A fold's held-out log-odds after each number of rounds at which they were kept.
HeldOutPath = dict[int, Floats]


def scores_at(paths: Sequence[HeldOutPath], rounds: int) -> list[Floats]:
    """Each fold's scores after so many rounds, or after as many as it could take."""
    return [path[max(kept for kept in path if kept <= rounds)] for path in paths]


def effects_path(fold: TuningFold, effects: Ensemble) -> HeldOutPath:
    matrix = fold.split.data.matrix[fold.split.held_out]
    start = np.full(len(matrix), effects.intercept)
    kept = {*_checkpoints(len(effects.terms))}
    running = accumulate((term.predict(matrix) for term in effects.terms), initial=start)
    sums = {count: score for count, score in enumerate(running) if count in kept}
    # The intercept suits all the terms together, so part of them needs its level put right.
    level = {count: LOGIT.score(LOGIT.risk(score).mean()) for count, score in sums.items()}
    added = {count: score + (level[max(kept)] - level[count]) for count, score in sums.items()}
    return {0: np.full(len(matrix), fold.start)} | added


@dataclass(frozen=True)
class TreeGrowth:
    """Trees under way on one fold. It is plain data, so that any worker can carry it on."""

    trees: TreeSettings
    fold: TuningFold
    training_score: Floats
    path: HeldOutPath
    log_likelihoods: dict[int, float]

    @classmethod
    def after(cls, start: Ensemble, trees: TreeSettings, fold: TuningFold) -> Self:
        score = start.predict(fold.split.data.matrix)
        training, held_out = score[fold.split.rows], score[fold.split.held_out]
        fit = fold.held_out.likelihood.evaluate(held_out).log_likelihood
        return cls(trees.adapted(fold.training, training), fold, training, {0: held_out}, {0: fit})

    def carried_on(self, last: int, max_rounds: int) -> Self:
        """After growing through every checkpoint up to round ``last``."""
        fold, path, fits = self.fold, dict(self.path), dict(self.log_likelihoods)
        done = max(path)
        boosting = self.trees.begin(fold.split, fold.training, self.training_score, path[done])
        for rounds in _checkpoints(max_rounds):
            if done < rounds <= last:
                while done + len(boosting.steps) < rounds and boosting.advance():
                    pass
                path[rounds] = np.array(boosting.held_out_score)
                fits[rounds] = fold.held_out.likelihood.evaluate(path[rounds]).log_likelihood
        return replace(self, training_score=boosting.score, path=path, log_likelihoods=fits)


def tree_paths(
    rivals: list[list[TreeGrowth]], max_rounds: int, n_jobs: int | None
) -> list[list[HeldOutPath]]:
    """Grow each rival's folds in step until their total stops improving.

    Were each fold to stop on its own, its later losses would go uncounted, and long runs would
    look better than they are.
    """
    while True:
        horizons = [_next_horizon(folds, max_rounds) for folds in rivals]
        jobs = [
            partial(growth.carried_on, last, max_rounds)
            for folds, last in zip(rivals, horizons, strict=True)
            for growth in folds
            if last
        ]
        if not jobs:
            return [[growth.path for growth in folds] for folds in rivals]
        grown = iter(parallel.run(operator.call, jobs, n_jobs=n_jobs, label="Growing trees"))
        rivals = [
            [next(grown) for _ in folds] if last else folds
            for folds, last in zip(rivals, horizons, strict=True)
        ]


def _checkpoints(last: int) -> Iterator[int]:
    rounds = 0
    while rounds < last:
        rounds = min(last, max(rounds + 1, round(rounds * CHECK_FACTOR)))
        yield rounds


def _next_horizon(folds: list[TreeGrowth], max_rounds: int) -> int:
    """The checkpoint to grow to, or zero if the folds have gone far enough."""
    best, best_rounds = -np.inf, 0
    for rounds in folds[0].path:
        total = sum(growth.log_likelihoods[rounds] for growth in folds)
        if total > best + LEAST_PROGRESS:
            best, best_rounds = total, rounds
    horizon = CHECK_FACTOR * (PATIENCE_FACTOR * best_rounds + PATIENCE)
    due = (n for n in _checkpoints(max_rounds) if max(folds[0].path) < n <= horizon)
    return max(due, default=0)
