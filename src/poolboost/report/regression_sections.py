"""The sections for a model that has coefficients."""

from __future__ import annotations

import re
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

from poolboost.data.covariates import INTERCEPT
from poolboost.data.disclosure.reports import SHOWN_ROWS, quoted_formula, shown
from poolboost.report.analysis import Analysis
from poolboost.report.frame import Block, Section, table_of
from poolboost.report.wording import digits_for_interval, fixed, number, p_value, spans, value_text
from poolboost.text import counted, percentage, span, with_interval

if TYPE_CHECKING:  # Other models' reports need not load it.
    from poolboost.models.regression.estimator import PoolGLM

COEFFICIENTS = "Coefficients"
_SCALES = {"logit": "log-odds", "probit": "probit", "cloglog": "complementary log-log"}
_PER = {"number": " (per unit)", "date": " (per day)"}
_LEVEL = re.compile(
    r"(?P<factor>C\((?P<inner>[^,()]*(?:\([^()]*\))?).*?\)|[^:\[]*)\[T\.(?P<level>.*)\]"
)
# The level that ends a factor's name, as in ``site[T.St John's]``, where a quote is only a letter.
_OWN_LEVEL = re.compile(r"(?<=[\w)`])(\[.*?\])(?=$|:)")
_MOST_PLOTTED, _MOST_FINDINGS = 24, 4


def ratios(analysis: Analysis) -> Section:
    """Each term's odds or rate ratio, where its coefficient means something by itself."""
    model = cast("PoolGLM", analysis.model)
    ratio = model.ratio_name_
    name = (ratio or "coefficient").replace("_", " ")
    heading, frame = f"{name.capitalize()}s", _shown_terms(model, analysis)
    frame = frame[frame.index.isin(model.effect_terms_)]
    if frame.empty:
        return Section(heading, [])
    described = [_describe(term, model, analysis) for term in frame.index]
    frame = frame.set_axis([label for _, label in described])
    columns = (
        [ratio, f"{ratio}_lower", f"{ratio}_upper"] if ratio else ["estimate", "lower", "upper"]
    )
    interval = f"{percentage(model.level)} interval"
    estimates, limits, texts = [], [], []
    for label, estimate, lower, upper in frame[columns].itertuples():
        write = partial(number, digits=digits_for_interval(lower, upper))
        estimates.append(write(estimate))
        limits.append(span(lower, upper, write))
        stated = with_interval(estimate, lower, upper, write, label=interval)
        texts.append(f"The {name} for {label} is {stated}")
    interactions = [
        term for term in model.coefficients_.index if ":" in re.sub(r"\[.*?\]|`.*?`", "", term)
    ]
    alone = [not any(covariate in term for term in interactions) for covariate, _ in described]
    stated_in_full = np.isfinite(frame["estimate"]) & frame[columns].notna().all(axis="columns")
    quotable = stated_in_full.to_numpy() & alone
    findings = _findings(frame.assign(text=texts)[quotable], name, model.level)
    sentences = [
        f"Each {name} holds the other terms fixed. One above {1 if ratio else 0} means a higher "
        "risk at the first level named, or at higher values of a number."
    ]
    if interactions:
        sentences.append(
            "A term that is also in an interaction applies where the other covariate is 0 or at "
            "its reference level."
        )
    if len(frame) > _MOST_PLOTTED:
        sentences.append(f"The plot has the first {_MOST_PLOTTED} of {len(frame):,} terms.")
    cells = {name.capitalize(): estimates, interval: limits, "p": map(p_value, frame["p_value"])}
    table = table_of(frame.index, cells)
    block = Block(sentences, svg=analysis.drawn(frame.head(_MOST_PLOTTED)), table=table)
    return Section(heading, [block], findings=findings)


