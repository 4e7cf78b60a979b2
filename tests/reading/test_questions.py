"""Each question fires on its case, its answer gives the right value, and clean files pass."""

import numpy as np
import pandas as pd
import pytest
from reading_help import design, load, prevalence_of, question_about

import poolboost as pb
from poolboost.errors import InputError
from poolboost.reading.layout import Layout
from poolboost.reading.reader import read_covariates, read_datasets
from poolboost.study.simulation import screen

PERFECT = {"sensitivity": 1, "specificity": 1}
IMPERFECT = {"sensitivity": 0.95, "specificity": 0.99}
POOLS = {"pools": [("pool", "pool_result")]}
CASES = {
    "summary_rows": ("summary-rows", {"size": "PoolSize", "result": "PosPools"}, 0.0014285),
    "monthly_totals": (
        "summary-rows",
        {"size": "num_mosquitoes", "result": "num_pools_positive"},
        0.005575,
    ),
    "row_for_each_virus": ("several-pathogens", {"size": "count", "result": "status"}, 0.0091163),
    "two_virus_columns": (
        "unrelated-results",
        {"size": "count", "result": ["WNV", "SLEV"], **IMPERFECT},
        0.0108,
    ),
    "replicate_rows": (
        "repeated-tubes",
        {"pools": [("tube", "status")], "size": "count"},
        0.0091163,
    ),
    "pool_size_column": ("pool-size", {**POOLS, "result": "own", "size": "pool_size"}, 0.083333),
    "placeholder_key": ("placeholder-key", POOLS | IMPERFECT, 0.015),
    "pool_numbers_restart": ("pool-numbers-restart", POOLS | IMPERFECT, 0),
    "site_numbers_restart": (
        "site-numbers-restart",
        {"size": "count", "result": "result", "cluster": "site"},
        0.027017,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_first_answer_gives_the_right_prevalence(cases, case):
    name, settings, expected = CASES[case]
    path, layout = cases / f"{case}.csv", Layout().with_settings(**PERFECT | settings)
    with pytest.raises(pb.Question) as asked:
        read_datasets(path, layout)
    question = asked.value
    assert question.name == name
    assert question.columns
    assert "--" not in str(question)
    found = read_datasets(path, layout.with_settings(**question.answers[0].settings))
    tests = next(each.tests for each in found if each.pathogen in (None, "WNV"))
    digits = len(str(expected).partition(".")[2])
    assert prevalence_of(tests) == pytest.approx(expected, abs=0.6 * 10.0 ** -max(digits, 3))
    assert tests.n_groups == {"pool_numbers_restart": 80, "site_numbers_restart": 16}.get(
        case, tests.n_subgroups
    )
    assert question.answers[-1].settings == {"accept": name}
    assert read_datasets(path, layout.with_settings(accept=[name, "repeated-tubes"]))


def test_accepting_several_pathogens_is_not_asked_again_in_other_words(cases):
    path = cases / "row_for_each_virus.csv"
    assert load(path, size="count", result="status", accept="several-pathogens").tests.n_tests == 36


def test_an_unknown_question_cannot_be_accepted(save):
    with pytest.raises(InputError, match="Did you mean 'summary-rows'"):
        load(save("r / 1"), result="r", accept="summary_row")


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("m,n,x / 50,4,1 / 20,3,0", {"size": "m", "result": "x"}),
        ("size,No. of pools,pos / 50,4,3 / 20,3,0", {"size": "size", "result": "pos"}),
        ("size,tested,n_pos / 50,4,1 / 20,3,0", {"size": "size", "result": "n_pos"}),
    ],
)
def test_summaries_under_other_headers(save, text, settings):
    question = question_about(save(text), **settings)
    assert load(save(text), **settings | question.answers[0].settings).tests.repeats.sum() == 7


TUBES = "{0},n,{1},r" + "".join(
    f" / {tube},{size},{level},0" for tube, size in enumerate([50, 42, 8]) for level in "ab"
)


@pytest.mark.parametrize("headers", [("vial", "what"), ("code", "Target"), ("Sample ID", "rep")])
def test_repeated_tubes_under_other_headers(save, headers):
    path, settings = save(TUBES.format(*headers)), {"size": "n", "result": "r"}
    question = question_about(path, **settings)
    assert (question.name, question.rows) == ("repeated-tubes", [2, 3, 4, 5, 6, 7])
    assert load(path, **settings | question.answers[-2].settings).tests.sizes.sum() == 100


def test_a_trap_visited_twice_is_no_repeated_tube(save):
    assert load(save(TUBES.format("trap", "visit")), size="n", result="r").tests.n_tests == 6


