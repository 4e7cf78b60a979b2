from functools import partial

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import expit, xlogy

import poolboost as pb
from poolboost.study import surveys
from poolboost.study.accuracy import Assay

PERFECT = {"sensitivity": 1, "specificity": 1}
plan = partial(pb.plan, **PERFECT)
below_one_percent = partial(plan, 0.005, goal="threshold", threshold=0.01, sizes=[25])


def site_risks(mean, icc):
    """The risks of 4,000 equally likely sites, with normal log-odds."""
    z = stats.norm.ppf((np.arange(4000) + 0.5) / 4000)

    def misfit(guess):
        risk = expit(guess[0] + guess[1] * z)
        return risk.mean() / mean - 1, risk.var() / (mean * (1 - mean) * icc) - 1

    intercept, sd = optimize.fsolve(misfit, [np.log(mean), 1])
    return expit(intercept + sd * z)


def tubes(positive, pools, size, sensitivity=1, **more):
    results = np.arange(pools) < positive
    members = np.arange(pools)[:, None]
    return pb.PooledTests(members, results, sensitivity, 1, sizes=[size] * pools, **more)


def test_detection():
    needed = plan(0.001, goal="detect", sizes=[50]).needed
    assert (needed["pools"], needed["specimens"], needed["false_alarm"]) == (60, 3000, 0)
    assay = {"sensitivity": 0.9, "specificity": 0.999, "dilution": 0.05}
    needed = pb.plan(0.001, goal="detect", protocols="master:32", confidence=0.99, **assay).needed
    found = 0.9 * 0.95**5 * (1 - 0.999**32)
    assert needed["pools"] == np.ceil(np.log(0.01) / np.log(1 - found))
    assert needed["false_alarm"] == pytest.approx(1 - 0.999 ** needed["pools"])


def test_detection_among_sites():
    needed = plan(0.002, goal="detect", sizes=[25], icc=0.01, pools_per_site=4).needed
    nothing = np.mean((1 - site_risks(0.002, 0.01)) ** 100)
    assert needed["sites"] == np.ceil(np.log(0.05) / np.log(nothing))


def test_the_pool_size_follows_the_prices():
    assert plan(0.001, goal="detect").needed["pool_size"] == 100
    needed = plan(0.02, goal="precision", margin=0.002, specimen_cost=3, test_cost=20).needed
    size = np.arange(1, 101)
    thompson = (1 - 0.98**size) / (size**2 * 0.98 ** (size - 2))
    assert needed["pool_size"] == size[np.argmin(thompson * (3 * size + 20))]
    assert needed["cost"] == 3 * needed["specimens"] + 20 * needed["pools"]


def mean_half_width(prevalence, pools, size):
    """Of the likelihood-ratio interval for a perfect assay, written out."""
    chance, total = 1 - (1 - prevalence) ** size, 0
    for count in range(pools):
        if (weight := stats.binom.pmf(count, pools, chance)) < 1e-7:
            continue

        def deviance(share, count=count):
            observed = np.array([count, pools - count])
            return 2 * xlogy(observed, observed / pools / [share, 1 - share]).sum() - 3.841459

        ends = [0, 1 - 0.025 ** (1 / pools)]
        if count:
            ends = [optimize.brentq(deviance, count / pools, end) for end in (1e-12, 1 - 1e-12)]
        total += weight * np.diff(1 - (1 - np.array(ends)) ** (1 / size))[0] / 2
    return total


def test_precision_follows_the_analysis_where_the_formula_falls_short():
    usual = plan(0.02, goal="precision", margin=0.01, sizes=[10]).needed
    assert (usual["formula_pools"], usual["pools"]) == (83, 83)
    assert usual["half_width"] == pytest.approx(mean_half_width(0.02, 83, 10), rel=2e-3)
    rough = plan(0.01, goal="precision", margin=0.02, sizes=[10]).needed
    assert rough["pools"] > rough["formula_pools"]
    widths = [mean_half_width(0.01, pools, 10) for pools in (rough["pools"], rough["pools"] - 1)]
    assert widths[0] <= 0.02 < widths[1]


def test_elimination_needs_only_negative_pools():
    needed = plan(0, goal="threshold", threshold=0.0004608, sizes=[100]).needed
    assert (needed["pools"], needed["power"]) == (65, 1)


