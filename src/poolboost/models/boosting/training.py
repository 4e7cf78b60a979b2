"""From the user's ``X`` and tests to what a boosted model is fitted on."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from poolboost.data.encoding import CovariateEncoder
from poolboost.data.frames import as_frame
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import DataWarning, InputError
from poolboost.models.boosting.design import Design, monotone_signs
from poolboost.models.boosting.settings import flag, seed_of


def check_tests(n_rows: int, tests: Any) -> None:
    """Refuse tests that do not go with ``n_rows`` rows of covariates."""
    if not isinstance(tests, PooledTests):
        raise InputError(
            f"The second argument must be a PooledTests, not {type(tests).__name__}. Build one "
            "with poolboost.read or poolboost.PooledTests."
        )
    if n_rows != tests.n_rows:
        raise InputError(
            f"X has {n_rows:,} rows and the tests have {tests.n_rows:,}. Give one row of X for "
            "each; if the last rows are in no test, pass n_rows to PooledTests."
        )
    if not tests.n_tests:
        raise InputError("There are no tests. At least one row needs a result.")
    tests.warn_if_approximate()


def training_data(
    X: Any,
    tests: PooledTests,
    *,
    monotone: Mapping[Any, int] | None,
    additive: bool,
    random_state: Any,
    n_jobs: int | None,
) -> tuple[CovariateEncoder, Design, PooledTests]:
    """The encoder, and the design and tests of the tested rows alone."""
    frame = as_frame(X)
    check_tests(len(frame), tests)
    rows = None if (tested := tests.tested).all() else tested
    encoder = CovariateEncoder.fit(X, rows)
    matrix = encoder.transform(frame, notes=False)
    if rows is not None:
        matrix, tests = matrix[rows], tests[rows]
    design = Design(
        matrix,
        encoder.features,
        tests.sizes.astype(np.float64) if tests.sizes.max() > 1 else None,
        monotone_signs(monotone, encoder),
        flag("additive", additive),
        seed_of(random_state),
        n_jobs,
    )
    return encoder, design, tests


def can_learn(design: Design, tests: PooledTests) -> bool:
    """Whether there are covariates, and results that differ. Says so if all results agree."""
    if tests.results.all() or not tests.results.any():
        result, side = ("positive", "high") if tests.results.any() else ("negative", "low")
        warnings.warn(
            f"Every test is {result}, so covariates cannot be told apart and all rows get one "
            f"{side} risk. Use prevalence for an interval.",
            DataWarning,
            stacklevel=3,
        )
        return False
    return bool(design.features)