@pytest.mark.parametrize("key", ["0", "999", "Single", "not pooled", "x"])
def test_placeholders(save, key):
    path = save("pool,pr / 1,0 / 1,0 / 2,1 / 2,1" + f" / {key},0" * 4 + f" / {key},1")
    answer = question_about(path, pools=["pool pr"]).answers[0]
    assert design(load(path, pools=["pool pr"], **answer.settings)) == "01- 23+ 4- 5- 6- 7- 8+"


def test_pool_numbers_that_restart_with_uneven_pools_and_some_positives():
    rng = np.random.default_rng(0)
    pools = pd.DataFrame(
        [(plate, pool) for plate in "ABC" for pool in range(1, 7)], columns=["Platte", "pool"]
    ).assign(pr=rng.random(18) < 0.2)
    frame = pools.loc[pools.index.repeat(rng.integers(2, 7, 18))]
    answer = question_about(frame, pools=["pool pr"]).answers[0]
    assert answer.settings == {"pools": [(("Platte", "pool"), "pr")]}
    unlabelled = question_about(frame[["pool", "pr"]].assign(pr=0), pools=["pool pr"])
    assert unlabelled.name == "pool-numbers-restart"


def test_missing_codes(cases):
    settings = {"pools": ["pool pool_result"], "result": "result"}
    question = question_about(cases / "age_minus_999.csv", ["age"], **settings)
    assert (question.name, question.columns) == ("missing-code", ["age"])
    ages = load(cases / "age_minus_999.csv", ["age"], **settings, **question.answers[0].settings).X
    written = pd.read_csv(cases / "age_minus_999.csv")["age"]
    np.testing.assert_array_equal(ages["age"], written.where(written > 0))
    assert question.rows == ages.index[ages["age"].isna()].tolist()


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([20, 31, 64, 9999], ["9999"]),
        ([0, 5e4, 9e4, -999], ["-999"]),
        ([0, 1, 77, 99], ["99", "77"]),
        ([1, 2, 3, 77, 99], []),
        ([36.5, 38, -99.9], ["-99.9"]),
        ([20, 70, 99], []),
        ([-1, 0, 1], []),
        ([-9, -3, 12], []),
        ([-99, -98.2, -97.4], []),
        ([10, 999, 5000], []),
    ],
)
def test_which_numbers_look_like_codes(values, codes):
    frame = pd.DataFrame({"x": values})
    if codes:
        with pytest.raises(pb.Question) as asked:
            read_covariates(frame, ["x"])
        assert asked.value.answers[0].settings == {"blank": codes}
    layout = Layout().with_settings(blank=codes)
    assert read_covariates(frame, ["x"], layout).X["x"].isna().sum() == len(codes)


def test_a_blank_of_99_leaves_pool_99_whole(save):
    path = save("pool,pr,age / 98,0,30 / 98,0,99 / 99,1,20 / 99,1,25")
    for blank in (99, "age=99", {"age": 99}):
        dataset = load(path, ["age"], pools=["pool pr"], blank=blank)
        assert (design(dataset), dataset.X["age"].count()) == ("01- 23+", 3)


def test_blanks_in_a_column_of_positives_can_be_called_negative(save):
    path = save("n,r / 50,POS" + " / 50," * 10)
    answer = question_about(path, size="n", result="r").answers[0]
    assert load(path, size="n", result="r", **answer.settings).tests.n_tests == 11


PROTOCOLS = ["individual", "master:5", "dorfman:4", "halving:8", "hierarchy:9,3,1", "array:4x4"]


@pytest.mark.parametrize("protocol", [*PROTOCOLS, "array:3x5+master", "dorfman:50"])
@pytest.mark.parametrize(("n", "risk"), [(7, 0.3), (48, 0), (103, 0.05), (64, 0.95), (3000, 0.02)])
def test_no_question_on_a_simulated_screening(protocol, n, risk):
    rng = np.random.default_rng(n)
    done = screen(np.full(n, risk), protocol, sensitivity=0.9, specificity=0.97, random_state=n)
    sheet = done.table().assign(
        age=rng.integers(15, 100, n),
        date=pd.Timestamp("2024-05-01") + pd.to_timedelta(np.arange(n) // 30, "D"),
        site=rng.integers(1, 4, n),
        specimen=rng.choice(["swab", "urine"], n),
    )
    keys = [name.removesuffix("_result") for name in sheet if name.endswith("_result")]
    layout = {"pools": [f"{key} {key}_result" for key in keys], "specificity": 0.97}
    layout["result"] = ["result"] * ("result" in sheet)
    for frame in (sheet, sheet.sample(frac=1, random_state=0), sheet.sort_values("site")):
        assert load(frame, ["age", "site"], **layout).tests.n_tests == done.tests.n_tests


def test_no_question_on_a_confirmation_that_mostly_finds_false_positives():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((5000, 2)) < 0.02, columns=["first", "second"])
    assert load(frame, result=["first", "second"], specificity=0.98).tests.n_tests == 10_000


