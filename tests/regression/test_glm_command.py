"""``poolboost glm``, as it is typed."""

import numpy as np
import pandas as pd
import pytest
from glm_help import people, refusal, run, run_json

import poolboost as pb

LAYOUT = ["--pool", "pool", "pool_result", "--result", "result", "--se", "0.95", "--sp", "0.98"]
CHLAMYDIA = ["--pool", "Pool.ID", "Pool.C.Result", "--result", "Ind.C.Result"]
CHLAMYDIA += ["--assay", "Specimen", "--covariates", "Age,Race,Risk.Mutiple,Risk.Contact,Symptoms"]
URINE = ["--se", "Urine=0.947", "--sp", "Urine=0.989"]


@pytest.fixture
def lab(tmp_path):
    X, risk = people()
    screening = pb.screen(risk, "dorfman:4", sensitivity=0.95, specificity=0.98, random_state=0)
    table = pd.concat([X, screening.table()], axis="columns")
    table["clinic"] = table["pool"] % 12
    table["gappy"] = X["age"].mask(X.index == 5)
    table["rare"] = ((table["pool_result"] == 0) & (X.index < 40)).astype(int)
    table.to_csv(tmp_path / "lab.csv", index=False)
    return ["glm", tmp_path / "lab.csv", *LAYOUT], X, screening.tests


def test_json_is_the_python_fit(lab):
    command, X, tests = lab
    found = run_json(*command, "--covariates", "age,site", "--link", "probit", "--test-terms")
    model = pb.PoolGLM("probit").fit(X, tests)
    for key in ("coefficients", "std_errors"):
        assert list(found[key]) == ["Intercept", "age", "site[T.b]", "site[T.c]"]
        assert found[key] == pytest.approx(getattr(model, f"{key}_").to_dict())
    assert found["log_likelihood"] == pytest.approx(model.log_likelihood_)
    assert found["converged"] is True
    statistics = [row["statistic"] for row in found["term_tests"]]
    assert statistics == pytest.approx(list(model.term_tests(X, tests)["statistic"]))


def test_text_is_the_summary_and_the_tests(lab):
    command, X, tests = lab
    result = run(*command, "--formula", "age + site", "--against", "age")
    assert pb.PoolGLM().fit(X, tests).summary() in result.stdout
    assert "Test against the smaller model" in result.stdout
    assert "600 rows" in result.stderr


def test_separation_is_null_in_json_with_its_direction_and_bound(lab):
    found = run_json(*lab[0], "--covariates", "age,rare")
    assert (found["converged"], found["separated"]) == (False, {"rare": "-inf"})
    assert [found[key]["rare"] for key in ("coefficients", "std_errors", "lower")] == [None] * 3
    assert np.isfinite([found["upper"]["rare"], found["coefficients"]["age"]]).all()


def test_clusters_keep_the_estimates_and_change_the_errors(lab):
    plain = run_json(*lab[0], "--covariates", "age")
    robust = run_json(*lab[0], "--covariates", "age", "--cluster", "clinic")
    assert robust["coefficients"] == pytest.approx(plain["coefficients"])
    assert robust["std_errors"] != pytest.approx(plain["std_errors"], rel=1e-3)
    assert 5 < robust["degrees_of_freedom"]["age"] <= 11


def test_a_blank_is_named_by_its_row_in_the_file(lab):
    assert "row 7" in refusal(*lab[0], "--covariates", "gappy")
    found = run_json(*lab[0], "--covariates", "gappy", "--missing", "drop")
    assert found["notes"][0].startswith("Left out 4 of 600")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "either --covariates or --formula"),
        (["--covariates", "age", "--formula", "age"], "either --covariates or --formula"),
        (["--formula", "age + I(12 * age)"], "collinear"),
        (["--formula", "age + result"], "give the outcome away"),
        (["--formula", "age", "--against", "site"], "smaller one"),
        (["--formula", "age", "--ridge", "1", "--test-terms"], "penalty"),
    ],
)
def test_refusals(lab, options, message):
    assert message in refusal(*lab[0], *options)


def test_a_saved_model_predicts_its_own_rows_again(lab, tmp_path):
    command, X, tests = lab
    out, formula = tmp_path / "out", "bs(age, df=4) + site"
    assert run(*command, "--formula", formula, "--out", out, "--quick").exit_code == 0
    assert run("predict", out / "model.json", command[1], "--out", out / "new.csv").exit_code == 0
    expected = pb.PoolGLM(formula=formula).fit(X, tests).predict_interval(X)
    for name in ("new.csv", "predictions.csv"):
        written = pd.read_csv(out / name)
        np.testing.assert_allclose(written[list(expected)], expected, rtol=1e-5)
    np.testing.assert_allclose(written["posterior"], tests.posterior(expected["risk"]), rtol=1e-5)
    assert "site[T.b]" in (out / "report.html").read_text(encoding="utf-8")


def test_a_rare_level_stops_out_until_it_is_merged(lab, tmp_path):
    table, out = pd.read_csv(lab[0][1]), tmp_path / "out"
    table.assign(site=["mayor", *table["site"][1:]]).to_csv(lab[0][1], index=False)
    command = [*lab[0], "--covariates", "site", "--quick", "--out", out]
    assert "'site = mayor'" in refusal(*command)
    assert not out.exists()
    assert run(*command, "--rare", "merge").exit_code == 0
    assert {"mayor" in path.read_text(encoding="utf-8") for path in out.iterdir()} == {False}


def test_chicago(shared):
    command = ["glm", shared / "data" / "chicago_west_nile.csv", "--size", "NumMosquitos"]
    command += ["--result", "WnvPresent", "--se", "1", "--sp", "1", "--link", "cloglog"]
    found = run_json(*command, "--covariates", "week(Date),Latitude,Longitude")
    intercept, *slopes = found["coefficients"].values()
    assert intercept == pytest.approx(-205.3892, abs=5e-5)
    assert slopes == pytest.approx([0.156987, 2.706813, -0.930339], abs=1e-6)
    assert found["log_likelihood"] == pytest.approx(-1804.063794, abs=1e-6)
    species = run_json(*command, "--covariates", "Species")["separated"]
    never_positive = ["ERRATICUS", "SALINARIUS", "TARSALIS", "TERRITANS"]
    assert species == {f"Species[T.CULEX {name}]": "-inf" for name in never_positive}


def test_chlamydia(shared):
    command = ["glm", shared / "data" / "chlamydia_lookalike.csv", *CHLAMYDIA]
    found = run_json(*command, *URINE, "--se", "Swab=0.942", "--sp", "Swab=0.976")
    expected = [-0.759571, -0.084248, -0.724723, 0.763874, 6.136656, 0.059017]
    assert list(found["coefficients"].values()) == pytest.approx(expected, abs=1e-6)
    assert found["log_likelihood"] == pytest.approx(-2980.519958, abs=1e-6)

    free = run_json(*command, *URINE, "--se", "Swab=estimate", "--sp", "Swab=estimate")
    assert list(free["accuracy"]) == ["sensitivity[Swab]", "specificity[Swab]"]
    assert free["log_likelihood"] > found["log_likelihood"]
    said = refusal(*command, "--se", "estimate", "--sp", "estimate")
    assert "'Urine': each of those specimens was tested only once" in said
