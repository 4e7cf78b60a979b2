"""What the reproductions of published results share: options, saved results, tables and plots."""

import argparse
import pickle
import sys
import warnings
from pathlib import Path

import pandas as pd

import poolboost as pb

SEED = 1


def options(description, replicates):
    """A parser of the shared options, to which a script may add its own."""
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("--replicates", type=int, default=replicates, help="data sets (default %(default)s)")
    add("--jobs", type=int, help="cores to use (default: all)")
    add("--out", type=Path, default=Path("build/reproductions"), help="for raw results and plots")
    add("--reuse", action="store_true", help="redo tables and plots from the raw results in --out")
    return parser


def replicated(name, study, settings):
    """Run a study, or reload it. Every study has the same seed, and so the same data sets."""
    path = settings.out / "raw" / f"{name}-{settings.replicates}.pickle"
    if settings.reuse and path.exists():
        return pickle.loads(path.read_bytes())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pb.ConvergenceWarning)  # The counts are printed instead.
        result = pb.replicate(
            study, settings.replicates, random_state=SEED, n_jobs=settings.jobs, label=name
        )
    print(f"{name}: {result}", file=sys.stderr, flush=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pickle.dumps(result))
    return result


def print_table(title, rows):
    """Print dicts as a Markdown table."""
    table = pd.DataFrame(rows).fillna("")
    lines = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    print(f"\n{title}\n")
    print("\n".join(f"| {' | '.join(map(str, line))} |" for line in lines), flush=True)


def save_plot(canvas, name, settings):
    settings.out.mkdir(parents=True, exist_ok=True)
    canvas.savefig(settings.out / f"{name}.png", dpi=100)
