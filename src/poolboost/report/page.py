"""``report.html``: one page that needs no network and holds no individual's row."""

import platform
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from poolboost import __version__
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError, PoolboostError
from poolboost.feedback import quietly
from poolboost.files import FilePath, check_outputs, write_atomically
from poolboost.inspection.fitted import Model, covariate_table, fitted_data
from poolboost.models.saving.model_file import model_id
from poolboost.reading.dataset import covariate_facts, design_facts
from poolboost.report import check_sections, effect_sections, performance_sections
from poolboost.report.analysis import Analysis
from poolboost.report.content import Block, Section, Tile, note
from poolboost.report.frame import render_page
from poolboost.report.overview import (
    assumptions,
    coefficients,
    data_cautions,
    overall_prevalence,
)
from poolboost.report.wording import percent
from poolboost.text import counted

_LIBRARIES = ("numpy", "scipy", "pandas", "numba", "lightgbm", "scikit-learn")


def save_report(
    model: Model,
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
        The data it was fitted on.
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
    table = covariate_table(model, X, tests)
    facts = design_facts(tests) + covariate_facts(table)
    page = report_html(
        model, table, tests, title=title, facts=facts, seed=random_state, quick=quick, n_jobs=n_jobs
    )
    write_atomically({path: page})


def report_html(
    model: Model,
    X: pd.DataFrame,
    tests: PooledTests,
    *,
    title: str,
    facts: Sequence[tuple[str, str]],
    command: str = "",
    seed: int = 0,
    quick: bool = False,
    n_jobs: int | None = None,
) -> str:
    """The page. ``facts`` say what was read, as labels and texts."""
    name = _saved_name(model)
    tested = np.flatnonzero(tests.tested)
    tests = tests[tested]
    with quietly():
        X, used = fitted_data(model, X.iloc[tested], tests)
        analysis = Analysis(model, X, used, seed, quick, n_jobs)
        prevalence = overall_prevalence(tests)
        sections = [(heading, _built(build, analysis)) for heading, build in _outline(analysis)]

    count, positive = tests.n_tests, int(tests.results.sum())
    specimens = int(tests.sizes.sum())
    kind = "Gradient boosting" if analysis.boosted else f"Regression ({model.link} link)"
    versions = [f"{library} {metadata.version(library)}" for library in _LIBRARIES]
    provenance = [
        ("Model", f"{name}, as in its file and its predictions" if name else "has no file"),
        ("Seed", str(seed)),
        ("Likelihood", "exact" if tests.exact else "approximate (belief propagation)"),
        ("Software", f"poolboost {__version__}, Python {platform.python_version()}"),
        ("", ", ".join(versions)),
    ]
    return render_page(
        title,
        [
            Section(
                "What was read and assumed",
                [Block(facts=facts)],
                f"{assumptions(analysis)} {prevalence.method}",
            ),
            *(replace(section, heading=heading) for heading, section in sections),
            Section("How this report was made", [Block(command=command, facts=provenance)]),
        ],
        kind="Pooled testing report" + " (quick)" * quick,
        description=f"{kind} of each specimen's risk on {counted(X.shape[1], 'covariate')}."
        + f" Model {name}." * bool(name),
        tiles=[
            Tile("Prevalence", prevalence.estimate, prevalence.interval),
            Tile(
                "Specimens", f"{specimens:,}", f"in {counted(tests.n_groups, analysis.units[:-1])}"
            ),
            Tile("Tests", f"{count:,}", f"{positive:,} positive ({percent(positive / count)})"),
        ],
        findings=[prevalence.sentence],
        cautions=data_cautions(analysis, tests),
    )


def _saved_name(model: Model) -> str:
    """A model with an outside learner has no file, and so no name."""
    try:
        return model_id(model)
    except InputError:
        # A regression has no file only if it would give a few people away, as its report would.
        if model.file_kind == "glm":
            raise
        return ""


def _outline(analysis: Analysis) -> list[tuple[str, Callable[[Analysis], Section]]]:
    if analysis.tests.results_agree:
        return []
    count = analysis.X.shape[1]
    refits = count > 0 and not analysis.quick
    outline = [
        (not analysis.boosted, "Coefficients", coefficients),
        (refits, "Which covariates matter?", performance_sections.importance),
        (count > 0, "How does risk change with each covariate?", effect_sections.effects),
        (count > 1, "Do covariates act together?", effect_sections.pairs),
        (refits, "Is the model better than a simple one?", performance_sections.comparison),
        (True, "Do the results fit the assumptions?", check_sections.checks),
        (analysis.boosted, "How was the model tuned?", performance_sections.tuning),
    ]
    return [(title, build) for wanted, title, build in outline if wanted]


def _built(build: Callable[[Analysis], Section], analysis: Analysis) -> Section:
    """A section that these data cannot support says so, and the rest of the page stands."""
    try:
        return build(analysis)
    except PoolboostError as error:
        return note("", f"This could not be worked out for these data. {error}")
