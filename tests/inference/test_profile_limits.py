"""Newton's method and profile limits on surfaces whose answers are known another way."""

from dataclasses import astuple

import numpy as np
import pytest
from scipy import optimize, sparse, special

import poolboost as pb
from poolboost.inference.clusters import design_effect, shift_design_effect
from poolboost.inference.elimination import Elimination
from poolboost.inference.flatness import Flatness
from poolboost.inference.newton import Point, Surface, blocks_of, climb
from poolboost.inference.one_parameter import Scan, best_constant
from poolboost.inference.profile_limits import Profiler
from poolboost.inference.solving import solve
from poolboost.likelihood.links import LINKS, LOGIT

Z = 1.959963984540054


class Chain(Surface):
    """Poisson counts whose log-means are tied to their neighbours'."""

    def __init__(self, counts):
        self.counts, self.blocks = counts, blocks_of(sites=len(counts))
        steps = sparse.eye_array(len(counts) - 1, len(counts), k=1)
        steps = steps - sparse.eye_array(len(counts) - 1, len(counts))
        self.tie = steps.T @ steps

    def at(self, x):
        value = self.counts @ x - np.exp(x).sum() - x @ self.tie @ x / 2
        return Point(x, value, self.counts - np.exp(x) - self.tie @ x)

    def information(self, point):
        return Elimination.damped(sparse.diags_array(np.exp(point.parameters)) + self.tie)


class Spread(Surface):
    """Normal values with variance 1 + sd^2, whose sd has a boundary at zero."""

    blocks = blocks_of(mean=1, sd=1)

    def __init__(self, values):
        self.values = values

    def at(self, x):
        n, variance, off = len(self.values), 1 + x[1] ** 2, self.values - x[0]
        gradient = np.array([off.sum(), x[1] * (off @ off / variance - n)]) / variance
        return Point(x, -(n * np.log(variance) + off @ off / variance) / 2, gradient)

    def folded(self, x):
        return np.array([x[0], abs(x[1])])


def test_newton_takes_sparse_information():
    surface = Chain(np.random.default_rng(0).poisson(3, 5000))
    peak = climb(surface, np.zeros(5000))
    assert peak.converged
    assert np.abs(peak.point.gradient).max() < 1e-8


def test_a_sparse_factor_gives_the_inverse_and_damps_a_saddle():
    matrix = np.array([[2.0, 1, 0], [1, 3, 1], [0, 1, 4]])
    factor = Elimination.damped(sparse.csr_array(matrix))
    assert factor.solve(matrix) == pytest.approx(np.eye(3))
    assert factor.draws(np.eye(3)) @ factor.draws(np.eye(3)).T == pytest.approx(
        np.linalg.inv(matrix)
    )
    damped = Elimination.damped(sparse.csr_array(matrix - 3 * np.eye(3))).solve(np.eye(3))
    assert np.linalg.eigvalsh(damped).min() > 0


@pytest.mark.parametrize("scale", [0.8, 1.1, 2.0])
@pytest.mark.parametrize("start", [0.5, -0.5])
def test_limits_respect_a_boundary(scale, start):
    values = np.random.default_rng(1).normal(size=40)
    surface = Spread(scale * (values - values.mean()) / values.std())
    peak = climb(surface, np.array([0.3, start]))
    profiler = Profiler(surface, [peak], Flatness(*np.empty((2, 2, 0))), one_peak=True)
    found = profiler.interval(surface.axis("sd"), Z, (0, np.inf))

    def excess(sd):
        return surface.at(np.array([0, sd])).value - peak.value + Z**2 / 2

    best = np.sqrt(max(scale**2 - 1, 0))
    lower = 0 if excess(0) > 0 else optimize.brentq(excess, 0, best)
    assert found == pytest.approx((lower, optimize.brentq(excess, best, 9)), abs=1e-6)


