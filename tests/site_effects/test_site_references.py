"""Site effects against fits by dense quadrature, some of them checked with lme4."""

import json

import pandas as pd
import pytest
from glm_help import pools, run_json

import poolboost as pb


def reference(shared, name):
    folder = shared / "reference" / f"site_effects_{name}"
    return folder, json.loads((folder / "expected.json").read_text())


def assert_matches(model, expected):
    assert list(model.coefficients_) == pytest.approx(
        list(expected["coefficients"].values()), abs=1e-4
    )
    assert list(model.std_errors_) == pytest.approx(list(expected["std_errors"].values()), rel=1e-3)
    assert model.random_effects_["sd"].to_dict() == pytest.approx(expected["sd"], abs=1e-4)
    assert model.log_likelihood_ == pytest.approx(expected["log_likelihood"], abs=1e-4)


def test_tubes(shared):
    folder, expected = reference(shared, "tubes")
    table = pd.read_csv(folder / "pools.csv")
    cases = [("y", each) for each in expected["result y"]]
    for result, fit in [*cases, ("y_imperfect", expected["result y_imperfect"])]:
        tests = pools(table["n"], table[result], fit["sensitivity"], fit["specificity"])
        model = pb.PoolGLM(fit["link"], "x + treated + (1|site)", interval=None)
        assert_matches(model.fit(table, tests), fit)


def test_sites_within_villages(shared):
    folder, expected = reference(shared, "nested")
    table = pd.read_csv(folder / "pools.csv")
    for fit in expected["fits"]:
        model = pb.PoolGLM(fit["link"], "year", random="village/site", interval=None)
        assert_matches(model.fit(table, pools(table["n"], table["y"])), fit)


def test_dorfman_pools(shared):
    folder, expected = reference(shared, "dorfman")
    command = ["glm", folder / "specimens.csv", *expected["options"].split()]
    found = run_json(*command, "--covariates", "x")
    assert found["coefficients"] == pytest.approx(expected["coefficients"], abs=1e-4)
    assert found["std_errors"] == pytest.approx(expected["std_errors"], rel=1e-3)
    assert found["log_likelihood"] == pytest.approx(expected["log_likelihood"], abs=1e-4)
    site = found["random_effects"]["site"]
    assert site["lower"] < site["sd"] == pytest.approx(expected["site_sd"], abs=1e-4)
    assert (found["exact"], found["integration"]) == (True, "quadrature")


def test_chicago(shared):
    expected = reference(shared, "chicago")[1]
    table = pd.read_csv(shared / "data" / "chicago_west_nile.csv")
    table["w"] = (pd.to_datetime(table["Date"]).dt.isocalendar().week.astype(float) - 33) / 4
    tests = pools(table["NumMosquitos"], table["WnvPresent"])
    season = pb.PoolGLM("cloglog", "w + I(w^2) + (1|Trap)", interval=None).fit(table, tests)
    assert_matches(season, expected["season"])
    constant = pb.PoolGLM(formula="(1|Trap)", interval=None).fit(table, tests)
    assert_matches(constant, expected["no covariates"])
    assert constant.random_effects_.loc["Trap", "icc"] == pytest.approx(expected["icc"], rel=1e-4)
    with pytest.warns(pb.DataWarning, match="average over sites"):
        new = constant.predict({"Trap": ["new"]})
    assert new == pytest.approx(expected["prevalence averaged over traps"], rel=1e-4)


def test_chlamydia_pools_span_clinics(shared):
    command = ["glm", shared / "data" / "chlamydia_lookalike.csv", "--result", "Ind.C.Result"]
    command += ["--pool", "Pool.ID", "Pool.C.Result", "--se", "0.95", "--sp", "0.98"]
    found = run_json(*command, "--random", "Clinic.ID")
    assert (found["converged"], found["exact"], found["integration"]) == (True, False, "laplace")
    assert any("Laplace" in note for note in found["notes"])
