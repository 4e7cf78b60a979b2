"""``report.html``: one page that needs no network and holds no individual's row."""

import platform
from collections.abc import Callable, Sequence
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

from poolboost import __version__
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError, PoolboostError
from poolboost.feedback import quietly
from poolboost.files import FilePath, check_outputs, write_atomically
from poolboost.models.base import RiskModel
from poolboost.models.prevalence.mean_risk import omitted_by
from poolboost.models.saving.model_file import model_id
from poolboost.report.analysis import Analysis
from poolboost.report.check_sections import CHECKS, checks
from poolboost.report.effect_sections import EFFECTS, PAIRS, effects, pairs
from poolboost.report.frame import Block, Section, note, render_page, table_of
from poolboost.report.overview import data_cautions, methods_paragraph, overview
from poolboost.report.performance_sections import COMPARISON, IMPORTANCE, comparison, importance
from poolboost.report.regression_sections import COEFFICIENTS, coefficients, ratios
from poolboost.report.site_sections import site_heading, sites
from poolboost.report.wording import fixed, spans
from poolboost.text import counted

_LIBRARIES = ("numpy", "scipy", "pandas", "numba", "lightgbm", "scikit-learn")
_ACCURACY, _TUNING = "The assay's accuracy", "How was the model tuned?"


def save_report(
    model: RiskModel,
    X: Any,
    tests: PooledTests,
    path: FilePath,
    *,
    title: str = "Pooled test results",
    quick: bool = False,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> None:
    """Write the self-contained HTML report that ``poolboost fit`` writes.

    Parameters
    ----------
    model : PoolBoost or PoolGLM
    X, tests
        The data it was fitted on. Any further columns are searched for what pools were filled by.
    path : str or Path
    title : str
    quick : bool
        Leave out whatever needs refits: importance, bands, the comparison and calibration.

    Examples
    --------
    >>> import numpy as np, pandas as pd, poolboost as pb
    >>> X = pd.DataFrame({"x": np.linspace(0, 1, 1000)})
    >>> tests = pb.simulate(0.2 * X.x, "dorfman:4", sensitivity=1, specificity=1, random_state=0)
    >>> pb.save_report(pb.PoolGLM().fit(X, tests), X, tests, "report.html")  # doctest: +SKIP
    """
    path = Path(path).expanduser()
    check_outputs([path])
    options: dict[str, Any] = {"seed": random_state, "quick": quick, "n_jobs": n_jobs}
    page = report_html(model, X, tests, title=title, omitted=omitted_by(model, X, tests), **options)
    write_atomically({path: page})


def report_html(
    model: RiskModel,
    X: Any,
    tests: PooledTests,
    *,
    title: str,
    facts: Sequence[tuple[str, str]] | None = None,
    command: str = "",
    **options: Any,
) -> str:
    """The page. ``facts`` say what was read, and the ``options`` are those of `Analysis`."""
    with quietly():
        analysis = Analysis(model, X, tests, **options)
        try:
            identity = model_id(model)
        except InputError:
            if model.has_coefficients:
                raise  # What its file would give away, its report would too.
            identity = ""  # A model with a scikit-learn learner has no file.
        tiles, read = overview(analysis, facts)
        sections = _sections(analysis, read)
    name, procedure = model.description()
    description = (
        f"{name} of each specimen's risk on {counted(len(analysis.covariates), 'covariate')}."
    )
    methods = note("Methods, to paste", methods_paragraph(analysis, procedure, sections))
    return render_page(
        title,
        [*sections, _provenance(analysis, identity, command), methods],
        kind="Pooled testing report (quick)" if analysis.quick else "Pooled testing report",
        description=f"{description} Model {identity}." if identity else description,
        tiles=tiles,
        cautions=data_cautions(analysis),
    )


def _sections(analysis: Analysis, read: Section) -> list[Section]:
    """Those that apply to this model and these data, with what was ``read`` in its place."""
    model, count = analysis.model, len(analysis.covariates)
    refits = count > 0 and not analysis.quick

    def section(heading: str, build: Callable[[Analysis], Section], wanted: bool = True) -> Section:
        """One that these data cannot support says so, and the rest of the page stands."""
        if not wanted or analysis.tests.results_agree:
            return Section(heading, [])
        try:
            return build(analysis)
        except PoolboostError as error:
            return note(heading, f"This could not be worked out for these data. {error}")

    sections = [
        section("Effects", ratios, model.has_coefficients),
        read,
        section(COEFFICIENTS, coefficients, model.has_coefficients),
        section(IMPORTANCE, importance, refits),
        section(EFFECTS, effects, count > 0),
        section(PAIRS, pairs, count > 1 and not model.is_linear),
        section(site_heading(analysis), sites),
        section(COMPARISON, comparison, refits),
        section(_ACCURACY, _accuracy, len(model.accuracy_) > 0),
        section(CHECKS, checks),
        section(_TUNING, _tuning, model.tuning_summary() is not None),
    ]
    return [each for each in sections if each.blocks]


def _accuracy(analysis: Analysis) -> Section:
    frame, write = analysis.model.accuracy_, partial(fixed, decimals=3)
    columns = {"Estimate": map(write, frame["estimate"]), "Interval": spans(frame, write)}
    unknowns = zip(analysis.tests.unknowns, analysis.tests.shown_accuracy.unknowns, strict=True)
    shown = {unknown.name: masked.name for unknown, masked in unknowns}
    table = table_of(frame.rename(index=shown).index, columns)
    return Section(_ACCURACY, [Block(["These were fitted with the model."], table=table)])


def _tuning(analysis: Analysis) -> Section:
    model = analysis.model
    if not (sentences := model.tuning_summary()):
        return note(_TUNING, "The model's settings were fixed, not tuned by cross-validation.")
    return Section(_TUNING, [Block(sentences, svg=analysis.drawn(model.cv_results_))])


def _provenance(analysis: Analysis, identity: str, command: str) -> Section:
    versions = [f"{library} {metadata.version(library)}" for library in _LIBRARIES]
    facts = [
        ("Model", f"{identity}, as in its file and its predictions" if identity else "has no file"),
        ("Seed", str(analysis.seed)),
        (
            "Likelihood",
            f"approximate ({analysis.approximation})" if analysis.approximation else "exact",
        ),
        ("Software", f"poolboost {__version__}, Python {platform.python_version()}"),
        ("", ", ".join(versions)),
    ]
    block = Block(command=command, facts=facts)
    return Section("How this report was made", [block])
