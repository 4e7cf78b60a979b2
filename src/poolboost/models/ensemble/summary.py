"""A fitted ensemble in words and tables."""

from scipy.special import expit

from poolboost.inference.pool_effects import CLUSTERS
from poolboost.inference.sites.groupings import POOLS
from poolboost.models.ensemble.fitted import EnsembleFit
from poolboost.text import quoted, quoted_list, with_interval

EFFECTS = "fitted curves, thresholds and interactions"
SUM_OF_EFFECTS = f"The model is a sum of {EFFECTS}."
_UNNAMED = {POOLS: "pools", CLUSTERS: "clusters"}


def _with_limits(estimate: float, lower: float, upper: float) -> str:
    return with_interval(estimate, lower, upper, "{:.3g}".format, label="interval")


def summary_lines(fit: EnsembleFit) -> list[str]:
    """Whether the risk is constant, and whatever a reader must know of how it was fitted."""
    lines = []
    if not fit.ensemble.terms:
        constant = f"The risk is constant: {expit(fit.ensemble.intercept):.3g}."
        lines.append("The fitted risk depends on no covariate." if fit.sites else constant)
    for each in fit.sites.components if fit.sites else ():
        units = _UNNAMED.get(each.name, f"values of {quoted(each.name)}")
        lines.append(
            f"The {each.sites:,} {units} have effects of their own, with a standard deviation of "
            f"{_with_limits(each.sd, each.lower, each.upper)} in log-odds."
        )
    if fit.site_columns:
        lines.append(
            "Covariates were judged across sites, and any held-out gain is on held-out sites. A "
            "known site's risk includes its effect, and a new site's is the average over sites."
        )
    lines += [
        f"The estimate of {one.unknown} is {_with_limits(one.estimate, one.lower, one.upper)}."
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
