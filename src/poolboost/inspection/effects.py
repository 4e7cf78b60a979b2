"""Predicted risk as one covariate changes and the others stay as they are."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from poolboost.arguments import check_choice
from poolboost.arrays import Floats
from poolboost.data.disclosure.reports import SHOWN_ROWS
from poolboost.data.levels import level_codes
from poolboost.errors import InputError
from poolboost.feedback import quietly
from poolboost.inspection.averaging import EffectGrid, averager
from poolboost.inspection.bootstrap import Bootstrap
from poolboost.inspection.fitted import held_at, known_covariates, scored_population, without_sites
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
    check_choice("scale", scale, ("risk", "log_odds"))
    if part is not None and (part not in ("season", "year") or table[name].dtype.kind != "M"):
        raise InputError("part is for a date, and is 'season' or 'year'.")
    points = grid(table[name], part) if values is None else list(values)
    if not points:
        raise InputError(
            f"{name} has too few rows to show: a level needs {SHOWN_ROWS}, a range twice that. "
            "State the values to use with `values=`."
        )
    shown = pd.Series(points) if part else _typed_like(table[name], points)
    profiles = [at or {}] if at is None or isinstance(at, Mapping) else at
    if not profiles:
        raise InputError("at is an empty list. Give at least one profile, or leave it out.")
    grids = []
    for profile in profiles:
        if name in known_covariates(table, list(profile)):
            raise InputError(f"{name} is the covariate that varies. Leave it out of `at=`.")
        rows = table
        for held, value in profile.items():
            rows = held_at(rows, held, _typed_like(table[held], [value]))
        grids.append(EffectGrid.of(model, rows, weights, name, shown, part))
    found = _estimates(model, grids, bands, of_risk=scale == "risk")
    labels: dict[str, Any] = {"covariate": name} | ({"part": part} if part else {})
    if at is not None:
        texts = [", ".join(f"{k} = {as_text(v)}" for k, v in each.items()) for each in profiles]
        labels["profile"] = np.repeat(texts, len(shown)).tolist()
    labels["value"] = pd.concat([shown] * len(profiles), ignore_index=True)
    return pd.DataFrame(labels).join(found.rename(columns={"estimate": scale}))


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
    grids, compared = [], []
    for name in names:
        column = table[name]
        if covariates is not None and not has_levels(column):
            raise InputError(f"{name} is neither an indicator nor a category. Use effect().")
        if has_levels(column) and len(levels := grid(column)) > 1:
            usual = column.mode().iloc[0] if column.dtype == "category" else levels[0]
            base = _typed_like(column, [reference.get(name, usual)]).iloc[0]
            others = [level for level in levels if level != base]
            values = _typed_like(column, [base, *others])
            grids.append(EffectGrid.of(model, table, weights, name, values))
            compared += [(name, level, base) for level in others]
    found = pd.DataFrame(columns=["estimate", *["lower", "upper"] * bool(bands)], dtype=float)
    if grids:
        found = _estimates(model, grids, bands, against_first=True)
    frame = pd.DataFrame(compared, columns=["covariate", "value", "reference"])
    frame = frame.join(found.rename(columns={"estimate": "change"}))
    with np.errstate(over="ignore"):
        return frame.assign(odds_ratio=np.exp(frame["change"]))


def _typed_like(column: "pd.Series[Any]", values: Sequence[Any]) -> "pd.Series[Any]":
    """Values that a user stated, in the type of their column. None is a blank."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = column.cat.categories
        codes = level_codes(levels, values)
        for value, code in zip(values, codes, strict=True):
            if not pd.isna(value) and code is None:
                raise InputError(f"{column.name} has no level {value!r}. Give one that is in X.")
        values = [None if code is None else levels[code] for code in codes]
    try:
        return pd.Series(values, dtype=column.dtype)
    except (TypeError, ValueError) as error:
        raise InputError(f"{column.name} cannot take the values {list(values)!r}.") from error


def _estimates(
    model: RiskModel,
    grids: list[EffectGrid],
    bands: Bootstrap | None,
    *,
    of_risk: bool = False,
    against_first: bool = False,
) -> pd.DataFrame:
    """Averages and their limits, found on the log-odds scale so that risks stay within 0 to 1."""
    if not isinstance(bands, Bootstrap | None):
        raise InputError("bands must be the result of bootstrap(model, X, tests).")

    def statistic(limit: int) -> Callable[[RiskModel], Floats]:
        average = averager(grids, limit, of_risk=of_risk)
        return lambda fit: np.concatenate(
            [means[1:] - means[0] if against_first else means for means in average(fit)]
        )

    with quietly():
        estimate = statistic(_ROWS_FOR_ESTIMATE)(model)
        found = pd.DataFrame({"estimate": estimate})
        if bands is not None:
            margins = bands.margins(statistic(_ROWS_FOR_BAND), model)
            down, up = np.where(np.abs(estimate) > SEPARATED, np.nan, margins)
            limits = bands.level_limits
            low, high = np.vstack(
                [limits.of(each.name, each.values, against_first) for each in grids]
            ).T
            found["lower"] = estimate + np.fmin(-down, np.minimum(low, 0))
            found["upper"] = estimate + np.fmax(up, np.maximum(high, 0))
    return found.apply(special.expit) if of_risk else found
