import datetime
import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.special import expit

import poolboost as pb
from poolboost.cli.main import main
from poolboost.report.spreadsheets import workbook

ASSAY = "--se 0.95 --sp 0.98"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    pd.DataFrame(
        {
            "barcode": [f"{number:04d}" for number in range(103)],
            "age": rng.permutation(103) + 15,
            "site": rng.integers(1, 4, 103),
            "infected": rng.choice(["yes", "no"], 103, p=[0.15, 0.85]),
            "gap": [None, *np.full(102, 0.1)],
        }
    ).to_csv("people.csv", index=False)


def run(line, code=0):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def as_set(tests):
    return sorted(zip((sorted(m) for m in tests.members), tests.results.tolist(), strict=True))


@pytest.mark.parametrize(
    ("protocol", "pools"),
    [
        ("individual+confirm:1", []),
        ("master:5", ["pool"]),
        ("hierarchy:10,4/3/3,1", ["pool", "pool_2"]),
        ("array:8x12", ["row_pool", "column_pool"]),
        ("dorfman:6+confirm:1", ["pool"]),
        ("halving:7", ["pool", "pool_2", "pool_3"]),
        ("array:4x5+master", ["pool", "row_pool", "column_pool"]),
    ],
)
def test_both_layouts_of_the_files_hold_the_same_tests(protocol, pools):
    printed = run(f"simulate --example clinic --people 403 --protocol {protocol} {ASSAY} --out sim")
    _, listed = pb.read("sim/specimens.csv", tests="sim/tests.csv", id="id")
    alone = pd.read_csv("sim/specimens.csv").filter(regex="^(result|confirm)").columns
    _, wide = pb.read(
        "sim/specimens.csv",
        pools=[(pool, f"{pool}_result") for pool in pools],
        result=list(alone),
        sensitivity=0.95,
        specificity=0.98,
    )
    assert as_set(listed) == as_set(wide)
    assert f" {listed.n_tests}, or" in printed.stdout


def test_the_suggested_fit_runs_and_its_model_plans_assigns_and_simulates():
    printed = run(f"simulate --example clinic --people 600 --protocol dorfman:4 {ASSAY} --out sim")
    run(printed.stdout.split("poolboost ")[-1] + " --quick")
    with_model = "sim/specimens.csv --model sim/fit/model.json --protocol master:4"
    risk = pd.read_csv("sim/fit/predictions.csv")["risk"]
    planned = json.loads(run(f"plan {with_model} {ASSAY} --json --threads 1").stdout)
    assert planned["estimates"][0]["value"] == pytest.approx(risk.mean(), rel=1e-4)
    assert "Add --id" in run(f"assign {with_model} --out bench.csv").stderr
    assert risk.groupby(pd.read_csv("bench.csv")["pool"]).max().is_monotonic_increasing
    run(f"simulate {with_model} {ASSAY} --out again")
    assert list(pd.read_csv("again/truth.csv")["risk"]) == pytest.approx(list(risk), rel=1e-4)


