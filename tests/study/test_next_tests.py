import numpy as np
import pandas as pd
import pytest

import poolboost as pb
from poolboost.feedback import collecting
from poolboost.study.accuracy import Assay
from poolboost.study.grouping import arrange
from poolboost.study.simulation import run_protocol

POOR = {"sensitivity": 0.85, "specificity": 0.9}
PROTOCOLS = [
    "individual+confirm:1",
    "master:4",
    "dorfman:5+confirm:2",
    "hierarchy:10,4,2,1",
    "hierarchy:7,1/2/4,2",
    "halving:7",
    "array:3x4",
    "array:4x3+master+confirm:1",
    "informative:6",
    "informative:9+stages:3",
]


def replay(protocol, pathogens, n, seed):
    """Answer each ordered test from a simulation, and check the orders against it."""
    rng, assay = np.random.default_rng(seed), Assay(protocol, **POOR)
    risk = rng.beta(0.7, 7, n)
    arrangement = arrange(n, assay, rng, batch=rng.integers(0, 3, n), risk=risk)
    statuses = [rng.random(n) < risk for _ in pathogens or [""]]
    outcomes, diagnosis = run_protocol(statuses, arrangement, [assay] * len(statuses), rng)
    columns, simulated = assay.protocol.result_columns(bool(pathogens)), {}
    for one in outcomes:
        for pool in np.flatnonzero(one.due):
            members = frozenset(arrangement.rows[one.layer.of_row == pool].tolist())
            simulated[one.layer.name, members] = one.results[:, pool]
    pools = [one.layer for one in outcomes if not one.layer.alone]
    sheet = pd.DataFrame({"id": range(n)} | {p.name: arrangement.pool_numbers(p) for p in pools})
    while len((day := pb.next_tests(sheet, protocol, id="id", pathogen=pathogens)).tests):
        sheet = day.sheet
        for test in day.tests.itertuples():
            name = test.test.split()[0].replace("alone", "result")
            results = simulated.pop((name, frozenset(test.members)))
            for pathogen, result in zip(pathogens or [""], results, strict=True):
                sheet.loc[test.members, columns[name].format(pathogen)] = int(result)
    assert not simulated
    assert day.counts["done"] == sum(one.due.sum() for one in outcomes)
    assert "pending" not in set(day.calls["call"])
    return day, diagnosis


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_replaying_a_simulation_orders_its_tests_and_gives_its_diagnoses(protocol):
    day, diagnosis = replay(protocol, [], 149, seed=1)
    assert (day.calls["call"] == "positive").tolist() == diagnosis.tolist()
    alone = day.protocol.individual_tests
    pools = [pair for pair in day.protocol.result_columns(False).items() if pair[0] not in alone]
    with collecting():
        _, tests = pb.read(day.sheet, pools=pools, result=alone, **POOR)
    assert tests.n_tests == day.counts["done"]


@pytest.mark.parametrize("protocol", ["hierarchy:9,3+confirm:1", "array:3x4+master"])
def test_replaying_two_pathogens(protocol):
    day, diagnosis = replay(protocol, ["CT", "NG"], 120, seed=2)
    calls = day.calls.pivot_table("call", "id", "pathogen", "first")
    assert diagnosis[(calls == "positive").any(axis="columns")].all()
    assert (calls[diagnosis] != "negative").any(axis="columns").all()


@pytest.mark.parametrize("protocol", ["halving:7", "array:3x4+master", "informative+stages:3"])
def test_a_simulated_sheet_is_complete(protocol):
    run = pb.screen(np.linspace(0.01, 0.2, 100), protocol, random_state=0, **POOR)
    day = pb.next_tests(run.table(), protocol, risk=0.1, **POOR)
    assert day.tests.empty
    assert (day.calls["call"] == "positive").tolist() == run.diagnosis.tolist()
    assert day.calls["posterior"].tolist() == pytest.approx(run.tests.posterior(0.1).tolist())


