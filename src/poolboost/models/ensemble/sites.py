"""Which columns name sites, and which rows must stay together when covariates are judged."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arrays import Ints
from poolboost.data.frames import kind_of
from poolboost.data.pooled_tests import PooledTests
from poolboost.feedback import warn
from poolboost.inference.shared_values import whole_subgroups, with_found_clusters
from poolboost.inference.sites.groupings import Grouping, grouping_by, groupings_of, holders
from poolboost.text import quoted

# So many sites can be held out in folds, and resampled.
ENOUGH_SITES = 5


@dataclass(frozen=True, eq=False)
class SitePlan:
    """``tests`` have the clusters to use, and ``groupings`` cover their tested rows.

    The ``columns`` only name sites, and the ensemble does not see them. ``found`` are the
    covariates whose shared values gave clusters.
    """

    tests: PooledTests
    groupings: list[Grouping]
    columns: tuple[str, ...] = ()
    found: tuple[str, ...] = ()


def plan_sites(frame: pd.DataFrame, tests: PooledTests, random: Any, *, detect: bool) -> SitePlan:
    """Without ``random``, a covariate that names the clusters is taken as their site effect.

    No fold could show such a covariate to matter, since its values are never seen twice.
    """
    rows = frame if tests.tested.all() else frame[tests.tested]
    if groupings := groupings_of(rows, random):
        columns = tuple(dict.fromkeys(name for each in groupings for name in each.labels))
        return SitePlan(with_sites_held_out(tests, groupings) or tests, groupings, columns)
    found = with_found_clusters(frame, tests) if detect else None
    if found is not None:
        warn(found.note)
        tests = found.tests
    names = () if found is None else tuple(found.names)
    if tests.clusters is None or tests.n_groups == tests.n_subgroups:
        return SitePlan(tests, [], found=names)
    clusters = tests.groups[tests.tested]
    kinds = {name: kind_of(rows[name])[0] for name in rows}
    labels = pd.Series(tests.clusters[tests.tested]).astype(str).to_numpy()
    for name, kind in kinds.items():
        coded = kind == "number" and found is None and _starts_alike(rows[name], labels)
        if (kind == "category" or coded) and (sites := _sites(rows, [name], clusters)):
            warn(
                f"{quoted(name)} names the clusters, so each of its values gets a site effect, "
                f"as with `random={name!r}`."
            )
            return SitePlan(tests, [sites], (name,), names)
    # Coordinates stay covariates, and their traps keep what a smooth map of them misses.
    key = [name for name in names if kinds[name] != "date"]
    key = [name for name in key if holders(clusters, pd.factorize(rows[name])[0]) is not None]
    sites = _sites(rows, key, clusters) if key else None
    return SitePlan(tests, [sites] if sites else [], found=names)


def _starts_alike(column: "pd.Series[Any]", labels: Any) -> bool:
    """Whether a column of numbers looks like the clusters' own codes."""
    codes = pd.to_numeric(pd.Series(labels[:100]), errors="coerce").to_numpy()
    return bool(np.array_equal(codes, pd.to_numeric(column[:100], errors="coerce").to_numpy(float)))


def _sites(rows: pd.DataFrame, key: list[str], clusters: Ints) -> Grouping | None:
    """The sites with this key, if each has several rows and lies within one cluster."""
    sites = grouping_by(rows, ":".join(key), key)
    usable = sites.codes.min() >= 0 and 1 < sites.count <= len(rows) / 2
    return sites if usable and holders(sites.codes, clusters) is not None else None


def with_sites_held_out(tests: PooledTests, groupings: list[Grouping]) -> PooledTests | None:
    """The tests clustered by the coarsest sites that are many enough to hold out.

    None if the stated clusters already keep those whole.
    """
    chosen = min(groupings, key=lambda each: (-min(each.count, ENOUGH_SITES), each.count))
    tested = tests.tested
    if tests.clusters is not None and holders(chosen.codes, tests.groups[tested]) is not None:
        return None
    clusters = np.full(tests.n_rows, -1)
    clusters[tested] = whole_subgroups(chosen.codes, tests.subgroups[tested])[0]
    return tests.with_clusters(clusters)
