"""Run a protocol on simulated or known statuses, and keep the files that a lab would have."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arguments import whole_number
from poolboost.arrays import Floats
from poolboost.data.cells.options import TableOptions
from poolboost.data.limits import MAX_ROWS
from poolboost.errors import InputError
from poolboost.likelihood.links import LOGIT
from poolboost.study.examples import clinic, clinic_log_odds
from poolboost.study.grouping import SORTED_GROUPINGS, Grouping, column_or_values
from poolboost.study.notation import as_protocol
from poolboost.study.risks import risk_column
from poolboost.study.simulation import Screening, screen
from poolboost.workflows.outcome import Commands, Facts, Files, Outcome, Reserve
from poolboost.workflows.settings import suggested_command
from poolboost.workflows.sources import exactly_one
from poolboost.workflows.specimens import LOG_ODDS, SpecimenList, batches, log_odds_of, sheet_layout

FILES = ("specimens.csv", "tests.csv", "truth.csv")


def simulate(
    source: TableOptions,
    data: Path | None,
    *,
    protocol: str,
    out: Path,
    prevalence: float | None,
    example: str | None,
    people: int | None,
    status: str | None,
    covariates: Sequence[str],
    grouping: Grouping | None,
    by: str | None,
    batch: str | None,
    batch_size: int | None,
    seed: int,
    **assumed: Any,
) -> Outcome:
    """``assumed`` are the accuracy, and any source of risks for the rows of a file."""
    accuracy = {name: assumed.pop(name) for name in ("sensitivity", "specificity", "dilution")}
    exactly_one(prevalence=prevalence, example=example, status=status, **assumed)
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
        columns = [(status, "boolean"), *((name, None) for name in (*covariates, by))]
        specimens = SpecimenList(source, data, [*columns, (batch, "label")], **assumed)
        yield specimens.summary()
        risks = specimens.complete(status).to_numpy(np.float64) if status else specimens.risks
        named = specimens.rows.X.reset_index(drop=True)
        X = named[list(dict.fromkeys([*specimens.covariates, *covariates, *filter(None, [by])]))]
        labels = _labels(specimens, source.id is not None, X)
    yield Reserve(paths, specimens.inputs if specimens else [])

    key, in_batch = column_or_values(named, by), batches(specimens, batch, batch_size)
    run = screen(
        risks, chosen, grouping=grouping, by=key, batch=in_batch, random_state=rng, **accuracy
    )
    sorted_by = []
    if grouping in SORTED_GROUPINGS or (grouping is None and (by or chosen.needs_risks)):
        sorted_by = [by] if by and not chosen.needs_risks else [LOG_ODDS] * bool(np.ptp(risks))
    by_risk = sorted_by == [LOG_ODDS] and by != LOG_ODDS
    # An age of 37, not 37.0.
    kept: dict[Any, Any] = dict(X.items()) | dict(X.select_dtypes("float").convert_dtypes().items())
    carried = [batch, risk_column(assumed["risk"]) if by_risk else None]
    kept |= {name: named[name] for name in carried if name and name not in labels}
    if by_risk:
        kept[LOG_ODDS] = log_odds_of(risks if key is None else key)
    sheet = pd.concat([labels, pd.DataFrame(kept, X.index), run.table()], axis="columns")
    names = sheet.columns.str.lower()
    if names.has_duplicates:
        raise InputError(
            f"The output has its own column {names[names.duplicated()][0]!r}. Rename that column "
            "of DATA, or do not carry it over."
        )
    truth = labels[["id"]].assign(
        risk=risks, status=run.status.astype(int), diagnosis=run.diagnosis.astype(int)
    )
    yield Files(dict(zip(paths, [sheet, run.tests_table(labels["id"]), truth], strict=True)))
    yield Facts(_facts(run))

    def analysis(job: str, covariates: list[str], **more: Any) -> str:
        # A table of tests holds each rate, but not the validation counts behind it.
        with_counts = sheet_layout(chosen) | accuracy
        layout = with_counts if run.tests.unknowns else {"tests": paths[1], "id": "id"}
        codes = [name for name in X.select_dtypes("category") if name in covariates]
        settings = layout | {"covariates": covariates, "categorical": codes} | more
        return suggested_command(job, paths[0], **settings)

    commands = [analysis("prevalence", sorted_by)] if sorted_by or X.empty else []
    if not X.empty:
        commands.append(analysis("fit", list(X.columns), out=out / "fit"))
    yield Commands("\nTo analyse them:", commands)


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
