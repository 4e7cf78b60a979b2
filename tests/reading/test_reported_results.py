"""Sheets that report conclusions rather than tests, and levels typed in several ways."""

import numpy as np
import pandas as pd
import pytest
from reading_help import design, load, notes, refused

import poolboost as pb


def simulated(run, folder, protocol):
    settings = ["--prevalence", 0.04, "--people", 1600, "--se", 0.85, "--sp", 0.97]
    assert run("simulate", *settings, "--protocol", protocol, "--out", folder).exit_code == 0
    sheet = pd.read_csv(folder / "specimens.csv")
    keys = [name for name in sheet if f"{name}_result" in sheet]
    return sheet, {"pools": [f"{key} {key}_result" for key in keys], "result": "result"}


@pytest.mark.parametrize("protocol", ["dorfman:4", "hierarchy:8,4,1", "array:4x4"])
def test_negatives_copied_from_a_pool_are_not_tests(run, tmp_path, protocol):
    sheet, layout = simulated(run, tmp_path, protocol)
    filled = sheet.fillna({"result": 0})
    if "pool_2" in sheet:
        halves = sheet["pool_2"].fillna(pd.Series(10_000 + sheet.groupby("pool").cumcount() // 4))
        filled = filled.assign(pool_2=halves).fillna({"pool_2_result": 0})
        layout["pools"][1] = "pool,pool_2 pool_2_result"
        sheet = sheet.assign(pool_2=halves)
    refused("cleared='inferred'", source=filled, **layout)
    inferred = load(filled, cleared="inferred", **layout)
    assert design(inferred) == design(load(sheet, **layout))
    assert "inferred from a negative pool" in notes(inferred)
    tested = load(filled, cleared="tested", **layout).tests
    assert np.count_nonzero(tested.pool_sizes == 1) == len(sheet)


def test_copied_negatives_do_not_matter_under_a_perfect_assay(run, save):
    path = save("pool,pr,r" + " / 1,0,0" * 20)
    check = ["check", path, "--pool", "pool", "pr", "--result", "r", "--sp", 1, "--se"]
    assert run(*check, 1).exit_code == 0
    assert run(*check, 0.9).exit_code == 2
    assert run(*check, 0.9, "--cleared", "inferred").exit_code == 0


def test_a_column_of_only_positives_asks_about_its_blanks(run, tmp_path, save):
    refused("only positives", source=save("n,r / 50,POS" + " / 50," * 10), size="n", result="r")
    untested = save("n,r / 50,POS" + " / 50,not tested" * 10)
    assert design(load(untested, size="n", result="r")) == "0+"
    sheet, layout = simulated(run, tmp_path, "dorfman:4")
    for name in ("result", "pool_result"):
        marked = sheet.assign(**{name: sheet[name].where(sheet[name] == 1)})
        refused("only positives", repr(name), source=marked, **layout)
    confirmed = sheet.assign(again=sheet["result"].where(sheet["result"] == 1))
    assert load(confirmed, **layout | {"result": ["result", "again"]}).records[-1].tests.count > 10


def test_spellings_of_one_level_are_one_level(save):
    path = save(
        "species,fed,side,r / Cx. pipiens,Y,N,1 / Cx pipiens,yes,S,0 / Cx. pipiens,No,No,0"
        " / Ae. vexans,N,1.5,0"
    )
    X = load(path, ["species", "fed"], result="r").X
    assert X["species"].tolist() == ["Cx. pipiens"] * 3 + ["Ae. vexans"]
    assert X["fed"].cat.codes.tolist() == [1, 1, 0, 0]
    assert load(path, ["side"], result="r", categorical=("side",)).X["side"].nunique() == 4
    assert len(load(path, result="r", where={"species": ("cx pipiens",)}).tests) == 3
    assert len(load(path, result="r", where={"fed": ("Y",)}).tests) == 2


@pytest.mark.parametrize(
    "model",
    [pb.PoolGLM(), pb.PoolGLM(formula="I(fed == 'Yes')"), pb.PoolBoost(pb.Linear(), cv=None)],
)
def test_a_model_knows_its_levels_in_other_spellings(model):
    tests = pb.PooledTests(np.arange(40)[:, None], [1, 0, 1, 0, 1, 0, 0, 1] * 5, 1, 1)
    model.fit({"fed": ["Y", "N"] * 20}, tests)
    risks = model.predict({"fed": ["Y", "N"]})
    assert risks == pytest.approx([0.75, 0.25], abs=1e-3)
    for spelt in (["Yes", "no"], [True, False], [1, 0]):
        assert model.predict({"fed": spelt}) == pytest.approx(risks)
    assert model.predict({"fed": "yes"}) == pytest.approx(risks[:1])
    assert model.predict([{"fed": "yes"}, {"fed": "N"}]) == pytest.approx(risks)
    with pytest.raises(pb.InputError, match="one value for each row"):
        model.predict({"fed": ["Y"], "age": [1, 2]})


def test_two_viruses_given_as_repeat_tests_are_asked_about(save):
    rows = "a,b" + " / 0,0" * 50 + " / 1,0" * 12
    refused("different pathogens", source=save(rows), result=["a", "b"], specificity=0.99)
    assert not notes(load(save(rows + " / 1,1" * 20), result=["a", "b"]))
