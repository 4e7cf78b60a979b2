"""Which columns name sites, and which rows must stay together when covariates are judged."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arrays import Floats, Ints
from poolboost.data.codes import is_within
from poolboost.data.covariates import learn_covariates
from poolboost.data.pooled_tests import PooledTests
from poolboost.feedback import warn
from poolboost.inference.shared_values import with_found_clusters
from poolboost.inference.sites.groupings import (
    Grouping,
    clustered_by_sites,
    grouping_by,
    groupings_of,
    site_columns,
)
from poolboost.text import quoted


@dataclass(frozen=True, eq=False)
class SitePlan:
    """``tests`` have the clusters to use, and ``groupings`` cover their tested rows.

    The ``columns`` only name sites, and the ensemble does not see them. ``found`` are the
    covariates whose shared values gave clusters. A refit may be told to have ``pool_effects``.
    """

    tests: PooledTests
    groupings: list[Grouping]
    columns: tuple[str, ...] = ()
    found: tuple[str, ...] = ()
    independent_in_pools: bool = False
    pool_effects: bool = False


def plan_sites(
    frame: pd.DataFrame, tests: PooledTests, random: Any, monotone: Collection[Any], *, detect: bool
) -> SitePlan:
    """Without ``random``, a covariate that names the clusters is taken as their site effect.

    No fold could show such a covariate to matter, since its values are never seen twice. A
    ``monotone`` covariate gets no site effects, which would break its constraint.
    """
    rows = frame if tests.tested.all() else frame[tests.tested]
    if groupings := groupings_of(rows, random):
        columns = tuple(site_columns(random))
        held_out = clustered_by_sites(tests, groupings)[0]
        return SitePlan(held_out, groupings, columns, independent_in_pools=tests.independent)
    found = with_found_clusters(frame, tests) if detect else None
    if found is not None:
        warn(found.note)
        tests = found.tests
    names = () if found is None else tuple(found.names)
    if tests.clusters is None or tests.n_groups == tests.n_subgroups:
        return SitePlan(tests, [], found=names)
    clusters = tests.groups[tests.tested]
    free = [name for at, name in enumerate(rows.columns) if not {at, name} & set(monotone)]
    kinds = learn_covariates(rows, free)[0]
    labels = _numbers_in(tests.clusters[tests.tested])
    numbered = found is None and not np.isnan(labels).any()
    for name, kind in kinds.items():
        coded = kind == "number" and numbered and np.array_equal(_numbers_in(rows[name]), labels)
        if (kind == "category" or coded) and (sites := _sites(rows, [name], clusters)):
            warn(
                f"{quoted(name)} names the clusters, so each of its values gets a site effect, "
                f"as with `random={name!r}`."
            )
            return SitePlan(tests, [sites], (name,), names)
    # Coordinates stay covariates, and their traps keep what a smooth map of them misses.
    key = [name for name in names if kinds.get(name, "date") != "date"]
    key = [name for name in key if is_within(clusters, pd.factorize(rows[name])[0])]
    sites = _sites(rows, key, clusters) if key else None
    return SitePlan(tests, [sites] if sites else [], found=names)


def _numbers_in(values: Any) -> Floats:
    """With NaN for what is no number. Each distinct value is converted once."""
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    numbers = pd.to_numeric(pd.Series(distinct), errors="coerce")
    return np.asarray(numbers.to_numpy(float, na_value=np.nan)[codes])


def _sites(rows: pd.DataFrame, key: list[str], clusters: Ints) -> Grouping | None:
    """The sites with this key, if each has several rows and lies within one cluster."""
    sites = grouping_by(rows, ":".join(key), key)
    usable = sites.codes.min() >= 0 and 1 < sites.count <= len(rows) / 2
    return sites if usable and is_within(sites.codes, clusters) else None
