"""The headline prevalence, the assumptions, and cautions about the data."""

from dataclasses import dataclass

from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import PoolboostError
from poolboost.models.prevalence.mean_risk import mean_risk
from poolboost.report.analysis import FEW_POSITIVES, Analysis
from poolboost.report.frame import Tile
from poolboost.report.wording import RateUnit
from poolboost.text import counted, listed

_FEW_CLUSTERS = 30


@dataclass(frozen=True)
class Headline:
    """The overall prevalence in words, and the unit that suits it."""

    rates: RateUnit
    tile: Tile
    sentence: str
    method: str = ""


def headline(analysis: Analysis, independent: bool) -> Headline:
    """Unless the user called the specimens ``independent``, pool-mates may be found alike."""
    tests = analysis.tests
    if tests.independent and not independent:
        tests = tests.with_clusters(None)
    try:
        found = mean_risk(analysis.model, analysis.X, tests)
    except PoolboostError as error:
        sentence = f"The prevalence could not be estimated. {error}"
        return Headline(RateUnit(), Tile("Prevalence", "unknown"), sentence)
    rates = RateUnit.suiting(found.estimate)
    estimate = rates(found.estimate, 3)
    limits = f"95% interval {rates.span(found.lower, found.upper, 3)}"
    return Headline(
        rates,
        Tile("Prevalence", estimate, limits),
        f"An estimated {estimate}{' of' * (not rates.unit)} specimens are truly positive "
        f"({limits}).",
        "Prevalence is the mean fitted risk over all specimens, allowing for pooling and the "
        f"assay's errors ({found.method}).",
    )


def assumptions(analysis: Analysis) -> str:
    tests = analysis.tests
    stated = "as stated" if tests.accuracy_known else "as stated or estimated"
    if any(unknown.counts for unknown in tests.unknowns):
        stated += " (intervals and bands allow for the size of the validation study)"
    independence = (
        "Specimens with the same covariates are assumed to be infected independently."
        if tests.clusters is None
        else f"Specimens from one {analysis.unit} may be alike, and every interval and test "
        "allows for that."
    )
    return (
        f"Sensitivity and specificity are taken {stated}, and tests are assumed to err "
        f"independently of each other. {independence}"
        + " A pool set is the pools that share specimens, as on one plate."
        * (analysis.pool == "pool set")
    )


def data_cautions(analysis: Analysis, all_tests: PooledTests) -> list[str]:
    tests, cautions = analysis.tests, []
    found = all_tests.clusters is None and tests.clusters is not None
    if found and (analysis.model.clusters_found_ or not analysis.model.site_columns_):
        cautions.append(
            f"Results vary more than chance allows between the {tests.n_groups:,} groups that "
            f"share a value of {listed(analysis.cluster_columns, 5)}. Every interval, test and "
            "claim here treats those groups as clusters."
        )
    if dropped := all_tests.n_rows - tests.n_rows:
        cautions.append(
            f"The model and its prevalence leave out {counted(dropped, 'row')} that had a blank "
            "covariate, or shared a pool with one."
        )
    if not tests.results.any():
        cautions.append(
            "No test was positive, so nothing can be learned about who is at higher risk. The "
            "upper end of the interval is the useful figure."
        )
    elif tests.results.all():
        cautions.append(
            "Every test was positive, so nothing can be learned about who is at higher risk. The "
            "lower end of the interval is the useful figure; smaller pools would say more."
        )
    elif analysis.positive_pools < FEW_POSITIVES:
        cautions.append(
            f"Only {counted(analysis.positive_pools, analysis.pool)} had a positive test. That "
            "is little to learn from, and any pattern shown may be chance."
        )
    if tests.clusters is not None and tests.n_groups < _FEW_CLUSTERS:
        cautions.append(f"With only {counted(tests.n_groups, analysis.unit)}, intervals are rough.")
    if not tests.exact:
        cautions.append(
            "Some pools overlap too much for the exact likelihood, so every estimate here is "
            "approximate (belief propagation)."
        )
    if analysis.quick:
        cautions.append(
            "This quick report has no check on held-out data and no bands, so the effects shown "
            "may be chance. A full report has both."
        )
    return cautions
