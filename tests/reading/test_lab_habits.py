"""Results, pools, sizes, selections and accuracies as labs record them."""

import numpy as np
import pytest
from reading_help import design, load, notes, refused

DORFMAN = {"pools": ["pool pr"], "result": "r"}
POOLS = {"pools": ["pool pr"]}


@pytest.mark.parametrize(
    "words",
    [
        "1/0",
        "1.0/0.0",
        "Positive/NEGATIVE ",
        "pos/neg",
        "+/-",
        "+/\u2212",
        "yes/no",
        "TRUE/false",
        "Detected/Not Detected",
        "reactive/non-reactive",
    ],
)
def test_words_for_results(save, words):
    assert design(load(save("r / " + words.replace("/", " / ")), result="r")) == "0+ 1-"


def test_other_words_need_to_be_explained(save):
    path = save("r / Weak / ND / lost / neg")
    refused("row 2", "'Weak'", "`positive=`", source=path, result="r")
    words = {"positive": ("weak",), "negative": ("ND",), "not_tested": ("lost",)}
    assert design(load(path, result="r", **words)) == "0+ 1- 3-"
    refused("more than one", source=path, result="r", positive=("x",), negative=("X",))


def test_unfinished_tests_are_counted_and_never_negative(save):
    path = save("pool,pr,r / 1,Pending, / 1,Pending, / 2,pos,Invalid / 2,pos,Inconclusive")
    dataset = load(path, **DORFMAN)
    assert design(dataset) == "23+"
    assert "1 test in 'pr' counted as not tested" in notes(dataset)
    assert "2 tests in 'r'" in notes(dataset)
    assert "2 rows in no test (rows 2 and 3)" in notes(dataset)


def test_a_dash_without_a_plus_is_a_blank(save):
    path = save("pool,pr,r / 1,0,- / 1,0,- / 2,1,1 / 2,1,0 / 2,1,- / -,-,0")
    assert design(load(path, **DORFMAN)) == "01- 234+ 2+ 3- 5-"


def test_a_dash_under_a_negative_pool_is_asked_about(save):
    path = save("pool,pr,r / 1,-,- / 1,-,- / 2,+,+ / 2,+,-")
    refused("row 2", "not retested", "dash=", source=path, **DORFMAN)
    assert design(load(path, dash="not-retested", **DORFMAN)) == "01- 23+ 2+ 3-"
    assert design(load(path, dash="negative", **DORFMAN)) == "01- 23+ 0- 1- 2+ 3-"
    assert design(load(path, negative=("-",), **DORFMAN)) == "01- 23+ 0- 1- 2+ 3-"
    clear = save("pool,pr,r / 1,-, / 1,-, / 2,+,+ / 2,+,-")
    assert design(load(clear, **DORFMAN)) == "01- 23+ 2+ 3-"


def test_dashes_in_an_array_and_in_a_second_stage(save):
    array = save("row,col,rr,cr / 1,1,+,- / 1,2,+,+ / 2,1,-,- / 2,2,-,+")
    assert design(load(array, pools=["row rr", "col cr"])) == "01+ 23- 02- 13+"
    halves = save("pool,pr,half,hr / 1,-,a,- / 1,-,a,- / 1,-,b,- / 2,+,c,+ / 2,+,c,+ / 2,+,d,-")
    refused("not retested", source=halves, pools=["half hr", "pool pr"])


def test_dashes_as_the_only_possible_negatives_are_asked_about(save):
    refused("dash='negative'", source=save("r / - / -"), result="r")
    refused("dash='negative'", source=save("r / pos / -"), result="r")
    assert design(load(save("r / - / -"), result="r", dash="negative")) == "0- 1-"


def test_fillers_pools_of_one_and_identical_rows(save):
    dataset = load(save("n,r / 5,0 / 0, / 5,0 / 1,1"), size="n", result="r")
    assert design(dataset) == "0- 1- 2+"
    assert dataset.tests.sizes.tolist() == [5, 5, 1]
    assert "1 row of size 0" in notes(dataset)
    rows = dataset.per_input_row(risk=[0.1, 0.2, 0.3]).fillna(-1)
    assert rows.to_dict("list") == {"row": [2, 3, 4, 5], "risk": [0.1, -1, 0.2, 0.3]}


