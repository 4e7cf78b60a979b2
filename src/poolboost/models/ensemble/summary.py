"""A fitted ensemble in words."""

from scipy.special import expit

from poolboost.models.ensemble.training import EnsembleFit
from poolboost.text import listed, quoted


def effect_lines(fit: EnsembleFit) -> list[str]:
    """Which covariates the risk depends on."""
    if not fit.ensemble.terms:
        return [f"The risk is constant: {expit(fit.ensemble.intercept):.3g}."]
    features = fit.encoder.features
    used = [features[j].covariate for term in fit.ensemble.terms for j in term.features]
    return [f"The fitted risk depends on {listed(list(dict.fromkeys(used)), 10)}."]


def method_lines(fit: EnsembleFit) -> list[str]:
    """Whatever a reader must know of how it was fitted."""
    lines = []
    if fit.clusters_found:
        names = listed([quoted(name) for name in fit.clusters_found], 5)
        lines.append(
            f"Rows that share a value of {names} were treated as one cluster, in weighing the "
            "evidence and in any held-out folds."
        )
    if not fit.exact:
        lines.append("The likelihood is approximate (belief propagation).")
    return lines