def dorfman(pool_result, result, protocol="dorfman:3", **more):
    columns = {"id": list("abc"), "pool": 1, "pool_result": pool_result, "result": result}
    day = pb.next_tests(pd.DataFrame(columns | more), protocol, id="id")
    return ["".join(ids) for ids in day.tests["members"]], " ".join(day.calls["call"].str[:3])


@pytest.mark.parametrize(
    ("pool", "retests", "tests", "calls"),
    [
        (None, None, ["abc"], "pen pen pen"),
        ("pending", None, [], "pen pen pen"),
        ("Invalid", None, ["abc"], "pen pen pen"),
        ("neg", None, [], "neg neg neg"),
        (["pos", None, None], None, ["a", "b", "c"], "pen pen pen"),
        ("pos", ["neg", None, "pending"], ["b"], "neg pen pen"),
        ("pos", ["neg", "inconclusive", "pos"], ["b"], "neg pen pos"),
        ("pos", "neg", [], "rev rev rev"),
        ("neg", [None, "pos", "neg"], [], "neg rev neg"),
        (["pos", "neg", None], None, [], "rev rev rev"),
        (["neg", "invalid", None], None, [], "rev rev rev"),
        ("invalid", ["neg", "pos", "neg"], [], "neg pos neg"),
    ],
)
def test_one_dorfman_pool(pool, retests, tests, calls):
    assert dorfman(pool, retests) == (tests, calls)


def test_headers_may_be_spelt_as_words():
    sheet = pd.DataFrame({"Pool": 1, "Pool Result": "pos", "RESULT": ["pos", "neg"]})
    day = pb.next_tests(sheet, "dorfman:2")
    assert list(day.sheet) == [*sheet, "next_test", "call", "call_reason"]
    assert day.calls["call"].tolist() == ["positive", "negative"]


def test_confirmation():
    confirm = ["pos", "neg", None]
    assert dorfman("pos", "pos", "dorfman:3+confirm:1", confirm_1=confirm) == (["c"], "pos rev pen")


def test_an_array_waits_for_its_columns_and_gives_wells():
    sheet = pb.assign(6, "array:2x3", grouping="arrival").assign(id=list("abcdef"))
    sheet["row_pool_result"] = [0, 0, 0, 1, 1, 1]
    day = pb.next_tests(sheet, "array:2x3", id="id")
    assert day.worklist()["plate-well"].tolist() == ["1-A1 to 1-B1", "1-A2 to 1-B2", "1-A3 to 1-B3"]
    assert day.calls["call"].tolist() == ["negative"] * 3 + ["pending"] * 3
    sheet["column_pool_result"] = [0, 1, 0] * 2
    for known in (sheet, sheet.drop(columns=["array", "array_row", "array_column"])):
        tests = pb.next_tests(known[::-1], "array:2x3", id="id").tests
        assert tests[["members", "positions"]].to_numpy().tolist() == [[["e"], ["1-B2"]]]


def test_wide_and_long_sheets_split_a_pool_for_either_pathogen():
    wide = pd.DataFrame({"id": ["a", "b"], "pool": 1, "pool_CT": "pos", "pool_NG": "neg"})
    wide[["CT", "NG"]] = [["pos", "neg"], [None, None]]
    long = pd.concat(
        wide[["id", "pool"]].assign(
            target=name, pool_result=wide[f"pool_{name}"], result=wide[name]
        )
        for name in ("CT", "NG")
    )
    columns = {"pools": [("pool", "pool_{}")], "result": "{}", "pathogen": "CT,NG"}
    for sheet, settings in [(wide, columns), (long, {"pathogen": "target"})]:
        day = pb.next_tests(sheet, "dorfman:2", id="id", **settings)
        assert day.tests["members"].tolist() == [["b"]]
        assert day.calls[["id", "pathogen", "call"]].agg(" ".join, axis=1).tolist() == [
            "a CT positive",
            "a NG negative",
            "b CT pending",
            "b NG negative",
        ]
    assert day.sheet["call"].tolist() == ["positive", "pending", "negative", "negative"]


