"""The page to print for the bench. It names specimens, but shows none of their covariates."""

from collections.abc import Sequence

import pandas as pd

from poolboost.printing import cell_text
from poolboost.report.frame import Block, Section, TextTable, render_page
from poolboost.study.next_stage import NextTests
from poolboost.text import counted


def bench_page(day: NextTests, date: str, facts: Sequence[tuple[str, str]]) -> str:
    """The tests to run, with room for results; a map of each plate in use; and the calls so far."""
    blocks = [Block([] if len(day.tests) else [day.status], facts=facts)]
    if len(day.tests):
        results = dict.fromkeys([f"{name} result" for name in day.pathogens] or ["Result"], "")
        tests = day.worklist().drop(columns="write result in").rename(columns=str.capitalize)
        table = pd.concat([tests, pd.DataFrame(results, tests.index)], axis="columns")
        blocks.append(Block(table=_table(table, grid=True)))
    sections = [Section("Tests to run", blocks)]
    maps = [
        Block(heading=f"Plate {plate}", table=_table(wells.reset_index(), grid=True))
        for plate, wells in day.plate_maps().items()
    ]
    if maps:
        sections.append(Section("Plates", maps, "● marks a specimen to test alone.", new_page=True))
    calls = day.calls_to_read(everyone=False).rename(columns=str.capitalize)
    if len(calls):
        sections.append(Section("Calls to act on", [Block(table=_table(calls))], new_page=True))
    title = f"{date}: {counted(len(day.tests), 'test')} to run"
    return render_page(title, sections, kind="Bench sheet")


def _table(frame: pd.DataFrame, *, grid: bool = False) -> TextTable:
    rows = [[cell_text(cell) for cell in row] for row in frame.itertuples(index=False)]
    return TextTable(list(map(str, frame.columns)), rows, "grid" if grid else "text")
