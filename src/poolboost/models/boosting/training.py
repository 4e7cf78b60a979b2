"""From the user's ``X`` and tests to what a boosted model is fitted on."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from poolboost.arguments import flag, seed_of, whole_number
from poolboost.arrays import Ints
from poolboost.data.disclosure.counts import without_lone_blanks
from poolboost.data.encoding import CovariateEncoder
from poolboost.data.frames import as_frame
from poolboost.data.pooled_tests import PooledTests
from poolboost.feedback import warn
from poolboost.models.boosting.design import Design, monotone_signs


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
    encoder = CovariateEncoder.fit(X, None if (tested := tests.tested).all() else tested)
    matrix = encoder.transform(frame, notes=False)
    if tests.subgroups[0] < 0 or (np.diff(tests.subgroups) < 0).any():
        rows = _fitted_rows(tests)
        matrix, tests = matrix[rows], tests[rows]
    tests.warn_if_approximate()
    design = Design(
        without_lone_blanks(matrix, [each.kind == "category" for each in encoder.features]),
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
        warn(
            f"Every test is {result}, so covariates cannot be told apart and all rows get one "
            f"{side} risk. Use prevalence for an interval."
        )
        return False
    return bool(design.features)
