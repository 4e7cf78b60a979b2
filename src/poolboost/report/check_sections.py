"""The section that checks the results against the model and the stated accuracy."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from poolboost.errors import PoolboostError
from poolboost.inference.pool_independence import pool_independence
from poolboost.inference.sites.groupings import POOLS
from poolboost.inspection.diagnostics import calibration, retest_agreement
from poolboost.inspection.labels import UNCONFIRMED
from poolboost.inspection.pool_sensitivity import pool_sensitivity
from poolboost.likelihood.links import LOGIT
from poolboost.report.analysis import FEW_POSITIVES, Analysis
from poolboost.report.frame import Block, Section
from poolboost.report.wording import fixed, size_labels, stated_p
from poolboost.text import counted, listed

CHECKS = "Do the results fit the assumptions?"
# A page runs several checks, and one false alarm in twenty for each would be too many. What falls
# between the two is reported as weak evidence, and never as a pass.
_ALARM, _WEAK = 0.01, 0.05


@dataclass(frozen=True)
class CheckOutcome:
    """``concern`` says what is wrong if ``p`` is small, and ``subject`` names the check."""

    subject: str
    p: float
    concern: str
    block: Block

    @classmethod
    def of(
        cls, subject: str, p: float, concern: str, unfound: str, block: Block, meaning: str = ""
    ) -> "CheckOutcome":
        """Open the block with a verdict, and close it with the ``meaning`` of any evidence."""
        if p < _ALARM:
            verdict = f"{concern} ({stated_p(p)})."
        elif p < _WEAK:
            verdict = f"There is weak evidence that {_lower_first(concern)} ({stated_p(p)})."
        else:
            verdict = f"These data do not show {unfound} ({stated_p(p)}), nor rule it out."
        sentences = [verdict, *block.sentences, *[meaning] * bool(meaning and p < _WEAK)]
        caution = f"{verdict} {meaning}".strip()
        return cls(subject, p, caution, replace(block, sentences=sentences))


def _lower_first(text: str) -> str:
    return text[0].lower() + text[1:]


def checks(analysis: Analysis) -> Section:
    done: list[CheckOutcome] = []
    failed = []
    for subject, check in _CHECKS.items():
        try:
            done += check(analysis, subject)
        except PoolboostError as error:
            failed.append(f"The check of {subject} could not be run. {error}")
    subjects = listed(list(dict.fromkeys(outcome.subject for outcome in done)), len(_CHECKS))
    remarks = list(dict.fromkeys(failed))
    if analysis.tests.first_stage.all():
        remarks.append("Nothing was retested, so the results cannot check the assay's accuracy.")
    findings = [outcome.concern for outcome in done if _ALARM <= outcome.p < _WEAK]
    if done and all(outcome.p >= _WEAK for outcome in done):
        power = "a small one" if analysis.positive_pools >= FEW_POSITIVES else "even a large one"
        findings.append(f"Checks of {subjects} found no mismatch, but could have missed {power}.")
    return Section(
        CHECKS,
        [outcome.block for outcome in done] + [Block(remarks)] * bool(remarks),
        f"A check raises a concern at p < {_ALARM}, and gives weak evidence at p < {_WEAK}."
        * bool(done),
        findings,
        [outcome.concern for outcome in done if outcome.p < _ALARM],
        procedure=f"We checked {subjects}." * bool(done),
    )


def _calibration(analysis: Analysis, by: Literal["risk", "size"]) -> pd.DataFrame:
    data = analysis.model, analysis.X, analysis.tests
    return calibration(*data, by=by, held_out=analysis.held_out)


def _trend_p(frame: pd.DataFrame) -> float:
    return float(np.nan_to_num(2 * special.ndtr(-abs(frame.attrs["trend_z"])), nan=1))


def _worst_bin(frame: pd.DataFrame) -> tuple[int, float]:
    """The bin furthest from expectation, and its p-value as one of so many."""
    worst = int(frame["p_value"].argmin())
    return worst, min(float(frame["p_value"].iloc[worst]) * len(frame), 1)


def _counts(frame: pd.DataFrame, row: int) -> str:
    observed, expected = frame["observed"].iloc[row], frame["expected"].iloc[row]
    return f"{observed:,} positive against {fixed(expected, int(expected < 10))} expected"


def _by_risk(analysis: Analysis, subject: str) -> list[CheckOutcome]:
    if analysis.quick:
        return []
    frame = _calibration(analysis, "risk")
    total, p, (worst, worst_p) = frame.sum(), _trend_p(frame), _worst_bin(frame)
    how = "understates" if frame.attrs["trend_z"] > 0 else "overstates"
    concern = f"The model {how} the difference between high-risk and low-risk pools"
    if worst_p < min(p, _WEAK):
        risk, p = analysis.rates(frame["risk"].iloc[worst]), worst_p
        concern = (
            f"The model is wrong at a predicted risk near {risk}, with {_counts(frame, worst)}"
        )
    sentence = (
        f"Of {counted(total['pools'], 'first-stage test')}, {total['observed']:,.0f} were "
        f"positive; models that never saw them expected {total['expected']:,.0f}."
    )
    block = Block([sentence], "Do the predicted risks come true?", analysis.drawn(frame))
    return [CheckOutcome.of(subject, p, concern, "a bias from low to high risk", block)]


def _by_size(analysis: Analysis, subject: str) -> list[CheckOutcome]:
    if analysis.quick or len(frame := _calibration(analysis, "size")) == 1:
        return []
    sizes, p, (worst, worst_p) = size_labels(frame), _trend_p(frame), _worst_bin(frame)
    if worst_p < min(p, _WEAK) and p >= _ALARM:
        p = worst_p
        concern = f"Pools of {sizes[worst]} do not fit the model, with {_counts(frame, worst)}"
        meaning = "They may differ in accuracy, as by dilution, or in who was pooled that way."
    elif frame.attrs["trend_z"] < 0:
        concern = "Large pools test positive less often than expected, and small pools more often"
        meaning = (
            "Dilution is one possible cause, and would make the estimates too low. Or large pools "
            "may come from times and places of lower risk."
        )
    else:
        concern = "Large pools test positive more often than expected, and small pools less often"
        meaning = (
            "This is the opposite of dilution. Large pools may come from times and places of "
            "higher risk, or the assay may be less specific in them."
        )
    ends = (
        f"Pools of {sizes[0]} had {_counts(frame, 0)}, and pools of {sizes[-1]} had "
        f"{_counts(frame, -1)}."
    )
    block = Block([ends], "Does pool size matter?", analysis.drawn(frame))
    return [CheckOutcome.of(subject, p, concern, "a trend with pool size", block, meaning)]


def _pool_sensitivity(analysis: Analysis, subject: str) -> list[CheckOutcome]:
    known = analysis.model.with_fitted_accuracy(analysis.tests)
    found = pool_sensitivity(known, analysis.log_odds)
    outcomes = []
    for each in found:
        of = f" ({each.assay})" * (each.assay in analysis.common_values)
        expected, than = each.single, "tests of single specimens"
        if each.stated is not None:
            expected, than = each.stated, "was assumed"
        lower = each.pooled < expected
        concern = (
            f"Tests of pools{of} appear {'less' if lower else 'more'} sensitive than {than}: "
            f"{each.pooled:.2f} against {expected:.2f}"
        )
        meaning = (
            "Dilution is one possible cause, and would make the estimates too low. Pool-mates "
            "that are infected together, or more false positives among pools, give the same sign."
            if lower
            else "The retests may be missing positives."
        )
        sentence = (
            f"Fitted apart, the sensitivity{of} is {each.pooled:.2f} for pools and "
            f"{each.single:.2f} for single specimens (chi-square {fixed(each.statistic)})."
        )
        block = Block([sentence], "Are pools as sensitive as single tests?")
        p, unfound = min(each.p_value * len(found), 1), "a loss of sensitivity in pools"
        outcomes.append(CheckOutcome.of(subject, p, concern, unfound, block, meaning))
    return outcomes


def _retests(analysis: Analysis, subject: str) -> list[CheckOutcome]:
    frame = retest_agreement(analysis.model, analysis.X, analysis.tests)
    if frame.empty:
        return []
    sentences = []
    for row in frame.to_dict("records"):
        before, after = "positive", "only negative results"
        if row["disagreement"] != UNCONFIRMED:
            before, after = "negative", "a positive result"
        sentences.append(
            f"Of {counted(row['retested'], f'{before} {analysis.pool}')} retested at stage "
            f"{row['stage']}, {row['observed']:,} gave {after}; chance allows {row['lower']:,} to "
            f"{row['upper']:,}."
        )
    if not analysis.tests.accuracy_known:
        sentences.append("The accuracy was estimated from these results, so this check is weak.")
    worst, p = _worst_bin(frame)
    more = frame["observed"].iloc[worst] > frame["expected"].iloc[worst]
    concern = (
        f"Retests disagree with earlier tests {'more' if more else 'less'} often than the assay's "
        "accuracy implies"
    )
    meaning = f"The sensitivity or specificity used may be too {'high' if more else 'low'}."
    block = Block(sentences, "Do the retests fit the assay's accuracy?", analysis.drawn(frame))
    return [CheckOutcome.of(subject, p, concern, "a mismatch", block, meaning)]


def _independence(analysis: Analysis, subject: str) -> list[CheckOutcome]:
    known = analysis.model.with_fitted_accuracy(analysis.tests)
    if (found := pool_independence(known, analysis.log_odds, LOGIT)) is None:
        return []
    concern = "Positives share pools more often than the model allows"
    meaning = (
        "Pool-mates may be alike in ways that the covariates miss, or a positive may contaminate "
        "its neighbours. Pools then find fewer positives than assumed, so estimates may be too low."
    )
    if POOLS in (spreads := analysis.model.random_effects_).index:
        concern = "Positives share pools more often than the covariates explain"
        meaning = (
            "The model allows for that with an effect for each pool, whose SD is "
            f"{fixed(spreads['sd'][POOLS], 2)}."
        )
    sentence = (
        f"This compares the positives found together in {counted(found.pools, 'pool')} with what "
        "independent infections would give."
    )
    block = Block([sentence], "Are pool-mates infected independently?")
    unfound = "that pool-mates are alike"
    return [CheckOutcome.of(subject, found.p_value, concern, unfound, block, meaning)]


# Each gives no outcome where it does not apply.
_CHECKS: dict[str, Callable[[Analysis, str], list[CheckOutcome]]] = {
    "calibration by risk": _by_risk,
    "calibration by pool size": _by_size,
    "the sensitivity of pools": _pool_sensitivity,
    "agreement of retests": _retests,
    "independence within pools": _independence,
}
