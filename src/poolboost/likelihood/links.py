"""Links between a model's score and one specimen's risk."""

from abc import ABC, abstractmethod

import numpy as np
from scipy import special

from poolboost.arrays import Floats

# The cloglog hazard at this score is 1e100, so that sums of hazards stay finite.
_HIGHEST_CLOGLOG_SCORE = 230.0
# Below this a hazard equals its risk to the last digit.
_TINY_HAZARD = 1e-100
_PLAIN_RANGE = 200.0


def _array(values: object) -> Floats:
    return np.asarray(values, dtype=np.float64)


class Link(ABC):
    """The *hazard* is -log(1 - risk). It adds over the specimens of a row."""

    name: str

    @abstractmethod
    def risk(self, score: Floats) -> Floats: ...

    @abstractmethod
    def score(self, risk: Floats) -> Floats: ...

    @abstractmethod
    def log_risk(self, score: Floats) -> Floats: ...

    @abstractmethod
    def log_complement(self, score: Floats) -> Floats:
        """log(1 - risk)."""

    @abstractmethod
    def log_hazard_slope(self, score: Floats) -> Floats:
        """log(d hazard / d score)."""

    def log_slope(self, score: Floats) -> Floats:
        """log(d risk / d score)."""
        return self.log_hazard_slope(score) + self.log_complement(score)

    def row_log_odds(self, score: Floats, sizes: Floats | float) -> tuple[Floats, Floats]:
        """The log-odds that a row holds some positive specimen, and the log of that chance."""
        hazard = -sizes * self.log_complement(score)
        log_chance = np.log(-np.expm1(-np.maximum(hazard, _TINY_HAZARD)))
        if (tiny := hazard < _TINY_HAZARD).any():
            log_chance[tiny] = (np.log(sizes) + self.log_risk(score))[tiny]
        return hazard + log_chance, log_chance

    def row_log_odds_and_slope(self, score: Floats, sizes: Floats | float) -> tuple[Floats, Floats]:
        """The log-odds that a row holds some positive specimen, and their derivative."""
        log_odds, log_chance = self.row_log_odds(score, sizes)
        with np.errstate(invalid="ignore"):
            return log_odds, sizes * np.exp(self.log_hazard_slope(score) - log_chance)


class Logit(Link):
    name = "logit"

    def risk(self, score: Floats) -> Floats:
        return _array(special.expit(score))

    def score(self, risk: Floats) -> Floats:
        return _array(special.logit(risk))

    def log_risk(self, score: Floats) -> Floats:
        return _array(np.minimum(score, 0) - np.log1p(np.exp(-np.abs(score))))

    def log_complement(self, score: Floats) -> Floats:
        return self.log_risk(-score)

    def log_hazard_slope(self, score: Floats) -> Floats:
        return self.log_risk(score)

    def row_log_odds_and_slope(self, score: Floats, sizes: Floats | float) -> tuple[Floats, Floats]:
        if not -_PLAIN_RANGE < score.min(initial=0) <= score.max(initial=0) < _PLAIN_RANGE:
            return super().row_log_odds_and_slope(score, sizes)
        from poolboost.likelihood import tubes  # It loads Numba.

        return tubes.log_odds_and_slope(score, sizes)


class Probit(Link):
    name = "probit"

    def risk(self, score: Floats) -> Floats:
        return _array(special.ndtr(score))

    def score(self, risk: Floats) -> Floats:
        return _array(special.ndtri(risk))

    def log_risk(self, score: Floats) -> Floats:
        return _array(special.log_ndtr(score))

    def log_complement(self, score: Floats) -> Floats:
        return self.log_risk(-score)

    def log_hazard_slope(self, score: Floats) -> Floats:
        return _array(-0.5 * (score**2 + np.log(2 * np.pi)) - self.log_complement(score))


class Cloglog(Link):
    name = "cloglog"

    def risk(self, score: Floats) -> Floats:
        return -np.expm1(self.log_complement(score))

    def score(self, risk: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return _array(np.log(-np.log1p(-risk)))

    def log_risk(self, score: Floats) -> Floats:
        lowest = np.log(_TINY_HAZARD)
        return np.where(score < lowest, score, np.log(self.risk(np.maximum(score, lowest))))

    def log_complement(self, score: Floats) -> Floats:
        return -np.exp(self.log_hazard_slope(score))

    def log_hazard_slope(self, score: Floats) -> Floats:
        return _array(np.minimum(score, _HIGHEST_CLOGLOG_SCORE))


LOGIT = Logit()
LINKS: dict[str, Link] = {link.name: link for link in (LOGIT, Probit(), Cloglog())}
