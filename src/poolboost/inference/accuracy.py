"""Sensitivities and specificities that are estimated with the coefficients.

Each is held as an angle: its error rate is ``ceiling * sin(angle) ** 2``. A perfect assay, where
estimates often fall, is then an ordinary stationary point, and no search needs bounds.
"""

from dataclasses import dataclass

import numpy as np

from poolboost.arrays import Bools, Floats
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.text import quoted

SENSITIVITY, SPECIFICITY = "sensitivity", "specificity"
RIGHT_ANGLE = np.pi / 2
# A specificity of at least a half rules out the mirror image, in which the statuses are swapped.
_CEILING = {SENSITIVITY: 1 - 1e-9, SPECIFICITY: 0.5}
_LEAST_ERROR = 1e-13


@dataclass(frozen=True)
class Unknown:
    """The sensitivity or specificity of one assay; ``assay`` is None where there is only one."""

    quantity: str
    assay: str | None

    @property
    def name(self) -> str:
        return self.quantity if self.assay is None else f"{self.quantity}[{self.assay}]"

    def __str__(self) -> str:
        return f"the {self.quantity}" + ("" if self.assay is None else f" of {quoted(self.assay)}")

    def error(self, angle: float) -> float:
        return _LEAST_ERROR + _CEILING[self.quantity] * float(np.sin(angle)) ** 2

    def error_slope(self, angle: float) -> float:
        return _CEILING[self.quantity] * float(np.sin(2 * angle))

    def angle(self, error: float) -> float:
        return float(np.arcsin(np.sqrt(min(error / _CEILING[self.quantity], 1))))

    def value(self, angle: float) -> float:
        """The accuracy as it is reported: exactly 1 on the boundary."""
        return 1.0 if self.error(angle) < 1e-9 else 1 - self.error(angle)

    def tests(self, tests: PooledTests) -> Bools:
        """The tests that it governs."""
        unstated = np.isnan(getattr(tests, self.quantity))
        if self.assay is None or tests.assays is None:
            return np.asarray(unstated)
        return np.asarray(unstated & (tests.assays.astype(str) == self.assay))


def unknowns_of(tests: PooledTests) -> list[Unknown]:
    """What the tests leave to be estimated."""
    found = []
    for quantity in (SENSITIVITY, SPECIFICITY):
        if (unstated := np.isnan(getattr(tests, quantity))).any():
            assays = [None]
            if tests.assays is not None:
                assays = np.unique(tests.assays[unstated].astype(str)).tolist()
            found += [Unknown(quantity, assay) for assay in assays]
    return found


def cross_checked(unknown: Unknown, tests: PooledTests) -> int:
    """How many of its tests share a specimen with another test."""
    retested = np.bincount(tests.test_subgroups)[tests.test_subgroups] > 1
    return int(tests.test_repeats @ (retested & unknown.tests(tests)))


def refusal(unknown: Unknown, reason: str) -> InputError:
    option = "--se" if unknown.quantity == SENSITIVITY else "--sp"
    setting = "0.95" if unknown.assay is None else f"{unknown.assay}=0.95"
    return InputError(
        f"Cannot estimate {unknown}: {reason}. State it from a validation study, as in "
        f"{option} {setting}."
    )


def require_retests(unknowns: list[Unknown], tests: PooledTests) -> None:
    """Refuse an accuracy that only the assumed shape of the risk curve could decide."""
    for unknown in unknowns:
        if not cross_checked(unknown, tests):
            raise refusal(
                unknown,
                "each of those specimens was tested only once, and without retests an error of "
                "the assay cannot be told from a higher or lower risk",
            )


def filled_in(tests: PooledTests, values: dict[Unknown, float]) -> PooledTests:
    """The tests with these values where they had none."""
    accuracy = {SENSITIVITY: tests.sensitivity.copy(), SPECIFICITY: tests.specificity.copy()}
    for unknown, value in values.items():
        accuracy[unknown.quantity][unknown.tests(tests)] = value
    if any(np.isnan(known).any() for known in accuracy.values()):
        raise InputError("These tests leave an accuracy unstated that the model did not estimate.")
    return tests.with_accuracy(accuracy[SENSITIVITY], accuracy[SPECIFICITY])


class Evidence:
    """Each test's chance of its result, as a function of the angles."""

    def __init__(self, tests: PooledTests) -> None:
        self.unknowns = unknowns_of(tests)
        self._tests = tests
        self.positions = [np.flatnonzero(unknown.tests(tests)) for unknown in self.unknowns]

    def at(self, angles: Floats) -> tuple[Floats, Floats]:
        """The chances if the pool is truly negative, and if it is truly positive."""
        tests = self._tests
        errors = {SENSITIVITY: 1 - tests.sensitivity, SPECIFICITY: 1 - tests.specificity}
        for unknown, positions, angle in zip(self.unknowns, self.positions, angles, strict=True):
            errors[unknown.quantity][positions] = unknown.error(angle)
        missed, false = errors[SENSITIVITY], errors[SPECIFICITY]
        positive = tests.results
        return np.where(positive, false, 1 - false), np.where(positive, 1 - missed, missed)

    def counts(self, which: int, test_posterior: Floats) -> tuple[Floats, Bools]:
        """For each test of one unknown: the chance that it applies, and if so whether it erred."""
        positions = self.positions[which]
        truth, results = test_posterior[positions], self._tests.results[positions]
        repeats = self._tests.test_repeats[positions]
        if self.unknowns[which].quantity == SENSITIVITY:
            return truth * repeats, ~results
        return (1 - truth) * repeats, results

    def slopes(self, which: int, angle: float, test_posterior: Floats) -> Floats:
        """Each of its tests' share of the log-likelihood's derivative in one angle."""
        unknown = self.unknowns[which]
        applies, erred = self.counts(which, test_posterior)
        error = unknown.error(angle)
        return applies * np.where(erred, 1 / error, -1 / (1 - error)) * unknown.error_slope(angle)
