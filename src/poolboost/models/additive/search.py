"""Boost with effects that are chosen, shaped and shrunk by their evidence.

A round adds the effect with the best posterior odds. After a batch of rounds, every effect is
refitted, so an early choice can change shape or fade away. Main effects come first, so that an
interaction never stands in for two of them.
"""

import heapq

import numpy as np
from scipy.special import expit

from poolboost.models.additive import evidence
from poolboost.models.additive.candidates import Rows, Slopes, Table
from poolboost.models.additive.effects import LEAST_CHANCE, Effect, Model
from poolboost.models.additive.quadratic import Working

MAX_BATCHES = 6
PAIRS_A_BATCH = 4
# Pairs are screened among as many of the strongest features as this many row visits allow.
SCREEN_VISITS = 100_000_000
FEWEST_SCREENED, MOST_SCREENED = 12, 100
# Nats by which screening favours a pair, for each of its features that already has an effect.
SCREEN_BONUS = 1.6
MOST_SLOPES = 500
# In nats: the evidence for an interaction, and the charge of a curve, that earn a second look.
PROMISING = 0.5
COSTLY = 4.0


def search(rows: Rows, working: Working, *, first: list[int], additive: bool) -> Model:
    """Find the effects, from a start with none. The ``first`` features get the first try."""
    profiles = rows.profiles
    singles = [Table(rows, (j,)) for j in range(len(profiles))]
    free = [j for j, profile in enumerate(profiles) if not profile.direction]
    numbers = [j for j in free if profiles[j].fine.kind == "number" and len(profiles[j].fine) > 2]
    rows.measure_design(working)

    starts = [Model(working, len(profiles), [])]
    _add_batch(starts[0], [singles[j] for j in first])
    if 2 < len(numbers) <= MOST_SLOPES:
        sloped = starts[0].copy()
        if sloped.add(Slopes(rows, tuple(numbers))).chance > 0.5:
            starts.append(sloped)
    for model in starts:
        for _ in range(MAX_BATCHES):
            if not _add_batch(model, singles):
                break
            rows.measure_design(model.working)
    model = max(starts, key=lambda start: start.evidence)
    for j in free:
        model = _try_two_shapes(model, rows, j)
    if additive or len(free) < 2:
        return model

    tried: set[tuple[int, ...]] = set()
    for batch in range(MAX_BATCHES):
        pairs = _screen_pairs(model, rows, free)
        found = _add_batch(model, pairs + singles * (batch > 0))
        for pair in pairs:
            if pair.features not in tried and (
                _on(model, pair.features) or model.appraise(pair)[1].log_evidence > PROMISING
            ):
                tried.add(pair.features)
                rival = _try_joint_effect(model, rows, pair.features)
                found |= rival is not model
                model = rival
        if not found:
            break
        rows.measure_design(model.working)
    return model


def _on(model: Model, *supports: tuple[int, ...]) -> list[Effect]:
    return [e for e in model.effects if isinstance(e.site, Table) and e.site.features in supports]


def _add_batch(model: Model, sites: list[Table]) -> bool:
    """Add at most one effect a site, best first. Return whether any is likely to be real."""
    # A site with a doubtful effect needs no second one, and a monotone curve is a single table.
    doubtful = {e.site.features for e in model.effects if e.chance < 0.5}
    occupied = {e.site.features for e in model.effects}
    queue = []
    for order, site in enumerate(sites):
        monotone = site.rows.profiles[site.features[0]].direction
        if site.features not in (occupied if monotone else doubtful):
            log_odds, proposal = model.appraise(site)
            queue.append((-log_odds, order, len(model.effects), proposal))
    heapq.heapify(queue)
    added = []
    while queue and expit(-queue[0][0]) > LEAST_CHANCE:
        _, order, appraised_at, proposal = heapq.heappop(queue)
        if appraised_at == len(model.effects):
            added.append(model.add(sites[order], proposal))
        else:
            log_odds, proposal = model.appraise(sites[order])
            ahead = not queue or log_odds > -queue[0][0] - 1
            if ahead and expit(log_odds) > LEAST_CHANCE:
                added.append(model.add(sites[order], proposal))
            else:
                heapq.heappush(queue, (-log_odds, order, len(model.effects), proposal))
    if added:
        model.refit()
    return any(effect.chance > 0.5 for effect in added)


def _without(model: Model, *supports: tuple[int, ...]) -> Model:
    rival = model.copy()
    for effect in _on(rival, *supports):
        rival.remove(effect)
    rival.working.refresh()
    return rival


def _try_two_shapes(model: Model, rows: Rows, feature: int) -> Model:
    """Try two plain shapes, such as two thresholds, in place of a curve that blurs them."""
    axis = rows.profiles[feature].fine
    costly = sum(effect.charge for effect in _on(model, (feature,))) > COSTLY
    if axis.kind == "category" or len(axis) < 8 or not costly:
        return model
    rival = _without(model, (feature,))
    sharp = rival.add(Table(rows, (feature,), "sharp"))
    rival.add(Table(rows, (feature,)))
    rival.refit(touching={feature})
    sharp.site = Table(rows, (feature,))
    rival.refit(touching={feature})
    return max(model, rival, key=lambda one: one.evidence)


def _try_joint_effect(model: Model, rows: Rows, pair: tuple[int, ...]) -> Model:
    """Try one joint effect in place of an interaction and one or both of its main effects.

    A corner such as "young and symptomatic" is one shape, which the three would pay for twice.
    """
    rivals = [model]
    for replaced in (pair, pair[:1], pair[1:]):
        if not all(_on(model, (j,)) for j in replaced) and replaced != pair:
            continue
        rival = _without(model, pair, *((j,) for j in replaced))
        rival.add(Table(rows, pair, "joint"))
        for j in pair:
            rival.add(Table(rows, (j,)))
        rival.refit(touching=set(pair))
        rivals.append(rival)
    return max(rivals, key=lambda one: one.evidence)


def _screen_pairs(model: Model, rows: Rows, free: list[int]) -> list[Table]:
    """The pairs most worth a close look, judged on coarse bins."""
    strength = np.zeros(len(rows.profiles))
    for effect in model.effects:
        if isinstance(effect.site, Table):
            strength[list(effect.site.features)] += effect.chance * (1 + effect.charge)
        else:
            strength[list(effect.site.features)] += np.abs(effect.values[:-1])
    affordable = int(np.sqrt(2 * SCREEN_VISITS / len(rows.no_codes)))
    strongest = sorted(free, key=lambda j: -strength[j])
    features = sorted(strongest[: int(np.clip(affordable, FEWEST_SCREENED, MOST_SCREENED))])
    inflation = rows.stiffness * rows.dispersion
    ranked = []
    for at, j in enumerate(features):
        left = rows.profiles[j].screen_atoms
        for k in features[at + 1 :]:
            right = rows.profiles[k].screen_atoms
            shape = left.values.shape[1], right.values.shape[1]
            pull, weight = model.working.histogram(rows.coarse[j], rows.coarse[k], shape)
            rough = evidence.rough_log_evidence(*evidence.products(left, right, pull, weight))
            rough /= min(inflation[j], inflation[k])
            best = (rough + left.log_prior[:, None] + right.log_prior).max()
            bonus = SCREEN_BONUS * (min(strength[j], 1) + min(strength[k], 1))
            ranked.append((-best - bonus, (j, k)))
    return [Table(rows, pair) for _, pair in sorted(ranked)[:PAIRS_A_BATCH]]
