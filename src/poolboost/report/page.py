"""``report.html``: one page that needs no network and holds no individual's row."""

import platform
import re
from collections.abc import Callable
from importlib import metadata, resources

import jinja2
import numpy as np
from markupsafe import Markup

from poolboost import __version__
from poolboost.data.dataset import Dataset
from poolboost.data.tables.text import counted
from poolboost.errors import PoolboostError
from poolboost.explain.fitted import Model, fitted_data, quiet_refits
from poolboost.models.model_file import model_id
from poolboost.report import check_sections, effect_sections, performance_sections
from poolboost.report.analysis import Analysis
from poolboost.report.content import Section, note
from poolboost.report.overview import (
    assumptions,
    coefficients,
    data_cautions,
    overall_prevalence,
)
from poolboost.report.wording import percent

_LIBRARIES = ("numpy", "scipy", "pandas", "numba", "lightgbm", "scikit-learn")
# Control characters, direction overrides, and the halves of surrogate pairs.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def report_html(
    model: Model,
    dataset: Dataset,
    *,
    command: str = "",
    seed: int = 0,
    quick: bool = False,
    n_jobs: int | None = None,
) -> str:
    """The report on a `PoolBoost` or `PoolGLM` that was fitted to ``dataset``.

    ``quick`` leaves out whatever needs refits: the comparison, importance, bands and calibration.
    """
    tested = np.flatnonzero(dataset.tests.tested)
    tests = dataset.tests[tested]
    with quiet_refits():
        X, used = fitted_data(model, dataset.X.iloc[tested], tests)
        analysis = Analysis(model, X, used, seed, quick, n_jobs)
        prevalence = overall_prevalence(tests)
        sections = [(title, _built(build, analysis)) for title, build in _outline(analysis)]

    count, positive = tests.n_tests, int(tests.results.sum())
    specimens = int(tests.sizes.sum())
    kind = "Gradient boosting" if analysis.boosted else f"Regression ({model.link} link)"
    versions = [f"{name} {metadata.version(name)}" for name in _LIBRARIES]
    return _template().render(
        source=dataset.inputs[0].name if dataset.inputs else "Pooled test results",
        description=f"{kind} of each specimen's risk on {counted(X.shape[1], 'covariate')}.",
        model_id=model_id(model),
        quick=quick,
        tiles=[
            ("Prevalence", prevalence.estimate, prevalence.interval),
            ("Specimens", f"{specimens:,}", f"in {counted(tests.n_groups, analysis.units[:-1])}"),
            ("Tests", f"{count:,}", f"{positive:,} positive ({percent(positive / count)})"),
        ],
        findings=[prevalence.sentence, *(text for _, part in sections for text in part.findings)],
        cautions=data_cautions(analysis, tests)
        + [text for _, part in sections for text in part.cautions],
        read=dataset.summary(),
        assumptions=f"{assumptions(analysis)} {prevalence.method}",
        sections=sections,
        command=command,
        provenance=[
            ("Model", f"{model_id(model)}, as in model.json and predictions.csv"),
            ("Seed", seed),
            ("Likelihood", "exact" if tests.exact else "approximate (belief propagation)"),
            ("Software", f"poolboost {__version__}, Python {platform.python_version()}"),
            ("", ", ".join(versions)),
        ],
    )


def _outline(analysis: Analysis) -> list[tuple[str, Callable[[Analysis], Section]]]:
    results, count = analysis.tests.results, analysis.X.shape[1]
    if results.all() or not results.any():
        return []
    refits = count > 0 and not analysis.quick
    outline = [
        (not analysis.boosted, "Coefficients", coefficients),
        (refits, "Is the model better than a simple one?", performance_sections.comparison),
        (refits, "Which covariates matter?", performance_sections.importance),
        (count > 0, "How does risk change with each covariate?", effect_sections.effects),
        (count > 1, "Do covariates act together?", effect_sections.pairs),
        (True, "Do the results fit the assumptions?", check_sections.checks),
        (analysis.boosted, "How was the model tuned?", performance_sections.tuning),
    ]
    return [(title, build) for wanted, title, build in outline if wanted]


def _built(build: Callable[[Analysis], Section], analysis: Analysis) -> Section:
    """A section that these data cannot support says so, and the rest of the page stands."""
    try:
        return build(analysis)
    except PoolboostError as error:
        return note(f"This could not be worked out for these data. {error}")


def _template() -> jinja2.Template:
    folder = resources.files(__package__)
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: (folder / name).read_text("utf-8")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
    )
    return environment.get_template("page.html.jinja")


def _printable(value: object) -> object:
    return value if isinstance(value, Markup) else _UNPRINTABLE.sub("\ufffd", str(value))
