"""The site effects that a model keeps for predictions: no rows, and no site with few specimens."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from poolboost.arrays import Bools, Floats, Ints
from poolboost.data.levels import level_codes
from poolboost.errors import InputError
from poolboost.inference.sites.groupings import grouping_by
from poolboost.text import counted, quoted


@dataclass(frozen=True, eq=False)
class KnownSites:
    """One grouping. Each array says what a site adds to the sites that hold it.

    ``labels`` holds the sites' keys. ``variances`` are given the parameters, ``doubts`` add the
    SDs' uncertainty, and ``responses`` are the means' derivatives in the coefficients. A variance
    can be negative: a site's own tests also tell of its village.
    """

    name: str
    sd: float
    labels: pd.DataFrame
    means: Floats
    variances: Floats
    doubts: Floats
    responses: Floats

    def find(self, frame: pd.DataFrame) -> Ints:
        """Each row's position among these sites, or -1. A frame may lack the site's column."""
        key = list(self.labels.columns)
        try:
            given = grouping_by(frame, self.name, key) if len(self.labels) else None
        except InputError:
            given = None
        if given is None:
            return np.full(len(frame), -1)
        own, theirs = [], []
        for column in key:
            codes, levels = pd.factorize(self.labels[column])
            matches = level_codes(list(levels), list(given.labels[column]))
            own.append(codes.tolist())
            theirs.append(matches)
        place = {site: position for position, site in enumerate(zip(*own, strict=True))}
        found = [place.get(site, -1) for site in zip(*theirs, strict=True)]
        return np.array([*found, -1])[given.codes]


@dataclass(frozen=True)
class RowEffects:
    """Each row's site effects. ``averaged`` is the part of ``variance`` that is of new sites.

    ``new`` has a column for each grouping. See `KnownSites` for the rest.
    """

    mean: Floats
    variance: Floats
    averaged: Floats
    doubt: Floats
    responses: Floats
    new: Bools


@dataclass(frozen=True)
class SitePredictor:
    groupings: tuple[KnownSites, ...]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.groupings for name in each.labels.columns))

    def effects(self, frame: pd.DataFrame, notes: list[str] | None = None) -> RowEffects:
        """A known site has its own effect, and any other is averaged over."""
        mean, variance, averaged, doubt = np.zeros((4, len(frame)))
        responses = np.zeros((len(frame), self.groupings[0].responses.shape[1]))
        places = np.array([sites.find(frame) for sites in self.groupings])
        for sites, found in zip(self.groupings, places, strict=True):
            known, at = found >= 0, found[found >= 0]
            mean[known] += sites.means[at]
            variance[known] += sites.variances[at]
            doubt[known] += sites.doubts[at]
            responses[known] += sites.responses[at]
            averaged[~known] += sites.sd**2
            if notes is not None and len(sites.labels.columns) and not known.all():
                notes.append(
                    f"The model has no effect for the {quoted(sites.name)} of "
                    f"{counted(len(known) - len(at), 'row')}: it is new, not given, or had too "
                    "few specimens. Their risk is the average over sites."
                )
        variance = np.maximum(variance, 0) + averaged
        return RowEffects(mean, variance, averaged, np.maximum(doubt, 0), responses, places.T < 0)

    def shift(self, frame: pd.DataFrame, notes: list[str] | None = None) -> tuple[Floats, Floats]:
        """The mean and variance of what sites add to each row's score."""
        found = self.effects(frame, notes)
        return found.mean, found.variance
