"""Predicted risk as one covariate changes and the others stay as they are."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from poolboost.arrays import Floats
from poolboost.data.disclosure.reports import SHOWN_ROWS
from poolboost.errors import InputError
from poolboost.feedback import quietly
from poolboost.inspection.averaging import Population, scored_population, typed_like
from poolboost.inspection.bootstrap import Bootstrap
from poolboost.inspection.fitted import known_covariates, without_sites
from poolboost.inspection.grids import DatePart, grid, has_levels
from poolboost.inspection.labels import SEPARATED
from poolboost.models.base import RiskModel
from poolboost.text import as_text

Scale: TypeAlias = Literal["risk", "log_odds"]
Profile: TypeAlias = Mapping[str, Any]

# Rows to average over. A band needs only the spread of the refits, which far fewer rows give.
_ROWS_FOR_ESTIMATE = 2000
_ROWS_FOR_BAND = 100


def effect(
    model: RiskModel,
    X: Any,
    covariate: str,
    *,
    scale: Scale = "risk",
    at: Profile | Sequence[Profile] | None = None,
    values: Sequence[Any] | None = None,
    part: DatePart | None = None,
    weights: ArrayLike | None = None,
    bands: Bootstrap | None = None,
) -> pd.DataFrame:
    """The prediction at each value of one covariate, averaged over the data or at a profile.

    Parameters
    ----------
    model : PoolBoost or PoolGLM
    X : table
        The rows to average over.
    covariate : str
    scale : {"risk", "log_odds"}
        What is averaged.
    at : dict or list of dict, optional
        Values at which other covariates are held; the rest are averaged over. A list gives a
        curve for each profile.
    values : list, optional
        By default, the middle 98% of a number's range, or every level with ten rows or more.
    part : {"season", "year"}, optional
        For a date: vary only its day of the year (1 to 365), or only its year.
    weights : array, optional
        One per row, such as ``tests.sizes`` for an average over specimens.
    bands : Bootstrap, optional
        From `bootstrap`; adds pointwise ``lower`` and ``upper`` limits. A level's limits also
        take in the likelihood-ratio interval from its own tests.

    Returns
    -------
    DataFrame
        ``covariate``, ``value`` and ``risk`` or ``log_odds``; ``profile`` and ``part`` if given.

    Examples
    --------
    >>> import numpy as np, pandas as pd, poolboost as pb
    >>> X = pd.DataFrame({"x": np.linspace(0, 1, 1000)})
    >>> tests = pb.simulate(0.2 * X.x, "dorfman:4", sensitivity=1, specificity=1, random_state=0)
    >>> curve = pb.effect(pb.PoolGLM().fit(X, tests), X, "x")
    >>> curve.risk.is_monotonic_increasing
    True
    """
    table, weights = scored_population(model, X, weights)
    (name,) = known_covariates(table, [covariate])
    if scale not in ("risk", "log_odds"):
        raise InputError(f"scale is {scale!r}. Give 'risk' or 'log_odds'.")
    if part is not None and (part not in ("season", "year") or table[name].dtype.kind != "M"):
        raise InputError("part is for a date, and is 'season' or 'year'.")
    points = grid(table[name], part) if values is None else list(values)
    if not points:
        raise InputError(
            f"{name} has too few rows to show: a level needs {SHOWN_ROWS}, a range twice that. "
            "State the values to use with `values=`."
        )
    shown = pd.Series(points) if part else typed_like(table[name], points)
    curves = []
    for profile in [at or {}] if at is None or isinstance(at, Mapping) else at:
        if name in known_covariates(table, list(profile)):
            raise InputError(f"{name} is the covariate that varies. Leave it out of `at=`.")
        population = Population.of(table, weights, profile).varying(name, part)
        curve = _estimate(model, population, shown, bands, scale=scale)
        labels = {"covariate": name, **({"part": part} if part else {})}
        if at is not None:
            labels["profile"] = ", ".join(
                f"{key} = {as_text(value)}" for key, value in profile.items()
            )
        columns = {scale if key == "estimate" else key: value for key, value in curve.items()}
        curves.append(pd.DataFrame({**labels, "value": shown, **columns}))
    if not curves:
        raise InputError("at is an empty list. Give at least one profile, or leave it out.")
    return pd.concat(curves, ignore_index=True)


def contrasts(
    model: RiskModel,
    X: Any,
    *,
    covariates: Sequence[str] | None = None,
    reference: Profile | None = None,
    weights: ArrayLike | None = None,
    bands: Bootstrap | None = None,
) -> pd.DataFrame:
    """The change in log-odds for each indicator, and for each level of each category.

    This is table 1 of Porter et al., averaged over the data where the model has interactions.

    Parameters
    ----------
    model, X, weights, bands
        As in `effect`.
    covariates : list of str, optional
        By default every category, and every other covariate with two values.
    reference : dict, optional
        The level to compare with, by covariate. By default an indicator's lower value and a
        category's commonest level.

    Returns
    -------
    DataFrame
        ``covariate``, ``value``, ``reference``, ``change`` and ``odds_ratio``; with ``bands``,
        also the ``lower`` and ``upper`` limits of the change.

    Examples
    --------
    >>> import numpy as np, pandas as pd, poolboost as pb
    >>> X = pd.DataFrame({"exposed": [0] * 10 + [1] * 10})
    >>> results = [1] * 2 + [0] * 8 + [1] * 5 + [0] * 5
    >>> tests = pb.PooledTests(np.arange(20)[:, None], results, sensitivity=1, specificity=1)
    >>> pb.contrasts(pb.PoolGLM().fit(X, tests), X).odds_ratio.round(3).tolist()
    [4.0]
    """
    table, weights = scored_population(model, X, weights)
    names = known_covariates(table if covariates else without_sites(model, table), covariates)
    reference = reference or {}
    known_covariates(table, list(reference))
    population = Population.of(table, weights, {})
    rows = []
    for name in names:
        column = table[name]
        if not has_levels(column):
            if covariates is None:
                continue
            raise InputError(f"{name} is neither an indicator nor a category. Use effect().")
        if len(levels := grid(column)) < 2:
            continue
        usual = column.mode().iloc[0] if column.dtype == "category" else levels[0]
        base = typed_like(column, [reference.get(name, usual)]).iloc[0]
        others = [level for level in levels if level != base]
        found = _estimate(
            model,
            population.varying(name),
            typed_like(column, [base, *others]),
            bands,
            scale="log_odds",
            against_first=True,
        )
        rows += [
            (name, level, base, *rest) for level, *rest in zip(others, *found.values(), strict=True)
        ]
    limits = ["lower", "upper"] if bands else []
    frame = pd.DataFrame(rows, columns=["covariate", "value", "reference", "change", *limits])
    with np.errstate(over="ignore"):
        return frame.assign(odds_ratio=np.exp(frame["change"].astype(float)))


def _estimate(
    model: RiskModel,
    population: Population,
    values: "pd.Series[Any]",
    bands: Bootstrap | None,
    *,
    scale: Scale,
    against_first: bool = False,
) -> dict[str, Floats]:
    """An average and its limits, found on the log-odds scale so that risks stay within 0 to 1."""

    def then(averages: Floats) -> Floats:
        return averages[1:] - averages[0] if against_first else averages

    with quietly():
        average = population.thinned(model, _ROWS_FOR_ESTIMATE).averager(values, scale == "risk")
        found = {"estimate": then(average(model))}
        if bands is not None:
            if not isinstance(bands, Bootstrap):
                raise InputError("bands must be the result of bootstrap(model, X, tests).")
            rough = population.thinned(model, _ROWS_FOR_BAND).averager(values, scale == "risk")
            margins = bands.margins(lambda refit: then(rough(refit)), model)
            down, up = np.where(np.abs(found["estimate"]) > SEPARATED, np.nan, margins)
            low, high = _own_limits(bands, population, values, against_first)
            found["lower"] = found["estimate"] + np.fmin(-down, np.minimum(low, 0))
            found["upper"] = found["estimate"] + np.fmax(up, np.maximum(high, 0))
    return {key: special.expit(value) if scale == "risk" else value for key, value in found.items()}


def _own_limits(
    bands: Bootstrap, population: Population, values: "pd.Series[Any]", against_first: bool
) -> Floats:
    """The shifts that each level's own tests allow, as two rows; NaN for a curve."""
    limits, name = bands.level_limits, population.name
    if not has_levels(limits.table[name]):
        return np.full((2, len(values) - against_first), np.nan)
    if against_first:
        base, *others = values
        return np.transpose([limits.of_contrast(name, value, base) for value in others])
    return np.transpose([limits.of_level(name, value) for value in values])
