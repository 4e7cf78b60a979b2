"""Groups that cannot measure their own clustering."""

import numpy as np
import pytest
from glm_help import pools, refusal
from scipy import optimize, stats

import poolboost as pb

TUBES, SIZE = 20, 25


def traps(deviation, donors=40):
    """An area with four traps per donor, then one with a trap, and one without positives."""
    rng = np.random.default_rng(0)
    hazard = 0.01 * np.exp(deviation * rng.normal(size=4 * donors).repeat(TUBES))
    results = [*(rng.random(len(hazard)) < -np.expm1(-SIZE * hazard)), *[1] * 5, *[0] * 35]
    trap = np.arange(len(results)) // TUBES
    area = np.append(trap[: len(hazard)] // 4, trap[len(hazard) :])
    return pools([SIZE] * len(results), results, clusters=trap), area


def test_a_group_in_one_cluster_is_as_uncertain_as_the_other_groups_clusters_are_varied():
    tests, area = traps(1.0)
    lone, negative = (row for _, row in pb.prevalence(tests, area).tail(2).iterrows())
    assert lone["method"].endswith("clustering borrowed from other groups")
    effects = np.exp(stats.norm.ppf((np.arange(2000) + 0.5) / 2000) - 0.5)

    def limit(count, chance):
        """The mean hazard at which a trap has at most this many positives with this chance."""

        def excess(hazard):
            return (
                stats.binom.cdf(count, TUBES, -np.expm1(-SIZE * hazard * effects)).mean() - chance
            )

        return -np.expm1(-optimize.brentq(excess, 1e-6, 10))

    expected = [limit(4, 0.975), limit(5, 0.025), limit(0, 0.025)]
    np.testing.assert_allclose(
        [lone["lower"], lone["upper"], negative["upper"]], expected, rtol=0.3
    )


def test_clusters_that_do_not_differ_widen_little():
    tests, area = traps(0.0)
    borrowed = pb.prevalence(tests, area)["upper"].tail(2)
    independent = pb.prevalence(tests.with_clusters(None), area)["upper"].tail(2)
    assert (independent < borrowed).all()
    assert (borrowed < 1.15 * independent).all()


def test_without_any_positive_more_clusters_give_a_lower_limit():
    def found(count):
        return pb.prevalence(pools([50] * 120, [0] * 120, clusters=np.arange(120) % count)).iloc[0]

    independent = 1 - 0.025 ** (1 / 6000)
    assert independent < found(60)["upper"] < 1.5 * independent < found(3)["upper"]
    assert found(3)["method"].endswith("clustering assumed")


def test_where_no_group_has_two_clusters_there_is_no_interval(cases):
    options = ["--size", "count", "--result", "virus", "--se", "1", "--sp", "1", "--by", "area"]
    message = refusal("prevalence", cases / "one_trap_an_area.csv", *options, "--cluster", "trap")
    assert "single cluster" in message
    with pytest.raises(pb.InputError, match="single cluster"):
        pb.prevalence(pools([5] * 4, [0, 1, 0, 0], clusters=["a"] * 4))
