"""The weekly surveillance report: a page, a workbook, and its figures as images."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from poolboost.files import FilePath, write_atomically
from poolboost.report import style, weekly_plots
from poolboost.report.frame import Block, Section, Tile, note, render_page, table_of
from poolboost.report.spreadsheets import workbook
from poolboost.report.weekly_findings import findings, untested_catch
from poolboost.report.weekly_wording import (
    chance_of,
    days_of,
    figure_of,
    full_unit,
    interval_label,
    limits_of,
    site_names,
    unit,
    with_limits,
)
from poolboost.surveillance.programme import TOTAL
from poolboost.surveillance.result import Surveillance
from poolboost.surveillance.smoother import RECENT_WEEKS
from poolboost.text import counted, listed, percentage, span

PAGE, WORKBOOK = "report.html", "report.xlsx"
FIGURES: dict[str, Callable[[Surveillance], Figure]] = {
    "season.png": weekly_plots.season_plot,
    "vector-index.png": weekly_plots.vector_index_plot,
    "map.png": weekly_plots.site_map,
    "forecasts.png": weekly_plots.past_forecasts_plot,
}
WEEKLY_FILES = (PAGE, WORKBOOK, *FIGURES)
_LISTED_SITES = 10
_LISTED_ROWS = 30


def save_weekly_report(result: Surveillance, folder: FilePath, *, title: str = "") -> None:
    """Write the page, the workbook and the figures of a `monitor` result into a folder."""
    place, files = Path(folder).expanduser(), weekly_files(result, title=title)
    stale = [place / name for name in WEEKLY_FILES if name not in files]
    write_atomically({place / name: content for name, content in files.items()}, remove=stale)


def why_no_vector_index(result: Surveillance) -> str:
    """Nothing where there is one, or where the specimens are plainly not from traps."""
    from_traps = result.columns.species or result.site_noun in ("trap", "site")
    if result.has_vector_index or not (result.rows_are_pools and from_traps):
        return ""
    return (
        "There is no vector index, because no table of collections was given. Empty traps and "
        "untested specimens are in no pool, so the pools alone cannot show how many were caught."
    )


def weekly_tables(result: Surveillance) -> dict[str, pd.DataFrame]:
    tables = {
        "Weeks": result.weeks,
        "Sites": result.sites,
        "Forecast": result.labelled(result.coded_forecast),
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
    mapped = weekly_plots.mapped_sites(result)
    wanted = [True, result.has_vector_index, len(mapped), len(result.past_forecasts)]
    figures = {
        name: draw(result) for (name, draw), w in zip(FIGURES.items(), wanted, strict=True) if w
    }
    images = {name: style.image(figure) for name, figure in figures.items()}
    for figure in figures.values():
        figure.set_layout_engine("none")  # The images have settled it.
    season, index, site_map, record = (
        style.svg_text(figures[name]) if name in figures else "" for name in FIGURES
    )
    sections = [
        _season(result, season),
        *_vector_index(result, index),
        *_sites(result, site_map),
        *_this_week(result),
        _forecast(result, record),
        Section("Data and methods", [Block(_methods(result), facts=facts, command=command)]),
    ]
    page = render_page(
        title or days_of(result.week_number),
        sections,
        kind="Weekly surveillance report",
        description=f"MMWR week {result.week}" + f", {days_of(result.week_number)}" * bool(title),
        tiles=list(_tiles(result)),
        findings=findings(result),
    )
    return {PAGE: page, WORKBOOK: workbook(weekly_tables(result)), **images}


def _tiles(result: Surveillance) -> Iterator[Tile]:
    def tile(label: str, row: "pd.Series", name: str) -> Tile:
        limits = span(*limits_of(row, name), figure_of)
        return Tile(label, figure_of(row[name]), f"{percentage(result.level)}: {limits}")

    if (row := result.headline) is not None:
        detail = f"of {counted(row['pools'], 'pool')} this week"
        yield Tile("Positive pools", f"{int(row['positive_pools']):,}", detail)
        if result.all_pools_positive:
            yield Tile(f"Rate {unit(result)}", figure_of(row["lower"]), "or more")
            return
        yield tile(f"Rate {unit(result)}", row, "smoothed")
        if pd.notna(row["vector_index"]):
            yield tile("Vector index", row, "vector_index")
    yield tile(f"Next week, {unit(result)}", result.overall_forecast.iloc[0], "estimate")


def _season(result: Surveillance, svg: str) -> Section:
    sentences = [
        "The line is the smoothed rate, which borrows from neighbouring weeks and earlier seasons. "
        "The dots are each week's tests alone. A week without tests is a gap."
    ]
    if not len(result.comparisons):
        sentences.append(
            "No earlier season was tested enough in the same weeks and places for a comparison."
        )
    return Section("The season", [Block(sentences, svg=svg, wide=True)])


def _vector_index(result: Surveillance, svg: str) -> Iterator[Section]:
    if svg:
        sentences = [
            "The vector index is the number of infected specimens in one trap-night's catch: for "
            "each species, the catch per trap-night times the infection rate."
        ]
        row = result.headline
        if row is not None and pd.isna(row["trap_nights"]):
            sentences.append("The collections have no trap-night in this week, so it has no index.")
        elif row is not None:
            sentences += untested_catch(result)
        if len(weighted := result.this_week[result.this_week["weighted_by_catch"].fillna(False)]):
            areas = weighted[weighted["area"] != TOTAL].drop_duplicates("area")
            places = ["all areas"] * (TOTAL in set(weighted["area"])) + result.names(areas, "area")
            where = f" for {listed(places, 5)}" if result.columns.by else ""
            sentences.append(
                f"The rate of the tested specimens would misstate this week's index{where}, so "
                f"each {result.site_noun}'s results are weighted by its catch."
            )
        yield Section("Vector index", [Block(sentences, svg=svg, wide=True)])
    elif reason := why_no_vector_index(result):
        yield note("Vector index", reason)


def _figures(rows: pd.DataFrame, name: str) -> list[str]:
    return [with_limits(row, name) for row in rows.to_dict("records")]


def _positive_pools(rows: pd.DataFrame) -> list[str]:
    counts = zip(rows["positive_pools"], rows["pools"], strict=True)
    return ["withheld" if pd.isna(of) else f"{positive:,} of {of:,}" for positive, of in counts]


def _specimens(rows: pd.DataFrame) -> list[str]:
    return ["" if pd.isna(count) else f"{count:,}" for count in rows["specimens"]]


def _sites(result: Surveillance, svg: str) -> Iterator[Section]:
    sites, noun = result.sites, result.site_noun
    if not len(sites):
        return
    top = sites.head(_LISTED_SITES)
    counts = {"Specimens": _specimens(top)}
    if result.rows_are_pools:
        counts = {"Positive pools": _positive_pools(top)}
    rates = {f"Rate ({interval_label(result)})": _figures(top, "estimate")}
    table = table_of(site_names(result, top), counts | rates, noun.capitalize())
    method = (
        f"Rates {full_unit(result)} over the last {RECENT_WEEKS} weeks, for "
        f"{counted(len(sites), noun)}; the workbook has them all. A {noun} with few specimens is "
        "drawn towards its own past and the others, so one lucky pool does not top the list."
    )
    if svg:
        method += " Larger dots had more specimens."
        if missing := len(sites) - len(weekly_plots.mapped_sites(result)):
            method += f" The map leaves out {counted(missing, noun)} without a position."
    block = Block(svg=svg, readings=table) if svg else Block(table=table)
    yield Section(f"{noun.capitalize()}s with the highest rates", [block], method)


def _this_week(result: Surveillance) -> Iterator[Section]:
    areas = result.this_week_by("area").sort_values("smoothed", ascending=False, kind="stable")
    tables = {"area": areas, "species": result.this_week_by("species")}
    if blocks := [_breakdown(result, rows, key) for key, rows in tables.items() if len(rows)]:
        method = f"Rates are {full_unit(result)}, with {interval_label(result)}s."
        yield Section("This week in detail", blocks, method)


def _breakdown(result: Surveillance, rows: pd.DataFrame, key: str) -> Block:
    more = [f"The workbook has all {len(rows):,}."] * (len(rows) > _LISTED_ROWS)
    rows = rows.head(_LISTED_ROWS)
    columns = {
        "Positive pools": _positive_pools(rows),
        "Specimens": _specimens(rows),
        "Observed rate": _figures(rows, "estimate"),
        "Smoothed rate": _figures(rows, "smoothed"),
        "Vector index": _figures(rows, "vector_index"),
        "Above threshold": [chance_of(each) for each in rows.get("chance_above_threshold", ())],
    }
    heading = ", ".join(result.columns.strata[key])
    return Block(more, table=table_of(result.names(rows, key), columns, heading))


def _forecast(result: Surveillance, svg: str) -> Section:
    record = result.past_forecasts
    sentences = ["There are too few earlier weeks to show how well such forecasts do."]
    if len(record):
        held = record["positive_pools"].between(record["fewest"], record["most"]).sum()
        miss = (record["positive_pools"] - record["expected"]).abs().mean()
        weeks = counted(len(record), "earlier week")
        sentences = [
            f"For {weeks}, a forecast was made from the weeks before. "
            f"Its {percentage(result.level)} range held the number of positive pools in {held} of "
            f"them, and it was off by {figure_of(miss)} pools on average."
        ]
    table = None
    if result.columns.by:
        rows = result.coded_forecast[result.coded_forecast["area"] != TOTAL]
        rows = rows.nlargest(_LISTED_SITES, "estimate")
        rates = {f"Forecast ({interval_label(result)})": _figures(rows, "estimate")}
        table = table_of(result.names(rows, "area"), rates, ", ".join(result.columns.by))
    heading = f"Next week, {days_of(result.week_number + 1)}"
    return Section(heading, [Block(sentences, svg=svg, readings=table)])


def _methods(result: Surveillance) -> list[str]:
    columns = result.columns
    effects = ["area"] * bool(columns.by) + ["species"] * bool(columns.species)
    effects += [result.site_noun] * bool(columns.site or columns.coordinates)
    # A week without positives has an interval of its own kind.
    method = result.totals["method"][result.totals["positive_pools"].fillna(0) > 0].mode()
    sentences = [
        "Weeks are the CDC's MMWR weeks, Sunday to Saturday. Nothing later than this week was "
        "used. Every rate is a mean over the specimens tested, estimated from the likelihood of "
        f"the pooled tests{f' ({method.iloc[0]})' if len(method) else ''}.",
        "Smoothed rates, ratios and forecasts come from one model of the log rate: a seasonal "
        "curve, departures from it that last from a week to a year"
        + (f", and effects of {listed(effects)}" if effects else "")
        + ". Their sizes are estimated from these data, by Laplace's approximation. Ratios "
        "compare only the weeks, places and species that were tested in both seasons, and leave "
        "out a season that was barely sampled.",
    ]
    if result.has_vector_index:
        sentences.append(
            "The vector index uses each week's tests alone, or the smoothed rate where those of a "
            "species are missing or all positive. They are weighted by the catch where that moves "
            "a rate by over a standard error. Its interval allows for the uncertainty of the "
            "rates, and for the spread of the catch and of the share tested among traps."
        )
    if not result.exact:
        sentences.append("Some pools overlap so much that the likelihood is approximate.")
    return sentences
