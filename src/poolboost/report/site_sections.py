"""The section on how traps, clinics or other sites differ."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from poolboost.data.disclosure.reports import SHOWN_ROWS, shown
from poolboost.data.levels import BLANK_LABEL
from poolboost.inference.objective import moderated
from poolboost.inference.sites.fit import fit_sites
from poolboost.inference.sites.groupings import grouping_by
from poolboost.inspection.fitted import held_at
from poolboost.inspection.held_out import FALSE_CLAIMS
from poolboost.likelihood.links import LOGIT
from poolboost.report.analysis import Analysis
from poolboost.report.effect_wording import extremes
from poolboost.report.frame import Block, Section, table_of
from poolboost.report.plot_process import Svg
from poolboost.report.wording import number, p_value, stated_p
from poolboost.text import listed, site_noun, span


def site_heading(analysis: Analysis) -> str:
    return f"How do the {analysis.unit}s differ?"


@dataclass(frozen=True)
class _SiteLevel:
    """One level of sites: its row of ``random_effects_``, and its table of ``site_effects_``."""

    name: str
    effect: Mapping[Any, Any]
    table: pd.DataFrame
    remarks: Sequence[str] = ()


def sites(analysis: Analysis) -> Section:
    """For a model's random effects, and for covariates that name the clusters."""
    levels = [*_fitted_sites(analysis), *_named_clusters(analysis)]
    blocks = [_one_level(analysis, level) for level in levels]
    findings = [
        " ".join(block.sentences[:2])
        for level, block in zip(levels, blocks, strict=True)
        if level.effect["p_value"] * len(levels) < FALSE_CLAIMS / (analysis.X.shape[1] + 1)
    ]
    return Section(
        site_heading(analysis),
        blocks,
        "Each risk is the mean for that site's own specimens, shrunk towards the others where it "
        "has few results. The SD is that of a normal effect for each site, and the ICC is "
        "the correlation between two specimens from one site. Sites with fewer than "
        f"{SHOWN_ROWS} specimens are not named.",
        findings,
        procedure=f"Differences by {listed([level.name for level in levels], 5)} were estimated as "
        "normal random intercepts, with profile-likelihood intervals for their SD.",
    )


def _fitted_sites(analysis: Analysis) -> Iterator[_SiteLevel]:
    effects = analysis.model.random_effects_.to_dict("index")
    for name, table in analysis.model.site_effects_.items():
        if table.columns[0] != "specimens":  # Effects of pools have no columns that name them.
            yield _SiteLevel(name, effects[name], table)


def _named_clusters(analysis: Analysis) -> Iterator[_SiteLevel]:
    """A model that was tuned on held-out clusters shrinks their own effects away."""
    X, model = analysis.X, analysis.model
    for name in analysis.cluster_labels:
        level, typical = X, int(np.argmax(X[name].isin(X[name].mode()[:1])))
        others = analysis.proxies[name]
        for member in (name, *others):
            level = held_at(level, member, X[member].iloc[[typical]])
        labels = X[[name]].astype(object).fillna(BLANK_LABEL)
        fit = fit_sites(
            np.ones((len(X), 1)),
            model.with_fitted_accuracy(analysis.tests).with_clusters("none"),
            LOGIT,
            [grouping_by(labels, name, [name])],
            moderated(model.log_odds(level)),
        )
        remarks = [f"This includes any effect of {listed(others, 6)}."] if others else []
        yield _SiteLevel(name, vars(fit.components(0.95)[0]), fit.site_table(0, 0.95), remarks)


def _one_level(analysis: Analysis, level: _SiteLevel) -> Block:
    name, effect, table = level.name, level.effect, level.table
    rates, noun = analysis.rates, site_noun(name.split("/"))
    subject = f"values of {name}" if noun == "cluster" else f"{noun}s"
    p, beyond = effect["p_value"], ""
    if noun == "cluster" and set(name.split(":")) <= set(analysis.model.clusters_found_):
        # These covariates only mark the clusters, and must not seem to be the cause.
        subject, beyond = "clusters", ", beyond what the covariates explain"
    sentences = [f"These data do not show that risk differs between {subject}, nor rule it out."]
    if p < FALSE_CLAIMS:
        weak = "There is weak evidence that risk" if p > FALSE_CLAIMS / 5 else "Risk"
        sentences = [f"{weak} differs between {subject}{beyond} ({stated_p(p)})."]
    table, cut = extremes(table[shown(table["specimens"])], subject)
    svg: Svg = ""
    if len(table) > 1:
        low, high = table["risk"].iloc[[-1, 0]]
        sentences += [f"Their estimated risks run from {rates.bare(low)} to {rates(high)}.", *cut]
        keys = table.iloc[:, : list(table.columns).index("specimens")]
        labels = [", ".join(map(str, key)) for key in keys.itertuples(index=False)]
        risks = table[["risk", "lower", "upper"]].assign(covariate=name, value=labels)
        svg = analysis.drawn(risks)
    columns = {
        "Sites": [f"{effect['sites']:,}"],
        "SD": [number(effect["sd"])],
        "Interval": [span(effect["lower"], effect["upper"], number)],
        "p": [p_value(p)],
        "ICC": [number(effect["icc"], 2)],
    }
    summary = table_of([name], columns)
    return Block([*sentences, *level.remarks], svg=svg, table=summary)
