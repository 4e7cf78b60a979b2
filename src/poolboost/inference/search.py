"""Look beyond the first maximum for a higher one, or for a higher limit at infinity.

A pool does not say which member is positive, so opposite slopes can explain the same results. An
imperfect assay can explain any result, so a step from risk 0 to risk 1 keeps a finite likelihood.
Starts of both kinds are tried. They are fixed, and lie in coordinates free of the columns' units.
"""

from contextlib import suppress

import numpy as np

from poolboost.arrays import Bools, Floats
from poolboost.errors import ConvergenceError
from poolboost.inference.newton import climb
from poolboost.inference.objective import Fit, Objective, complete_information
from poolboost.likelihood.links import Link

TIE = 1e-7
"""Log-likelihoods closer than this are equal."""
_MANY_DIRECTIONS = 96


def peaks_from(objective: Objective, first: Fit, own_axes: Floats) -> list[Fit]:
    """The distinct peaks found, highest first.

    Each row of ``own_axes`` holds the parameters whose score is one of the user's own columns.
    """
    if has_one_peak(objective, first):
        return [first]
    peaks = [first]

    def climb_from(starts: list[Floats]) -> None:
        for start in starts:
            # Belief propagation may not settle at the extreme risks of a far start.
            with suppress(ConvergenceError):
                peak = climb(objective, start, known=peaks[0])
                if peak.value > peaks[0].value + TIE:
                    peaks.insert(0, peak)
                elif peak.converged and all(_differ(peak, other) for other in peaks):
                    peaks.append(peak)

    climb_from(_other_accuracies(objective, first))
    directions = _directions(objective, first, own_axes)
    climb_from(_sloping_starts(objective, first, directions))
    if objective.penalty is None:
        climb_from(_step_starts(objective, peaks[0], directions))
    if (tamed := drawn_in(objective, peaks[0])) is not None:
        climb_from([tamed])
    return [peaks[0], *sorted(peaks[1:], key=lambda peak: -peak.value)]


def _differ(one: Fit, other: Fit) -> bool:
    if abs(one.value - other.value) > 10 * TIE:
        return True
    return bool(np.abs(np.tanh(one.point.score / 4) - np.tanh(other.point.score / 4)).max() > 0.01)


def is_concave(objective: Objective) -> bool:
    """Perfect tests of single rows make an ordinary GLM, with one maximum under every link."""
    tests = objective.tests
    perfect = (tests.sensitivity == 1).all() and (tests.specificity == 1).all()
    return bool(perfect and tests.n_subgroups == tests.n_rows and objective.size == objective.width)


def has_one_peak(objective: Objective, peak: Fit) -> bool:
    """Whether the likelihood is concave, or close to that of the true statuses, which is.

    It is close if the tests fix every row's score nearly as well as the statuses would.
    """
    if is_concave(objective):
        return True
    values, axes = np.linalg.eigh(peak.information)
    if not peak.converged or values[0] < 1e-3:
        return False
    root, columns = axes / np.sqrt(values), objective.columns
    spread = columns @ root[: objective.width]
    if np.einsum("ij,ij->i", spread, spread).max() > 0.5:
        return False
    weights = complete_information(objective.tests, peak.point.score, objective.link)
    complete = (spread.T * weights) @ spread
    angle_variances = (root[objective.blocks["assay"]] ** 2).sum(axis=1)
    return bool(np.linalg.eigvalsh(complete)[-1] < 2.5 and (angle_variances < 0.01).all())


def on_a_tail(link: Link, score: Floats) -> Bools:
    """Which risks are within about a millionth of 0 or 1."""
    return np.asarray(np.minimum(link.log_risk(score), link.log_complement(score)) <= -14)


def drawn_in(objective: Objective, peak: Fit) -> Floats | None:
    """Parameters like the peak's with no score far out on a tail; None if it has no such score."""
    link, score = objective.link, peak.point.score
    usual = objective.scores_at(objective.start)
    lowest, highest = link.score(np.array([link.risk(usual).min() / 30, 0.97]))
    if not on_a_tail(link, score).any():
        return None
    moderate = objective.nearest(np.clip(score, lowest, highest))
    return np.append(moderate, objective.start[objective.width :])


def _other_accuracies(objective: Objective, first: Fit) -> list[Floats]:
    assay = objective.assay
    errors = () if assay.validated.all() else (0.005, 0.25)
    return [np.append(first.parameters[: objective.width], assay.angles(each)) for each in errors]


def _effort(objective: Objective) -> int:
    """How many starts of each kind to climb from: more with more columns, fewer if costly."""
    affordable = int(4e7 / (objective.columns.size * (1 + objective.width / 20)))
    return max(2, min(3 * objective.width - 3, 16, affordable))


def _unit_slopes(objective: Objective, vectors: Floats) -> Floats:
    """Each row without its constant part, at unit length, in both senses and without repeats."""
    level = objective.level
    lengths = np.linalg.norm(vectors, axis=1)
    vectors = vectors - np.outer(vectors @ level, level)
    own = np.linalg.norm(vectors, axis=1)
    units = vectors[own > 1e-8 * lengths] / own[own > 1e-8 * lengths, None]
    units = units[~np.triu(np.abs(units @ units.T) > 1 - 1e-6, 1).any(axis=0)]
    return np.vstack([units, -units])


