"""``report.html``: one page that needs no network and holds no individual's row."""

import platform
from collections.abc import Sequence
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

from poolboost import __version__
from poolboost.data.disclosure.reports import quoted_command
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError, PoolboostError
from poolboost.feedback import quietly
from poolboost.files import FilePath, check_outputs, write_atomically
from poolboost.inspection.fitted import clustered_data, paired_as_given
from poolboost.models.base import RiskModel
from poolboost.models.saving.model_file import model_id
from poolboost.reading.dataset import covariate_facts, design_facts
from poolboost.report.analysis import Analysis
from poolboost.report.frame import Block, Section, Tile, note, render_page
from poolboost.report.methods import methods_paragraph
from poolboost.report.outlines import Outline, Step, outline
from poolboost.report.overview import assumptions, data_cautions, headline
from poolboost.report.plot_process import Draw, draw_here
from poolboost.report.wording import percent
from poolboost.text import counted

_LIBRARIES = ("numpy", "scipy", "pandas", "numba", "lightgbm", "scikit-learn")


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
    page = report_html(model, X, tests, title=title, seed=random_state, quick=quick, n_jobs=n_jobs)
    write_atomically({path: page})


def report_html(
    model: RiskModel,
    X: Any,
    tests: PooledTests,
    *,
    title: str,
    facts: Sequence[tuple[str, str]] | None = None,
    cluster: Sequence[str] = (),
    command: str = "",
    seed: int = 0,
    quick: bool = False,
    n_jobs: int | None = None,
    draw: Draw = draw_here,
) -> str:
    """The page. ``facts`` say what was read, and ``cluster`` which columns gave the clusters."""
    frame, tests = paired_as_given(X, tests)
    frame, tests = frame[tests.tested], tests[tests.tested]
    with quietly():
        table, used, found = clustered_data(model, frame, tests)
        analysis = Analysis(model, table, used, seed, quick, n_jobs, found or cluster, draw)
        prevalence = headline(analysis, tests.independent)
        analysis = replace(analysis, rates=prevalence.rates)
        plan = outline(analysis)
        name = _saved_name(model, plan)
        opening, body = (_sections(steps, analysis) for steps in (plan.opening, plan.steps))

    if facts is None:
        facts = design_facts(tests) + covariate_facts(table)
    read = Section(
        "What was read and assumed",
        [Block(facts=facts)],
        f"{assumptions(analysis)} {prevalence.method}",
        [prevalence.sentence],
        procedure=prevalence.method,
    )
    sections = [*opening, read, *body]
    methods = note("Methods, to paste", methods_paragraph(analysis, plan.procedure, sections))
    return render_page(
        title,
        [*sections, _provenance(analysis, name, command), methods],
        kind="Pooled testing report" + " (quick)" * quick,
        description=f"{plan.name} of each specimen's risk on "
        f"{counted(len(analysis.covariates), 'covariate')}." + f" Model {name}." * bool(name),
        tiles=[prevalence.tile, *_count_tiles(analysis)],
        cautions=data_cautions(analysis, tests),
    )


def _saved_name(model: RiskModel, plan: Outline) -> str:
    """A model with a scikit-learn learner has no file, and so no name."""
    try:
        return model_id(model)
    except InputError:
        if plan.needs_file:
            raise
        return ""


def _sections(steps: list[Step], analysis: Analysis) -> list[Section]:
    """A section that these data cannot support says so, and the rest of the page stands."""
    sections = []
    for wanted, heading, build in steps:
        if wanted and not analysis.tests.results_agree:
            try:
                sections.append(build(analysis))
            except PoolboostError as error:
                reason = f"This could not be worked out for these data. {error}"
                sections.append(note(heading, reason))
    return [section for section in sections if section.blocks]


def _count_tiles(analysis: Analysis) -> list[Tile]:
    tests = analysis.tests
    count, positive = tests.n_tests, int(tests.results.sum())
    return [
        Tile("Specimens", f"{int(tests.sizes.sum()):,}", analysis.sampling),
        Tile("Tests", f"{count:,}", f"{positive:,} positive ({percent(positive / count)})"),
    ]


def _provenance(analysis: Analysis, name: str, command: str) -> Section:
    versions = [f"{library} {metadata.version(library)}" for library in _LIBRARIES]
    facts = [
        ("Model", f"{name}, as in its file and its predictions" if name else "has no file"),
        ("Seed", str(analysis.seed)),
        ("Likelihood", "exact" if analysis.tests.exact else "approximate (belief propagation)"),
        ("Software", f"poolboost {__version__}, Python {platform.python_version()}"),
        ("", ", ".join(versions)),
    ]
    block = Block(command=quoted_command(command, analysis.common_values), facts=facts)
    return Section("How this report was made", [block])
