"""The page says what the data show, needs no network, and gives nobody away."""

import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.tree import DecisionTreeRegressor

import poolboost as pb
from poolboost.models.saving.model_file import model_id
from poolboost.report import analysis, regression_sections
from poolboost.report.check_sections import Check, checks, misfit
from poolboost.report.frame import Block

DOSE = "<img src=x onerror=document.title=1> $a^{$"
SITE = "Which of these best describes the place where the patient was first seen by the staff?"
SOUTH, NORTH = "</text></svg><script>document.title=1</script>", "東京都 &amp; {{ 7*7 }}"
RARE, EXTREME = "Jane Doe's farm", 14.654321
PERFECT = {"sensitivity": 1, "specificity": 1}


@pytest.fixture(scope="module", autouse=True)
def few_resamples():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(analysis, "RESAMPLES", 10)
        yield


@pytest.fixture(scope="module")
def hostile(lab, tmp_path_factory):
    table = lab.replace({"site": {"south": SOUTH, "north": NORTH}})
    table.loc[:5, "site"], table.loc[9, "dose"] = RARE, EXTREME
    path = tmp_path_factory.mktemp("report") / "<b>lab.csv"
    table.rename(columns={"dose": DOSE, "site": SITE}).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module", params=["fit", "glm"])
def report(request, hostile, run, layout):
    out = hostile.parent / request.param
    options = ["--covariates", f"{DOSE},{SITE},smoker", "--id", "patient", "--keep", "pool"]
    result = run(request.param, hostile, *layout, *options, "--out", out, "--threads", 1)
    assert result.exit_code == 0, result.stderr
    return out / "report.html"


@pytest.fixture
def text_of(tmp_path, parse):
    def text(model, X, tests, **options):
        pb.save_report(model.fit(X, tests), X, tests, tmp_path / "r.html", n_jobs=1, **options)
        found = parse(tmp_path / "r.html").text
        assert not re.search(r"\b(nan|inf|None|NaT)\b", found)
        return found

    return text


def test_the_page_needs_nothing_from_outside(report, parse):
    page = parse(report)
    assert page.tags.count("svg") >= 6
    assert not {"script", "img", "image", "iframe", "object", "a", "b", "form"} & set(page.tags)
    for _, attributes in page.elements:
        for name, value in attributes.items():
            assert not name.startswith("on")
            if name.endswith(("href", "src")):
                assert value.startswith(("#", "data:"))
    assert not re.search(r"@import|url\((?!#)", page.source)


def test_the_page_holds_no_individuals_row(report, lab, parse):
    page = parse(report)
    assert "Jane" not in page.source
    assert "14.65" not in page.text
    assert not {*lab.patient, *map(str, lab.dose)} & set(re.findall(r"\d+(?:\.\d+)?", page.text))
    assert len(page.elements) < 2 * len(lab)


def test_the_page_names_its_run_and_what_it_found(report, parse):
    text = parse(report).text
    assert model_id(pb.load(report.with_name("model.json"))) in text
    assert f"poolboost {report.parent.name} " in text
    assert f"poolboost {pb.__version__}" in text
    assert "sensitivity 0.95, specificity 0.98" in text
    assert f"highest where {SITE} is {SOUTH}" in text
    assert f"Predicted risk rises with {DOSE}" in text or "glm" in report.parent.name
    assert "is better than a constant risk" in text
    assert ("How was the model tuned?" in text) == (report.parent.name == "fit")
    assert "could not be" not in text


def test_the_prevalence_is_the_mean_fitted_risk(report, parse):
    stated = re.search(r"estimated ([\d.]+)% .*? ([\d.]+)% to ([\d.]+)%", parse(report).text)
    estimate, lower, upper = map(float, stated.groups())
    mean = 100 * pd.read_csv(report.with_name("predictions.csv")).risk.mean()
    assert estimate == pytest.approx(mean, rel=0.003 if report.parent.name == "glm" else 0.03)
    assert lower < mean < upper


# The page forbids scripts, so a frame around it takes the measurements.
PROBE = """<iframe src="report.html" width=1000 height=800></iframe>
<iframe src="report.html" width=380 height=800></iframe><pre id=found></pre>
<script>onload = () => { found.textContent = JSON.stringify([0, 1].map(i => {
  const page = frames[i].document, box = e => e.getBoundingClientRect();
  const outside = (a, b) => Math.max(b.left - a.left, a.right - b.right, a.bottom - b.bottom) > 2;
  return {
    title: page.title, text: page.body.innerText,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    fetched: frames[i].performance.getEntriesByType("resource").length,
    plots: [...page.querySelectorAll("figure svg")].map(e => box(e).height),
    cut: [...page.querySelectorAll("svg text")]
      .filter(e => outside(box(e), box(e.ownerSVGElement))).map(e => e.textContent)};
})) }</script>"""


