"""The assay's block of parameters: accuracies and a dilution that are fitted with a model.

Each is held as an angle: its error rate, or the loss by dilution, is ``ceiling * sin(angle) ** 2``.
A perfect assay, where estimates often fall, is then an ordinary stationary point, and no search
needs bounds. Validation counts are binomial terms in the likelihood.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse, special

from poolboost.arrays import Bools, Floats
from poolboost.assay.accuracy import log_retained
from poolboost.assay.grammar import DILUTION, SPECIFICITY
from poolboost.assay.rates import Rates, Unknown
from poolboost.data.codes import group_sizes
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.likelihood.core import Likelihood
from poolboost.text import counted, setting

_LEAST_ERROR = 1e-13
_USUAL_ERROR = 0.05
_LONGEST_STEP = 0.25
_FEW_RETESTS = 30
# A deviance that chance exceeds once in a thousand times.
_CONFLICT = 10.83


@dataclass(frozen=True)
class AccuracyEstimate:
    """One fitted sensitivity, specificity or dilution. The limits are NaN if none were sought."""

    unknown: Unknown
    estimate: float
    lower: float = np.nan
    upper: float = np.nan


def accuracy_table(estimates: Sequence[AccuracyEstimate]) -> pd.DataFrame:
    return pd.DataFrame(
        [(one.estimate, one.lower, one.upper) for one in estimates],
        pd.Index([one.unknown.name for one in estimates], name="quantity"),
        ["estimate", "lower", "upper"],
        dtype=np.float64,
    )


class AssayParameters:
    """Each test's chance of its result, as a function of one angle for each unknown."""

    def __init__(self, tests: PooledTests) -> None:
        self._tests, self.unknowns = tests, tests.unknowns
        self.size = len(self.unknowns)
        # A specificity of at least a half rules out the mirror image, with the statuses swapped.
        mirrored = [one.quantity == SPECIFICITY and one.counts is None for one in self.unknowns]
        self._ceilings = np.where(mirrored, 0.5, 1 - 1e-9)
        counts = np.reshape([one.counts or (0, 0) for one in self.unknowns], (-1, 2))
        self._correct, self._wrong = counts[:, 0], counts[:, 1] - counts[:, 0]
        self.validated: Bools = counts[:, 1] > 0
        self.validation_weight = 1.0
        self._fits_dilution = bool(np.isnan(tests.accuracy.dilution))
        self._latest: tuple[bytes, Likelihood] | None = None

    def angles(self, error: float = _USUAL_ERROR) -> Floats:
        """With this error rate wherever no validation study gives one."""
        errors = np.where(self.validated, [1 - one.validated_rate for one in self.unknowns], error)
        return np.asarray(np.arcsin(np.sqrt(np.minimum(errors / self._ceilings, 1))))

    def reach(self, step: Floats) -> float:
        return _LONGEST_STEP / max(float(np.abs(step).max(initial=0)), 1e-12)

    def _errors(self, angles: Floats) -> Floats:
        return np.asarray(_LEAST_ERROR + self._ceilings * np.sin(angles) ** 2)

    def values(self, angles: Floats) -> Floats:
        """As they are reported: exactly 1, or no dilution, on the boundary."""
        errors = np.where(self._errors(angles) < 1e-9, 0, self._errors(angles))
        return np.where([one.quantity == DILUTION for one in self.unknowns], errors, 1 - errors)

    @cached_property
    def _error_models(self) -> list[tuple[Floats, sparse.csr_array]]:
        """For misses and for false positives: the stated part, and the weights of all angles."""
        accuracy, found, before = self._tests.accuracy, [], 0
        for rates in (accuracy.sensitivity, accuracy.specificity):
            weights = _weights(rates) @ sparse.eye_array(len(rates.unknowns), self.size, k=before)
            found.append((np.maximum(1 - weights.sum(axis=1) - rates.stated, 0), weights.tocsr()))
            before += len(rates.unknowns)
        return found

    @cached_property
    def _doublings(self) -> Floats:
        return np.asarray(np.log2(self._tests.pool_sizes))

    def _error_rates(self, angles: Floats) -> tuple[Floats, Floats, Floats | float]:
        """Each test's chance of a miss and of a false positive, and what dilution leaves."""
        errors = self._errors(angles)
        missed, false = (stated + weights @ errors for stated, weights in self._error_models)
        dilution = errors[-1] if self._fits_dilution else self._tests.accuracy.dilution
        if not dilution:
            return missed, false, 1.0
        lost = -np.expm1(log_retained(dilution, self._tests.pool_sizes))
        return missed + (1 - missed) * lost, false, 1 - lost

    def chances(self, angles: Floats) -> tuple[Floats, Floats]:
        """Of each result if its pool is truly negative, and if it is truly positive."""
        (missed, false, _), positive = self._error_rates(angles), self._tests.results
        return np.where(positive, false, 1 - false), np.where(positive, 1 - missed, missed)

    def likelihood(self, angles: Floats) -> Likelihood:
        if not self.size:
            return self._tests.likelihood
        latest, key = self._latest, angles.tobytes()
        if latest is None or latest[0] != key:
            latest = self._latest = key, self._tests.likelihood_of(*self.chances(angles))
        return latest[1]

    def gradient(
        self, angles: Floats, test_posterior: Floats, by: sparse.csr_array | None = None
    ) -> Floats:
        """Of the tests' log-likelihood, given each pool's chance of being truly positive.

        With ``by``, which is (groups, tests), it has a row for each group.
        """
        tests, (missed, false, retained) = self._tests, self._error_rates(angles)
        positive, repeats = tests.results, tests.test_repeats
        by_miss = repeats * test_posterior / np.where(positive, missed - 1, missed + 1e-300)
        by_false = repeats * (1 - test_posterior) / np.where(positive, false + 1e-300, false - 1)
        (_, misses), (_, falses) = self._error_models
        if by is None:
            slopes = (by_miss * retained) @ misses + by_false @ falses
        else:
            slopes = ((by * (by_miss * retained)) @ misses + (by * by_false) @ falses).toarray()
        if self._fits_dilution:
            each = by_miss * (1 - missed) * self._doublings / (1 - self._errors(angles)[-1])
            slopes[..., -1] = each.sum() if by is None else by @ each
        return np.asarray(slopes * self._ceilings * np.sin(2 * angles))

    def validation(self, angles: Floats) -> tuple[float, Floats]:
        """The log-likelihood of the validation counts, less its maximum, and its gradient."""
        errors, total = self._errors(angles), self._correct + self._wrong
        value = special.rel_entr([self._correct, self._wrong], total * [1 - errors, errors]).sum()
        slopes = self._wrong / errors - self._correct / (1 - errors)
        weight = self.validation_weight
        return -weight * float(value), weight * slopes * self._ceilings * np.sin(2 * angles)

    @property
    def expected_information(self) -> Floats:
        """What validation counts say of each angle. On this scale it is the same at any rate."""
        return np.asarray(4.0 * (self._correct + self._wrong))

    def terms(self, angles: Floats, test_posterior: Floats) -> tuple[float, Floats]:
        """What validation counts add to the log-likelihood, and the whole gradient in angles."""
        value, gradient = self.validation(angles)
        return value, gradient + self.gradient(angles, test_posterior)


