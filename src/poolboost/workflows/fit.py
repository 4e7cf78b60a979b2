"""From a lab's file to a boosted model, predictions and a report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from poolboost.arguments import check_choice
from poolboost.data.splitting import require_groups
from poolboost.errors import InputError
from poolboost.inference.sites.groupings import site_columns
from poolboost.models.boosting.estimator import PoolBoost
from poolboost.models.boosting.learners import Kernel, Learner
from poolboost.models.saving.model_file import model_id
from poolboost.reading.dataset import Dataset
from poolboost.report.plot_process import Draw
from poolboost.text import fold, quoted, suggestion
from poolboost.workflows.job_output import Facts, JobOutput, Paragraph
from poolboost.workflows.model_results import RESULT_FILES, model_results
from poolboost.workflows.pathogens import analyse_each
from poolboost.workflows.settings.job import JobSettings
from poolboost.workflows.sources import read_tests

# The tuning of Porter et al., section 4.1.
_PAPER_SCHEDULE: dict[str, Any] = {"max_rounds": 30, "learning_rate": 1.0}


def fit(settings: JobSettings, draw: Draw) -> JobOutput:
    learners, bandwidths = settings.learner or (), settings.bandwidth
    if bandwidths and "kernel" not in map(fold, learners):
        raise InputError("`bandwidth=` goes with `learner='kernel'`.")

    def analyse(dataset: Dataset, out: Path) -> JobOutput:
        # The library's own remedy names a setting that the command does not have.
        remedy = "Use glm, prevalence or decode instead."
        require_groups(dataset.tests, PoolBoost().cv, "Tuning the model", remedy)
        model = PoolBoost(
            monotone=_by_covariate(settings.monotone, dataset) or None,
            additive=settings.additive,
            random=list(settings.random) or None,
            n_jobs=settings.n_jobs,
            random_state=settings.random_state,
        )
        if learners:
            model.set_params(learner=_paper_grid(learners, bandwidths), **_PAPER_SCHEDULE)
        model.fit(dataset.X, dataset.tests)
        lines = [("", line) for line in model.summary().splitlines()]
        yield Paragraph("", secondary=True)
        yield Facts([("Model", model_id(model)), *lines])
        yield from model_results(model, dataset, out, settings, draw=draw)

    sites = site_columns(settings.random)
    columns = list(dict.fromkeys([*settings.covariates, *sites]))
    datasets = read_tests(settings, columns, codes=sites)
    return analyse_each(datasets, analyse, settings.out, RESULT_FILES)


def _by_covariate(signs: Mapping[str, int], dataset: Dataset) -> dict[str, int]:
    """Match names as the reader does, whatever their case and spacing."""
    names = list(dataset.X.columns)
    spelling = {fold(name): name for name in names} | {name: name for name in names}
    matched = {}
    for name, sign in signs.items():
        if (covariate := spelling.get(name, spelling.get(fold(name)))) is None:
            raise InputError(
                f"`monotone=` names {quoted(name)}, which is not in `covariates=`. "
                + suggestion(name, names, "covariates")
            )
        matched[covariate] = sign
    return matched


def _paper_grid(names: Sequence[str], bandwidths: Sequence[float]) -> list[Any]:
    grid: list[Any] = []
    for name in dict.fromkeys(map(fold, names)):
        check_choice("`learner=`", name, Learner.by_name)
        stated = list(map(Kernel, dict.fromkeys(bandwidths))) if name == "kernel" else []
        grid += stated or Learner.by_name[name].grid()
    return grid
