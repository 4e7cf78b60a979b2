import itertools
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracle import array_members, draw_results, enumerate_statuses
from scipy.special import expit, logit, logsumexp

import poolboost as pb
from poolboost.likelihood import propagation, sweep
from poolboost.likelihood.links import LINKS

EXACT = 1e-10
approximate = pytest.mark.filterwarnings("ignore::poolboost.errors.ApproximationWarning")


def hierarchy(rows, rng):
    """Random nested pools, some of them untested and some repeated."""
    members = [list(rows)] * rng.integers(0, 3)
    if len(rows) > 1:
        cut = rng.integers(1, len(rows))
        members += hierarchy(rows[:cut], rng) + hierarchy(rows[cut:], rng)
    return members


@st.composite
def designs(draw):
    n = draw(st.integers(1, 10))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    if draw(st.booleans()):
        members = hierarchy(rng.permutation(n).tolist(), rng) or [[0]]
    else:
        pool = st.lists(st.integers(0, n - 1), min_size=1, max_size=n, unique=True)
        members = draw(st.lists(pool, min_size=1, max_size=12))
    se, sp = rng.choice([0.6, 0.95, 1.0], (2, len(members)))
    risk = rng.uniform(0.01, 0.9, n)
    sizes = rng.integers(1, 6, n) if draw(st.booleans()) else None
    results = draw_results(members, risk, se, sp, rng)
    risk *= draw(st.sampled_from([1, 1e-3, 1e-12, 1e-120]))
    return members, results, se, sp, risk, sizes


def build(members, results, se, sp, risk, sizes=None):
    return pb.PooledTests(members, results, se, sp, n_rows=len(risk), sizes=sizes)


def shuffled(members, results, risk, rng):
    row_order, test_order = rng.permutation(len(risk)), rng.permutation(len(members))
    position = np.argsort(row_order)
    moved = [rng.permutation(position[members[test]]) for test in test_order]
    return moved, np.asarray(results)[test_order], row_order, test_order


@settings(max_examples=400)
@given(designs())
def test_equals_enumeration(design):
    tests, risk = build(*design), design[4]
    log_likelihood, posterior, pool_posterior = enumerate_statuses(*design)
    assert tests.exact
    assert_allclose(tests.log_likelihood(risk), log_likelihood, rtol=0, atol=EXACT)
    assert_allclose(tests.posterior(risk), posterior, rtol=EXACT, atol=1e-40)
    found = tests.likelihood.evaluate(logit(risk), test_posterior=True)
    assert_allclose(found.test_posterior, pool_posterior, rtol=0, atol=EXACT)
    assert_allclose(found.gradient, tests.sizes * (posterior - risk), rtol=0, atol=EXACT)


@given(st.lists(designs(), min_size=2, max_size=6), st.integers(1, 11), st.integers(0, 99))
@settings(max_examples=40)
def test_mixed_designs_in_any_order(parts, copies, seed):
    members, columns, expected, posterior, n = [], [], 0.0, [], 0
    for part in parts:
        own, own_posterior, _ = enumerate_statuses(*part)
        sizes = np.ones(len(part[4]), int) if part[5] is None else part[5]
        for _ in range(copies):
            members += [np.add(rows, n) for rows in part[0]]
            columns.append((*part[1:5], sizes))
            posterior.append(own_posterior)
            expected += own
            n += len(sizes)
    results, se, sp, risk, sizes = map(np.concatenate, zip(*columns, strict=True))
    members, results, rows, order = shuffled(members, results, risk, np.random.default_rng(seed))
    tests = build(members, results, se[order], sp[order], risk, sizes[rows])
    assert_allclose(tests.log_likelihood(risk[rows]), expected, rtol=1e-14, atol=EXACT)
    assert_allclose(tests.posterior(risk[rows]), np.concatenate(posterior)[rows], atol=EXACT)