@pytest.mark.parametrize("size", ["0", "2.5", "-1", "", "ten", "2000000"])
def test_impossible_sizes(save, size):
    refused("row 3, column 'n'", source=save(f"n,r / 5,0 / {size},0"), size="n", result="r")


def test_a_result_on_the_first_row_or_on_all(save):
    assert design(load(save("pool,pr / a,1 / A , / b,0 / b,0 / c,1"), **POOLS)) == "01+ 23- 4+"


@pytest.mark.parametrize(
    "rows",
    [
        "1,1, / ,1, / 2,0, / ,0,",
        "1,1,1 / ,,0 / 2,1,0 / ,,1",
        "1,0, / NA,NA, / 2,0, / NA,NA,",
        "1,1, / 1,1, / 2,0, / ,,",
        "1,+,+ / ,,- / 2,-, / ,-,",
    ],
)
def test_a_key_on_the_first_row_only_is_never_a_pool_of_one(save, rows):
    refused("merged cells", source=save(f"x,pool,pr,r / x,{rows.replace('/ ', '/ x,')}"), **DORFMAN)


def test_a_pool_of_one_before_people_tested_alone(save):
    dataset = load(save("pool,pr,r / 1,0, / 1,0, / 2,0, / ,,1"), **DORFMAN)
    assert design(dataset) == "01- 2- 3+"


def test_restarting_pool_numbers(save):
    path = save("day,pool,pr / Mon,1,0 / Mon,1,0 / Tue,1,1 / Tue,1,1")
    refused("rows 2 and 4", "pool '1'", "two results", "name both columns", source=path, **POOLS)
    assert design(load(path, pools=["day,pool pr"])) == "01- 23+"
    assert design(load(path, where={"day": ("Tue",)}, **POOLS)) == "01+"
    unseen = load(save("pool,pr / 1,0 / 1, / 2,0 / 2, / 1,0 / 1,"), **POOLS)
    assert ("Pool sizes", "2 to 4") in unseen.summary()
    assert "name both columns" in notes(unseen)


def test_half_a_key(save):
    options = {"pools": ["day,pool pr"], "result": "r"}
    start = "day,pool,pr,r / Mon,1,0, / Mon,1,0, / "
    for row in ["Mon,,0,", ",1,0,", ",1,,1", "Mon,,,"]:
        refused("row 4", "pool ID", source=save(start + row), **options)
    assert design(load(save(start + "Mon,,,1"), **options)) == "01- 2+"


def test_an_export_with_a_row_for_each_virus(save):
    path = save("id,virus,pool,pr / a,WNV,1,0 / a,SLE,1,0 / b,WNV,1,0 / b,SLE,1,0")
    refused("several pathogens", source=path, id="id", **POOLS)
    accepted = {"id": "id", "accept": "several-pathogens", **POOLS}
    refused("rows 2 and 3", "'a' is repeated", "where=", source=path, **accepted)
    dataset = load(path, id="id", where={"Virus": ("wnv",)}, **POOLS)
    assert design(dataset) == "01-"
    assert dataset.source_rows.tolist() == [0, 2]
    refused("Did you mean 'WNV'?", source=path, where={"virus": ("WMV",)}, **POOLS)


def test_where_never_cuts_a_pool(save):
    path = save("id,sex,pool,pr / a,F,1,1 / b,M,1,1 / c,F,2,0 / d,F,2,0")
    for options in [{}, {"id": "id"}]:
        refused(
            "row 3",
            "leaves out part of a pool",
            "pool '1'",
            source=path,
            where={"sex": ("F",)},
            **options,
            **POOLS,
        )


def test_where_on_a_part_of_a_date(save):
    path = save("date,r / 2018-06-01,0 / 2019-06-01,1 / 2020-06-01,0")
    assert design(load(path, result="r", where={"year(date)": ("2019", "2020")})) == "0+ 1-"


def test_results_are_neither_covariates_nor_counted_twice(save):
    path = save("pool,pr,r / 1,1,1 / 1,1,0")
    refused("give the outcome away", source=path, covariates=["R"], **DORFMAN)
    refused("twice", source=path, pools=["pool pr"], result="PR")
    refused("no column 'sight'", source=path, categorical=("sight",), **DORFMAN)


