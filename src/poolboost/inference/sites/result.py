"""What a model keeps of its site effects, and its predictions with them."""

from dataclasses import astuple, dataclass, fields

import numpy as np
import pandas as pd

from poolboost.arrays import Floats
from poolboost.inference.sites.averaging import mean_risk, mean_risk_slopes
from poolboost.inference.sites.fit import SiteFit, Spread
from poolboost.inference.sites.prediction import RowEffects, SitePredictor
from poolboost.likelihood.links import Link


@dataclass(frozen=True)
class SiteResult:
    """``covariance`` is of the scaled coefficients and then the SDs.

    ``tables`` has the sites of each grouping that the user named. Of a loaded model they hold only
    the sites with enough specimens.
    """

    method: str
    spreads: tuple[Spread, ...]
    tables: dict[str, pd.DataFrame]
    predictor: SitePredictor
    covariance: Floats

    @classmethod
    def of(cls, fit: SiteFit, level: float, *, profile: bool) -> "SiteResult":
        tables = {
            grouping.name: fit.site_table(which, level, profile=profile)
            for which, grouping in enumerate(fit.groupings)
            if grouping.labels.size
        }
        blocks, asked = fit.objective.blocks, level if profile else None
        kept = np.r_[blocks["coefficients"], blocks["sd"]]
        covariance = fit.covariance[np.ix_(kept, kept)]
        return cls(fit.method, tuple(fit.spreads(asked)), tables, fit.predictor(asked), covariance)

    def risk_limits(
        self, link: Link, columns: Floats, score: Floats, effects: RowEffects, critical: Floats
    ) -> tuple[Floats, Floats]:
        """Wald limits: of a known site's own risk, and of the mean over sites for a new one."""
        centre = score + effects.mean
        # A larger SD raises the mean over sites as a higher score would.
        by_score, by_variance = mean_risk_slopes(link, centre, effects.averaged)
        sds = effects.new * np.array([each.sd for each in self.spreads])
        by_sds = 2 * sds * (by_variance / (by_score + 1e-300))[:, None]
        gradient = np.hstack([columns + effects.responses, by_sds])
        variance = np.einsum("ij,ij->i", gradient @ self.covariance, gradient)
        variance += effects.variance - effects.averaged + effects.doubt
        margin = critical * np.sqrt(np.maximum(variance, 0))
        lower, upper = (mean_risk(link, centre + way * margin, effects.averaged) for way in (-1, 1))
        return lower, upper


def spread_table(sites: SiteResult | None) -> pd.DataFrame:
    columns = [field.name for field in fields(Spread)]
    return pd.DataFrame(map(astuple, sites.spreads if sites else ()), columns=columns).set_index(
        "name"
    )