def test_the_protocol_splits_a_pool_that_the_sheet_does_not():
    sheet = pd.DataFrame({"id": list("abcdefgh"), "pool": [1, 2] * 4, "pool_result": [0, 1] * 4})
    day = pb.next_tests(sheet, "halving:4", id="id")
    assert day.tests["members"].tolist() == [["b", "d"], ["f", "h"]]
    assert day.sheet["pool_2"].notna().tolist() == [False, True] * 4
    assert pb.next_tests(day.sheet[::-1], "halving:4", id="id").tests["members"].tolist() == [
        ["d", "b"],
        ["h", "f"],
    ]


def test_what_the_lab_typed_over_a_call_is_kept():
    sheet = pd.DataFrame({"pool": 1, "pool_result": "pos", "result": ["neg", None]})
    first = pb.next_tests(sheet, "dorfman:2").sheet
    first.loc[1, "result"] = "neg"
    second = pb.next_tests(first, "dorfman:2").sheet
    assert list(second) == list(first)
    assert second["next_test"].isna().all()
    second.loc[0, ["call", "next_test"]] = ["negative", "ask for a new swab"]
    with pytest.warns(pb.DataWarning, match="is kept in"):
        third = pb.next_tests(second, "dorfman:2").sheet
    assert third.loc[0, ["call", "typed_call", "typed_next_test"]].tolist() == [
        "review",
        "negative",
        "ask for a new swab",
    ]


def test_risks_follow_their_index_and_a_contradiction_has_no_chance_under_a_perfect_assay():
    sheet = pd.DataFrame({"pool": [1, 1, 2, 2], "pool_result": 1}, index=list("wxyz"))
    sheet["result"] = [None, None, 0, 0]
    risk = pd.Series([0.1, 0.3, 0.2, 0.2], sheet.index).sort_values()
    calls = pb.next_tests(sheet, "dorfman:2", risk=risk, sensitivity=1, specificity=1).calls
    expected = [0.1 / 0.37, 0.3 / 0.37, np.nan, np.nan]
    assert calls["posterior"].tolist() == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("changes", "protocol", "message"),
    [
        ({}, "dorfman:2", "at most 2"),
        ({"pool_2_result": 1}, "dorfman:4", "would not read"),
        ({"second PCR": "neg"}, "dorfman:4", "'second PCR'.*has no 'result'"),
        ({"confirm_1": 0}, "dorfman:4", "would not read"),
        ({"pool": [1, 1, 2, 2], "pool_2": [1, 2, 2, 3]}, "halving:4", "spans pools"),
        ({"pool": [1, 1, 1, None]}, "dorfman:4", "names no such pool"),
        ({"pool": [1, 1, 1, None]}, "master:4", "only pools are tested"),
        ({"id": list("abca")}, "dorfman:4", "'a'"),
        ({"result": "maybe"}, "dorfman:4", "neither positive nor negative"),
    ],
)
def test_a_sheet_that_does_not_suit_the_protocol_is_refused(changes, protocol, message):
    sheet = pd.DataFrame({"id": list("abcd"), "pool": 1, "pool_result": 1} | changes)
    with pytest.raises(pb.InputError, match=message):
        pb.next_tests(sheet, protocol, id="id")


def test_pool_numbers_may_restart_each_day():
    sheet = pd.DataFrame({"day": [1, 1, 2, 2], "pool": 1, "PCR": list("++--"), "retest": None})
    day = pb.next_tests(sheet, "dorfman:2", pools=[("day,pool", "PCR")], result="retest")
    assert day.tests["members"].tolist() == [[0], [1]]
    assert list(day.sheet) == [*sheet, "next_test", "call", "call_reason"]


def test_a_pool_whose_rows_disagree_is_for_review_whatever_its_retests_say():
    sheet = pd.DataFrame({"id": list("abcd"), "pool": [1, 1, 2, 2]})
    sheet = sheet.assign(pool_result=["pos", "neg"] * 2, result=["neg", "neg", "neg", "pos"])
    assert pb.next_tests(sheet, "dorfman:2", id="id").calls["call"].tolist() == ["review"] * 4


