"""Files that a careless reader would take for something else without a word."""

import datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reading_help import design, load, notes, refused

POOLS = {"pools": ["pool pr"]}
DORFMAN = {"pools": ["pool pr"], "result": "r"}


def test_where_does_not_hide_keys_written_on_the_first_row_only(save):
    path = save("id,day,pool,pr / a,Mon,1,1 / b,,, / c,Mon,2,0 / d,,, / e,Tue,3,0 / f,,,")
    refused("merged cells", source=path, where={"day": ("Mon",)}, **POOLS)


def test_where_on_a_column_that_was_not_filled_down(save):
    path = save("day,n,r / Mon,5,1 / ,6,0 / ,7,0 / Tue,5,0")
    dataset = load(path, size="n", result="r", where={"day": ("Mon",)})
    assert "3 rows of lab.csv without a chosen value of 'day', 2 of them" in notes(dataset)


@pytest.mark.parametrize("options", [{}, {"id": "id"}])
def test_choosing_a_virus_does_not_let_another_where_cut_pools(save, options):
    path = save("id,sex,virus,pool,pr / a,F,A,1,1 / b,M,A,1,1 / a,F,B,1,0 / b,M,B,1,0")
    assert design(load(path, where={"virus": ("A",)}, **options, **POOLS)) == "01+"
    both = {"virus": ("A",), "sex": ("F",)}
    refused(
        "row 3",
        "leaves out part of a pool",
        "pool '1'",
        source=path,
        where=both,
        **options,
        **POOLS,
    )


@pytest.mark.parametrize("ditto", ['""""', "''", "\u3003", "\u201d", "Ditto"])
def test_ditto_marks_are_neither_keys_nor_levels(save, ditto):
    path = save(f"site,pool,pr,r / A,1,1,1 / {ditto},{ditto},,0 / B,2,0,0")
    refused("row 3, column 'pool'", "ditto", source=path, **POOLS)
    refused("row 3, column 'site'", "ditto", source=path, covariates=["site"], result="r")


def test_dash_answers_only_for_the_columns_in_doubt(save):
    path = save("pool,pr,r,again / 1,-,-,- / 1,-,-,- / 2,+,+,- / 2,+,+,neg")
    options = {"pools": ["pool pr"], "result": ["r", "again"]}
    assert design(load(path, dash="not-retested", **options)) == "01- 23+ 2+ 3+ 3-"
    assert design(load(path, dash="negative", **options)) == "01- 23+ 0- 1- 2+ 3+ 3-"


def test_dashes_under_negative_pools_of_a_table_of_tests(save):
    people = save("id,r / a,- / b,- / c,+ / d,-")
    tests = save("test,id,result / 1,a,0 / 1,b,0 / 2,c,1 / 2,d,1", "tests.csv")
    options = {"tests": tests, "result": "r"}
    refused("row 2", "not retested", source=people, **options)
    assert design(load(people, dash="not-retested", **options)) == "2+ 3- 01- 23+"
    long = save("test,id,result / 1,a,- / 1,b,- / 2,a,- / 3,c,+", "long.csv")
    refused("lists only tests that were done", source=None, tests=long, dash="not-retested")


def test_subtotals_with_no_gaps_are_not_pools(save):
    path = save("trap,n,r / A,5,0 / A,7,1 / A Total,12,1 / B,9,0 / B Total,9,0 / Grand Total,21,1")
    dataset = load(path, size="n", result="r")
    assert dataset.tests.sizes.tolist() == [5, 7, 9]
    assert "totals: 4, 6 and 7" in notes(dataset)
    clinics = save("clinic,n,r / A,5,0 / A,7,0 / Total Health,3,0 / B,9,0")
    assert load(clinics, size="n", result="r").tests.sizes.tolist() == [5, 7, 3, 9]


def test_a_pools_size_on_each_members_row_is_not_multiplied(save):
    rows = "pool,n,pr" + " / 1,3,0" * 3 + " / 2,2,1" * 2 + " / 3,3,0" * 3
    refused("leave out `size=`", source=save(rows), size="n", **POOLS)
    square = save("pool,n,pr / 1,2,0 / 1,2,0")
    refused("leave out `size=`", source=square, size=2, **POOLS)
    assert load(square, size="n", accept="pool-size", **POOLS).tests.pool_sizes.tolist() == [4]


