"""A fit as a table, and as text laid out like statsmodels' summary."""

import textwrap
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from poolboost.inference.accuracy import accuracy_table
from poolboost.inference.clusters import critical_value
from poolboost.inference.sites.fit import Spread
from poolboost.inference.sites.result import is_exact, spread_table
from poolboost.models.regression.result import Regression

RATIOS = {"logit": "odds_ratio", "cloglog": "rate_ratio"}
_METHODS = {
    "direct": "direct maximum likelihood",
    "em": "EM",
    "quadrature": "quadrature",
    "laplace": "Laplace approximation",
}
_WIDTH = 78


def coefficient_table(fit: Regression) -> pd.DataFrame:
    errors, degrees = fit.std_errors, fit.degrees_of_freedom
    with np.errstate(divide="ignore", invalid="ignore"):
        z = fit.coefficients / errors
    clustered = fit.counts.clusters > 0 or fit.sites is not None
    margins = errors * [critical_value(fit.level, each) for each in degrees]
    wald = fit.coefficients[:, None] + np.outer(margins, [-1, 1])
    profiled = ~np.isnan(fit.profile_limits[:, 0])
    limits = np.where(profiled[:, None], fit.profile_limits, wald)
    columns = {
        "estimate": fit.coefficients,
        "std_error": errors,
        "z": z,
        **({"df": np.where(np.isnan(z), np.nan, degrees)} if clustered else {}),
        "p_value": 2 * special.stdtr(degrees, -np.abs(z)),
        "lower": limits[:, 0],
        "upper": limits[:, 1],
        "interval": np.where(profiled, "profile", np.where(np.isnan(z), "none", "wald")),
    }
    if ratio := RATIOS.get(fit.settings.link):
        with np.errstate(over="ignore"):
            for suffix, source in (("", "estimate"), ("_lower", "lower"), ("_upper", "upper")):
                columns[ratio + suffix] = np.exp(columns[source])
    return pd.DataFrame(columns, pd.Index(fit.inputs.design.names, name="term"))


def json_values(fit: Regression) -> dict[str, Any]:
    """JSON has no infinity, so ``separated`` says which way each null coefficient goes."""
    table, ratio = coefficient_table(fit), RATIOS.get(fit.settings.link)
    accuracy = accuracy_table(fit.accuracy).to_dict("index")
    dilution, spreads = accuracy.pop("dilution", None), spread_table(fit.sites).to_dict("index")
    unbounded = table["estimate"][~np.isfinite(fit.coefficients)]
    return {
        "coefficients": table["estimate"].to_dict(),
        "std_errors": table["std_error"].to_dict(),
        "log_likelihood": fit.log_likelihood,
        "converged": fit.converged,
        "separated": {k: str(way).replace("nan", "undetermined") for k, way in unbounded.items()},
        "p_values": table["p_value"].to_dict(),
        "lower": table["lower"].to_dict(),
        "upper": table["upper"].to_dict(),
        "intervals": table["interval"].to_dict(),
        **({f"{ratio}s": table[ratio].to_dict()} if ratio else {}),
        **({"degrees_of_freedom": table["df"].to_dict()} if "df" in table else {}),
        "accuracy": accuracy,
        **({"dilution": dilution} if dilution else {}),
        **({"clusters_found": list(fit.clusters_found)} if fit.clusters_found else {}),
        **({"random_effects": spreads, "integration": fit.sites.method} if fit.sites else {}),
        "aic": fit.aic,
        "bic": fit.bic,
        "link": fit.settings.link,
        "level": fit.level,
        "exact": is_exact(fit),
        "notes": list(fit.notes),
    }


class Summary(str):
    """Text that shows as it prints, so that a notebook or prompt needs no ``print``."""

    def __repr__(self) -> str:
        return str(self)


