"""The headline figures, the assumptions, cautions about the data, and a paragraph of methods."""

from collections.abc import Sequence

import numpy as np

from poolboost import __version__
from poolboost.reading.facts import covariate_facts, design_facts
from poolboost.report.analysis import FEW_POSITIVES, Analysis
from poolboost.report.frame import Block, Section, Tile
from poolboost.report.wording import percent
from poolboost.text import counted, listed, site_noun

_FEW_CLUSTERS = 30


def overview(
    analysis: Analysis, facts: Sequence[tuple[str, str]] | None
) -> tuple[list[Tile], Section]:
    """The headline figures, and the section of ``facts`` that were read."""
    found, rates, tests = analysis.prevalence, analysis.rates, analysis.tests
    if isinstance(found, str):
        estimate, limits, finding, method = "unknown", "", found, ""
    else:
        estimate = rates(found.estimate, 3)
        limits = f"95% interval {rates.span(found.lower, found.upper, 3)}"
        finding = (
            f"An estimated {estimate}{' of' * (not rates.unit)} specimens are truly positive "
            f"({limits})."
        )
        method = (
            "Prevalence is the mean fitted risk over all specimens, allowing for pooling and the "
            f"assay's errors ({found.method})."
        )
        if "recalibrated" in found.estimator:
            method += " The model's risks were first rescaled to agree with the tests."
        if analysis.omitted:
            method += (
                " Those risks are from a separate logistic regression on the columns that pools "
                f"were filled by, including {listed(analysis.omitted.names, 20)}."
            )
    count, positive = tests.n_tests, int(tests.results.sum())
    tiles = [
        Tile("Prevalence", estimate, limits),
        Tile("Specimens", f"{int(tests.sizes.sum()):,}", _sampling(analysis)),
        Tile("Tests", f"{count:,}", f"{positive:,} positive ({percent(positive / count)})"),
    ]
    block = Block(facts=facts or design_facts(analysis.given) + covariate_facts(analysis.X))
    assumed = f"{_assumptions(analysis)} {method}"
    return tiles, Section(
        "What was read and assumed", [block], assumed, [finding], procedure=method
    )


def _sampling(analysis: Analysis) -> str:
    """``in 10,506 pools from 136 traps``."""
    tests, pools = analysis.tests, "tested singly"
    if analysis.pool != "specimen":
        sizes = np.bincount(tests.subgroups, tests.sizes)
        singly = f" and {(sizes == 1).sum():,} singly" * bool((sizes == 1).any())
        pools = f"in {counted((sizes > 1).sum(), analysis.pool)}{singly}"
    return pools + f" from {counted(tests.n_groups, analysis.unit)}" * (tests.clusters is not None)


def _assumptions(analysis: Analysis) -> str:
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
        + " A plate here is any set of pools that share specimens."
        * (analysis.pool == "plate")
    )


def data_cautions(analysis: Analysis) -> list[str]:
    tests, cautions = analysis.tests, []
    if analysis.omitted:
        cautions.append(f"{analysis.omitted.caution} The prevalence above is already corrected.")
    found = analysis.given.clusters is None and tests.clusters is not None
    unasked = set(analysis.cluster_columns) <= set(analysis.model.clusters_found_)
    if found and (unasked or not analysis.model.site_columns_):
        cautions.append(
            f"Results vary more than chance allows between the {tests.n_groups:,} groups that "
            f"share a value of {listed(analysis.cluster_columns, 5)}. Every interval, test and "
            "claim here treats those groups as clusters."
        )
    if dropped := analysis.given.n_rows - tests.n_rows:
        cautions.append(
            f"The model {'leaves' if analysis.omitted else 'and its prevalence leave'} out "
            f"{counted(dropped, 'row')} that had a blank covariate, or shared a pool with one."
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
    if analysis.larger_sites:
        count, names = analysis.larger_sites
        cautions.append(
            f"The interval of the prevalence rests on only {counted(count, site_noun(names))}, "
            "and so is wide."
        )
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


def methods_paragraph(analysis: Analysis, model: str, sections: Sequence[Section]) -> str:
    """It tells only of what was done. ``model`` ends the sentence "Risk was modelled by ..."."""
    tests = analysis.tests
    largest, specimens = tests.pool_sizes.max(), counted(tests.sizes.sum(), "specimen")
    covariates = listed(analysis.covariates, 20) or "no covariates"
    accuracy = dict(design_facts(tests))["Accuracy"].replace("to be estimated", "estimated")
    likelihood = f"approximated by {analysis.approximation}" if analysis.approximation else "exact"
    sentences = [
        f"We analysed {counted(tests.n_tests, 'test')} ({tests.results.sum():,} positive) of "
        f"{specimens} {_sampling(analysis)}"
        + f", with up to {largest:,} per test" * int(largest > 1)
        + ".",
        f"Each specimen's risk was modelled on {covariates} by {model}",
        f"The likelihood was {likelihood}, "
        "with tests erring independently given the specimens' true statuses "
        f"({accuracy}).",
    ]
    if validated := [(one.quantity, *one.counts) for one in tests.unknowns if one.counts]:
        counts = [f"{quantity} {correct:g}/{total:g}" for quantity, correct, total in validated]
        sentences.append(f"Intervals allow for the validation counts ({', '.join(counts)}).")
    if dilution := tests.accuracy.dilution:
        share = "an estimated share" if np.isnan(dilution) else percent(dilution)
        sentences.append(f"Each doubling of a pool was taken to lose {share} of the positives.")
    if tests.clusters is not None:
        columns = listed(analysis.cluster_columns, 5)
        sentences.append(
            f"Intervals and tests allow for {counted(tests.n_groups, 'cluster')}"
            + f", defined by {columns}" * bool(columns)
            + "."
        )
    if analysis.larger_sites:
        count, names = analysis.larger_sites
        sentences.append(
            f"The interval of the prevalence instead allows for {count} clusters, defined by "
            f"{listed(names, 5)}."
        )
    sentences += [section.procedure for section in sections if section.procedure]
    return " ".join([*sentences, f"Analyses used poolboost {__version__}."])