FIELD = {
    "chicago_west_nile": {"size": "NumMosquitos", "result": "WnvPresent", "cluster": "Trap"},
    "chlamydia_lookalike": {"pools": ["Pool.ID Pool.C.Result"], "result": "Ind.C.Result"},
    "kenya_hiv": {"pools": ["gnum groupres"]},
    "kemri_sars_cov_2": {"pools": ["poolnumber pool_ct"], "result": "expand_ct", "ct_below": 45},
    "nhanes_hepatitis_b": {"result": "hbv_core"},
}


@pytest.mark.parametrize("name", FIELD)
def test_no_question_on_the_field_data(shared, name):
    path = shared / "data" / f"{name}.csv"
    frame = pd.read_csv(path)
    numbers = [column for column in frame.select_dtypes("number") if column not in str(FIELD[name])]
    for covariates in ([], numbers):
        assert len(load(path, covariates, **FIELD[name]).X) == len(frame)


def test_a_blank_of_zero_holds_for_results_only_where_their_column_is_named(save):
    path = save("r,age / pos,0 / neg,30 / 0,40")
    assert design(load(path, result="r", blank="r=0")) == "0+ 1-"
    assert design(load(path, ["age"], result="r", blank=0)) == "0+ 1- 2-"


def two_seasons(seed):
    """A row per tube, in date order. Large catches fill several tubes of 50, which look alike."""
    rng = np.random.default_rng(seed)
    weeks = pd.to_datetime(["2023-06-05", "2024-06-03"]).repeat(15)
    weeks += pd.to_timedelta(np.tile(7 * np.arange(15), 2), "D")
    tubes = pd.DataFrame({"day": weeks.repeat(20), "trap": np.tile(np.arange(10).repeat(2), 30)})
    count = np.minimum(rng.geometric(0.03, len(tubes)), 50)
    return tubes.assign(count=count, virus=1 * (rng.random(len(tubes)) < 0.004 * count))


BY_TUBE = {"size": "count", "result": "virus", **PERFECT}


def asked_of(tubes):
    with pytest.raises(pb.Question) as asked:
        pb.read(tubes, "day", **BY_TUBE)
    return asked.value


@pytest.mark.parametrize("seed", range(5))
def test_a_week_pasted_twice_is_asked_about_and_alike_tubes_are_not(seed):
    tubes = two_seasons(seed)
    for legitimate in (tubes, tubes.assign(count=np.resize([5, 10, 20, 25, 40, 50], len(tubes)))):
        assert pb.read(legitimate, "day", **BY_TUBE)[1].n_tests == len(tubes)
    pasted = pd.concat([tubes, tubes[-20:]], ignore_index=True)
    question = asked_of(pasted)
    assert question.name == "pasted-twice"
    assert set(question.rows) <= set(range(600, 620))
    assert len(question.rows) >= 15
    assert pb.read(pasted, "day", **BY_TUBE, accept="pasted-twice")[1].n_tests == 620


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("row", "year"), [(599, 2142), (450, 2025), (450, 2023), (100, 2013)])
def test_a_mistyped_year_is_asked_about(row, year, order):
    tubes = two_seasons(0)
    tubes.loc[row, "day"] = tubes["day"][row].replace(year=year)
    question = asked_of(tubes[::order])
    assert (question.name, list(question.rows)) == ("mistyped-year", [row])


def test_a_new_season_and_any_order_of_rows_raise_no_question_of_years():
    tubes = two_seasons(0)
    late = [*range(280), *range(282, 290), 280, 281, *range(290, 600)]
    for rows in (
        tubes[:302],
        tubes.iloc[late],
        tubes.sort_values(["trap", "day"]),
        tubes.sample(frac=1, random_state=0),
    ):
        assert pb.read(rows, "day", **BY_TUBE)[1].n_tests == len(rows)


def test_dates_that_are_really_old_raise_no_question_of_years():
    tubes = two_seasons(0)
    tubes.loc[[50, 150, 250, 400], "day"] = pd.to_datetime(
        ["2019-01-15", "2020-11-02", "2018-08-20", "2021-03-09"]
    )
    assert pb.read(tubes, "day", **BY_TUBE)[1].n_tests == len(tubes)


def test_sizes_alone_need_a_longer_run_to_look_pasted():
    small = [1, 1, 2, 2, 3, 4, 5, 6]
    sizes = [*small, *range(10, 40), *small, *range(40, 50)]
    tubes = pd.DataFrame({"count": sizes, "virus": [0] * 55 + [1]})
    assert pb.read(tubes, **BY_TUBE)[1].n_tests == 56
    with pytest.raises(pb.Question, match="pasted twice"):
        pb.read(pd.concat([tubes, tubes[8:38]], ignore_index=True), **BY_TUBE)