def differences(likelihood, score, link, rows, step=1e-5):
    def at(row, shift):
        moved = score.copy()
        moved[row] += shift
        return likelihood.evaluate(moved, link).log_likelihood

    return [(at(row, step) - at(row, -step)) / (2 * step) for row in rows]


@given(designs(), st.sampled_from(list(LINKS.values())))
def test_gradient_equals_finite_differences(design, link):
    likelihood, score = build(*design).likelihood, link.score(design[4])
    expected = differences(likelihood, score, link, range(len(score)))
    assert_allclose(likelihood.evaluate(score, link).gradient, expected, rtol=1e-6, atol=1e-7)


def array_by_column_patterns(shape, results, risk, se, sp):
    """An array's log-likelihood, by tracking which columns hold a positive after each line."""
    n_lines, width = shape
    patterns = np.arange(2**width)
    bits = (patterns[:, None] >> np.arange(width)) & 1

    def evidence(result, truth):
        chance = np.where(truth, se, 1 - sp)
        return np.where(result, chance, 1 - chance)

    so_far = (patterns == 0).astype(float)
    for line, p in enumerate(risk.reshape(shape)):
        weight = np.where(bits, p, 1 - p).prod(axis=1) * evidence(results[line], patterns > 0)
        joined = (patterns[:, None] | patterns).ravel()
        so_far = np.bincount(joined, np.outer(so_far, weight).ravel())
    so_far *= evidence(results[n_lines : n_lines + width], bits).prod(axis=1)
    for result in results[n_lines + width :]:
        so_far *= evidence(result, patterns > 0)
    return np.log(so_far.sum())


@pytest.mark.parametrize(("shape", "master"), [((12, 8), True), ((12, 12), False), ((40, 3), True)])
def test_large_arrays_are_exact_in_any_order(shape, master):
    rng = np.random.default_rng(0)
    members, risk = array_members(*shape, master), rng.uniform(0.01, 0.1, np.prod(shape))
    results = draw_results(members, risk, 0.95, 0.98, rng)
    expected = array_by_column_patterns(shape, results, risk, 0.95, 0.98)
    for _ in range(5):
        moved, moved_results, rows, _ = shuffled(members, results, risk, rng)
        tests = build(moved, moved_results, 0.95, 0.98, risk)
        assert tests.exact
        assert_allclose(tests.log_likelihood(risk[rows]), expected, rtol=0, atol=EXACT)


@pytest.mark.parametrize("shape", [(12, 12), (8, 12), (14, 14)])
def test_ragged_and_retested_arrays_stay_exact(shape):
    rng = np.random.default_rng(1)
    n = shape[0] * shape[1]
    for _ in range(10):
        present = rng.random(n) < rng.choice([0.7, 0.95, 1.0])
        members = [[row for row in pool if present[row]] for pool in array_members(*shape, True)]
        members += [[row] for row in rng.choice(n, 9)] + members[:3]
        if shape == (8, 12):
            members += [members[line][:3] for line in rng.choice(20, 3)]
        members = [pool for pool in members if pool]
        moved, results, *_ = shuffled(members, np.ones(len(members)), np.ones(n), rng)
        assert build(moved, results, 0.9, 0.9, np.ones(n)).exact


def test_a_long_chain_of_overlapping_pools_does_not_underflow():
    n, p, se, sp = 3000, 0.01, 0.9, 0.99
    tests = pb.PooledTests(list(itertools.pairwise(range(n))), np.ones(n - 1), se, sp)
    prior = np.log([1 - p, p])
    forward = prior
    for _ in range(n - 1):
        forward = logsumexp(forward[:, None] + np.log([[1 - sp, se], [se, se]]), axis=0) + prior
    assert tests.exact
    assert_allclose(tests.log_likelihood(p), logsumexp(forward), rtol=1e-12)


