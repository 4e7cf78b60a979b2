"""The weekly report: its error and coverage on simulated programmes, its forecasts and its time.

python benchmarks/surveillance.py simulated [PROGRAMMES]
python benchmarks/surveillance.py uneven [PROGRAMMES]
python benchmarks/surveillance.py forecasts chicago_west_nile.csv
python benchmarks/surveillance.py speed chicago_west_nile.csv
"""

import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import poolboost as pb
from poolboost.surveillance import calendar
from poolboost.surveillance.example import mosquito_programme

PERFECT = {"sensitivity": 1, "specificity": 1}
CHICAGO = {"size": "NumMosquitos", "result": "WnvPresent", **PERFECT}
NAMED = {"date": "date", "by": "zone", "species": "species", "site": "trap"}


def one_programme(rng):
    """This season's weeks and next week's forecast, by zone, beside their true values."""
    last_week = int(rng.integers(8, 21))
    made = mosquito_programme(
        rng,
        seasons=int(rng.choice([1, 2, 4])),
        traps=int(rng.choice([16, 32, 60])),
        last_week=last_week,
        peak_rate=rng.choice([0.005, 0.01, 0.02]),
    )
    truth = made.truth.assign(week=calendar.week_of(made.truth["date"].to_numpy()))
    truth = truth.assign(infected=truth["rate"] * truth["caught"])
    truth = truth.assign(index=truth["rate"] * truth["abundance"])
    truth = truth.groupby(["week", "zone"]).agg(
        infected=("infected", "sum"),
        caught=("caught", "sum"),
        index=("index", "sum"),
        traps=("trap", "nunique"),
    )
    truth = pd.DataFrame(
        {"rate": truth.infected / truth.caught, "index": truth["index"] / truth.traps}
    )
    week = truth.index.get_level_values("week").max() - 1
    X, tests = pb.read(made.pools, list(NAMED.values()), size="count", result="result", **PERFECT)
    found = pb.monitor(
        X,
        tests,
        **NAMED,
        collections=made.collections,
        catch="caught",
        per=1,
        week=calendar.week_name(week),
    )
    weeks = found.weeks.query("species == 'All' and zone != 'All' and epiyear == epiyear.max()")
    return [
        rows.assign(week=calendar.week_of(rows["week_start"].to_numpy())).join(
            truth, ["week", "zone"]
        )
        for rows in (weeks, found.forecast)
    ]


def simulated(count=100):
    streams = np.random.default_rng(int(count)).spawn(int(count))
    weeks, forecasts = map(pd.concat, zip(*map(one_programme, streams), strict=True))
    raw, smooth = (np.sqrt(((weeks[n] - weeks.rate) ** 2).mean()) for n in ("estimate", "smoothed"))
    print(f"RMSE of the smoothed rate, over the raw rate's: {smooth / raw:.2f}")
    for name, rows, truth, prefix in (
        ("smoothed rate", weeks, "rate", "smoothed_"),
        ("vector index", weeks, "index", "vector_index_"),
        ("forecast", forecasts, "rate", ""),
    ):
        held = rows[truth].between(rows[f"{prefix}lower"], rows[f"{prefix}upper"])
        print(f"Coverage of the {name}: {held.mean():.1%} of {len(rows):,}")


def trapped(rng, zones, year=2024, weeks=3, cap=None):
    """Pools and collections, from each zone's traps, mean catch and rate. ``cap`` is per trap."""
    pools, collections = [], []
    for week in range(weeks):
        day = calendar.start_date(calendar.parse_week(f"{year}-{28 + week}"))
        for zone, (traps, catch, rate) in zones.items():
            for trap in range(traps):
                caught = rng.poisson(catch * rng.gamma(4, 1 / 4))
                visit = {"date": day, "trap": f"{zone}{trap}", "zone": zone}
                collections.append(visit | {"caught": caught})
                tested = min(caught, cap or caught)
                for size in np.diff([*range(0, tested, 50), tested]):
                    result = rng.random() > (1 - rate) ** size
                    pools.append(visit | {"count": size, "result": result})
    return pd.DataFrame(pools), pd.DataFrame(collections)


def monitored(pools, **settings):
    X, tests = pb.read(pools, ["date", "trap", "zone"], size="count", result="result", **PERFECT)
    return pb.monitor(X, tests, date="date", site="trap", **settings)