def test_in_a_browser_names_stay_text_and_nothing_overflows(report, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("Chromium is not on PATH")
    probe = report.with_name("probe.html")
    probe.write_text(PROBE)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync allow-file-access-from-files dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}"]
    done = subprocess.run([*command, probe.as_uri()], capture_output=True, timeout=180, check=True)
    found = re.search('<pre id="found">(.*?)</pre>', done.stdout.decode(), re.DOTALL)[1]
    for view in json.loads(html.unescape(found)):
        assert view["title"] == "Pooled testing report: <b>lab.csv"
        assert all(name in view["text"] for name in (DOSE, SITE, SOUTH, NORTH))
        assert (view["overflow"], view["fetched"], view["cut"]) == (0, 0, [])
        assert len(view["plots"]) >= 6
        assert min(view["plots"]) > 60


@pytest.mark.filterwarnings("ignore:Every test is")
@pytest.mark.parametrize(("result", "words"), [(0, "No test was"), (1, "Every test was")])
def test_when_all_tests_agree_only_the_interval_is_offered(text_of, result, words):
    X = pd.DataFrame({"x": np.arange(400.0)})
    tests = pb.PooledTests(np.arange(400).reshape(-1, 4), [result] * 100, **PERFECT)
    text = text_of(pb.PoolBoost(), X, tests)
    assert f"{words} positive" in text
    assert "Predicted risk" not in text
    if not result:
        assert f"0% to {100 * (1 - 0.025 ** (1 / 400)):.3g}%" in text


def test_a_model_that_fits_noise_is_called_out(text_of):
    X = pd.DataFrame(np.random.default_rng(0).random((1000, 2)), columns=["a", "b"])
    tests = pb.simulate(np.full(1000, 0.1), "dorfman:4", **PERFECT, random_state=0)
    overfit = pb.PoolBoost(DecisionTreeRegressor(max_depth=6), max_rounds=4, cv=None)
    text = text_of(overfit, X, tests)
    assert "is worse than a constant risk" in text
    assert "Do not rely on its ranking" in text
    assert "No single covariate clearly improves" in text
    assert "This may be chance" in text
    assert "settings were fixed" in text


def test_dilution_reaches_the_top_of_the_page(text_of):
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, 51, 2000)
    detected = rng.random(2000) < (1 - 0.98**sizes) * (1 - sizes / 90)
    tests = pb.PooledTests(np.arange(2000)[:, None], detected, **PERFECT, sizes=sizes)
    text = text_of(pb.PoolGLM(), pd.DataFrame(index=range(2000)), tests)
    assert text.index("Dilution is one possible cause") < text.index("What was read")
    assert "found no mismatch" not in text


def test_overstated_accuracy_reaches_the_top_of_the_page(text_of):
    risk = np.full(4000, 0.05)
    tests = pb.simulate(risk, "dorfman:4", sensitivity=0.8, specificity=0.95, random_state=0)
    X, tests = pd.DataFrame(index=range(4000)), tests.with_accuracy(0.99, 0.99)
    text = text_of(pb.PoolGLM(), X, tests, quick=True)
    assert text.index("specificity used may be too high") < text.index("What was read")


def test_seasons_years_many_levels_and_pairs_are_put_into_words(text_of):
    rng = np.random.default_rng(0)
    day = pd.Timestamp("2019-01-01") + pd.to_timedelta(rng.integers(1095, size=6000), "D")
    X = pd.DataFrame({"day": day, "trap": [f"T{n}" for n in rng.integers(40, size=6000)]})
    summer = np.exp(-(((day.day_of_year.to_numpy() - 196) / 40) ** 2))
    risk = expit(-3 + 3 * summer + 1.5 * (day.year == 2020) + 3 * (X.trap == "T7"))
    tests = pb.simulate(risk, "dorfman:2", **PERFECT, random_state=0)
    text = text_of(pb.PoolBoost(additive=True, cv=None), X, tests, quick=True)
    assert re.search(r"time of year: it is highest around \d+ July", text)
    assert "highest in 2020" in text
    assert "highest where trap is T7," in text
    assert "Of 40 levels" in text
    assert "Not in this model" in text