@pytest.mark.parametrize("one_row", [True, False])
@pytest.mark.parametrize("risk", [0.2, 1e-4, 1e-12])
def test_pools_of_5000_keep_their_digits(one_row, risk):
    members, sizes = ([[0]], [5000]) if one_row else ([range(5000)], None)
    log_none = 5000 * np.log1p(-risk)
    negative = pb.PooledTests(members, [0], 1, 1, sizes=sizes)
    assert_allclose(negative.log_likelihood(risk), log_none, rtol=1e-12)
    assert not negative.posterior(risk).any()
    positive = pb.PooledTests(members, [1], 1, 1, sizes=sizes)
    some = -np.expm1(log_none)
    assert_allclose(positive.log_likelihood(risk), np.log(some), rtol=1e-12, atol=1e-12)
    assert_allclose(positive.posterior(risk), risk / some, rtol=EXACT)


def test_an_array_of_large_rows_does_not_underflow():
    tests = pb.PooledTests(array_members(2, 2), [1, 0, 1, 0], 1, 1, sizes=5000)
    assert_allclose(tests.log_likelihood(0.2), 3 * 5000 * np.log(0.8), rtol=1e-13)
    assert_allclose(tests.posterior(0.2), [0.2, 0, 0, 0], rtol=EXACT)


@pytest.mark.parametrize("members", [[[0, 1, 2, 3]], array_members(2, 2)])
def test_risks_of_zero_and_one(members):
    tests = pb.PooledTests(members, np.ones(len(members)), 0.9, 1)
    assert_allclose(tests.log_likelihood([1, 0, 0, 1]), len(members) * np.log(0.9))
    assert_allclose(tests.posterior([1, 0, 0, 1]), [1, 0, 0, 1])
    assert tests.log_likelihood(0) == -np.inf
    with pytest.raises(pb.InputError, match="impossible at these risks"):
        tests.posterior(0)


def test_a_saturated_cloglog_score_has_no_gradient():
    tests = pb.PooledTests(array_members(3, 3), np.ones(6), 0.9, 0.95)
    score = np.r_[60.0, np.full(8, -2.0)]
    assert tests.likelihood.evaluate(score, LINKS["cloglog"]).gradient[0] == 0


@pytest.fixture
def no_sweep(monkeypatch):
    monkeypatch.setattr(sweep, "MAX_BITS", 0)


@approximate
@pytest.mark.parametrize("accuracy", [0.9, 1.0])
def test_propagation_is_exact_without_loops(no_sweep, accuracy):
    rng = np.random.default_rng(2)
    members = [[0, 1, 2], [2, 3, 4], [4, 5], [2, 6, 7], [7], [4, 5]]
    for _ in range(20):
        risk = rng.uniform(0.05, 0.5, 8)
        design = members, draw_results(members, risk, accuracy, accuracy, rng), accuracy, accuracy
        tests = build(*design, risk)
        log_likelihood, posterior, pools = enumerate_statuses(*design, risk)
        assert not tests.exact
        found = tests.likelihood.evaluate(logit(risk), test_posterior=True)
        assert_allclose(found.log_likelihood, log_likelihood, atol=1e-9)
        assert_allclose(beliefs(tests, risk), posterior, atol=1e-9)
        assert_allclose(found.test_posterior, pools, atol=1e-9)


@approximate
@given(designs())
def test_the_sparse_sweep_is_exact_where_every_state_fits(design):
    with mock.patch.object(sweep, "MAX_BITS", 0):
        posterior = build(*design).posterior(design[4])
    assert_allclose(posterior, enumerate_statuses(*design)[1], atol=1e-6)


@given(designs())
def test_a_sweep_that_repeats_its_forward_pass_gives_the_same(design):
    with mock.patch.object(sweep, "MAX_HELD_STATES", 1):
        posterior = build(*design).posterior(design[4])
    assert_allclose(posterior, enumerate_statuses(*design)[1], atol=1e-9)


