"""What the report of each kind of model holds. No other part of a report asks a model's kind."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from poolboost.report import regression_sections
from poolboost.report.analysis import Analysis
from poolboost.report.check_sections import CHECKS, checks
from poolboost.report.effect_sections import EFFECTS, effects
from poolboost.report.frame import Block, Section, TextTable, note
from poolboost.report.pair_section import PAIRS, pairs
from poolboost.report.performance_sections import COMPARISON, IMPORTANCE, comparison, importance
from poolboost.report.site_sections import site_heading, sites
from poolboost.report.wording import fixed

Step: TypeAlias = tuple[bool, str, Callable[[Analysis], Section]]
"""Whether a section is wanted, its heading in case it cannot be built, and what builds it."""
_ACCURACY, _TUNING = "The assay's accuracy", "How was the model tuned?"


@dataclass(frozen=True)
class Outline:
    """``opening`` sections lead the page, and ``procedure`` ends "Risk was modelled by ..."."""

    name: str
    procedure: str
    opening: list[Step]
    steps: list[Step]
    needs_file: bool = False
    """Whether a model that may not be saved may have no report either."""


def outline(analysis: Analysis) -> Outline:
    return _OUTLINES.get(analysis.model.file_kind, _any_model)(analysis, analysis.model)


def _explanations(
    analysis: Analysis, *, ratios: bool = True, interacts: bool = True, linear: bool = False
) -> list[Step]:
    count = len(analysis.covariates)
    refits = count > 0 and not analysis.quick
    return [
        (refits, IMPORTANCE, importance),
        (count > 0, EFFECTS, partial(effects, with_ratios=ratios)),
        (count > 1 and interacts, PAIRS, pairs),
        (True, site_heading(analysis), sites),
        (refits, COMPARISON, partial(comparison, with_linear=not linear)),
        (len(analysis.model.accuracy_) > 0, _ACCURACY, _accuracy),
        (True, CHECKS, checks),
    ]


def _any_model(analysis: Analysis, model: Any) -> Outline:
    return Outline(type(model).__name__, f"{type(model).__name__}.", [], _explanations(analysis))


def _boosting(analysis: Analysis, model: Any) -> Outline:
    tuned = ", tuned by cross-validation" * (model.cv_results_ is not None)
    procedure = f"gradient boosting of the log-odds on the likelihood of the tests{tuned}."
    steps = [*_explanations(analysis), (True, _TUNING, _tuning)]
    return Outline("Gradient boosting", procedure, [], steps)


def _additive(analysis: Analysis, model: Any) -> Outline:
    procedure = "a penalised additive model of the log-odds, fitted to the likelihood of the tests."
    return Outline("Additive model", procedure, [], _explanations(analysis))


def _regression(analysis: Analysis, model: Any) -> Outline:
    linear = model.formula is None
    return Outline(
        f"Regression ({model.link_.name} link)",
        regression_sections.procedure(analysis, model),
        [(True, "Effects", partial(regression_sections.ratios, model=model))],
        [
            (True, "Coefficients", partial(regression_sections.coefficients, model=model)),
            *_explanations(analysis, ratios=False, interacts=not linear, linear=linear),
        ],
        needs_file=True,
    )


def _accuracy(analysis: Analysis) -> Section:
    rows = [
        [str(name), *(fixed(value, 3) for value in values)]
        for name, *values in analysis.model.accuracy_[["estimate", "lower", "upper"]].itertuples()
    ]
    table = TextTable(["", "Estimate", "Lower limit", "Upper limit"], rows)
    return Section(_ACCURACY, [Block(["These were fitted with the model."], table=table)])


def _tuning(analysis: Analysis) -> Section:
    model: Any = analysis.model
    if not (sentences := model.tuning_summary()):
        return note(_TUNING, "The model's settings were fixed, not tuned by cross-validation.")
    return Section(_TUNING, [Block(sentences, svg=analysis.drawn(model.cv_results_))])


_OUTLINES: dict[str, Callable[[Analysis, Any], Outline]] = {
    "boost": _boosting,
    "gam": _additive,
    "glm": _regression,
}
