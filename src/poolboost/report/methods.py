"""A paragraph for the methods of a paper. It tells only of what was done."""

from collections.abc import Sequence

import numpy as np

from poolboost import __version__
from poolboost.reading.dataset import design_facts
from poolboost.report.analysis import Analysis
from poolboost.report.frame import Section
from poolboost.report.wording import percent
from poolboost.text import counted, listed


def methods_paragraph(analysis: Analysis, model: str, sections: Sequence[Section]) -> str:
    """``model`` ends the sentence "Risk was modelled by ..."."""
    tests = analysis.tests
    largest, specimens = tests.pool_sizes.max(), counted(tests.sizes.sum(), "specimen")
    covariates = listed(analysis.covariates, 20) or "no covariates"
    accuracy = dict(design_facts(tests))["Accuracy"].replace("to be estimated", "estimated")
    sentences = [
        f"We analysed {counted(tests.n_tests, 'test')} ({tests.results.sum():,} positive) of "
        f"{specimens} {analysis.sampling}"
        + f", with up to {largest:,} per test" * int(largest > 1)
        + ".",
        f"Each specimen's risk was modelled on {covariates} by {model}",
        f"The likelihood was {'exact' if tests.exact else 'approximated by belief propagation'}, "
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
    sentences += [section.procedure for section in sections if section.procedure]
    return " ".join([*sentences, f"Analyses used poolboost {__version__}."])
