"""How fast tables are read, and how quickly those past a limit are refused.

python benchmarks/reading.py [csv | speed | refusals | largest]
"""

import gzip
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from timing import Row, medians

import poolboost as pb
from poolboost.data import limits

SIZES = (100_000, 1_000_000)
CHAIN_OPTIONS = ["--pool", "a", "ra", "--pool", "b", "rb"]
# Linux only. ru_maxrss would count the memory of the process that started this one.
MEASURED = """
import pathlib, time
from poolboost.cli.main import main
try:
    main()
finally:
    peak = pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    print(f"{time.process_time():.1f} | {int(peak) / 2**20:.1f}")
"""


def dorfman_frame(n: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    status = rng.random(n) < 0.05
    pool_result = status.reshape(-1, 4).any(axis=1).repeat(4)
    return pd.DataFrame(
        {
            "pool": np.arange(n) // 4,
            "pool_result": pool_result.astype(int),
            "retest": np.where(pool_result, status, np.nan),
            "age": rng.uniform(15, 70, n).round(2),
            "site": pd.Categorical.from_codes(rng.integers(0, 3, n), ["north", "south", "west"]),
            "date": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 365, n), "D"),
        }
    )


def read(source: object) -> object:
    return pb.read(
        source,
        ["age", "site", "date"],
        pools=[("pool", "pool_result")],
        result="retest",
        sensitivity=0.95,
        specificity=0.98,
    )


def frame_rows() -> list[Row]:
    frame = dorfman_frame(SIZES[-1])
    times = medians(lambda: read(frame), lambda: frame.groupby("pool")["pool_result"].sum())
    return [Row("`pb.read` of a frame of 1M people, against a `groupby` sum", *times, target=30)]


def file_rows(folder: Path) -> list[Row]:
    """Each form against pandas reading the same file, and the larger file against the smaller."""
    forms = {
        "csv": (partial(pd.DataFrame.to_csv, index=False), pd.read_csv),
        "parquet": (pd.DataFrame.to_parquet, pd.read_parquet),
        "xlsx": (save_workbook, partial(pd.read_excel, engine="calamine")),
    }
    rows = []
    for form, (save, baseline) in forms.items():
        for n in SIZES:
            path = folder / f"{n}.{form}"
            save(dorfman_frame(n), path)
            slow = form == "xlsx"
            jobs = partial(read, path), partial(baseline, path)
            times = medians(*jobs, repeats=1 if slow else 3, warm=not slow)
            target = 5 if (form, n) == ("csv", SIZES[-1]) else None
            rows.append(Row(f"{form}, {n:,} rows, against pandas", *times, target=target))
        rows.append(Row(f"{form}, ten times the rows", rows[-1].ours, rows[-2].ours, target=12))
    return rows


def save_workbook(frame: pd.DataFrame, path: Path) -> None:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append(list(frame))
    for row in frame.astype(object).where(frame.notna(), None).itertuples(index=False):
        sheet.append(row)
    book.save(path)


def chain(n: int) -> str:
    """Rows of which each shares a pool with the next, so that all are one subgroup."""
    return "a,b,ra,rb,r\n" + "".join(f"{i // 2},{(i + 1) // 2},0,0,\n" for i in range(n))


