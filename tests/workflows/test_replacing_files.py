"""A command replaces its own untouched output, and nothing else."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

WRITERS = [
    ("prevalence T --out rates.csv", "--by zone", "rates.csv"),
    ("prevalence T --workbook all.xlsx", "--by zone", "all.xlsx"),
    ("decode T --risk 0.01 --out who.xlsx", "--id tube", "who.xlsx"),
    ("glm T --formula 1 --quick --out fit", "--link probit", "fit/predictions.csv"),
    ("glm T --formula 1 --quick --out fit", "--link probit", "fit/report.html"),
    ("predict model traps.csv --out risks.csv", "--id tube", "risks.csv"),
    (
        "simulate --prevalence 0.1 --people 40 --protocol dorfman:4 --se 1 --sp 1 --out lab",
        "--seed 1",
        "lab/specimens.csv",
    ),
    ("assign traps.csv --protocol dorfman:4 --out sheet.csv", "--id tube", "sheet.csv"),
]


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(("line", "other_settings", "name"), WRITERS)
def test_only_untouched_output_is_replaced(command, line, other_settings, name):
    if "predict " in line:
        command("glm T --formula 1 --quick --out model")
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    path.write_text("the lab's own records")
    before = everything()
    said = command(line, status=2).stderr
    assert (str(path) in said, "--overwrite" in said, everything() == before) == (True, True, True)

    command(f"{line} --overwrite")
    first = path.read_bytes()
    command(f"{line} {other_settings}")
    assert path.read_bytes() != first

    path.write_bytes(path.read_bytes() + b"filled in at the bench")
    before = everything()
    command(line, status=2)
    assert everything() == before


def test_the_demo_keeps_a_users_file(command):
    Path("simulated-lab.csv").write_text("mine")
    before = everything()
    assert "simulated-lab.csv exists" in command("demo --out .", status=2).stderr
    assert everything() == before


def test_a_moved_folder_is_still_our_own_but_a_renamed_copy_is_not(command):
    command("prevalence T --out a/rates.csv")
    Path("a").rename("b")
    Path("b/archive.csv").write_bytes(Path("b/rates.csv").read_bytes())
    command("prevalence T --per 1000 --out b/rates.csv")
    command("prevalence T --per 1000 --out b/archive.csv", status=2)


def test_overwrite_never_reaches_an_input(command):
    assert "is an input" in command("prevalence T --out traps.csv --overwrite", status=2).stderr


def test_a_locked_output_is_named_and_nothing_changes(command, monkeypatch):
    command("glm T --formula 1 --quick --out fit")
    before, replace = everything(), os.replace

    def as_on_windows(source, target):
        if Path(target).name == "predictions.csv":
            raise PermissionError(13, "Access is denied", str(source), 5, str(target))
        replace(source, target)

    monkeypatch.setattr(os, "replace", as_on_windows)
    said = command("glm T --covariates zone --quick --out fit", status=2).stderr
    assert "predictions.csv: Access is denied. If it is open in a spreadsheet" in said
    assert ".tmp" not in said
    assert everything() == before


def test_a_western_console_loses_nothing(command):
    line = "prevalence traps.csv --size count --result virus --se 1 --sp 1 --by zone --out ≥.csv"
    ended = subprocess.run(
        [sys.executable, "-m", "poolboost", *line.split()],
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
    )
    assert ended.returncode == 0, ended.stderr
    assert rb"\u226565" in ended.stdout
    assert "≥65" in Path("≥.csv").read_text("utf-8")
