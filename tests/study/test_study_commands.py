import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import poolboost as pb
from poolboost.cli.main import main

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
    assert "Recommended for 3,000 people: dorfman:5." in printed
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
