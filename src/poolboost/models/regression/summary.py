"""A fit as a table, and as text laid out like statsmodels' summary."""

import textwrap
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from poolboost.inference.accuracy import accuracy_table
from poolboost.inference.clusters import critical_value
from poolboost.inference.sites.result import component_table, is_exact
from poolboost.models.regression.result import Regression
from poolboost.printing import table_text

RATIOS = {"logit": "odds_ratio", "cloglog": "rate_ratio"}
_METHODS = {
    "direct": "direct maximum likelihood",
    "em": "EM",
    "quadrature": "quadrature",
    "laplace": "Laplace approximation",
}
_INTERVALS = {"wald": "Wald", "profile": "profile-likelihood"}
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
    dilution, components = (
        accuracy.pop("dilution", None),
        component_table(fit.sites).to_dict("index"),
    )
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
        **({"random_effects": components, "integration": fit.sites.method} if fit.sites else {}),
        "aic": fit.aic,
        "bic": fit.bic,
        "link": fit.settings.link,
        "level": fit.level,
        "exact": is_exact(fit),
        "notes": list(fit.notes),
    }


def description(fit: Regression) -> tuple[str, str]:
    """For `RiskModel.description`."""
    link, ridge = fit.settings.link, fit.settings.ridge
    penalty = f" with a ridge penalty of {ridge:g}" if ridge else ""
    procedure = (
        f"a generalised linear model with the {link} link, fitted by maximum likelihood{penalty}."
    )
    kinds = coefficient_table(fit)["interval"].unique()
    if used := [_INTERVALS[kind] for kind in kinds if kind in _INTERVALS]:
        robust = ", with cluster-robust variances" if _is_robust(fit) else ""
        procedure += f" Coefficients have {' or '.join(used)} intervals{robust}."
    return f"Regression ({link} link)", procedure


def _is_robust(fit: Regression) -> bool:
    return fit.counts.clusters > 0 and fit.sites is None


class Summary(str):
    """Text that shows as it prints, so that a notebook or prompt needs no ``print``."""

    def __repr__(self) -> str:
        return str(self)


def summary_text(fit: Regression) -> Summary:
    coefficients = coefficient_table(fit)
    profiled = coefficients["interval"] == "profile"
    remarks = ["The coefficients are those of a site whose effect is zero."] if fit.sites else []
    if profiled.all():
        remarks.append("The intervals are from the profile likelihood.")
    elif profiled.any():
        remarks.append("Intervals marked * are from the profile likelihood.")
        coefficients["mark"] = np.where(profiled, "*", "")
    tables = [text.splitlines() for text in _tables(fit, coefficients)]
    width = max(_WIDTH, *(len(line) for table in tables for line in table))
    lines = ["Pooled-testing GLM".center(width).rstrip(), "=" * width, _facts(fit), "=" * width]
    for heading, *rows in tables:
        lines += [heading, "-" * width, *rows, "=" * width]
    lines += [textwrap.fill(text, width, break_on_hyphens=False) for text in (*remarks, *fit.notes)]
    return Summary("\n".join(lines))


def _facts(fit: Regression) -> str:
    settings, counts = fit.settings, fit.counts
    method = {
        "Link:": settings.link,
        "Method:": _METHODS[settings.method],
        "Ridge penalty:": f"{settings.ridge:g}" if settings.ridge else None,
        "Covariance:": "cluster-robust" if _is_robust(fit) else "observed information",
        "Likelihood:": "exact" if is_exact(fit) else "approximate",
        "Site effects:": _METHODS[fit.sites.method] if fit.sites else None,
        "Converged:": "yes" if fit.converged else "no (see the notes)",
    }
    figures = {
        "No. specimens:": f"{counts.specimens:,}",
        "No. tests (positive):": f"{counts.tests:,} ({counts.positive_tests:,})",
        "No. clusters:": f"{counts.clusters:,}" if counts.clusters else None,
        "Log-likelihood:": f"{fit.log_likelihood:.4f}",
        "AIC:": f"{fit.aic:.2f}",
        "BIC:": f"{fit.bic:.2f}",
    }
    halves = [pd.Series(facts, name="value").dropna().reset_index() for facts in (method, figures)]
    side_by_side = pd.concat(halves, axis="columns").fillna("")
    return table_text(side_by_side, formats={"value": str}, header=False)


def _tables(fit: Regression, coefficients: pd.DataFrame) -> Iterator[str]:
    lower, upper = f"[{(1 - fit.level) / 2:.6g}", f"{(1 + fit.level) / 2:.6g}]"
    limits = {"lower": (lower, _number), "upper": (upper, _number)}
    statistic = "t" if "df" in coefficients else "z"
    yield _table(
        coefficients,
        estimate=("coef", lambda value: _number(value) or "none"),
        std_error=("std err", _number),
        z=(statistic, _fixed),
        df=("df", partial(_fixed, decimals=1)),
        p_value=(f"P>|{statistic}|", _fixed),
        **limits,
        mark=(" ", str),
    )
    if (ratio := RATIOS.get(fit.settings.link)) and (effects := fit.inputs.design.effects):
        ratios = coefficients.loc[effects, [ratio, f"{ratio}_lower", f"{ratio}_upper"]]
        ratios = ratios.set_axis(["ratio", "lower", "upper"], axis="columns")
        yield _table(ratios, ratio=(ratio.replace("_", " "), _number), **limits)
    if fit.sites:
        yield _table(
            component_table(fit.sites),
            sites=("sites", "{:,}".format),
            sd=("SD", _number),
            **limits,
            p_value=("P>chi2", _fixed),
            icc=("ICC", _number),
        )
    if fit.accuracy:
        yield _table(accuracy_table(fit.accuracy), estimate=("estimate", _number), **limits)


def _table(frame: pd.DataFrame, **columns: tuple[str, Callable[[Any], str]]) -> str:
    """The index, then those of the columns that the frame has, each with its heading and format."""
    headings = {name: heading for name, (heading, _) in columns.items()}
    shown = frame.filter(list(columns)).rename(columns=headings)
    return table_text(shown.reset_index(names=""), formats=dict(columns.values()))


def _number(value: float) -> str:
    extreme = 0 < abs(value) < 1e-3 or abs(value) >= 1e5
    return f"{value:.3e}" if extreme else _fixed(value, 4)


def _fixed(value: float, decimals: int = 3) -> str:
    return "" if np.isnan(value) else f"{value:.{decimals}f}"
