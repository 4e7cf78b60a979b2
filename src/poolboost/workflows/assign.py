"""Turn a list of specimens into a sheet of pools for the bench."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arrays import Floats
from poolboost.data.cells.kinds import find
from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.study import assignment
from poolboost.study.accuracy import Assay
from poolboost.study.characteristics import operating_characteristics
from poolboost.study.grouping import fill_order
from poolboost.study.informative import NEVER_POOLED_ABOVE, USUAL_LARGEST
from poolboost.study.multiplex import accuracy_for
from poolboost.study.next_stage import next_tests
from poolboost.study.notation import as_protocol
from poolboost.study.protocols import SAFE_SHARE, Protocol
from poolboost.text import counted
from poolboost.workflows.job_output import Commands, JobOutput, Json, Paragraph, ShownTable
from poolboost.workflows.next import bench_files, bench_paths
from poolboost.workflows.settings.job import JobSettings
from poolboost.workflows.settings.jobs import suggested_command, typed_options
from poolboost.workflows.settings.study_jobs import ACCURACY, RISKS
from poolboost.workflows.specimens import (
    LOG_ODDS,
    SpecimenList,
    analysis_command,
    batches,
    note_unused_settings,
    sheet_layout,
    sorting_column,
)


def run(settings: JobSettings) -> JobOutput:
    """Unless its accuracy is stated, the assay is taken as perfect."""
    note_unused_settings(settings)
    named, stated = as_protocol(settings.protocol), settings.keywords(ACCURACY)
    by, pathogen = settings.by, settings.pathogen or ()
    if sum(map(bool, settings.keywords(RISKS).values())) > 1:
        raise InputError("Give one of `risk=`, `model=` and `coefficient=`.")
    if (perfect := not settings.sensitivity) != (not settings.specificity):
        raise InputError("Give both `sensitivity=` and `specificity=`, or neither.")
    out, page = bench_paths(settings.out, settings.page)
    columns = [(by, None), (settings.batch, "label")]
    specimens = SpecimenList(settings, columns, keep_all=True, pathogens=pathogen)
    yield specimens.summary()
    if settings.id is not None:
        ids = find(specimens.rows.table, settings.id)
        ids.refuse_rows(
            ids.key_codes() < 0,
            "has no specimen ID, yet would take a place in a pool. Fill it in or delete the row.",
        )

    risks, key = specimens.risks, specimens.column(by)
    accuracy = stated | {"sensitivity": 1.0, "specificity": 1.0} if perfect else stated
    if pathogen:
        accuracy = _least_sensitive(named, pathogen, accuracy)
    assay = Assay(named, **accuracy)
    chosen = assay.protocol
    grouping = fill_order(settings.grouping, chosen, key is not None or risks is not None)
    sorted_by = sorting_column(chosen, grouping, key, risks)
    testing = accuracy | {
        "batch": batches(specimens, settings),
        "random_state": settings.random_state,
    }
    pools = assignment.assign(specimens.X, chosen, risk=risks, grouping=grouping, by=key, **testing)
    log_odds = None if by == LOG_ODDS else sorted_by.get(LOG_ODDS)
    sheet = _sheet(specimens, pools, chosen, pathogen, log_odds)
    if settings.worklist:
        sheet = sheet.sort_values(list(pools.columns), kind="stable")
    id_column = str(sheet.columns[int(settings.id is not None)])
    first = next_tests(sheet, chosen, id=id_column, pathogen=pathogen)

    facts, expected = [("Protocol", str(chosen)), *_sizes(pools.filter(like="pool"))], None
    if risks is not None:
        sorting = {"grouping": grouping, "by": risks if key is None else key}
        expected, outlook = _outlook(risks, assay, sorting, testing)
        facts += outlook + [("Assay", "taken as perfect")] * perfect
        if len(pathogen) > 1:
            warn(
                "The expected tests take the risk as that of having any of the pathogens, and the "
                "accuracy as that of the least sensitive one's test."
            )
    elif any(stated.values()) and not sorted_by:
        warn("The assay's accuracy has no effect here without `risk=` or `model=`.")
    if named.block_size != chosen.block_size < USUAL_LARGEST:
        warn(
            f"Pools hold at most {chosen.block_size}, since larger ones would miss too many "
            "infections or have no stated accuracy. For other limits, write informative:10."
        )
    yield from bench_files(sheet, first, facts, out, page)
    summary = {"protocol": str(chosen), "specimens": len(pools), "expected_tests": expected}
    yield Json(summary | {"tests": first.tests, "sheet": sheet})
    if settings.id is None and not settings.keep:
        note = "The sheet names specimens only by their row in DATA. Add `id=` for barcodes."
        yield Paragraph(note, secondary=True)
    if out is None:
        yield ShownTable(sheet.dropna(axis="columns", how="all"), " ")
        yield Paragraph("Add `out=` for a sheet to fill in.", secondary=True)
        return
    layout = sheet_layout(chosen, pathogen)
    follow_up = suggested_command("next", out, id=id_column, protocol=chosen, pathogen=pathogen)
    yield Commands("\nAs the results come in, see what to test next with:", [follow_up])
    if sorted_by:
        unstated = ", adding the assay's `sensitivity=` and `specificity=`" * perfect
        purpose = f"The pools are sorted, so estimate the prevalence like this{unstated}:"
        yield Commands(purpose, [analysis_command("prevalence", out, layout | stated, sorted_by)])
    yield Commands("The other commands read the sheet with:", [f"  {typed_options(layout)}"])


def _least_sensitive(
    protocol: Protocol, pathogens: Sequence[str], accuracy: Mapping[str, Any]
) -> dict[str, Any]:
    """The accuracy of the pathogen that pooling suits least, so that the pools are safe for all."""

    def size_and_sensitivity(own: Sequence[Any]) -> tuple[int, float]:
        assay = Assay(protocol, *own)
        size = assay.protocol.largest_pool
        return size, assay.at(1, np.array([size]))[0][0]

    each = [accuracy_for(name, pathogens, *accuracy.values()) for name in pathogens]
    return dict(zip(accuracy, min(each, key=size_and_sensitivity), strict=True))


def _sheet(
    specimens: SpecimenList,
    pools: pd.DataFrame,
    protocol: Protocol,
    pathogens: Sequence[str],
    log_odds: Floats | None,
) -> pd.DataFrame:
    columns: dict[str, Any] = {}
    results = protocol.result_columns(bool(pathogens))
    for name in map(str, [*pools, *protocol.individual_tests]):
        if name in pools:
            columns[name] = pools[name].to_numpy(float, na_value=np.nan)
        if name in results:
            columns |= {results[name].replace("{}", each): np.nan for each in pathogens or [""]}
    sort_keys = {}
    if log_odds is not None:
        sort_keys = {} if specimens.model is None else {"risk": specimens.risks.round(8)}
        sort_keys[LOG_ODDS] = log_odds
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
    risks: Floats, assay: Assay, sorting: Mapping[str, Any], testing: Mapping[str, Any]
) -> tuple[float, list[tuple[str, str]]]:
    """The expected tests, and in words what the pools save and what they may miss."""
    n, protocol = len(risks), assay.protocol
    found = operating_characteristics(risks, protocol, **sorting, **testing)
    expected = n * float(found["tests_per_person"])
    saving = f"{abs(n - expected):,.1f} {'fewer' if expected <= n else 'more'}"
    facts = [("Expected tests", f"{expected:,.1f}: {saving} than testing each specimen alone")]
    if not protocol.tests_individuals or not risks.any():
        return expected, facts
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
        # Random pools behave as if everyone had the mean risk.
        blind = operating_characteristics(np.full(n, risks.mean()), protocol, **testing)
        if (fewer := n * blind["tests_per_person"] - expected) > 0:
            text = f"{fewer:,.1f} fewer tests ({fewer / (fewer + expected):.0%})"
            facts.append(("Pooling by risk", f"{text} than the best random pools"))
    elif too_risky := int((risks > NEVER_POOLED_ABOVE).sum()):
        warn(
            f"{counted(too_risky, 'specimen')} with a risk above {NEVER_POOLED_ABOVE:.0%} would "
            "take fewer tests alone than in a pool. `protocol='informative'` tests them alone."
        )
    return expected, facts