def test_a_repeated_row_counts_as_often_as_it_is_repeated():
    tests = pb.PooledTests(
        [[0], [1], [1], [2, 3]],
        [1, 0, 1, 1],
        0.9,
        0.95,
        n_rows=5,
        sizes=[5, 2, 1, 1, 1],
        repeats=[3, 40, 1, 1, 2],
    )
    score = np.linspace(-3, -1, 5)
    rows, written = tests.written_out()
    found, expected = tests.likelihood.evaluate(score), written.likelihood.evaluate(score[rows])
    assert written.n_tests == 3 + 80 + 1
    assert_allclose(found.log_likelihood, expected.log_likelihood)
    assert_allclose(found.gradient, np.bincount(rows, expected.gradient))


@pytest.fixture
def wide():
    rng = np.random.default_rng(4)
    members, risk = array_members(20, 20), rng.uniform(0.005, 0.03, 400)
    return members, draw_results(members, risk, 0.95, 0.98, rng), 0.95, 0.98, risk


def beliefs(tests, risk):
    return tests.likelihood.posterior(logit(risk), as_fitted=True)


def test_a_wide_array_says_that_it_is_approximate(wide):
    tests, risk = build(*wide), wide[4]
    assert not tests.exact
    for method in (tests.posterior, tests.log_likelihood):
        with pytest.warns(pb.ApproximationWarning):
            method(risk)
    expected = differences(tests.likelihood, logit(risk), LINKS["logit"], range(0, 400, 37))
    assert_allclose(tests.likelihood.evaluate(logit(risk)).gradient[::37], expected, atol=1e-7)


@approximate
def test_propagation_finds_the_textbook_fixed_point(wide):
    _, results, se, sp, risk = wide
    if_none = np.where(results, 1 - sp, sp).reshape(2, 20, 1)
    if_some = np.where(results, se, 1 - se).reshape(2, 20, 1)
    odds = (risk / (1 - risk)).reshape(20, 20)

    def messages(axis, cavity_odds):
        others_clear = np.prod(1 / (1 + cavity_odds), axis=1, keepdims=True) * (1 + cavity_odds)
        return if_some[axis] / (if_none[axis] * others_clear + if_some[axis] * (1 - others_clear))

    from_columns = np.ones((20, 20))
    for _ in range(500):
        from_rows = messages(0, odds * from_columns)
        from_columns = messages(1, (odds * from_rows).T).T
    belief = (odds * from_rows * from_columns).ravel()
    assert_allclose(beliefs(build(*wide), risk), belief / (1 + belief), atol=1e-9)


@approximate
def test_propagation_ignores_order(wide):
    members, results, se, sp, risk = wide
    moved, moved_results, rows, _ = shuffled(members, results, risk, np.random.default_rng(5))
    posterior = beliefs(build(moved, moved_results, se, sp, risk), risk[rows])
    assert_allclose(posterior, beliefs(build(*wide), risk)[rows], atol=EXACT)


@approximate
def test_propagation_fails_loudly(wide, monkeypatch):
    monkeypatch.setattr(propagation, "SCHEDULE", ((0.25, 2),))
    with pytest.raises(pb.ConvergenceError, match="400 rows"):
        build(*wide).log_likelihood(wide[4])


@given(designs())
def test_surrogate_touches_the_likelihood(design):
    likelihood, score = build(*design).likelihood, logit(design[4])
    exact, near = likelihood.evaluate(score), likelihood.surrogate(score).evaluate(score)
    assert_allclose(near.by_subgroup, exact.by_subgroup, atol=1e-9)
    assert_allclose(near.gradient, exact.gradient, atol=1e-9)


def test_individual_perfect_tests_are_logistic_loss_at_any_score():
    score = np.r_[np.linspace(-800, 800, 1601), np.linspace(-3, 3, 1001)]
    label = np.arange(len(score)) % 2
    each = np.arange(len(score))
    found = pb.PooledTests.from_pairs(each, each, label, 1, 1).likelihood.evaluate(score)
    sign = 2 * label - 1
    assert_allclose(found.by_subgroup, -np.logaddexp(0, -sign * score), rtol=1e-14, atol=1e-15)
    assert_allclose(found.gradient, sign * expit(-sign * score), rtol=1e-12, atol=1e-300)