def test_clusters(save):
    path = save("site,pool,pr / A,1,0 / a,1,0 / A,2,1 / B,3,0")
    assert load(path, cluster="site", **POOLS).tests.groups.tolist() == [0, 0, 0, 1]
    spanning = save("site,pool,pr / A,1,0 / B,1,0")
    refused("pool '1'", "cluster", source=spanning, cluster="site", **POOLS)
    refused("row 3", source=save("site,pool,pr / A,1,0 / ,2,0"), cluster="site", **POOLS)


ASSAYS = "kind,pool,pr,r,se / Swab,1,1,1,0.8 / ,1,1,, / urine ,,,0,70%"


@pytest.mark.parametrize(
    ("sensitivity", "expected", "assays"),
    [
        ("0,95", [0.95, 0.95, 0.95], "Swab Swab urine"),
        ("se", [0.8, 0.8, 0.7], "Swab Swab urine"),
        ({"swab": 0.8, "Urine": "0.7"}, [0.8, 0.8, 0.7], "Swab Swab urine"),
        ({"pr": 0.6, "r": 0.7}, [0.6, 0.7, 0.7], "pr r r"),
        ({"Swab:pr": 0.6, "Swab": 0.8, "Urine": 0.7}, [0.6, 0.8, 0.7], "Swab:pr Swab urine"),
        ({"Swab": "estimate", "Urine": 0.7}, [np.nan, np.nan, 0.7], "Swab Swab urine"),
        ("estimate", [np.nan] * 3, "Swab Swab urine"),
    ],
)
def test_accuracy(save, sensitivity, expected, assays):
    tests = load(save(ASSAYS), assay="kind", sensitivity=sensitivity, **DORFMAN).tests
    np.testing.assert_equal(tests.sensitivity, expected)
    assert tests.assays.tolist() == assays.split()


@pytest.mark.parametrize(
    ("sensitivity", "cause"),
    [
        (None, "no default"),
        ("95", "write 0.95"),
        (2, "at most 1"),
        (float("nan"), "at most 1"),
        (0.05, "add up to 1 or less"),
        ([0.9, 0.8, 0.7], "3 values, one per stage"),
        ({"Swab": 0.8}, "Add `sensitivity={'urine': 'number'}`"),
        ({"Swab": 0.8, "Urine": 0.7, "r": 0.9}, "{'Swab:r': 'number'}"),
        ({"Swab": 0.8, "Urine": 0.7, "Swab:prr": 0.9}, "Did you mean 'Swab:pr'?"),
    ],
)
def test_bad_accuracy(save, sensitivity, cause):
    refused(cause, source=save(ASSAYS), assay="kind", sensitivity=sensitivity, **DORFMAN)


def test_members_of_a_pool_must_agree_in_accuracy(save):
    path = save("kind,se,pool,pr / Swab,0.8,1,1 / Urine,0.7,1,1")
    for sensitivity in ["se", {"Swab": 0.8, "Urine": 0.7}]:
        options = {"assay": "kind", "sensitivity": sensitivity, **POOLS}
        refused("rows 2 and 3", "pool '1'", "differ", source=path, **options)
    tests = load(path, assay="kind", sensitivity={"pr": 0.6}, **POOLS).tests
    assert tests.sensitivity.tolist() == [0.6]


def test_impossible_results_name_the_pool(save):
    path = save("pool,pr,r / P7,1,0 / P7,1,0")
    refused("impossible", "pool 'P7'", source=path, sensitivity=1, specificity=1, **DORFMAN)


def test_kept_columns_stay_as_written_and_never_hide_an_output(save):
    dataset = load(
        save("id,row,risk,r / 007,A,NA,1 / 7,B,1.50,0"), result="r", id="id", keep=("row", "risk")
    )
    assert dataset.per_input_row(risk=[0.1, 0.2]).to_dict("list") == {
        "row": [2, 3],
        "id": ["007", "7"],
        "input_row": ["A", "B"],
        "input_risk": ["NA", "1.50"],
        "risk": [0.1, 0.2],
    }
