"""Which site each row belongs to, under each of the groupings that have an effect."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from poolboost.arrays import Ints
from poolboost.data.codes import first_rows, is_within, joint_codes, linked_codes
from poolboost.data.covariates import as_levels, named_column
from poolboost.data.frames import rows_error
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.text import as_text, quoted

POOLS = "(pool)"
"""The name of the grouping that gives each pool an effect. A refit has it in ``random=``."""
ENOUGH_SITES = 5
"""So many sites can be held out in folds, and resampled."""
_NAME = r"\s*(?:`[^`]+`|[^`/:\s][^`/:]*)\s*"


@dataclass(frozen=True, eq=False)
class Grouping:
    """``codes`` has one value per row, and ``labels`` a row for each site with its key columns."""

    name: str
    codes: Ints
    labels: pd.DataFrame

    @property
    def count(self) -> int:
        return len(self.labels)


def site_terms(random: Any) -> list[Any]:
    """``random=`` as a list."""
    if random is None:
        return []
    return (
        list(random) if isinstance(random, Iterable) and not isinstance(random, str) else [random]
    )


def site_keys(random: Any) -> dict[str, list[str]]:
    """The key columns of each grouping, by its name: ``a/b`` stands for ``a`` and ``a/b``."""
    keys: dict[str, list[str]] = {}
    for term in site_terms(random):
        if not (isinstance(term, str) and re.fullmatch(f"{_NAME}(?:[/:]{_NAME})*", term)):
            raise InputError(
                f"`random=` is {quoted(term)}. Name a column, such as site, or village/site for "
                "sites within villages. Put a name that holds / or : in backticks."
            )
        name, columns = "", []
        for part, sign in re.findall(f"({_NAME})([/:]?)", term):
            columns.append(part.strip().strip("`"))
            name += columns[-1]
            if sign != ":":
                keys[name] = columns.copy()
            name += sign
    keys.pop(POOLS, None)
    return keys


def site_columns(random: Any) -> list[str]:
    """The columns that ``random=`` names."""
    return list(dict.fromkeys(name for key in site_keys(random).values() for name in key))


def groupings_of(frame: pd.DataFrame, random: Any) -> list[Grouping]:
    """The groupings that ``random=`` names. Every row of the frame needs a site."""
    groupings = []
    for name, key in site_keys(random).items():
        grouping = grouping_by(frame, name, key)
        if (blank := grouping.codes < 0).any():
            remedy = "Fill in those sites, or give them a name of their own, such as 'unknown'."
            raise rows_error(frame.index, blank, f"{quoted(name)} is blank in", remedy, key)
        groupings.append(grouping)
    return groupings


def grouping_by(frame: pd.DataFrame, name: str, key: Sequence[str]) -> Grouping:
    """Sites in the order of their labels. A row with a blank in its key has the code -1."""
    levels = [as_levels(named_column(frame, column)).cat for column in key]
    by_column = np.array([each.codes for each in levels], np.int64)
    known, codes = (by_column >= 0).all(axis=0), np.full(len(frame), -1)
    codes[known] = reduce(joint_codes, by_column[:, known], 0 * codes[known])
    sites = by_column[:, known][:, first_rows(codes[known])]
    labels = {
        column: [as_text(level) for level in each.categories[own]]
        for column, each, own in zip(key, levels, sites, strict=True)
    }
    return Grouping(name, codes, pd.DataFrame(labels, dtype=object))


def unnamed_grouping(name: str, codes: Ints) -> Grouping:
    """Of pools or clusters, which have no labels, and which new rows never belong to."""
    return Grouping(name, codes, pd.DataFrame(index=range(codes.max() + 1)))


def clustered_by_sites(
    tests: PooledTests, groupings: Sequence[Grouping], fewest: int = ENOUGH_SITES
) -> tuple[PooledTests, list[str]]:
    """The tests clustered by the coarsest grouping with so many sites, and its columns.

    Stated clusters stay if they keep those sites whole. The groupings cover the tested rows.
    """
    chosen = min(groupings, key=lambda each: (-min(each.count, fewest), each.count))
    tested = tests.tested
    if tests.clusters is not None and is_within(chosen.codes, tests.groups[tested]):
        return tests, []
    clusters = np.full(tests.n_rows, -1)
    clusters[tested] = whole_subgroups(chosen.codes, tests.subgroups[tested])[0]
    return tests.with_clusters(clusters), list(chosen.labels.columns)


def whole_subgroups(codes: Ints, subgroups: Ints) -> tuple[Ints, bool]:
    """Clusters that cut no pool, and whether they cut none of the groups in ``codes`` either.

    Groups that share pools are merged if that leaves most of them apart. Otherwise each subgroup
    goes with most of its rows.
    """
    merged = linked_codes(codes, subgroups)
    if merged.max() + 1 >= 0.8 * len(merged):
        return merged[codes], True
    shares = sparse.csr_array((np.ones(len(subgroups)), (subgroups, codes)))
    # Ties are broken evenly, or the first groups would take all the mixed pools.
    shares.data += np.random.default_rng(0).random(shares.nnz) / 2
    return np.asarray(shares.argmax(axis=1)[subgroups], np.int64), False


def require_estimable(groupings: Sequence[Grouping], tests: PooledTests) -> None:
    """Refuse a spread between sites about which the tests can say nothing."""
    if tests.results_agree:
        raise InputError(
            f"Every test is {'positive' if tests.results[0] else 'negative'}, so nothing shows "
            "how much sites differ. Leave out `random=`."
        )
    for position, grouping in enumerate(groupings):
        name, columns = quoted(grouping.name), list(grouping.labels.columns)
        if grouping.count < 2:
            raise InputError(
                f"{name} has one value, and a site effect needs two sites or more. Leave it out "
                "of `random=`.",
                columns=columns,
            )
        if np.bincount(grouping.codes, tests.repeats).max() <= 1:
            raise InputError(
                f"{name} has a single row for each of its values, so differences between them "
                "cannot be told from chance. Give `random=` a column that several tubes or "
                "people share, such as the trap or clinic.",
                columns=columns,
            )
        for other in groupings[:position]:
            if other.count == grouping.count and is_within(grouping.codes, other.codes):
                raise InputError(
                    f"{quoted(other.name)} and {name} divide the rows in the same way, so their "
                    "effects cannot be told apart. Keep one of them in `random=`.",
                    columns=columns,
                )
