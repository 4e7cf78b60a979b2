"""The weekly surveillance report: a page, a workbook, and its figures as images."""

import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from poolboost.files import FilePath, write_atomically
from poolboost.report import style, weekly_plots
from poolboost.report.frame import Block, Section, TextTable, Tile, note, render_page
from poolboost.report.spreadsheets import workbook
from poolboost.report.weekly_findings import findings
from poolboost.report.weekly_view import (
    WeeklyView,
    chance_of,
    days_of,
    figure_of,
    range_of,
    with_range,
)
from poolboost.surveillance.monitoring import Surveillance
from poolboost.surveillance.smoother import RECENT_WEEKS
from poolboost.text import as_text, counted, listed

PAGE, WORKBOOK = "report.html", "report.xlsx"
FIGURES: dict[str, Callable[[WeeklyView], Figure]] = {
    "season.png": weekly_plots.season_plot,
    "vector-index.png": weekly_plots.vector_index_plot,
    "map.png": weekly_plots.site_map,
    "forecasts.png": weekly_plots.track_record_plot,
}
WEEKLY_FILES = (PAGE, WORKBOOK, *FIGURES)
NO_VECTOR_INDEX = (
    "There is no vector index, because no table of collections was given. Empty traps and untested "
    "specimens are in no pool, so the pools alone cannot show how many were caught."
)
_LISTED_SITES = 10
_LISTED_ROWS = 30


def save_weekly_report(result: Surveillance, folder: FilePath, *, title: str = "") -> None:
    """Write the page, the workbook and the figures of a `monitor` result into a folder."""
    place, files = Path(folder).expanduser(), weekly_files(result, title=title)
    stale = [place / name for name in WEEKLY_FILES if name not in files]
    write_atomically({place / name: content for name, content in files.items()}, remove=stale)


def weekly_tables(result: Surveillance) -> dict[str, pd.DataFrame]:
    forecasts = [result.forecast]
    if by := result.programme_columns.by:
        forecasts.append(result.overall_forecast.assign(**dict.fromkeys(by, result.total_label)))
    tables = {
        "Weeks": result.weeks,
        "Sites": result.sites,
        "Forecast": pd.concat(forecasts, ignore_index=True),
        "Comparisons": result.comparisons,
        "Past forecasts": result.track_record,
    }
    return {name: table.assign(per=result.per) for name, table in tables.items() if len(table)}


def weekly_files(
    result: Surveillance,
    *,
    title: str = "",
    facts: Sequence[tuple[str, str]] = (),
    command: str = "",
) -> dict[str, str | bytes]:
    """The contents of each file, by name. A figure with nothing to show is left out."""
    view = WeeklyView(result)
    wanted = [True, result.has_vector_index, len(view.mapped_sites), len(result.track_record)]
    figures = {
        name: draw(view) for (name, draw), w in zip(FIGURES.items(), wanted, strict=True) if w
    }
    images = {name: style.image(figure) for name, figure in figures.items()}
    for figure in figures.values():
        figure.set_layout_engine("none")  # The images have settled it.
    season, index, site_map, record = (
        style.svg_text(figures[name]) if name in figures else "" for name in FIGURES
    )
    sections = [
        _season(view, season),
        *_vector_index(view, index),
        *_sites(view, site_map),
        *_this_week(view),
        _forecast(view, record),
        Section("Data and methods", [Block(_methods(view), facts=facts, command=command)]),
    ]
    page = render_page(
        title or days_of(result.week_number),
        sections,
        kind="Weekly surveillance report",
        description=f"MMWR week {result.week}" + f", {days_of(result.week_number)}" * bool(title),
        tiles=list(_tiles(view)),
        findings=findings(view),
    )
    return {PAGE: page, WORKBOOK: workbook(weekly_tables(result)), **images}


def _tiles(view: WeeklyView) -> Iterator[Tile]:
    def tile(label: str, row: "pd.Series", name: str) -> Tile:
        return Tile(label, figure_of(row[name]), f"{view.level}: {range_of(row, name)}")

    if (row := view.headline) is not None:
        detail = f"of {counted(row['pools'], 'pool')} this week"
        yield Tile("Positive pools", f"{int(row['positive_pools']):,}", detail)
        if view.unbounded:
            yield Tile(f"Rate {view.unit}", figure_of(row["lower"]), "or more")
            return
        yield tile(f"Rate {view.unit}", row, "smoothed")
        if pd.notna(row["vector_index"]):
            yield tile("Vector index", row, "vector_index")
    yield tile(f"Next week, {view.unit}", view.result.overall_forecast.iloc[0], "estimate")


def _season(view: WeeklyView, svg: str) -> Section:
    sentences = [
        "The line is the smoothed rate, which borrows from neighbouring weeks and earlier seasons. "
        "The dots are each week's tests alone. A week without tests is a gap."
    ]
    if not len(view.result.comparisons):
        sentences.append("No earlier season was tested in these weeks, so there is no comparison.")
    return Section("The season", [Block(sentences, svg=svg, wide=True)])


def _vector_index(view: WeeklyView, svg: str) -> Iterator[Section]:
    if svg:
        sentences = [
            "The vector index is the number of infected specimens in one trap-night's catch: for "
            "each species, the catch per trap-night times the infection rate."
        ]
        row = view.headline
        if row is not None and pd.isna(row["trap_nights"]):
            sentences.append("The collections have no trap-night in this week, so it has no index.")
        elif row is not None and row["untested_abundance"] > 0:
            sentences.append(
                f"This week's leaves out {figure_of(row['untested_abundance'])} specimens per "
                "trap-night, of species that were caught but not tested."
            )
        yield Section("Vector index", [Block(sentences, svg=svg, wide=True)])
    elif view.result.of_tubes:
        yield note("Vector index", NO_VECTOR_INDEX)


