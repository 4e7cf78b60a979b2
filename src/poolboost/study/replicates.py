"""Repeat a simulated study on independent random streams, keeping count of what goes wrong."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arguments import Seed, whole_number
from poolboost.errors import ConvergenceError, ConvergenceWarning
from poolboost.feedback import collecting, pass_on, warn
from poolboost.parallel import run_seeded

OUTCOMES = ("ok", "separated", "failed")
MAX_REPLICATES = 1_000_000


@dataclass(frozen=True)
class Replicates:
    """The results of a replicated study. Each list has an entry for every replicate, in order.

    Attributes
    ----------
    values : list
        What the study returned; None where it raised an error.
    outcomes : list of str
        ``"ok"``; ``"separated"`` if a fit warned that it reached no finite optimum; or
        ``"failed"`` if the study raised an error or returned NaN.
    messages : list of str
        That warning or error.
    """

    values: list[Any]
    outcomes: list[str]
    messages: list[str]

    @property
    def counts(self) -> dict[str, int]:
        """How many replicates had each outcome."""
        return {outcome: self.outcomes.count(outcome) for outcome in OUTCOMES}

    def table(self) -> pd.DataFrame:
        """A row for each replicate and a column for each estimate, indexed with the outcome."""
        rows = [{} if value is None else _named(value) for value in self.values]
        index = pd.MultiIndex.from_arrays(
            [range(len(rows)), self.outcomes], names=["replicate", "outcome"]
        )
        return pd.DataFrame(rows, index=index, dtype=np.float64)

    def summary(self, truth: Mapping[Any, float] | None = None) -> pd.DataFrame:
        """Each estimate's mean, median and spread over the ok replicates, beside the counts.

        ``mc_error`` is the standard error of the mean. ``truth`` adds ``bias`` and ``rmse``.
        """
        estimates = self.table()[np.equal(self.outcomes, "ok")]
        summary = pd.DataFrame(
            {
                "mean": estimates.mean(),
                "mc_error": estimates.sem(),
                "median": estimates.median(),
                "sd": estimates.std(),
            }
        )
        if truth is not None:
            errors = estimates - pd.Series(truth, dtype=np.float64)
            summary = summary.assign(bias=errors.mean(), rmse=(errors**2).mean() ** 0.5)
        return summary.assign(**self.counts)

    def __str__(self) -> str:
        counts = ", ".join(f"{count:,} {outcome}" for outcome, count in self.counts.items())
        commonest = Counter(filter(None, self.messages)).most_common(1)
        causes = "".join(f" Commonest cause ({count:,}): {text}" for text, count in commonest)
        return f"{len(self.outcomes):,} replicates: {counts}.{causes}"


def replicate(
    study: Callable[[np.random.Generator], Any],
    n_replicates: int,
    *,
    random_state: Seed = None,
    n_jobs: int | None = None,
    label: str | None = "Replicates",
) -> Replicates:
    """Run a simulation study many times, on processes, threads or a Dask cluster.

    Parameters
    ----------
    study : callable
        Takes a random generator, from which it must draw everything, and returns its estimates:
        a number, an array, a dict or a Series.
    n_replicates : int
        More replicates leave the earlier ones as they were.
    random_state : int, optional
        The results depend on this alone, not on the workers.
    n_jobs : int, optional
        The default is that of ``joblib.parallel_config``, or else every core.
    label : str or None
        The progress bar's caption.

    Returns
    -------
    Replicates
        Those that separate or fail are kept and counted, and one ``ConvergenceWarning`` says so.
        If every replicate raises an error, so does this function.

    Examples
    --------
    >>> import numpy as np, poolboost as pb
    >>> def study(rng):
    ...     run = pb.screen(np.full(100, 0.05), "dorfman:5", sensitivity=1, specificity=1,
    ...                     random_state=rng)
    ...     return {"tests": run.n_tests}
    >>> print(pb.replicate(study, 20, random_state=0, n_jobs=1))
    20 replicates: 20 ok, 0 separated, 0 failed.
    """
    count = whole_number("The number of replicates", n_replicates, 1, MAX_REPLICATES)
    attempts = run_seeded(
        partial(_attempt, study),
        range(count),
        random_state,
        n_jobs=n_jobs,
        label=label,
        prefer="processes",
        on_lost=lambda _: (None, "failed", "Its worker died, perhaps for want of memory."),
    )
    result = Replicates(*map(list, zip(*attempts, strict=True)))
    if all(value is None for value in result.values):
        raise ConvergenceError(f"No replicate gave a result. {result}")
    if result.counts["ok"] < count:
        warn(str(result), ConvergenceWarning)
    return result


def _attempt(
    study: Callable[[np.random.Generator], Any], _: int, rng: np.random.Generator
) -> tuple[Any, str, str]:
    with collecting() as notes:
        try:
            value = study(rng)
        except ConvergenceWarning as warning:
            return None, "separated", str(warning)
        except Exception as error:  # Whatever went wrong, the other replicates are worth having.
            return None, "failed", f"{type(error).__name__}: {error}"
    heard = [str(note) for note in notes if isinstance(note, ConvergenceWarning)]
    pass_on(note for note in notes if not isinstance(note, ConvergenceWarning))
    if heard:
        return value, "separated", heard[0]
    if any(np.any(pd.isna(part)) for part in _named(value).values()):
        return value, "failed", "The study returned a missing value."
    return value, "ok", ""


def _named(value: Any) -> dict[Any, Any]:
    if isinstance(value, Mapping | pd.Series):
        return dict(value.items())
    return dict(enumerate(np.ravel(value))) if np.ndim(value) else {"estimate": value}
