"""Groups of rows that share covariates' values, and a model of all that is smooth about them."""

import math
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import sparse

from poolboost.arrays import Floats, Ints
from poolboost.data.codes import indicator_matrix, is_within, joint_codes
from poolboost.data.covariates import as_numbers, learn_covariates

_ROWS_PER_GROUP = 2.5
_FEWEST_SITES = 5
# Fewer steps of a scale than this, such as years of school, are a category in all but name.
FEWEST_STEPS = 12
_STEPS_PER_KNOT = 3
_MOST_KNOTS = 200
_MOST_LEVELS = 200
_USUAL_KNOTS = 5
_MOST_COMBINED = 12
_MOST_OCCUPIED = 0.7
_SAMPLE = 4000


@dataclass(frozen=True)
class CodedCovariate:
    """``codes`` index the sorted distinct ``values``, with one more code for a blank."""

    name: str
    kind: str
    numbers: Floats

    @cached_property
    def values(self) -> Floats:
        return np.unique(self.numbers[np.isfinite(self.numbers)])

    @cached_property
    def codes(self) -> Ints:
        return np.searchsorted(self.values, np.where(self.numbers == -np.inf, np.nan, self.numbers))

    @property
    def ordered(self) -> bool:
        return self.kind in ("number", "date") and len(self.values) > 2

    @property
    def irregular(self) -> bool:
        """Whether the values look measured, as a trap's altitude does, and not steps on a scale."""
        if self.kind != "number" or len(self.values) < _FEWEST_SITES:
            return False
        # Neighbouring gaps between random values differ by a median factor of three.
        return bool(np.median(np.abs(np.diff(np.log(np.diff(self.values))))) > 0.3)

    @property
    def round(self) -> bool:
        """Whether most values have two significant digits at most, as doses and bands do."""
        return bool(np.mean([float(f"{value:.2g}") == value for value in self.values]) > 0.5)


@dataclass(frozen=True)
class SharedValues:
    """A partition of the rows. ``shared`` are the covariates that are constant in each group.

    ``sites`` says that the groups look like places, and not like steps of age or time.
    """

    codes: Ints
    count: int
    names: tuple[str, ...]
    shared: tuple[CodedCovariate, ...]
    sites: bool


def coded_covariates(X: pd.DataFrame) -> list[CodedCovariate]:
    kinds, table = learn_covariates(X)
    found = []
    for name, kind in kinds.items():
        column = table[name]
        if kind == "category":
            column = column.cat.codes.where(column.notna())
        found.append(CodedCovariate(name, kind, as_numbers(column)))
    return found


def groupings_in(covariates: list[CodedCovariate], repeats: Ints) -> list[SharedValues]:
    """The partitions worth testing: sites first, and then the finest first.

    One category alone is never one, since the differences between its levels are its effect.
    """
    most = repeats.sum() / _ROWS_PER_GROUP
    shared = [each for each in covariates if each.ordered and len(each.values) <= most]
    found: list[SharedValues] = []
    for covariate in shared:
        codes = covariate.codes
        for other in shared:
            if other is not covariate and _go_together(codes, other.codes, repeats):
                codes = joint_codes(codes, other.codes)
        count = int(codes.max()) + 1
        if count > most or any(g.count == count and is_within(codes, g.codes) for g in found):
            continue
        constant = tuple(each for each in covariates if is_within(codes, each.codes))
        measured = [each for each in constant if each.irregular]
        sites = any(count >= FEWEST_STEPS or len(measured) > 1 or not c.round for c in measured)
        if sites or count >= FEWEST_STEPS:
            names = tuple(each.name for each in constant if each.ordered)
            timed = any(each.kind == "date" and is_within(each.codes, codes) for each in constant)
            found.append(SharedValues(codes, count, names, constant, sites and not timed))
    found += _rare_combinations(covariates, repeats)
    found = [each for each in found if not any(_merges_a_few(each, other) for other in found)]
    return sorted(found, key=lambda grouping: (not grouping.sites, -grouping.count))


