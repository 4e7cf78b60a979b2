"""A fitted regression, and its predictions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from poolboost.arrays import Floats
from poolboost.data.frames import as_frame
from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.inference.clusters import critical_value
from poolboost.inference.flatness import has_part
from poolboost.inference.sites.averaging import marginal_score, mean_risk
from poolboost.inference.sites.prediction import RowEffects
from poolboost.inference.sites.result import SiteResult
from poolboost.likelihood.links import LINKS
from poolboost.models.regression.inputs import Inputs
from poolboost.models.regression.result import Result
from poolboost.models.regression.settings import RegressionSettings


@dataclass(frozen=True)
class Regression:
    """``disclosure`` says why it may not be saved, if it may not."""

    settings: RegressionSettings
    inputs: Inputs
    result: Result
    disclosure: str | None = None

    def matrix(self, X: Any) -> Floats:
        notes: list[str] = []
        matrix = self.inputs.matrix(X, notes)
        for note in notes:
            warn(note)
        return matrix

    def _effects(self, X: Any, sites: SiteResult) -> RowEffects:
        notes: list[str] = []
        effects = sites.predictor.effects(as_frame(X), notes)
        for note in notes:
            warn(note)
        return effects

    def scores(self, X: Any) -> Floats:
        """With site effects, the scores of the risks averaged over them."""
        score = self.result.scores(self.matrix(X))
        if self.result.sites is None:
            return score
        effects = self._effects(X, self.result.sites)
        return marginal_score(LINKS[self.settings.link], score + effects.mean, effects.variance)

    def risks(self, X: Any, level: float) -> dict[str, Floats]:
        result, matrix, link = self.result, self.matrix(X), LINKS[self.settings.link]
        score, columns = result.scores(matrix), result.scaling.apply(matrix)
        if (sites := result.sites) is None:
            critical = critical_value(level, float(np.median(result.degrees_of_freedom)))
            variances = np.einsum("ij,ij->i", columns @ result.covariance, columns)
            margin = critical * np.sqrt(np.maximum(variances, 0))
            risk, lower, upper = (link.risk(score + way * margin) for way in (0, -1, 1))
        else:
            effects = self._effects(X, sites)
            between = critical_value(level, float(result.degrees_of_freedom.min()))
            criticals = np.where(effects.new.any(axis=1), between, critical_value(level))
            risk = mean_risk(link, score + effects.mean, effects.variance)
            lower, upper = sites.risk_limits(link, columns, score, effects, criticals)
        lower, upper = np.where(has_part(columns, result.flat), np.nan, [lower, upper])
        return {"risk": risk, "lower": lower, "upper": upper}

    def require_saveable(self) -> None:
        if self.disclosure:
            raise InputError(self.disclosure)
