"""``poolboost simulate``: run a protocol on simulated or known statuses."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from poolboost.cli import study_options as shared
from poolboost.cli.options import TableSource, comma_list, table_options
from poolboost.cli.output import csv_text, print_facts, say
from poolboost.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from poolboost.arrays import Floats
    from poolboost.study.simulation import Screening

EXAMPLES = """\b
Examples:
  poolboost simulate --example clinic --people 5000 --protocol dorfman:4 \\
      --se 0.95 --sp 0.98 --out sim
  poolboost simulate --prevalence 0.02 --people 960 --protocol array:8x12 \\
      --se pool=0.9,individual=0.98 --sp 0.99 --out plates
  poolboost simulate survey.csv --status infected --covariates age,sex --by age \\
      --protocol master:5 --se 1 --sp 1 --out pooled-survey
"""


@click.command("simulate", epilog=EXAMPLES)
@click.argument("data", required=False, type=click.Path(path_type=Path))
@click.option("--protocol", metavar="P", required=True, help=shared.PROTOCOLS)
@shared.accuracy_options
@shared.truth_options
@click.option("--status", metavar="COL", help="The column of DATA with known statuses, 0 or 1.")
@click.option("--example", type=click.Choice(["clinic"]), help="A built-in population.")
@click.option("--people", type=int, metavar="N", help="How many, with --prevalence or --example.")
@click.option(
    "--covariates",
    metavar="COLS",
    multiple=True,
    callback=comma_list,
    help="Columns to carry over.",
)
@shared.grouping_options
@shared.seed_option
@click.option(
    "--out",
    metavar="DIR",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for specimens.csv, tests.csv and truth.csv.",
)
@table_options
def command(source: TableSource, data: Path | None, out: Path, **given: Any) -> None:
    """Simulate pooled tests, as files that the other commands read.

    Risks come from --prevalence or --example, or for the rows of DATA from --risk, --model or
    --coefficient. With --status, real individual results are pooled instead.
    """
    import numpy as np
    import pandas as pd

    from poolboost.files import check_outputs, write_atomically
    from poolboost.study.grouping import named_column
    from poolboost.study.notation import as_protocol
    from poolboost.study.simulation import screen

    _check_sources(data, given)
    protocol = as_protocol(given["protocol"])
    paths = [out / name for name in ("specimens.csv", "tests.csv", "truth.csv")]
    inputs = [path for path in (data, given["model"]) if path]
    check_outputs(paths, inputs)
    rng = np.random.default_rng(given["seed"])
    if data is None:
        sample, (X, risk) = None, _invented(given, rng)
        named, labels = X, pd.DataFrame({"id": np.arange(1, len(risk) + 1)})
    else:
        sample, X, risk = _read(source, data, given)
        named, labels = sample.table.X, _labels(sample, source, X)
    run = screen(
        risk,
        protocol,
        sensitivity=given["sensitivity"],
        specificity=given["specificity"],
        grouping=given["grouping"],
        by=named_column(named, given["by"]),
        batch=shared.batches(sample, given["batch"], given["batch_size"]),
        random_state=rng,
    )
    numbers = X.select_dtypes("float").convert_dtypes()  # An age of 37, not 37.0.
    written = pd.DataFrame(dict(X.items()) | dict(numbers.items()), index=X.index)
    specimens = pd.concat([labels, written, run.table()], axis="columns")
    _refuse_clashes(specimens)
    truth = labels[["id"]].assign(
        risk=risk, status=run.status.astype(int), diagnosis=run.diagnosis.astype(int)
    )
    tables = [specimens, run.tests_table(labels["id"]), truth]
    write_atomically(dict(zip(paths, map(csv_text, tables), strict=True)), inputs=inputs)
    print_facts([("Protocol", str(protocol)), *_facts(run), ("Wrote", ", ".join(map(str, paths)))])
    say(f"\nTo analyse them:\n  {_next_command(paths, X)}")


def _check_sources(data: Path | None, given: dict[str, Any]) -> None:
    invented = {"--prevalence": given["prevalence"], "--example": given["example"]}
    read = {f"--{name}": given[name] for name in ("risk", "status", "model")}
    shared.exactly_one(invented | read | {"--coefficient": given["coefficients"]})
    if all(value is None for value in invented.values()):
        if data is None or given["people"] is not None:
            raise click.UsageError("Name the DATA file, whose rows are the people; omit --people.")
    elif data is not None or given["people"] is None or given["covariates"]:
        raise click.UsageError("--prevalence and --example take --people, not DATA or its columns.")


def _invented(given: dict[str, Any], rng: Any) -> tuple[pd.DataFrame, Floats]:
    import numpy as np
    import pandas as pd

    from poolboost.arguments import whole_number
    from poolboost.data.limits import MAX_ROWS
    from poolboost.likelihood.links import LOGIT
    from poolboost.study.examples import clinic, clinic_log_odds

    n = whole_number("--people", given["people"], 1, MAX_ROWS)
    if given["example"]:
        X = clinic(n, rng)[0].round(1)
        return X, LOGIT.risk(clinic_log_odds(X))
    if not 0 <= given["prevalence"] <= 1:
        raise InputError(
            f"--prevalence must be from 0 to 1 (5% is 0.05), not {given['prevalence']}."
        )
    return pd.DataFrame(index=range(n)), np.full(n, given["prevalence"])


def _read(
    source: TableSource, data: Path, given: dict[str, Any]
) -> tuple[shared.Sample, pd.DataFrame, Floats]:
    if given["status"] in given["covariates"]:
        raise InputError("The status is the outcome, so it cannot also be a covariate.")
    others = [
        (given["risk"], "number"),
        (given["status"], "boolean"),
        *((name, None) for name in given["covariates"]),
        (given["by"], None),
        (given["batch"], "label"),
    ]
    sample = shared.Sample.load(source, data, given["model"], given["coefficients"], others)
    X = sample.table.X[list(dict.fromkeys([*sample.covariates, *given["covariates"]]))]
    return sample, X, sample.risk(given["risk"] or given["status"])


def _labels(sample: shared.Sample, source: TableSource, X: pd.DataFrame) -> pd.DataFrame:
    """The id, which is the row's number unless ``--id`` names one, and the ``--keep`` columns."""
    import pandas as pd

    labels = sample.table.labels.iloc[sample.table.source_rows].reset_index(drop=True)
    first = 0 if source.options.id is None else 1
    kept = labels.iloc[:, first + 1 :].drop(columns=X.columns, errors="ignore")
    return pd.concat([labels.iloc[:, first].rename("id"), kept], axis="columns")


