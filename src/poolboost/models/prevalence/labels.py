"""The arguments of `prevalence` that hold a value for each row."""

from typing import Any

import pandas as pd

from poolboost.arrays import Ints
from poolboost.data.codes import first_rows
from poolboost.data.covariates import as_levels, learn_covariates, paired
from poolboost.data.frames import has_names
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError


def row_values(values: Any, tests: PooledTests, name: str, unnamed: str = "") -> pd.DataFrame:
    """The values as a frame in the tests' order. A lone column with no name is ``unnamed``."""
    if isinstance(values, str) or (isinstance(values, list) and len(values) != tests.n_rows):
        raise InputError(
            f"{name} takes the values themselves, one for each row, as in {name}=X['site'] or "
            f"{name}=X[['site', 'week']]. To give names, add data=X."
        )
    if isinstance(values, pd.Categorical):
        values = pd.Series(values)
    frame = paired(values, tests, name, keep_repeats=True)[0]
    if unnamed and not has_names(values) and frame.shape[1] == 1:
        return frame.set_axis([unnamed], axis="columns")
    return frame


def are_names(given: Any, data: pd.DataFrame | None, tests: PooledTests) -> bool:
    if data is None:
        return False
    several = isinstance(given, list | tuple) and all(isinstance(each, str) for each in given)
    return isinstance(given, str) or (several and len(given) != tests.n_rows)


def named_values(
    given: Any, data: pd.DataFrame | None, tests: PooledTests, name: str, unnamed: str = ""
) -> pd.DataFrame:
    """`row_values`, or the columns of ``data`` that ``given`` names."""
    if are_names(given, data, tests):
        return learn_covariates(data, [given] if isinstance(given, str) else given)[1]
    return row_values(given, tests, name, unnamed)


def site_values(
    random: Any, data: pd.DataFrame | None, tests: PooledTests
) -> tuple[pd.DataFrame, Any]:
    """A frame of the sites, and their groupings by name.

    Among values, the columns of a frame nest from the left, and the items of a list cross.
    """
    if data is not None and are_names(random, data, tests):
        return data, random
    crossed = isinstance(random, list | tuple) and 0 < len(random) != tests.n_rows
    terms = random if crossed else [random]
    frames = [
        row_values(term, tests, "random", f"site{position + 1}" if crossed else "site")
        for position, term in enumerate(terms)
    ]
    columns = {name: column.array for frame in frames for name, column in frame.items()}
    names = ["/".join(f"`{name}`" for name in frame) for frame in frames if frame.shape[1]]
    return pd.DataFrame(columns, frames[0].index), names


def group_labels(labels: pd.DataFrame, groups: Ints) -> pd.DataFrame:
    """A row for each group, with text in its commonest spelling."""
    merged = labels.copy()
    for position, (_, column) in enumerate(labels.items()):
        if column.dtype.kind == "O":
            merged.isetitem(position, as_levels(column).astype(column.dtype).array)
    return merged.iloc[first_rows(groups)].reset_index(drop=True)
