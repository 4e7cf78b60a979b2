"""Summary rows, several pathogens, Ct values, joins and comparisons."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading_help import design, load, notes, prevalence_of, question_about, refused

import poolboost as pb
from poolboost.reading.layout import Layout
from poolboost.reading.reader import read_datasets

PERFECT = {"sensitivity": 1, "specificity": 1}
SUMMARY = {"n_pools": "pools", "result": "positive"}


def each(source, **options):
    layout = Layout().with_settings(**{"sensitivity": 0.9, "specificity": 0.9} | options)
    return {dataset.pathogen: dataset for dataset in read_datasets(source, layout)}


def test_summary_rows_have_the_likelihood_of_their_pools(save):
    path = save("size,pools,positive,x / 80,12,1,5 / 40,0,0,6 / 5,3,3,7 / 9,2,,8")
    dataset = load(path, ["x"], size="size", **SUMMARY)
    tubes = pd.DataFrame({"n": [80] * 12 + [5] * 3, "r": [1] + [0] * 11 + [1] * 3})
    expected = load(tubes, size="n", result="r").tests
    assert dataset.tests.log_likelihood(0.01) == pytest.approx(expected.log_likelihood(0.01))
    assert dataset.X["x"].to_dict() == {2: 5, 4: 7, 5: 8}
    assert ("Tests", "15 tests, 4 positive, on 975 specimens") in dataset.summary()
    rows = dataset.per_input_row(posterior=dataset.tests.posterior(0.01), risk=0.01)
    assert rows["posterior"][0] == pytest.approx(expected.posterior(0.01)[:12].mean())
    assert rows["risk"].fillna(-1).tolist() == [0.01, -1, 0.01, 0.01]


@settings(max_examples=25)
@given(st.integers(1, 10**9), st.floats(1, 60), st.floats(0, 1))
def test_totals_keep_every_pool_and_specimen_in_four_rows(pools, size, share):
    row = {"pools": pools, "total": int(pools * size), "positive": int(pools * share)}
    tests = load(pd.DataFrame([row]), total="total", **SUMMARY).tests
    assert len(tests) <= 4
    assert np.ptp(tests.sizes) <= 1
    found = tests.repeats.sum(), tests.repeats @ tests.sizes, tests.repeats @ tests.results
    assert found == tuple(row.values())


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("10,3,4", "more than the row's pools"),
        ("10,2.5,1", "whole number of pools"),
        ("10,,1", "no number of pools"),
        ("2,3,1", "fewer specimens"),
        ("10,3,", "may mean 0"),
        ("10,3,yes", "not a number"),
    ],
)
def test_impossible_summaries(save, row, cause):
    path = save(f"total,pools,positive / 9,2,1 / {row}")
    refused("row 3", cause, source=path, total="total", **SUMMARY)


def test_one_size_for_every_pool(save):
    assert load(save("r / 1 / 0"), result="r", size=6).tests.sizes.tolist() == [6, 6]
    refused("whole number", source=save("r / 1 / 0"), result="r", size="2.5")


LONG = "id,virus,pool,pr / a,WNV,1,1 / a,SLE,1,0 / b,wnv,1,1 / b,SLE,1,0 / c,WNV,2,0"


def test_a_row_for_each_pathogen(save):
    found = each(
        save(LONG), pathogen="virus", pools=[("pool", "pr")], id="id", sensitivity="WNV=.8,SLE=.7"
    )
    assert {name: design(one) for name, one in found.items()} == {"SLE": "01-", "WNV": "01+ 2-"}
    assert [one.tests.sensitivity[0] for one in found.values()] == [0.7, 0.8]
    assert found["SLE"].per_input_row(risk=0.1)["row"].tolist() == [3, 5]
    assert not found["SLE"].notes
    chosen = each(save(LONG), pathogen="virus", pools=[("pool", "pr")], where="virus=SLE")
    assert list(chosen) == ["SLE"]
    some = each(save(LONG), pathogen="virus", pools=[("pool", "pr")], where={"pool": [1, 2]})
    assert list(some) == ["SLE", "WNV"]
    refused("holds results", source=save("r / 1 / 0"), pathogen="r", result="r")
    refused(
        "row 7",
        "names no pathogen",
        source=save(LONG + " / d,,3,1"),
        pathogen="virus",
        pools=["pool pr"],
    )


def test_a_pathogen_without_results_does_not_stop_the_others(save):
    found = each(save("virus,r / A,1 / B,pending / A,0"), pathogen="virus", result="r")
    assert (list(found), notes(found["A"])) == (["A"], "'B' has no results, and was left out.")


def test_columns_for_each_pathogen(save):
    path = save("pool,pool_CT,pool_NG,CT,NG,se_CT,se_NG / 1,1,0,1,,.9,.8 / 1,1,0,0,,.9,.8")
    options = {"pools": [("pool", "pool_{}")], "result": "{}", "sensitivity": "se_{}"}
    with pytest.warns(pb.DataWarning, match="'NG' holds no results"):
        found = pb.read(path, pathogen="CT,NG", specificity=0.99, **options)
    assert {name: design(tests) for name, (_, tests) in found.items()} == {
        "CT": "01+ 0+ 1-",
        "NG": "01-",
    }
    assert found["NG"][1].sensitivity.tolist() == [0.8]
    refused("every pathogen", source=path, pathogen="CT,NG", pools=["pool pool_CT"], result="{}")
    refused("write {}", source=path, pathogen="CT,NG", result="CT")


def test_pathogens_in_a_table_of_tests(save):
    tests = save("test,id,result,target / 1,a,1,CT / 1,b,1,CT / 1,a,0,NG / 1,b,0,NG / 2,a,1,CT")
    found = each(None, tests=tests, pathogen="target")
    assert {name: design(one) for name, one in found.items()} == {"CT": "01+ 0+", "NG": "01-"}


@pytest.mark.parametrize("header", ["Z1,Z2,psz,Se1,Se2,Sp1,Sp2,Mem1,Mem2 / ", ""])
def test_the_two_disease_matrix(save, header):
    tests = save(header + "1,0,2,.95,.9,.99,.98,1,2 / 1,0,1,.95,.9,.99,.98,1,-9")
    own = {"tests": tests, "sensitivity": None, "specificity": None}
    assert list(each(None, **own)) == ["Z1", "Z2"]
    found = each(None, pathogen="CT,NG", **own)
    assert [design(one) for one in found.values()] == ["01+ 0+", "01- 0-"]
    assert (found["NG"].tests.sensitivity[0], found["NG"].tests.specificity[0]) == (0.9, 0.98)


def test_ct_values(save, cases):
    path = save("ct / 37,9 / 38 / Undetermined / No Ct / 0 / >40 / <15 / 31.420 / pos / invalid")
    path.write_text(path.read_text().replace("37,9", '"37,9"'))
    assert design(load(path, result="ct", ct_below=38)) == "0+ 1- 2- 3- 4- 5- 6+ 7+ 8+"
    refused("'>30'", "'-1'", source=save("ct / >30 / -1"), result="ct", ct_below=38)
    refused("ct_below=", "'Undetermined'", source=cases / "ct_values.csv", result="Ct")
    tests = load(cases / "ct_values.csv", size="count", result="Ct", ct_below=38, **PERFECT).tests
    assert prevalence_of(tests) == pytest.approx(0.035039, abs=1e-6)


@pytest.mark.parametrize("nothing", ["", "N/A", "NaN"])
def test_a_blank_ct_is_asked_about(save, nothing):
    path = save(f"well,ct / A,31 / B,39.5 / C,{nothing}")
    answer = question_about(path, result="ct", ct_below=38).answers[0]
    assert design(load(path, result="ct", ct_below=38, **answer.settings)) == "0+ 1- 2-"


@pytest.mark.parametrize(("cut_off", "expected"), [(45, 0.082871), (37, 0.070325)])
def test_kemri_as_it_stands(shared, cut_off, expected):
    options = {"pools": ["poolnumber pool_ct"], "result": "expand_ct", "ct_below": cut_off}
    path = shared / "data" / "kemri_sars_cov_2.csv"
    tests = load(path, sensitivity=0.95, specificity=0.98, **options).tests
    assert prevalence_of(tests) == pytest.approx(expected, abs=1e-6)


def test_every_unknown_word_is_listed_at_once(save):
    path = save("pool,pr,r / 1,weak,Confirmed / 2,lost,faint / 3,WEAK,")
    refused("'weak'", "'lost' and 'faint'", source=path, pools=["pool pr"], result="r")
    cause = "(and 6 more cells) is neither positive nor negative, nor is 'lost'. For Ct values"
    refused(cause, source=save("r / 31.2 / 28.9 / 30 / 25 / 33 / 19 / lost"), result="r")


VIALS = "vial,n,trap / V1,50,A / V2,42,A / V3,30,B"
JOINED = {"size": "n", "result": "r"}


def test_results_and_sites_from_other_tables(save, cases):
    results = save("Run 7 / Sample Name,r / v3,pos / V1,neg / V2,neg / V2,neg", "pcr.csv")
    traps = save("trap;lat / B;41,950 / A;41,851 / C;40,000", "traps.csv")
    join = [(results, "vial=Sample Name"), (traps, "trap")]
    dataset = load(save(VIALS), ["lat"], join=join, **JOINED)
    assert design(dataset) == "0- 1- 2+"
    assert dataset.X["lat"].tolist() == [41.851, 41.851, 41.95]
    assert "1 row of pcr.csv repeated a key" in notes(dataset)
    assert "1 row of traps.csv had no row in lab.csv" in notes(dataset)
    assert [path.name for path in dataset.inputs] == ["lab.csv", "pcr.csv", "traps.csv"]
    assert design(load(save(VIALS), join=join, where="lat<41.9", **JOINED)) == "0- 1-"
    options = {"size": "poolSize", "result": "testResult", **PERFECT}
    tests = load(cases / "vials.csv", join=(cases / "vial_results.csv", "vial"), **options).tests
    assert prevalence_of(tests) == pytest.approx(0.0091163, abs=1e-7)


@pytest.mark.parametrize(
    ("vials", "results", "causes"),
    [
        (VIALS, "V1,0 / V2,0", ["lab.csv, row 4", "'V3' has no row"]),
        (VIALS, "V1,0 / V2,0 / V3,0 / V4,1", ["pcr.csv, row 5", "would be lost"]),
        (VIALS, "V1,0 / V2,0 / V3,0 / V1,1", ["pcr.csv, rows 2 and 5", "two values of 'r'"]),
        (VIALS, "V3,0 / V2,0 / V1,maybe", ["pcr.csv, row 4", "'maybe'"]),
        (VIALS + " / V3,8,B", "V1,0 / V2,0 / V3,1", ["joined to several rows"]),
    ],
)
def test_a_join_never_drops_or_multiplies_in_silence(save, vials, results, causes):
    join = save(f"vial,r / {results}", "pcr.csv"), "vial"
    refused(*causes, source=save(vials), join=join, **JOINED)


def test_a_joined_export_with_a_row_for_each_target(save):
    rows = "vial,target,r / V1,A,1 / V1,B,0 / V2,A,0 / V2,B,0 / V3,A,0 / V3,B,1"
    join = save(rows, "pcr.csv"), "vial"
    found = each(save(VIALS), join=join, pathogen="target", **JOINED)
    assert [design(one) for one in found.values()] == ["0+ 1- 2-", "0- 1- 2+"]
    assert design(load(save(VIALS), join=join, where="target=B", **JOINED)) == "0- 1- 2+"


def test_a_join_fills_blanks_and_never_overrules(save):
    join = save("vial,r / V1,+ / V2,- / V3,-", "pcr.csv"), "vial"
    for own in ("V1, / V2, / V3,", "V1,+ / V2, / V3,-", "V1,pos / V2,Pending / V3,"):
        assert design(load(save(f"vial,r / {own}"), join=join, result="r")) == "0+ 1- 2-"
    for own in ("V1,- / V2, / V3,", "V1, / V2,+ / V3,", "V1, / V2,invalid / V3,"):
        refused("differs", source=save(f"vial,r / {own}"), join=join, result="r")


def test_a_condition_on_the_day_of_collection_leaves_the_day_of_the_run_alone(save):
    tubes = save("vial,date / V1,2024-07-20 / V2,2024-07-30 / V3,2024-08-06")
    runs = save("vial,date,r / V1,2024-07-23,0 / V2,2024-08-02,1 / V3,2024-08-09,0", "pcr.csv")
    assert design(load(tubes, join=(runs, "vial"), result="r", where="date<=2024-07-31")) == "0- 1+"


def test_a_condition_on_a_date_of_both_tables_chooses_among_a_key_s_rows(save):
    tubes = save("vial,date / 1,2024-07-20 / 2,2024-07-20 / 1,2024-07-27 / 2,2024-07-27")
    runs = "vial,date,r / 1,7/20/2024,0 / 2,7/20/2024,0 / 1,7/27/2024,1 / 2,7/27/2024,0"
    join = save(runs, "pcr.csv"), "vial"
    assert design(load(tubes, join=join, result="r", where="date>2024-07-21")) == "0+ 1-"


def test_a_join_that_supplies_nothing_is_noted(save):
    join = save("vial,Ct / V1,30", "pcr.csv"), "vial"
    assert "none of the named columns" in notes(load(save("vial,r / V1,1"), join=join, result="r"))


def test_a_tube_never_takes_another_target_s_joined_result(save):
    tubes = save("vial,target / V1,A / V1,B / V2,A / V2,B")
    join = save("vial,target,r / V1,A,1 / V1,B,0 / V2,B,1", "pcr.csv"), "vial"
    found = each(tubes, join=join, pathogen="target", result="r", accept="unmatched-keys")
    assert [design(one) for one in found.values()] == ["0+", "0- 1+"]


DAYS = "day,age,band,r / 7/31/2013,9,<65,0 / 8/1/2013,70,>=65,0 / 8/20/2013,,<65,0"


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("day>=2013-08-01", [3, 4]),
        (["day>2013-07-31", "day<=19 Aug 2013"], [3]),
        ({"day": "<2013-08-01"}, [2]),
        ("age<10", [2]),
        ("age!=9", [3, 4]),
        ("age==9", [2]),
        ("band=>=65", [3]),
        ({"band": "<65"}, [2, 4]),
        ("month(day)>7", [3, 4]),
    ],
)
def test_comparisons(save, where, rows):
    assert load(save(DAYS), result="r", where=where).X.index.tolist() == rows


@pytest.mark.parametrize(
    "where", ["day>=01/08/2013", "day>2013", "day<=2013-08", "band>a", "age>1,500"]
)
def test_unclear_comparisons(save, where):
    refused(
        "Write" if where != "day>2013" else "whole date", source=save(DAYS), result="r", where=where
    )


def test_clusters_of_two_columns_and_none(save):
    path = save("a,b,r / x/y,z,0 / x,y/z,0 / x,y/z,1")
    assert load(path, result="r", cluster="a,b").tests.groups.tolist() == [0, 1, 1]
    assert load(path, result="r", cluster="none").tests.independent


def test_no_cell_that_few_rows_share_reaches_the_summary():
    n = 60
    marked = {name: [f"SECRET-{name}-{i}" for i in range(n)] for name in ("id", "address", "other")}
    frame = pd.DataFrame(marked).assign(
        pool=[f"SECRET-pool-{i // 3}" for i in range(n)],
        pr=[None] * 3 + ["SECRET-word"] * 3 + [0, 0, None] + [0] * (n - 9),
        assay=["SECRET-assay"] * 3 + ["swab"] * (n - 6) + ["SECRET-swab"] * 3,
    )
    frame.loc[[10, 11], ["pool", "pr"]] = None
    frame.loc[[11, 20], "own"] = 0
    second = pd.DataFrame({"id": [*marked["id"][1:], "SECRET-unused"], "x": 1})
    dataset = load(
        frame,
        ["address", "x"],
        pools=["pool pr"],
        result="own",
        id="id",
        assay="assay",
        not_tested="SECRET-word",
        where="other!=SECRET-other-30",
        join=(second, "id"),
        accept=["split-pools", "unmatched-keys", "merged-keys"],
    )
    assert len(dataset.notes) >= 7
    assert "secret" not in str(dataset.summary()).lower()
