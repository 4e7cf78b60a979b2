"""``--tests``: long tables, and the matrices of groupTesting and GB4GT."""

import numpy as np
import pandas as pd
import pytest
from reading_help import design, load, notes, question_about, refused

from poolboost.study.simulation import screen

PEOPLE = "id,sex / 007,F / 7,F / s9,M / late,M"
OWN_ACCURACY = {"sensitivity": None, "specificity": None}


def test_a_long_table(save):
    tests = save(
        "Test,ID,Result,Se,Sp,assay,stage / A,7,pos,0.8,0.9,pcr,1 / B,S9,neg,0.7,1,rapid,2"
        " / A,S9,,,,, / C,007,pending,0.8,0.9,pcr,1 / D,007,neg,0.8,0.9,pcr,1",
        "tests.csv",
    )
    dataset = load(save(PEOPLE), tests=tests, id="id", **OWN_ACCURACY)
    assert design(dataset) == "12+ 2- 0-"
    assert dataset.tests.sensitivity.tolist() == [0.8, 0.7, 0.8]
    assert dataset.tests.assays.tolist() == ["pcr", "rapid", "pcr"]
    assert dataset.tests.stages.tolist() == [1, 2, 1]
    assert "1 row in no test (row 5)" in notes(dataset)
    assert len(dataset.inputs) == 2
    overridden = load(save(PEOPLE), tests=tests, id="id")
    assert overridden.tests.sensitivity.tolist() == [0.9] * 3
    assert "in place of the se column" in notes(overridden)


def test_without_data_the_people_are_those_named(save):
    dataset = load(None, tests=save("test,id,result / 1,10,1 / 1,9,1 / 2,10,0"))
    assert design(dataset) == "01+ 1-"
    assert dataset.labels.to_dict("list") == {"id": ["9", "10"]}
    refused("without DATA", source=None, covariates=["age"], tests=dataset.inputs[0])


def test_frames_whose_ids_differ_in_type_and_tests_in_both_places():
    people = pd.DataFrame({"id": [1.0, 2.0], "retest": [None, 1]})
    tests = pd.DataFrame({"test": [5, 5], "id": ["2", "1"], "result": [True, True]})
    assert design(load(people, tests=tests, id="id", result="retest")) == "1+ 01+"


@pytest.mark.parametrize(
    ("people", "rows", "cause"),
    [
        (PEOPLE, "1,07,1", "row 2, column 'id': '07' is not in column 'id' of lab.csv"),
        (PEOPLE, "1,7,1 / 1,7,1", "names id '7' twice"),
        (PEOPLE + " / 7,M", "1,7,1", "'7' is repeated"),
        (PEOPLE, "1,7,1 / 1,s9,0", "two results"),
        (PEOPLE, "1,7,1 / ,s9,1", "names no test"),
        (PEOPLE, "1,7,1 / 1,,1", "has no specimen ID"),
        (PEOPLE, "1,7,pending", "no test results"),
    ],
)
def test_bad_members(save, people, rows, cause):
    refused(cause, source=save(people), tests=save(f"test,id,result / {rows}", "t.csv"), id="id")


def test_the_id_column_is_asked_for_unless_it_is_called_id(save):
    tests = save("test,id,result / 1,7,1", "t.csv")
    assert design(load(save(PEOPLE), tests=tests)) == "1+"
    refused("`id=`", source=save("sample / 7"), tests=tests)


def test_where_on_either_table(save):
    people = save(PEOPLE)
    tests = save(
        "test,id,result,virus / 1,7,1,A / 1,007,1,A / 2,s9,0,A / 3,s9,1,B / 3,7,1,B", "t.csv"
    )
    options = {"tests": tests, "id": "id"}
    assert design(load(people, where={"virus": ("B",)}, **options)) == "12+"
    assert design(load(people, where={"virus": ("A",), "sex": ("M",)}, **options)) == "0-"
    refused("leaves out part of a pool", "pool 3", source=people, where={"sex": ("M",)}, **options)


