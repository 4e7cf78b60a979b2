"""The computations behind a report, each done once and shared by its sections."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arrays import Floats
from poolboost.data.disclosure.counts import enough
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import PoolboostError
from poolboost.inspection.bootstrap import Bootstrap, bootstrap
from poolboost.inspection.comparison import compare
from poolboost.inspection.fitted import without_sites
from poolboost.inspection.held_out import HeldOut, cross_fit
from poolboost.inspection.importance import importance
from poolboost.inspection.interactions import reliance
from poolboost.inspection.labels import LINEAR
from poolboost.inspection.stand_ins import names_clusters, stand_ins
from poolboost.models.base import RiskModel
from poolboost.report.plot_process import Draw, draw_here
from poolboost.report.units import cluster_noun, pool_noun
from poolboost.report.wording import RateUnit
from poolboost.text import counted

RESAMPLES = 20
MOST_COVARIATES = 10
"""Refitting without each of more covariates would take too long, and fill too many pages."""
FEW_POSITIVES = 30


@dataclass(frozen=True, eq=False)
class Analysis:
    """A fitted model with the rows that were tested, and the columns that name their clusters."""

    model: RiskModel
    X: pd.DataFrame
    tests: PooledTests
    seed: int = 0
    quick: bool = False
    n_jobs: int | None = None
    cluster_columns: Sequence[str] = ()
    draw: Draw = draw_here
    rates: RateUnit = RateUnit()  # noqa: RUF009

    @cached_property
    def pool(self) -> str:
        return pool_noun(self.tests)

    @property
    def unit(self) -> str:
        """What is independent, in the reader's words."""
        if self.tests.clusters is None:
            return self.pool
        return cluster_noun(
            self.cluster_columns or [*self.cluster_labels, *self.model.site_columns_][:1]
        )

    @cached_property
    def cluster_labels(self) -> list[str]:
        """The covariates that name the clusters, or parts of them."""
        return [name for name in self.covariates if names_clusters(self.X[name], self.tests)]

    @property
    def sampling(self) -> str:
        """``in 10,506 pools from 136 traps``."""
        tests = self.tests
        pools = "tested singly"
        if self.pool != "specimen":
            sizes = np.bincount(tests.subgroups, tests.sizes)
            singly = f" and {(sizes == 1).sum():,} singly" * bool((sizes == 1).any())
            pools = f"in {counted((sizes > 1).sum(), self.pool)}{singly}"
        return pools + f" from {counted(tests.n_groups, self.unit)}" * (tests.clusters is not None)

    @property
    def covariates(self) -> list[str]:
        """The model's columns, less those that only name its sites."""
        return list(without_sites(self.model, self.X).columns)

    def drawn(self, table: pd.DataFrame) -> str | Future[str]:
        table = table.copy()
        table.attrs["per"] = self.rates.per
        return self.draw(table)

    @cached_property
    def log_odds(self) -> Floats:
        return self.model.log_odds(self.X)

    @cached_property
    def common_values(self) -> list[object]:
        """The levels and assays that so many rows have that the page may quote them."""
        columns = [column for _, column in self.X.items() if column.dtype == "category"]
        if self.tests.assays is not None:
            columns.append(pd.Series(self.tests.assays))
        counts = (column.value_counts() for column in columns)
        return [value for each in counts for value in each.index[enough(each)]]

    @cached_property
    def reliance(self) -> "pd.Series[float]":
        return reliance(self.model, self.X, random_state=self.seed)

    @cached_property
    def stand_ins(self) -> dict[str, tuple[str, ...]]:
        return stand_ins(self.X[self.covariates])

    @cached_property
    def leading(self) -> list[str]:
        """The covariates that the report looks into."""
        count = len(self.reliance)
        if count > MOST_COVARIATES:
            count = int(np.clip((self.reliance > 0).sum(), 1, MOST_COVARIATES))
        return list(self.reliance.index[:count])

    @cached_property
    def held_out(self) -> HeldOut:
        # The folds that tuned the model would flatter it most, so these are dealt afresh.
        options: dict[str, Any] = {"random_state": self.seed + 1, "n_jobs": self.n_jobs}
        return cross_fit(self.model, self.X, self.tests, retune=False, **options)

    @cached_property
    def comparison(self) -> pd.DataFrame:
        """With columns ``ahead`` and ``behind``: whether this model's lead is beyond chance."""
        frame = compare(self.model, self.X, self.tests, held_out=self.held_out)
        clear, lead = frame["clear"], frame["lead"]
        return frame.assign(ahead=clear & (lead > 0), behind=clear & (lead < 0))

    @property
    def no_better_than_linear(self) -> bool:
        """False also where that was not measured."""
        if self.confirmed is None:
            return False
        return not self.comparison.set_index("model")["ahead"][LINEAR]

    @cached_property
    def importance(self) -> pd.DataFrame:
        return importance(
            self.model,
            self.X,
            self.tests,
            covariates=[*self.leading, *self.model.site_columns_],
            held_out=self.held_out,
            n_jobs=self.n_jobs,
        )

    @cached_property
    def confirmed(self) -> list[str] | None:
        """Covariates that by themselves help on held-out data, best first; None if unmeasured."""
        if self.quick or not self.covariates:
            return None
        try:
            clear = self.importance.query("clear and not known_clusters")
            return [name for name in clear["covariate"] if len(self.stand_ins[name]) == 1]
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
    def positive_pools(self) -> int:
        return len(np.unique(self.tests.test_subgroups[self.tests.results]))
