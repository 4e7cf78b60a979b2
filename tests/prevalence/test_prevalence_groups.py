"""Groups, clusters, estimated accuracy and coverage, in Python and on the command line."""

import numpy as np
import pandas as pd
import pytest
from glm_help import CHI_SQUARE, maximise, pools, rebuilt, refusal, run, run_json, screened
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import poolboost as pb

NUMBERS = ["estimate", "lower", "upper"]
TRAPS = ["--size", "count", "--result", "virus", "--se", "1", "--sp", "1"]


def numbers(tests, by=None, **options):
    return pb.prevalence(tests, by, **options)[NUMBERS].to_numpy()


@pytest.mark.parametrize("protocol", ["master:4", "dorfman:4", "array:4x4"])
def test_groups_that_share_no_pool_are_estimated_alone(protocol):
    tests = screened(protocol)[1]
    labels = np.array(["b", "a", None])[tests.subgroups % 3]
    table = pb.prevalence(tests, labels)
    assert table["group"].fillna("blank").tolist() == ["a", "b", "blank"]
    for row, part in enumerate((1, 0, 2)):
        alone = pb.prevalence(tests[tests.subgroups % 3 == part]).iloc[0]
        assert table.iloc[row, 1:].tolist() == pytest.approx(alone.tolist())


@pytest.mark.parametrize("protocol", ["master:3", "dorfman:4"])
def test_groups_that_share_pools_are_fitted_jointly(protocol):
    X, tests = screened(protocol, count=900)
    table, codes = pb.prevalence(tests, X["site"]), pd.Categorical(X["site"]).codes

    def log_likelihood(scores):
        return tests.log_likelihood(special.expit(scores)[codes])

    top, expected = maximise(log_likelihood, [-2, -2, -2])
    assert list(table["estimate"]) == pytest.approx(special.expit(expected), abs=1e-6)
    assert table["method"].str.startswith("joint MLE").all()
    assert list(table["specimens"]) == list(np.bincount(codes))
    for limit in special.logit(table.loc[1, ["lower", "upper"]].astype(float)):
        held = maximise(lambda at, v=limit: log_likelihood(np.insert(at, 1, v)), [-2, -2])[0]
        assert 2 * (top - held) == pytest.approx(CHI_SQUARE, abs=1e-4)


def test_many_groups_tied_by_a_negative_pool_get_their_separate_answers():
    # Under a perfect assay a negative pool clears each member, so it could be cut without harm.
    rng = np.random.default_rng(0)
    groups, results = np.tile(np.arange(14), 9), np.r_[np.zeros(14), rng.random(112) < 0.25]
    members = [range(14), *([row] for row in range(14, 126))]
    tied = pb.PooledTests(members, results[13:], 1, 1, sizes=[5] * 126)
    apart = pools([5] * 126, results)
    assert (numbers(apart, groups)[:, 0] == 0).any()
    np.testing.assert_allclose(numbers(tied, groups), numbers(apart, groups), atol=1e-6)


def test_groups_that_are_always_mixed_alike_have_no_estimate():
    tests = pb.PooledTests(np.arange(60).reshape(30, 2), np.arange(30) < 9, 1, 1)
    with pytest.warns(pb.DataWarning, match="do not tell 2 groups"):
        found = numbers(tests, ["a", "b"] * 30)
    upper = numbers(pools([1] * 30, np.arange(30) < 9))[0, 2]
    np.testing.assert_allclose(found, [[np.nan, 0, upper]] * 2, atol=1e-6)


def test_estimated_accuracy_is_that_of_a_regression_without_covariates():
    tests = rebuilt(screened("dorfman:4+confirm:1", 2000, se=0.9)[1], sensitivity="estimate")
    row, model = pb.prevalence(tests).iloc[0], pb.PoolGLM(interval="profile").fit(None, tests)
    expected = special.expit(model.summary_frame()[NUMBERS].iloc[0])
    assert list(row[NUMBERS]) == pytest.approx(list(expected))
    names = ["sensitivity", "sensitivity_lower", "sensitivity_upper"]
    assert list(row[names]) == pytest.approx(list(model.accuracy_.iloc[0]))