@pytest.mark.filterwarnings("ignore:Left out")
def test_a_selection_of_rows_may_not_cut_a_pool():
    sheet = pd.DataFrame({"day": [1, 1, 2, 2], "ward": list("abab"), "pool": 1, "pool_result": 1})
    assert pb.next_tests(sheet, "dorfman:2", where="day=2").tests["members"].tolist() == [[2], [3]]
    with pytest.raises(pb.InputError, match="row 0: `where=` leaves out part of a pool"):
        pb.next_tests(sheet[:2].assign(result=[1, 0]), "dorfman:2", where="ward=b")


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize("order", [["day", "pool"], ["day", "ward"]])
def test_a_cut_pool_is_noticed_where_pool_numbers_are_reused(order):
    sheet = pd.DataFrame({"day": [1] * 4 + [2] * 4, "pool": [1, 1, 2, 2] * 2, "pool_result": 1})
    sheet = sheet.assign(ward=list("abababab")).sort_values(order, kind="stable")
    assert len(pb.next_tests(sheet, "dorfman:2", where="day=2").tests) == 4
    for where in [["day=2", "ward=a"], ["ward=a"]][: 1 + ("pool" in order)]:
        with pytest.raises(pb.InputError, match="leaves out part of a pool"):
            pb.next_tests(sheet, "dorfman:2", where=where)


@pytest.mark.filterwarnings("ignore:Left out")
def test_a_cut_pool_is_noticed_with_a_row_for_each_pathogen():
    sheet = pd.DataFrame({"id": list("aabb"), "target": ["CT", "NG"] * 2, "pool": 1})
    with pytest.raises(pb.InputError, match="leaves out part of a pool"):
        pb.next_tests(sheet, "dorfman:2", id="id", pathogen="target", where="id=a")


def calls_of(sheet, protocol="dorfman:3", **settings):
    day = pb.next_tests(sheet, protocol, id="id", **settings)
    return " ".join(day.calls["call"].str[:3])


TWO_POOLS = pd.DataFrame({"id": list("abcdef"), "pool": [1, 1, 1, 2, 2, 2]})


def test_blanks_are_negative_if_the_lab_says_so_but_not_in_an_empty_column():
    sheet = TWO_POOLS.assign(pool_result=["pos"] * 3 + [None] * 3, result=None)
    assert calls_of(sheet) == "pen pen pen pen pen pen"
    with pytest.warns(pb.DataWarning, match="Nothing is written in 'result'"):
        assert calls_of(sheet, negative="blank") == "pen pen pen neg neg neg"
    sheet.loc[1, "result"] = "pos"
    assert calls_of(sheet, negative="blank") == "neg pos neg neg neg neg"


@pytest.mark.parametrize("settings", [{}, {"dash": "not-retested"}])
def test_a_dash_beside_a_word_for_positive_is_asked_about(settings):
    sheet = TWO_POOLS.assign(pool_result=["pos"] * 3 + ["neg"] * 3, result=["pos", *"-----"])
    with pytest.raises(pb.Question) as asked:
        calls_of(sheet, **settings)
    negative, not_tested = (settings | answer.settings for answer in asked.value.answers[:2])
    assert calls_of(sheet, **negative) == "pos neg neg neg neg neg"
    assert calls_of(sheet, **not_tested) == "pos pen pen neg neg neg"


@pytest.mark.parametrize(
    ("retests", "calls"),
    [
        ([None, "lost", "QNS"], "neg rev rev"),
        ([None, "not tested", "pending"], "neg neg neg"),
        (["NR", "NR", "QNS"], "neg neg rev"),
    ],
)
def test_a_negative_pool_does_not_clear_a_specimen_that_could_not_be_tested(retests, calls):
    sheet = TWO_POOLS[:3].assign(pool_result="neg", result=retests)
    assert calls_of(sheet, not_tested=["lost", "NR"]) == calls