def oversized_files(folder: Path) -> dict[str, tuple[Path, list[str]]]:
    """One file just past each limit, with any options that it needs."""

    def text(name: str, content: str) -> Path:
        (folder / name).write_text(content)
        return folder / name

    with (folder / "large.csv").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    book = openpyxl.Workbook()
    book.active.append(["r"])
    book.save(folder / "packed.xlsx")
    book.active["XFD1048576"] = 1
    book.save(folder / "stray.xlsx")
    with (
        zipfile.ZipFile(folder / "packed.xlsx", "a", zipfile.ZIP_DEFLATED) as archive,
        archive.open("padding", "w") as part,
    ):
        for _ in range(limits.MAX_WORKBOOK_BYTES >> 20):
            part.write(bytes(1 << 20))
    pd.DataFrame({"r": np.zeros(limits.MAX_ROWS + 1, np.int8)}).to_parquet(folder / "long.parquet")
    notes = pa.table({"r": [0] * 64, "note": [f"{i:x>1000000}" for i in range(64)]})
    with pq.ParquetWriter(folder / "packed.parquet", notes.schema, compression="zstd") as writer:
        for _ in range(limits.MAX_PARQUET_BYTES // notes.nbytes + 1):
            writer.write_table(notes)
    with gzip.open(folder / "packed.csv.gz", "wb", compresslevel=1) as packed:
        for _ in range((limits.MAX_FILE_BYTES >> 20) + 1):
            packed.write(b"0" * (1 << 20))
    levels = "".join(f"0,site {i}\n" for i in range(limits.MAX_CATEGORY_LEVELS + 1))
    row = "0" + "," * 9_999 + "\n"
    return {
        "file size": (folder / "large.csv", []),
        "unpacked workbook": (folder / "packed.xlsx", []),
        "unpacked Parquet": (folder / "packed.parquet", []),
        "unpacked gzip": (folder / "packed.csv.gz", []),
        "extent of a sheet": (folder / "stray.xlsx", []),
        "rows, CSV": (text("long.csv", "r\n" + "0\n" * (limits.MAX_ROWS + 1000)), []),
        "rows, Parquet": (folder / "long.parquet", []),
        "columns": (text("wide.csv", "r" + ",x" * limits.MAX_COLUMNS + "\n0\n"), []),
        "cells": (text("cells.csv", "r\n" + row * (limits.MAX_CELLS // 9_999 + 1)), []),
        "cells, in short rows": (text("ragged.csv", "r" + ",x" * 9_999 + "\n0" * 30_000), []),
        "pool size": (text("pool.csv", f"r,n\n0,{limits.MAX_POOL_SIZE + 1}\n"), ["--size", "n"]),
        "category levels": (text("levels.csv", "r,x\n" + levels), ["--covariates", "x"]),
        "subgroup size": (text("chain.csv", chain(limits.MAX_SUBGROUP_ROWS + 1)), CHAIN_OPTIONS),
    }


def largest_files(folder: Path) -> Iterator[tuple[str, Path, list[str]]]:
    """Large files within the limits, made one at a time."""
    path = folder / "within.csv"
    dorfman = "--pool pool pool_result --covariates age,site,date"
    text = dorfman_frame(SIZES[-1]).rename(columns={"retest": "r"}).to_csv(index=False)
    header, _, body = text.partition("\n")
    for n in (SIZES[-1], 10 * SIZES[-1]):
        with path.open("w") as file:
            file.write(header + "\n")
            for block in range(n // SIZES[-1]):  # The prefix keeps each block's pools apart.
                file.write(f"{block}-" + body[:-1].replace("\n", f"\n{block}-") + "\n")
        yield f"{n:,} rows of 6 columns", path, dorfman.split()
    path.write_text("r,n\n" + "0,25\n" * limits.MAX_ROWS)
    yield f"{limits.MAX_ROWS:,} rows of 2 columns", path, ["--size", "n"]
    n = limits.MAX_COLUMNS - 1
    path.write_text("r" + "".join(f",x{i}" for i in range(n)) + ("\n0" + ",1" * n) * 100)
    yield f"{limits.MAX_COLUMNS:,} columns of 100 rows", path, ["--covariates", "x7"]
    path.write_text("r,x\n" + "".join(f"0,site {i}\n" for i in range(limits.MAX_CATEGORY_LEVELS)))
    yield f"{limits.MAX_CATEGORY_LEVELS:,} category levels", path, ["--covariates", "x"]
    path.write_text(chain(limits.MAX_SUBGROUP_ROWS))
    yield f"a subgroup of {limits.MAX_SUBGROUP_ROWS:,} rows", path, CHAIN_OPTIONS


def check(path: Path, options: list[str], gigabytes: int, seconds: int) -> tuple[int, str, str]:
    """Run ``poolboost check`` under caps: its exit code, its errors, and what it used."""
    command = ["check", str(path), "--result", "r", "--se", "0.9", "--sp", "0.9", *options]
    caps = f'ulimit -d {gigabytes << 20}; ulimit -t {seconds}; exec "$@"'
    ended = subprocess.run(
        ["sh", "-c", caps, "sh", sys.executable, "-c", MEASURED, *command],
        capture_output=True,
        text=True,
    )
    return ended.returncode, ended.stderr, ended.stdout.strip().rpartition("\n")[2]


def print_refusals(folder: Path) -> None:
    print("| past the limit on | CPU seconds | peak GB |\n|---|---|---|")
    for limit, (path, options) in oversized_files(folder).items():
        code, errors, used = check(path, options, gigabytes=2, seconds=15)
        if code != 2 or not ("limit" in errors or "may have" in errors):
            raise SystemExit(f"Not refused for its {limit}: {errors}")
        print(f"| {limit} | {used} |", flush=True)


def print_largest(folder: Path) -> None:
    print("| within the limits | CPU seconds | peak GB |\n|---|---|---|")
    for case, path, options in largest_files(folder):
        code, errors, used = check(path, options, gigabytes=8, seconds=300)
        if code:
            raise SystemExit(f"Could not read {case}: {errors}")
        print(f"| {case} | {used} |", flush=True)


def print_speed(folder: Path) -> None:
    print("| work | poolboost | baseline | ratio | target |\n|---|---|---|---|---|")
    print(*frame_rows(), *file_rows(folder), sep="\n")


def print_csv(folder: Path) -> None:
    path = folder / "people.csv"
    dorfman_frame(SIZES[-1]).to_csv(path, index=False)
    times = medians(partial(read, path), partial(pd.read_csv, path))
    print(Row("csv, 1,000,000 rows, against pandas", *times, target=5))


def main() -> None:
    parts = {"speed": print_speed, "refusals": print_refusals, "largest": print_largest}
    chosen = sys.argv[1:] or list(parts)
    parts["csv"] = print_csv
    for part in chosen:
        with tempfile.TemporaryDirectory() as folder:
            parts[part](Path(folder))
        print()


if __name__ == "__main__":
    main()
