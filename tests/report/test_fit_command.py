"""``fit``, ``glm --out`` and ``demo``: what they write, and what survives when they fail."""

import itertools
import os
import shlex
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import poolboost as pb
from poolboost.files import LEDGER
from poolboost.models.saving.model_file import model_id
from poolboost.report import page

FILES = ["model.json", "predictions.csv", "report.html"]


@pytest.fixture
def data(lab, tmp_path):
    lab.to_csv(tmp_path / "lab.csv", index=False)
    return tmp_path / "lab.csv"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def fit(run, data, layout, out, monkeypatch):
    """A cheap fit, whose report is only its model's name."""
    monkeypatch.setattr(page, "report_html", lambda model, *_, **__: model_id(model))
    fixed = ["fit", data, *layout, "--out", out, "--threads", 1]
    return lambda *more, covariates="dose", learner=("--learner", "linear"): run(
        *fixed, "--covariates", covariates, *learner, *more
    )


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != LEDGER}


def posterior_by_enumeration(pool):
    statuses = np.array(list(itertools.product([0, 1], repeat=len(pool))))
    weights = np.where(statuses, pool.risk, 1 - pool.risk).prod(axis=1)
    seen = [(statuses.any(axis=1), pool.pool_result.iloc[0])]
    seen += zip(statuses.T, pool.result, strict=True)
    for truth, result in seen:
        if not pd.isna(result):
            positive = np.where(truth, 0.95, 0.02)
            weights *= positive if result else 1 - positive
    return weights @ statuses / weights.sum()


@pytest.mark.filterwarnings("ignore:1 row has a blank")
def test_predictions_have_a_row_for_each_input_row(fit, lab, data, out):
    table = lab.assign(virus=np.where(lab.pool.isin(lab.pool[8:12]), "other", "ours"))
    table.loc[table.pool == table.pool[20], ["pool", "pool_result", "result"]] = None
    table.loc[3, "dose"] = np.nan
    table.loc[0, "smoker"] = "=1+1"
    table.to_csv(data, index=False)
    result = fit("--id", "patient", "--keep", "smoker", "--where", "virus=ours")
    assert result.exit_code == 0

    found = pd.read_csv(out / "predictions.csv", dtype={"patient": str})
    assert found.columns.tolist() == ["row", "patient", "smoker", "risk", "posterior", "model"]
    assert found.patient.tolist() == lab.patient.tolist()
    assert (np.diff(found.row) == 1).all()
    assert found.smoker[0] == "'=1+1"
    used = table.virus == "ours"
    assert found.loc[~used, ["risk", "posterior"]].isna().all(axis=None)
    model = pb.load(out / "model.json")
    np.testing.assert_allclose(found.risk[used], model.predict(table[used]), rtol=1e-12)
    assert set(found.model[used]) == {model_id(model)}
    assert found.posterior[20] == pytest.approx(found.risk[20])
    for _, pool in table.assign(risk=found.risk)[used].groupby("pool"):
        np.testing.assert_allclose(found.posterior[pool.index], posterior_by_enumeration(pool))


def test_a_row_of_many_specimens_gets_one_specimens_risk(run, data, out, monkeypatch):
    monkeypatch.setattr(page, "report_html", lambda *_, **__: "")
    pd.DataFrame({"n": 10, "virus": [1] * 20 + [0] * 80, "x": 1}).to_csv(data, index=False)
    options = ["--se", 1, "--sp", 1, "--learner", "linear"]
    run("fit", data, "--size", "n", "--result", "virus", *options, "--covariates=x", "--out", out)
    found = pd.read_csv(out / "predictions.csv")
    risk = 1 - 0.8**0.1
    np.testing.assert_allclose(found.risk, risk, rtol=1e-4)
    np.testing.assert_allclose(found.posterior, [risk / 0.2] * 20 + [0] * 80, rtol=1e-4)


def test_the_command_fits_what_the_library_fits(fit, data, out):
    options = ["--monotone", "DOSE=down", "--additive", "--seed", 3]
    assert fit(*options, covariates="dose,site", learner=()).exit_code == 0
    pools, accuracy = [("pool", "pool_result")], {"sensitivity": 0.95, "specificity": 0.98}
    X, tests = pb.read(data, covariates=["dose", "site"], pools=pools, result="result", **accuracy)
    model = pb.PoolBoost(monotone={"dose": -1}, additive=True, random_state=3).fit(X, tests)
    assert model_id(pb.load(out / "model.json")) == model_id(model)


