"""The weekly figures where trapping or testing is uneven, unfinished or wrongly recorded."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import poolboost as pb
from poolboost.cli.main import main
from poolboost.report.weekly_findings import findings
from poolboost.report.weekly_page import why_no_vector_index

pytestmark = pytest.mark.filterwarnings("ignore::poolboost.DataWarning")

PLACE = ["date", "zone", "trap", "species"]
LAST_DAY = "2024-07-23"


def trapped(zone, traps, pools, positive, caught=None, species="pipiens", year=2024, weeks=3):
    """Each trap gives so many pools of 50 a week, of which the same number are positive."""
    last = pd.Timestamp(LAST_DAY) - pd.Timedelta(weeks=52 * (2024 - year))
    days = pd.date_range(end=last, periods=weeks, freq="7D").astype(str)
    visits = [(day, zone, f"{zone}{trap}", species) for day in days for trap in range(traps)]
    catches = pd.DataFrame(visits, columns=PLACE).assign(caught=caught or 50 * pools)
    tubes = catches.loc[catches.index.repeat(pools), PLACE]
    results = (tubes.groupby(level=0).cumcount() < positive).astype(int)
    return tubes.assign(count=50, result=results), catches


def together(*parts):
    return [pd.concat(tables, ignore_index=True) for tables in zip(*parts, strict=True)]


def rate(positive, pools):
    return 1 - (1 - positive / pools) ** (1 / 50)


def monitored(pools, catches=None, **settings):
    X, tests = pb.read(pools, PLACE, size="count", result="result", sensitivity=1, specificity=1)
    if catches is not None:
        settings |= {"collections": catches, "catch": "caught"}
    return pb.monitor(X, tests, date="date", per=1, **{"site": "trap"} | settings)


def two_species():
    return together(
        *(trapped(zone, 3, 10, 3) for zone in "NS"),
        *(trapped(zone, 3, 10, 1, species="tarsalis") for zone in "NS"),
    )


def in_last_week(table, **labels):
    return (table[["date", *labels]] == [LAST_DAY, *labels.values()]).all(axis="columns")


@pytest.mark.parametrize(("by", "estimator"), [("zone", "mle"), ((), "firth"), ("zone", "mir")])
def test_capped_testing_does_not_lower_the_index(by, estimator):
    tables = together(trapped("Marsh", 4, 20, 8, caught=8000), trapped("Town", 12, 20, 1))
    total = monitored(*tables, by=by, estimator=estimator).weeks.iloc[-1]
    marsh, town = (8 / 1000, 1 / 1000) if estimator == "mir" else (rate(8, 20), rate(1, 20))
    truth = (4 * 8000 * marsh + 12 * 1000 * town) / 16
    assert total.abundance * total.estimate < 0.5 * truth
    assert total.vector_index == pytest.approx(truth, rel=0.04)
    assert total.weighted_by_catch


def test_the_index_of_all_areas_is_not_far_below_the_mean_of_theirs():
    tables = together(trapped("Marsh", 4, 20, 17), trapped("Town", 12, 20, 1))
    total = monitored(*tables, by="zone").weeks.iloc[-1]
    assert total.vector_index == pytest.approx(250 * rate(17, 20) + 750 * rate(1, 20), rel=0.04)
    # One area that was tested whole has the standard figure.
    assert monitored(*tables).weeks.iloc[-1].vector_index == pytest.approx(1000 * rate(80, 320))


def test_unequal_shares_keep_a_standard_index_that_is_within_its_error():
    tables = together(trapped("Marsh", 4, 10, 2, caught=1500), trapped("Town", 4, 10, 1))
    total = monitored(*tables).weeks.iloc[-1]
    assert total.vector_index == pytest.approx(1000 * rate(12, 80))
    assert not total.weighted_by_catch


def test_without_positives_the_limit_rests_on_the_effective_number_tested():
    pools, catches = together(trapped("A", 1, 2, 0, caught=1000), trapped("B", 1, 20, 0))
    total = monitored(pools, catches).weeks.iloc[-1]
    effective = 2000**2 / (100 * 10**2 + 1000)
    assert total.vector_index_upper == pytest.approx(1000 * -np.log(0.025) / effective, rel=0.1)


def test_areas_that_are_split_by_species_add_up():
    total = monitored(*two_species(), by=["zone", "species"]).headline
    assert [total.trap_nights, total.abundance] == [6, 1000]


@pytest.mark.parametrize("table", [0, 1])
def test_a_species_respelt_in_one_week(table):
    tables = two_species()
    rows = in_last_week(tables[table], species="pipiens")
    tables[table].loc[rows, "species"] = "pip"
    with pytest.raises(pb.InputError, match=r"2024-30.* 3,000 specimens of 'pip.*Spell each"):
        monitored(*tables, species="species")

    tables = [each.replace({LAST_DAY: "2024-07-02"}) for each in tables]
    with pytest.warns(pb.DataWarning, match="1 earlier week: 2024-27"):
        index = monitored(*tables, species="species").totals["vector_index"]
    expected = 500 * (rate(3, 10) + rate(1, 10))
    assert index.tolist() == pytest.approx([np.nan, expected, expected], nan_ok=True)


def test_pools_may_come_from_traps_that_the_abundance_leaves_out():
    pools, gravid = trapped("N", 3, 10, 3)
    catches = pd.concat([gravid.assign(type="gravid"), gravid.assign(type="CO2", caught=20)])
    found = monitored(pools, catches.reset_index(drop=True), collections_where={"type": "CO2"})
    assert found.headline.vector_index == pytest.approx(20 * rate(3, 10))


@pytest.mark.parametrize("awaited", [{"species": "pipiens"}, {"zone": "N"}])
def test_a_catch_without_results_is_not_uninfected(awaited):
    pools, catches = two_species()
    pools = pools[~in_last_week(pools, **awaited)]
    found = monitored(pools, catches, by="zone", species="species", threshold=2.5)
    index = found.weeks.query("epiweek == 30 and species == 'All'")
    assert index["vector_index"].tolist() == pytest.approx(
        [500 * (rate(3, 10) + rate(1, 10))] * 3, rel=0.15
    )
    assert (index["chance_above_threshold"] > 0.8).all()
    where = " in N" * ("zone" in awaited)
    assert f"no result{where}, so the index gives them the smoothed" in " ".join(findings(found))


def test_a_species_that_was_tested_once_is_not_given_a_rate():
    pools, catches = together(trapped("N", 3, 10, 3), trapped("N", 3, 10, 0, species="vexans"))
    pools = pools[(pools["species"] == "pipiens") | (pools["date"] == pools["date"].min())]
    found = monitored(pools, catches, species="species")
    assert found.headline.vector_index == pytest.approx(500 * rate(3, 10))
    assert "leaves out 500 specimens per trap-night (vexans)" in " ".join(findings(found))


def test_a_species_whose_first_results_are_awaited_is_refused():
    pools, catches = (table[in_last_week(table)] for table in two_species())
    results = pools["result"].astype(str).mask(pools["species"] == "pipiens", "pending")
    with pytest.raises(pb.InputError, match="No pool of 'pipiens' has a result yet"):
        monitored(pools.assign(result=results), catches, species="species")


@pytest.mark.parametrize(("missing", "place"), [({}, ""), ({"zone": "S"}, " in 'S'")])
def test_without_this_weeks_collections_there_is_no_overall_index(missing, place):
    pools, catches = two_species()
    catches = catches[~in_last_week(catches, **missing)]
    with pytest.warns(pb.DataWarning, match=f"no trap-night{place} in week 2024-30"):
        found = monitored(pools, catches, by="zone", threshold=0.5)
    assert found.totals["vector_index"].notna().tolist() == [True, True, False]
    said = " ".join(findings(found))
    assert "no overall vector index" in said
    assert ("probably above the threshold in N" in said) == bool(missing)


def test_a_catch_that_was_counted_low_is_taken_as_listed():
    with pytest.warns(pb.DataWarning, match="more specimens than the collections list"):
        found = monitored(*trapped("N", 3, 10, 3, caught=300))
    assert found.headline.vector_index == pytest.approx(300 * rate(3, 10))


def test_a_later_week_without_results_is_the_first_finding():
    pools, catches = trapped("N", 3, 10, 3)
    last = in_last_week(pools)
    pending = pools.assign(result=pools["result"].astype(str).mask(last, "pending"))
    for found in (monitored(pending), monitored(pools[~last], catches)):
        assert "1,500 specimens of week 2024-30, so this report is on" in findings(found)[0]
    assert "2024-30" not in " ".join(findings(monitored(pending, week="2024-29")))
    assert "has a result yet" in findings(monitored(pending, week="2024-30"))[0]


@pytest.mark.parametrize("heading", ["Species", "mosquito"])
def test_untested_species_are_never_counted_unasked(heading):
    pools, catches = trapped("N", 3, 10, 3, species="Culex pipiens")
    catches = pd.concat([catches, catches.assign(species="Ae. vexans")], ignore_index=True)
    catches = catches.rename(columns={"species": heading})
    with pytest.raises(pb.InputError, match=f"50% of the catch, and column '{heading}'"):
        monitored(pools, catches)
    found = monitored(pools, catches, collections_where={heading: "Culex pipiens"})
    assert found.headline.vector_index == pytest.approx(500 * rate(3, 10))


def test_pools_chosen_by_a_column_that_the_collections_lack(tmp_path):
    pools, catches = together(trapped("G", 3, 10, 3), trapped("C", 3, 10, 1, caught=2000))
    pools.assign(type=pools["zone"], virus="WNV", year=2024).to_csv(
        tmp_path / "pools.csv", index=False
    )

    def run(catches, *words, form=("--json",)):
        catches.assign(sex="F").to_csv(tmp_path / "catches.csv", index=False)
        command = "--size count --result result --se 1 --sp 1 --date date --site trap"
        files = [str(tmp_path / "pools.csv"), "--collections", str(tmp_path / "catches.csv")]
        arguments = ["monitor", *files, "--catch", "caught", *command.split(), *words, *form]
        return CliRunner().invoke(main, arguments)

    refused = run(catches, "--where", "type=G", "--collections-where", "sex=F")
    assert refused.exit_code == 2
    assert "chooses pools by 'type', which the collections lack" in " ".join(refused.output.split())
    for found in (
        run(catches.query("zone == 'G' and date > '2024-07-10'"), "--where", "type=G"),
        run(catches, "--where", "type=G", "--collections-where", "zone=G"),
    ):
        week = json.loads(found.stdout)["weeks"][-1]
        assert week["vector_index"] == pytest.approx(500 * rate(3, 10))
    for condition in ("virus=WNV", "year=2024", "count>=5"):
        assert run(catches, "--where", condition).exit_code == 0
    two_years = pd.concat([catches, trapped("G", 3, 10, 3, year=2025)[1]])
    assert "no result yet" in run(two_years, "--where", "virus=WNV", form=()).output
    assert "no result yet" not in run(two_years, "--where", "year=2024", form=()).output


@pytest.mark.parametrize(
    ("named", "hot_year"),
    [
        ({"by": "zone", "site": None}, 2024),
        ({}, 2024),
        ({"species": "species", "site": None}, 2023),
    ],
)
def test_what_was_tested_in_one_year_only_does_not_change_the_ratio(named, hot_year):
    old = [trapped("Old", 6, 10, 1, year=year) for year in (2023, 2024)]
    pools, _ = together(*old, trapped("New", 4, 10, 6, species="tarsalis", year=hot_year))
    ratios = monitored(pools, **named).comparisons["ratio"]
    assert len(ratios) >= 2
    assert ratios.tolist() == pytest.approx([1] * len(ratios), abs=0.06)


@pytest.mark.parametrize("site", ["trap", None])
def test_one_pool_is_not_a_season(site):
    seasons = [trapped("N", 6, 10, 1, year=year) for year in (2022, 2023, 2024)]
    pools, _ = together(*seasons, trapped("N", 1, 1, 1, year=2021, weeks=1))
    usual = monitored(pools, site=site).comparisons.query("against == 'usual year'")
    assert usual["seasons"].tolist() == [2, 2]
    assert usual["ratio"].tolist() == pytest.approx([1, 1], abs=0.06)


@pytest.mark.parametrize(("pools", "clear"), [(1, False), (100, True)])
def test_an_area_is_clearly_highest_only_if_the_others_are_known(pools, clear):
    parts = trapped("N", 1, 400, 160, weeks=1), trapped("S", 1, pools, 0, weeks=1)
    found = monitored(together(*parts, trapped("W", 1, 400, 20, weeks=1))[0], by="zone", site=None)
    north, south = found.weeks.iloc[0], found.weeks.iloc[1]
    assert north.smoothed_lower > south.smoothed
    assert ("not clearly above" not in " ".join(findings(found))) == clear


@pytest.mark.parametrize("place", ["clinic", "trap"])
def test_sites_are_called_what_their_column_calls_them(place):
    pools = trapped("N", 3, 10, 1)[0].rename(columns={"trap": place})
    X, tests = pb.read(
        pools, ["date", place], size="count", result="result", sensitivity=1, specificity=1
    )
    found = pb.monitor(X, tests, date="date", site=place)
    assert f"Of the {place}s with a positive pool" in " ".join(findings(found))
    assert bool(why_no_vector_index(found)) == (place == "trap")


def test_big_traps_with_low_rates_lower_the_index():
    tables = together(trapped("Big", 3, 2, 0, caught=3000), trapped("Small", 27, 4, 1))
    total = monitored(*tables).weeks.iloc[-1]
    assert total.vector_index == pytest.approx(27 * 200 * rate(1, 4) / 30, rel=0.05)


@pytest.mark.parametrize(
    ("kept", "said"), [(1, "as little as 25%"), (0, "If the traps have moved")]
)
def test_the_report_says_when_few_traps_are_compared(kept, said):
    before, now = (trapped("N", 4, 10, 1, year=year)[0] for year in (2023, 2024))
    now["trap"] = now["trap"].where(now["trap"] < f"N{kept}", now["trap"] + "b")
    found = monitored(pd.concat([before, now], ignore_index=True))
    assert found.comparisons["share_compared"].tolist() == [0.25] * 2 * kept
    assert said in " ".join(findings(found))