def _sites(view: WeeklyView, svg: str) -> Iterator[Section]:
    sites, noun = view.result.sites, view.site_noun
    if not len(sites):
        return
    top = sites.head(_LISTED_SITES)
    heading, counts = "Specimens", "{specimens:,}"
    if view.result.of_tubes:
        heading, counts = "Positive pools", "{positive_pools:,} of {pools:,}"
    rows = [
        [name, counts.format_map(row), with_range(row, "estimate")]
        for name, (_, row) in zip(view.site_names(top), top.iterrows(), strict=True)
    ]
    table = TextTable([noun.capitalize(), heading, f"Rate ({view.level} interval)"], rows)
    method = (
        f"Rates {view.full_unit} over the last {RECENT_WEEKS} weeks, for "
        f"{counted(len(sites), noun)}; the workbook has them all. A {noun} with few specimens is "
        "drawn towards its own past and the others, so one lucky pool does not top the list."
    )
    if svg:
        method += " Larger dots had more specimens."
        if missing := len(sites) - len(view.mapped_sites):
            method += f" The map leaves out {counted(missing, noun)} without a position."
    block = Block(svg=svg, readings=table) if svg else Block(table=table)
    yield Section(f"{noun.capitalize()}s with the highest rates", [block], method)


def _this_week(view: WeeklyView) -> Iterator[Section]:
    columns, blocks = view.columns, []
    if len(view.areas):
        blocks.append(_breakdown(view, view.areas, list(columns.by)))
    if columns.species and len(view.this_week):
        rows = view.only_totals(view.this_week, *columns.by)
        rows = rows.drop(view.only_totals(rows, columns.species).index)
        blocks.append(_breakdown(view, rows, [columns.species]))
    if blocks:
        method = f"Rates are {view.full_unit}, with {view.level} intervals."
        yield Section("This week in detail", blocks, method)


def _breakdown(view: WeeklyView, rows: pd.DataFrame, names: list[str]) -> Block:
    result = view.result
    header = [", ".join(names), "Positive pools", "Specimens", "Rate as tested", "Smoothed rate"]
    header += ["Vector index"] * result.has_vector_index
    header += ["Above threshold"] * (result.threshold is not None)
    lines = []
    for _, row in rows.head(_LISTED_ROWS).iterrows():
        counts = ["withheld", ""]
        if pd.notna(row["pools"]):
            counts = [f"{row['positive_pools']:,} of {row['pools']:,}", f"{row['specimens']:,}"]
        cells = [", ".join(map(as_text, row[names])), *counts]
        cells += [with_range(row, name) for name in ("estimate", "smoothed", "vector_index")]
        lines.append(
            [*cells, chance_of(row.get("chance_above_threshold", math.nan))][: len(header)]
        )
    more = [f"The workbook has all {len(rows):,}."] * (len(rows) > _LISTED_ROWS)
    return Block(more, table=TextTable(header, lines))


def _forecast(view: WeeklyView, svg: str) -> Section:
    result, record = view.result, view.result.track_record
    sentences = ["There are too few earlier weeks to show how well such forecasts do."]
    if len(record):
        held = record["positive_pools"].between(record["fewest"], record["most"]).sum()
        miss = (record["positive_pools"] - record["expected"]).abs().mean()
        weeks = counted(len(record), "earlier week")
        sentences = [
            f"For {weeks}, a forecast was made from the weeks before. "
            f"Its {view.level} range held the number of positive pools in {held} of them, "
            f"and it was off by {figure_of(miss)} pools on average."
        ]
    table = None
    if view.columns.by:
        rows = result.forecast.sort_values("estimate", ascending=False).head(_LISTED_SITES)
        figures = (with_range(row, "estimate") for _, row in rows.iterrows())
        header = [", ".join(view.columns.by), f"Forecast ({view.level} interval)"]
        table = TextTable(header, list(zip(view.area_names(rows), figures, strict=True)))
    heading = f"Next week, {days_of(result.week_number + 1)}"
    return Section(heading, [Block(sentences, svg=svg, readings=table)])


def _methods(view: WeeklyView) -> list[str]:
    result, columns = view.result, view.columns
    effects = ["area"] * bool(columns.by) + ["species"] * bool(columns.species)
    effects += [view.site_noun] * bool(columns.site or columns.coordinates)
    # A week without positives has an interval of its own kind.
    method = view.totals["method"][view.totals["positive_pools"].fillna(0) > 0].mode()
    sentences = [
        "Weeks are the CDC's MMWR weeks, Sunday to Saturday. Nothing later than this week was "
        "used. Every rate is a mean over the specimens tested, estimated from the likelihood of "
        f"the pooled tests{f' ({method.iloc[0]})' if len(method) else ''}.",
        "Smoothed rates, ratios and forecasts come from one model of the log rate: a seasonal "
        "curve, departures from it that last from a week to a year"
        + (f", and effects of {listed(effects)}" if effects else "")
        + ". Their sizes are estimated from these data, by Laplace's approximation. The usual year "
        "is the mean of all earlier seasons, over the weeks tested in both.",
    ]
    if result.has_vector_index:
        sentences.append(
            "The vector index uses each week's tests alone, or the smoothed rate where every pool "
            "of a species is positive and the tests give no estimate. Its interval allows for the "
            "uncertainty of the rates and for the spread of the catch among traps."
        )
    if not result.exact:
        sentences.append("Some pools overlap so much that the likelihood is approximate.")
    return sentences