def test_an_interrupted_report_leaves_the_new_model_and_predictions_alone(fit, out, monkeypatch):
    fit(covariates="site")

    def interrupted(model, *_, **__):
        assert model_id(pb.load(out / "model.json")) == model_id(model)
        assert set(pd.read_csv(out / "predictions.csv").model) == {model_id(model)}
        assert not (out / "report.html").exists()
        raise KeyboardInterrupt

    monkeypatch.setattr(page, "report_html", interrupted)
    result = fit()
    assert result.exit_code == 1
    assert sorted(contents(out)) == FILES[:2]
    assert list(pb.load(out / "model.json").covariate_kinds_) == ["dose"]


@pytest.mark.parametrize(
    ("call", "error"), [("replace", KeyboardInterrupt()), ("fsync", OSError(28, "No space left"))]
)
def test_a_failure_between_two_files_keeps_the_earlier_run(fit, out, monkeypatch, call, error):
    fit(covariates="site")
    before, calls, real = contents(out), itertools.count(1), getattr(os, call)

    def fails_second(*arguments):
        if next(calls) == 2:
            raise error
        return real(*arguments)

    monkeypatch.setattr(os, call, fails_second)
    assert fit().exit_code != 0
    assert contents(out) == before


def test_a_report_is_never_written_beside_another_runs_model(fit, out, monkeypatch):
    def overtaken(*_, **__):
        (out / "model.json").write_text("another run")
        return "late"

    monkeypatch.setattr(page, "report_html", overtaken)
    result = fit()
    assert (result.exit_code, "Another run" in result.stderr) == (2, True)
    assert not (out / "report.html").exists()


@pytest.mark.parametrize(
    ("covariates", "more", "message"),
    [
        ("dosse", [], "dose"),
        ("", [], "at least one column"),
        ("dose,pool_result", [], "pool_result"),
        ("dose", ["--monotone", "dose=sideways"], "COLUMN=up"),
        ("dose", ["--monotone", "dose=up,dose=down"], "both directions"),
        ("dose", ["--monotone", "site=up"], "not in --covariates"),
        ("site", ["--monotone", "site=up"], "site"),
        ("dose", ["--bandwidth", 2], "--learner kernel"),
        ("dose", ["--learner", "kernel", "--bandwidth", -2], "bandwidth"),
        ("dose", ["--cluster", "site"], "cluster"),
        ("dose", ["--where", "pool=1"], "at least 5 pools that share no"),
        ("dose", ["--seed", -1], "--seed"),
    ],
)
def test_bad_input_writes_nothing(fit, out, covariates, more, message):
    result = fit(*more, covariates=covariates)
    assert result.exit_code == 2
    assert message in result.stderr
    assert not out.exists()


@pytest.mark.parametrize("name", FILES)
def test_an_input_is_never_overwritten(run, data, layout, tmp_path, name):
    source = data.rename(tmp_path / name)
    before = contents(tmp_path)
    result = run("fit", source, *layout, "--covariates", "dose", "--out", tmp_path)
    assert (result.exit_code, "is an input" in result.stderr) == (2, True)
    assert contents(tmp_path) == before


def test_a_regression_leaves_blank_the_subgroups_that_it_dropped(
    run, lab, data, layout, out, parse
):
    lab.assign(dose=lab.dose.mask(lab.index == 0)).to_csv(data, index=False)
    options = ["--covariates", "dose", "--missing", "drop", "--quick", "--out", out]
    assert run("glm", data, *layout, *options).exit_code == 0
    found = pd.read_csv(out / "predictions.csv")
    assert found.risk.isna().tolist() == (lab.index == 0).tolist()
    assert found.posterior.isna().tolist() == (lab.pool == lab.pool[0]).tolist()
    assert "leave out 4 rows" in parse(out / "report.html").text


def test_the_demo_prints_a_command_that_repeats_it(run, tmp_path, monkeypatch, parse):
    monkeypatch.chdir(tmp_path)
    # In a fresh process the plots are drawn by a second one, and matplotlib is never loaded.
    script = "import sys; from poolboost.cli.main import main; main(standalone_mode=False)"
    script += "; assert 'matplotlib' not in sys.modules"
    command = [sys.executable, "-c", script, "demo", "--quick"]
    result = subprocess.run(command, capture_output=True, text=True)
    folder = tmp_path / "poolboost-demo"
    assert result.returncode == 0, result.stderr
    assert (folder / "report.html").as_uri() in result.stdout
    first = contents(folder)
    assert sorted(first) == [*FILES, "simulated-lab.csv"]
    report = parse(folder / "report.html").text
    assert "Predicted risk falls with age" in report or "varies with age" in report
    assert "A full report has both" in report
    assert "Which covariates matter?" not in report

    (command,) = [line for line in result.stderr.splitlines() if "poolboost fit" in line]
    assert run(*shlex.split(command)[1:]).exit_code == 0
    assert contents(folder) == first
