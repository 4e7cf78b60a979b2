"""Beyond the training dates, any terms that read a date return to the usual course of the season.

A learner cannot tell this year's peak from a trend, and a trend that was held at its last value
would carry the end of one season into the whole of the next.
"""

from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
from msgspec import Meta
from msgspec.structs import replace
from scipy.special import softmax

from poolboost.arrays import Floats
from poolboost.data.disclosure.rounding import covered_periods
from poolboost.data.encoding import YEAR_DAYS, Feature, time_of_year
from poolboost.models.ensemble.data import TrainingData
from poolboost.models.ensemble.terms import Ensemble, EnsembleTerm, SavedTerm, features_of
from poolboost.models.saving.records import LAST_DAY, Count, require

OFF_SEASON_DAYS = 90
FADE_DAYS = 90.0
USUAL_YEARS = 10
# A year counts less towards the usual course the further its data are from that time of year.
_NEAR_DAYS = 5.0
# A trend lasts if a line explains this share of the variance among three or more years.
_STEADY = 0.9
_Day = Annotated[float, Meta(gt=-LAST_DAY, lt=LAST_DAY)]


class FadingTerm(SavedTerm, frozen=True, tag="fading"):
    """The sum of ``terms`` within the ``periods`` of the date ``feature``.

    Away from them it fades into their average at the same time of the latest years.
    """

    feature: Count
    periods: list[tuple[_Day, _Day]]
    terms: Sequence[EnsembleTerm]

    @property
    def features(self) -> tuple[int, ...]:
        return features_of(self.terms)

    @property
    def n_rounds(self) -> int:
        return Ensemble(0.0, self.terms).n_rounds

    def predict(self, matrix: Floats) -> Floats:
        days = matrix[:, self.feature]
        nearest = self._nearest(days)
        away = np.abs(days - nearest) > 0
        if not away.any():
            return Ensemble(0.0, self.terms).predict(matrix)
        score = self._on(matrix, nearest)
        kept = np.exp(-(((days - nearest)[away] / FADE_DAYS) ** 2))
        score[away] = kept * score[away] + (1 - kept) * self._usual(matrix[away])
        return score

    def scaled(self, factor: float) -> Self:
        return replace(self, terms=[term.scaled(factor) for term in self.terms])

    def restored(self, features: Sequence[Feature]) -> Self:
        require(self.feature < len(features), "feature")
        require(self.periods and (np.diff(np.ravel(self.periods)) >= 0).all(), "periods")
        return replace(self, terms=[term.restored(features) for term in self.terms])

    def _nearest(self, days: Floats) -> Floats:
        first, last = np.transpose(self.periods)
        period = np.searchsorted((last[:-1] + first[1:]) / 2, days)
        return np.asarray(np.clip(days, first[period], last[period]))

    def _on(self, matrix: Floats, days: Floats) -> Floats:
        moved = matrix.copy()
        moved[:, self.feature] = days
        return Ensemble(0.0, self.terms).predict(moved)

    def _usual(self, matrix: Floats) -> Floats:
        latest = self.periods[-1][1] + YEAR_DAYS / 2
        years_back = YEAR_DAYS * np.arange(USUAL_YEARS + 1)[:, None]
        same_time = latest - (latest - matrix[:, self.feature]) % YEAR_DAYS - years_back
        nearest = self._nearest(same_time)
        weights = softmax(-np.abs(same_time - nearest) / _NEAR_DAYS, axis=0).round(6)
        usual = np.zeros(len(matrix))
        for days, weight in zip(nearest, weights / weights.sum(axis=0), strict=True):
            usual += weight * self._on(matrix, days) if weight.any() else 0
        return usual

    def has_steady_trend(self, matrix: Floats) -> bool:
        """Whether, on these rows, the years at each time of year lie on a line."""
        rows = matrix[:: max(1, len(matrix) // 200)].copy()
        days = self.periods[-1][1] - np.arange(0, USUAL_YEARS * YEAR_DAYS, YEAR_DAYS / 24)
        on_line = total = 0.0
        for same_time in (days[start::24] for start in range(24)):
            if len(seen := same_time[self._nearest(same_time) == same_time]) >= 3:
                rows[:, self.feature + 1] = time_of_year(seen[:1])
                levels = self._on(np.tile(rows, (len(seen), 1)), seen.repeat(len(rows)))
                levels = levels.reshape(len(seen), -1).mean(axis=1)
                on_line += np.cov(seen, levels, ddof=0)[0, 1] ** 2 / seen.var()
                total += levels.var()
        return on_line > _STEADY * total > 0


def with_fading_dates(terms: Sequence[EnsembleTerm], data: TrainingData) -> list[EnsembleTerm]:
    """The same terms within the training dates. Only a steady trend is held beyond them."""
    terms = list(terms)
    for date in data.dates:
        dated = [term for term in terms if date in term.features]
        if dated and not np.isnan(data.matrix[:, date]).all():
            periods = covered_periods(data.matrix[:, date], OFF_SEASON_DAYS)
            fading = FadingTerm(date, periods.tolist(), dated)
            if not fading.has_steady_trend(data.matrix):
                terms = [*(term for term in terms if date not in term.features), fading]
    return terms
