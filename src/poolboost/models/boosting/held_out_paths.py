"""Follow each fold's held-out log-odds as effects or trees are added."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Self

import numpy as np

from poolboost import parallel
from poolboost.arrays import Floats
from poolboost.likelihood.links import LOGIT
from poolboost.models.boosting.default_trees import begin_trees
from poolboost.models.boosting.tuning import HeldOutFit, TuningFold
from poolboost.models.ensemble.terms import Ensemble

# Trees are judged at rounds this far apart, and stop well past the best one.
CHECK_FACTOR = 1.25
PATIENCE_FACTOR, PATIENCE = 1.3, 6
# In held-out log-likelihood: a smaller gain does not renew the patience.
LEAST_PROGRESS = 1.0
# Trees are given up if they cannot come this near to the effects. Whether the first ones add to
# the effects is no guide: where main effects are strong, the first trees only repeat them.
WITHIN_REACH = 10.0

# A fold's held-out fit after each number of rounds at which it was kept.
HeldOutPath = dict[int, HeldOutFit]


def fits_at(paths: Sequence[HeldOutPath], rounds: int) -> list[HeldOutFit]:
    """Each fold's fit after so many rounds, or after as many as it could take."""
    return [path[max(kept for kept in path if kept <= rounds)] for path in paths]


def effects_path(fold: TuningFold, effects: Ensemble) -> HeldOutPath:
    matrix = fold.split.data.matrix[fold.split.held_out]
    start = np.full(len(matrix), effects.intercept)
    kept = {*_checkpoints(len(effects.terms))}
    running = accumulate((term.predict(matrix) for term in effects.terms), initial=start)
    sums = {count: score for count, score in enumerate(running) if count in kept}
    # The intercept suits all the terms together, so part of them needs its level put right.
    level = {count: LOGIT.score(LOGIT.risk(score).mean()) for count, score in sums.items()}
    added = {n: fold.judged(score + (level[max(kept)] - level[n])) for n, score in sums.items()}
    return {0: fold.constant} | added


@dataclass(frozen=True)
class TreeGrowth:
    """Trees under way on one fold. It is plain data, so that any worker can carry it on."""

    fold: TuningFold
    training_score: Floats
    path: HeldOutPath

    @classmethod
    def start(cls, fold: TuningFold) -> Self:
        return cls(fold, np.full(fold.training.n_rows, fold.start), {0: fold.constant})

    def carried_on(self, last: int, max_rounds: int) -> Self:
        """After growing through every checkpoint up to round ``last``."""
        fold, path, done = self.fold, dict(self.path), max(self.path)
        boosting = begin_trees(
            fold.split, fold.training, fold.start, self.training_score, path[done].score
        )
        for rounds in _checkpoints(max_rounds):
            if done < rounds <= last:
                boosting.advance_to(rounds - done)
                path[rounds] = fold.judged(np.array(boosting.held_out_score))
        return replace(self, training_score=boosting.score, path=path)


def tree_paths(
    folds: list[TreeGrowth], to_beat: float, max_rounds: int, n_jobs: int | None
) -> list[HeldOutPath]:
    """Grow the folds in step until their total stops improving, or falls short of ``to_beat``.

    Were each fold to stop on its own, its later losses would go uncounted, and long runs would
    look better than they are.
    """
    while last := _next_horizon(folds, to_beat, max_rounds):
        carry_on = partial(TreeGrowth.carried_on, last=last, max_rounds=max_rounds)
        folds = parallel.run(carry_on, folds, n_jobs=n_jobs, label="Growing trees")
    return [growth.path for growth in folds]


def _checkpoints(last: int) -> Iterator[int]:
    rounds = 0
    while rounds < last:
        rounds = min(last, max(rounds + 1, round(rounds * CHECK_FACTOR)))
        yield rounds


def _next_horizon(folds: list[TreeGrowth], to_beat: float, max_rounds: int) -> int:
    """The checkpoint to grow to, or zero if the folds have gone far enough."""
    totals = {n: sum(growth.path[n].by_group.sum() for growth in folds) for n in folds[0].path}
    best, best_rounds, done = -np.inf, 0, max(totals)
    for rounds, total in totals.items():
        if total > best + LEAST_PROGRESS:
            best, best_rounds = total, rounds
    # Gains dwindle, so all later rounds are taken to add no more than the latest half did.
    halfway = totals[max(n for n in totals if n <= done / 2)]
    if 2 * totals[done] - halfway < to_beat - WITHIN_REACH:
        return 0
    horizon = CHECK_FACTOR * (PATIENCE_FACTOR * best_rounds + PATIENCE)
    return max((n for n in _checkpoints(max_rounds) if done < n <= horizon), default=0)
