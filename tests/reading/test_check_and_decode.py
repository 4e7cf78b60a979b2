"""The commands ``check`` and ``decode``, and the options that every command shares."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest

LAB = "id,day,pool,pr,r,p / =a,1,1,1,1,0.1 / b,1,1,1,,0.2 / c,2,1,0,,0.3 / d,2,1,0,,0.3"
LAYOUT = shlex.split("--pool day,pool pr --result r --se pr=0.9 --se r=0.8 --sp 0.95")


def test_check_says_what_was_read(save, run):
    result = run("check", save(LAB), *LAYOUT, "--covariates", "p", "--covariates", "id")
    text = " ".join(result.stdout.split())
    for fact in ["3 tests, 2 positive", "Pool sizes 1 to 2", "r: sensitivity 0.8", "0.1 to 0.3"]:
        assert fact in text
    facts = json.loads(run("check", save(LAB), *LAYOUT, "--json").stdout)
    assert facts["tests_by_pool_size"] == {"1": 1, "2": 2}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--se 1 --sp 1", "Say where the tests are"),
        ("--result r", "no default"),
        ("--result r --se 0.9 --se 0.8 --sp 1", "one value"),
        ("--result r --se 1 --sp 1 --size a --size b", "only once"),
        ("--result r --se 1 --sp 1 --where day", "COLUMN=VALUE"),
        ("--pool pool --se 1 --sp 1", "KEY RESULT"),
        ("--result r --se 1 --sp 1 --tests absent.csv", "Cannot read absent.csv"),
    ],
)
def test_bad_options(save, run, options, cause):
    result = run("check", save(LAB), *options.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


def test_running_out_of_memory_is_a_message(save, run, monkeypatch):
    monkeypatch.setattr("poolboost.reading.reader.read_datasets", lambda *_: np.empty(2**56))
    result = run("check", save(LAB), *LAYOUT)
    assert result.exit_code == 2
    assert "Out of memory" in result.stderr


def test_decode_equals_bayes_rule(save, run, tmp_path):
    out = tmp_path / "new" / "out.csv"
    result = run("decode", save(LAB), *LAYOUT, "--risk", "p", "--id", "id", "--out", out, "--json")
    both, only_a = 0.1 * 0.2 * 0.9 * 0.8, 0.1 * 0.8 * 0.9 * 0.8
    only_b, neither = 0.9 * 0.2 * 0.9 * 0.05, 0.9 * 0.8 * 0.05 * 0.05
    expected = np.array([both + only_a, both + only_b]) / (both + only_a + only_b + neither)
    assert [row["posterior"] for row in json.loads(result.stdout)[:2]] == pytest.approx(expected)
    written = pd.read_csv(out)
    assert list(written) == ["row", "id", "risk", "posterior"]
    assert written["id"].tolist() == ["'=a", "b", "c", "d"]
    assert "approximate" not in result.output


def test_decode_writes_nothing_on_bad_input_or_over_its_input(save, run, tmp_path):
    path = save(LAB)
    before = path.read_bytes()
    for risk, out in [("5", tmp_path / "out.csv"), ("id", tmp_path / "out.csv"), ("0.1", path)]:
        assert run("decode", path, *LAYOUT, "--risk", risk, "--out", out).exit_code == 2
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == before


def test_decode_pbest(shared, run):
    command = ["decode", "--tests", shared / "data/pbest_tests.csv", "--id", "id", "--risk", 0.01]
    result = run(*command, "--se", 0.95, "--sp", 0.98, "--json")
    posterior = {row["id"]: row["posterior"] for row in json.loads(result.stdout)}
    assert min(posterior.pop("72"), posterior.pop("142")) > 0.999
    assert len(posterior) == 382
    assert max(posterior.values()) < 0.002
    assert "approximate" in result.stderr
    perfect = run(*command, "--se", 1, "--sp", 1)
    assert perfect.exit_code == 2
    assert "pool 31" in perfect.stderr


@pytest.mark.parametrize(
    ("name", "options", "counts"),
    [
        (
            "chicago_west_nile.csv",
            "--size NumMosquitos --result WnvPresent --se 1 --sp 1 --covariates Date,Species",
            {"tests": 10506, "positive_tests": 551, "specimens": 135039},
        ),
        (
            "chlamydia_lookalike.csv",
            "--pool Pool.ID Pool.C.Result --result Ind.C.Result --assay Specimen --se Swab=0.942 "
            "--se Urine=0.947 --sp Swab=0.976 --sp Urine=0.989",
            {"tests": 9516, "positive_tests": 1920, "specimens": 13862},
        ),
    ],
)
def test_field_files(shared, run, name, options, counts):
    facts = json.loads(run("check", shared / "data" / name, *options.split(), "--json").stdout)
    assert {key: facts[key] for key in counts} == counts
    assert facts["notes"] == []
