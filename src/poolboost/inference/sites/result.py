"""What a model keeps of its site effects, which includes no rows, and its predictions with them."""

from dataclasses import astuple, dataclass, fields
from typing import Protocol

import numpy as np
import pandas as pd

from poolboost.arrays import Bools, Floats, Ints
from poolboost.data.disclosure.counts import enough
from poolboost.data.levels import level_codes
from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.inference.accuracy import AccuracyEstimate
from poolboost.inference.sites.averaging import marginal_score, mean_risk, mean_risk_slopes
from poolboost.inference.sites.fit import SiteFit, VarianceComponent
from poolboost.inference.sites.groupings import grouping_by
from poolboost.likelihood.links import Link
from poolboost.text import counted, quoted


@dataclass(frozen=True, eq=False)
class KnownSites:
    """One grouping. Each array says what a site adds to the sites that hold it.

    ``labels`` holds the sites' keys. ``variances`` are given the parameters, ``added_variances``
    are from the SDs' uncertainty, and ``derivatives`` are the means' in the coefficients. A
    variance can be negative: a site's own tests also tell of its village.
    """

    name: str
    sd: float
    labels: pd.DataFrame
    means: Floats
    variances: Floats
    added_variances: Floats
    derivatives: Floats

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
            own.append(codes.tolist())
            theirs.append(level_codes(list(levels), list(given.labels[column])))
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
    added_variance: Floats
    derivatives: Floats
    new: Bools


@dataclass(frozen=True)
class SiteResult:
    """``covariance`` is of the scaled coefficients and then the SDs.

    ``tables`` has the sites of each grouping that the user named. Of a loaded model they hold only
    the sites with enough specimens.
    """

    method: str
    components: tuple[VarianceComponent, ...]
    tables: dict[str, pd.DataFrame]
    groupings: tuple[KnownSites, ...]
    covariance: Floats

    @classmethod
    def of(cls, fit: SiteFit, level: float, *, profile: bool) -> "SiteResult":
        tables = fit.site_tables(level, profile=profile)
        blocks, asked = fit.objective.blocks, level if profile else None
        kept = np.r_[blocks["coefficients"], blocks["sd"]]
        covariance = fit.covariance[np.ix_(kept, kept)]
        return cls(
            fit.method, tuple(fit.components(asked)), tables, _known_sites(fit, asked), covariance
        )

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.groupings for name in each.labels.columns))

    def effects(self, frame: pd.DataFrame, *, notes: bool = True) -> RowEffects:
        """A known site has its own effect, and any other is averaged over."""
        mean, variance, averaged, added_variance = np.zeros((4, len(frame)))
        derivatives = np.zeros((len(frame), self.groupings[0].derivatives.shape[1]))
        places = np.array([sites.find(frame) for sites in self.groupings])
        for sites, found in zip(self.groupings, places, strict=True):
            known, at = found >= 0, found[found >= 0]
            mean[known] += sites.means[at]
            variance[known] += sites.variances[at]
            added_variance[known] += sites.added_variances[at]
            derivatives[known] += sites.derivatives[at]
            averaged[~known] += sites.sd**2
            if notes and len(sites.labels.columns) and not known.all():
                warn(
                    f"The model has no effect for the {quoted(sites.name)} of "
                    f"{counted(len(known) - len(at), 'row')}: it is new, not given, or had too "
                    "few specimens. Their risk is the average over sites."
                )
        variance = np.maximum(variance, 0) + averaged
        return RowEffects(
            mean, variance, averaged, np.maximum(added_variance, 0), derivatives, places.T < 0
        )

    def scores(
        self, link: Link, score: Floats, frame: pd.DataFrame, *, notes: bool = True
    ) -> Floats:
        """From a typical site's scores, those of the rows' risks averaged over their effects."""
        effects = self.effects(frame, notes=notes)
        return marginal_score(link, score + effects.mean, effects.variance)

    def risk_limits(
        self, link: Link, columns: Floats, score: Floats, effects: RowEffects, critical: Floats
    ) -> tuple[Floats, Floats]:
        """Wald limits: of a known site's own risk, and of the mean over sites for a new one."""
        centre = score + effects.mean
        # A larger SD raises the mean over sites as a higher score would.
        _, by_score, by_variance = mean_risk_slopes(link, centre, effects.averaged)
        sds = effects.new * np.array([each.sd for each in self.components])
        by_sds = 2 * sds * (by_variance / (by_score + 1e-300))[:, None]
        gradient = np.hstack([columns + effects.derivatives, by_sds])
        variance = np.einsum("ij,ij->i", gradient @ self.covariance, gradient)
        variance += effects.variance - effects.averaged + effects.added_variance
        margin = critical * np.sqrt(np.maximum(variance, 0))
        lower, upper = (mean_risk(link, centre + way * margin, effects.averaged) for way in (-1, 1))
        return lower, upper


class Fitted(Protocol):
    """What every fitted model keeps beside its risks. ``exact`` covers only the pools."""

    @property
    def sites(self) -> SiteResult | None: ...
    @property
    def accuracy(self) -> tuple[AccuracyEstimate, ...]: ...
    @property
    def clusters_found(self) -> tuple[str, ...]: ...
    @property
    def exact(self) -> bool: ...


def is_exact(fit: Fitted) -> bool:
    return fit.exact and not (fit.sites and fit.sites.method == "laplace")


def _known_sites(fit: SiteFit, level: float | None) -> tuple[KnownSites, ...]:
    """Those with enough specimens. With a ``level``, they allow for the uncertainty of the SDs."""
    posterior, design = fit.posterior, fit.objective.design
    added = np.column_stack([*posterior.totals, fit.added_variances(level), posterior.derivatives])
    order, sds = np.argsort([len(each) for each in posterior.holders]).tolist(), fit.sds
    for which in order:
        for other, places in posterior.holders[which].items():
            if other != which:
                added[design.of_grouping(which)] -= added[places]
    # New rows cannot name a village that the fit found by itself, so its sites carry its effect.
    named = [which for which in order if fit.groupings[which].labels.size]
    for other in set(order) - set(named):
        for which in [each for each in named if other in posterior.holders[each]][:1]:
            added[design.of_grouping(which)] += added[posterior.holders[which][other]]
            sds[which], sds[other] = np.hypot(sds[which], sds[other]), 0
    known = []
    for which, grouping in enumerate(fit.groupings):
        kept = enough(np.bincount(grouping.codes, fit.tests.specimens)) & (grouping.labels.size > 0)
        own, sd = added[design.of_grouping(which)][kept], float(sds[which])
        labels, (means, variances, added_variances) = (
            grouping.labels[kept].reset_index(drop=True),
            own.T[:3],
        )
        known.append(
            KnownSites(grouping.name, sd, labels, means, variances, added_variances, own[:, 3:])
        )
    return tuple(known)


def component_table(sites: SiteResult | None) -> pd.DataFrame:
    rows = map(astuple, sites.components if sites else ())
    return pd.DataFrame(
        rows, columns=[field.name for field in fields(VarianceComponent)]
    ).set_index("name")
