"""Boost with effects that are chosen, shaped and shrunk by their evidence.

A round adds the effect with the best posterior odds. After a batch of rounds, every effect is
refitted, so an early choice can change shape or fade away. Main effects come first, so that an
interaction never stands in for two of them. Sums that explain the tests about equally well are
all kept.
"""

from collections.abc import Collection

from poolboost.feedback import progress
from poolboost.models.additive.binned_rows import BinnedRows
from poolboost.models.additive.candidates import MainEffect, RidgeSlopes
from poolboost.models.additive.dates import DateEffect
from poolboost.models.additive.effects import EffectSum
from poolboost.models.additive.interactions import MAX_BATCHES, add_interactions
from poolboost.models.additive.quadratic import LocalQuadratic
from poolboost.models.additive.rivals import OUTCLASSED, Rivals
from poolboost.models.additive.screening import Screen

MOST_SLOPES = 500


def search(
    rows: BinnedRows,
    quadratic: LocalQuadratic,
    dates: list[DateEffect],
    interacting: Collection[frozenset[int]] | None,
) -> Rivals:
    """Find the effects, with interactions within these sets of features, or else anywhere."""
    varying = [j for j, each in enumerate(rows.features) if each.fine.shares.max() < 1]
    mains = {j: MainEffect(rows, (j,)) for j in varying if j not in rows.dates}
    # Within one year, a date says no more than its time of year.
    free = [each.features[0] for each in dates if each.calendar.several_years]
    free += [j for j in mains if not rows.features[j].direction]
    with progress("Searching for effects", 2) as advance:
        start = EffectSum(quadratic, [])
        rows.measure_design_effects(quadratic)
        # The season comes first, or covariates that drift with it would take its place.
        start.add_best(dates)
        rivals = _with_main_effects(start, rows, list(mains.values()))
        advance()
        if interacting is None or interacting:
            add_interactions(rivals, mains, Screen(rows, sorted(free), interacting))
        advance()
    return rivals


def _with_main_effects(start: EffectSum, rows: BinnedRows, mains: list[MainEffect]) -> Rivals:
    """Two paths: one effect at a time, or first a slope on every number."""
    paths = [start]
    if 2 < len(rows.numbers) <= MOST_SLOPES:
        sloped = start.without()
        if sloped.add(RidgeSlopes(rows, tuple(rows.numbers))).chance > 0.5:
            paths.append(sloped)
    for path in paths:
        for _ in range(MAX_BATCHES):
            if not path.add_best(mains):
                break
            rows.measure_design_effects(path.quadratic)
    best = max(paths, key=lambda path: path.evidence)
    for effect in best.effects:
        if isinstance(effect.candidate, MainEffect) and effect.chance > 0.5:
            effect.candidate.note_shape(best.quadratic, effect.values)
    rivals = Rivals(best)
    for path in paths:
        if path.evidence > best.evidence - 2 * OUTCLASSED:
            path.refit()
            rivals.offer(path)
    return rivals
