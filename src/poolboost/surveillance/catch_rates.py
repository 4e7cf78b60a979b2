"""The infection rate of each week's catch, of which only a part may have been tested."""

import numpy as np
import pandas as pd

from poolboost.inference.clusters import critical_value
from poolboost.models.prevalence.estimate import PrevalenceMethod
from poolboost.surveillance.programme import CELL, RATES, STRATA, TOTAL, Programme
from poolboost.surveillance.smoothed import SmoothedRates

# A species or an area is usually tested if it was in half of this many weeks with a catch.
_WEEKS_OF_HABIT = 8


def untested_catch(programme: Programme, catches: pd.DataFrame) -> pd.DataFrame:
    """The cells whose species and area are usually tested, but have no result in that week.

    Their ``specimens`` are those caught. A week without any tests stays a gap.
    """
    rows = programme.rows
    wanted = (catches["catch"] > 0) & (catches["species"] >= 0) & catches["week"].isin(rows["week"])
    cells = catches[wanted].groupby(CELL)["catch"].sum().reset_index(name="specimens")
    tested = pd.MultiIndex.from_frame(cells[STRATA]).isin(pd.MultiIndex.from_frame(rows[STRATA]))
    cells = cells.assign(tested=tested)
    for key in ("species", "area"):
        by_week = cells.groupby([key, "week"])["tested"].mean() > 0
        share = by_week.groupby(key).transform(lambda x: x.rolling(_WEEKS_OF_HABIT, 1).mean())
        cells = cells.join((share >= 0.5).rename(f"usual_{key}"), on=[key, "week"])
    missed = ~cells["tested"] & cells["usual_species"] & cells["usual_area"]
    return cells.loc[missed, [*CELL, "specimens"]]


def rates_of_catch(
    programme: Programme,
    weeks: pd.DataFrame,
    catches: pd.DataFrame,
    smoothed: SmoothedRates,
    method: PrevalenceMethod,
) -> pd.DataFrame:
    """The `RATES` of each species' catch, by week and area, with all areas as ``TOTAL``.

    ``weighted`` marks where the standard rate was replaced, and ``modelled`` is the share of the
    catch that has the smoothed rate for want of results.
    """
    # Where every pool is positive the MLE is 1, as if one positive tube infected the whole catch.
    bounded = weeks["smoothed"].clip(lower=weeks["lower"])
    rates = weeks[RATES].assign(estimate=weeks["estimate"].mask(weeks["estimate"] >= 1, bounded))
    if programme.columns.species:
        rates = rates.drop(TOTAL, level="species")
    else:
        rates = rates.rename({TOTAL: 0}, level="species")

    cells, level = smoothed.tested, method.level
    if method.estimator == "mir":
        cells = cells.assign(infected=programme.counts(programme.rows, CELL)["positive_pools"])
    cells = cells.assign(weight=_sampling_weights(cells["specimens"], catches)).reset_index()
    rates = _weighted(rates, programme.with_all_areas(cells.assign(own_area=cells["area"])), level)
    return _with_untested(programme, rates, catches, smoothed, level)


def _sampling_weights(tested: "pd.Series", catches: pd.DataFrame) -> "pd.Series":
    """How many caught specimens each tested one stands for, by `CELL`.

    The tested traps of an area also stand for its other traps.
    """
    caught = catches.groupby(CELL)["catch"].sum()
    # A pool may hold the catch of other traps than the one that it is labelled with.
    own = caught.reindex(tested.index, fill_value=0).clip(lower=tested)
    covered = own.groupby(STRATA).sum()
    scale = caught.groupby(STRATA).sum().reindex(covered.index, fill_value=0) / covered
    return (own / tested).mul(scale)


def _weighted(rates: pd.DataFrame, cells: pd.DataFrame, level: float) -> pd.DataFrame:
    """The standard rates, but for those that are over a standard error from the weighted ones.

    The standard rate is a mean over the specimens tested, so it misleads where traps of unlike
    rates are tested in unlike shares. Over several areas it also misses that the positive pools of
    the worst hold several positives. Unequal weights widen every interval by Kish's design effect.
    """

    def total(name: str, power: int) -> "pd.Series":
        values = cells[name] * cells["weight"] ** power
        return values.groupby([cells[key] for key in STRATA]).sum().reindex(rates.index)

    estimate, lower, upper = (rates[name] for name in RATES)
    weighted = total("infected", 1) / total("specimens", 1)
    unweighted = total("infected", 0) / total("specimens", 0)
    several = cells.groupby(STRATA)["own_area"].nunique().reindex(rates.index) > 1
    bias = estimate.where(several, unweighted) - weighted
    biased = (bias.abs() > (upper - lower) / (2 * critical_value(level))) & (estimate > 0)
    centre = weighted.where(biased, estimate)

    effect = (total("expected", 2) * total("expected", 0) / total("expected", 1) ** 2).fillna(1)
    lower, reach = (centre * (limit / estimate) ** np.sqrt(effect) for limit in (lower, upper))
    # A rate at or near zero has no margin on the log scale.
    least = (upper - estimate) * effect.where(estimate == 0, 1)
    upper = np.fmax(reach, least).clip(upper=1)
    return rates.assign(estimate=centre, lower=lower.fillna(0), upper=upper, weighted=biased)


def _with_untested(
    programme: Programme,
    rates: pd.DataFrame,
    catches: pd.DataFrame,
    smoothed: SmoothedRates,
    level: float,
) -> pd.DataFrame:
    """Mix in the smoothed rate by its share of the catch. The errors are taken to go together."""
    if not len(smoothed.untested.cells):
        return rates.assign(modelled=0.0)
    cells = programme.with_all_areas(smoothed.untested.cells)
    predicted = smoothed.untested.summary(STRATA, cells, level)
    caught = programme.with_all_areas(catches).groupby(STRATA)["catch"].sum()
    share = cells.groupby(STRATA)["specimens"].sum() / caught.reindex(predicted.index)
    rates = rates.reindex(rates.index.union(predicted.index))
    tested = rates[RATES].reindex(predicted.index).fillna(predicted)
    rates.loc[predicted.index, RATES] = tested + (predicted - tested).mul(share, axis="index")
    return rates.assign(modelled=share.reindex(rates.index, fill_value=0))
