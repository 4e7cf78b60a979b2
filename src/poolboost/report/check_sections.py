"""The section that checks the results against the model and the stated accuracy."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from poolboost.errors import PoolboostError
from poolboost.inference.pool_independence import pool_independence
from poolboost.inference.sites.groupings import POOLS
from poolboost.inspection.diagnostics import calibration, retest_agreement
from poolboost.inspection.labels import CONSTANT, UNCONFIRMED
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
# A calibration is tested twice. Its trend gets this share of the false alarms, its bins the rest.
_TREND_SHARE = 0.8


@dataclass(frozen=True)
class Check:
    """If ``p`` is small, ``concern`` says what is wrong and ``meaning`` what may be the cause.

    Otherwise the data do not show what is in ``not_shown``.
    """

    p: float
    concern: str
    not_shown: str
    block: Block
    meaning: str = ""

    @property
    def verdict(self) -> str:
        p, concern = stated_p(self.p), self.concern
        if self.p < _ALARM:
            return f"{concern} ({p})."
        if self.p < _WEAK:
            return f"There is weak evidence that {concern[0].lower()}{concern[1:]} ({p})."
        return f"These data do not show {self.not_shown} ({p}), nor rule it out."


def checks(analysis: Analysis) -> Section:
    done, remarks = [], []
    tested_twice = analysis.tests.n_tests > analysis.tests.n_subgroups
    for subject, run in (_CALIBRATIONS | (_OF_RETESTS if tested_twice else {})).items():
        try:
            done += [(subject, check) for check in run(analysis)]
        except PoolboostError as error:
            remarks.append(f"The check of {subject} could not be run. {error}")
    if analysis.tests.first_stage.all():
        remarks.append("Nothing was retested, so the results cannot check the assay's accuracy.")
    if not done:
        return Section(CHECKS, [Block(remarks)] if remarks else [])
    blocks = []
    findings: list[str] = []
    cautions: list[str] = []
    for _, check in done:
        meaning = [check.meaning] if check.meaning and check.p < _WEAK else []
        sentences = [check.verdict, *check.block.sentences, *meaning]
        blocks.append(replace(check.block, sentences=sentences))
        if check.p < _WEAK:
            (cautions if check.p < _ALARM else findings).append(" ".join([check.verdict, *meaning]))
    if remarks:
        blocks.append(Block(remarks))
    subjects = listed(list(dict(done)), len(done))
    if not findings and not cautions:
        power = "a small one" if analysis.positive_pools >= FEW_POSITIVES else "even a large one"
        findings.append(f"Checks of {subjects} found no mismatch, but could have missed {power}.")
    method = f"A check raises a concern at p < {_ALARM}, and gives weak evidence at p < {_WEAK}."
    return Section(CHECKS, blocks, method, findings, cautions, procedure=f"We checked {subjects}.")


def _worst_row(frame: pd.DataFrame) -> tuple[int, float]:
    """The row furthest from expectation, and its p-value as one of so many."""
    worst = int(frame["p_value"].argmin())
    return worst, min(float(frame["p_value"].iloc[worst]) * len(frame), 1)


def misfit(frame: pd.DataFrame) -> tuple[float, int | None]:
    """One p-value for a calibration's trend and its bins, and any bin that is more to blame."""
    worst, of_bins = _worst_row(frame)
    if np.isnan(trend := frame.attrs["trend_z"]):
        return of_bins, worst
    of_trend = min(2 * float(special.ndtr(-abs(trend))) / _TREND_SHARE, 1)
    of_bins /= 1 - _TREND_SHARE
    blames_bin = of_bins < of_trend and of_trend >= _ALARM
    return min(of_trend, of_bins), worst if blames_bin else None


def _counts(frame: pd.DataFrame, row: int) -> str:
    observed, expected = frame["observed"].iloc[row], frame["expected"].iloc[row]
    return f"{observed:,} positive against {fixed(expected, int(expected < 10))} expected"


