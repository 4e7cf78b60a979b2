"""Each pathogen is analysed apart, and gives what it would give alone."""

import json
from pathlib import Path

import pandas as pd
import pytest

from poolboost.study.risks import folder_names

LONG = "long.csv --size count --result status --se 1 --sp 1"


@pytest.fixture(autouse=True)
def long_file(command):
    traps = pd.read_csv("traps.csv")
    slev = traps.assign(virus="SLEV", status=(traps.index % 3 == 0).astype(int))
    pd.concat([traps.assign(virus="WNV", status=traps["virus"]), slev]).to_csv("long.csv")


def test_one_table_has_a_column_for_the_pathogen(command):
    rows = json.loads(command(f"prevalence {LONG} --pathogen virus --json --out all.csv").stdout)
    for row in rows:
        alone = command(f"prevalence {LONG} --where virus={row.pop('pathogen')} --json").stdout
        assert [row] == json.loads(alone)
    assert pd.read_csv("all.csv")["pathogen"].tolist() == ["SLEV", "WNV"]


def test_each_has_a_folder_whose_model_predicts_and_decodes(command):
    command(f"glm {LONG} --pathogen virus --covariates zone --quick --out fit")
    fitted = pd.concat(map(pd.read_csv, ["fit/SLEV/predictions.csv", "fit/WNV/predictions.csv"]))
    command("predict fit traps.csv --out risks.csv")
    command(f"decode {LONG} --pathogen virus --model fit --out who.csv")
    for name, column in [("risks.csv", "risk"), ("who.csv", "risk"), ("who.csv", "posterior")]:
        table = pd.read_csv(name)
        assert table["pathogen"].tolist() == fitted["pathogen"].tolist()
        assert table[column].tolist() == pytest.approx(fitted[column].tolist())
    one_model = command(f"decode {LONG} --pathogen virus --model fit/WNV", status=2)
    assert "no model for SLEV" in one_model.stderr


def test_a_pathogens_name_chooses_no_path():
    folders = [Path("out", name) for name in folder_names(["../x", "__/x", "Flu A/B", "flu a b"])]
    assert {folder.parent for folder in folders} == {Path("out")}
    assert len({folder.name.casefold() for folder in folders}) == 4


def test_next_finds_the_model_of_a_pathogen_whose_folder_is_spelt_differently(command):
    long = pd.read_csv("long.csv").replace({"SLEV": "Flu A/B"})
    long.to_csv("long.csv", index=False)
    command(f"glm {LONG} --pathogen virus --formula 1 --quick --out fit")
    long[["tube", "virus"]].to_csv("today.csv", index=False)
    line = "next today.csv --id tube --pathogen virus --protocol individual --se 1 --sp 1"
    calls = pd.DataFrame(json.loads(command(f"{line} --model fit --json").stdout)["calls"])
    risk = pd.read_csv("fit/Flu_A_B/predictions.csv")["risk"][0]
    assert calls.query("pathogen == 'Flu A/B'")["posterior"].tolist() == pytest.approx([risk] * 60)


def test_assign_pools_by_the_risk_of_any_pathogen_and_for_the_weakest_test(command):
    command(f"glm {LONG} --pathogen virus --covariates zone --quick --out fit")
    line = "assign traps.csv --id tube --protocol informative --model fit --sp 0.99 --json"
    both = f"{line} --pathogen SLEV,WNV"
    found = json.loads(command(f"{both} --se SLEV=0.99,WNV=0.8").stdout)
    slev, wnv = (pd.read_csv(f"fit/{name}/predictions.csv")["risk"] for name in ("SLEV", "WNV"))
    risks = [row["risk"] for row in found["sheet"]]
    assert risks == pytest.approx((1 - (1 - slev) * (1 - wnv)).tolist(), abs=1e-8)
    assert found == json.loads(command(f"{both} --se 0.8").stdout)
    assert found != json.loads(command(f"{both} --se 0.99").stdout)
    assert "such as fit" in command(f"{line} --se 0.9", status=2).stderr
