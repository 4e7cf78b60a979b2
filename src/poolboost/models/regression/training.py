"""From a user's covariates and tests to a model matrix that can be fitted, or a clear refusal."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from poolboost.arrays import Bools, Floats
from poolboost.data.covariates import learn_covariates
from poolboost.data.disclosure.rounding import rounded_range
from poolboost.data.frames import name_rows, named_column
from poolboost.data.pooled_tests import PooledTests
from poolboost.data.subgroups import with_subgroup_mates
from poolboost.errors import InputError
from poolboost.inference.scaling import Redundant
from poolboost.inference.sites.groupings import (
    Grouping,
    groupings_of,
    require_estimable,
    site_columns,
)
from poolboost.models.regression.formula.design import Design, learn_design
from poolboost.models.regression.formula.expressions import (
    Labels,
    Values,
    blanks_in,
    columns_in,
    values_of,
)
from poolboost.models.regression.formula.parsing import Formula, parse
from poolboost.models.regression.inputs import Inputs, undefined
from poolboost.models.regression.settings import RegressionSettings
from poolboost.models.regression.small_cells import with_rare_levels_merged
from poolboost.text import counted, fold, listed, quoted


@dataclass(frozen=True)
class TrainingRows:
    """The tested rows that are fitted: as given, typed, as values, and as a model matrix."""

    inputs: Inputs
    frame: pd.DataFrame
    values: Values
    matrix: Floats
    tests: PooledTests
    notes: list[str]
    covariates: pd.DataFrame
    groupings: tuple[Grouping, ...]
    clusters_found: tuple[str, ...] = ()

    @property
    def design(self) -> Design:
        return self.inputs.design

    def written_out(self) -> "TrainingRows":
        """With a row for each pool that the tests' repeats count."""
        rows, tests = self.tests.written_out()
        return replace(
            self,
            frame=self.frame.iloc[rows],
            values={name: column[rows] for name, column in self.values.items()},
            matrix=self.matrix[rows],
            tests=tests,
            covariates=self.covariates.iloc[rows],
            groupings=tuple(replace(each, codes=each.codes[rows]) for each in self.groupings),
        )

    def without(self, positions: list[int]) -> "TrainingRows":
        inputs = replace(self.inputs, design=self.design.without(positions))
        return replace(self, inputs=inputs, matrix=np.delete(self.matrix, positions, axis=1))


def prepare(
    frame: pd.DataFrame,
    tests: PooledTests,
    settings: RegressionSettings,
    *,
    by_name: bool = True,
    covariates: list[str] | None = None,
) -> TrainingRows:
    """Without a formula, each of the ``covariates`` is a term, or else each column."""
    formula = _formula(frame, settings, covariates)
    sites = [name for name in site_columns(formula.random) if name not in formula.columns]
    place = {name: position for position, name in enumerate(frame.columns)}
    names = sorted([*formula.columns, *sites], key=lambda name: place.get(name, len(place)))
    kinds, columns = learn_covariates(frame, names, [*formula.categorical, *sites])
    values = values_of(columns, kinds)

    notes: list[str] = []
    used = _usable_rows(values, frame, tests, notes, drop_blanks=settings.missing == "drop")
    if not used.all():
        values = {name: column[used] for name, column in values.items()}
        frame, columns, tests = frame[used], columns[used], tests[used]
    values = {name: column for name, column in values.items() if name not in sites}
    merge = settings.rare == "merge"
    learned_from = with_rare_levels_merged(values, tests, notes) if merge else values
    design = learn_design(formula, learned_from, tests.repeats, lenient=settings.lenient)
    matrix = design.matrix(values, tests.n_rows, [])
    _require_defined(matrix, design, frame)
    ranges = {
        name: rounded_range(float(column.min()), float(column.max()))
        for name, column in values.items()
        if not isinstance(column, Labels) and kinds[name] != "boolean"
    }
    inputs, groupings = (
        Inputs(kinds, ranges, by_name, design),
        _groupings(columns, tests, formula, settings),
    )
    return TrainingRows(inputs, frame, values, matrix, tests, notes, columns, groupings)


def _groupings(
    columns: pd.DataFrame, tests: PooledTests, formula: Formula, settings: RegressionSettings
) -> tuple[Grouping, ...]:
    """When lenient, without those that these rows cannot tell of."""
    kept: list[Grouping] = []
    for grouping in groupings_of(columns, formula.random):
        try:
            require_estimable([*kept, grouping], tests)
            kept.append(grouping)
        except InputError:
            if not settings.lenient:
                raise
    return tuple(kept)


def _formula(
    frame: pd.DataFrame, settings: RegressionSettings, covariates: list[str] | None
) -> Formula:
    """When lenient, without the terms whose columns the frame lacks."""
    if settings.formula is None:
        sites = {fold(name) for name in site_columns(settings.random)}
        names = list(frame.columns) if covariates is None else covariates
        formula = Formula.additive([name for name in names if fold(name) not in sites])
    else:
        formula = parse(settings.formula)
    random = [*settings.random, *formula.random]
    named = [*formula.columns, *site_columns(random)]
    absent = {name for name in named if settings.lenient and not _has(frame, name)}
    random = [term for term in random if not absent.intersection(site_columns(term))]
    terms = tuple(
        term
        for term in formula.terms
        if not any(absent.intersection(columns_in(factor.tree)) for factor in term)
    )
    intercept = formula.intercept or len(terms) < len(formula.terms)
    return Formula(intercept, terms, tuple(random))


def _has(frame: pd.DataFrame, name: str) -> bool:
    try:
        named_column(frame, name)
    except InputError:
        return False
    return True


def _usable_rows(
    values: Values, frame: pd.DataFrame, tests: PooledTests, notes: list[str], *, drop_blanks: bool
) -> Bools:
    tested = tests.tested
    blanks = {
        name: rows for name, each in values.items() if (rows := blanks_in(each) & tested).any()
    }
    if not blanks:
        return tested
    blank = np.any(list(blanks.values()), axis=0)
    used = tested & ~with_subgroup_mates(tests, blank)
    lost = f"{int((tested & ~used).sum()):,} of {counted(tested.sum(), 'tested row')}"
    if not drop_blanks:
        places = [
            f"{quoted(name)} is blank in {name_rows(frame.index, np.flatnonzero(rows))}"
            for name, rows in blanks.items()
        ]
        raise InputError(
            f"{'; '.join(places)}. A row cannot be dropped from its pool. Give a category's blanks "
            "a level of their own, such as 'unknown'; impute the values; or leave out the whole "
            f"pools, {lost}, with `missing='drop'`.",
            rows=frame.index[blank],
            columns=blanks,
        )
    names = listed([quoted(name) for name in blanks])
    if not used.any():
        raise InputError(
            f"Every pool has a blank in {names}. Impute, or leave that column out.", columns=blanks
        )
    notes.append(f"Left out {lost}: the whole pools with a blank in {names}.")
    return used


def _require_defined(matrix: Floats, design: Design, frame: pd.DataFrame) -> None:
    if (cells := undefined(matrix)).any():
        column = int(np.argwhere(cells)[0, 1])
        rows, term = np.flatnonzero(cells[:, column]), design.terms[column]
        raise InputError(
            f"The term {quoted(design.term_name(term))} is undefined or infinite in "
            f"{name_rows(frame.index, rows)}. Correct those values or change the term: log1p(x), "
            "for example, takes zeros.",
            rows=frame.index[rows],
            columns=[name for factor in term for name in columns_in(design.factors[factor].tree)],
        )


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