def _weights(rates: Rates) -> sparse.csr_array:
    return sparse.csr_array((len(rates.stated), 0)) if rates.weights is None else rates.weights


def governed_by(unknown: Unknown, tests: PooledTests) -> Bools:
    """The tests whose accuracy depends on it."""
    if unknown.quantity == DILUTION:
        return tests.pool_sizes > 1
    rates: Rates = getattr(tests.accuracy, unknown.quantity)
    return np.asarray(_weights(rates) @ [float(each == unknown) for each in rates.unknowns] > 0)


def _cross_checked(unknown: Unknown, tests: PooledTests) -> int:
    """How many of its tests share a specimen with another test."""
    retested = group_sizes(tests.test_subgroups) > 1
    return int(tests.test_repeats @ (retested & governed_by(unknown, tests)))


def refusal(unknown: Unknown, reason: str) -> InputError:
    value = 0.05 if unknown.quantity == DILUTION else 0.95
    example = setting(unknown.quantity, value if unknown.assay is None else {unknown.assay: value})
    return InputError(
        f"Cannot estimate {unknown}: {reason}. State it from a validation study, as in {example}."
    )


def require_retests(tests: PooledTests) -> None:
    """Refuse an unknown that only the assumed shape of the risk curve could decide."""
    for unknown in tests.unknowns:
        if unknown.counts is None and not _cross_checked(unknown, tests):
            raise refusal(
                unknown,
                "no pool's members were tested again, and without retests a loss in large pools "
                "cannot be told from a lower risk in them"
                if unknown.quantity == DILUTION
                else "each of those specimens was tested only once, and without retests an error "
                "of the assay cannot be told from a higher or lower risk",
            )


def accuracy_notes(tests: PooledTests, estimates: Iterable[AccuracyEstimate]) -> list[str]:
    notes = []
    for one in estimates:
        if one.estimate == (one.unknown.quantity != DILUTION):
            notes.append(
                f"The estimate of {one.unknown} is {one.estimate:g}, on the boundary. Standard "
                "errors take it as known, and profile intervals allow for its uncertainty."
            )
        if (counts := one.unknown.counts) is not None:
            results, rates = [counts[0], counts[1] - counts[0]], [one.estimate, 1 - one.estimate]
            if 2 * special.rel_entr(results, np.multiply(rates, counts[1])).sum() > _CONFLICT:
                notes.append(
                    f"These tests put {one.unknown} at {one.estimate:.3g}, far from the validation "
                    f"study's {counts[0]:.0f} of {counts[1]:.0f}. Check that the study applies."
                )
        count = _cross_checked(one.unknown, tests)
        if one.unknown.counts is None and count < _FEW_RETESTS:
            notes.append(
                f"The estimate of {one.unknown} rests on only {counted(count, 'test')} of "
                "specimens that were tested more than once."
            )
    return notes


def with_estimates(tests: PooledTests, estimates: Iterable[AccuracyEstimate]) -> PooledTests:
    """The tests with these values for what they leave to be estimated. Validation counts stay."""
    values = {one.unknown: one.estimate for one in estimates}
    wanted = [one for one in tests.unknowns if one.counts is None]
    if missing := [one for one in wanted if one not in values]:
        raise InputError(
            f"These tests leave {missing[0]} unstated, and the model did not estimate it."
        )
    # Other data may hold an error that an estimate of exactly 1 would make impossible.
    stated = {one: min(values[one], 1 - 1e-12) for one in wanted}
    return tests.with_accuracy_model(tests.accuracy.filled_in(stated)) if stated else tests
