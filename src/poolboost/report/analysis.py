"""The computations behind a report, each done once and shared by its sections."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arrays import Floats
from poolboost.data.disclosure.reports import common_levels
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import PoolboostError
from poolboost.inspection.bootstrap import Bootstrap, bootstrap
from poolboost.inspection.comparison import compare
from poolboost.inspection.fitted import fitted_data, paired_as_given, without_sites
from poolboost.inspection.held_out import HeldOut, cross_fit
from poolboost.inspection.importance import importance
from poolboost.inspection.interactions import permutation_importance
from poolboost.inspection.proxies import names_clusters, proxy_sets
from poolboost.models.base import RiskModel
from poolboost.models.prevalence.estimate import Estimate
from poolboost.models.prevalence.mean_risk import clusters_for_mean, mean_of_model
from poolboost.models.prevalence.sorting import OmittedColumns
from poolboost.report.plot_process import Draw, Svg, draw_here
from poolboost.report.wording import RateUnit
from poolboost.text import site_noun

RESAMPLES = 20
FEW_POSITIVES = 30
# Refitting without each of more covariates would take too long, and fill too many pages.
_MOST_COVARIATES = 10


class Analysis:
    """A fitted model and its data. ``cluster`` names the columns that gave any stated clusters.

    ``X`` and ``tests`` hold the rows that the model used, with any clusters that it found.
    ``given`` holds all the tests, as they were stated. ``omitted`` are any columns that the pools
    were filled by and the model lacks.
    """

    def __init__(
        self,
        model: RiskModel,
        X: Any,
        tests: PooledTests,
        *,
        cluster: Sequence[str] = (),
        omitted: OmittedColumns | None = None,
        seed: int = 0,
        quick: bool = False,
        n_jobs: int | None = None,
        draw: Draw = draw_here,
    ) -> None:
        frame, tests = paired_as_given(X, tests)
        self.model, self.given = model, tests[tests.tested]
        self.X, self.tests, found = fitted_data(model, frame[tests.tested], self.given)
        self.data = model, self.X, self.tests
        self.cluster_columns, self.omitted = found or cluster, omitted
        self.covariates = list(without_sites(model, self.X).columns)
        self.seed, self.quick, self.n_jobs, self._draw = seed, quick, n_jobs, draw

    def drawn(self, table: pd.DataFrame) -> Svg:
        table = table.copy()
        table.attrs["per"] = self.rates.per
        return self._draw(table)

    @cached_property
    def prevalence(self) -> Estimate | str:
        """The mean fitted risk, or the reason that there is none."""
        if self.omitted:
            return self.omitted.prevalence
        tests = self.tests
        # Unless the user called the specimens independent, pool-mates may be found alike.
        if tests.independent and not self.given.independent:
            tests = tests.with_clusters(None)
        try:
            return mean_of_model(self.model, self.X, tests)
        except PoolboostError as error:
            return f"The prevalence could not be estimated. {error}"

    @cached_property
    def larger_sites(self) -> tuple[int, list[str]] | None:
        """The count and columns of sites too few to hold out, on which the prevalence rests."""
        tests, names = clusters_for_mean(self.model, self.X, self.tests)
        return (tests.n_groups, names) if names else None

    @cached_property
    def rates(self) -> RateUnit:
        found = self.prevalence
        return RateUnit() if isinstance(found, str) else RateUnit.suiting(found.estimate)

    @cached_property
    def pool(self) -> str:
        """What to call the specimens that tests link together."""
        if self.tests.pool_sizes.max() == 1:
            return "specimen"
        first_tests = np.bincount(self.tests.test_subgroups[self.tests.first_stage])
        return "pool" if first_tests.max() == 1 else "plate"

    @property
    def approximation(self) -> str | None:
        """What stands in for the exact likelihood, if anything does."""
        if not self.tests.exact:
            return "belief propagation"
        return None if self.model.exact_ else "Laplace's method"

    @cached_property
    def unit(self) -> str:
        """What is independent, in the reader's words."""
        if self.tests.clusters is None:
            return self.pool
        labels = [*self.cluster_labels, *self.model.site_columns_]
        noun = site_noun(self.cluster_columns or labels[:1])
        same = [name for name in labels if self.X[name].nunique() == self.tests.n_groups]
        return site_noun(same[:1]) if noun == "cluster" else noun

    @cached_property
    def cluster_labels(self) -> list[str]:
        """The covariates that name the clusters, or parts of them."""
        return [name for name in self.covariates if names_clusters(self.X[name], self.tests)]

    @cached_property
    def positive_pools(self) -> int:
        return len(np.unique(self.tests.test_subgroups[self.tests.results]))

    @cached_property
    def log_odds(self) -> Floats:
        return self.model.log_odds(self.X)

    @cached_property
    def common_values(self) -> list[object]:
        """The levels and assays that so many rows have that the page may quote them."""
        return common_levels(self.X, self.tests.assays)

    @cached_property
    def reliance(self) -> "pd.Series[float]":
        return permutation_importance(self.model, self.X, random_state=self.seed)

    @cached_property
    def proxies(self) -> dict[str, list[str]]:
        """For each covariate, the others that could stand in for it."""
        sets = proxy_sets(self.X[self.covariates])
        return {name: [other for other in sets[name] if other != name] for name in sets}

    @cached_property
    def leading(self) -> list[str]:
        """The covariates that the report looks into."""
        count = len(self.reliance)
        if count > _MOST_COVARIATES:
            count = int(np.clip((self.reliance > 0).sum(), 1, _MOST_COVARIATES))
        return list(self.reliance.index[:count])

    @cached_property
    def held_out(self) -> HeldOut:
        # The folds that tuned the model would overrate it most, so these are drawn afresh.
        return cross_fit(*self.data, retune=False, random_state=self.seed + 1, n_jobs=self.n_jobs)

    @cached_property
    def comparison(self) -> pd.DataFrame:
        """By rival, with whether this model is ``ahead`` or ``behind`` by more than chance."""
        frame = compare(*self.data, held_out=self.held_out).set_index("model")
        clear, lead = frame["clear"], frame["lead"]
        return frame.assign(ahead=clear & (lead > 0), behind=clear & (lead < 0))

    @cached_property
    def importance(self) -> pd.DataFrame:
        names = [*self.leading, *self.model.site_columns_]
        return importance(*self.data, covariates=names, held_out=self.held_out, n_jobs=self.n_jobs)

    @cached_property
    def confirmed(self) -> list[str] | None:
        """Covariates that by themselves help on held-out data, best first; None if unmeasured."""
        if self.quick or not self.covariates:
            return None
        try:
            clear = self.importance.query("clear and not known_clusters")
            return [name for name in clear["covariate"] if not self.proxies[name]]
        except PoolboostError:
            return None

    @cached_property
    def bands(self) -> Bootstrap | str:
        """The bootstrap, or the reason that there is none."""
        if self.quick:
            return "A quick report has no bands."
        try:
            return bootstrap(
                *self.data, n_resamples=RESAMPLES, random_state=self.seed, n_jobs=self.n_jobs
            )
        except PoolboostError as error:
            return f"There are no bands. {error}"