def _by_risk(analysis: Analysis) -> Iterator[Check]:
    """Only for a model that beats a constant. The comparison warns against any other's ranking.

    A fold's noise is the opposite of that in the folds that predict it, so a model that has fitted
    little else would fail, and the more surely the less it claims.
    """
    if analysis.quick or not (analysis.covariates and analysis.comparison["ahead"][CONSTANT]):
        return
    frame = calibration(*analysis.data, by="risk", held_out=analysis.held_out)
    total, (p, worst) = frame.sum(), misfit(frame)
    how = "understates" if frame.attrs["trend_z"] > 0 else "overstates"
    concern = f"The model {how} the difference between high-risk and low-risk pools"
    if worst is not None:
        risk, counts = analysis.rates(frame["risk"].iloc[worst]), _counts(frame, worst)
        concern = f"The model is wrong at a predicted risk near {risk}, with {counts}"
    sentence = (
        f"Of {counted(total['pools'], 'first-stage test')}, {total['observed']:,.0f} were "
        f"positive; models that never saw them expected {total['expected']:,.0f}."
    )
    block = Block([sentence], "Are the predicted risks accurate?", analysis.drawn(frame))
    yield Check(p, concern, "a bias from low to high risk", block)


def _by_size(analysis: Analysis) -> Iterator[Check]:
    if analysis.quick:
        return
    frame = calibration(*analysis.data, by="size", held_out=analysis.held_out)
    if len(frame) == 1:
        return
    sizes, (p, worst) = size_labels(frame), misfit(frame)
    if worst is not None:
        concern = f"Pools of {sizes[worst]} do not fit the model, with {_counts(frame, worst)}"
        meaning = "They may differ in accuracy, as by dilution, or in who was pooled that way."
    elif frame.attrs["trend_z"] < 0:
        concern = "Large pools test positive less often than expected, and small pools more often"
        meaning = (
            "Dilution is one possible cause, and would make the estimates too low. So would "
            "alike pool-mates. Or large pools may come from times and places of lower risk."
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
    yield Check(p, concern, "a trend with pool size", block, meaning)


def _pool_sensitivity(analysis: Analysis) -> Iterator[Check]:
    known = analysis.model.with_fitted_accuracy(analysis.tests)
    found = pool_sensitivity(known, analysis.log_odds)
    for each in found:
        of = f" ({each.assay})" if each.assay in analysis.common_values else ""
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
        p = min(each.p_value * len(found), 1)
        yield Check(p, concern, "a loss of sensitivity in pools", block, meaning)


def _retests(analysis: Analysis) -> Iterator[Check]:
    if (frame := retest_agreement(*analysis.data)).empty:
        return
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
    worst, p = _worst_row(frame)
    more = frame["observed"].iloc[worst] > frame["expected"].iloc[worst]
    concern = (
        f"Retests disagree with earlier tests {'more' if more else 'less'} often than the assay's "
        "accuracy implies"
    )
    meaning = f"The sensitivity or specificity used may be too {'high' if more else 'low'}."
    block = Block(sentences, "Do the retests fit the assay's accuracy?", analysis.drawn(frame))
    yield Check(p, concern, "a mismatch", block, meaning)


def _independence(analysis: Analysis) -> Iterator[Check]:
    known = analysis.model.with_fitted_accuracy(analysis.tests)
    if (found := pool_independence(known, analysis.log_odds, LOGIT)) is None:
        return
    concern = "Positives share pools more often than the model allows"
    meaning = (
        "Pool-mates may be alike in ways that the covariates miss, or a positive may contaminate "
        "its neighbours. Pools then find fewer positives than assumed, so estimates may be too low."
    )
    if POOLS in (random_effects := analysis.model.random_effects_).index:
        concern = "Positives share pools more often than the covariates explain"
        meaning = (
            "The model allows for that with an effect for each pool, whose SD is "
            f"{fixed(random_effects['sd'][POOLS], 2)}."
        )
    sentence = (
        f"This compares the positives found together in {counted(found.pools, 'pool')} with what "
        "independent infections would give."
    )
    block = Block([sentence], "Are pool-mates infected independently?")
    yield Check(found.p_value, concern, "that pool-mates are alike", block, meaning)


# Each yields nothing where it does not apply.
_CALIBRATIONS = {"calibration by risk": _by_risk, "calibration by pool size": _by_size}
_OF_RETESTS = {
    "the sensitivity of pools": _pool_sensitivity,
    "agreement of retests": _retests,
    "independence within pools": _independence,
}
