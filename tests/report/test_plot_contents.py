"""Each plot draws the numbers of its table, on labelled axes."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

import poolboost as pb
from poolboost.report import wording
from poolboost.report.style import svg_text


def drawn(**columns):
    (axes,) = pb.plot(pd.DataFrame(columns)).axes
    assert axes.get_xlabel()
    assert axes.get_ylabel() or all(rows(axes))
    return axes


def rows(axes):
    return [label.get_text() for label in axes.get_yticklabels()]


def spans(lines):
    """The ends of horizontal lines."""
    return np.array(lines.get_segments())[:, :, 0]


def points(axes):
    (line,) = [line for line in axes.lines if line.get_marker() == "o"]
    return line.get_xydata()


def test_importance():
    axes = drawn(covariate=["age", "sex"], importance=[0.05, -0.01], std_error=[0.01, 0.02])
    assert rows(axes) == ["age", "sex"]
    assert axes.yaxis_inverted()
    assert [bar.get_width() for bar in axes.patches] == [0.05, -0.01]
    np.testing.assert_allclose(spans(axes.collections[0]), [[0.03, 0.07], [-0.05, 0.03]])
    assert axes.xaxis.get_major_formatter()(0.05) == "5%"


def test_a_curve_and_its_band():
    limits = {"lower": [0.05, 0.2, 0.1], "upper": [0.2, 0.4, 0.3]}
    axes = drawn(covariate="age", value=[20.0, 30, 40], risk=[0.1, 0.3, 0.2], **limits)
    assert axes.lines[0].get_xydata().tolist() == [[20, 0.1], [30, 0.3], [40, 0.2]]
    outline = set(map(tuple, axes.collections[0].get_paths()[0].vertices))
    assert outline == {
        (x, y) for ys in limits.values() for x, y in zip([20, 30, 40], ys, strict=True)
    }
    assert (axes.get_xlabel(), axes.get_ylim()[0]) == ("age", 0)


def test_profiles_differ_by_more_than_colour():
    profile = ["_a = 1"] * 3 + ["_a = 2"] * 3
    axes = drawn(covariate="x", profile=profile, value=[1.0, 2, 3] * 2, log_odds=range(6))
    assert [line.get_ydata().tolist() for line in axes.lines] == [[0, 1, 2], [3, 4, 5]]
    assert len({line.get_linestyle() for line in axes.lines}) == 2
    assert [text.get_text() for text in axes.get_legend().texts] == ["_a = 1", "_a = 2"]


def test_no_line_crosses_a_break_in_collection():
    days = pd.to_datetime(["2020-06-01", "2020-06-08", "2021-06-01", "2021-06-08"])
    axes = drawn(covariate="day", value=days, risk=[0.1, 0.2, 0.3, 0.4])
    assert [line.get_ydata().tolist() for line in axes.lines] == [[0.1, 0.2], [0.3, 0.4]]


def test_levels():
    limits = {"lower": [0.05, 0.2], "upper": [0.2, 0.4]}
    axes = drawn(covariate="site", value=["north", None], risk=[0.1, 0.3], **limits)
    assert rows(axes) == ["north", "(blank)"]
    assert points(axes).tolist() == [[0.1, 0], [0.3, 1]]
    assert spans(axes.collections[0]).tolist() == [[0.05, 0.2], [0.2, 0.4]]


def test_contrasts_are_odds_ratios_and_an_endless_interval_runs_off_the_plot():
    limits = {"lower": [0, -np.inf], "upper": np.log([4, 2])}
    axes = drawn(covariate="s", value=["b", "c"], reference="a", change=np.log([2, 0.5]), **limits)
    assert rows(axes) == ["s: b vs a", "s: c vs a"]
    np.testing.assert_allclose(points(axes)[:, 0], [2, 0.5])
    np.testing.assert_allclose(spans(axes.collections[0]), [[1, 4], [0, 2]], atol=1e-5)
    assert 0.4 < axes.get_xlim()[0] < 0.5


def test_an_endless_interval_of_log_odds_is_still_drawn():
    limits = {"lower": [-3, -np.inf], "upper": [-1, -2]}
    axes = drawn(covariate="site", value=["a", "b"], log_odds=[-2, -4], **limits)
    left, right = spans(axes.collections[0])[1]
    assert -6 < axes.get_xlim()[0] < -4
    assert (left <= axes.get_xlim()[0], right) == (True, -2)


def test_comparison():
    axes = drawn(model=["constant", "linear", "this model"], lead=[50, -3, 0], std_error=[5, 2, 0])
    assert rows(axes) == ["against a constant risk", "against a linear model"]
    assert spans(axes.collections[0]).tolist() == [[40, 60], [-7, 1]]


def test_interactions():
    axes = drawn(first=["a", "a"], second=["b", "c"], strength=[0.4, 0.1])
    assert rows(axes) == [f"a \N{MULTIPLICATION SIGN} {name}" for name in "bc"]
    assert [bar.get_width() for bar in axes.patches] == [0.4, 0.1]


COUNTS = {"observed": [10, 30], "expected": [12, 20], "lower": [6, 15], "upper": [18, 25]}


def test_calibration_shows_shares_of_pools():
    axes = drawn(smallest=[1, 5], largest=[1, 9], pools=[100, 50], **COUNTS)
    assert [label.get_text() for label in axes.get_xticklabels()] == ["1", "5\N{EN DASH}9"]
    assert points(axes)[:, 1].tolist() == [0.1, 0.6]
    assert [line[0, 1] for line in axes.collections[0].get_segments()] == [0.12, 0.4]
    ranges = [(bar.get_y(), bar.get_y() + bar.get_height()) for bar in axes.patches]
    np.testing.assert_allclose(ranges, [(0.06, 0.18), (0.3, 0.5)])


def test_retests():
    axes = drawn(stage=[2, 3], disagreement="positive, then all negative", **COUNTS)
    assert rows(axes) == ["stage 2: all negative", "stage 3: all negative"]
    assert points(axes)[:, 0].tolist() == [10, 30]
    assert [(bar.get_x(), bar.get_width()) for bar in axes.patches] == [(6, 12), (15, 10)]


def test_tuning_shows_gains_and_the_choice():
    curves = {"learner": ["A", "A", "B", "B"], "rounds": [0, 1, 0, 1]}
    axes = drawn(**curves, log_likelihood=[-90, -88, -90, -80], selected=np.arange(4) == 3)
    assert [line.get_ydata().tolist() for line in axes.lines] == [[0, 10], [0, 2], [10]]
    assert [text.get_text() for text in axes.get_legend().texts] == ["B", "A", "chosen"]


def test_a_blend_is_a_level_line():
    curves = {"learner": ["A", "A", "Blend"], "rounds": [0, 1, 9]}
    axes = drawn(**curves, log_likelihood=[-90, -88, -85], selected=np.arange(3) == 2)
    assert list(axes.lines[-1].get_ydata()) == [5, 5]
    assert [text.get_text() for text in axes.get_legend().texts] == ["A", "Blend (chosen)"]


def test_a_plot_goes_on_the_users_own_axes():
    canvas = Figure()
    table = pd.DataFrame({"first": ["a"], "second": ["b"], "strength": [1.0]})
    assert pb.plot(table, ax=canvas.subplots(1, 2)[1]) is canvas
    assert [len(axes.patches) for axes in canvas.axes] == [0, 1]
    canvas.savefig(io.BytesIO(), format="png")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([1, 2], "plot takes"),
        (pd.DataFrame({"a": [1]}), "plot takes"),
        (pd.DataFrame(columns=["first", "second", "strength"]), "no rows"),
        (pd.DataFrame({"covariate": ["a", "b"], "value": 1, "risk": 0.1}), "one covariate"),
    ],
)
def test_other_tables_are_refused(table, message):
    with pytest.raises(pb.InputError, match=message):
        pb.plot(table)


@settings(max_examples=15)
@given(name=st.text("$\\^_{}<>&\"'a%\n\x00\u202e東", min_size=1, max_size=60))
def test_any_name_is_drawn_as_text(name, parse):
    table = pd.DataFrame({"covariate": [name], "importance": 0.1, "std_error": 0.01})
    page = parse(svg_text(pb.plot(table)))
    assert set(page.tags) <= {
        "svg",
        "defs",
        "style",
        "g",
        "path",
        "use",
        "text",
        "clippath",
        "rect",
    }
    if name.isprintable() and len(name) <= 26:
        assert name in page.pieces


@given(st.floats(1e-6, 1))
def test_a_percentage_reads_back_to_two_digits_and_never_overstates_certainty(share):
    text = wording.percent(share)
    assert float(text.rstrip("%")) == pytest.approx(100 * share, rel=0.05)
    assert (text == "100%") == (share == 1)


def test_prevalence_tables_overlay_on_shared_rows():
    tests = pb.PooledTests(np.arange(40)[:, None], np.arange(40) % 5 == 0, 1, 1, sizes=[10] * 40)
    first = pb.prevalence(tests, by={"site": ["a"] * 30 + ["b"] * 10}, per=1000)
    second = pb.prevalence(tests, by={"site": ["c"] * 6 + ["b"] * 34}, per=1000)
    (axes,) = pb.plot(first, label="2023").axes
    pb.plot(second, ax=axes, label="_2024", color="red")
    assert rows(axes) == ["a", "b", "c"]
    assert axes.get_xlabel() == "Prevalence per 1,000"
    assert [text.get_text() for text in axes.get_legend().texts] == ["2023", "_2024"]
    one, other = axes.lines
    np.testing.assert_allclose(1000 * other.get_xdata(), second.estimate)
    np.testing.assert_allclose(1000 * spans(axes.collections[0]), first[["lower", "upper"]])
    assert other.get_ydata().round().tolist() == [1, 2]
    assert other.get_ydata()[0] != one.get_ydata()[1]
    assert other.get_color() == "red"


def test_prevalence_by_a_number_runs_along_its_axis():
    limits = {"lower": [0, 0.1, 0.2], "upper": [0.2, 0.3, 0.4]}
    axes = drawn(week=[30, 31, 35], specimens=50, estimate=[0.1, 0.2, 0.3], **limits)
    assert points(axes).tolist() == [[30, 0.1], [31, 0.2], [35, 0.3]]


def test_a_forest_plot_has_the_odds_ratios_of_a_regression():
    X = pd.DataFrame({"exposed": [0] * 10 + [1] * 10})
    results = [1] * 2 + [0] * 8 + [1] * 5 + [0] * 5
    tests = pb.PooledTests(np.arange(20)[:, None], results, 1, 1)
    table = pb.PoolGLM().fit(X, tests).summary_frame()
    (axes,) = pb.plot(pd.concat([table, table[1:].set_axis(["ns(age, df=3)[1]"])])).axes
    assert (rows(axes), axes.get_xscale()) == (["exposed"], "log")
    assert points(axes)[0, 0] == pytest.approx(4)
    np.testing.assert_allclose(spans(axes.collections[0]), np.exp(table[["lower", "upper"]][1:]))


def test_an_overlaid_curve_keeps_the_first_in_view():
    curve = pd.DataFrame({"covariate": "age", "value": [20.0, 30, 40], "risk": [0.1, 0.5, 0.2]})
    (axes,) = pb.plot(curve, label="boosted").axes
    pb.plot(curve.assign(risk=0.1), ax=axes, label="linear")
    assert axes.get_ylim()[1] > 0.5
    assert len({line.get_color() for line in axes.lines}) == 2
    with pytest.raises(pb.InputError, match="are for"):
        pb.plot(pd.DataFrame({"first": ["a"], "second": "b", "strength": 1.0}), label="x")


def test_an_interval_that_runs_off_the_plot_has_an_arrowhead_while_it_does():
    def arrows():
        return [line.get_xydata()[0].tolist() for line in axes.lines if line.get_marker() == ">"]

    limits = {"lower": [0, 0], "upper": [0.03, 0.4]}
    table = pd.DataFrame({"kind": ["a", "b"], "specimens": 9, "estimate": [0.02, 0], **limits})
    (axes,) = pb.plot(table).axes
    assert arrows() == [[axes.get_xlim()[1], 1]]
    pb.plot(table.assign(estimate=0.3), ax=axes)
    assert arrows() == []
