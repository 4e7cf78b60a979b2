"""Recommend a design, or size a survey, before there are data."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from poolboost.errors import InputError
from poolboost.study import planning
from poolboost.study.notation import as_protocol
from poolboost.study.planning import Plan
from poolboost.workflows.outcome import Files, Json, Outcome, Paragraph, Reserve, ShownTable, Tables
from poolboost.workflows.sources import TableSource
from poolboost.workflows.specimens import (
    LOG_ODDS,
    SpecimenList,
    assay_options,
    command,
    exactly_one,
    sheet_options,
)

FILES = ("designs.csv", "estimates.csv", "plan.png")
_MOST_LISTED = 16
_ROUND_SIZES = (1, 5, 10, 25, 50, 100)


def plan(
    source: TableSource,
    data: Path | None,
    *,
    prevalence: float | Mapping[str, float] | None = None,
    risk: str | None = None,
    model: Path | None = None,
    coefficients: Mapping[str, float] | None = None,
    by: str | None = None,
    list_all: bool = False,
    out: Path | None = None,
    seed: int = 0,
    **settings: Any,
) -> Outcome:
    """The other settings are those of `poolboost.plan`."""
    exactly_one(prevalence=prevalence, risk=risk, model=model, coefficient=coefficients)
    assumed: dict[str, Any] = {"prevalence": prevalence}
    specimens = None
    if prevalence is None:
        if data is None:
            raise InputError("Name the DATA file: a sample of the people to be tested.")
        others = [(risk, "number"), (by, None)]
        specimens = SpecimenList.load(source.options, data, model, coefficients or {}, others)
        yield specimens.summary()
        assumed = (
            {"risk": specimens.risk(risk)} if risk else {"X": specimens.X, "model": specimens.model}
        )
        assumed["by"] = specimens.column(by)
    elif data is not None or by is not None:
        raise InputError("With `prevalence=` everyone is alike: omit DATA and `by=`.")
    paths = [out / name for name in FILES] if out else []
    yield Reserve(paths, specimens.inputs if specimens else [])

    result = planning.plan(**assumed, **settings, random_state=seed)
    sorting = {"by": by, "risk": risk, "model": model, "coefficients": coefficients or {}}
    commands = list(_commands(result, specimens, sorting, prevalence, settings))
    if paths:
        from poolboost.report.study_plots import plot_plan
        from poolboost.report.style import image

        contents = [result.designs, result.estimates, image(plot_plan(result), "png")]
        yield Files(dict(zip(paths, contents, strict=True)))  # type: ignore[arg-type]
    else:
        yield Tables({"Designs": result.designs, "Estimates": result.estimates})
    yield Json(vars(result) | {"commands": [text.strip() for text in commands]})
    yield from _survey(result, list_all) if result.needed else _comparison(result, list_all)
    yield Paragraph("\nTo carry it out and reach these figures, with your own files and columns:")
    yield Paragraph("\n".join(commands), verbatim=True)
    if not paths:
        yield Paragraph("Add `out=` for the plot and tables.", aside=True)


def _commands(
    result: Plan,
    specimens: SpecimenList | None,
    sorting: Mapping[str, Any],
    prevalence: Any,
    settings: Mapping[str, Any],
) -> Iterator[str]:
    """From the list of specimens to the analysis whose precision the plan states."""
    assay = assay_options(settings)
    if result.needed:
        yield from _survey_commands(result.needed, assay, settings)
        return
    protocol, grouping = as_protocol(result.recommended["protocol"]), result.recommended["grouping"]
    covariates = specimens.covariates if specimens else []
    pathogens = list(prevalence) if isinstance(prevalence, Mapping) else []
    is_sorted = grouping in ("alike", "different") or protocol.needs_risks
    by = sorting["by"] if is_sorted and not protocol.needs_risks else None
    if protocol.block_size > 1:
        key: dict[str, Any] = {"risk": sorting["risk"], "model": sorting["model"]}
        key["coefficient"] = tuple(f"{k}={v}" for k, v in sorting["coefficients"].items())
        key = {"by": by} if by else key if is_sorted else {}
        if protocol.needs_risks and not specimens:
            key["risk"] = prevalence
        keep = [name for name in [*covariates, sorting["risk"]] if name]
        yield command(
            "assign",
            "specimens.csv",
            *assay * protocol.needs_risks,
            id="id",
            protocol=protocol,
            **key,
            grouping="different" if grouping == "different" else None,
            **{"batch-size": settings.get("batch")},
            keep=keep if by or not is_sorted else [],
            pathogen=pathogens,
            out="bench.csv",
        )
        if protocol.tests_individuals:
            yield command("next", "bench.csv", id="id", protocol=protocol, pathogen=pathogens)
    sheet = ["bench.csv", *sheet_options(protocol, pathogens)]
    has_coefficients = len(set(result.estimates["estimate"]) - {"prevalence", "risk_slope"}) > 0
    if specimens is None or not has_coefficients:
        covariates = [LOG_ODDS] if is_sorted and specimens and not by else covariates
        covariates = covariates or [*filter(None, [sorting["risk"]])]
    yield command("prevalence", *sheet, *assay, covariates=covariates)
    if specimens and has_coefficients:
        terms = {} if sorting["coefficients"] else specimens.model.get_params()
        formula = {"formula": terms["formula"]} if terms.get("formula") else {}
        link = None if terms.get("link") == "logit" else terms.get("link")
        yield command("glm", *sheet, *assay, **formula or {"covariates": covariates}, link=link)


def _survey_commands(
    needed: Mapping[str, Any], assay: list[str], settings: Mapping[str, Any]
) -> Iterator[str]:
    def analysis(level: float | None, *sites: str) -> str:
        words = ["--size", needed["pool_size"], "--result", "result", *assay, *sites]
        if needed.get("side") == "below":
            words.append("--one-sided")
        elif "side" in needed:
            level = round(2 * (level or 0.95) - 1, 8)
        return command("prevalence", "pools.csv", *words, level=level)

    confidence = settings.get("confidence")
    if "cut_off" not in needed:
        yield analysis(confidence, *["--random", "site"] * bool(settings.get("icc")))
        return
    if needed["level"]:
        yield analysis(needed["level"], "--cluster", "none")
    if needed["sites_if_icc_estimated"]:
        yield analysis(confidence, "--random", "site")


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
