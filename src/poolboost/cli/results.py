"""The three files that ``fit`` and ``glm --out`` write, in an order that loses nothing."""

from __future__ import annotations

import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from poolboost.cli.options import Command
from poolboost.cli.output import csv_text, note
from poolboost.errors import PoolboostError
from poolboost.feedback import quietly
from poolboost.files import check_outputs, write_atomically

if TYPE_CHECKING:
    import pandas as pd

    from poolboost.reading.dataset import Dataset

MODEL, PREDICTIONS, REPORT = "model.json", "predictions.csv", "report.html"
_TYPED = "poolboost.typed"


class ReportingCommand(click.Command):
    """A command that remembers how it was typed, for its report to quote."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[_TYPED] = shlex.join(["poolboost", str(self.name), *args])
        return super().parse_args(ctx, args)


def run_options(command: Command) -> Command:
    """Add ``--quick``, ``--seed`` and ``--threads``."""
    quick = click.option(
        "--quick",
        is_flag=True,
        help="Leave out the report's slow parts: comparison, importance, bands and calibration.",
    )
    seed = click.option(
        "--seed",
        metavar="N",
        type=click.IntRange(0, 2**31 - 1),
        default=0,
        help="Seeds folds and resamples. The default is 0.",
    )
    threads = click.option(
        "--threads",
        metavar="N",
        type=click.IntRange(1, 1024),
        help="By default, one a core. It never changes the results.",
    )
    return quick(seed(threads(command)))


def model_file_at(path: Path) -> Path:
    """A model is named by its file, or by the folder of results that holds it."""
    return path / MODEL if path.is_dir() else path


def check_results(out: Path, inputs: Iterable[Path]) -> None:
    """Refuse an unusable folder before any long work."""
    check_outputs([out / name for name in (MODEL, PREDICTIONS, REPORT)], inputs)


def write_results(
    model: Any, dataset: Dataset, out: Path, *, seed: int, quick: bool, n_jobs: int | None
) -> None:
    """Write the model and its predictions at once, drop any older report, then make the new one."""
    from poolboost.models.saving.model_file import model_text

    saved = model_text(model)
    write_atomically(
        {out / MODEL: saved, out / PREDICTIONS: csv_text(_predictions(model, dataset))},
        inputs=dataset.inputs,
        remove=[out / REPORT],
    )
    note(f"Wrote {out / MODEL} and {out / PREDICTIONS}")
    if not quick:
        note("Checking the model for the report, which takes longer (--quick skips this).")

    from poolboost.report.page import report_html

    page = report_html(
        model,
        dataset.X,
        dataset.tests,
        title=dataset.inputs[0].name,
        facts=dataset.summary(),
        command=click.get_current_context().meta[_TYPED],
        seed=seed,
        quick=quick,
        n_jobs=n_jobs,
    )
    if (out / MODEL).read_bytes() != saved.encode():
        raise PoolboostError(
            f"Another run has replaced {out / MODEL}, so this report was not written. Give each "
            "run its own --out."
        )
    write_atomically({out / REPORT: page}, inputs=dataset.inputs)
    note(f"Wrote {out / REPORT}")


def _predictions(model: Any, dataset: Dataset) -> pd.DataFrame:
    import numpy as np

    from poolboost.data.subgroups import with_subgroup_mates
    from poolboost.inspection.fitted import log_odds, with_known_accuracy
    from poolboost.likelihood.links import LOGIT
    from poolboost.models.saving.model_file import model_id

    tests = with_known_accuracy(model, dataset.tests)
    # The fit has already said what there is to say about these rows.
    with quietly():
        score = log_odds(model, dataset.X)
        if hasattr(model, "predict_interval"):
            columns = model.predict_interval(dataset.X).to_dict("series")
        else:
            columns = {"risk": LOGIT.risk(score)}
    posterior = tests.likelihood.posterior(np.nan_to_num(score))
    # A regression has no risk for a row with blanks, and so no posterior for its whole subgroup.
    posterior[with_subgroup_mates(tests, np.isnan(score))] = np.nan
    approximate = {} if tests.exact else {"method": "approximate"}
    return dataset.per_input_row(
        **columns, posterior=posterior, model=model_id(model), **approximate
    )
