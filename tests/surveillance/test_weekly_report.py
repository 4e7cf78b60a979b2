"""The page, the workbook and the command."""

import html
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner

import poolboost as pb
from poolboost.cli.main import main
from poolboost.report.weekly_findings import findings
from poolboost.report.weekly_plots import season_plot, site_map
from poolboost.surveillance.example import mosquito_programme

TUBES = ["--size", "count", "--result", "result", "--se", "1", "--sp", "1", "--date", "date"]
HOSTILE = "=<b>$x^$</b>"


def run(*words):
    result = CliRunner().invoke(main, ["monitor", *map(str, words)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def result_of(results, days, **columns):
    pools = pd.DataFrame({"date": pd.to_datetime(days), "count": 25, "result": results, **columns})
    X, tests = pb.read(
        pools, ["date", *columns], size="count", result="result", sensitivity=1, specificity=1
    )
    return pb.monitor(X, tests, date="date", coordinates=list(columns))


def test_the_command_writes_the_same_numbers_everywhere(tmp_path):
    made = mosquito_programme(
        np.random.default_rng(1), seasons=1, traps=4, last_week=8, peak_rate=0.2
    )
    for name, table in (("pools", made.pools), ("collections", made.collections)):
        table.replace({"T01": HOSTILE, "East": "All"}).to_csv(tmp_path / f"{name}.csv", index=False)
    out = tmp_path / "out"
    found = json.loads(
        run(
            *(tmp_path / "pools.csv", *TUBES, "--by", "zone", "--species", "species"),
            *("--site", "trap", "--coordinates", "latitude,longitude", "--threshold", 0.5),
            *(
                "--collections",
                tmp_path / "collections.csv",
                "--catch",
                "caught",
                "--json",
                "--out",
                out,
            ),
        ).stdout
    )
    total, page = found["weeks"][-1], (out / "report.html").read_text(encoding="utf-8")
    assert (total["zone"], total["epiyear"], total["epiweek"]) == ("(total)", 2024, 28)
    assert f"of {total['pools']} pools this week" in page
    assert HOSTILE not in page
    assert html.escape(HOSTILE) in page
    assert "http" not in page.replace("http://www.w3.org", "").replace("http-equiv", "")
    assert {path.name for path in out.glob("*.png")} == {
        "season.png",
        "vector-index.png",
        "map.png",
        "forecasts.png",
    }

    book = openpyxl.load_workbook(out / "report.xlsx")
    header, *_, last = book["Weeks"].values
    last = dict(zip(header, last, strict=True))
    assert str(last["week_start"]) == "2024-07-07 00:00:00"
    assert last["vector_index"] == pytest.approx(total["vector_index"])
    assert {cell.data_type for cell in book["Sites"]["B"]} == {"s"}

    run(tmp_path / "pools.csv", *TUBES, "--week", "2024-21", "--out", out)
    assert [path.name for path in out.glob("*.png")] == ["season.png"]
    assert "There is no vector index" in (out / "report.html").read_text(encoding="utf-8")


def test_each_pathogen_has_its_own_rows(tmp_path):
    rows = {"date": "2024-08-06", "count": 25, "WNV": [1, 1, 0, 0], "SLEV": 0}
    pd.DataFrame(rows).to_csv(tmp_path / "pools.csv", index=False)
    words = [word.replace("result", "{}") if word == "result" else word for word in TUBES]
    found = json.loads(
        run(tmp_path / "pools.csv", *words, "--pathogen", "WNV,SLEV", "--json").stdout
    )
    assert [(row["pathogen"], row["positive_pools"]) for row in found["weeks"]] == [
        ("WNV", 2),
        ("SLEV", 0),
    ]


@pytest.mark.parametrize(
    ("result", "expected"),
    [(0, "No pool has been positive so far"), (1, "only that the rate is at least")],
)
def test_results_that_all_agree_are_worded_as_such(result, expected):
    found = result_of([result] * 30, ["2024-06-04", "2024-06-11", "2024-06-18"] * 10)
    assert expected in " ".join(findings(found))
    assert ("forecast" in " ".join(findings(found))) == (not result)
    forecast = found.forecast.iloc[0]
    assert 0 < forecast.lower < forecast.estimate < forecast.upper <= 1000


def test_the_curve_breaks_at_a_gap_and_runs_through_week_53():
    days = pd.to_datetime("2020-12-22") + pd.to_timedelta(7 * np.array([0, 1, 2, 4] * 5), "D")
    (line,) = (
        line
        for line in season_plot(result_of([1, 0, 0, 0, 0] * 4, days)).axes[0].lines
        if "smoothed" in line.get_label()
    )
    assert np.diff(line.get_xdata()).tolist() == [1] * 4
    assert np.isnan(line.get_ydata()).tolist() == [False, False, False, True, False]


def test_the_map_keeps_distances_across_the_date_line():
    positions = {"lat": [60, 60, 60.5, 0], "lon": [179.5, -179.5, 179.5, 0]}
    points = (
        site_map(result_of([1, 0, 0, 0], ["2024-06-04"] * 4, **positions)).axes[0].collections[0]
    )
    # At 60 degrees north, a degree of longitude is half one of latitude.
    assert np.ptp(points.get_offsets().data, axis=0) == pytest.approx([55.6, 55.6], rel=0.01)


@pytest.mark.filterwarnings("ignore::poolboost.DataWarning")
def test_the_findings_count_this_weeks_specimens_without_a_result():
    days = ["2024-07-30"] * 3 + ["2024-08-06"] * 4 + [None]
    found = result_of([1, 0, "pending", 0, 0, "pending", "pending", "pending"], days)
    assert "leave out 50 specimens of this week" in findings(found)[1]
