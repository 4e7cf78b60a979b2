"""What a reader of a regression's summary should know about its fit."""

from collections.abc import Sequence

import numpy as np

from poolboost.arrays import Bools, Floats
from poolboost.inference.accuracy import AccuracyEstimate
from poolboost.inference.clusters import critical_value
from poolboost.inference.flatness import has_part
from poolboost.inference.search import TIE
from poolboost.inference.sites.fit import SiteFit
from poolboost.inference.solution import Solution
from poolboost.models.regression.settings import RegressionSettings
from poolboost.text import listed, quoted

_FEW_DEGREES_OF_FREEDOM = 4
_FEW_CLUSTERS = 20
# Over an interval this wide, the log-odds are far from straight in the accuracy.
_LOOSE_ACCURACY = 0.25


def _named(names: list[str], chosen: Bools) -> str:
    return listed([quoted(names[which]) for which in np.flatnonzero(chosen)], 12)


def convergence_notes(solution: Solution, names: list[str]) -> list[str]:
    """Why the fit is not a single finite maximum, if it is not."""
    contrasts, notes = solution.contrasts[: len(names)], []
    if (unbounded := has_part(contrasts, solution.flat.tails)).any():
        notes.append(
            f"Separation: no finite estimate exists for {_named(names, unbounded)}, because the "
            "likelihood is highest where some risks are exactly 0 or 1. Only profile-likelihood "
            "bounds apply. For finite estimates, combine sparse levels or use a ridge penalty."
        )
    if (traded := has_part(contrasts, solution.flat.ridges) & ~unbounded).any():
        notes.append(
            f"These pools do not identify {_named(names, traded)}: many values fit equally well, "
            "as when every pool holds the same mix of a covariate and nobody is retested. Only "
            "profile-likelihood bounds apply."
        )
    if not solution.peak.converged:
        notes.append(
            "The fit did not converge, so its numbers are not estimates. Simplify the model or "
            "use a ridge penalty."
        )
    return notes


def wald_cautions(
    solution: Solution, accuracy: Sequence[AccuracyEstimate], level: float
) -> list[str]:
    """Why Wald intervals would mislead, if they would."""
    loose = [
        f"These retests leave {one.unknown} very uncertain, which standard errors understate. The "
        "intervals are profile ones that allow for it."
        for one in accuracy
        if not one.unknown.counts and one.upper - one.lower > _LOOSE_ACCURACY
    ]
    return _rival_notes(solution, level) + loose[:1]


def _rival_notes(solution: Solution, level: float) -> list[str]:
    """Of the highest other maximum, if the data do not reject it."""
    gaps = (solution.peak.value - peak.value for peak in solution.peaks[1:])
    tied_on_a_flat = TIE * 10 if solution.flat.directions.size else -np.inf
    return [
        f"The likelihood has another maximum or limit only {max(gap, 0):.2f} below this one, so "
        "standard errors are too small. The intervals are profile ones that cover both."
        for gap in gaps
        if tied_on_a_flat < gap < critical_value(level) ** 2 / 2
    ][:1]


def setting_notes(fit: Solution, settings: RegressionSettings) -> list[str]:
    """Of the settings that could not do what they usually do."""
    notes, with_sites = [], isinstance(fit, SiteFit)
    if settings.method == "em" and with_sites:
        notes.append("EM gave the starting values, and the site effects were fitted directly.")
    if settings.sandwich == "plain" and fit.sandwich is None and not settings.lenient:
        cause = "The errors come from the site effects" if with_sites else "There are no clusters"
        notes.append(f"{cause}, so `sandwich=` does not apply.")
    return notes


def cluster_notes(solution: Solution, names: list[str], degrees: Floats) -> list[str]:
    sandwich, notes = solution.sandwich, []
    if sandwich is None:
        return []
    finite = np.isfinite(solution.estimates[: len(names)])
    alone = finite & [sandwich.rests_on_one_cluster(c) for c in solution.contrasts[: len(names)]]
    if alone.any():
        notes.append(
            f"A single cluster decides {_named(names, alone)}, so variation between clusters "
            "cannot be measured for them, and their errors are too small if there is any."
        )
    if (few := finite & ~alone & (degrees < _FEW_DEGREES_OF_FREEDOM)).any():
        notes.append(
            f"Few clusters inform {_named(names, few)} (under {_FEW_DEGREES_OF_FREEDOM} degrees of "
            "freedom), so their robust intervals are wide and rough."
        )
    if sandwich.shares is None and sandwich.n_clusters < _FEW_CLUSTERS:
        notes.append(f"With {sandwich.n_clusters} clusters, the plain sandwich is too small.")
    return notes
