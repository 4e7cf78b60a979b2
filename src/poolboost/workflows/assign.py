"""Turn a list of specimens into a sheet of pools for the bench."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arrays import Floats
from poolboost.data.cells.numbers import number_in
from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.study import assignment
from poolboost.study.characteristics import operating_characteristics
from poolboost.study.grouping import SORTED_GROUPINGS, Grouping
from poolboost.study.informative import NEVER_POOLED_ABOVE, USUAL_LARGEST
from poolboost.study.next_stage import next_tests
from poolboost.study.notation import as_protocol, assay_for
from poolboost.study.protocols import SAFE_SHARE, Protocol
from poolboost.text import counted
from poolboost.workflows.bench_files import bench_files, bench_paths, today
from poolboost.workflows.outcome import Facts, Json, Outcome, Paragraph, Reserve, ShownTable
from poolboost.workflows.sources import TableSource
from poolboost.workflows.specimens import (
    LOG_ODDS,
    SpecimenList,
    assay_options,
    batches,
    command,
    log_odds_of,
    sheet_options,
)


def assign(
    source: TableSource,
    data: Path,
    *,
    protocol: str,
    risk: str | None = None,
    model: Path | None = None,
    coefficients: Mapping[str, float] | None = None,
    grouping: Grouping | None = None,
    by: str | None = None,
    batch: str | None = None,
    batch_size: int | None = None,
    pathogen: Sequence[str] = (),
    sensitivity: Any = None,
    specificity: Any = None,
    dilution: Any = None,
    seed: int = 0,
    worklist: bool = False,
    out: Path | None = None,
    page: Path | None = None,
) -> Outcome:
    """``risk`` is a column, or one number for all. Without an accuracy, the assay is perfect."""
    named = as_protocol(protocol)
    if sum(map(bool, (risk, model, coefficients))) > 1:
        raise InputError("Give one of `risk=`, `model=` and `coefficient=`.")
    if (not sensitivity) != (not specificity):
        raise InputError("Give both `sensitivity=` and `specificity=`, or neither.")
    constant = number_in(risk) if risk else None
    if constant is not None and not 0 <= constant <= 1:
        raise InputError(f"`risk=` is {risk}, but must be from 0 to 1. For 1%, write 0.01.")
    column = risk if constant is None else None
    others = [(column, "number"), (by, None), (batch, "label")]
    specimens = SpecimenList.load(
        source.options, data, model, coefficients or {}, others, keep_all=True
    )
    out, page = bench_paths(out, page)
    yield Reserve([*filter(None, [out, page])], specimens.inputs)
    yield specimens.summary()
    if source.options.id is not None:
        specimens.require_ids(source.options.id)

    risks = specimens.risk(column) if column or specimens.model is not None else None
    if constant is not None:
        risks = np.full(len(specimens.rows.X), constant)
    accuracy: dict[str, Any] = {
        "sensitivity": sensitivity or 1.0,
        "specificity": specificity or 1.0,
    }
    accuracy["dilution"] = dilution
    chosen = assay_for(named, **accuracy).protocol
    settings: dict[str, Any] = accuracy | {
        "batch": batches(specimens, batch, batch_size),
        "random_state": seed,
    }
    sorting: dict[str, Any] = {"grouping": grouping, "by": specimens.column(by)}
    pools = assignment.assign(specimens.rows.X, chosen, risk=risks, **sorting, **settings)
    sorted_by = [by] if by else [LOG_ODDS] * (risks is not None and constant is None)
    sorted_by = sorted_by if grouping in (None, *SORTED_GROUPINGS) else []
    sheet = _sheet(specimens, pools, chosen, pathogen, risks if sorted_by == [LOG_ODDS] else None)
    if worklist:
        sheet = sheet.sort_values(list(pools.columns), kind="stable")
    id_column = str(sheet.columns[int(source.options.id is not None)])
    first = next_tests(sheet, chosen, id=id_column, pathogen=pathogen)

    facts = [("Date", today()), ("Protocol", str(chosen)), *_sizes(pools.filter(like="pool"))]
    expected = None
    if risks is not None:
        sorting["by"] = risks if by is None else sorting["by"]
        expected, outlook = _outlook(risks, chosen, sorting, settings)
        facts += outlook if sensitivity else [*outlook, ("Assay", "taken as perfect")]
        if len(pathogen) > 1:
            warn("The expected tests take the risk as that of having any of the pathogens.")
    elif sensitivity or dilution:
        warn("The assay's accuracy has no effect here without `risk=` or `model=`.")
    if named.block_size != chosen.block_size < USUAL_LARGEST:
        warn(
            f"Pools hold at most {chosen.block_size}, since larger ones would miss too many "
            "infections or have no stated accuracy. For other limits, write informative:10."
        )
    yield from bench_files(sheet, first, facts, out, page)
    summary = {"protocol": str(chosen), "specimens": len(pools), "expected_tests": expected}
    yield Json(summary | {"tests": first.tests, "sheet": sheet})
    yield Facts(facts)
    if source.options.id is None and not source.options.keep:
        note = "The sheet names specimens only by their row in DATA. Add `id=` for barcodes."
        yield Paragraph(note, aside=True)
    if out is None:
        yield ShownTable(sheet.dropna(axis="columns", how="all"), " ")
        yield Paragraph("Add `out=` for a sheet to fill in.", aside=True)
        return
    options = sheet_options(chosen, pathogen)
    yield Paragraph("\nAs the results come in, see what to test next with:")
    follow_up = command("next", out, id=id_column, protocol=chosen, pathogen=list(pathogen))
    yield Paragraph(follow_up, verbatim=True)
    if sorted_by:
        unstated = "" if sensitivity else ", adding the assay's `sensitivity=` and `specificity=`"
        yield Paragraph(f"The pools are sorted, so estimate the prevalence like this{unstated}:")
        assay = assay_options(accuracy) if sensitivity else []
        codes = [name for name in sorted_by if name in source.options.categorical]
        analysis = command(
            "prevalence", out, *options, *assay, covariates=sorted_by, categorical=codes
        )
        yield Paragraph(analysis, verbatim=True)
    yield Paragraph("The other commands read the sheet with:")
    yield Paragraph(f"  {shlex.join(options)}", verbatim=True)


def _sheet(
    specimens: SpecimenList,
    pools: pd.DataFrame,
    protocol: Protocol,
    pathogens: Sequence[str],
    risks: Floats | None,
) -> pd.DataFrame:
    columns: dict[str, Any] = {}
    for name in [*pools, *protocol.individual_tests]:
        if name in pools:
            columns[name] = pools[name].to_numpy(float, na_value=np.nan)
        if result := assignment.result_columns(protocol, bool(pathogens)).get(str(name)):
            columns |= {result.replace("{}", pathogen): np.nan for pathogen in pathogens or [""]}
    sort_keys = {}
    if risks is not None:
        sort_keys = {"risk": risks.round(8)} if specimens.model is not None else {}
        sort_keys[LOG_ODDS] = log_odds_of(risks)
    # A row that was left out would pass for a specimen to be tested alone.
    sheet = specimens.rows.per_input_row(**sort_keys, **columns).iloc[specimens.rows.source_rows]
    return sheet.astype(dict.fromkeys(columns, "Int64"))


def _sizes(pools: pd.DataFrame) -> list[tuple[str, str]]:
    facts = []
    for name, numbers in pools.items():
        counts = numbers.value_counts().value_counts().sort_index(ascending=False)
        described = ", ".join(f"{count:,} of {size}" for size, count in counts.items())
        facts.append((f"Sizes of {name}", described or "none"))
    if alone := int(pools.isna().all(axis="columns").sum()):
        facts.append(("In no pool", f"{alone:,}, to be tested alone"))
    return facts


def _outlook(
    risks: Floats, protocol: Protocol, sorting: Mapping[str, Any], settings: Mapping[str, Any]
) -> tuple[float, list[tuple[str, str]]]:
    """The expected tests, and in words what the pools save and what they may miss."""
    n = len(risks)
    found = operating_characteristics(risks, protocol, **sorting, **settings)
    expected = n * float(found["tests_per_person"])
    saving = f"{abs(n - expected):,.1f} {'fewer' if expected <= n else 'more'}"
    facts = [("Expected tests", f"{expected:,.1f}: {saving} than testing each specimen alone")]
    if not protocol.tests_individuals or not risks.any():
        return expected, facts
    assay = assay_for(protocol, *(settings[name] for name in ("sensitivity", "specificity")))
    alone = assay.alone()[0][0]
    if found["sensitivity"] < 1:
        missed = [1000 * risks.mean() * (1 - share) for share in (found["sensitivity"], alone)]
        text = "{:.3g} infections per 1,000 specimens; {:.3g} if each were tested alone"
        facts.append(("Expected misses", text.format(*missed)))
    if found["sensitivity"] < (SAFE_SHARE - 1e-9) * alone:
        warn(
            f"These pools find only {found['sensitivity'] / alone:.0%} of the infections that "
            "individual testing finds. `poolboost plan` compares safer designs."
        )
    if protocol.needs_risks:
        facts += _against_random(risks, protocol, expected, settings)
    elif too_risky := int((risks > NEVER_POOLED_ABOVE).sum()):
        warn(
            f"{counted(too_risky, 'specimen')} with a risk above {NEVER_POOLED_ABOVE:.0%} would "
            "take fewer tests alone than in a pool. `protocol='informative'` tests them alone."
        )
    return expected, facts


def _against_random(
    risks: Floats, protocol: Protocol, expected: float, settings: Mapping[str, Any]
) -> list[tuple[str, str]]:
    """Random pools behave as if everyone had the mean risk."""
    blind = operating_characteristics(np.full(len(risks), risks.mean()), protocol, **settings)
    fewer = len(risks) * blind["tests_per_person"] - expected
    text = f"{fewer:,.1f} fewer tests ({fewer / (fewer + expected):.0%}) than the best random pools"
    return [("Pooling by risk", text)] if fewer > 0 else []