@pytest.mark.parametrize(
    "days", ["2019-05-13|5/13/2019", "2019-05-13 08:01|2019-05-13 08:02", "13 May 2019|13-May-19"]
)
def test_one_day_written_two_ways_does_not_split_a_pool(save, days):
    path = save("day,pool,pr / {},1,0 / {},1,0 / 2019-05-14,1,1".format(*days.split("|")))
    refused("row 2", '"date(day)"', source=path, pools=["day,pool pr"])
    assert design(load(path, pools=["date(day),pool pr"])) == "01- 2+"
    assert design(load(path, where={"date(day)": ("2019-05-13",)}, **POOLS)) == "01-"


def test_the_time_of_a_run_is_part_of_its_key(save):
    path = save("run,pool,pr" + " / 2019-05-13 08:00,1,0" * 2 + " / 2019-05-13 14:00,1,0" * 2)
    assert design(load(path, pools=["run,pool pr"])) == "01- 23-"


def test_where_does_not_miss_a_day_written_another_way(save):
    path = save("day,r / 2019-05-13,1 / 5/13/2019,1 / 5/14/2019,0")
    refused('"date(day)"', source=path, result="r", where={"day": ("2019-05-13",)})


def test_results_coded_one_and_two(save):
    path = save("r / 1 / 2")
    refused("row 2", "'1' would mean the same", source=path, result="r", positive=("2",))
    assert design(load(path, result="r", positive=("2",), negative=("1",))) == "0- 1+"
    assert design(load(path, result="r", negative=("2",))) == "0+ 1-"
    assert design(load(save("r / 0 / 1 / 9"), result="r", not_tested=("9",))) == "0- 1+"


def test_a_failed_formula_is_neither_a_key_nor_a_level(save):
    path = save("pool,pr / #REF!,0 / a,0 / #REF!,0")
    refused("row 2", "formula that failed", source=path, **POOLS)
    refused("row 2", "formula that failed", source=path, covariates=["pool"], result="pr")


def test_a_result_is_not_its_own_key(save):
    refused("both the key and the result", source=save("pr / 0 / 0"), pools=["pr PR"])


def test_pools_without_a_result_are_noted_unless_a_negative_pool_holds_them(save):
    path = save("pool,pr,half,hr,r / 1,0,a,, / 1,0,a,, / 2,,,,1 / 2,,,,0")
    dataset = load(path, pools=["pool pr", "half hr"], result="r")
    assert "1 pool (row 4) had no 'pr'" in notes(dataset)
    assert "had no 'hr'" not in notes(dataset)


def test_a_result_column_with_no_results_is_noted(save):
    assert "'r' holds no results" in notes(load(save("pool,pr,r / 1,1, / 1,1,"), **DORFMAN))


def test_keys_too_long_for_a_float(tmp_path):
    frame = pd.DataFrame({"pool": [2.0**60, 2.0**60 + 1], "pr": [0, 0]})
    frame.to_excel(tmp_path / "lab.xlsx", index=False)
    frame.to_csv(tmp_path / "lab.csv", index=False)
    for source in [frame, tmp_path / "lab.xlsx", tmp_path / "lab.csv"]:
        refused("rounded", source=source, **POOLS)


def test_two_parquet_columns_of_one_name(tmp_path):
    pq.write_table(pa.table([[0, 1], [1, 1]], names=["r", "r"]), tmp_path / "lab.parquet")
    refused("2 different columns", source=tmp_path / "lab.parquet", result="r")


LATER = f"{(datetime.date.today().year + 5) % 100:02d}"


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ("13-May|14-May|2-Jun", "year"),
        ("May-19|Jun-19", "year"),
        ("13 mai 2019|14 juin 2019|2 août 2019", "not a date"),
        (f"5/13/{LATER}|5/13/62", "two-digit year"),
        ("950|12.500|1.234", "decimal="),
        ("25\u00b9|31|40", "not a number"),
        ("'25|'31", "not a number"),
    ],
)
def test_doubtful_covariates(save, cells, cause):
    path = save("r,x / 0," + cells.replace("|", " / 0,"))
    refused(cause, source=path, covariates=["x"], result="r")
    assert load(path, ["x"], result="r", categorical=("x",)).X["x"].dtype == "category"


def test_their_plain_neighbours_are_still_read(save):
    def read(cells):
        return load(save("r,x / 0," + cells.replace("|", " / 0,")), ["x"], result="r").X["x"]

    assert read("95|12.501|1.234").tolist() == [95, 12.501, 1.234]
    assert read("12.500|1.234").tolist() == [12.5, 1.234]
    assert read("5/13/19|5/13/62").dt.year.tolist() == [2019, 1962]
    assert read(f"5/13/20{LATER}").dt.year.tolist() == [2000 + int(LATER)]
    for labels in ["May|June", "Ward 12|Ward 13", "12 Main St|14 Main St", "1 to 10|11 to 20"]:
        assert read(labels).dtype == "category"
