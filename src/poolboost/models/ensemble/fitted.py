"""What an ensemble model keeps of its fit, and its predictions."""

from dataclasses import dataclass
from typing import Any

from poolboost.arrays import Floats
from poolboost.data.encoding import CovariateEncoder
from poolboost.data.frames import as_frame, has_names
from poolboost.inference.accuracy import AccuracyEstimate
from poolboost.inference.sites.result import SiteResult
from poolboost.likelihood.links import LOGIT
from poolboost.models.ensemble.terms import Ensemble


@dataclass(frozen=True, eq=False)
class EnsembleFit:
    """With ``sites``, the ensemble gives a typical site's log-odds.

    The ``site_columns`` are not in the encoder. Without ``dates_fade``, as in files of format 1,
    trends are held beyond the data.
    """

    encoder: CovariateEncoder
    ensemble: Ensemble
    exact: bool
    clusters_found: tuple[str, ...] = ()
    dates_fade: bool = True
    site_columns: tuple[str, ...] = ()
    sites: SiteResult | None = None
    accuracy: tuple[AccuracyEstimate, ...] = ()

    def typical_log_odds(self, X: Any) -> Floats:
        """At a site whose effect is zero."""
        return self.ensemble.predict(self.encoder.transform(X, dates_fade=self.dates_fade))

    def log_odds(self, X: Any) -> Floats:
        if self.site_columns and not self.encoder.by_name:
            X = as_frame(X)  # Some of an array's columns are wanted, so their names must count.
        score = self.typical_log_odds(X)
        if self.sites is None or not len(score):
            return score
        frame = as_frame(X)
        if not has_names(X):
            frame = frame.set_axis(list(self.encoder.kinds), axis="columns")
        return self.sites.scores(LOGIT, score, frame, notes=bool(self.site_columns))