def test_a_threshold_without_site_effects():
    needed = below_one_percent(icc=0, pools_per_site=4).needed
    assert needed["sites"] == pytest.approx(19, rel=0.15)  # PoolPoweR
    pools = needed["pools"]
    upper = [pb.prevalence(tubes(x, pools, 25), one_sided=True)["upper"][0] for x in range(9, 16)]
    most = 8 + np.sum(np.array(upper) < 0.01)
    assert needed["power"] == pytest.approx(stats.binom.cdf(most, pools, 1 - 0.995**25), abs=1e-5)
    assert needed["power"] >= 0.8


def test_a_threshold_passes_over_sizes_at_which_the_limit_is_too_sure():
    perfect = {"sensitivity": 1, "specificity": 1}
    needed = pb.plan(0.001, goal="threshold", threshold=0.01, sizes=[25], **perfect).needed
    # With 16 pools one positive still clears the threshold, which at 1% happens one time in ten.
    chances = stats.binom.cdf(1, [16, needed["pools"]], 1 - 0.99**25)
    assert chances[0] > 0.099
    assert needed["false_claim"] == pytest.approx(chances[1])
    assert needed["false_claim"] < 0.0625


def test_a_threshold_among_sites():
    found = below_one_percent(icc=0.01, pools_per_site=4)
    needed = found.needed
    assert needed["sites"] == pytest.approx(40, rel=0.15)  # PoolPoweR
    rng = np.random.default_rng(0)
    for prevalence, name in [(0.005, "power"), (0.01, "false_claim")]:
        risk = rng.choice(site_risks(prevalence, 0.01), (20_000, needed["sites"]))
        positive = rng.binomial(4, 1 - (1 - risk) ** 25).sum(axis=1)
        assert np.mean(positive <= needed["cut_off"]) == pytest.approx(needed[name], abs=0.01)
    assert needed["power"] >= 0.8
    assert needed["false_claim"] <= 0.05
    assert "95% confidence" not in str(found)  # No limit that ignores the sites has that level.


def test_surveys_of_sites_get_the_intervals_of_a_fit_with_site_effects(monkeypatch):
    monkeypatch.setattr(surveys, "SIMULATED_SURVEYS", 1)
    survey = surveys.Survey(Assay("master:10", 0.9, 1), 0.03, 0.02, 4, seed=0)
    _, lower, upper = survey.intervals(0.03, 60, 0.95)
    positive = 0.9 * (1 - (1 - site_risks(0.03, 0.02)) ** 10)
    chances = stats.binom.pmf(np.arange(5)[:, None], 4, positive).mean(axis=1)
    sites_with = np.random.default_rng(0).multinomial(60, chances)
    results = (np.arange(4) < np.arange(5).repeat(sites_with)[:, None]).ravel()
    tests = pb.PooledTests(np.arange(240)[:, None], results, 0.9, 1, sizes=[10] * 240)
    fitted = pb.prevalence(tests, random="site", data={"site": np.arange(60).repeat(4)})
    assert [*lower, *upper] == pytest.approx(fitted.loc[0, ["lower", "upper"]].tolist(), rel=0.01)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"goal": "precision"}, "Give `margin=`"),
        ({"goal": "threshold", "threshold": 0.02}, "must differ"),
        ({"goal": "detect", "people": 100}, "`people=` does not apply"),
        ({"goal": "diagnose", "people": 100, "icc": 0.1}, "`icc=` does not apply"),
        ({"goal": "detect", "groupings": "nonsense"}, "alike, random or different"),
        ({"goal": "detect", "groupings": "alike"}, "`groupings=` does not apply"),
        ({"goal": "detect", "min_efficiency": 0.5}, "`min_efficiency=` does not apply"),
        ({"goal": "detect", "simulated": 2000}, "`simulated=` does not apply"),
        ({"goal": "detect", "icc": 0.01}, "together"),
        ({"goal": "detect", "protocols": "dorfman:5"}, "has retests"),
        ({"goal": "detect", "confidence": 95}, "95% is 0.95"),
        ({"goal": "precision", "margin": 1e-6}, "No practical number"),
    ],
)
def test_bad_surveys_are_named(settings, message):
    with pytest.raises(pb.InputError, match=message):
        plan(0.02, **settings)
