"""The closed forms behind the default model, against dense Gaussian algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

from poolboost.models.additive import dates, evidence, joint_evidence, shapes
from poolboost.models.additive.axes import cut
from poolboost.models.additive.histogram import Histogram


def by_dense_algebra(bases, log_priors, variances, gradient, weight, beside=0.0):
    """The evidence for, and centred mean of, ``z = free level + basis @ b + noise``.

    ``beside`` is the covariance of any further effect.
    """
    z = gradient / weight
    contrasts = np.diff(np.eye(len(z)), axis=0)
    noise = contrasts @ np.diag(1 / weight) @ contrasts.T
    logs, means = [], []
    for basis, log_prior in zip(bases, log_priors, strict=True):
        for variance, log_size in zip(variances.ravel(), evidence.LOG_SIZE_PRIOR, strict=True):
            signal = (variance * basis @ basis.T + beside) @ contrasts.T
            total = contrasts @ signal + noise
            fit = multivariate_normal(cov=total).logpdf(contrasts @ z)
            logs.append(log_prior + log_size + fit)
            means.append(signal @ np.linalg.solve(total, contrasts @ z))
    null = multivariate_normal(cov=noise).logpdf(contrasts @ z)
    return logsumexp(logs) - null, softmax(logs) @ means


def histogram(shape, rng):
    weight = rng.uniform(1, 10, shape)
    gradient = rng.normal(size=shape) * np.sqrt(weight) * 1.3
    gradient -= weight * gradient.sum() / weight.sum()
    bins = Histogram(gradient, weight, weight / np.sqrt(weight.sum()))
    return bins, (gradient.ravel(), weight.ravel())


def check(posterior, expected):
    assert_allclose(posterior.log_evidence, expected[0], atol=1e-9)
    assert_allclose(np.diff(posterior.effect.ravel()), np.diff(expected[1]), atol=1e-9)


@pytest.fixture
def axis():
    return cut(np.repeat([1, 2, 4, 7, np.nan], 20), "number")


def test_one_feature(axis):
    bins, data = histogram(len(axis), np.random.default_rng(0))
    curve, atom = evidence.CURVE_VARIANCES, evidence.ATOM_VARIANCES
    atoms = shapes.atoms(axis, places=2, centred=False)
    expected = by_dense_algebra(atoms.values[:, :, None], atoms.log_prior, atom, *data)
    check(evidence.of_atoms(atoms, bins), expected)
    scales = {0.5: 0.7, 0.125: 0.3}
    columns = [shapes.smooth_columns(axis, scale) for scale in scales]
    expected = by_dense_algebra(columns, np.log([0.7, 0.3]), curve, *data)
    check(evidence.of_curves(shapes.SmoothBasis.of(axis, scales), bins), expected)
    check(evidence.of_levels(bins), by_dense_algebra([np.eye(5)], [0], curve, *data))
    expected = by_dense_algebra(np.eye(5)[:, :, None], np.log([0.2] * 5), atom, *data)
    check(evidence.of_single_levels(bins), expected)
    sides = np.pad(np.vstack([np.tri(3, 4), 1 - np.tri(3, 4)]), ((0, 0), (0, 1)))
    expected = by_dense_algebra(sides[:, :, None], np.log([1 / 6] * 6), atom, *data)
    check(evidence.of_thresholds(bins, np.zeros(5)), expected)


def test_a_threshold_on_a_slope(axis):
    bins, data = histogram(len(axis), np.random.default_rng(3))
    line = np.array([-1.0, -0.5, 0.3, 1.2, 0])
    sides = np.pad(np.vstack([np.tri(3, 4), 1 - np.tri(3, 4)]), ((0, 0), (0, 1)))[:, :, None]
    slope = evidence.SLOPE_VARIANCE * np.outer(line, line)
    expected = by_dense_algebra(sides, np.log([1 / 6] * 6), evidence.ATOM_VARIANCES, *data, slope)
    check(evidence.of_thresholds(bins, line), expected)


def test_kinds_of_shape_are_averaged_by_their_evidence(axis):
    bins, _ = histogram(len(axis), np.random.default_rng(4))
    atoms = shapes.atoms(axis, places=2, centred=False)
    basis, line = shapes.SmoothBasis.of(axis, {0.5: 1.0}), np.array([-1.0, -0.5, 0.3, 1.2, 0])
    priors = np.array([0.1, 0.2, 0.3, 0.4])
    kinds = [
        evidence.of_thresholds(bins, np.zeros(5)),
        evidence.of_atoms(atoms, bins),
        evidence.of_curves(basis, bins),
        evidence.of_thresholds(bins, line),
    ]
    logs = np.log(priors) + [each.log_evidence for each in kinds]
    expected = logsumexp(logs), softmax(logs) @ [each.effect for each in kinds]
    check(evidence.of_any_shape(atoms, basis, line, priors, bins)[0], expected)
    check(evidence.mixture(list(zip(priors, kinds, strict=True))), expected)


def test_two_features(axis):
    other = cut(np.repeat([0.0, 1, 2], 20), "category", 3)
    bins, data = histogram((len(axis), len(other)), np.random.default_rng(1))
    left, right = shapes.smooth_columns(axis, 0.5), shapes.smooth_columns(other, 0.5)
    expected = by_dense_algebra([np.kron(left, right)], [0], evidence.CURVE_VARIANCES, *data)
    check(joint_evidence.of_surface(left, right, bins), expected)
    left, right = (shapes.atoms(each, places=1, centred=True) for each in (axis, other))
    bases = np.kron(left.values, right.values)[:, :, None]
    priors = np.add.outer(left.log_prior, right.log_prior).ravel()
    expected = by_dense_algebra(bases, priors, evidence.ATOM_VARIANCES, *data)
    check(joint_evidence.of_products(left, right, bins), expected)


def test_the_course_of_dates():
    rng = np.random.default_rng(2)
    days = np.sort(rng.choice(1200, 40, replace=False)) + 18_000.0
    calendar = dates.Calendar(cut(np.append(days, np.nan).repeat(20), "days"))
    bins, (gradient, weight) = histogram(41, rng)
    prior = dates.DatePrior(0.8, 0.12, 0.25, 0.5, 0.5, 0.25)
    covariance = calendar.columns * calendar.variances(prior) @ calendar.columns.T
    apart = np.abs(np.subtract.outer(*[np.append(days, 1e9)] * 2))
    covariance += 0.5**2 * np.exp(-apart / dates.ANOMALY_DAYS) + 0.25**2 * np.eye(41)
    noise, z = np.diag(1 / weight), gradient / weight
    fit, null = (multivariate_normal(cov=each + noise).logpdf(z) for each in (covariance, 100))
    posterior = dates.DatePosterior(calendar, bins)
    cost = dates.SETTINGS_PENALTY + dates.TREND_PENALTY
    assert_allclose(posterior.solve(prior)[0], fit - null - cost, atol=1e-7)
    anomalies, own, coefficients = np.split(posterior.values(prior), [41, 82])
    expected = covariance @ np.linalg.solve(covariance + noise, z)
    assert_allclose(anomalies + own + calendar.columns @ coefficients, expected, atol=1e-8)
