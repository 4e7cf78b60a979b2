"""A fit as a table, and as text laid out like statsmodels' summary."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from poolboost.inference.fitted_accuracy import accuracy_table
from poolboost.inference.sites.fit import Spread
from poolboost.inference.sites.result import spread_table
from poolboost.models.regression.fitted import Regression
from poolboost.models.regression.result import Result

RATIOS = {"logit": "odds_ratio", "cloglog": "rate_ratio"}
_METHODS = {
    "direct": "direct maximum likelihood",
    "em": "EM",
    "quadrature": "quadrature",
    "laplace": "Laplace approximation",
}
_WIDTH = 78


def coefficient_table(fit: Regression) -> pd.DataFrame:
    result = fit.result
    errors, degrees = result.std_errors, result.degrees_of_freedom
    with np.errstate(divide="ignore", invalid="ignore"):
        z = result.coefficients / errors
    clustered = result.counts.clusters > 0 or result.sites is not None
    tail = special.stdtr(degrees, -np.abs(z)) if clustered else special.ndtr(-np.abs(z))
    profiled = ~np.isnan(result.profile_limits[:, 0])
    limits = np.where(profiled[:, None], result.profile_limits, result.wald_limits(result.level))
    columns = {
        "estimate": result.coefficients,
        "std_error": errors,
        "z": z,
        **({"df": np.where(np.isnan(z), np.nan, degrees)} if clustered else {}),
        "p_value": 2 * tail,
        "lower": limits[:, 0],
        "upper": limits[:, 1],
        "interval": np.where(profiled, "profile", np.where(np.isnan(z), "none", "wald")),
    }
    if ratio := RATIOS.get(fit.settings.link):
        with np.errstate(over="ignore"):
            for suffix, source in (("", "estimate"), ("_lower", "lower"), ("_upper", "upper")):
                columns[ratio + suffix] = np.exp(columns[source])
    return pd.DataFrame(columns, pd.Index(fit.inputs.design.names, name="term"))


def exact(result: Result) -> bool:
    return result.exact and not (result.sites and result.sites.method == "laplace")


def json_values(fit: Regression) -> dict[str, Any]:
    """JSON has no infinity, so ``separated`` says which way each null coefficient goes."""
    table, result, ratio = coefficient_table(fit), fit.result, RATIOS.get(fit.settings.link)
    accuracy = accuracy_table(result.accuracy).to_dict("index")
    dilution, spreads = accuracy.pop("dilution", None), spread_table(result.sites).to_dict("index")
    unbounded = table["estimate"][~np.isfinite(result.coefficients)]
    return {
        "coefficients": table["estimate"].to_dict(),
        "std_errors": table["std_error"].to_dict(),
        "log_likelihood": result.log_likelihood,
        "converged": result.converged,
        "separated": {k: str(way).replace("nan", "undetermined") for k, way in unbounded.items()},
        "p_values": table["p_value"].to_dict(),
        "lower": table["lower"].to_dict(),
        "upper": table["upper"].to_dict(),
        "intervals": table["interval"].to_dict(),
        **({f"{ratio}s": table[ratio].to_dict()} if ratio else {}),
        **({"degrees_of_freedom": table["df"].to_dict()} if "df" in table else {}),
        "accuracy": accuracy,
        **({"dilution": dilution} if dilution else {}),
        **({"clusters_found": list(result.clusters_found)} if result.clusters_found else {}),
        **({"random_effects": spreads, "integration": result.sites.method} if result.sites else {}),
        "aic": result.aic,
        "bic": result.bic,
        "link": fit.settings.link,
        "level": result.level,
        "exact": exact(result),
        "notes": list(result.notes),
    }


class Summary(str):
    """Text that shows as it prints, so that a notebook or prompt needs no ``print``."""

    def __repr__(self) -> str:
        return str(self)


def summary_text(fit: Regression) -> Summary:
    result, settings, table = fit.result, fit.settings, coefficient_table(fit)
    counts, sites, effects = result.counts, result.sites, fit.inputs.design.effects
    left = [
        ("Link", settings.link),
        ("Method", _METHODS[settings.method]),
        *([("Ridge penalty", f"{settings.ridge:g}")] if settings.ridge else []),
        (
            "Covariance",
            "cluster-robust" if counts.clusters and not sites else "observed information",
        ),
        ("Likelihood", "exact" if exact(result) else "approximate"),
        *([("Site effects", _METHODS[sites.method])] if sites else []),
        ("Converged", "yes" if result.converged else "no (see the notes)"),
    ]
    right = [
        ("No. specimens", f"{counts.specimens:,}"),
        ("No. tests (positive)", f"{counts.tests:,} ({counts.positive_tests:,})"),
        *([("No. clusters", f"{counts.clusters:,}")] if counts.clusters else []),
        ("Log-likelihood", f"{result.log_likelihood:.4f}"),
        ("AIC", f"{result.aic:.2f}"),
        ("BIC", f"{result.bic:.2f}"),
    ]
    sections = [_coefficient_rows(table, result.level)]
    limits = _limit_headings(result.level)
    for ratio in RATIOS.values():
        if ratio in table and effects:
            chosen = table.loc[effects, [ratio, f"{ratio}_lower", f"{ratio}_upper"]]
            sections.append(_rows([ratio.replace("_", " "), *limits], chosen))
    if sites:
        sections.append(_spread_rows(sites.spreads, limits))
    if result.accuracy:
        sections.append(_rows(["estimate", *limits], accuracy_table(result.accuracy)))

    lead = max(len(row[0]) for section in sections for row in section)
    blocks = [_aligned(section, lead) for section in sections]
    width = max(_WIDTH, *(len(line) for block in blocks for line in block))
    lines = ["Pooled-testing GLM".center(width).rstrip(), "=" * width, *_two_columns(left, right)]
    for heading, *body in blocks:
        lines += ["=" * width, heading, "-" * width, *body]
    lines.append("=" * width)
    profiled = table["interval"] == "profile"
    remarks = list(result.notes)
    if profiled.any():
        which = "The intervals" if profiled.all() else "Intervals marked *"
        remarks.insert(0, f"{which} are from the profile likelihood.")
    if sites:
        remarks.insert(0, "The coefficients are those of a site whose effect is zero.")
    lines += [textwrap.fill(remark, width, break_on_hyphens=False) for remark in remarks]
    return Summary("\n".join(lines))


def _limit_headings(level: float) -> list[str]:
    return [f"[{(1 - level) / 2:.6g}", f"{(1 + level) / 2:.6g}]"]


def _number(value: float) -> str:
    if np.isnan(value):
        return ""
    return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e5 else f"{value:.3e}"


def _label(name: object) -> str:
    return " ".join(str(name).split())


def _rows(headings: list[str], frame: pd.DataFrame) -> list[list[str]]:
    body = [[_label(name), *map(_number, row)] for name, *row in frame.itertuples()]
    return [["", *headings], *body]


def _coefficient_rows(table: pd.DataFrame, level: float) -> list[list[str]]:
    test = ["t", "df", "P>|t|"] if "df" in table else ["z", "P>|z|"]
    rows = [["", "coef", "std err", *test, *_limit_headings(level), ""]]
    some_wald = (table["interval"] != "profile").any()
    for name, row in table.iterrows():
        statistics = [f"{row['z']:.3f}", f"{row['p_value']:.3f}"]
        if "df" in table:
            statistics.insert(1, f"{row['df']:.1f}")
        rows.append(
            [
                _label(name),
                _number(row["estimate"]) or "none",
                _number(row["std_error"]),
                *([""] * len(test) if np.isnan(row["z"]) else statistics),
                _number(row["lower"]),
                _number(row["upper"]),
                "*" if some_wald and row["interval"] == "profile" else "",
            ]
        )
    return rows


def _spread_rows(spreads: Sequence[Spread], limits: list[str]) -> list[list[str]]:
    rows = [["", "sites", "SD", *limits, "P>chi2", "ICC"]]
    for each in spreads:
        p_value = "" if np.isnan(each.p_value) else f"{each.p_value:.3f}"
        sds = map(_number, (each.sd, each.lower, each.upper))
        rows.append([_label(each.name), f"{each.sites:,}", *sds, p_value, _number(each.icc)])
    return rows


def _aligned(rows: list[list[str]], lead: int) -> list[str]:
    longest = [max(map(len, column)) for column in zip(*rows, strict=True)]
    widths = [length + 1 if length <= 1 else max(length + 2, 10) for length in longest[1:]]
    return [
        (name.ljust(lead) + "".join(map(str.rjust, cells, widths))).rstrip()
        for name, *cells in rows
    ]


def _two_columns(left: list[tuple[str, str]], right: list[tuple[str, str]]) -> list[str]:
    def cell(facts: list[tuple[str, str]], line: int, width: int) -> str:
        if line >= len(facts):
            return " " * width
        label, text = facts[line]
        return f"{label}: {text.rjust(width - len(label) - 2)}"

    count = max(len(left), len(right))
    return [f"{cell(left, line, 35)}   {cell(right, line, 40)}".rstrip() for line in range(count)]
