"""No cell that few rows share reaches a report, from the data or from the command line."""

import numpy as np
import pandas as pd
import pytest

import poolboost as pb
from poolboost.data.disclosure.reports import common_levels, quoted_formula, shareable_command
from poolboost.workflows.settings.jobs import JOBS


@pytest.mark.parametrize(
    ("given", "quoted"),
    [
        ({"data": "/home/doe/lab.csv", "out": "../doe/out"}, "lab.csv --out out"),
        (
            {"quick": True, "data": r"C:\doe\lab.csv", "out": "doe/out/"},
            "lab.csv --quick --out out",
        ),
        (
            {"join": ["doe/pcr.csv", "vial/no"], "random": "village/site"},
            "--join pcr.csv vial/no --random village/site",
        ),
        (
            {"where": ["id!=17", "site=south", "a=south,17"]},
            "--where 'id!=…' --where site=south --where a=…",
        ),
        ({"where": "born>=1980-01-02", "blank": "doe"}, "--where 'born>=…' --blank …"),
        (
            {"se": "doe=0.9,south=47/50", "sp": "1=0.9,pool=1"},
            "--se …=0.9,south=47/50 --sp 1=0.9,pool=1",
        ),
        (
            {"formula": 'C(a, ref="doe") + I(b == "south")', "against": 'I(b == "doe")'},
            """--formula 'C(a, ref="…") + I(b == "south")' --against 'I(b == "…")'""",
        ),
        (
            {"result": "Pos/Neg", "size": "n/pool", "cluster": "a/b", "against": "I(age/10)"},
            "--result Pos/Neg --size n/pool --cluster a/b --against 'I(age/10)'",
        ),
    ],
)
def test_a_command_is_quoted_without_folders_or_rare_values(given, quoted):
    assert shareable_command(JOBS["glm"].words(given), ["South"]) == f"poolboost glm {quoted}"


@pytest.mark.parametrize(
    ("formula", "quoted"),
    [
        ("I(age * (id != 34)) + I(age == 34)", "I(age * (id != …)) + I(age == 34)"),
        ("I(34 == id) + I(id %in% c(1, 2.0))", "I(… == id) + I(id %in% c(…, …))"),
        ("I(`dose 2`==1.0) + I(age > 7) + bs(id, df=4)", None),
    ],
)
def test_a_number_that_picks_a_few_rows_is_not_quoted(formula, quoted):
    X = pd.DataFrame({"id": np.arange(40.0), "age": 34.0, "dose 2": 1.0})
    assert quoted_formula(formula, common_levels(X)) == (quoted or formula)


@pytest.mark.parametrize("command", [["fit", "--learner", "linear"], ["glm", "--rare", "merge"]])
def test_marked_cells_stay_out_of_the_page(lab, run, tmp_path, command):
    table = lab.assign(
        patient="MARK" + lab.patient,
        pool="MARK" + lab.pool.astype(str),
        clinic="MARK" + (lab.pool // 10).astype(str),
        remark=[f"MARK{number}" for number in range(len(lab))],
        dose=lab.dose.round(1) + 0.0077177,
        assay=np.where(lab.pool == lab.pool[0], "MARKrapid", "pcr"),
    )
    table.loc[[3, 500], "site"], table.loc[700, "site"] = "MARKfarm", "MARKfarm."
    table.loc[[7, 600, 900], "site"] = ["MARKa", "MARKb", "MARKc"]
    # A pool that lacks a retest, and one that is left out, are each the subject of a note.
    table.loc[table.index[table.result == 0][0], "result"] = None
    folder = tmp_path / "MARK"
    folder.mkdir()
    table.to_csv(folder / "lab.csv", index=False)
    result = run(
        *[*command, folder / "lab.csv", "--out", folder / "out", "--quick"],
        *["--pool", "pool", "pool_result", "--result", "result", "--assay", "assay"],
        *["--se", "pcr=0.95", "--se", "MARKrapid=0.9", "--sp", 0.98, "--cluster", "clinic"],
        *["--covariates", "dose,site", "--id", "patient", "--keep", "remark"],
        *["--where", f"pool!={table.pool[20]}"],
    )
    assert result.exit_code == 0, result.stderr
    page = (folder / "out" / "report.html").read_text("utf-8")
    assert "south" in page
    assert [
        line
        for line in page.splitlines()
        if "mark" in line.casefold().replace("marked", "").replace("remark", "")
    ] == []
    assert "077177" not in page


@pytest.mark.filterwarnings("ignore::poolboost.DataWarning")
def test_a_rare_level_stays_out_of_the_names_of_terms_and_accuracies(lab, parse, tmp_path):
    table = lab.assign(
        name=np.where(lab.index < 2, "Smith", "withheld"),
        site=lab.site.replace({"south": "St John's"}),
        smoker=lab.smoker.replace({"yes": "yes, won't stop"}),
        assay=np.where(lab.pool == lab.pool[0], "Smith", "pcr"),
    )
    X, tests = pb.read(
        table,
        ["dose", "name", "site", "smoker"],
        pools=[("pool", "pool_result")],
        result="result",
        assay="assay",
        sensitivity={"pcr": "95/100", "Smith": "47/50"},
        specificity=0.98,
    )
    formula = "I(dose * (name != 'Smith')) + I(dose * (site == 'north')) + site * smoker"
    model = pb.PoolGLM(formula=formula).fit(X, tests)
    pb.save_report(model, X, tests, tmp_path / "report.html", quick=True)
    page = parse(tmp_path / "report.html")
    assert "Smith" not in page.source
    kept = ["(name != '…')", "(site == 'north')", "site[T.St John's]:smoker[T.yes, won't stop]"]
    assert all(any(name in piece for piece in page.pieces) for name in kept)
    assert "sensitivity[pcr]" in page.text