def test_of_many_covariates_only_those_in_use_are_refitted(text_of):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 12))).add_prefix("v")
    tests = pb.simulate(expit(-2 + 1.5 * X.v7), "dorfman:2", **PERFECT, random_state=0)
    text = text_of(pb.PoolBoost(pb.Spline(1), max_rounds=1, cv=None), X, tests)
    assert "covariates, v7 clearly improves" in text
    assert "Of 12 covariates" in text
    assert "the gain could be chance" not in text


def test_an_interaction_is_named(text_of):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 3)), columns=list("abc"))
    tests = pb.simulate(expit(-2 + X.a * X.c), "dorfman:4", **PERFECT, random_state=0)
    text = text_of(pb.PoolGLM(formula="a * c + b"), X, tests, quick=True)
    assert re.search("the effect of (a depends on c|c depends on a)", text)


@pytest.mark.filterwarnings("ignore::poolboost.errors.ApproximationWarning")
def test_an_approximate_likelihood_and_too_few_pools_are_admitted(text_of):
    X = pd.DataFrame({"x": np.random.default_rng(0).normal(size=625)})
    accuracy = {"sensitivity": 0.95, "specificity": 0.98}
    tests = pb.simulate(expit(-4 + X.x), pb.Array(25, 25), **accuracy, random_state=0)
    assert not tests.exact
    text = text_of(pb.PoolBoost(pb.Linear(), max_rounds=2, cv=None), X, tests)
    assert text.index("approximate (belief propagation)") < text.index("What was read")
    assert "There are no bands" in text
    assert "at least 5 pools that share no specimen" in text


@pytest.mark.parametrize("curve", ["bs(dose, df=3)", "ns(dose, df=3)", "poly(dose, 3)"])
def test_the_pieces_of_a_curve_have_no_odds_ratio(lab, curve):
    X, tests = pb.read(
        lab,
        ["dose", "smoker"],
        pools=[("pool", "pool_result")],
        result="result",
        sensitivity=0.95,
        specificity=0.98,
    )
    model = pb.PoolGLM(formula=f"{curve} + smoker").fit(X, tests)
    section = regression_sections.ratios(analysis.Analysis(model, X, tests, quick=True))
    assert [row[0] for row in section.blocks[0].table.rows] == ["smoker: yes vs no"]


def test_a_regression_leads_with_ratios_against_one_reference(text_of):
    site = np.repeat(["east", "west"], [200, 600])
    status = np.r_[np.arange(200) < 20, np.arange(600) < 150]
    tests = pb.PooledTests(np.arange(800)[:, None], status, **PERFECT)
    text = text_of(pb.PoolGLM(), pd.DataFrame({"site": site}), tests, quick=True)
    margin = 1.96 * np.sqrt(1 / 20 + 1 / 180 + 1 / 150 + 1 / 450)
    limits = f"{3 * np.exp(-margin):.2f} to {3 * np.exp(margin):.2f}"
    assert f"found The odds ratio for site: west vs east is 3.00 (95% interval {limits})" in text
    assert "east vs west" not in text
    methods = text.partition("Methods, to paste")[2]
    assert "800 tests (170 positive) of 800 specimens tested singly" in methods
    assert not re.search("cross-valid|bootstrap|checked", methods)
    assert not re.search("never saw|A check raises|found no mismatch", text)


@pytest.mark.filterwarnings("ignore::poolboost.errors.PoolboostWarning")
def test_traps_are_never_said_not_to_matter_and_rates_keep_one_unit(text_of):
    rng = np.random.default_rng(0)
    trap = np.arange(40).repeat(40)
    X = pd.DataFrame({"Trap": [f"T{n}" for n in trap], "north": rng.normal(size=40)[trap]})
    positive = rng.random(1600) < 1 - (1 - expit(-5.5 + rng.normal(size=40)[trap])) ** 40
    tests = pb.PooledTests(
        np.arange(1600)[:, None], positive, 1, 1, sizes=[40] * 1600, clusters=trap
    )
    text = text_of(pb.PoolBoost(pb.Linear(), max_rounds=0, cv=None), X, tests)
    assert "Trap (for traps already sampled) clearly improves" in text
    assert "Risk differs between traps" in text
    assert "in 1,600 pools from 40 traps" in text
    assert re.search(
        r"[\d.]+ per 1,000 specimens are truly positive \(95% interval [\d.]+ to", text
    )
    assert "subgroup" not in text
    assert "Risk differs between traps" in text_of(pb.PoolGLM(), X[["Trap"]], tests, quick=True)


@pytest.mark.filterwarnings("ignore::poolboost.errors.DataWarning")
def test_clusters_that_were_found_are_named(text_of, cases):
    X, tests = pb.read(
        cases / "noise_at_traps.csv", ["noise_a"], size="count", result="virus", **PERFECT
    )
    text = text_of(pb.PoolGLM(), X, tests, quick=True)
    assert text.index("30 groups that share a value of noise_a") < text.index("What was read")


