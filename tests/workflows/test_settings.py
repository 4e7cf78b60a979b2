"""Settings files, and options that have no effect."""

from pathlib import Path

import pytest

KEPT = 'data = "traps.csv"\nsize = "count"\nresult = "virus"\nse = 1\nsp = 1\n'
PLAN = "plan --prevalence 0.1 --se 1 --sp 1 --people 80"


def keep(text):
    Path("weekly.toml").write_text(text, "utf-8-sig")  # As Notepad saves it.


@pytest.mark.parametrize(
    ("more", "typed", "same_as"),
    [
        ("", "", ""),
        ('by = ["zone", "week(day)"]\nper = 1000', "", "--by zone,week(day) --per 1000"),
        ('by = "zone"\nper = 1000', "--by month(day)", "--by month(day) --per 1000"),
        ('where = {zone = ["north"]}', "", "--where zone=north"),
        ('where = ["zone=north"]', "--where zone=≥65", "--where zone=≥65"),
        ('not_tested = ["x, y"]\nlevel = 0.9\njson = true', "", "--level 0.9 --json"),
        ("per = 10\n[prevalence]\nper = 100\n[glm]\nridge = 1", "", "--per 100"),
    ],
)
def test_a_settings_file_is_the_command_line_and_yields_to_it(command, more, typed, same_as):
    keep(KEPT + more)
    kept = command(f"prevalence --settings weekly.toml {typed}")
    assert kept.output == command(f"prevalence T {same_as}").output


def test_this_weeks_file_replaces_the_kept_one(command):
    keep(KEPT.replace("traps.csv", "last-week.csv").replace("se =", "sensitivity ="))
    assert "traps.csv: 60 rows" in command("check traps.csv --settings weekly.toml").stdout


@pytest.mark.parametrize("pool", ['["day,zone", "r"]', '[[["day", "zone"], "r"]]'])
def test_pools_are_pairs(command, pool):
    Path("lab.csv").write_text("day,zone,r\n1,a,1\n1,a,1\n1,b,0\n1,b,0\n")
    keep(f"pool = {pool}\nse = 1\nsp = 1")
    assert "2 tests of 2" in command("check lab.csv --settings weekly.toml").stdout


def test_predict_takes_its_model_from_the_file_and_its_data_from_the_line(command):
    command("glm T --formula 1 --quick --out fit")
    keep('model = "fit"\nout = "risks.csv"')
    assert "60 risks" in command("predict traps.csv --settings weekly.toml").stderr


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (KEPT + 'clustr = "zone"', "Did you mean 'cluster'?"),
        (KEPT + "[prevalence]\nridge = 1", "not an option of prevalence"),
        (KEPT + "sensitivity = 0.9", "give se twice"),
        (KEPT + 'json = "yes"', "true or false"),
        (KEPT + "level = [0.9, 0.8]", "one value"),
        (KEPT + 'pool = "pool"', 'pool = [["KEY", "RESULT"]]'),
        (KEPT + 'settings = "weekly.toml"', "not an option"),
        ("size = count", "line 1"),
    ],
)
def test_bad_settings_are_explained(command, text, said):
    keep(text)
    assert said in command("prevalence --settings weekly.toml", status=2).stderr


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("prevalence T --keep zone", "--keep has no effect"),
        ("check T --keep zone", "--keep has no effect"),
        ("check T --overwrite", "--overwrite has no effect"),
        ("glm T --formula 1 --title Summer", "--title has no effect"),
        ("decode T --risk 0.1 --above 0.5 --json", "--above has no effect"),
        ("prevalence T --level 0.9 --level 0.8", "--level is given more than once"),
        ("assign traps.csv --protocol master:4 --by day --grouping random", "--by has no effect"),
        (f"{PLAN} --protocol master:4 --sizes 8", "--sizes has no effect"),
        (f"{PLAN} --protocol master:4 --grouping alike", "--grouping has no effect"),
        (f"{PLAN} --protocol master:4 --where zone=north", "--where has no effect"),
        ("check --settings weekly.toml", "also sets per, which check does not use"),
    ],
)
def test_no_option_is_ignored_in_silence(command, line, said):
    keep(KEPT + "per = 1000")
    assert said in command(line).stderr


def test_a_question_is_answered_with_options(command, cases):
    line = f"prevalence {cases}/summary_rows.csv --size PoolSize --result PosPools --se 1 --sp 1"
    said = command(line, status=2).stderr
    assert ("--n-pools Pools" in said, "--accept " in said, "`" in said) == (True, True, False)
