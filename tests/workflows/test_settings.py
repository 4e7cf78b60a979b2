"""Settings: typed, kept in a file, offered in messages, and without effect."""

import dataclasses
import json
import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import poolboost
from poolboost.cli.main import main
from poolboost.reading.layout import Layout
from poolboost.text import respell_settings
from poolboost.workflows.settings import shared
from poolboost.workflows.settings.jobs import JOBS, typed_option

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
        ("assign traps.csv --protocol master:4 --by day --grouping random", "--by has no effect"),
        (f"{PLAN} --protocol master:4 --sizes 8", "--sizes has no effect"),
        (f"{PLAN} --protocol master:4 --grouping alike", "--grouping has no effect"),
        (f"{PLAN} --protocol master:4 --where zone=north", "--where has no effect"),
        ("plan traps.csv --risk 0.1 --se 1 --sp 1 --sizes 4 --keep zone", "--keep has no effect"),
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


def test_the_reading_settings_are_the_layouts_fields():
    fields = {field.name for field in dataclasses.fields(Layout)}
    assert {one.keyword for one in shared.READING} == fields


def test_a_second_value_is_never_passed_over_in_silence(command):
    assert "only once" in command("prevalence T --dates dmy --dates mdy", status=2).stderr
    shown = command("prevalence T --level 0.9 --level 0.8")
    assert "only the last" in shown.stderr
    assert "80% intervals" in shown.stdout


@pytest.mark.parametrize(
    ("line", "plain", "others"),
    [
        (
            "simulate --protocol dorfman:4 --se 1 --sp 1 --people 400 --out sim --prevalence",
            "0.02",
            ["2%", "0,02"],
        ),
        ("plan --goal detect --se 1 --sp 1 --sizes 9 --prevalence", "0.02", ["2%", "0,02"]),
        (
            "plan --protocol dorfman:4 --people 80 --se 1 --sp 1 --prevalence",
            "A=0.06,B=0.02",
            ["A=0,06,B=2%"],
        ),
        ("prevalence T --level", "0.9", ["90%", "0,9"]),
        ("check T --cluster", "zone,day", ["zone --cluster day"]),
    ],
)
def test_every_form_of_a_value_means_the_same(command, line, plain, others):
    for other in others:
        assert command(f"{line} {other}").stdout == command(f"{line} {plain}").stdout


def test_a_comma_that_may_mark_thousands_is_no_decimal_mark(command):
    assert "20000 or 20.\n" in command(f"{PLAN} --budget 20,000", status=2).stderr


def test_a_settings_file_leaves_typed_options_as_they_are(command):
    Path("traps.csv").write_text(
        Path("traps.csv").read_text("utf-8").replace("day", '"Trap, type"'), "utf-8"
    )
    keep(KEPT)
    kept = command("check --settings weekly.toml --cluster 'Trap, type'").stdout
    assert "28 clusters" in kept
    assert kept == command("check T --cluster 'Trap, type'").stdout


def test_an_answer_that_names_a_column_with_a_comma_works_as_printed(command):
    rows = [f"T{n},9,{virus},{int(n % 4 == 0)}" for n in range(20) for virus in ("WNV", "SLEV")]
    Path("long.csv").write_text("\n".join(['tube,count,"Virus, target",result', *rows]))
    line = "prevalence long.csv --size count --result result --se 1 --sp 1 --json"
    answer = re.search("--pathogen .*", command(line, status=2).stderr)[0]
    found = json.loads(command(f"{line} {answer}").stdout)
    assert [row["pathogen"] for row in found] == ["SLEV", "WNV"]


NAMES = st.text("ab ,\"/='-é", min_size=1).filter(lambda name: name == name.strip())


@given(by=st.lists(NAMES, min_size=1, max_size=3), result=NAMES, key=NAMES, data=NAMES)
def test_a_printed_command_gives_back_its_settings(by, result, key, data):
    job, seen = JOBS["prevalence"], []
    settings = {"data": f"x{data}", "by": by, "result": result, "pool": [[[key, "day"], "r"]]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(job, "workflow", lambda settings: seen.append(settings.given) or [])
        CliRunner().invoke(main, shlex.split(job.command_line(settings))[1:])
    assert seen == [job.tidied(settings)]
    assert seen[0]["by"] == by


def test_informative_pools_are_sorted_only_by_risks(command):
    for job in ("simulate", "assign"):
        line = f"{job} traps.csv --protocol informative --risk 0.1 --by count --se 1 --sp 1"
        said = command(f"{line} --out sorted", status=2).stderr
        assert "column 'count' does not hold a risk" in said


def test_the_weekly_page_quotes_no_folder_or_rare_value(command):
    folder = Path("doe").resolve()
    command(f"monitor T --date day --where tube!=Ö7 --out {folder}/week")
    page = re.sub("<.*?>", "", (folder / "week" / "report.html").read_text("utf-8"))
    assert ("--out week" in page, "doe/" in page, "Ö7" in page) == (True, False, False)


def test_every_setting_in_a_message_can_be_spelt_as_an_option():
    source = "\n".join(
        path.read_text("utf-8") for path in Path(poolboost.__file__).parent.rglob("*.py")
    )
    spelt = respell_settings(source, typed_option)
    assert "--prevalence CT=0.06,NG=0.02" in spelt
    assert typed_option("groupings") == "--grouping"


def test_a_list_of_rates_in_a_file_goes_by_stage(command):
    keep("se = [0.9, 0.98]")
    Path("lab.csv").write_text("pool,first,own\n1,1,1\n1,1,0\n2,0,\n2,0,\n")
    decode = "decode lab.csv --pool pool first --result own --sp 0.99 --risk 0.1 --json"
    kept = command(f"{decode} --settings weekly.toml")
    assert kept.stdout == command(f"{decode} --se pool=0.9,individual=0.98").stdout


@pytest.mark.parametrize("count", ["1.000", "1,000"])
def test_a_count_that_reads_two_ways_is_refused(command, count):
    assert (
        "such as 1000" in command(f"plan --prevalence .1 --se 1 --sp 1 --tests {count}", 2).stderr
    )