def _rare_combinations(covariates: list[CodedCovariate], repeats: Ints) -> list[SharedValues]:
    """Covariates with few values each, such as a trap's habitat and type, may name sites together.

    Many of their combinations are then missing, and yet none is rare, as some are in a survey.
    """
    chosen = [each for each in covariates if 1 < len(each.values) < FEWEST_STEPS][:_MOST_COMBINED]
    if math.prod(len(each.values) for each in chosen) * _MOST_OCCUPIED < FEWEST_STEPS:
        return []
    rng = np.random.default_rng(0)
    rows = rng.choice(len(repeats), _SAMPLE, p=repeats / repeats.sum())
    rows, copies = np.unique(rows, return_counts=True)
    rows = rows.repeat(np.minimum(copies, repeats[rows]))
    drawn = {each.name: each.codes[rows] for each in chosen}
    both = {name: np.array([codes, rng.permutation(codes)]) for name, codes in drawn.items()}

    def occupied(some: list[CodedCovariate]) -> float:
        cells = sum(both[each.name] * FEWEST_STEPS**place for place, each in enumerate(some))
        seen, by_chance = 1 + np.count_nonzero(np.diff(np.sort(cells)), axis=1)
        return float(seen / by_chance)

    # A covariate that varies within the sites multiplies both counts alike.
    while len(chosen) > 2:
        fewer = min(([c for c in chosen if c is not left_out] for left_out in chosen), key=occupied)
        if occupied(fewer) > 1.1 * occupied(chosen):
            break
        chosen = fewer
    if occupied(chosen) > _MOST_OCCUPIED:
        return []
    codes = reduce(joint_codes, (each.codes for each in chosen))
    sizes = np.bincount(codes, repeats)
    if len(sizes) < FEWEST_STEPS or np.quantile(sizes, 0.1) < max(sizes.mean() / 10, 3):
        return []
    constant = tuple(each for each in covariates if is_within(codes, each.codes))
    return [SharedValues(codes, len(sizes), tuple(each.name for each in chosen), constant, False)]


def _merges_a_few(coarse: SharedValues, fine: SharedValues) -> bool:
    """Whether one is the other but for some groups that have the same value by chance."""
    return 0.7 * fine.count < coarse.count < fine.count and is_within(fine.codes, coarse.codes)


def _go_together(one: Ints, other: Ints, repeats: Ints) -> bool:
    """Whether few of the possible pairs of values occur, as with latitude and longitude.

    A covariate that merely subdivides the groups, as a trap's daily temperature does, is left out.
    """
    if is_within(other, one) or is_within(one, other):
        return False
    (rows, times), (other_rows, other_times) = (
        np.unique(np.bincount(codes, repeats), return_counts=True) for codes in (one, other)
    )
    by_chance = times @ -np.expm1(-np.outer(rows, other_rows) / repeats.sum()) @ other_times
    return bool(joint_codes(one, other).max() + 1 < by_chance / 2)


def smooth_design(covariates: list[CodedCovariate], grouping: SharedValues) -> sparse.csr_array:
    """An additive model, flexible enough that a misfitted curve does not pass for clustering.

    The shared covariates leave most of the groups' degrees of freedom for the test.
    """
    count, shared = grouping.count, [each for each in grouping.shared if each.ordered]
    if grouping.sites:
        knots = int(np.clip(1 + count // (5 * len(shared)), 2, _USUAL_KNOTS))
    else:
        knots = int(np.clip(1 + count // (_STEPS_PER_KNOT * len(grouping.names)), 2, _MOST_KNOTS))
    columns = [sparse.csr_array(np.ones((len(grouping.codes), 1)))]
    for covariate in covariates:
        constant = any(covariate is each for each in grouping.shared)
        if covariate.ordered:
            own = knots if constant else _USUAL_KNOTS
            if covariate.kind == "date" and not (constant and grouping.sites):
                own = int(np.clip(len(covariate.values) // _STEPS_PER_KNOT, 2, _MOST_KNOTS))
            columns.append(_spline(covariate, own)[covariate.codes])
        elif len(covariate.values) <= (count / 2 if constant else _MOST_LEVELS):
            columns.append(indicator_matrix(covariate.codes, len(covariate.values) + 1))
    if count >= 10 * len(shared) ** 2:
        ranks = [each.codes / len(each.values) - 0.5 for each in shared]
        columns += [sparse.csr_array(4 * (a * b)[:, None]) for a, b in combinations(ranks, 2)]
    return sparse.hstack(columns, format="csr")


def _spline(covariate: CodedCovariate, width: int) -> sparse.csr_array:
    """That many B-splines, with a row for each value and then one for a blank."""
    from scipy.interpolate import BSpline

    values = covariate.values
    width = min(width, len(values))
    degree = min(3, width - 1)
    knots = np.pad(np.quantile(values, np.linspace(0, 1, width - degree + 1)), degree, "edge")
    return sparse.block_diag([BSpline.design_matrix(values, knots, degree), [[1.0]]], "csr")