def _findings(terms: pd.DataFrame, name: str, level: float) -> list[str]:
    """Every term if there are few. Otherwise the clearest, and a count of the rest."""
    if len(terms) <= _MOST_FINDINGS:
        return [f"{text}." for text in terms["text"]]
    clear = terms[(terms["lower"] > 0) | (terms["upper"] < 0)].sort_values("p_value")
    # The best of many may be chance, so those that fail Bonferroni's test say so.
    doubt = f", which among {len(terms):,} {name}s may be chance"
    findings = [
        f"{text}{doubt}." if p * len(terms) > 1 - level else f"{text}."
        for text, p in clear[["text", "p_value"]].head(_MOST_FINDINGS).to_numpy()
    ]
    if len(clear) > len(findings):
        more = counted(len(clear) - len(findings), f"more {name}")
        return [*findings, f"The table has {more} with p under {1 - level:.2g}."]
    if others := len(terms) - len(findings):
        noun = "other term" if findings else "term"
        findings.append(f"There is no clear effect for {counted(others, noun)}.")
    return findings


def _describe(term: str, model: PoolGLM, analysis: Analysis) -> tuple[str, str]:
    """The covariate, and ``site: south vs north`` for ``site[T.south]``."""
    if found := _LEVEL.fullmatch(term):
        name = (found["inner"] or found["factor"]).strip("` ")
        if name in model.reference_levels_ and "]:" not in found["level"]:
            base = model.reference_levels_[name]
            column = analysis.X[name]
            named = column.dtype != "category" or str(base) in map(str, analysis.common_values)
            return name, f"{name}: {found['level']} vs {value_text(base) if named else 'reference'}"
    name = term.strip("`")
    if name not in model.covariate_kinds_:
        return name, _quoted_term(term, analysis)
    return name, name + _PER.get(model.covariate_kinds_[name], "")


def _quoted_term(term: str, analysis: Analysis) -> str:
    """Without any rare level that its formula names, as in ``I(age * (name != 'Smith'))``."""
    pieces = _OWN_LEVEL.split(term)
    pieces[::2] = [quoted_formula(piece, analysis.common_values) for piece in pieces[::2]]
    return "".join(pieces)


def _shown_terms(model: PoolGLM, analysis: Analysis) -> pd.DataFrame:
    """The term of a level with few rows would name that level and give away their results."""
    frame = model.summary_frame()
    present = np.count_nonzero(model.design_matrix(analysis.X), axis=0)
    return frame[shown(present) | (frame.index == INTERCEPT)]


def coefficients(analysis: Analysis) -> Section:
    model = cast("PoolGLM", analysis.model)
    frame, link = _shown_terms(model, analysis), model.link_.name
    terms = [_quoted_term(term, analysis) for term in frame.index]
    columns = {
        "Estimate": map(number, frame["estimate"]),
        "Std. error": map(number, frame["std_error"]),
        f"{percentage(model.level)} interval": spans(frame),
        "p": map(p_value, frame["p_value"]),
    }
    sentences = []
    if model.formula is not None:
        sentences.append(f"The formula is {quoted_formula(model.formula, analysis.common_values)}.")
    sentences.append(
        f"Each estimate is a change in the {_SCALES[link]} of one specimen's risk, with the "
        f"other terms held fixed. The log-likelihood is {fixed(model.log_likelihood_, 2)}, and "
        f"the AIC {fixed(model.aic_, 2)}."
    )
    if any("[T." in term for term in frame.index):
        sentences.append("A term marked [T.level] compares that level with the reference level.")
    if model.ridge:
        sentences.append(f"A ridge penalty of {model.ridge:g} shrinks the slopes towards zero.")
    if hidden := len(model.coefficients_) - len(frame):
        sentences.append(
            f"Not listed, as resting on under {SHOWN_ROWS} rows: {counted(hidden, 'term')}."
        )
    cautions = []
    if model.separated_:
        cautions.append(
            f"There is no finite estimate for {counted(len(model.separated_), 'term')}, as happens "
            "when a level has no positives. Use the finite end of the interval."
        )
    elif not model.converged_:
        cautions.append("The fit did not reach a single maximum, so its estimates are unreliable.")
    block = Block(sentences + cautions, table=table_of(terms, columns))
    return Section(COEFFICIENTS, [block], cautions=cautions)