@pytest.mark.parametrize(
    ("p", "words"), [(0.001, "Pools fail"), (0.011, "weak evidence"), (0.2, "nor rule it out")]
)
def test_no_p_value_is_worded_as_an_all_clear(p, words):
    assert words in Check(p, "Pools fail", "a failure", Block()).verdict


@pytest.mark.parametrize("trend", [True, False])
def test_a_calibrations_two_tests_share_one_rate_of_false_alarms(trend):
    rng, alarms = np.random.default_rng(0), 0
    frame = pd.DataFrame(index=range(4))
    for z, of_bins in zip(rng.normal(size=2000), rng.random((2000, 4)), strict=True):
        frame["p_value"], frame.attrs["trend_z"] = of_bins, z if trend else np.nan
        alarms += misfit(frame)[0] < 0.05
    # Each test at 5% would give 195.
    assert alarms == pytest.approx(100, abs=3 * np.sqrt(95))


def test_fitted_noise_is_no_miscalibration_but_a_timid_model_is():
    X = pd.DataFrame(np.random.default_rng(100).normal(size=(2000, 3))).add_prefix("v")

    def calibrated(model, risk):
        tests = pb.simulate(risk, "master:2", **PERFECT, random_state=0).with_clusters("none")
        found = analysis.Analysis(model.fit(X, tests), X, tests, n_jobs=1)
        trend = pb.calibration(model, X, tests, held_out=found.held_out).attrs["trend_z"]
        return trend, str(checks(found))

    trend, section = calibrated(pb.PoolGLM(), np.full(2000, 0.1))
    assert trend < -2
    assert "calibration by risk" not in section
    timid = pb.PoolBoost(pb.Linear(), max_rounds=1, learning_rate=0.3, cv=None)
    assert "The model understates" in calibrated(timid, expit(X.v0 - 2))[1]


def test_the_chlamydia_files_pools_are_less_sensitive(text_of, shared):
    X, tests = pb.read(
        shared / "data" / "chlamydia_lookalike.csv",
        ["Age", "Risk.Contact"],
        pools=[("Pool.ID", "Pool.C.Result")],
        result="Ind.C.Result",
        assay="Specimen",
        sensitivity={"Swab": 0.942, "Urine": 0.947},
        specificity={"Swab": 0.976, "Urine": 0.989},
    )
    text = text_of(pb.PoolGLM(), X, tests, quick=True).partition("What was read")[0]
    assert re.search(r"less sensitive than tests of single specimens: 0\.8\d against 0\.99", text)


def test_with_site_effects_covariates_are_judged_on_held_out_sites(text_of):
    rng = np.random.default_rng(0)
    site = np.arange(12).repeat(50)
    X = pd.DataFrame({"x": rng.normal(size=600), "clinic": [f"C{n}" for n in site]})
    status = rng.random(600) < expit(-1 + X.x + np.linspace(-2, 2, 12)[site])
    tests = pb.PooledTests(np.arange(600)[:, None], status, **PERFECT)
    model = pb.PoolGLM(random="clinic")
    text = text_of(model, X, tests, quick=True)
    assert "Risk differs between clinics" in text
    assert f"clinic 12 {model.random_effects_.sd['clinic']:.2f}" in text
    held_out = pb.cross_fit(model, X, tests, cv=2, n_jobs=1)
    assert (X.assign(fold=held_out.folds).groupby("clinic").fold.nunique() == 1).all()
    found = pb.importance(model, X, tests, held_out=held_out, n_jobs=1)
    assert found.set_index("covariate").known_clusters.to_dict() == {"x": False, "clinic": True}


def test_the_clearest_odds_ratios_lead_the_findings():
    positives = np.array([40, 42, 38, 44, 36, 62, 100])
    results = (np.arange(400) < positives[:, None]).ravel()
    X = pd.DataFrame({"zone": np.repeat(list("abcdefg"), 400)})
    tests = pb.PooledTests(np.arange(len(X))[:, None], results, 1, 1)
    model = pb.PoolGLM().fit(X, tests)
    section = regression_sections.ratios(analysis.Analysis(model, X, tests, quick=True))
    clear, doubtful, rest = section.findings
    assert re.fullmatch(r"The odds ratio for zone: g vs a is 3(\.0+)? \(95%.*\)\.", clear)
    assert re.search("zone: f vs a .* among 6 odds ratios may be chance", doubtful)
    assert rest == "There is no clear effect for 4 other terms."