def test_specimens_tested_alone_under_a_placeholder():
    sheet = TWO_POOLS.assign(pool=[1, 1, 1, *["single"] * 3], pool_result=[0, 0, 0, 1, 0, None])
    with pytest.raises(pb.Question, match="placeholder"):
        calls_of(sheet)
    assert calls_of(sheet, blank="single") == "neg neg neg pos neg pen"


@pytest.mark.filterwarnings("ignore:Left out")
def test_a_long_sheet_whose_pathogens_differ_in_pools_or_specimens():
    ct = pd.DataFrame({"id": list("abcd"), "target": "CT", "pool": [1, 1, 2, 2], "pool_result": 0})
    ng = ct.assign(target="NG", pool=[3, 4, 3, 4], pool_result=[0, 1, 0, 1])
    for others, cause in [(ng, "different pools"), (ct[:3].assign(target="NG"), "no row for 'NG'")]:
        with pytest.raises(pb.InputError, match=cause):
            calls_of(pd.concat([ct, others]), "dorfman:2", pathogen="target")
    one = {"pathogen": "target", "where": "target=NG"}
    assert calls_of(pd.concat([ct, ng]), "dorfman:2", **one) == "neg pen neg pen"


@pytest.mark.parametrize(
    ("pools", "results", "dated"),
    [("1122", "nnnn", False), ("1122", "n.n.", False), ("1212", "nn..", True)],
)
def test_today_s_pools_do_not_take_yesterday_s_results(pools, results, dated):
    one = pd.DataFrame({"pool": list(pools), "pool_result": list(results), "day": 1})
    sheet = pd.concat([one, one.assign(pool_result=None, day=2)]).assign(id=range(8))
    with pytest.raises(pb.Question) as asked:
        calls_of(sheet if dated else sheet.drop(columns="day"), "informative")
    assert asked.value.name == "pool-numbers-restart"
    by_day = calls_of(sheet, "informative", pools=[("day,pool", "pool_result")])
    assert by_day == "neg neg neg neg pen pen pen pen"


@pytest.mark.parametrize("protocol", ["dorfman:5", "informative", "array:3x4"])
def test_results_on_each_pool_s_first_row_raise_no_question(protocol):
    risk = np.random.default_rng(0).beta(0.7, 20, 103)
    sheet = pb.screen(risk, protocol, random_state=0, **POOR).table()
    sheet["day"] = np.arange(103) // 40
    expected = pb.next_tests(sheet, protocol).calls
    for name in {"pool", "row_pool", "column_pool"} & set(sheet):
        sheet[f"{name}_result"] = sheet[f"{name}_result"].mask(sheet[name].duplicated())
    pd.testing.assert_frame_equal(pb.next_tests(sheet, protocol).calls, expected)


@pytest.mark.filterwarnings("ignore:3 rows of")
@pytest.mark.parametrize("columns", [{}, {"result": None}, {"result": ["pos", *[None] * 5]}])
def test_joined_retests_fill_the_sheet(columns):
    sheet = TWO_POOLS.assign(pool_result=[1, 1, 1, 0, 0, 0], **columns)
    export = pd.DataFrame({"id": list("abc"), "result": ["pos", "neg", "neg"]})
    assert calls_of(sheet, join=(export, "id")) == "pos neg neg neg neg neg"


def test_a_joined_export_with_a_row_for_each_target():
    export = pd.DataFrame(
        {"pool": [1, 1, 2, 2], "target": ["CT", "NG"] * 2, "Ct": [40, 30, 40, 40]}
    )
    reading = {"pools": [("pool", "Ct")], "ct_below": 38, "pathogen": "target"}
    with pytest.warns(pb.DataWarning, match="holds only their calls"):
        day = pb.next_tests(TWO_POOLS, "dorfman:3", id="id", join=(export, "pool"), **reading)
    sheet = day.sheet
    assert set(sheet["call_CT"]) == {"negative"}
    assert sheet["call_NG"].tolist() == ["pending"] * 3 + ["negative"] * 3