@pytest.mark.parametrize(
    "matrix",
    [
        "Z,psz,Se,Sp,Assay,Mem1,Mem2 / 1,2,1,1,1,1,3 / 0,1,1,1,2,3,-9",
        '"",Z,psz,Se,Sp,Assay,Mem1,Mem2 / Stage1,1,2,1,1,1,1,3 / Stage2,0,1,1,1,2,3,NA',
        "Mem2,note,Z,psz,Se,Sp,Assay,Mem1 / 3,x,1,2,1,1,1,1 / -9,y,0,1,1,1,2,3",
        "V1,V2,V3,V4,V5 / 1,2,1,1,3 / 0,1,2,3,-99",
        "1,2,1,1,3 / 0,1,2,3,-99",
    ],
)
def test_matrices(save, matrix):
    tests = save(matrix, "z.csv")
    dataset = load(save(PEOPLE), tests=tests, sensitivity={"1": 0.8, "2": 0.7})
    assert design(dataset) == "02+ 2-"
    assert dataset.tests.sensitivity.tolist() == [0.8, 0.7]
    assert load(None, tests=tests).tests.n_rows == 3
    assert design(load(save("id / 3 / 2 / 1"), tests=tests, id="id")) == "02+ 0-"
    refused("member 3 is beyond", source=save("x / a / b"), tests=tests)


def test_a_matrix_whose_sizes_disagree_with_its_members(save):
    tests = save("V1,V2,V3,V4,V5 / 1,2,1,1,3 / 0,1,1,3,-99 / 0,2,1,1,-99")
    refused("row 4", "number of members", source=None, tests=tests)


@pytest.mark.parametrize(
    ("folder", "matrix", "accuracy"),
    [
        ("hier3", "gtdata_matrix.csv", OWN_ACCURACY),
        ("gb4gt_example", "z_matrix.csv", {"sensitivity": 0.95, "specificity": 0.98}),
    ],
)
def test_the_r_packages_matrices_equal_the_long_tables(shared, folder, matrix, accuracy):
    folder = shared / "reference" / folder
    long = load(folder / "individuals.csv", tests=folder / "tests.csv", id="id", **OWN_ACCURACY)
    wide = load(folder / "individuals.csv", tests=folder / matrix, **accuracy)
    for name in ["starts", "rows", "results", "sensitivity", "specificity"]:
        np.testing.assert_array_equal(getattr(wide.tests, name), getattr(long.tests, name))


def screening(protocol):
    """A table of the pools alone, and the specimens with their retests."""
    done = screen(np.full(320, 0.06), protocol, sensitivity=0.8, specificity=0.95, random_state=1)
    tests = done.tests_table()
    pools = tests[tests.groupby("test")["id"].transform("size") > 1][["test", "id", "result"]]
    return done.table()[["result"]].assign(id=np.arange(320) + tests["id"].min()), pools


@pytest.mark.parametrize("protocol", ["dorfman:4", "hierarchy:8,4,1", "array:4x4"])
def test_negatives_copied_from_listed_pools_are_not_tests(protocol):
    people, pools = screening(protocol)
    options, filled = {"tests": pools, "result": "result"}, people.fillna({"result": 0})
    assert question_about(filled, **options).name == "copied-negatives"
    assert design(load(filled, cleared="inferred", **options)) == design(load(people, **options))


def test_only_the_blanks_in_positive_listed_pools_are_negative_retests():
    people, pools = screening("dorfman:4")
    options = {"tests": pools, "result": "result"}
    marked = people.assign(result=people["result"].where(people["result"] == 1))
    answer = question_about(marked, **options).answers[0]
    assert design(load(marked, **options, **answer.settings)) == design(load(people, **options))


def test_a_blank_ct_in_a_table_of_tests_is_asked_about(save):
    options = {"tests": save("test,id,result / 1,a,31 / 1,b,31 / 2,c, / 2,d,"), "ct_below": 38}
    answer = question_about(None, **options).answers[0]
    assert design(load(None, **options, **answer.settings)) == "01+ 23-"


def test_where_is_never_ignored_for_a_matrix(save):
    tests = save("Z,psz,Assay,Mem1,Mem2 / 1,2,1,1,2 / 0,1,2,1,-9", "z.csv")
    refused("no column 'assay'", source=save(PEOPLE), tests=tests, where="assay=1")
    refused("Leave out `tests_sheet=`", source=save(PEOPLE), tests=tests, tests_sheet="Z")


@pytest.mark.parametrize(
    ("separator", "mark", "header"), [(",", ".", []), (";", ",", ["V1;V2;V3;V4;V5;V6;V7"])]
)
def test_a_matrix_written_with_three_decimals(save, separator, mark, header):
    rows = [[1, 2, 0.95, 0.98, 1, 1, 2], [0, 2, 0.95, 0.98, 1, 3, 4], [1, 1, 0.95, 0.98, 1, 1, -9]]
    lines = [separator.join(f"{value:.3f}".replace(".", mark) for value in row) for row in rows]
    assert design(load(None, tests=save(" / ".join(header + lines)))) == "01+ 23- 0+"
