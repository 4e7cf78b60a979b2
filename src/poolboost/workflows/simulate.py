"""Run a protocol on simulated or known statuses, and keep the files that a lab would have."""

from typing import Any

import numpy as np
import pandas as pd

from poolboost.arguments import whole_number
from poolboost.arrays import Floats
from poolboost.data.limits import MAX_ROWS
from poolboost.errors import InputError
from poolboost.likelihood.links import LOGIT
from poolboost.study.examples import clinic, clinic_log_odds
from poolboost.study.grouping import column_or_values, fill_order
from poolboost.study.notation import as_protocol
from poolboost.study.risks import risk_column
from poolboost.study.simulation import Screening, screen
from poolboost.workflows.job_output import Commands, Facts, Files, JobOutput, PlannedFiles
from poolboost.workflows.settings.job import JobSettings
from poolboost.workflows.settings.study_jobs import ACCURACY
from poolboost.workflows.sources import exactly_one
from poolboost.workflows.specimens import (
    LOG_ODDS,
    SpecimenList,
    analysis_command,
    batches,
    note_unused_settings,
    sheet_layout,
    sorting_column,
)

FILES = ("specimens.csv", "tests.csv", "truth.csv")


def run(settings: JobSettings) -> JobOutput:
    exactly_one(settings, "prevalence", "example", "status", "risk", "model", "coefficients")
    note_unused_settings(settings)
    protocol, rng = as_protocol(settings.protocol), np.random.default_rng(settings.random_state)
    by, status, covariates = settings.by, settings.status, settings.covariates
    paths, specimens = [settings.out / name for name in FILES], None
    yield PlannedFiles(paths)
    if settings.prevalence is not None or settings.example is not None:
        if settings.data is not None or settings.people is None or covariates:
            raise InputError(
                "`prevalence=` and `example=` take `people=`, not DATA or its columns."
            )
        X, risks = _invented(settings.people, settings.prevalence, rng)
        named, labels = X, pd.DataFrame({"id": np.arange(1, len(risks) + 1)})
    else:
        if settings.data is None or settings.people is not None:
            raise InputError("Name the DATA file, with a row per specimen, and omit `people=`.")
        if status is not None and status in (*covariates, by):
            raise InputError("The status is the outcome, so it cannot also be a covariate.")
        columns = [(status, "boolean"), *((name, None) for name in (*covariates, by))]
        specimens = SpecimenList(settings, [*columns, (settings.batch, "label")])
        yield specimens.summary()
        risks = specimens.complete(status).to_numpy(np.float64) if status else specimens.risks
        named = specimens.rows.X.reset_index(drop=True)
        X = named[list(dict.fromkeys([*specimens.covariates, *covariates, *filter(None, [by])]))]
        labels = _labels(specimens, settings.id is not None, X)

    key, accuracy = column_or_values(named, by), settings.keywords(ACCURACY)
    grouping = fill_order(settings.grouping, protocol, key is not None)
    sorted_by = sorting_column(protocol, grouping, key, risks)
    pooling = {"grouping": grouping, "by": key, "batch": batches(specimens, settings)}
    screening = screen(risks, protocol, random_state=rng, **pooling, **accuracy)

    # An age of 37, not 37.0.
    kept: dict[Any, Any] = dict(X.items()) | dict(X.select_dtypes("float").convert_dtypes().items())
    by_risk = LOG_ODDS in sorted_by and by != LOG_ODDS
    carried = [settings.batch, risk_column(settings.risk) if by_risk else None]
    kept |= {name: named[name] for name in carried if name and name not in labels}
    kept |= sorted_by if by_risk else {}
    sheet = _sheet(labels, pd.DataFrame(kept, X.index), screening.table())
    truth = labels[["id"]].assign(
        risk=risks, status=screening.status.astype(int), diagnosis=screening.diagnosis.astype(int)
    )
    yield Files(dict(zip(paths, [sheet, screening.tests_table(labels["id"]), truth], strict=True)))
    yield Facts(_facts(screening))

    # A table of tests holds each rate, but not the validation counts behind it.
    with_counts = sheet_layout(protocol) | accuracy
    layout = with_counts if screening.tests.unknowns else {"tests": paths[1], "id": "id"}
    commands = []
    if sorted_by or X.empty:
        commands.append(analysis_command("prevalence", paths[0], layout, sorted_by))
    if not X.empty:
        folder = settings.out / "fit"
        commands.append(analysis_command("fit", paths[0], layout, dict(X.items()), out=folder))
    yield Commands("\nTo analyse them:", commands)


def _sheet(*parts: pd.DataFrame) -> pd.DataFrame:
    sheet = pd.concat(parts, axis="columns")
    names = sheet.columns.str.lower()
    if names.has_duplicates:
        raise InputError(
            f"The output has its own column {names[names.duplicated()][0]!r}. Rename that column "
            "of DATA, or do not carry it over."
        )
    return sheet


def _invented(
    people: int, prevalence: float | None, rng: np.random.Generator
) -> tuple[pd.DataFrame, Floats]:
    n = whole_number("`people=`", people, 1, MAX_ROWS)
    if prevalence is None:
        X = clinic(n, rng)[0].round(1)
        return X, LOGIT.risk(clinic_log_odds(X))
    return pd.DataFrame(index=range(n)), np.full(n, prevalence)


def _labels(specimens: SpecimenList, has_id: bool, X: pd.DataFrame) -> pd.DataFrame:
    """The id, which is the row's number unless a column is named, and the columns to keep."""
    labels = specimens.rows.labels.iloc[specimens.rows.source_rows].reset_index(drop=True)
    kept = labels.iloc[:, has_id + 1 :].drop(columns=X.columns, errors="ignore")
    return pd.concat([labels.iloc[:, int(has_id)].rename("id"), kept], axis="columns")


def _facts(screening: Screening) -> list[tuple[str, str]]:
    status, called, n_tests = screening.status, screening.diagnosis, screening.n_tests
    n, positive = len(status), int(status.sum())
    found, false = int((called & status).sum()), int((called & ~status).sum())
    calls = f"{found:,} rightly and {false:,} wrongly; {positive - found:,} missed"
    return [
        ("Protocol", str(screening.protocol)),
        ("Specimens", f"{n:,}, of which {positive:,} truly positive"),
        ("Tests", f"{n_tests:,}, or {n_tests / n:.3g} per specimen"),
        ("Called positive", calls),
    ]
