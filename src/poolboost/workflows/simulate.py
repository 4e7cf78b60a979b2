"""Run a protocol on simulated or known statuses, and keep the files that a lab would have."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arguments import whole_number
from poolboost.arrays import Floats
from poolboost.data.limits import MAX_ROWS
from poolboost.errors import InputError
from poolboost.likelihood.links import LOGIT
from poolboost.study.examples import clinic, clinic_log_odds
from poolboost.study.grouping import SORTED_GROUPINGS, Grouping, named_column
from poolboost.study.notation import as_protocol
from poolboost.study.simulation import Screening, screen
from poolboost.workflows.outcome import Facts, Files, Outcome, Paragraph, Reserve
from poolboost.workflows.sources import TableSource
from poolboost.workflows.specimens import (
    LOG_ODDS,
    SpecimenList,
    assay_options,
    batches,
    command,
    exactly_one,
    log_odds_of,
    sheet_options,
)

FILES = ("specimens.csv", "tests.csv", "truth.csv")


def simulate(
    source: TableSource,
    data: Path | None,
    *,
    protocol: str,
    out: Path,
    prevalence: float | None = None,
    example: str | None = None,
    people: int | None = None,
    risk: str | None = None,
    status: str | None = None,
    model: Path | None = None,
    coefficients: Mapping[str, float] | None = None,
    covariates: Sequence[str] = (),
    grouping: Grouping | None = None,
    by: str | None = None,
    batch: str | None = None,
    batch_size: int | None = None,
    seed: int = 0,
    **accuracy: Any,
) -> Outcome:
    """``accuracy`` is the sensitivity, specificity and dilution."""
    sources = {"risk": risk, "status": status, "model": model, "coefficient": coefficients}
    exactly_one(prevalence=prevalence, example=example, **sources)
    chosen, rng = as_protocol(protocol), np.random.default_rng(seed)
    paths, specimens = [out / name for name in FILES], None
    if prevalence is not None or example is not None:
        if data is not None or people is None or covariates:
            raise InputError(
                "`prevalence=` and `example=` take `people=`, not DATA or its columns."
            )
        X, risks = _invented(people, prevalence, rng)
        named, labels = X, pd.DataFrame({"id": np.arange(1, len(risks) + 1)})
    else:
        if data is None or people is not None:
            raise InputError("Name the DATA file, whose rows are the people, and omit `people=`.")
        if status is not None and status in (*covariates, by):
            raise InputError("The status is the outcome, so it cannot also be a covariate.")
        others = [(risk, "number"), (status, "boolean"), *((name, None) for name in covariates)]
        others += [(by, None), (batch, "label")]
        specimens = SpecimenList.load(source.options, data, model, coefficients or {}, others)
        yield specimens.summary()
        named, risks = specimens.rows.X.reset_index(drop=True), specimens.risk(risk or status)
        X = named[list(dict.fromkeys([*specimens.covariates, *covariates, *filter(None, [by])]))]
        labels = _labels(specimens, source.options.id is not None, X)
    yield Reserve(paths, specimens.inputs if specimens else [])

    in_batch = batches(specimens, batch, batch_size)
    key = named_column(named, by)
    run = screen(
        risks,
        chosen,
        grouping=grouping,
        by=None if key is None else key.array,
        batch=in_batch.array if batch else in_batch,
        random_state=rng,
        **accuracy,
    )
    whole = X.select_dtypes("float").convert_dtypes()  # An age of 37, not 37.0.
    kept: dict[Any, Any] = dict(X.items()) | dict(whole.items())
    kept |= {name: named[name] for name in [batch] if name and name not in labels}
    sorted_by = []
    if grouping in SORTED_GROUPINGS or (grouping is None and (by or chosen.needs_risks)):
        sorted_by = [by] if by and not chosen.needs_risks else [LOG_ODDS] * bool(np.ptp(risks))
    if sorted_by == [LOG_ODDS] and by != LOG_ODDS:
        kept |= {name: named[name] for name in [risk] if name and name not in labels}
        kept[LOG_ODDS] = log_odds_of(risks if key is None else key.to_numpy(np.float64))
    sheet = pd.concat([labels, pd.DataFrame(kept, X.index), run.table()], axis="columns")
    _refuse_clashes(sheet)
    truth = labels[["id"]].assign(
        risk=risks, status=run.status.astype(int), diagnosis=run.diagnosis.astype(int)
    )
    yield Files(dict(zip(paths, [sheet, run.tests_table(labels["id"]), truth], strict=True)))
    yield Facts(_facts(run))
    yield Paragraph("\nTo analyse them:")
    layout = ["--tests", paths[1], "--id", "id"]
    if run.tests.unknowns:  # A table of tests holds each rate, but not the counts behind it.
        layout = [*sheet_options(chosen, []), *assay_options(accuracy)]
    yield Paragraph("\n".join(_analyses(paths[0], layout, X, sorted_by)), verbatim=True)


def _invented(
    people: int, prevalence: float | None, rng: np.random.Generator
) -> tuple[pd.DataFrame, Floats]:
    n = whole_number("`people=`", people, 1, MAX_ROWS)
    if prevalence is None:
        X = clinic(n, rng)[0].round(1)
        return X, LOGIT.risk(clinic_log_odds(X))
    if not 0 <= prevalence <= 1:
        raise InputError(f"`prevalence=` must be from 0 to 1 (5% is 0.05), not {prevalence}.")
    return pd.DataFrame(index=range(n)), np.full(n, prevalence)


def _labels(specimens: SpecimenList, has_id: bool, X: pd.DataFrame) -> pd.DataFrame:
    """The id, which is the row's number unless a column is named, and the columns to keep."""
    labels = specimens.rows.labels.iloc[specimens.rows.source_rows].reset_index(drop=True)
    kept = labels.iloc[:, has_id + 1 :].drop(columns=X.columns, errors="ignore")
    return pd.concat([labels.iloc[:, int(has_id)].rename("id"), kept], axis="columns")


def _refuse_clashes(sheet: pd.DataFrame) -> None:
    names = sheet.columns.str.lower()
    if names.has_duplicates:
        name = names[names.duplicated()][0]
        raise InputError(
            f"The output has its own column {name!r}. Rename that column of DATA, or do not carry "
            "it over.",
            columns=[name],
        )


def _facts(run: Screening) -> list[tuple[str, str]]:
    n, positive = len(run.status), int(run.status.sum())
    found, false = (int((run.diagnosis & status).sum()) for status in (run.status, ~run.status))
    calls = f"{found:,} rightly and {false:,} wrongly; {positive - found:,} missed"
    return [
        ("Protocol", str(run.protocol)),
        ("Specimens", f"{n:,}, of which {positive:,} truly positive"),
        ("Tests", f"{run.n_tests:,}, or {run.n_tests / n:.3g} per specimen"),
        ("Called positive", calls),
    ]


def _analyses(sheet: Path, layout: list[Any], X: pd.DataFrame, sorted_by: list[str]) -> list[str]:
    def analysis(name: str, covariates: list[str], **more: Any) -> str:
        categories = [name for name in X.select_dtypes("category") if name in covariates]
        return command(name, sheet, *layout, covariates=covariates, categorical=categories, **more)

    commands = [analysis("prevalence", sorted_by)] * (bool(sorted_by) or not X.shape[1])
    return commands + [analysis("fit", list(X.columns), out=sheet.parent / "fit")] * bool(
        X.shape[1]
    )
