"""The computations behind a report, each done once and shared by its sections."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import PoolboostError
from poolboost.inspection.bootstrap import Bootstrap, bootstrap
from poolboost.inspection.comparison import LINEAR, compare
from poolboost.inspection.fitted import Model
from poolboost.inspection.held_out import HeldOut, cross_fit
from poolboost.inspection.importance import importance
from poolboost.inspection.interactions import reliance

RESAMPLES = 50
MOST_COVARIATES = 10
"""Refitting without each of more covariates would take too long, and fill too many pages."""
# Two fits that are all but the same differ by little, and with an even smaller standard error.
_NEGLIGIBLE_LEAD = 1.0


@dataclass(frozen=True, eq=False)
class Analysis:
    """A fitted model with the rows that were tested."""

    model: Model
    X: pd.DataFrame
    tests: PooledTests
    seed: int
    quick: bool
    n_jobs: int | None

    @property
    def boosted(self) -> bool:
        return bool(self.model.file_kind == "boost")

    @property
    def units(self) -> str:
        """What is independent, in the reader's words."""
        return "subgroups" if self.tests.clusters is None else "clusters"

    @cached_property
    def clear_margin(self) -> float:
        """The standard errors by which a difference must exceed zero: 2, or more in small data."""
        return max(2.0, float(special.stdtrit(max(self.tests.n_groups - 1, 1), 0.975)))

    @cached_property
    def reliance(self) -> "pd.Series[float]":
        return reliance(self.model, self.X, random_state=self.seed)

    @cached_property
    def leading(self) -> list[str]:
        """The covariates that the report looks into."""
        count = len(self.reliance)
        if count > MOST_COVARIATES:
            count = int(np.clip((self.reliance > 0).sum(), 1, MOST_COVARIATES))
        return list(self.reliance.index[:count])

    @cached_property
    def held_out(self) -> HeldOut:
        return cross_fit(self.model, self.X, self.tests, random_state=self.seed, n_jobs=self.n_jobs)

    @cached_property
    def comparison(self) -> pd.DataFrame:
        """With columns ``ahead`` and ``behind``: whether this model's lead is beyond chance."""
        frame = compare(self.model, self.X, self.tests, held_out=self.held_out)
        margin = (self.clear_margin * frame["std_error"]).clip(lower=_NEGLIGIBLE_LEAD)
        return frame.assign(ahead=frame["lead"] > margin, behind=frame["lead"] < -margin)

    @property
    def no_better_than_linear(self) -> bool:
        """False also where that was not measured."""
        if self.confirmed is None:
            return False
        return not self.comparison.set_index("model")["ahead"][LINEAR]

    @cached_property
    def importance(self) -> pd.DataFrame:
        """With a column ``clear``: whether the importance is beyond chance."""
        frame = importance(
            self.model,
            self.X,
            self.tests,
            covariates=self.leading,
            held_out=self.held_out,
            n_jobs=self.n_jobs,
        )
        margin = self.clear_margin
        if len(self.leading) < self.X.shape[1]:
            # These were picked for looking useful on all the data, so allow for the picking.
            margin = max(margin, -special.ndtri(0.05 / self.X.shape[1]))
        return frame.assign(clear=frame["importance"] > margin * frame["std_error"])

    @cached_property
    def confirmed(self) -> list[str] | None:
        """The covariates that help on held-out data, best first; None if that was not measured."""
        try:
            return None if self.quick else list(self.importance.query("clear")["covariate"])
        except PoolboostError:
            return None

    @cached_property
    def bands(self) -> Bootstrap | str:
        """The bootstrap, or the reason that there is none."""
        if self.quick:
            return "A quick report has no bands."
        try:
            return bootstrap(
                self.model,
                self.X,
                self.tests,
                n_resamples=RESAMPLES,
                random_state=self.seed,
                n_jobs=self.n_jobs,
            )
        except PoolboostError as error:
            return f"There are no bands. {error}"

    @cached_property
    def positive_subgroups(self) -> int:
        return len(np.unique(self.tests.test_subgroups[self.tests.results]))