def _refuse_clashes(specimens: pd.DataFrame) -> None:
    names = specimens.columns.str.lower()
    if names.has_duplicates:
        raise InputError(
            f"The output has its own column {names[names.duplicated()][0]!r}. "
            "Rename that column of DATA, or do not carry it over."
        )


def _facts(run: Screening) -> list[tuple[str, str]]:
    n, positive = len(run.status), int(run.status.sum())
    found, false = (int((run.diagnosis & status).sum()) for status in (run.status, ~run.status))
    return [
        ("Specimens", f"{n:,}, of which {positive:,} truly positive"),
        ("Tests", f"{run.n_tests:,}, or {run.n_tests / n:.3g} a specimen"),
        (
            "Called positive",
            f"{found:,} rightly and {false:,} wrongly; {positive - found:,} missed",
        ),
    ]


def _next_command(paths: list[Path], X: pd.DataFrame) -> str:
    def listing(names: Any) -> str:
        return ",".join(f'"{name}"' if "," in name else name for name in names)

    tests = [str(paths[0]), "--tests", str(paths[1]), "--id", "id"]
    if not X.shape[1]:
        return shlex.join(["poolboost", "prevalence", *tests])
    words = ["poolboost", "fit", *tests, "--covariates", listing(X.columns)]
    if categories := listing(X.select_dtypes("category").columns):
        words += ["--categorical", categories]
    return shlex.join([*words, "--out", str(paths[0].parent / "fit")])
