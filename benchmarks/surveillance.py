"""The weekly report: its error and coverage on simulated programmes, its forecasts and its time.

python benchmarks/surveillance.py simulated [PROGRAMMES]
python benchmarks/surveillance.py forecasts chicago_west_nile.csv
python benchmarks/surveillance.py speed chicago_west_nile.csv
"""

import subprocess
import sys
import tempfile
import time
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
    {"simulated": simulated, "forecasts": forecasts, "speed": speed}[sys.argv[1]](*sys.argv[2:])
