"""Time whole commands beside a checkout of an earlier release, in one run.

    git worktree add ../released b0fc52e
    python benchmarks/waiting.py ../released [--chicago FILE] [--repeats 1] [ROW ...]

Each command runs in a fresh process, after an untimed run that fills both compilation caches.
Without the Chicago file, which is not part of the project, its row is left out.
"""

import argparse
import compileall
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from timing import Row

import poolboost as pb

HERE = Path(__file__).resolve().parents[1]
TUBES = "--size count --result virus --se 1 --sp 1"
CHICAGO = "--size NumMosquitos --result WnvPresent --se 1 --sp 1 --cluster Trap"
POOLS = "--pool pool pool_result --result result --se 0.95 --sp 0.98"
TIMED_FIT = """
import sys, time, poolboost as pb
X, tests = pb.read("seasons.csv", ["date", "species", "north", "east"], size="count",
                   result="virus", sensitivity=1, specificity=1, cluster="trap")
pb.PoolBoost(n_jobs=1).fit(X[:2000], tests[:2000])
start = time.perf_counter()
pb.PoolBoost(n_jobs=int(sys.argv[1])).fit(X, tests)
print(time.perf_counter() - start)
"""


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    megabytes: float
    output: str


def cost(checkout, arguments):
    """Run Python with this checkout's package, in a folder that holds only the inputs."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        for path in Path.cwd().glob("*.csv"):
            (Path(folder) / path.name).symlink_to(path)
        environment = os.environ | {"PYTHONPATH": str(checkout / "src")}
        start = time.perf_counter()
        with subprocess.Popen(
            [sys.executable, *arguments], cwd=folder, env=environment, stdout=output, stderr=output
        ) as process:
            _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        output.seek(0)
        text = output.read()
    if status:
        raise SystemExit(f"{' '.join(arguments)} failed in {checkout}:\n{text}")
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, text)


def command(line):
    return ["-m", "poolboost", *line.split()]


def tubes(table, log_odds, rng):
    count = rng.integers(1, 51, len(table))
    virus = rng.random(len(table)) < 1 - (1 - expit(log_odds)) ** count
    return table.assign(count=count, virus=np.asarray(virus, int))


def field_seasons(rng, n=36_000):
    """As in the field: uneven traps and species, and years that differ in timing and in place."""
    trap = rng.choice(190, n, p=rng.dirichlet(np.ones(190)))
    year, week = rng.integers(18, size=n), rng.integers(18, size=n)
    day, (north, east) = 150 + 7 * week + trap % 3, rng.random((2, 190)).round(4)
    species = rng.choice(7, n, p=[0.45, 0.26, 0.22, 0.04, 0.015, 0.01, 0.005])
    table = pd.DataFrame(
        {
            "date": pd.to_datetime((1000 * (2005 + year) + day).astype(str), format="%Y%j"),
            "species": [f"S{number}" for number in species],
            "north": north[trap],
            "east": east[trap],
            "trap": [f"T{number}" for number in trap],
        }
    )
    log_odds = -4.7 - ((day - rng.normal(225, 10, 18)[year]) / 28) ** 2
    log_odds += rng.normal(0, 0.8, 18)[year] + rng.normal(0, 0.3, (18, 18))[year, week]
    log_odds += (rng.normal(0, 0.3, 190) + north - east)[trap]
    log_odds += rng.normal(0, 1.2, 18)[year] * (north[trap] - 0.5)
    return tubes(table, log_odds + np.array([0, 0.2, -0.2, -1, -1, -1, -1])[species], rng)


def write_inputs():
    rng = np.random.default_rng(0)
    trap, year = rng.integers(120, size=36_000), rng.integers(18, size=36_000)
    day, (north, east) = 150 + 7 * rng.integers(18, size=36_000), rng.random((2, 120)).round(4)
    seasons = pd.DataFrame(
        {
            "date": pd.to_datetime((1000 * (2005 + year) + day).astype(str), format="%Y%j"),
            "species": rng.choice(["pipiens", "restuans", "mixed", "other"], 36_000),
            "north": north[trap],
            "east": east[trap],
            "trap": [f"T{number}" for number in trap],
        }
    )
    effects = rng.normal(0, 0.6, 18)[year] + rng.normal(0, 0.5, 120)[trap] + north[trap]
    tubes(seasons, -5 - ((day - 225) / 30) ** 2 + effects, rng).to_csv("seasons.csv", index=False)

    field_seasons(np.random.default_rng(1)).to_csv("field.csv", index=False)

    level = rng.integers(150, size=5000)
    levels = pd.DataFrame({"site": [f"S{number}" for number in level]})
    tubes(levels, -4.5 + rng.normal(0, 0.4, 150)[level], rng).to_csv("levels.csv", index=False)
    other = np.random.default_rng(2)
    tubes(levels, other.normal(-5.5, 0.7, 150)[level], other).to_csv("rare.csv", index=False)
    tubes(pd.DataFrame(index=range(100)), -4.5, rng).to_csv("small.csv", index=False)

    accuracy = {"sensitivity": 0.95, "specificity": 0.98, "random_state": 0}
    people = pb.screen(np.full(10_000, 0.06), "dorfman:5", **accuracy).table()
    for count in (50, 200):
        people[f"of{count}"] = [f"G{number}" for number in rng.integers(count, size=10_000)]
    people.to_csv("people.csv", index=False)

    arrays = pb.simulate(np.full(2250, 0.01), pb.Array(15, 15), **accuracy)
    test = np.arange(arrays.n_tests).repeat(np.diff(arrays.starts))
    members = {"test": test + 1, "id": arrays.rows + 1, "result": arrays.results[test].astype(int)}
    pd.DataFrame(members).to_csv("arrays.csv", index=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("released", type=lambda text: Path(text).resolve())
    parser.add_argument("rows", nargs="*", help="by default, all")
    parser.add_argument("--chicago", type=lambda text: Path(text).resolve())
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_intermixed_args()

    def medians(measure, *jobs, repeats=options.repeats):
        runs = [[measure(cost(*job)) for job in jobs] for _ in range(repeats)]
        return map(statistics.median, zip(*runs, strict=True))

    def beside_release(work, line, target, measure="wall"):
        jobs = [(checkout, command(line)) for checkout in (HERE, options.released)]
        unit = {"wall": "s", "cpu": "s of CPU", "megabytes": "MB"}[measure]
        ours, theirs = medians(lambda each: getattr(each, measure), *jobs)
        return Row(work, ours, theirs, target or 400 / theirs, unit)

    def by_groups(count):
        return f"prevalence people.csv {POOLS} --by of{count}"

    def groups():
        yield beside_release("`prevalence --by`, 200 groups", by_groups(200), 0.1, "cpu")
        jobs = [(HERE, command(by_groups(count))) for count in (200, 50)]
        yield Row("The same, against 50 groups", *medians(lambda c: c.cpu, *jobs), 4, "s of CPU")

    def start():
        ours = HERE, command(f"prevalence small.csv {TUBES}")
        imports = HERE, ["-c", "import pandas, scipy.optimize"]
        seconds = medians(lambda each: each.wall, ours, imports, repeats=7)
        yield Row("`prevalence` on a small file, against importing pandas and SciPy", *seconds, 1.5)

    def threads():
        jobs = [(HERE, ["-c", TIMED_FIT, count]) for count in "21"]
        seconds = medians(lambda each: float(each.output.split()[-1]), *jobs)
        yield Row("Default fit, two threads against one", *seconds, 1 / 1.7)

    full = f"fit chicago.csv {CHICAGO} --covariates Date,Species,Latitude,Longitude --out out"
    quick = f"{TUBES} --covariates date,species,north,east,trap --out out --quick"
    glm = f"glm levels.csv {TUBES} --covariates site"
    rare = "glm rare.csv --size count --result virus --se 0.95 --sp 0.99 --covariates site"
    profiled = f"{glm} --interval profile"
    decode = "decode --tests arrays.csv --se 0.95 --sp 0.98 --risk 0.01 --out decoded.csv"
    rows = {
        "chicago": lambda: [beside_release("`fit` with its report, Chicago", full, 0.33)],
        "demo": lambda: [beside_release("`demo`", "demo", 0.5)],
        "quick": lambda: [
            beside_release("`fit --quick`, 36,000 tubes", f"fit field.csv {quick}", 0.33),
            beside_release("The same, years alike but in level", f"fit seasons.csv {quick}", 0.33),
        ],
        "groups": groups,
        "levels": lambda: [
            beside_release("`glm`, 150 levels, some without positives", rare, 0.2, "cpu"),
            beside_release("The same, with many positives and a perfect assay", glm, 0.2, "cpu"),
            beside_release("The same, with profile intervals", profiled, 0.2, "cpu"),
        ],
        "decode": lambda: [beside_release("`decode`, ten 15x15 arrays", decode, None, "megabytes")],
        "start": start,
        "threads": threads,
    }
    if options.chicago is None:
        del rows["chicago"]
    if unknown := set(options.rows) - set(rows):
        parser.error(f"no row {', '.join(unknown)}; there are {', '.join(rows)}")
    missed = False
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        # A child's peak memory counts its parent's, so this process is kept small.
        with ProcessPoolExecutor(1) as writer:
            writer.submit(write_inputs).result()
        if options.chicago:
            Path("chicago.csv").symlink_to(options.chicago)
        for checkout in (HERE, options.released):
            compileall.compile_dir(checkout / "src", quiet=1)  # As an installed package is.
            for line in ("demo --quick", decode):
                cost(checkout, command(line))
        print("| Work | Now | Baseline | Ratio | Target |\n|---|---|---|---|---|")
        for name in options.rows or rows:
            for row in rows[name]():
                print(row, flush=True)
                missed |= row.ratio > row.target
    raise SystemExit(int(missed))


if __name__ == "__main__":
    main()
