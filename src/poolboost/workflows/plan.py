"""Recommend a design, or size a survey, before there are data."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from poolboost.data.cells.options import TableOptions
from poolboost.errors import InputError
from poolboost.study import planning
from poolboost.study.grouping import SORTED_GROUPINGS
from poolboost.study.notation import as_protocol
from poolboost.study.planning import Plan
from poolboost.study.risks import risk_column
from poolboost.workflows.outcome import (
    Commands,
    Files,
    Json,
    Outcome,
    Paragraph,
    Reserve,
    ShownTable,
    Tables,
)
from poolboost.workflows.settings import suggested_command
from poolboost.workflows.sources import exactly_one
from poolboost.workflows.specimens import LOG_ODDS, SpecimenList, sheet_layout

FILES = ("designs.csv", "estimates.csv", "plan.png")
_MOST_LISTED = 16
_ROUND_SIZES = (1, 5, 10, 25, 50, 100)


def plan(
    source: TableOptions,
    data: Path | None,
    *,
    by: str | None,
    list_all: bool,
    out: Path | None,
    **settings: Any,
) -> Outcome:
    """``settings`` are the source of any risks, and the keywords of `poolboost.plan`."""
    assumed = {name: settings.pop(name) for name in ("risk", "model", "coefficients")}
    exactly_one(prevalence=settings["prevalence"], **assumed)
    specimens, sample = None, {}
    if settings["prevalence"] is None:
        if data is None:
            raise InputError("Name the DATA file: a sample of the people to be tested.")
        specimens = SpecimenList(source, data, [(by, None)], **assumed)
        yield specimens.summary()
        sample = {"X": specimens.X, "model": specimens.model, "by": specimens.column(by)}
        sample["risk"] = specimens.risks if assumed["risk"] else None
    elif data is not None or by is not None:
        raise InputError("With `prevalence=` everyone is alike: omit DATA and `by=`.")
    paths = [out / name for name in FILES] if out else []
    yield Reserve(paths, specimens.inputs if specimens else [])

    result = planning.plan(random_state=settings.pop("seed"), **sample, **settings)
    assay = {name: settings[name] for name in ("sensitivity", "specificity", "dilution")}
    if result.needed:
        commands = list(_survey_commands(result.needed, assay, settings))
    else:
        commands = list(_commands(result, specimens, assumed, by, assay, settings))
    if paths:
        from poolboost.report.study_plots import plot_plan
        from poolboost.report.style import image

        contents: list[Any] = [result.designs, result.estimates, image(plot_plan(result), "png")]
        yield Files(dict(zip(paths, contents, strict=True)))
    else:
        yield Tables({"Designs": result.designs, "Estimates": result.estimates})
    yield Json(vars(result) | {"commands": [text.strip() for text in commands]})
    yield from _survey(result, list_all) if result.needed else _comparison(result, list_all)
    purpose = "\nTo carry it out and reach these figures, with your own files and columns:"
    yield Commands(purpose, commands)
    if not paths:
        yield Paragraph("Add `out=` for the plot and tables.", aside=True)


def _commands(
    result: Plan,
    specimens: SpecimenList | None,
    assumed: dict[str, Any],
    by: str | None,
    assay: dict[str, Any],
    settings: Mapping[str, Any],
) -> Iterator[str]:
    """From the list of specimens to the analysis whose precision the plan states."""
    protocol, grouping = as_protocol(result.recommended["protocol"]), result.recommended["grouping"]
    prevalence, risk = settings["prevalence"], risk_column(assumed["risk"])
    pathogens = list(prevalence) if isinstance(prevalence, Mapping) else []
    covariates = [risk] if risk else specimens.covariates if specimens else []
    by_risk = protocol.needs_risks or (grouping in SORTED_GROUPINGS and not by)
    if protocol.block_size > 1:
        named = {"id": "id", "protocol": protocol}
        pooling = (assumed if specimens else {"risk": prevalence}) if by_risk else {}
        yield suggested_command(
            "assign",
            "specimens.csv",
            **(assay if protocol.needs_risks else {}) | named | pooling,
            by=by if grouping in SORTED_GROUPINGS and not by_risk else None,
            grouping="different" if grouping == "different" else None,
            batch_size=settings["batch"],
            keep=[] if by_risk else covariates,
            pathogen=pathogens,
            out="bench.csv",
        )
        if protocol.tests_individuals:
            yield suggested_command("next", "bench.csv", **named, pathogen=pathogens)
    sheet = sheet_layout(protocol, pathogens) | assay
    has_coefficients = set(result.estimates["estimate"]) - {"prevalence", "risk_slope"}
    if specimens and by_risk and not has_coefficients and np.ptp(specimens.risks):
        covariates = [LOG_ODDS]
    if specimens:
        categories = specimens.X.select_dtypes("category")
        sheet["categorical"] = [name for name in categories if name in covariates]
    yield suggested_command("prevalence", "bench.csv", **sheet, covariates=covariates)
    if specimens and has_coefficients:
        fitted = specimens.model.get_params() if assumed["model"] else {}
        formula = fitted.get("formula")
        terms = {"formula": formula, "covariates": [] if formula else covariates}
        link = None if fitted.get("link") == "logit" else fitted.get("link")
        yield suggested_command("glm", "bench.csv", **sheet, **terms, link=link)


def _survey_commands(
    needed: Mapping[str, Any], assay: dict[str, Any], settings: Mapping[str, Any]
) -> Iterator[str]:
    def analysis(level: float | None, **sites: Any) -> str:
        layout = {"size": needed["pool_size"], "result": "result", **assay, **sites}
        if needed.get("side") == "above":
            level = round(2 * (level or 0.95) - 1, 8)
        below = needed.get("side") == "below"
        return suggested_command("prevalence", "pools.csv", **layout, one_sided=below, level=level)

    if "cut_off" not in needed:
        yield analysis(settings["confidence"], random="site" if settings["icc"] else None)
    if needed.get("level"):
        yield analysis(needed["level"], cluster="none")
    if needed.get("sites_if_icc_estimated"):
        yield analysis(settings["confidence"], random="site")


def _survey(result: Plan, list_all: bool) -> Outcome:
    yield Paragraph(str(result))
    sizes = result.designs
    if not list_all and len(sizes) > _MOST_LISTED:
        sizes = sizes[sizes["pool_size"].isin(_ROUND_SIZES) | (sizes["rank"] == 1)]
    if len(sizes) > 1:
        shown = sizes.filter(["pool_size", "pools", "specimens", "sites", "cost"])
        yield ShownTable(shown, "\nBy the large-sample formula, for other pool sizes:")


def _comparison(result: Plan, list_all: bool) -> Outcome:
    everything = list_all or len(result.designs) <= _MOST_LISTED
    designs = result.designs.sort_values("rank") if everything else result.shortlist()
    designs = designs.round(12)  # Or equal figures could round differently.
    shown = designs.filter(["protocol", "grouping", "people", "tests", "cost"]).round()
    if (result.designs["grouping"] == "any").all():
        del shown["grouping"]
    shown["tests/person"] = _with_error(designs, "tests_per_person", ".3f")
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
