"""The one check that covariates and tests belong together."""

from typing import Any

import pandas as pd

from poolboost.data.alignment import aligned
from poolboost.data.frames import as_frame
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.text import counted


def paired(
    X: Any, tests: Any, name: str = "X", *, keep_repeats: bool = False
) -> tuple[pd.DataFrame, PooledTests]:
    """``X`` as a frame in the order of the tests' rows, and the tests without their index.

    From here on rows are matched by position, and the frame's index only names them in messages.
    None stands for no covariates. A row that stands for several pools is written out once for
    each, unless the caller weighs rows by ``tests.repeats`` and so asks to ``keep_repeats``.
    """
    if not isinstance(tests, PooledTests):
        raise InputError(
            f"The tests must be a PooledTests, not {type(tests).__name__}. Build one with "
            "poolboost.read or poolboost.PooledTests."
        )
    if X is None:
        frame = pd.DataFrame(index=range(tests.n_rows))
    else:
        frame = as_frame(aligned(X, tests.index, name))
    if len(frame) != tests.n_rows:
        raise InputError(
            f"{name} has {counted(len(frame), 'row')}, but the tests cover {tests.n_rows:,}. Give "
            "one for each row, not for each test. If the last rows are in no test, pass n_rows to "
            "PooledTests."
        )
    if not tests.n_tests:
        raise InputError("There are no tests. At least one row needs a result.")
    if tests.has_repeats and not keep_repeats:
        rows, tests = tests.written_out()
        frame = frame.iloc[rows]
    return frame, tests.with_index(None)