def test_known_statuses_are_pooled_and_kept_out_of_the_labs_files():
    printed = run(
        "simulate people.csv --status infected --id barcode --covariates age,site "
        "--categorical site --by age --protocol master:5 --se 1 --sp 1 --out sim"
    )
    people, specimens = (
        pd.read_csv(f, dtype={0: str}) for f in ("people.csv", "sim/specimens.csv")
    )
    assert list(specimens) == ["id", "age", "site", "pool", "pool_result"]
    assert specimens["id"].equals(people["barcode"])
    assert specimens["pool"].equals((people["age"] - 15) // 5 + 1)
    any_infected = (people["infected"] == "yes").groupby(specimens["pool"]).transform("any")
    assert (specimens["pool_result"] == any_infected).all()
    assert "--categorical site" in printed.stdout


@pytest.mark.parametrize("se", ["0.9,0.99", "1=0.99,4=0.9", "pool=0.9 --se individual=0.99"])
def test_ways_to_write_the_accuracy(se):
    run(f"simulate --prevalence 0.2 --people 80 --protocol dorfman:4 --se {se} --sp 1 --out sim")
    assert pd.read_csv("sim/tests.csv").groupby("stage")["se"].mean().round(9).tolist() == [
        0.9,
        0.99,
    ]


def test_a_filled_in_sheet_is_read_and_never_overwritten_by_accident():
    line = "assign people.csv --id barcode --keep age --by age --batch site --protocol dorfman:4 "
    printed = run(line + "--worklist --out bench.csv")
    sheet = pd.read_csv("bench.csv", dtype={"barcode": str})
    sites = pd.read_csv("people.csv", dtype={"barcode": str}).merge(sheet)
    assert len(sites) == 103
    assert sheet["pool"].dropna().is_monotonic_increasing
    assert (sites.groupby("pool")["site"].nunique() == 1).all()

    sheet.loc[sheet["pool"].notna(), "pool_result"] = 0
    sheet.loc[sheet["pool"].isna(), "result"] = 0
    sheet.to_csv("bench.csv", index=False)
    filled = Path("bench.csv").read_text()
    assert (
        "103 specimens" in run(f"check bench.csv {printed.stdout.splitlines()[-1]} {ASSAY}").stdout
    )
    assert "may hold results" in run(line + "--out bench.csv", code=2).stderr
    assert Path("bench.csv").read_text() == filled
    run(line + "--out bench.csv --overwrite")
    assert Path("bench.csv").read_text() != filled


def test_plan_prints_a_table_and_writes_a_plot():
    printed = run(
        f"plan --prevalence 0.05 {ASSAY} --people 3000 --goal diagnose --protocol dorfman "
        "--sizes 3-30 --threads 1 --out plan"
    ).stdout
    assert "Recommended for 3,000 specimens: dorfman:5." in printed
    assert printed.splitlines()[1].split()[:5] == ["dorfman:5", "3000", "1291", "0.430", "0.9025"]
    assert len(pd.read_csv("plan/designs.csv")) == 29
    assert Path("plan/plan.png").read_bytes().startswith(b"\x89PNG")


def test_plan_shows_monte_carlo_errors():
    printed = run(
        "plan people.csv --coefficient Intercept=-1 --coefficient age=-0.03 --tests 500 "
        f"--protocol halving:8 --simulated 2000 --threads 1 {ASSAY}"
    ).stdout
    assert "±" in next(line for line in printed.splitlines() if line.startswith("halving:8"))


SIMULATE = f"simulate --protocol dorfman:4 {ASSAY} --out out"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{SIMULATE}", "exactly one of"),
        (f"{SIMULATE} --prevalence 0.1", "take --people"),
        (f"{SIMULATE} --prevalence 5 --people 10", "5% is 0.05"),
        (f"{SIMULATE} --prevalence 0.1 --people 99999999999", "from 1 to"),
        (f"{SIMULATE} --risk age", "Name the DATA"),
        (f"{SIMULATE} people.csv --risk age", "rows 2, 3"),
        (f"{SIMULATE} people.csv --risk gap", "blank in row 2"),
        (f"{SIMULATE} people.csv --status infected --grouping alike", "say by what"),
        (f"{SIMULATE} people.csv --status infected --covariates infected", "outcome"),
        (f"plan --prevalence 0.1 {ASSAY} --out out", "exactly one limit"),
        (f"plan --prevalence 0.1 {ASSAY} --people 9 --sizes 9-2 --out out", "write sizes"),
        ("assign people.csv --protocol individual --out out", "no pools"),
        ("assign people.csv --protocol master:4 --batch gap --out out", "blank in row 2"),
        ("assign people.csv --protocol master:4 --out people.csv", "is an input"),
        ("assign people.csv --protocol master:4 --out out/bench.xls", "written as CSV or xlsx"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(line, message):
    assert message in run(line, code=2).stderr
    assert not Path("out").exists()


def test_whole_numbers_are_carried_over_as_such():
    line = "simulate people.csv --status infected --covariates age --protocol master:5 --out s"
    run(f"{line} {ASSAY}")
    assert pd.read_csv("s/specimens.csv", dtype=str)["age"].str.isdecimal().all()


def test_a_row_without_an_id_gets_no_place_in_a_pool():
    Path("gaps.csv").write_text("barcode,note\nA1,\n,trap empty\nA2,\n")
    assert "row 3" in run("assign gaps.csv --id barcode --protocol master:2 --out b.csv", 2).output
    assert not Path("b.csv").exists()


def test_a_model_may_be_named_by_its_folder():
    X, tests = pb.read("people.csv", ["age"], result="infected", sensitivity=1, specificity=1)
    Path("fit").mkdir()
    pb.PoolGLM().fit(X, tests).save("fit/model.json")
    run("assign people.csv --protocol dorfman:5 --model fit --out a.csv")
    run("assign people.csv --protocol dorfman:5 --model fit/model.json --out b.csv")
    assert Path("a.csv").read_text() == Path("b.csv").read_text()
    Path("gaps.csv").write_text("id,age\n1,20\n2,\n")
    assert "row 3" in run("assign gaps.csv --protocol dorfman:5 --model fit --out c.csv", 2).output


def printed_commands(result):
    return {
        line.split()[1]: line.split(None, 1)[1]
        for line in result.stdout.splitlines()
        if line.startswith("  poolboost ")
    }


@pytest.mark.parametrize(
    "truth", ["--risk risk", "--coefficient Intercept=-3.2 --coefficient x=1.1"]
)
def test_the_printed_commands_reach_the_precision_of_the_plan(truth):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 20_000).round(4)
    risk = expit(-3.2 + 1.1 * x)
    pd.DataFrame({"id": range(len(x)), "x": x, "risk": risk}).to_csv("specimens.csv", index=False)
    line = f"plan specimens.csv {truth} {ASSAY} --protocol master:10 --grouping alike"
    planned = json.loads(run(f"{line} --min-efficiency 0 --json --threads 1").stdout)
    commands = {text.split()[1]: text.split(None, 1)[1] for text in planned["commands"]}
    promised = {row["estimate"]: row for row in planned["estimates"] if row["grouping"] == "alike"}
    run(commands["assign"])
    sheet = pd.read_csv("bench.csv")
    infected = pd.Series(rng.random(len(x)) < risk).groupby(sheet["pool"]).any()
    results = infected.map({True: 0.95, False: 0.02}) > rng.random(len(infected))
    sheet.assign(pool_result=sheet["pool"].map(results)).to_csv("bench.csv", index=False)
    (found,) = json.loads(run(f"{commands['prevalence']} --json").stdout)
    error = promised["prevalence"]["std_error"]
    assert (found["upper"] - found["lower"]) / 2 / 1.96 == pytest.approx(error, rel=0.15)
    assert found["estimate"] == pytest.approx(risk.mean(), abs=3 * error)
    if "x" in promised:
        slope = json.loads(run(f"{commands['glm']} --json").stdout)["std_errors"]["x"]
        assert slope == pytest.approx(promised["x"]["std_error"], rel=0.15)


@pytest.mark.parametrize(
    ("sorting", "column"), [("--by age", "age"), ("--grouping alike", "log_odds")]
)
def test_simulate_keeps_what_the_pools_were_sorted_by(sorting, column):
    people = pd.read_csv("people.csv")
    people.assign(risk=people["age"] / 400).to_csv("people.csv", index=False)
    printed = run(
        f"simulate people.csv --risk risk {sorting} --protocol master:3 {ASSAY} --out sim"
    )
    assert pd.read_csv("sim/specimens.csv").sort_values(column)["pool"].is_monotonic_increasing
    analysis = printed_commands(printed)["prevalence"]
    assert f"--covariates {column}" in analysis
    assert "mean fitted risk" in run(analysis).stdout


def test_a_plans_regression_keeps_the_models_codes_as_categories():
    terms = "--covariates site --categorical site"
    run(f"glm people.csv --result infected {ASSAY} {terms} --quick --out f")
    printed = run(f"plan people.csv --model f {ASSAY} --protocol master:3 --threads 1")
    assert "--categorical site" in printed_commands(printed)["glm"]


def test_simulate_replaces_no_file_of_the_labs():
    Path("lab").mkdir()
    Path("lab/specimens.csv").write_text("id\n1\n")
    run(f"simulate --prevalence 0.1 --people 8 --protocol dorfman:4 {ASSAY} --out lab", code=2)
    assert Path("lab/specimens.csv").read_text() == "id\n1\n"


def test_a_day_in_spreadsheets():
    people = pd.read_csv("people.csv", dtype=str)
    people["risk"] = np.where(people.index < 2, 0.96, 0.05)
    people.loc[5, "barcode"] = "<b>=1+1"
    people.to_csv("today.csv", index=False)
    line = f"assign today.csv --id barcode --protocol informative --risk risk {ASSAY}"
    assigned = json.loads(run(f"{line} --out bench.xlsx --page bench.html --json").stdout)
    sizes = np.array([len(test["members"]) for test in assigned["tests"]])
    pools = sizes[sizes > 1]
    expected = len(sizes) + pools @ (0.95 - 0.93 * 0.95**pools)
    assert (assigned["expected_tests"], len(sizes) - len(pools)) == (pytest.approx(expected), 2)
    page = Path("bench.html").read_text()
    assert "&lt;b&gt;=1+1" in page
    assert datetime.date.today().isoformat()[:4] in page

    truth = people.set_index("barcode")["infected"] == "yes"
    for turn, name in enumerate(["bench.xlsx", "0.xlsx", "1.xlsx"]):
        sheet = pd.read_excel(name, dtype=object, engine="openpyxl").set_index("barcode")
        if turn:
            assert sheet["Notes"].dropna().to_dict() == {"0007": "low volume, 2 µL"}
        else:
            sheet.loc["0007", "Notes"] = "low volume, 2 µL"
        follow = f"next {name} --id barcode --protocol informative"
        day = json.loads(run(f"{follow} --json").stdout)
        for test in day["tests"]:
            result = "Detected" if truth[test["members"]].any() else "Not detected"
            sheet.loc[test["members"][0], test["result_column"]] = result
        Path(name).write_bytes(workbook({"Specimens": sheet.reset_index()}))
        printed = run(f"{follow} --out {turn}.xlsx").stdout
    assert "Testing is complete" in printed
    assert {call["id"]: call["call"] == "positive" for call in day["calls"]} == truth.to_dict()
    layout = {"pools": [("pool", "pool_result")], "result": "result"}
    _, tests = pb.read("2.xlsx", **layout, sensitivity=0.95, specificity=0.98)
    assert f"Tests saved  {103 - tests.n_tests} of 103" in printed
    assert "is an input" in run(f"{follow} --out 1.xlsx --overwrite", code=2).stderr
    assert "may hold results" in run(f"{follow} --out bench.xlsx", code=2).stderr


def test_next_takes_ct_values_from_an_export_and_a_model():
    X, tests = pb.read("people.csv", ["age"], result="infected", sensitivity=1, specificity=1)
    model = pb.PoolGLM().fit(X, tests)
    model.save("model.json")
    Path("sheet.csv").write_text("id,age,tube\na,20,T1\nb,60,T1\nc,30,T2\nd,40,T2\n")
    Path("pcr.csv").write_text("tube,Ct\nT1,31.5\nT2,Undetermined\n")
    line = "next sheet.csv --id id --protocol dorfman:2 --join pcr.csv tube --pool tube Ct"
    day = json.loads(run(f"{line} --ct-below 38 --model model.json --se 1 --sp 1 --json").stdout)
    assert [test["members"] for test in day["tests"]] == [["a"], ["b"]]
    risk = model.predict(pd.DataFrame({"age": [20, 60]}))
    expected = [*risk / (1 - np.prod(1 - risk)), 0, 0]
    assert [call["posterior"] for call in day["calls"]] == pytest.approx(expected)


def test_rows_left_out_of_the_pools_are_not_ordered_alone():
    run("assign people.csv --id barcode --where site=1 --protocol master:4 --out bench.csv")
    day = json.loads(run("next bench.csv --id barcode --protocol master:4 --json").stdout)
    chosen = pd.read_csv("people.csv", dtype=str).query("site == '1'")["barcode"]
    assert sorted(one for test in day["tests"] for one in test["members"]) == list(chosen)


def test_a_threshold_among_sites_suggests_no_limit_that_ignores_them():
    aim = "--goal threshold --prevalence 0.005 --threshold 0.03 --icc 0.01 --pools-per-site 4"
    plan = json.loads(run(f"plan {aim} --sizes 25 --se 1 --sp 1 --json").stdout)
    (estimated,) = plan["commands"]
    assert "--random site" in estimated
    assert f"at most {plan['needed']['cut_off']} of the pools test positive" in plan["reason"]
