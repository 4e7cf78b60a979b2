"""From the user's ``X`` and tests to what an ensemble is fitted on."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arrays import Ints
from poolboost.data.disclosure.counts import without_lone_blanks
from poolboost.data.encoding import CovariateEncoder
from poolboost.data.pooled_tests import PooledTests
from poolboost.feedback import warn
from poolboost.models.ensemble.data import TrainingData
from poolboost.models.ensemble.monotone import monotone_signs


def training_data(
    frame: pd.DataFrame, tests: PooledTests, monotone: Mapping[Any, int] | None, additive: bool
) -> tuple[CovariateEncoder, TrainingData, PooledTests]:
    """The encoder, and the data and tests of the tested rows alone, subgroup by subgroup."""
    encoder = CovariateEncoder.fit(frame, None if (tested := tests.tested).all() else tested)
    matrix = encoder.transform(frame, notes=False)
    if tests.subgroups[0] < 0 or (np.diff(tests.subgroups) < 0).any():
        rows = fitted_rows(tests)
        matrix, tests = matrix[rows], tests[rows]
    tests.warn_if_approximate()
    data = TrainingData(
        without_lone_blanks(matrix, [each.kind == "category" for each in encoder.features]),
        encoder.features,
        tests.sizes.astype(np.float64) if tests.sizes.max() > 1 else None,
        monotone_signs(monotone, encoder),
        additive,
    )
    return encoder, data, tests


def fitted_rows(tests: PooledTests) -> Ints:
    """The likelihood is several times faster when the members of a pool are neighbours."""
    return np.argsort(tests.subgroups, kind="stable")[np.count_nonzero(~tests.tested) :]


def can_learn(data: TrainingData, tests: PooledTests) -> bool:
    """Whether there are covariates, and results that differ. Says so if all results agree."""
    if tests.results_agree:
        result, side = ("positive", "high") if tests.results.any() else ("negative", "low")
        warn(
            f"Every test is {result}, so covariates cannot be told apart and all rows get one "
            f"{side} risk. Use prevalence for an interval."
        )
        return False
    return bool(data.features)