def test_with_equal_clusters_the_wald_interval_is_the_t_interval_of_their_means():
    positives = np.array([1, 9, 4, 12, 2, 7, 3, 10])
    results = (np.arange(20) < positives[:, None]).ravel()
    tests = pools([1] * 160, results, clusters=np.arange(8).repeat(20))
    expected = stats.ttest_1samp(positives / 20, 0).confidence_interval()
    # The identity is exact on the logit scale. Prevalence works with the log-hazard, on which a
    # cluster's leverage depends slightly on its results.
    margin = np.diff(pb.PoolGLM().fit(None, tests).conf_int()).item() * 0.3 * 0.7
    assert margin == pytest.approx(expected.high - expected.low, rel=1e-6)
    assert numbers(tests, interval="wald")[0, 1:] == pytest.approx(list(expected), abs=1e-3)
    assert pb.prevalence(tests)["method"][0].endswith("cluster-robust")


@pytest.mark.parametrize("by", [None, "site"])
@pytest.mark.filterwarnings("ignore:Some clusters have a higher risk")
def test_copies_within_clusters_do_not_narrow_the_interval(by):
    X, tests = screened(count=1200)
    rows, copied = tests.resample(np.arange(tests.n_subgroups).repeat(4))
    once, fourfold = numbers(tests, by and X[by]), numbers(copied, by and X[by].iloc[rows])
    np.testing.assert_allclose(np.diff(fourfold), np.diff(once), rtol=0.15)


