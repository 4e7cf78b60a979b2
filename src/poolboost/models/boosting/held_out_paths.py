"""Follow each fold's held-out log-odds as effects or trees are added."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np

from poolboost import parallel
from poolboost.arrays import Floats
from poolboost.inference.folds import Fold, Gain
from poolboost.likelihood.links import LOGIT
from poolboost.models.boosting.default_trees import begin_trees
from poolboost.models.boosting.tuning import GainCurve
from poolboost.models.ensemble.data import RowSubset
from poolboost.models.ensemble.terms import Ensemble

# Trees are judged at rounds this far apart, and stop well past the best one.
CHECK_FACTOR = 1.25
PATIENCE_FACTOR, PATIENCE = 1.3, 6
# In held-out log-likelihood: a smaller gain does not renew the patience.
LEAST_PROGRESS = 1.0
# Trees are given up if they cannot come this near to the effects. Whether the first ones add to
# the effects is no guide: where main effects are strong, the first trees only repeat them.
WITHIN_REACH = 10.0


class Checkpoint(NamedTuple):
    """A fold's held-out log-odds, and what they gain over a constant."""

    score: Floats
    gain: Gain

    @classmethod
    def of(cls, fold: Fold, score: Floats | float) -> Self:
        copy = np.full(fold.held_out.n_rows, score)
        return cls(copy, fold.gain(copy))


# A fold's checkpoints, by their number of rounds.
HeldOutPath = dict[int, Checkpoint]


def after(path: HeldOutPath, rounds: int) -> Checkpoint:
    """After so many rounds, or after as many as the fold could take."""
    return path[max(kept for kept in path if kept <= rounds)]


def gain_curve(paths: Sequence[HeldOutPath]) -> GainCurve:
    kept = sorted(set().union(*paths))
    return {rounds: Gain.over(after(path, rounds).gain for path in paths) for rounds in kept}


def effects_path(fold: Fold, effects: Ensemble, matrix: Floats) -> HeldOutPath:
    """``matrix`` holds the held-out rows."""
    start = np.full(len(matrix), effects.intercept)
    kept = {*_checkpoints(len(effects.terms))}
    running = accumulate((term.predict(matrix) for term in effects.terms), initial=start)
    sums = {count: score for count, score in enumerate(running) if count in kept}
    # The intercept suits all the terms together, so part of them needs its level put right.
    level = {count: LOGIT.score(LOGIT.risk(score).mean()) for count, score in sums.items()}
    added = {n: score + (level[max(kept)] - level[n]) for n, score in sums.items()}
    return {n: Checkpoint.of(fold, score) for n, score in {0: fold.start, **added}.items()}


@dataclass(frozen=True)
class TreeGrowth:
    """Trees under way on one fold. It is plain data, so that any worker can carry it on."""

    fold: Fold
    split: RowSubset
    training_score: Floats
    path: HeldOutPath

    @classmethod
    def start(cls, fold: Fold, split: RowSubset) -> Self:
        score = np.full(fold.training.n_rows, fold.start)
        return cls(fold, split, score, {0: Checkpoint.of(fold, fold.start)})

    def carried_on(self, last: int, max_rounds: int) -> Self:
        """After growing through every checkpoint up to round ``last``."""
        fold, path, done = self.fold, dict(self.path), max(self.path)
        boosting = begin_trees(
            self.split, fold.training, fold.start, self.training_score, path[done].score
        )
        assert boosting.held_out_score is not None
        for rounds in _checkpoints(max_rounds):
            if done < rounds <= last:
                boosting.advance_to(rounds - done)
                path[rounds] = Checkpoint.of(fold, boosting.held_out_score)
        return replace(self, training_score=boosting.score, path=path)


def tree_paths(
    folds: list[TreeGrowth], to_beat: float, max_rounds: int, n_jobs: int | None
) -> list[HeldOutPath]:
    """Grow the folds in step until their gain stops rising, or falls short of ``to_beat``.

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
    totals = {n: sum(growth.path[n].gain.total for growth in folds) for n in folds[0].path}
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
