"""The closed forms behind the default model, against dense Gaussian algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

from poolboost.models.additive import evidence, shapes
from poolboost.models.additive.axes import cut


def by_dense_algebra(bases, log_priors, variances, pull, weight):
    """The evidence for, and centred mean of, ``z = free level + basis @ b + noise``."""
    z = pull / weight
    contrasts = np.diff(np.eye(len(z)), axis=0)
    noise = contrasts @ np.diag(1 / weight) @ contrasts.T
    logs, means = [], []
    for basis, log_prior in zip(bases, log_priors, strict=True):
        for variance, log_size in zip(variances.ravel(), evidence.LOG_SIZE_PRIOR, strict=True):
            signal = variance * basis @ basis.T @ contrasts.T
            total = contrasts @ signal + noise
            fit = multivariate_normal(cov=total).logpdf(contrasts @ z)
            logs.append(log_prior + log_size + fit)
            means.append(signal @ np.linalg.solve(total, contrasts @ z))
    null = multivariate_normal(cov=noise).logpdf(contrasts @ z)
    return logsumexp(logs) - null, softmax(logs) @ means


def histogram(shape, rng):
    weight = rng.uniform(1, 10, shape)
    pull = rng.normal(size=shape) * np.sqrt(weight) * 1.3
    return pull - weight * pull.sum() / weight.sum(), weight


def check(finding, expected):
    assert_allclose(finding.log_evidence, expected[0], atol=1e-9)
    assert_allclose(np.diff(finding.effect.ravel()), np.diff(expected[1]), atol=1e-9)


@pytest.fixture
def axis(monkeypatch):
    monkeypatch.setattr(evidence, "HOPELESS", np.inf)
    return cut(np.repeat([1, 2, 4, 7, np.nan], 20), "number", 0)


def test_one_feature(axis):
    pull, weight = data = histogram(len(axis), np.random.default_rng(0))
    atoms, basis = shapes.atoms(axis, places=2, centred=False), shapes.smooth_basis(axis, 0.25)
    curve, atom = evidence.CURVE_VARIANCES, evidence.ATOM_VARIANCES
    each = atoms.values[:, :, None]
    check(evidence.of_atoms(atoms, *data), by_dense_algebra(each, atoms.log_prior, atom, *data))
    check(evidence.of_curve(basis, *data), by_dense_algebra([basis], [0], curve, pull, weight))
    check(evidence.of_levels(*data), by_dense_algebra([np.eye(5)], [0], curve, *data))
    levels = np.eye(5)[:, :, None]
    check(
        evidence.of_single_levels(*data), by_dense_algebra(levels, np.log([0.2] * 5), atom, *data)
    )


def test_two_features(axis):
    other = cut(np.repeat([0.0, 1, 2], 20), "category", 3)
    data = histogram((len(axis), len(other)), np.random.default_rng(1))
    flat = [part.ravel() for part in data]
    left, right = shapes.smooth_basis(axis, 0.5), shapes.smooth_basis(other, 0.5)
    expected = by_dense_algebra([np.kron(left, right)], [0], evidence.CURVE_VARIANCES, *flat)
    check(evidence.of_surface(left, right, *data), expected)
    left, right = (shapes.atoms(each, places=1, centred=True) for each in (axis, other))
    bases = np.kron(left.values, right.values)[:, :, None]
    priors = np.add.outer(left.log_prior, right.log_prior).ravel()
    expected = by_dense_algebra(bases, priors, evidence.ATOM_VARIANCES, *flat)
    check(evidence.of_products(left, right, *data), expected)
