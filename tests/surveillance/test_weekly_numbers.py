"""The weekly tables against references, closed forms and planted truths."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import poolboost as pb
from poolboost.feedback import collecting
from poolboost.report.weekly_findings import findings
from poolboost.surveillance import calendar
from poolboost.surveillance.example import mosquito_programme

PERFECT = {"sensitivity": 1, "specificity": 1}
NAMED = {"by": "zone", "species": "species", "site": "trap"}


def monitored(pools, *, size="count", result="result", reading=(), **settings):
    columns = [name for name in ("date", "zone", "species", "trap") if name in pools]
    X, tests = pb.read(pools, columns, size=size, result=result, **PERFECT | dict(reading))
    return pb.monitor(X, tests, date="date", **settings)


def tubes(rates, start="2024-06-04", each=40, seed=0, **columns):
    """So many tubes of 25 in each week; a rate of NaN is a week without trapping."""
    week = np.flatnonzero(~np.isnan(rates)).repeat(each)
    positive = np.random.default_rng(seed).random(len(week)) > (1 - np.array(rates)[week]) ** 25
    days = np.datetime64(start) + 7 * week
    return pd.DataFrame({"date": days, "count": 25, "result": positive, **columns})


@pytest.fixture(scope="module")
def programme():
    return mosquito_programme(np.random.default_rng(0), seasons=2, traps=8, peak_rate=0.03)


@pytest.mark.parametrize("estimator", ["mle", "firth", "mir"])
def test_the_vector_index_matches_pooledinfrate(shared, estimator):
    folder = shared / "reference" / "vector_index"
    expected = json.loads((folder / "expected.json").read_text())
    collections = {"collections": folder / "collections.csv", "catch": "count", "nights": "nights"}
    pools = pd.read_csv(folder / "pools.csv")
    found = monitored(
        pools, size="size", result="positive", estimator=estimator, per=1, **NAMED, **collections
    )
    weeks = found.weeks.set_index(["zone", "species"])
    for zone, index in expected["vector_index"][estimator].items():
        assert weeks.loc[(zone, "All"), "vector_index"] == pytest.approx(index, rel=1e-4)
    for row in expected["firth_with_skew_score"] * (estimator == "firth"):
        ours = weeks.loc[(row["zone"], row["species"]), ["estimate", "lower", "upper"]]
        assert ours.tolist() == pytest.approx([row["P"], row["Lower"], row["Upper"]], rel=1e-3)


def test_abundance_counts_empty_traps_and_nights_but_not_other_traps():
    pools = tubes([0.02], each=10, trap="A", species="Cx. pipiens")
    collections = pd.DataFrame(
        [
            ("A", "CO2", "Cx pipiens", "female", 2, 200),
            ("A", "CO2", "Cx pipiens", "female", 2, 100),
            ("A", "CO2", "Aedes vexans", "female", 2, 70),
            ("B", "CO2", "Cx pipiens", "male", 1, 9),
            ("C", "CO2", None, None, 3, None),
            ("D", "gravid", "Cx pipiens", "female", 1, 500),
        ],
        columns=["trap", "type", "species", "sex", "nights", "caught"],
    ).assign(date="2024-06-04")
    how = {
        "catch": "caught",
        "nights": "nights",
        "collections_where": {"sex": "female", "type": "CO2"},
    }
    with collecting() as notes:
        found = monitored(pools, species="species", site="trap", collections=collections, **how)
    total = found.weeks.iloc[-1]
    rate = 1 - (1 - pools["result"].mean()) ** (1 / 25)
    assert [total.trap_nights, total.abundance, total.vector_index] == pytest.approx(
        [6, 50, 50 * rate]
    )
    assert "Aedes vexans" in str(notes[-1])


def test_the_index_interval_widens_with_the_catch_and_agrees_with_the_threshold():
    def total(catches, threshold):
        collections = pd.DataFrame({"date": "2024-06-04", "trap": list("ABCD"), "caught": catches})
        settings = {"collections": collections, "catch": "caught", "threshold": threshold}
        return monitored(tubes([0.02], trap="A"), site="trap", per=1, **settings).weeks.iloc[0]

    even = total([250] * 4, 1)
    assert [even.vector_index_lower, even.vector_index_upper] == pytest.approx(
        [250 * even.lower, 250 * even.upper]
    )
    uneven = total([10, 40, 150, 800], 1)
    assert uneven.vector_index == pytest.approx(even.vector_index)
    assert uneven.vector_index_lower < even.vector_index_lower / 2
    assert total(
        [10, 40, 150, 800], uneven.vector_index_upper
    ).chance_above_threshold == pytest.approx(0.025)


def test_a_week_uses_nothing_later(programme):
    later = programme.pools["date"] > "2024-08-03"
    pools = programme.pools.assign(zone=programme.pools["zone"].mask(later, "New zone"))
    settings = NAMED | {"catch": "caught"}
    as_of = monitored(pools, week="2024-31", collections=programme.collections, **settings)
    earlier = programme.collections.query("date <= '2024-08-03'")
    cut = monitored(pools[~later].iloc[::-1], collections=earlier, **settings)
    assert cut.week == "2024-31"
    for name in ("weeks", "sites", "forecast", "comparisons", "track_record"):
        pd.testing.assert_frame_equal(getattr(as_of, name), getattr(cut, name), rtol=1e-6)
    assert cut.forecast[["epiweek", "zone"]].to_numpy().tolist() == [
        [32, zone] for zone in ("East", "North", "South", "West")
    ]


def test_smoothing_beats_the_raw_rate_and_keeps_the_total(programme):
    weeks = monitored(programme.pools, per=1, **NAMED).weeks.query(
        "zone != 'All' and species != 'All'"
    )
    truth = programme.truth.assign(
        week_start=calendar.first_day(calendar.week_of(programme.truth["date"]))
    )
    truth = truth.assign(infected=truth["rate"] * truth["caught"]).groupby(
        ["week_start", "zone", "species"]
    )
    weeks = weeks.join((truth["infected"].sum() / truth["caught"].sum()).rename("rate"), truth.keys)
    errors = weeks[["estimate", "smoothed"]].sub(weeks["rate"], axis=0).abs().mean()
    assert errors["smoothed"] < 0.6 * errors["estimate"]
    assert weeks["rate"].between(weeks["smoothed_lower"], weeks["smoothed_upper"]).mean() > 0.85
    assert weeks["smoothed"] @ weeks["specimens"] == pytest.approx(
        weeks["rate"] @ weeks["specimens"], rel=0.15
    )


def test_with_ample_data_the_smoothed_interval_is_the_binomial_one():
    rows = pd.DataFrame({"date": ["2024-06-04"], "count": 1, "pools": 100_000, "result": 2000})
    week = monitored(rows, per=1, reading={"n_pools": "pools"}).weeks.iloc[0]
    expected = stats.binomtest(2000, 100_000).proportion_ci()
    assert [week.pools, week.positive_pools] == [100_000, 2000]
    assert_allclose([week.smoothed_lower, week.smoothed_upper], expected, rtol=0.005)


def test_a_week_without_trapping_is_a_gap():
    found = monitored(tubes([0.01, 0.01, np.nan, 0.01, 0.01]), week="2024-25")
    assert found.weeks["epiweek"].tolist() == [23, 24]
    assert found.forecast["epiweek"].tolist() == [26]
    assert 4 < found.forecast["estimate"].iloc[0] < 25


def test_a_season_three_times_as_bad_across_new_year():
    seasons = [
        tubes([rate] * 16, f"{year}-11-12", 100, year)
        for year, rate in [(2018, 0.005), (2019, 0.005), (2020, 0.015)]
    ]
    found = monitored(pd.concat(seasons, ignore_index=True))
    assert 53 in found.weeks.query("epiyear == 2020")["epiweek"].tolist()
    so_far = found.comparisons.query("period == 'season so far'")
    assert so_far["against"].tolist() == ["last year", "usual year"]
    assert (so_far["weeks"] >= 14).all()
    assert ((so_far["lower"] > 2) & (so_far["lower"] < 3) & (so_far["upper"] > 3)).all()


def test_one_lucky_tube_does_not_top_the_ranking():
    quiet = [tubes([0.003] * 4, each=5, seed=k, trap=f"T{k}") for k in range(12)]
    lucky = pd.DataFrame(
        {"date": [np.datetime64("2024-06-25")], "count": 25, "result": True, "trap": "lucky"}
    )
    pools = pd.concat([*quiet, tubes([0.04] * 4, each=5, trap="hot"), lucky], ignore_index=True)
    sites = monitored(pools, site="trap").sites.set_index("trap")
    assert sites["rank"]["hot"] == 1
    assert sites["estimate"]["lucky"] < sites["estimate"]["hot"] < 60


def test_an_uncertain_sensitivity_widens_the_smoothed_interval():
    def width(se):
        week = monitored(tubes([0.01] * 2, each=1500), reading={"sensitivity": se}).weeks.iloc[-1]
        return week.smoothed_upper / week.smoothed_lower

    assert width("16/20") > 1.15 * width(0.8)


def test_people_in_small_groups_are_withheld_with_whatever_would_reveal_them():
    rng = np.random.default_rng(0)
    clinic = np.repeat(["Large", "Medium", "Small", "Mrs Rare"], [200, 60, 9, 3])
    day = np.where((clinic == "Small") & (np.arange(272) < 266), "2024-06-04", "2024-06-11")
    X = pd.DataFrame(
        {"date": pd.to_datetime(day), "clinic": clinic, "lat": rng.random(272), "lon": 1.0}
    )
    tests = pb.simulate(
        np.full(272, 0.1), "dorfman:4", sensitivity=0.95, specificity=0.98, random_state=0
    )
    found = pb.monitor(
        X.assign(date=X["date"]),
        tests,
        date="date",
        by="clinic",
        site="clinic",
        coordinates="lat,lon",
    )
    last = found.weeks.query("epiweek == 24").set_index("clinic")
    assert last["specimens"].isna().to_dict() == {
        "Large": False,
        "Medium": False,
        "Small": True,
        "(other)": True,
        "All": False,
    }
    assert last.loc["Small", ["estimate", "smoothed", "positive_pools"]].isna().all()
    assert set(found.sites["clinic"]) == {"Large", "Medium", "Small"}
    assert found.sites["lat"].isna().all()
    assert "Mrs Rare" not in found.forecast["clinic"].tolist()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"week": "2024-53"}, "2024 has no MMWR week 53"),
        ({"week": "August"}, "as in 2024-33"),
        ({"week": "2023-30"}, "start in week 2024-23"),
        ({"threshold": 1}, "needs `collections=`"),
        ({"coordinates": "date"}, "two columns"),
        ({"collections": pd.DataFrame({"caught": [1]}), "catch": "caught"}, "needs `site=`"),
    ],
)
def test_settings_that_cannot_be_used(settings, message):
    with pytest.raises(pb.InputError, match=message):
        monitored(tubes([0.01]), **settings)


def catches_of(*rows, columns=("trap", "caught")):
    table = pd.DataFrame(rows, columns=list(columns)).assign(date="2024-06-04")
    return {"collections": table, "catch": "caught", "site": "trap"}


def test_each_zone_may_have_its_own_first_trap():
    pools = tubes([0.02], each=20, zone=["N", "S"] * 10, trap=1)
    catches = catches_of(("N", 1, 300), ("S", 1, 500), columns=("zone", "trap", "caught"))
    found = monitored(pools, by="zone", **catches)
    assert found.weeks["abundance"].tolist() == [300, 500, 400]
    assert sorted(found.sites["zone"]) == ["N", "S"]


def test_males_are_never_counted_unasked():
    rows = [("A", "Females - Mixed", 300), ("A", "Males", 80), ("B", "Males", 5)]
    pools = tubes([0.02], each=12, trap="A")
    catches = catches_of(*rows, columns=("trap", "kind", "caught"))
    with pytest.raises(pb.InputError, match="males as well as females"):
        monitored(pools, **catches)
    with collecting():
        found = monitored(pools, collections_where={"kind": "Females - Mixed"}, **catches)
    assert found.weeks["abundance"].tolist() == [150]


def test_a_positive_species_spelt_in_two_ways_is_refused():
    pools = tubes([0.02, 0.02], trap="A", species=["Cx. pipiens", "Cx. tarsalis"] * 40)
    rows = [("A", "Culex pipiens", 30), ("A", "Cx. tarsalis", 8)]
    with pytest.raises(pb.InputError, match="Spell each species alike"):
        monitored(
            pools, species="species", **catches_of(*rows, columns=("trap", "species", "caught"))
        )


def test_one_positive_tube_does_not_infect_the_whole_catch():
    pools = tubes([0.005], trap="A", species="pipiens")
    pools.loc[0, ["species", "result"]] = "tarsalis", True
    rows = [("A", "pipiens", 975), ("A", "tarsalis", 25)]
    catches = catches_of(*rows, columns=("trap", "species", "caught"))
    row = monitored(pools, species="species", **catches).weeks.iloc[1]
    assert row.estimate == 1000
    assert row.vector_index_lower < row.vector_index < 1 < row.vector_index_upper


def test_an_area_dropped_years_ago_is_not_forecast():
    old, new = tubes([0.05] * 2, "2020-06-02", zone="Old"), tubes([0.002] * 2, zone="New")
    found = monitored(pd.concat([old, new], ignore_index=True), by="zone")
    assert found.forecast["zone"].tolist() == ["New"]
    assert found.overall_forecast["estimate"].item() == found.forecast["estimate"].item()


def test_week_53_is_compared_by_itself():
    earlier, now = tubes([0.01] * 3, "2019-12-10"), tubes([0.002, 0.002, 0.05], "2020-12-15")
    found = monitored(pd.concat([earlier, now], ignore_index=True))
    assert found.week == "2020-53"
    assert found.comparisons["rate"][0] == pytest.approx(found.weeks["smoothed"].iloc[-1])


def test_no_table_gives_away_a_withheld_week():
    week = np.append(np.arange(57).repeat(8), [57, 57])
    X = pd.DataFrame({"date": np.datetime64("2023-06-06") + 7 * week, "clinic": ["A", "B"] * 229})
    tests = pb.simulate(
        np.full(len(X), 0.2), "dorfman:4", sensitivity=0.95, specificity=0.98, random_state=0
    )
    found = pb.monitor(X, tests, date="date", site="clinic")
    assert pd.isna(found.weeks["pools"].iloc[-1])
    assert found.track_record["week_start"].max() == found.weeks["week_start"].iloc[-2]
    assert found.comparisons["period"].tolist() == ["season so far"]
    assert found.sites["positive_pools"].isna().tolist() == [True, True]
    assert "Tests" not in dict(found.facts)


def test_a_zone_that_the_collections_lack_is_named():
    pools = tubes([0.02], each=20, zone=["North", "South"] * 10, trap=["A", "B"] * 10)
    catches = catches_of(("North", "A", 300), ("S", "C", 500), columns=("zone", "trap", "caught"))
    with collecting() as notes:
        found = monitored(pools, by="zone", **catches)
    assert "No vector index for 'South'" in str(notes[-1])
    assert found.weeks["vector_index"].notna().tolist() == [True, False, False, True]
    assert "no vector index for South and S" in " ".join(findings(found))
    catches["collections"]["trap"] = ["A", "B"]
    with collecting() as notes:
        found = monitored(pools, by="zone", **catches)
    assert "no trap-night in 'South'" in str(notes[-1])
    assert np.isnan(found.headline["vector_index"])


def test_clusters_stand_in_for_sites():
    traps = [
        tubes([rate] * 2, each=10, seed=k, trap=f"T{k}") for k, rate in enumerate([0.001, 0.05] * 4)
    ]
    pools = pd.concat(traps, ignore_index=True)
    clustered, plain = (monitored(pools, reading=how).forecast for how in ({"cluster": "trap"}, {}))
    pd.testing.assert_frame_equal(clustered, monitored(pools, site="trap").forecast)
    assert clustered["estimate"].iloc[0] > 1.1 * plain["estimate"].iloc[0]


def test_collections_without_the_zone_take_it_from_each_traps_pools():
    pools = tubes([0.02], each=21, zone=["N", "N", "S"] * 7, trap=list("ABC") * 7).drop(
        range(4, 21, 3)
    )
    pools.loc[pools["trap"] == "B", "count"] = 5
    rows = [("a", 300), ("B", 0), ("C", 600)]
    found = monitored(pools, by="zone", **catches_of(*rows))
    assert found.weeks["abundance"].tolist() == [150, 600, 300]
    with pytest.raises(pb.InputError, match=r"no column 'zone'.* for 'D'"):
        monitored(pools, by="zone", **catches_of(*rows, ("D", 0)))
    with pytest.raises(pb.InputError, match=r"no column 'zone'.* for 'A'"):
        monitored(pools.assign(zone=["S", *pools["zone"][1:]]), by="zone", **catches_of(*rows))