def two_groups(positives):
    results = [1, 0, 1, 0]
    repeats = np.array([positives[0], 40 - positives[0], positives[1], 30 - positives[1]])
    kept = np.flatnonzero(repeats)
    members = [[row] for row in range(len(kept))]
    tests = pb.PooledTests(
        members, np.take(results, kept), 1, 1, sizes=[10] * len(kept), repeats=repeats[kept]
    )
    return np.eye(2)[kept // 2], tests


@pytest.mark.parametrize("positives", [(9, 3), (5, 0), (0, 0)])
def test_limits_of_a_difference_match_a_search(positives):
    solution = solve(*two_groups(positives), LOGIT, intercept=False)

    def difference(parameters):
        risks = special.expit(solution.contrasts @ parameters)
        return risks[0] - risks[1], (risks * (1 - risks) * [1, -1]) @ solution.contrasts

    def fit(risks):
        clear = (1 - np.array(risks)) ** 10
        negatives = np.subtract([40, 30], positives)
        return (special.xlogy(positives, 1 - clear) + negatives * np.log(clear)).sum()

    def excess(gap):
        best = optimize.minimize_scalar(
            lambda low: -fit([low + max(gap, 0), low + max(-gap, 0)]),
            bounds=(0, 0.3),
            options={"xatol": 1e-12},
        )
        return -best.fun - solution.log_likelihood + Z**2 / 2

    best = difference(solution.peak.parameters)[0]
    expected = [optimize.brentq(excess, best, end) for end in (-0.3, 0.3)]
    assert solution.profiler.interval(difference, Z, (-1, 1)) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("link", LINKS.values(), ids=LINKS)
def test_the_best_constant_has_its_closed_form(link):
    risk = link.risk(np.array(best_constant(two_groups((9, 3))[1], link)))
    assert risk == pytest.approx(1 - (58 / 70) ** 0.1, rel=1e-7)


def test_a_scan_finds_the_higher_peak_and_encloses_both():
    def at(x):
        return -((x**2 - 1) ** 2) * 5 + x / 10, -20 * x * (x**2 - 1) + 0.1

    scan = Scan.of(at, np.linspace(-3, 3, 20))
    lower, upper = scan.limits(Z)
    assert scan.estimate == pytest.approx(1.0025, abs=1e-4)
    assert lower < -1 < 1 < upper
    assert [at(lower)[0], at(upper)[0]] == pytest.approx([scan.maximum - Z**2 / 2] * 2)


def test_copies_have_their_number_as_design_effect():
    scores = np.random.default_rng(2).normal(size=20)
    assert design_effect(scores.repeat(3), np.arange(20).repeat(3)) == pytest.approx(3)
    members, labels = [[row] for row in range(20)], np.arange(20)
    tests = pb.PooledTests(members, scores > 0, 1, 1, repeats=[3] * 20, clusters=labels)
    assert shift_design_effect(tests, 3 * scores) == pytest.approx(3)


@pytest.mark.parametrize(
    "options", [{}, {"ridge": 2.0}, {"method": "em"}], ids=["direct", "ridge", "em"]
)
def test_repeats_equal_the_rows_written_out(options):
    rng = np.random.default_rng(3)
    x = rng.normal(size=120)
    truth = rng.random(120) < special.expit(x - 0.5)
    results = np.where(rng.random((120, 3)) < 0.1, ~truth[:, None], truth[:, None]).ravel()
    members = [[row] for row in range(120) for _ in range(3)]
    more = {"sizes": rng.integers(1, 4, 120), "repeats": rng.integers(1, 6, 120)}
    tests = pb.PooledTests(
        members, results, "estimate", "estimate", clusters=np.arange(120) % 15, **more
    )
    matrix, (rows, written_out) = np.column_stack([np.ones(120), x]), tests.written_out()

    def summary(matrix, tests):
        fit = solve(matrix, tests, LOGIT, intercept=True, **options)
        errors = np.diag(fit.contrasts @ fit.covariance @ fit.contrasts.T) ** 0.5
        limits = fit.coefficient_limits(1, fit.critical_value(fit.contrasts[1], 0.95))
        limits += astuple(fit.accuracy(0.95)[0])[1:]
        return [fit.log_likelihood, *fit.estimates[:2], *errors, *limits]

    assert summary(matrix, tests) == pytest.approx(summary(matrix[rows], written_out), rel=1e-5)


@pytest.mark.parametrize("seed", range(6))
def test_a_mean_risk_has_limits_however_few_the_clusters(seed):
    """Two clusters leave one degree of freedom, so the limits lie very near 0 and 1."""
    rng, rows = np.random.default_rng(seed), np.arange(8)
    results = np.array([1, 1, 0, 1, 0, 0, 0, 0])
    tests = pb.PooledTests.from_pairs(rows, rows, results, 1, 1, sizes=[25] * 8, clusters=rows // 4)
    matrix = np.column_stack([np.ones(8), rng.normal(size=8)][: 1 + (seed > 0)])
    fit = solve(matrix, tests, LOGIT, intercept=True)
    estimate, lower, upper = fit.risk_interval(fit.mean_risk(), 0.95)
    assert 0 <= lower < estimate / 1000 < 10 * estimate < upper <= 1
    if not seed:
        limits = fit.coefficient_limits(0, fit.critical_value(fit.contrasts[0], 0.95))
        assert [lower, upper] == pytest.approx(special.expit(limits), abs=1e-7)
