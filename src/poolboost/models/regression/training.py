"""From a user's covariates and tests to a model matrix that can be fitted, or a clear refusal."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from poolboost.arrays import Bools, Floats, Ints
from poolboost.data.disclosure.rounding import rounded_range
from poolboost.data.frames import as_frame, has_names, named_column
from poolboost.data.pooled_tests import PooledTests
from poolboost.data.subgroups import with_subgroup_mates
from poolboost.errors import InputError
from poolboost.inference.scaling import Redundant
from poolboost.models.regression import rare
from poolboost.models.regression.formula.covariates import is_blank, read_values, take
from poolboost.models.regression.formula.design import Design, learn_design
from poolboost.models.regression.formula.expressions import Labels, Values, columns_in
from poolboost.models.regression.formula.parsing import Formula, parse
from poolboost.text import counted, listed, quoted

NameRows: TypeAlias = Callable[[Ints], str]
_LARGEST = 1e100


@dataclass(frozen=True)
class Inputs:
    """How to turn any table into the model matrix. ``ranges`` are rounded outward."""

    kinds: dict[str, str]
    ranges: dict[str, tuple[float, float]]
    by_name: bool
    design: Design

    def matrix(self, X: Any, notes: list[str]) -> Floats:
        """The model matrix, with NaN throughout a row that has no prediction."""
        frame = as_frame(X)
        if self.kinds and not (has_names(X) and (self.by_name or set(self.kinds) <= set(frame))):
            frame = self._by_position(frame)
        values = read_values(frame, self.kinds)[1]
        matrix = self.design.matrix(values, len(frame), notes)
        for name, (low, high) in self.ranges.items():
            column = values[name]
            assert not isinstance(column, Labels)
            if outside := np.count_nonzero((column < low) | (column > high)):
                notes.append(
                    f"{quoted(name)} is outside the training range, about {low:.6g} to {high:.6g}, "
                    f"in {counted(int(outside), 'row')}. The model is extrapolated there."
                )
        if (unusable := _unusable(matrix)).any():
            matrix[unusable] = np.nan
            blank = [quoted(name) for name, column in values.items() if is_blank(column).any()]
            cause = f"a blank in {listed(blank)}" if blank else "a term that is not defined there"
            notes.append(f"No prediction for {counted(int(unusable.sum()), 'row')} with {cause}.")
        return matrix

    def _by_position(self, frame: pd.DataFrame) -> pd.DataFrame:
        if not self.by_name and set(self.kinds) < set(frame) and self.design_skips_columns:
            return frame
        if frame.shape[1] != len(self.kinds):
            raise InputError(
                f"X has {counted(frame.shape[1], 'column')}, and the model was fitted on "
                f"{len(self.kinds)}: {listed(list(self.kinds), 10)}. Give those, in that order."
            )
        return frame.set_axis(list(self.kinds), axis="columns")

    @property
    def design_skips_columns(self) -> bool:
        """Whether a formula picked some columns of an array, such as x0 and x2."""
        return list(self.kinds) != [f"x{position}" for position in range(len(self.kinds))]


@dataclass(frozen=True)
class Training:
    """The tested rows that are fitted; ``rows`` marks them among all."""

    inputs: Inputs
    rows: Bools
    matrix: Floats
    tests: PooledTests
    notes: list[str]
    small_cells: list[str]

    def without(self, positions: list[int]) -> "Training":
        inputs = replace(self.inputs, design=self.inputs.design.without(positions))
        return replace(self, inputs=inputs, matrix=np.delete(self.matrix, positions, axis=1))


def frame_for(X: Any, tests: PooledTests) -> pd.DataFrame:
    """``X`` as a frame, once it is known to match the tests. None stands for no covariates."""
    if not isinstance(tests, PooledTests):
        raise InputError(
            f"The second argument must be PooledTests, not {type(tests).__name__}. Build it with "
            "poolboost.read or poolboost.PooledTests."
        )
    frame = pd.DataFrame(index=range(tests.n_rows)) if X is None else as_frame(X)
    if len(frame) != tests.n_rows:
        raise InputError(
            f"X has {counted(len(frame), 'row')}, but the tests cover {tests.n_rows:,}. Give one "
            "row of covariates for each row of the tests; n_rows= counts rows in no test."
        )
    return frame


def only(frame: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    return pd.DataFrame({name: named_column(frame, name) for name in names}, frame.index)


def rows_by_position(rows: Ints) -> str:
    shown = listed(rows[:5].tolist(), 5, len(rows))
    return f"{'row' if len(rows) == 1 else 'rows'} {shown} (counting from 0)"


def prepare(
    X: Any,
    tests: PooledTests,
    formula: str | None,
    *,
    drop_blanks: bool,
    merge_rare: bool,
    lenient: bool,
    name_rows: NameRows = rows_by_position,
) -> Training:
    frame = frame_for(X, tests)
    if not frame.columns.is_unique:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"X has two columns named {quoted(twice)}. Rename or drop one.")
    terms = Formula.additive(list(frame.columns)) if formula is None else parse(formula)
    if lenient and formula is not None:
        terms = _available(terms, frame)
    categorical, place = terms.categorical, {name: i for i, name in enumerate(frame.columns)}
    names = sorted(terms.columns, key=lambda name: place.get(name, len(place)))
    kinds, values = read_values(frame, {n: "category" if n in categorical else None for n in names})

    notes: list[str] = []
    used = _usable_rows(values, tests, drop_blanks, name_rows, notes)
    if not used.all():
        values, tests = take(values, used), tests[used]
    learned_from = rare.merged(values, tests.sizes, notes) if merge_rare else values
    design = learn_design(terms, learned_from, tests.n_rows, lenient=lenient)
    matrix = design.matrix(values, tests.n_rows, [])
    if (undefined := _unusable(matrix)).any():
        column = int(np.argmax(~(np.abs(matrix[undefined][0]) < _LARGEST)))
        rows = np.flatnonzero(used)[~(np.abs(matrix[:, column]) < _LARGEST)]
        raise InputError(
            f"The term {quoted(design.term_name(design.terms[column]))} is undefined or infinite "
            f"in {name_rows(rows)}. Correct those values or change the term: log1p(x), for "
            "example, takes zeros."
        )
    ranges = {
        name: rounded_range(float(column.min()), float(column.max()))
        for name, column in values.items()
        if not isinstance(column, Labels) and kinds[name] != "boolean"
    }
    inputs, cells = (
        Inputs(kinds, ranges, has_names(X), design),
        rare.small_cells(design, values, tests.sizes),
    )
    return Training(inputs, used, matrix, tests, notes, cells)


def _unusable(matrix: Floats) -> Bools:
    return np.asarray(~(np.abs(matrix) < _LARGEST).all(axis=1))


def _available(formula: Formula, frame: pd.DataFrame) -> Formula:
    """The formula without the terms whose columns the frame lacks."""
    absent = set()
    for name in formula.columns:
        try:
            named_column(frame, name)
        except InputError:
            absent.add(name)
    terms = tuple(
        term
        for term in formula.terms
        if not any(absent.intersection(columns_in(factor.tree)) for factor in term)
    )
    return Formula(formula.intercept or len(terms) < len(formula.terms), terms)


def whole_subgroups_without(rows: Bools, tests: PooledTests) -> Bools:
    """The tested rows whose subgroup holds none of these rows."""
    return tests.tested & ~with_subgroup_mates(tests, rows)


def _usable_rows(
    values: Values, tests: PooledTests, drop_blanks: bool, name_rows: NameRows, notes: list[str]
) -> Bools:
    tested = tests.tested
    if not tested.any():
        raise InputError("There are no tests to fit. Check the result columns.")
    blanks = {
        name: rows for name, each in values.items() if (rows := is_blank(each) & tested).any()
    }
    if not blanks:
        return tested
    used = whole_subgroups_without(np.any(list(blanks.values()), axis=0), tests)
    lost = f"{int((tested & ~used).sum()):,} of {counted(int(tested.sum()), 'tested row')}"
    if not drop_blanks:
        places = [
            f"{quoted(n)} is blank in {name_rows(np.flatnonzero(r))}" for n, r in blanks.items()
        ]
        raise InputError(
            f"{'; '.join(places)}. A row cannot be dropped from its pool. Give a category's blanks "
            "a level of their own, such as 'unknown'; impute the values; or leave out the whole "
            f"subgroups, {lost}, with --missing drop (missing='drop' in Python)."
        )
    names = listed([quoted(name) for name in blanks])
    if not used.any():
        raise InputError(
            f"Every subgroup has a blank in {names}. Impute, or leave that column out."
        )
    notes.append(f"Left out {lost}: the whole subgroups with a blank in {names}.")
    return used


def collinear(problem: Redundant, design: Design) -> InputError:
    names = design.names
    causes = []
    for position, partners in problem.partners.items():
        others = listed([quoted(names[partner]) for partner in partners], 8)
        cause = f"is a linear combination of {others}" if partners else "is constant"
        causes.append(f"{quoted(names[position])} {cause}")
    more = f"; and {len(causes) - 5:,} more" if len(causes) > 5 else ""
    return InputError(
        f"Some terms are collinear in the tested rows, so their effects cannot be told apart: "
        f"{'; '.join(causes[:5])}{more}. Leave out one term of each set, or combine sparse levels."
    )