def test_the_exact_limit_closes_the_gap_in_coverage_where_no_pool_is_positive():
    counts, chances = np.arange(21), np.linspace(0.005, 0.2, 400)
    risks = 1 - (1 - chances) ** (1 / 25)
    worst = {}
    for interval in (None, "lr"):
        found = np.vstack(
            [numbers(pools([25] * 20, counts[:20] < k), interval=interval) for k in counts]
        )
        covers = (found[:, [1]] <= risks) & (risks <= found[:, [2]])
        worst[interval] = (stats.binom.pmf(counts[:, None], 20, chances) * covers).sum(axis=0).min()
    assert worst["lr"] < 0.85
    assert worst[None] > 0.92


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(st.sampled_from([1, 2, 10, 50, 1000]), st.booleans()), min_size=1, max_size=9
    ),
    st.sampled_from([(1, 1), (0.9, 1), (0.8, 0.9)]),
    st.sampled_from([None, "lr", "score", "skew-score", "wald"]),
)
def test_the_estimate_is_the_highest_point_and_lies_in_its_interval(rows, accuracy, interval):
    (sizes, results), (se, sp) = np.transpose(rows), accuracy
    estimate, lower, upper = numbers(pools(sizes, results, se, sp), interval=interval)[0]
    none = (1 - np.append(estimate, np.geomspace(1e-7, 1, 500)))[:, None] ** sizes
    positive = se * (1 - none) + (1 - sp) * none
    likelihood = np.where(results, positive, (1 - se) * (1 - none) + sp * none).prod(axis=1)
    assert likelihood[0] >= likelihood.max() * (1 - 1e-8)
    assert 0 <= lower <= estimate <= upper <= 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": "firth"}, "more than one test"),
        ({"interval": "score"}, "more than one test"),
        ({"interval": "exact"}, "Choose from"),
        ({"by": "site"}, "values themselves"),
        ({"by": np.arange(5)}, "for each row"),
        ({"per": 0}, "per is 0"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(pb.InputError, match=message):
        pb.prevalence(screened()[1], **options)


@pytest.fixture
def traps(tmp_path):
    rows = ["2024-07-01,north,50,0"] * 10 + ["2024-07-08,=south,10,1"] * 3
    (tmp_path / "traps.csv").write_text("\n".join(["date,site,count,virus", *rows]))
    return ["prevalence", tmp_path / "traps.csv", *TRAPS]


def test_json_is_a_list_of_rows(traps):
    north, south = run_json(*traps, "--by", "week(date),site", "--per", "1000")
    assert (north["week(date)"], north["site"], north["method"]) == (
        27,
        "north",
        "MLE, exact limit",
    )
    assert [north[key] for key in NUMBERS] == pytest.approx([0, 0, 7.351], abs=5e-4)
    assert (south["estimate"], south["specimens"]) == (1000, 30)
    north, south = run_json(*traps, "--by", "date", "--interval", "lr")
    assert (north["upper"], south["lower"]) == pytest.approx((0.003834, 0.07216), rel=2e-4)


def test_the_table_names_its_method_and_its_file_keeps_labels_as_text(traps, tmp_path):
    options = ["--estimator", "firth", "--interval", "score", "--per", "1000", "--level", "0.9"]
    result = run(*traps, "--by", "site", *options, "--out", tmp_path / "rates.csv")
    assert "Positives per 1,000 specimens, with 90% intervals" in result.stdout
    assert result.stdout.count("Firth, score interval") == 2
    assert list(pd.read_csv(tmp_path / "rates.csv")["site"]) == ["'=south", "north"]


def test_the_data_are_never_overwritten(traps):
    before = traps[1].read_text()
    assert "traps.csv" in refusal(*traps, "--out", traps[1])
    assert traps[1].read_text() == before


def test_chicago_through_the_command(shared):
    command = ["prevalence", shared / "data" / "chicago_west_nile.csv", "--size", "NumMosquitos"]
    [row] = run_json(*command, "--result", "WnvPresent", "--se", "1", "--sp", "1")
    assert [row[key] for key in NUMBERS] == pytest.approx([0.004309, 0.00396, 0.004679], abs=5e-7)


def test_a_printed_table_shows_its_estimates():
    tests = pb.PooledTests([[0], [1], [2], [3]], [1, 0, 0, 0], 1, 1)
    with pd.option_context("display.max_columns", 4):
        assert "0.25" in str(pb.prevalence(tests))


def test_spellings_of_one_label_are_one_group():
    labels = ["Cx. pipiens", "Cx pipiens", "cx. pipiens ", "Cx. pipiens", "NA", None]
    table = pb.prevalence(pools([10] * 6, [1, 0, 0, 0, 1, 0]), labels)
    assert table["group"].fillna("").tolist() == ["Cx. pipiens", ""]
    assert table["tests"].tolist() == [4, 2]


def test_labels_in_another_order_are_aligned():
    frame = pd.DataFrame({"site": list("bbbaaa"), "result": [1, 1, 0, 0, 0, 0]})
    X, tests = pb.read(frame, ["site"], result="result", sensitivity=1, specificity=1)
    assert pb.prevalence(tests, X["site"].sort_values())["positive_tests"].tolist() == [0, 2]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"estimator": "firth", "interval": "skew-score"},
        {"estimator": "mir"},
        {"covariates": np.arange(12.0) // 2 % 3},
    ],
)
@pytest.mark.parametrize("clusters", [None, np.arange(12) // 2])
def test_a_row_that_stands_for_many_pools_equals_those_pools(options, clusters):
    repeats, groups = np.array([3, 20, 5, 9, 1, 30, 4, 11, 2, 25, 6, 12]), np.arange(12) // 6
    tests = pools(np.repeat([5, 10, 25] * 2, 2), [1, 0] * 6, repeats=repeats, clusters=clusters)
    rows, written = tests.written_out()
    expanded = {key: each[rows] if key == "covariates" else each for key, each in options.items()}
    pd.testing.assert_frame_equal(
        pb.prevalence(tests, groups, **options),
        pb.prevalence(written, groups[rows], **expanded),
        rtol=1e-5,
    )


def test_a_billion_pools_in_two_rows():
    found = pb.prevalence(pools([10, 10], [1, 0], repeats=[10**8, 9 * 10**8])).iloc[0]
    assert (found["tests"], found["estimate"]) == (10**9, pytest.approx(1 - 0.9**0.1))
