"""Which site each row belongs to, under each of the groupings that have an effect."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arrays import Ints
from poolboost.data.covariates import as_levels
from poolboost.data.frames import name_rows, named_column
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.text import as_text, quoted

POOLS = "(pool)"
"""The name of the grouping that gives each pool an effect."""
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

    def parents(self, other: "Grouping") -> Ints | None:
        """The site of ``other`` that holds each of these sites; None if they do not nest."""
        return holders(self.codes, other.codes)


def holders(inner: Ints, outer: Ints) -> Ints | None:
    """The outer code of each inner one; None if some inner code has two."""
    held_by = np.zeros(inner.max() + 1, np.int64)
    held_by[inner] = outer
    return held_by if (held_by[inner] == outer).all() else None


def site_keys(random: Any) -> dict[str, list[str]]:
    """The key columns of each grouping, by its name: ``a/b`` stands for ``a`` and ``a/b``."""
    terms = [random] if isinstance(random, str) else [] if random is None else random
    keys: dict[str, list[str]] = {}
    for term in terms if isinstance(terms, Iterable) else [terms]:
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
    return keys


def site_columns(random: Any) -> list[str]:
    """The columns that ``random=`` names."""
    return list(dict.fromkeys(name for key in site_keys(random).values() for name in key))


def groupings_of(frame: pd.DataFrame, random: Any) -> list[Grouping]:
    """The groupings that ``random=`` names. Every row of the frame needs a site."""
    groupings = []
    for name, key in site_keys(random).items():
        grouping = grouping_by(frame, name, key)
        if len(rows := np.flatnonzero(grouping.codes < 0)):
            raise InputError(
                f"{quoted(name)} is blank in {name_rows(frame.index, rows)}. Fill in those sites, "
                "or give them a name of their own, such as 'unknown'.",
                rows=frame.index[rows],
                columns=key,
            )
        groupings.append(grouping)
    return groupings


def grouping_by(frame: pd.DataFrame, name: str, key: Sequence[str]) -> Grouping:
    """Sites in the order of their labels. A row with a blank in its key has the code -1."""
    levels = [as_levels(named_column(frame, column)).cat for column in key]
    known = np.all([each.codes >= 0 for each in levels], axis=0)
    joint = np.zeros(np.count_nonzero(known), np.int64)
    for each in levels:
        joint = joint * len(each.categories) + each.codes.to_numpy()[known]
        _, first, joint = np.unique(joint, return_index=True, return_inverse=True)
    codes = np.full(len(frame), -1)
    codes[known] = joint
    labels = {
        column: [as_text(level) for level in each.categories[each.codes.to_numpy()[known][first]]]
        for column, each in zip(key, levels, strict=True)
    }
    return Grouping(name, codes, pd.DataFrame(labels, dtype=object))


def pool_grouping(tests: PooledTests) -> Grouping:
    """An effect for each pool. Rows that stand for several pools must be written out first."""
    assert not tests.has_repeats
    return Grouping(POOLS, tests.subgroups, pd.DataFrame(index=range(tests.n_subgroups)))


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
        separate = np.bincount(grouping.codes, tests.repeats).max() > 1
        if not separate:
            raise InputError(
                f"{name} has a single row for each of its values, so differences between them "
                "cannot be told from chance. Give `random=` a column that several tubes or "
                "people share, such as the trap or clinic.",
                columns=columns,
            )
        for other in groupings[:position]:
            if other.count == grouping.count and grouping.parents(other) is not None:
                raise InputError(
                    f"{quoted(other.name)} and {name} divide the rows in the same way, so their "
                    "effects cannot be told apart. Keep one of them in `random=`.",
                    columns=columns,
                )