@pytest.mark.parametrize("columns", [{}, {"pool_result": ["neg"] * 6 + [None] * 6}])
def test_one_joined_result_does_not_serve_two_days_pools(columns):
    days = pd.concat([TWO_POOLS.assign(day=day) for day in (1, 2)]).assign(id=range(12), **columns)
    export = pd.DataFrame({"pool": [1, 2], "pool_result": "neg", "day": 1})
    pools = [("day,pool", "pool_result")]
    with pytest.raises(pb.InputError, match="different pools"):
        calls_of(days, pools=pools, join=(export.drop(columns="day"), "pool"))
    with pytest.raises(pb.InputError, match="different pools"):
        pb.read(days, pools=pools, join=(export.drop(columns="day"), "pool"), **POOR)
    with pytest.warns(pb.DataWarning, match="6 rows"):
        calls = calls_of(days, pools=pools, join=(export, "day,pool"))
    assert calls.split() == ["neg"] * 6 + ["pen"] * 6


def test_one_pathogen_s_results_do_not_make_another_s_empty_column_negative():
    sheet = TWO_POOLS.assign(pool_result_CT=["pos"] * 3 + [None] * 3, pool_result_NG=None)
    with pytest.warns(pb.DataWarning, match="Nothing is written in"):
        day = pb.next_tests(sheet, "dorfman:3", id="id", pathogen=["CT", "NG"], negative="blank")
    assert set(day.sheet["call_NG"]) == {"pending"}
    assert day.sheet["call_CT"].tolist() == ["pending"] * 3 + ["negative"] * 3


@pytest.mark.filterwarnings("ignore:3 rows of", "ignore:Nothing is written in 'result'")
def test_a_pool_that_the_export_lacks_is_negative_only_if_the_lab_says_so():
    reading = {"join": (pd.DataFrame({"pool": [1], "pool_result": "pos"}), "pool")}
    reading["negative"] = "blank"
    with pytest.warns(pb.DataWarning, match="1 test with no 'pool_result' and no row"):
        assert calls_of(TWO_POOLS, **reading) == "pen pen pen pen pen pen"
    assert calls_of(TWO_POOLS, **reading, accept="unmatched-keys") == "pen pen pen neg neg neg"


@pytest.mark.filterwarnings("ignore::poolboost.DataWarning")
def test_the_updated_sheet_tells_blank_negatives_from_pools_not_yet_run():
    def updated(sheet, key, **export):
        join = pd.DataFrame(export), key
        return pb.next_tests(sheet, "dorfman:2", id="id", join=join, negative="blank").sheet

    sheet = pd.DataFrame({"id": list("abcdef"), "pool": [1, 1, 2, 2, 3, 3]})
    sheet = updated(sheet, "pool", pool=[1, 2], pool_result=[None, "pos"])
    sheet = updated(sheet, "id", id=["c", "d"], result=["pos", None])
    assert " ".join(sheet["call"].str[:3]) == "neg neg pos neg pen pen"
    sheet = updated(sheet, "pool", pool=[3], pool_result=[None])
    assert " ".join(sheet["call"].str[:3]) == "neg neg pos neg neg neg"


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize("columns", [{}, {"pool_result": None}])
def test_joined_results_are_written_only_into_their_own_rows(columns):
    sheet = pd.concat([TWO_POOLS.assign(target=name) for name in ("CT", "NG")]).assign(**columns)
    export = pd.DataFrame({"pool": [1, 2] * 2, "target": ["CT"] * 2 + ["NG"] * 2})
    reading = {"id": "id", "join": (export.assign(pool_result=list("nnny")), "pool")}
    one = pb.next_tests(sheet, "dorfman:3", where="target=CT", **reading).sheet
    assert one["pool_result"].fillna(".").tolist() == list("nnnnnn......")
    both = pb.next_tests(sheet, "dorfman:3", pathogen="target", **reading).sheet
    assert both["pool_result"].tolist() == list("nnnnnnnnnyyy")