def _directions(objective: Objective, first: Fit, own_axes: Floats) -> Floats:
    width = objective.width
    fitted = first.parameters[:width]
    weakest = np.linalg.eigh(first.information[:width, :width])[1].T[:3]
    # The user's columns about which the fit knows least, each alone and with its effect reversed.
    axes = _unit_slopes(objective, own_axes)
    axes = axes[: len(axes) // 2]
    known = np.einsum("ij,jk,ik->i", axes, first.information[:width, :width], axes)
    axes = axes[np.argsort(known)[:8]]
    mirrored = fitted - 2 * (axes @ fitted)[:, None] * axes
    return _unit_slopes(objective, np.vstack([fitted, axes, weakest, mirrored]))


def _sloping_starts(objective: Objective, first: Fit, directions: Floats) -> list[Floats]:
    """The most promising of some moderate slopes, each with about the fit's mean risk."""
    link, level, width = objective.link, objective.level, objective.width
    mean_risk = np.clip(link.risk(first.point.score).mean(), 1e-9, 0.9)
    centre, above = link.score(np.array([mean_risk, 1 - (1 - mean_risk) ** np.e]))
    trials = []
    for direction in directions:
        slope = objective.columns @ direction
        for steepness in np.array([0.7, 2.0]) * (above - centre):
            shift = centre
            for _ in range(3):
                reached = link.risk(shift + steepness * slope).mean(keepdims=True)
                shift += centre - link.score(np.clip(reached, 1e-12, 0.999))[0]
            start = np.append(shift * level + steepness * direction, first.parameters[width:])
            with suppress(ConvergenceError):
                trials.append(objective.at(start))
    starts = [trial.parameters for trial in sorted(trials, key=lambda trial: -trial.value)]
    # Starts that lean the way of the fit mostly lead back to it, so the others go first.
    leaning = first.parameters[:width] - (first.parameters[:width] @ level) * level
    against = [start for start in starts if start[:width] @ leaning <= 0]
    along = [start for start in starts if start[:width] @ leaning > 0]
    effort = _effort(objective)
    return against[: (effort + 1) // 2] + along[: effort // 2]


def _step_starts(objective: Objective, best: Fit, directions: Floats) -> list[Floats]:
    """Steep slopes through the best thresholds, if any step comes near the best peak."""
    if not len(directions):
        return []
    width = objective.width
    steps = _best_steps(objective, best, directions)
    floor = best.value - 6 - 3 * width
    if steps[:, 0].max() < floor - 3 * width:
        return []
    if width > 2 and objective.columns.size < 1e6:
        directions, steps = _refined(objective, best, directions, steps)
    starts = []
    order = np.argsort(-steps[:, 0], kind="stable")
    distinct = order[np.append(True, np.diff(steps[order, 0]) < -TIE)]
    for rank, which in enumerate(distinct[: _effort(objective)]):
        value, threshold, gap = steps[which]
        if value > floor:
            sharp = [6 / gap] if rank < 2 and value > best.value - 4 else []
            for steepness in [5.0, *([20.0] if rank < 2 else []), *sharp]:
                slopes = steepness * (directions[which] - threshold * objective.level)
                starts.append(np.append(slopes, best.parameters[width:]))
    return starts


def _refined(
    objective: Objective, best: Fit, directions: Floats, steps: Floats
) -> tuple[Floats, Floats]:
    """Add directions toward outlying suspects, and then ever closer to the best so far."""
    columns = objective.columns
    suspects = np.argsort(-best.point.residual * (columns**2).sum(axis=1))[: _MANY_DIRECTIONS // 4]
    rng = np.random.default_rng(0)
    shape = (_MANY_DIRECTIONS // 2, objective.width)
    more = np.vstack([columns[suspects], rng.normal(size=shape)])
    for spread in (0.4, 0.2, 0.1, 0.05, 0.0):
        more = _unit_slopes(objective, more)
        directions = np.vstack([directions, more])
        steps = np.vstack([steps, _best_steps(objective, best, more)])
        leaders = directions[np.argsort(-steps[:, 0], kind="stable")[:6]]
        more = np.resize(leaders, shape) + spread * rng.normal(size=shape)
    return directions, steps


def _best_steps(objective: Objective, best: Fit, directions: Floats) -> Floats:
    """For each direction, the best step from risk 0 to risk 1: its value, threshold and gap.

    A pool is then truly positive just when its furthest member is past the threshold, so one
    running sum gives the likelihood of every threshold, under any protocol.
    """
    tests = objective.tests
    # With a perfect assay one stray result would rule a step out, though a steep slope may do well.
    chances = objective.assay.chances(objective.angles(best.parameters))
    if_negative, if_positive = np.log(np.maximum(chances, 1e-3)) * tests.test_repeats
    steps = np.empty((len(directions), 3))
    for which, direction in enumerate(directions):
        along = objective.columns @ direction
        furthest = np.maximum.reduceat(along[tests.rows], tests.starts[:-1])
        order = np.argsort(-furthest)
        edges = np.append(furthest[order], furthest.min() - 1)
        values = np.cumsum((if_positive - if_negative)[order])
        values[edges[:-1] - edges[1:] < 1e-9] = -np.inf
        cut = int(values.argmax())
        gap = edges[cut] - edges[cut + 1]
        steps[which] = values[cut] + if_negative.sum(), edges[cut] - gap / 2, gap
    return steps
