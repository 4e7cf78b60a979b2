"""A fitted ensemble in words and tables."""

import numpy as np
from scipy.special import expit

from poolboost.inference.pool_effects import CLUSTERS
from poolboost.inference.sites.groupings import POOLS
from poolboost.models.ensemble.fitted import EnsembleFit
from poolboost.text import quoted, quoted_list

_UNNAMED = {POOLS: "pools", CLUSTERS: "clusters"}


def _limits(lower: float, upper: float) -> str:
    return "" if np.isnan(lower) else f" (interval {lower:.3g} to {upper:.3g})"


def constant_lines(fit: EnsembleFit) -> list[str]:
    """For an ensemble without terms."""
    if fit.sites:
        return ["The fitted risk depends on no covariate."]
    return [f"The risk is constant: {expit(fit.ensemble.intercept):.3g}."]


def method_lines(fit: EnsembleFit) -> list[str]:
    """Whatever a reader must know of how it was fitted."""
    lines = []
    for each in fit.sites.spreads if fit.sites else ():
        units = _UNNAMED.get(each.name, f"values of {quoted(each.name)}")
        lines.append(
            f"The {each.sites:,} {units} have effects of their own, with a standard deviation of "
            f"{each.sd:.3g}{_limits(each.lower, each.upper)} in log-odds."
        )
    if fit.site_columns:
        lines.append(
            "Covariates were judged across sites, and any held-out gain is on held-out sites. A "
            "known site's risk includes its effect, and a new site's is the average over sites."
        )
    lines += [
        f"The estimate of {one.unknown} is {one.estimate:.3g}{_limits(one.lower, one.upper)}."
        for one in fit.accuracy
    ]
    if fit.clusters_found:
        names = quoted_list(fit.clusters_found, 5)
        lines.append(
            f"Rows that share a value of {names} were treated as one cluster, in weighing the "
            "evidence and in any held-out folds."
        )
    if not fit.exact:
        lines.append("The likelihood is approximate (belief propagation).")
    return lines
