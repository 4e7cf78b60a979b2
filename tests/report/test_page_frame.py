"""Any page keeps users' text as text, and its plots ignore users' settings and other threads."""

import sys
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import pandas as pd
import pytest

import poolboost as pb
from poolboost.report.frame import Block, Section, TextTable, Tile, render_page, table_of
from poolboost.report.plot_process import plot_process
from poolboost.report.plots import drawn
from poolboost.report.style import image
from poolboost.text import with_interval

LEVELS = pd.DataFrame({"covariate": "site_$", "value": ["東京", "a & b"], "risk": [0.1, 0.2]})
ODD_SETTINGS = {"text.usetex": True, "font.size": 30, "axes.facecolor": "k", "lines.marker": "x"}


def test_every_piece_of_text_is_escaped_and_shown(parse):
    texts = [f"<b>{number}</b>" for number in range(16)]
    text = iter(texts).__next__
    block = Block([text()], text(), table=TextTable([text()], [[text()]], "grid"))
    made = Block(facts=[(text(), text())], command=text())
    section = Section(text(), [block, made], text(), [text()], [text()])
    source = render_page(
        text(), [section], description=text(), tiles=[Tile(text(), text())], findings=[text()]
    )
    page = parse(source)
    assert "b" not in page.tags
    assert all(each in page.text for each in texts)


def test_a_table_leaves_out_a_blank_column_but_never_the_names():
    table = table_of([1, 2], {"Rate": ["", "3"], "Band": ["", ""], "Zone": "ab"}, "Zone")
    assert table == TextTable(["Zone", "Rate", "Zone"], [("1", "", "a"), ("2", "3", "b")])


@pytest.mark.parametrize(
    ("figures", "words", "expected"),
    [
        ((2, 1, 3), {}, "2 (1 to 3)"),
        ((2, 1, 3), {"unit": "per 100", "label": "interval"}, "2 per 100 (interval 1 to 3)"),
        ((2, float("nan"), 3), {"label": "interval"}, "2"),
        ((float("nan"), 1, 3), {"unit": "per 100"}, ""),
    ],
)
def test_an_estimate_is_worded_with_whatever_interval_it_has(figures, words, expected):
    assert with_interval(*figures, str, **words) == expected


def test_plots_are_the_same_under_any_settings_and_in_any_thread():
    expected, picture = drawn(LEVELS), image(pb.plot(LEVELS[1:]))
    assert "東京" in expected
    with matplotlib.rc_context(ODD_SETTINGS), ThreadPoolExecutor(3) as threads:
        assert set(threads.map(drawn, [LEVELS] * 6)) == {expected}
        assert image(pb.plot(LEVELS[1:])) == picture
        assert {key: matplotlib.rcParams[key] for key in ODD_SETTINGS} == ODD_SETTINGS
    assert picture.startswith(b"\x89PNG")


def test_a_second_process_draws_the_same_plots_and_may_die(monkeypatch):
    expected = drawn(LEVELS)
    monkeypatch.delitem(sys.modules, "matplotlib")
    with plot_process(threads=2) as draw:
        assert draw(LEVELS).result() == expected
        assert "matplotlib" not in sys.modules
        monkeypatch.undo()
        with pytest.raises(pb.InputError, match="no rows"):
            draw(LEVELS[:0]).result()
        assert draw(LEVELS).result() == expected
