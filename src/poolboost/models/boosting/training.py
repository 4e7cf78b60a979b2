"""From the user's ``X`` and tests to what a boosted model is fitted on."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from poolboost.arrays import Floats, Ints
from poolboost.data.disclosure import MIN_ROWS
from poolboost.data.encoding import CovariateEncoder, Feature
from poolboost.data.frames import as_frame
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import DataWarning, InputError
from poolboost.models.boosting.design import Design, monotone_signs
from poolboost.models.boosting.settings import flag, seed_of, whole_number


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


def training_data(
    X: Any,
    tests: PooledTests,
    *,
    monotone: Mapping[Any, int] | None,
    additive: bool,
    random_state: Any,
    n_jobs: int | None,
) -> tuple[CovariateEncoder, Design, PooledTests]:
    """The encoder, and the design and tests of the tested rows alone, subgroup by subgroup."""
    frame = as_frame(X)
    check_tests(len(frame), tests)
    encoder = CovariateEncoder.fit(X, None if (tested := tests.tested).all() else tested)
    matrix = encoder.transform(frame, notes=False)
    if tests.subgroups[0] < 0 or (np.diff(tests.subgroups) < 0).any():
        rows = _fitted_rows(tests)
        matrix, tests = matrix[rows], tests[rows]
    tests.warn_if_approximate()
    design = Design(
        _without_lone_blanks(matrix, encoder.features),
        encoder.features,
        tests.sizes.astype(np.float64) if tests.sizes.max() > 1 else None,
        monotone_signs(monotone, encoder),
        flag("additive", additive),
        seed_of(random_state),
        n_jobs,
    )
    return encoder, design, tests


def _fitted_rows(tests: PooledTests) -> Ints:
    """The likelihood is several times faster when the members of a pool are neighbours."""
    return np.argsort(tests.subgroups, kind="stable")[np.count_nonzero(~tests.tested) :]


def _without_lone_blanks(matrix: Floats, features: Sequence[Feature]) -> Floats:
    """Give a feature's few blanks a typical value, or the risk of a blank would be their result."""
    gaps = np.flatnonzero(np.isnan(np.einsum("ij->j", matrix))).tolist()
    few = min(MIN_ROWS, len(matrix))
    lone = [index for index in gaps if np.count_nonzero(np.isnan(matrix[:, index])) < few]
    matrix = matrix.copy("K") if lone else matrix
    for index in lone:
        column = matrix[:, index]
        known = column[~np.isnan(column)]
        if features[index].kind == "category":
            column[np.isnan(column)] = np.argmax(np.bincount(known.astype(np.int64)))
        else:
            column[np.isnan(column)] = np.quantile(known, 0.5, method="lower")
    return matrix


def planned_folds(cv: Any, X: Any, tests: PooledTests) -> Any:
    """A number of folds as it is, or a splitter's folds of the user's rows as fitted rows."""
    if not hasattr(cv, "get_n_splits"):
        return cv if cv is None else whole_number("cv", cv, 2)
    rows = _fitted_rows(tests)
    return [
        tuple(np.flatnonzero(np.isin(rows, part)) for part in split) for split in cv.split(X, tests)
    ]


def can_learn(design: Design, tests: PooledTests) -> bool:
    """Whether there are covariates, and results that differ. Says so if all results agree."""
    if tests.results_agree:
        result, side = ("positive", "high") if tests.results.any() else ("negative", "low")
        warnings.warn(
            f"Every test is {result}, so covariates cannot be told apart and all rows get one "
            f"{side} risk. Use prevalence for an interval.",
            DataWarning,
            stacklevel=3,
        )
        return False
    return bool(design.features)