@pytest.mark.filterwarnings("ignore::poolboost.DataWarning")
def test_an_earlier_day_s_export_does_not_clear_today_s_pools():
    export = pd.DataFrame({"pool": [1, 2, 3, 1], "pool_result": "neg"})
    export["date"] = ["2026-03-02"] * 3 + ["2026-03-03"]
    sheet = pd.DataFrame({"id": range(6), "pool": [1, 1, 2, 2, 3, 3], "date": "2026-03-03"})
    calls = calls_of(sheet, "dorfman:2", join=(export, "pool"), where="date=2026-03-03")
    assert calls == "neg neg pen pen pen pen"


def test_pending_gives_way_for_each_pathogen():
    sheet = TWO_POOLS.assign(pool_result_CT="pending", pool_result_NG=["neg"] * 3 + ["pending"] * 3)
    export = pd.DataFrame({"pool": [1, 2], "pool_result_CT": 0, "pool_result_NG": 0})
    day = pb.next_tests(sheet, "dorfman:3", id="id", pathogen=["CT", "NG"], join=(export, "pool"))
    assert set(day.calls["call"]) == {"negative"}


def export(key, **columns):
    return pd.DataFrame(columns), key


@pytest.mark.filterwarnings("ignore::poolboost.DataWarning")
def test_two_exports_that_fill_one_column_are_both_saved_and_both_checked():
    join = [
        export("pool", pool=[1], pool_result="pos"),
        export("pool", pool=[2], pool_result="neg"),
    ]
    sheet = pb.next_tests(TWO_POOLS, "dorfman:3", id="id", join=join).sheet
    assert sheet["pool_result"].tolist() == ["pos"] * 3 + ["neg"] * 3
    days = pd.concat([TWO_POOLS.assign(day=1), TWO_POOLS[:3].assign(day=2)]).assign(id=range(9))
    with pytest.raises(pb.InputError, match="different pools"):
        calls_of(days, pools=[("day,pool", "pool_result")], join=join)


@pytest.mark.filterwarnings("ignore::poolboost.DataWarning")
def test_pools_left_out_do_not_turn_negative_when_an_export_fills_their_column():
    sheet = TWO_POOLS.assign(site=list("NNNSSS"))
    join = export("pool", pool=[1, 2], pool_result=["neg", "pos"])
    day = pb.next_tests(sheet, "dorfman:3", id="id", join=join, where="site=N", negative="blank")
    assert calls_of(day.sheet, negative="blank") == "neg neg neg pen pen pen"


@pytest.mark.filterwarnings("ignore::poolboost.DataWarning")
@pytest.mark.parametrize(
    ("where", "day"), [("date=2026-03-02", "2026-03-09"), ("date<=2026-03-02", "2026-04-20")]
)
def test_a_later_batch_s_export_does_not_clear_the_chosen_day_s_pools(where, day):
    join = export("pool", pool=[1, 2], pool_result="neg", date=day)
    sheet = TWO_POOLS.assign(date="2026-03-02")
    join[0].loc[2] = [3, "neg", "2026-03-02"]
    assert calls_of(sheet, join=join, where=where) == "pen pen pen pen pen pen"


@pytest.mark.filterwarnings("ignore::poolboost.DataWarning")
@pytest.mark.parametrize("first_day", [{}, {"where": "target=CT"}])
def test_an_export_s_other_columns_do_not_hide_the_next_day_s_pools(first_day):
    join = export("pool", pool=[1], pool_result="neg", target="CT")
    sheet = pb.next_tests(TWO_POOLS, "dorfman:3", id="id", join=join, **first_day).sheet
    join = export("pool", pool=[2], pool_result="pos", target="CT")
    day = pb.next_tests(sheet, "dorfman:3", id="id", join=join, where="target=CT")
    assert day.tests["members"].sum() == TWO_POOLS["id"].tolist()[3:]


def test_a_late_positive_pool_s_blank_retests_are_still_to_run():
    sheet = TWO_POOLS.assign(pool_result="pos", result=["pos", *[None] * 5])
    with pytest.warns(pb.DataWarning, match="retests count as still to run"):
        assert calls_of(sheet, negative="blank") == "pos neg neg pen pen pen"
    sheet.loc[3, "result"] = "neg"
    assert calls_of(sheet, negative="blank") == "pos neg neg rev rev rev"


