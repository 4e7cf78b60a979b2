"""The sections on how well the model predicts, and which covariates help."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from poolboost.inspection.labels import CONSTANT, FITTED, LINEAR
from poolboost.inspection.proxies import is_constant_within_clusters
from poolboost.likelihood.links import LOGIT
from poolboost.report.analysis import Analysis
from poolboost.report.frame import Block, Section, table_of
from poolboost.report.wording import RIVALS, fixed
from poolboost.text import listed

COMPARISON, IMPORTANCE = "Is the model better than a simple one?", "Which covariates matter?"
_ROW_NAMES = {CONSTANT: "A constant risk", LINEAR: "Linear model", FITTED: "This model"}


def comparison(analysis: Analysis) -> Section:
    """A model that is itself linear is set beside the linear model only if it loses to it."""
    scores = analysis.comparison
    difference, error = scores["lead"], scores["std_error"]
    ahead, behind = scores["ahead"], scores["behind"]
    rivals = [CONSTANT] if analysis.model.is_linear and not behind[LINEAR] else [CONSTANT, LINEAR]
    scores = scores.loc[[*rivals, FITTED]].reset_index()

    def verdict(name: str) -> str:
        how = "better" if ahead[name] else "worse" if behind[name] else "not clearly better"
        return f"{how} than {RIVALS[name]}"

    joint = ", and " if ahead[CONSTANT] == ahead[LINEAR] else ", but "
    finding = f"On held-out {analysis.unit}s, the model is {joint.join(map(verdict, rivals))}."
    differences = ", and ".join(
        f"{fixed(difference[name], signed=True)} (standard error {fixed(error[name])}) against "
        f"{RIVALS[name]}"
        for name in rivals
    )
    cautions = []
    if not ahead[CONSTANT]:
        new = "" if analysis.tests.clusters is None else f" at a new {analysis.unit}"
        cautions.append(
            f"These data do not show that the model tells higher risks from lower ones{new}. Do "
            "not rely on its ranking of specimens."
        )
    elif behind[LINEAR]:
        cautions.append("A linear model predicts these results better than this one.")
    columns = {
        "Held-out log-likelihood": map(fixed, scores["log_likelihood"]),
        "Deviance explained": _percentages(scores["predictiveness"], 1),
    }
    table = table_of(scores["model"].map(_ROW_NAMES), columns)
    sentences = [finding, f"The difference in log-likelihood is {differences}."]
    folds = len(analysis.held_out.models)
    method = (
        f"The {analysis.unit}s were split into {folds} folds, and each was predicted by a "
        "model fitted to the others alone, keeping any settings that were tuned on all the data. A "
        "higher log-likelihood means better predictions. Lines span two standard errors each way."
    )
    if LINEAR in rivals:
        method += (
            " The linear model has a slope for each number or date and an offset for each level, "
            "lightly shrunk."
        )
    return Section(
        COMPARISON,
        [Block(sentences, svg=analysis.drawn(scores), table=table)],
        method,
        [finding, _range_of_risks(analysis)] if ahead[CONSTANT] else [finding],
        cautions,
        procedure=f"The model was compared with {listed([RIVALS[name] for name in rivals])} by "
        f"{folds}-fold cross-validated log-likelihood, keeping {analysis.unit}s whole and "
        "its settings fixed.",
    )


def _percentages(shares: Iterable[float], decimals: int) -> list[str]:
    return [f"{fixed(100 * share, decimals)}%" for share in shares]


def _range_of_risks(analysis: Analysis) -> str:
    risk = LOGIT.risk(analysis.log_odds)
    order = np.argsort(risk)
    risk, sizes = risk[order], analysis.tests.sizes[order]
    specimens, positives = np.r_[0, np.cumsum(sizes)], np.r_[0, np.cumsum(risk * sizes)]
    fifth = specimens[-1] / 5
    low, below_top = np.interp([fifth, 4 * fifth], specimens, positives)
    return (
        f"Predicted risk averages {analysis.rates((positives[-1] - below_top) / fifth)} in the "
        f"fifth of specimens at highest risk, and {analysis.rates(low / fifth)} in the fifth at "
        "lowest risk."
    )


def importance(analysis: Analysis) -> Section:
    frame, unit = analysis.importance, analysis.unit
    sets = frame.drop_duplicates("judged_together")
    judged = sets.to_dict("records")
    clear, unclear = ([row for row in judged if row["clear"] == flag] for flag in (True, False))

    def named(rows: list[dict[Any, Any]]) -> str:
        return listed([_set_name(analysis, row) for row in rows], 10)

    if not clear:
        finding = "No single covariate clearly improves the predictions once the others are known."
        if len(judged) == 1:
            finding = f"These data do not show that {named(judged)} improves the predictions."
    elif len(clear) == 1:
        finding = f"Of the covariates, {named(clear)} clearly improves the predictions."
    else:
        finding = (
            f"The covariates that clearly improve the predictions are {named(clear)}, with the "
            "largest gain first."
        )
    sentences = [finding]
    if unclear:
        chance = f"For {named(unclear)}, the gain could be chance. " if clear else ""
        sentences.append(
            f"{chance}That does not prove there is no effect: it may be too small for these data "
            "to show."
        )
    sentences += [text for row in judged for text in _how_assessed(analysis, row)]
    if (total := len(analysis.covariates)) > len(analysis.leading):
        sentences.append(
            f"Of {total:,} covariates, only those that move the predictions most were tried, and "
            "the bar for a clear gain allows for that choice."
        )
    columns = {
        "Loss in deviance explained": _percentages(sets["importance"], 2),
        "Standard error": _percentages(sets["std_error"], 2),
        "Relative importance": [fixed(scaled, 0) for scaled in sets["scaled"]],
    }
    table = table_of(map(" + ".join, sets["judged_together"]), columns)
    jointly = (
        "; closely related covariates were left out together"
        if sets["judged_together"].map(len).max() > 1
        else ""
    )
    return Section(
        IMPORTANCE,
        [Block(sentences, svg=analysis.drawn(frame), table=table)],
        f"The model was refitted without each covariate in turn, and scored on {unit}s that the "
        "refit never saw. Deviance explained is the share of a constant risk's deviance that a "
        "model removes, and relative importance is 100 for the largest loss. Lines span two "
        "standard errors each way. Chance gives a clear gain, for any of the covariates, in under "
        "5% of reports.",
        [finding],
        procedure="A covariate's importance is the cross-validated share of deviance lost by "
        f"refitting without it{jointly}.",
    )


def _set_name(analysis: Analysis, row: dict[Any, Any]) -> str:
    first, *others = sorted(
        row["judged_together"], key=lambda name: name not in analysis.cluster_labels
    )
    remarks = [f"together with {listed(others, 6)}"] if others else []
    if row["known_clusters"]:
        remarks.append(f"for {analysis.unit}s already sampled")
    return f"{first} ({', '.join(remarks)})" if remarks else first


def _how_assessed(analysis: Analysis, row: dict[Any, Any]) -> list[str]:
    members, unit, sentences = row["judged_together"], analysis.unit, []
    names = listed(members, 6)
    if len(members) > 1:
        sentences.append(f"{names} can stand in for each other, so they were assessed jointly.")
    if row["known_clusters"]:
        sentences.append(
            f"A {unit}'s name cannot help to predict a new {unit}, so the gain from {names} is "
            f"that on held-out {analysis.pool}s from {unit}s already sampled."
        )
    elif not row["clear"] and is_constant_within_clusters(analysis.X[members[0]], analysis.tests):
        sentences.append(
            f"The value of {names} goes with the {unit}, so this asks only whether it helps to "
            f"predict a new {unit}. The {unit}s may still differ."
        )
    return sentences
