"""Prevalence, the assumptions, cautions about the data, and a regression's coefficients."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import PoolboostError
from poolboost.inspection.grids import MIN_ROWS
from poolboost.models.prevalence.table import prevalence
from poolboost.models.regression.summary import RATIOS
from poolboost.report.analysis import Analysis
from poolboost.report.content import Block, Section, TextTable
from poolboost.report.wording import fixed, number, p_value, percent
from poolboost.text import counted

_FEW_POSITIVES = 30
_FEW_CLUSTERS = 30
_SCALES = {"logit": "log-odds", "probit": "probit", "cloglog": "complementary log-log"}


@dataclass(frozen=True)
class Prevalence:
    """The overall prevalence, in words."""

    estimate: str
    interval: str
    sentence: str
    method: str


def overall_prevalence(tests: PooledTests) -> Prevalence:
    try:
        found = prevalence(tests).iloc[0]
    except PoolboostError as error:
        return Prevalence("unknown", "", f"The prevalence could not be estimated. {error}", "")
    estimate = percent(found["estimate"], 3)
    limits = f"{percent(found['lower'], 3)} to {percent(found['upper'], 3)}"
    rate = f", or {number(1000 * found['estimate'])} in 1,000" * int(0 < found["estimate"] < 0.01)
    return Prevalence(
        estimate,
        f"95% interval {limits}",
        f"An estimated {estimate} of specimens are truly positive{rate} (95% interval {limits}).",
        "The prevalence allows for pooling and for the assay's errors, and treats all specimens "
        f"as having one risk (method: {found['method']}).",
    )


def assumptions(analysis: Analysis) -> str:
    stated = "as stated" if analysis.tests.accuracy_known else "as stated or estimated"
    return (
        f"Sensitivity and specificity are taken {stated}, and tests are assumed to err "
        "independently of each other. Specimens with the same covariates are assumed to be "
        "infected independently. A subgroup is a set of specimens linked by shared tests."
    )


def data_cautions(analysis: Analysis, all_tests: PooledTests) -> list[str]:
    tests, cautions = analysis.tests, []
    if dropped := all_tests.n_rows - tests.n_rows:
        cautions.append(
            f"The regression leaves out {counted(dropped, 'row')} whose subgroup has a blank "
            "covariate. The prevalence includes them."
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
    elif analysis.positive_subgroups < _FEW_POSITIVES:
        cautions.append(
            f"Only {counted(analysis.positive_subgroups, 'subgroup')} had a positive test. That "
            "is little to learn from, and the bands may be too narrow."
        )
    if tests.clusters is not None and tests.n_groups < _FEW_CLUSTERS:
        cautions.append(f"With only {counted(tests.n_groups, 'cluster')}, intervals are rough.")
    if not tests.exact:
        cautions.append(
            "Some pools overlap too much for the exact likelihood, so every estimate here is "
            "approximate (belief propagation)."
        )
    if analysis.quick:
        cautions.append(
            "This quick report has no check on held-out data and no bands, so the effects shown "
            "may be chance. Run the command without --quick for those."
        )
    return cautions


def coefficients(analysis: Analysis) -> Section:
    model = analysis.model
    frame = model.summary_frame()
    # The term of a level with few rows would name that level and give away their results.
    present = np.count_nonzero(model.design_matrix(analysis.X), axis=0)
    shown = frame[(present >= MIN_ROWS) | (frame.index == "Intercept")]
    ratio, effects = RATIOS.get(model.link), model.inputs_.design.effects
    header = ["", "Estimate", "Std. error", f"{100 * model.level:g}% interval", "p"]
    rows = []
    for term, row in shown.iterrows():
        limits = f"{number(row['lower'])} to {number(row['upper'])}" * pd.notna(row["lower"])
        cells = [term, number(row["estimate"]), number(row["std_error"]), limits]
        rows.append([*cells, p_value(row["p_value"])])
        if ratio:
            rows[-1].append(number(row[ratio]) if term in effects else "")
    if ratio:
        header.append(ratio.replace("_", " ").capitalize())

    sentences = [f"The formula is {model.formula}."] * (model.formula is not None)
    sentences.append(
        f"Each estimate is a change in the {_SCALES[model.link]} of one specimen's risk, with the "
        f"other terms held fixed. The log-likelihood is {fixed(model.log_likelihood_, 2)}, and "
        f"the AIC {fixed(model.aic_, 2)}."
    )
    if any("[T." in term for term in shown.index):
        sentences.append("A term marked [T.level] compares that level with the reference level.")
    if analysis.tests.clusters is not None:
        sentences.append("The standard errors allow for clusters.")
    if model.ridge:
        sentences.append(f"A ridge penalty of {model.ridge:g} pulls the slopes towards zero.")
    if hidden := len(frame) - len(shown):
        sentences.append(
            f"Not listed, as resting on under {MIN_ROWS} rows: {counted(hidden, 'term')}."
        )
    cautions = []
    if model.separated_:
        cautions.append(
            f"There is no finite estimate for {counted(len(model.separated_), 'term')}, as happens "
            "when a level has no positives. Use the finite end of the interval."
        )
    elif not model.converged_:
        cautions.append("The fit did not reach a single maximum, so its estimates are unreliable.")
    blocks = [Block(sentences + cautions, table=TextTable(header, rows))]
    if len(model.accuracy_):
        estimated = [[name, *map(fixed, row, [3] * 3)] for name, row in model.accuracy_.iterrows()]
        table = TextTable(["", "Estimate", "Lower limit", "Upper limit"], estimated)
        blocks.append(Block(["These were fitted with the coefficients."], "Accuracy", table=table))
    return Section("", blocks, cautions=cautions)