def uneven(count=100):
    """The overall index where testing is uneven or missing, and ratios where traps were added."""
    warnings.simplefilter("ignore", pb.DataWarning)
    rng, count = np.random.default_rng(int(count)), int(count)
    for name, marsh, town, cap, by, awaited in (
        ("Capped at 100, by zone", 0.012, 0.002, 100, "zone", False),
        ("Capped at 100, without zones", 0.012, 0.002, 100, (), False),
        ("Capped, the small catches infected", 0.002, 0.012, 100, (), False),
        ("Capped, rates alike", 0.005, 0.005, 100, (), False),
        ("All tested, by zone", 0.012, 0.002, None, "zone", False),
        ("The marsh's last week awaited", 0.012, 0.002, None, "zone", True),
    ):
        truth, found = (10 * 400 * marsh + 30 * 50 * town) / 40, []
        for _ in range(count):
            zones = {"Marsh": (10, 400, marsh), "Town": (30, 50, town)}
            pools, collections = trapped(rng, zones, cap=cap)
            last = (pools["date"] == pools["date"].max()) & (pools["zone"] == "Marsh")
            result = monitored(
                pools[~(last & awaited)], by=by, collections=collections, catch="caught"
            )
            found.append(result.totals.tail(1) if awaited else result.totals)
        rows = pd.concat(found)
        held = (rows["vector_index_lower"] < truth) & (truth < rows["vector_index_upper"])
        print(
            f"{name}: index over truth {rows['vector_index'].mean() / truth:.2f}, coverage "
            f"{held.mean():.1%} of {len(rows)}, weighted in {rows['weighted_by_catch'].mean():.0%}"
        )
    for by in ("zone", ()):
        old, new, found = {"Old": (20, 60, 0.003)}, {"New": (8, 100, 0.015)}, []
        for _ in range(count):
            years = [trapped(rng, old | new if y == 2024 else old, y, 6)[0] for y in (2023, 2024)]
            found.append(monitored(pd.concat(years, ignore_index=True), by=by).comparisons.tail(2))
        rows = pd.concat(found)
        held = ((rows["lower"] < 1) & (rows["upper"] > 1)).groupby(rows["period"]).mean()
        print(
            f"Hotter traps added, by {by or 'nothing'}: median ratio {rows['ratio'].median():.2f}, "
            f"coverage {held.round(3).to_dict()}"
        )


def forecasts(path):
    """Each week beginning 30 June to 18 September of 2011 and 2013, from the weeks before it."""
    X, tests = pb.read(path, ["Date", "Species", "Trap"], **CHICAGO)
    weeks = calendar.week_of(X["Date"].to_numpy())
    starts = pd.DatetimeIndex(calendar.first_day(np.unique(weeks)))
    days = np.array(starts.strftime("%m%d"), int)
    wanted = starts.year.isin([2011, 2013]) & (days >= 630) & (days <= 918)
    for named in ({}, {"species": "Species", "site": "Trap"}):
        total = 0.0
        for week in np.unique(weeks)[wanted]:
            found = pb.monitor(
                X, tests, date="Date", **named, per=1, week=calendar.week_name(week - 1)
            )
            total += tests[weeks == week].log_likelihood(found.forecast["estimate"].iloc[0])
        print(f"Log-likelihood of {wanted.sum()} weeks, with {named or 'dates alone'}: {total:.1f}")


def speed(path):
    layout = ["--size", "NumMosquitos", "--result", "WnvPresent", "--se", "1", "--sp", "1"]
    report = ["--date", "Date", "--species", "Species", "--site", "Trap"]
    report += ["--coordinates", "Latitude,Longitude"]

    def seconds(*words):
        times = []
        for _ in range(3):
            started = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "poolboost", *words], check=True, capture_output=True
            )
            times.append(time.perf_counter() - started)
        return min(times)

    with tempfile.TemporaryDirectory() as folder:
        larger = Path(folder, "ten-times.csv")
        pd.concat([pd.read_csv(path)] * 10).to_csv(larger, index=False)
        plain = seconds("prevalence", path, *layout)
        once, tenfold = (
            seconds("monitor", each, *layout, *report, "--out", folder) for each in (path, larger)
        )
    print(f"The report takes {once:.1f} s, {once / plain:.1f} times prevalence's {plain:.1f} s.")
    print(f"Ten times the pools take {tenfold / once:.1f} times as long.")


if __name__ == "__main__":
    jobs = {"simulated": simulated, "uneven": uneven, "forecasts": forecasts, "speed": speed}
    jobs[sys.argv[1]](*sys.argv[2:])
