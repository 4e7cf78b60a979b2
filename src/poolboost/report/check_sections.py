"""The section that checks the results against the model and the stated accuracy."""

from collections.abc import Iterator

import pandas as pd
from scipy import special

from poolboost.errors import PoolboostError
from poolboost.inspection.diagnostics import UNCONFIRMED, calibration, retest_agreement
from poolboost.report.analysis import Analysis
from poolboost.report.content import Block, Section
from poolboost.report.plots import drawn, size_labels
from poolboost.report.wording import fixed, p_value, percent
from poolboost.text import counted

# A page runs several checks, and one false alarm in twenty for each would be too many.
_ALARM = 0.01

Check = tuple[Block, str]
"""What to show, and a caution if the check failed."""


def checks(analysis: Analysis) -> Section:
    done = [*_calibration_checks(analysis), _retests(analysis)]
    cautions = [caution for _, caution in done if caution]
    any_run = not analysis.quick and any(block.svg for block, _ in done)
    passed = "Checks of the model against the observed results raised no concern."
    return Section(
        "",
        [block for block, _ in done],
        "Pools are compared with predictions from models that never saw them. Only first-stage "
        "tests count, with a specimen tested alone as a pool of one. A check raises a concern at "
        f"p < {_ALARM}.",
        [passed] if any_run and not cautions else [],
        cautions,
    )


def _calibration_checks(analysis: Analysis) -> Iterator[Check]:
    heading = "Positive pools, observed and expected"
    if analysis.quick:
        yield Block(["A quick report leaves this out."], heading), ""
        return
    data = analysis.model, analysis.X, analysis.tests
    try:
        held_out = analysis.held_out
    except PoolboostError as error:
        yield Block([f"This could not be checked. {error}"], heading), ""
        return
    yield _by_risk(calibration(*data, by="risk", held_out=held_out))
    yield _by_size(calibration(*data, by="size", held_out=held_out))


def _trend_p(frame: pd.DataFrame) -> float:
    return float(2 * special.ndtr(-abs(frame.attrs["trend_z"])))


def _worst_bin(frame: pd.DataFrame) -> int | None:
    """The bin furthest from expectation, if that is beyond chance for so many bins."""
    worst = int(frame["p_value"].argmin())
    return worst if frame["p_value"].iloc[worst] * len(frame) < _ALARM else None


def _counts(frame: pd.DataFrame, row: int) -> str:
    observed, expected = frame["observed"].iloc[row], frame["expected"].iloc[row]
    return f"{observed:,} positive against {fixed(expected, int(expected < 10))} expected"


def _by_risk(frame: pd.DataFrame) -> Check:
    total = frame.sum()
    sentences = [
        f"Of {counted(total['pools'], 'pool')}, {total['observed']:,.0f} tested positive; the "
        f"model expected {total['expected']:,.0f}."
    ]
    caution = ""
    if _trend_p(frame) < _ALARM:
        how = "understates" if frame.attrs["trend_z"] > 0 else "overstates"
        caution = f"The model {how} the difference between high-risk and low-risk pools."
        sentences.append(f"{caution.rstrip('.')} (trend {_stated(_trend_p(frame))}).")
    elif (worst := _worst_bin(frame)) is not None:
        caution = (
            f"Pools with a predicted risk near {percent(frame['risk'].iloc[worst])} had "
            f"{_counts(frame, worst)}, a larger gap than chance explains."
        )
        sentences.append(caution)
    else:
        sentences.append("From low to high predicted risk, the gaps are within chance.")
    return Block(sentences, "Do the predicted risks come true?", drawn(frame)), caution


def _by_size(frame: pd.DataFrame) -> Check:
    heading = "Does pool size matter?"
    sizes = size_labels(frame)
    if len(frame) == 1:
        how = "All" if sizes[0].replace(",", "").isdecimal() else "Nearly all"
        reason = f"{how} first-stage pools are of one size" if frame["pools"][0] >= 20 else ""
        return Block(
            [f"{reason or 'There are too few pools'}, so this cannot be checked."], heading
        ), ""
    ends = (
        f"Pools of {sizes[0]} had {_counts(frame, 0)}, and pools of {sizes[-1]} had "
        f"{_counts(frame, -1)}."
    )
    caution, meaning = "", ""
    if (p := _trend_p(frame)) < _ALARM and frame.attrs["trend_z"] < 0:
        caution = (
            "Large pools test positive less often than expected, and small pools more often. "
            "Dilution is one possible cause; it would make the estimates too low."
        )
        meaning = (
            "The assay may miss positives diluted in a large pool. Or large pools may come from "
            "times and places of lower risk, in a way the covariates miss."
        )
    elif p < _ALARM:
        caution = "Large pools test positive more often than expected, and small pools less often."
        meaning = (
            "This is the opposite of dilution. Large pools may come from times and places of "
            "higher risk, or the assay may be less specific in them."
        )
    elif (worst := _worst_bin(frame)) is not None:
        caution = f"Pools of {sizes[worst]} had {_counts(frame, worst)}, beyond chance."
        meaning = "They may differ in assay accuracy, or in who was pooled that way."
    if caution:
        trend = f" (trend {_stated(p)})" * (p < _ALARM)
        sentences = [f"{caution.partition('. ')[0].rstrip('.')}{trend}.", ends, meaning]
    else:
        sentences = [
            f"There is no clear sign of dilution in large pools (trend {_stated(p)}).",
            ends,
        ]
    return Block(sentences, heading, drawn(frame)), caution


def _retests(analysis: Analysis) -> Check:
    heading = "Do the retests fit the assay's accuracy?"
    frame = retest_agreement(analysis.model, analysis.X, analysis.tests)
    if frame.empty:
        sentence = "Nothing was retested, so the results cannot check sensitivity or specificity."
        return Block([sentence], heading), ""
    sentences = []
    for row in frame.to_dict("records"):
        before, after = "positive", "only negative results"
        if row["disagreement"] != UNCONFIRMED:
            before, after = "negative", "a positive result"
        sentences.append(
            f"Of {counted(row['retested'], f'{before} subgroup')} retested at stage "
            f"{row['stage']}, {row['observed']:,} gave {after}; chance allows {row['lower']:,} to "
            f"{row['upper']:,}."
        )
    caution = ""
    if (worst := _worst_bin(frame)) is None:
        sentences.insert(0, "Retests disagree with earlier tests about as often as expected.")
    else:
        more = frame["observed"].iloc[worst] > frame["expected"].iloc[worst]
        caution = (
            f"Retests disagree with earlier tests {'more' if more else 'less'} often than the "
            f"assay's accuracy implies. The sensitivity or specificity used may be too "
            f"{'high' if more else 'low'}."
        )
        sentences.insert(0, caution)
    if not analysis.tests.accuracy_known:
        sentences.append("The accuracy was estimated from these results, so this check is weak.")
    return Block(sentences, heading, drawn(frame)), caution


def _stated(p: float) -> str:
    text = p_value(p)
    return (f"p {text}" if text.startswith("<") else f"p = {text}").replace(" ", "\xa0")
