"""The sections on how well the model predicts, which covariates help, and how it was tuned."""

import numpy as np
import pandas as pd

from poolboost.inspection.comparison import CONSTANT, FITTED, LINEAR
from poolboost.models.boosting.blend import Blend
from poolboost.report.analysis import Analysis
from poolboost.report.content import Block, Section, TextTable, note
from poolboost.report.plots import drawn
from poolboost.report.wording import fixed, number, percent
from poolboost.text import counted, listed

_MODEL_NAMES = {CONSTANT: "One risk for all", LINEAR: "Linear model", FITTED: "This model"}


def comparison(analysis: Analysis) -> Section:
    scores = analysis.comparison
    lead, error, ahead, behind = (
        scores.set_index("model")[column] for column in ("lead", "std_error", "ahead", "behind")
    )
    subject = "the boosted model" if analysis.boosted else "the regression"

    def verdict(name: str, other: str) -> str:
        how = "better" if ahead[name] else "worse" if behind[name] else "not clearly better"
        return f"{how} than {other}"

    finding = f"On held-out data, {subject} is {verdict(CONSTANT, 'one risk for all')}"
    if analysis.boosted or analysis.model.formula is not None or behind[LINEAR]:
        joint = "and" if ahead[CONSTANT] == ahead[LINEAR] else "but"
        finding += f", {joint} {verdict(LINEAR, 'a simple linear model')}"
    finding += "."
    sentences = [
        finding,
        f"Its lead in log-likelihood is {fixed(lead[CONSTANT])} (standard error "
        f"{fixed(error[CONSTANT])}) over one risk for all, and {fixed(lead[LINEAR])} (standard "
        f"error {fixed(error[LINEAR])}) over the linear model.",
    ]
    cautions = []
    if not ahead[CONSTANT]:
        cautions.append(
            "These data do not show that the model tells higher risks from lower ones. Do not "
            "rely on its ranking of specimens."
        )
    elif behind[LINEAR]:
        cautions.append("A simple linear model predicts these results better than this one.")
    rows = [
        [
            _MODEL_NAMES[row["model"]],
            fixed(row["log_likelihood"]),
            f"{fixed(100 * row['predictiveness'])}%",
        ]
        for row in scores.to_dict("records")
    ]
    table = TextTable(["", "Held-out log-likelihood", "Predictiveness"], rows)
    return Section(
        "",
        [Block(sentences, svg=drawn(scores), table=table)],
        f"The {analysis.units} were split into {len(analysis.held_out.models)} folds. Each was "
        "predicted by a model fitted and tuned on the others alone. A higher log-likelihood "
        "means better predictions. Lines span two standard errors each way. The linear model has "
        "a slope for each number or date and an offset for each level, lightly shrunk.",
        [finding, *([_spread(analysis)] if ahead[CONSTANT] else [])],
        cautions,
    )


def _spread(analysis: Analysis) -> str:
    risk = analysis.model.predict(analysis.X)
    order = np.argsort(risk)
    risk, sizes = risk[order], analysis.tests.sizes[order]
    specimens, positives = np.r_[0, np.cumsum(sizes)], np.r_[0, np.cumsum(risk * sizes)]
    fifth = specimens[-1] / 5
    low, below_top = np.interp([fifth, 4 * fifth], specimens, positives)
    return (
        f"Predicted risk averages {percent((positives[-1] - below_top) / fifth)} in the fifth of "
        f"specimens at highest risk, and {percent(low / fifth)} in the fifth at lowest risk."
    )


def importance(analysis: Analysis) -> Section:
    frame = analysis.importance
    clear, unclear = (list(frame["covariate"][frame["clear"] == flag]) for flag in (True, False))
    if not clear:
        finding = "No single covariate clearly improves the predictions once the others are known."
    elif len(clear) == 1:
        finding = f"Of the covariates, only {clear[0]} clearly improves the predictions."
    else:
        finding = (
            f"The covariates that clearly improve the predictions are {listed(clear, 10)} "
            "(largest gain first)."
        )
    if analysis.X.shape[1] == 1:
        helps = "clearly improves" if clear else "does not clearly improve"
        finding = f"The one covariate, {frame['covariate'][0]}, {helps} the predictions."
    sentences = [finding]
    if unclear and analysis.X.shape[1] > 1:
        if clear:
            sentences.append(f"For {listed(unclear, 10)}, the gain is within chance.")
        sentences.append(
            "A low score does not prove that a covariate is irrelevant: its effect may be too "
            "small for these data, or another covariate may carry the same information."
        )
    if (total := analysis.X.shape[1]) > len(frame):
        sentences.append(
            f"Of {total:,} covariates, only those that move the predictions most were tried, and "
            "the bar for a clear gain was raised to allow for that choice."
        )
    rows = [
        [
            row["covariate"],
            f"{fixed(100 * row['importance'], 2)}%",
            f"{fixed(100 * row['std_error'], 2)}%",
            fixed(row["scaled"], 0),
        ]
        for row in frame.to_dict("records")
    ]
    table = TextTable(["", "Predictiveness lost", "Standard error", "Scaled to 100"], rows)
    return Section(
        "",
        [Block(sentences, svg=drawn(frame), table=table)],
        "The model was refitted without each covariate in turn, and scored on held-out data: "
        f"{analysis.units} that played no part in fitting or tuning it. Predictiveness is the "
        "share of a constant risk's deviance that a model removes. Lines span two standard errors "
        "each way.",
        [finding],
    )


def tuning(analysis: Analysis) -> Section:
    results: pd.DataFrame | None = getattr(analysis.model, "cv_results_", None)
    if results is None or not results["selected"].any():
        return note("", "The model's settings were fixed, not tuned by cross-validation.")
    chosen = results[results["selected"]].iloc[0]
    sentences = [
        f"Cross-validation chose {counted(chosen['rounds'], 'round')} of {chosen['learner']}.",
        "Each round adds a small correction to the model. A curve that turns down shows where "
        "further rounds would fit noise.",
    ]
    gain = chosen["log_likelihood"] - results["log_likelihood"].iloc[0]
    method = (
        f"The gain of {number(gain)} over one risk for all is a little optimistic, since the same "
        "folds chose the settings."
    )
    if not analysis.model.n_rounds_:
        sentences[0] = "No round of boosting clearly helped, so the model is one risk for all."
        method = ""
    elif isinstance(blend := analysis.model.learner_, Blend):
        sentences[0] = (
            "The model blends fitted effects (curves, thresholds and pairs) with decision trees. "
            f"Cross-validation gave these weights: {blend.describe()}."
        )
    return Section("", [Block(sentences, svg=drawn(results))], method if gain > 0 else "")
