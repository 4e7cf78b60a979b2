"""``poolboost demo``: simulate a clinic, fit it and write the report."""

import os
import shlex
from pathlib import Path

import click

from poolboost.cli import fit
from poolboost.cli.output import csv_text, note, say
from poolboost.cli.results import check_results, run_options
from poolboost.files import write_atomically

LAB_FILE = "simulated-lab.csv"
PATIENTS = 8000
POOL_SIZE, SENSITIVITY, SPECIFICITY = 4, 0.95, 0.98

EXAMPLES = """\b
Examples:
  poolboost demo
  poolboost demo --quick --out first-try
"""


@click.command("demo", epilog=EXAMPLES)
@click.option(
    "--out",
    metavar="DIR",
    default="poolboost-demo",
    show_default=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for the simulated lab file and the results.",
)
@run_options
@click.pass_context
def command(context: click.Context, out: Path, quick: bool, seed: int, threads: int | None) -> None:
    """Simulate a chlamydia clinic's pooled tests, fit them and write the report."""
    check_results(out, [])
    lab_file = out / LAB_FILE
    text, covariates = _lab_file(seed)
    write_atomically({lab_file: text})
    # A name such as -x must not be read as an option.
    data = os.path.join(os.curdir, lab_file) if str(out).startswith("-") else str(lab_file)
    arguments = [
        data,
        *("--id", "patient", "--pool", "pool", "pool_result", "--result", "retest"),
        *("--se", str(SENSITIVITY), "--sp", str(SPECIFICITY)),
        *("--covariates", ",".join(covariates), "--out", str(out)),
        *["--seed", str(seed)] * bool(seed),
        *["--threads", str(threads)] * bool(threads),
        *["--quick"] * quick,
    ]
    note(f"Simulated {PATIENTS:,} patients in pools of {POOL_SIZE}. Now running:\n")
    note(f"  poolboost fit {shlex.join(arguments)}\n")
    note("The first run after installing also compiles the numerical code, once.\n")
    with fit.command.make_context("fit", arguments, parent=context) as fitting:
        fit.command.invoke(fitting)
    say(f"\nOpen {(out / 'report.html').resolve().as_uri()}")


def _lab_file(seed: int) -> tuple[str, list[str]]:
    """The table that a lab would keep, and the names of its covariates."""
    import numpy as np
    import pandas as pd

    from poolboost.likelihood.links import LOGIT
    from poolboost.study.examples import clinic, clinic_log_odds
    from poolboost.study.protocols import Dorfman
    from poolboost.study.simulation import screen

    rng = np.random.default_rng(seed)
    patients = clinic(PATIENTS, rng)[0].round().astype(int)
    run = screen(
        LOGIT.risk(clinic_log_odds(patients)),
        Dorfman(POOL_SIZE),
        sensitivity=SENSITIVITY,
        specificity=SPECIFICITY,
        grouping="arrival",
        random_state=rng,
    )
    results = run.table().rename(columns={"result": "retest"})
    for name in ("pool_result", "retest"):
        results[name] = results[name].map({0: "negative", 1: "positive"})
    for name in ("multiple_partners", "contact", "symptoms"):
        patients[name] = np.where(patients[name], "yes", "no")
    patients["race"] = np.where(patients["race"], "B", "A")
    ids = pd.DataFrame({"patient": [f"P{number + 1:04}" for number in range(PATIENTS)]})
    return csv_text(pd.concat([ids, patients, results], axis="columns")), list(patients.columns)
