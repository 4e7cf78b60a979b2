"""What a regression keeps of its site effects, and its predictions with them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from poolboost.arrays import Floats
from poolboost.inference.sites.averaging import averaged, mean_risk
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

        def slope(at: Floats) -> Floats:
            return np.exp(link.log_slope(at))

        centre, spread = score + effects.mean, np.sqrt(effects.averaged)
        # A larger SD raises the mean over sites as a higher score would.
        by_variance = averaged(slope, centre, effects.averaged, 1)
        by_variance /= averaged(slope, centre, effects.averaged) * spread + 1e-300
        sds = effects.new * np.array([each.sd for each in self.spreads])
        gradient = np.hstack([columns + effects.responses, by_variance[:, None] * sds])
        variance = np.einsum("ij,ij->i", gradient @ self.covariance, gradient)
        variance += effects.variance - effects.averaged + effects.doubt
        margin = critical * np.sqrt(np.maximum(variance, 0))
        lower, upper = (mean_risk(link, centre + way * margin, effects.averaged) for way in (-1, 1))
        return lower, upper
