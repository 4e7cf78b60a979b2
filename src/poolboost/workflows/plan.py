"""Recommend a design, or size a survey, before there are data."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from poolboost.errors import InputError
from poolboost.study import planning
from poolboost.study.grouping import SORTED_GROUPINGS
from poolboost.study.notation import as_protocol
from poolboost.study.planning import Plan
from poolboost.study.risks import risk_column
from poolboost.workflows.job_output import (
    Commands,
    Files,
    JobOutput,
    Json,
    Paragraph,
    PlannedFiles,
    ShownTable,
    Tables,
)
from poolboost.workflows.settings.job import JobSettings
from poolboost.workflows.settings.jobs import suggested_command
from poolboost.workflows.settings.study_jobs import ACCURACY, PLANNING, RISKS
from poolboost.workflows.sources import exactly_one
from poolboost.workflows.specimens import (
    SpecimenList,
    analysis_command,
    note_unused_settings,
    sheet_layout,
    sorting_column,
)

FILES = ("designs.csv", "estimates.csv", "plan.png")
_MOST_LISTED = 16
_ROUND_SIZES = (1, 5, 10, 25, 50, 100)


def run(settings: JobSettings) -> JobOutput:
    exactly_one(settings, "prevalence", "risk", "model", "coefficients")
    _note_unused(settings)
    paths = [settings.out / name for name in FILES] if settings.out else []
    yield PlannedFiles(paths)
    specimens, sample, by = None, {}, settings.by
    if settings.prevalence is None:
        if settings.data is None:
            raise InputError("Name the DATA file: a sample of the specimens to be tested.")
        specimens = SpecimenList(settings, [(by, None)])
        yield specimens.summary()
        sample = {"X": specimens.X, "model": specimens.model, "by": specimens.column(by)}
        sample["risk"] = specimens.risks if settings.risk else None
    elif settings.data is not None or by is not None:
        raise InputError("With `prevalence=` everyone is alike: omit DATA and `by=`.")

    result = planning.plan(batch=settings.batch_size, **sample, **settings.keywords(PLANNING))
    if result.needed:
        commands = _survey_commands(result.needed, settings)
    else:
        commands = list(_commands(result, specimens, settings))
    if paths:
        from poolboost.report.study_plots import plot_plan
        from poolboost.report.style import image

        contents: list[Any] = [result.designs, result.estimates, image(plot_plan(result), "png")]
        yield Files(dict(zip(paths, contents, strict=True)))
    else:
        yield Tables({"Designs": result.designs, "Estimates": result.estimates})
    yield Json(vars(result) | {"commands": [text.strip() for text in commands]})
    yield from (_survey if result.needed else _comparison)(result, settings.all)
    purpose = "\nTo carry it out and reach these figures, with your own files and columns:"
    if result.needed and (sites := result.needed.get("sites_if_icc_estimated")):
        purpose = f"\nIf the ICC has to be estimated, survey {sites:,} sites and run:"
    if commands:
        yield Commands(purpose, commands)
    if not paths:
        yield Paragraph("Add `out=` for the plot and tables.", secondary=True)


def _note_unused(settings: JobSettings) -> None:
    note_unused_settings(settings)
    if settings.prevalence:
        settings.note_unused("everyone has the same risk", "grouping")
    if settings.protocols and all(":" in protocol for protocol in settings.protocols):
        settings.note_unused("each protocol states its own size", "sizes")
    if settings.goal != "estimate" or settings.tests or settings.budget:
        reason = "it guides only --goal estimate for a fixed number of specimens"
        settings.note_unused(reason, "min-efficiency")


def _commands(result: Plan, specimens: SpecimenList | None, settings: JobSettings) -> Iterator[str]:
    """From the list of specimens to the analysis whose precision the plan states."""
    protocol, grouping = as_protocol(result.recommended["protocol"]), result.recommended["grouping"]
    by, prevalence, assay = settings.by, settings.prevalence, settings.keywords(ACCURACY)
    pathogens = list(prevalence) if isinstance(prevalence, Mapping) else []
    by_risk = protocol.needs_risks or (grouping in SORTED_GROUPINGS and not by)
    covariates: dict[str, Any] = {}
    if specimens:
        risk = risk_column(settings.risk)
        covariates = {
            name: specimens.column(name) for name in ([risk] if risk else specimens.covariates)
        }
    if protocol.block_size > 1:
        named = {"id": "id", "protocol": protocol}
        risks = settings.keywords(RISKS) if specimens else {"risk": prevalence}
        yield suggested_command(
            "assign",
            "specimens.csv",
            **(assay if protocol.needs_risks else {}) | named | (risks if by_risk else {}),
            by=by if grouping in SORTED_GROUPINGS and not by_risk else None,
            grouping="different" if grouping == "different" else None,
            batch_size=settings.batch_size,
            keep=[] if by_risk else list(covariates),
            pathogen=pathogens,
            out="bench.csv",
        )
        if protocol.tests_individuals:
            yield suggested_command("next", "bench.csv", **named, pathogen=pathogens)
    layout = sheet_layout(protocol, pathogens) | assay
    has_coefficients = set(result.estimates["estimate"]) - {"prevalence", "risk_slope"}
    if specimens and by_risk and not has_coefficients:
        covariates = sorting_column(protocol, "alike", None, specimens.risks) or covariates
    yield analysis_command("prevalence", "bench.csv", layout, covariates)
    if specimens and has_coefficients:
        terms = specimens.model.regression_settings() if settings.model else {}
        in_formula = {"covariates": None} if "formula" in terms else {}
        yield analysis_command("glm", "bench.csv", layout, covariates, **terms, **in_formula)


def _survey_commands(needed: Mapping[str, Any], settings: JobSettings) -> list[str]:
    if "cut_off" in needed and not needed.get("sites_if_icc_estimated"):
        return []  # The cut-off is the whole analysis.
    level, side = settings.confidence, needed.get("side")
    if side == "above":
        level = round(2 * (level or 0.95) - 1, 8)
    layout = {"size": needed["pool_size"], "result": "result", **settings.keywords(ACCURACY)}
    method = {
        "random": "site" if settings.icc else None,
        "one_sided": side == "below",
        "level": level,
    }
    return [suggested_command("prevalence", "pools.csv", **layout, **method)]


def _survey(result: Plan, list_all: bool) -> JobOutput:
    yield Paragraph(str(result))
    sizes = result.designs
    if not list_all and len(sizes) > _MOST_LISTED:
        sizes = sizes[sizes["pool_size"].isin(_ROUND_SIZES) | (sizes["rank"] == 1)]
    if len(sizes) > 1:
        shown = sizes.filter(["pool_size", "pools", "specimens", "sites", "cost"])
        yield ShownTable(shown, "\nBy the large-sample formula, for other pool sizes:")


def _comparison(result: Plan, list_all: bool) -> JobOutput:
    everything = list_all or len(result.designs) <= _MOST_LISTED
    designs = result.designs.sort_values("rank") if everything else result.shortlist()
    designs = designs.round(12)  # Or equal figures could round differently.
    shown = designs.filter(["protocol", "grouping", "people", "tests", "cost"]).round()
    shown = shown.rename(columns={"people": "specimens"})
    if (result.designs["grouping"] == "any").all():
        del shown["grouping"]
    shown["tests/specimen"] = _with_error(designs, "tests_per_person", ".3f")
    for name in designs.filter(["sensitivity", "specificity", "ppv", "npv"]):
        shown[name] = _with_error(designs, str(name), ".4f")
    if result.goal == "diagnose":
        shown["missed/1000"] = designs["missed_per_1000"].map("{:.2f}".format)
    sparse = designs["sparse"].map({True: " (sparse)", False: ""})
    shown["efficiency"] = _with_error(designs, "efficiency", ".2f") + sparse
    yield ShownTable(shown)
    if not everything:
        count = len(result.designs)
        yield Paragraph(f"The best of each kind, among {count} designs; `all=True` lists them.")
    yield Paragraph(f"\n{result}\n")
    chosen = result.estimates.merge(result.recommended.to_frame().T[["protocol", "grouping"]])
    estimates = chosen[["estimate", "value"]].assign(
        std_error=_with_error(chosen, "std_error", ".3g"),
        efficiency=_with_error(chosen, "efficiency", ".2f"),
    )
    yield ShownTable(estimates)
    if "±" in shown.to_csv() + estimates.to_csv():
        yield Paragraph(
            "\n± is the Monte Carlo standard error, shown where it reaches the last digit."
        )


def _with_error(table: pd.DataFrame, name: str, form: str) -> "pd.Series[str]":
    def shown(value: float, error: float) -> str:
        digits = len(f"{value:{form}}".partition(".")[2])
        error_text = f"{error:.1g}" if "e" in f"{value:{form}}" else f"{error:.{digits}f}"
        return f"{value:{form}}" + (f" ±{error_text}" if float(error_text) else "")

    return pd.Series(list(map(shown, table[name], table[f"{name}_mc_error"])), index=table.index)