def summary_text(fit: Regression) -> Summary:
    settings, table = fit.settings, coefficient_table(fit)
    counts, sites, effects = fit.counts, fit.sites, fit.inputs.design.effects
    robust = counts.clusters and not sites
    left = [
        ("Link", settings.link),
        ("Method", _METHODS[settings.method]),
        *([("Ridge penalty", f"{settings.ridge:g}")] if settings.ridge else []),
        ("Covariance", "cluster-robust" if robust else "observed information"),
        ("Likelihood", "exact" if is_exact(fit) else "approximate"),
        *([("Site effects", _METHODS[sites.method])] if sites else []),
        ("Converged", "yes" if fit.converged else "no (see the notes)"),
    ]
    right = [
        ("No. specimens", f"{counts.specimens:,}"),
        ("No. tests (positive)", f"{counts.tests:,} ({counts.positive_tests:,})"),
        *([("No. clusters", f"{counts.clusters:,}")] if counts.clusters else []),
        ("Log-likelihood", f"{fit.log_likelihood:.4f}"),
        ("AIC", f"{fit.aic:.2f}"),
        ("BIC", f"{fit.bic:.2f}"),
    ]
    limits = [f"[{(1 - fit.level) / 2:.6g}", f"{(1 + fit.level) / 2:.6g}]"]
    sections = [_coefficient_rows(table, limits)]
    if (ratio := RATIOS.get(settings.link)) and effects:
        chosen = table.loc[effects, [ratio, f"{ratio}_lower", f"{ratio}_upper"]]
        sections.append(_rows([ratio.replace("_", " "), *limits], chosen))
    if sites:
        sections.append(_spread_rows(sites.spreads, limits))
    if fit.accuracy:
        sections.append(_rows(["estimate", *limits], accuracy_table(fit.accuracy)))

    lead = max(len(row[0]) for section in sections for row in section)
    blocks = [_aligned(section, lead) for section in sections]
    width = max(_WIDTH, *(len(line) for block in blocks for line in block))
    lines = ["Pooled-testing GLM".center(width).rstrip(), "=" * width, *_two_columns(left, right)]
    for heading, *body in blocks:
        lines += ["=" * width, heading, "-" * width, *body]
    lines.append("=" * width)
    profiled = table["interval"] == "profile"
    remarks = list(fit.notes)
    if profiled.any():
        which = "The intervals" if profiled.all() else "Intervals marked *"
        remarks.insert(0, f"{which} are from the profile likelihood.")
    if sites:
        remarks.insert(0, "The coefficients are those of a site whose effect is zero.")
    lines += [textwrap.fill(remark, width, break_on_hyphens=False) for remark in remarks]
    return Summary("\n".join(lines))


def _number(value: float) -> str:
    if np.isnan(value):
        return ""
    return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e5 else f"{value:.3e}"


def _label(name: object) -> str:
    return " ".join(str(name).split())


def _rows(headings: list[str], frame: pd.DataFrame) -> list[list[str]]:
    body = [[_label(name), *map(_number, row)] for name, *row in frame.itertuples()]
    return [["", *headings], *body]


def _coefficient_rows(table: pd.DataFrame, limits: list[str]) -> list[list[str]]:
    test = ["t", "df", "P>|t|"] if "df" in table else ["z", "P>|z|"]
    digits = {name: n for name, n in {"z": 3, "df": 1, "p_value": 3}.items() if name in table}
    rows = [["", "coef", "std err", *test, *limits, ""]]
    some_wald = (table["interval"] != "profile").any()
    for term, row in table.to_dict("index").items():
        estimate, error, *ends = (
            _number(row[n]) for n in ("estimate", "std_error", "lower", "upper")
        )
        figures = ["" if np.isnan(row["z"]) else f"{row[name]:.{n}f}" for name, n in digits.items()]
        mark = "*" if some_wald and row["interval"] == "profile" else ""
        rows.append([_label(term), estimate or "none", error, *figures, *ends, mark])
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
    def cells(facts: list[tuple[str, str]], width: int) -> list[str]:
        return [f"{label}: {text.rjust(width - len(label) - 2)}" for label, text in facts]

    lines = zip_longest(cells(left, 35), cells(right, 40), fillvalue="")
    return [f"{one:35}   {other}".rstrip() for one, other in lines]