@pytest.mark.filterwarnings("ignore::poolboost.DataWarning")
@pytest.mark.parametrize("word", ["pending", "invalid"])
def test_blank_retests_do_not_clear_a_pool_without_a_result(word):
    sheet = TWO_POOLS.assign(pool_result=["pos"] * 3 + [word] * 3, result=["pos", *[None] * 5])
    assert calls_of(sheet, negative="blank") == "pos neg neg pen pen pen"


@pytest.mark.filterwarnings("ignore::poolboost.DataWarning")
def test_blank_retests_of_a_pending_pool_are_no_tests():
    sheet = TWO_POOLS.assign(pool_result=["pos"] * 3 + ["pending"] * 3, result=["pos", *[None] * 5])
    reading = {"pools": [("pool", "pool_result")], "result": "result", "negative": "blank"}
    assert pb.read(sheet, **reading, **POOR)[1].n_tests == 4


@pytest.mark.filterwarnings("ignore:Nothing is written in 'result'")
def test_an_array_s_blank_lines_are_negative_and_raise_no_question():
    grid = pd.DataFrame({"id": range(9), "row_pool": np.repeat([1, 2, 3], 3)})
    grid["column_pool"] = [1, 2, 3] * 3
    join = [
        export("row_pool", row_pool=[1, 2, 3], row_pool_result=["pos", "pos", None]),
        export("column_pool", column_pool=[1, 2, 3], column_pool_result=[None, "pos", None]),
    ]
    day = pb.next_tests(grid, "array:3x3", id="id", join=join, negative="blank")
    assert day.tests["members"].sum() == [1, 4]


def test_blank_retests_of_an_array_s_unmatched_line_are_negative():
    grid = pd.DataFrame({"id": range(4), "row_pool": [1, 1, 2, 2], "column_pool": [1, 2, 1, 2]})
    grid = grid.assign(row_pool_result=[1, 1, 0, 0], column_pool_result=0)
    sheet = grid.assign(result=[1, None, None, None])
    assert calls_of(sheet, "array:2x2", negative="blank") == "pos neg neg neg"


@pytest.mark.filterwarnings("ignore::poolboost.DataWarning")
@pytest.mark.parametrize("negative", ["neg", None])
@pytest.mark.parametrize("protocol", ["dorfman:4", "array:3x3", "hierarchy:8,4,1"])
def test_exports_of_some_tests_each_day_end_in_the_calls_of_a_typed_sheet(protocol, negative):
    typed = replay(protocol, [], 40, seed=5)[0].sheet
    exported_in_parts(typed, protocol, negative, np.random.default_rng(5))


def exported_in_parts(typed, protocol, negative, rng):
    sheet = typed.filter(regex="^id$|pool(_\\d)?$")
    reading = {"id": "id"} | ({} if negative else {"negative": "blank"})
    day, finished = pb.next_tests(sheet, protocol, **reading), typed["call"]
    ordered, done = set(), set()
    while waiting := sorted((ordered := ordered | orders_of(day)) - done):
        run = [waiting[i] for i in rng.permutation(len(waiting))[: 1 + len(waiting) // 2]]
        join, done = [], done | set(run)
        for name in {name for name, _ in run}:
            key, result = ("id", "result") if name == "alone" else (name, f"{name}_result")
            rows = typed.loc[[row for each, row in run if each == name], [key, result]]
            words = np.where(rows[result], "pos", negative)
            words[0] = words[0] or "neg"  # An export that is all blank shows no run.
            join.append((rows.assign(**{result: words}), key))
        day = pb.next_tests(day.sheet, protocol, join=join, **reading)
        called = day.sheet["call"].isin(["negative", "positive"]) & (finished != "review")
        assert day.sheet["call"][called].equals(finished[called])
    assert day.sheet["call"].equals(finished)


def orders_of(day):
    return {(test.test.split()[0], test.members[0]) for test in day.tests.itertuples()}
