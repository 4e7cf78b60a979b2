"""From a user's covariates and tests to a model matrix that can be fitted, or a clear refusal."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from poolboost.arrays import Bools, Floats
from poolboost.data.covariates import learn_covariates, named_column
from poolboost.data.disclosure.rounding import rounded_range
from poolboost.data.frames import name_rows, rows_error
from poolboost.data.pooled_tests import PooledTests
from poolboost.data.subgroups import with_subgroup_mates
from poolboost.errors import InputError
from poolboost.feedback import quietly
from poolboost.inference.flatness import has_part
from poolboost.inference.pool_effects import and_pools
from poolboost.inference.scaling import Redundant
from poolboost.inference.sites.groupings import (
    POOLS,
    Grouping,
    groupings_of,
    require_estimable,
    site_columns,
    site_terms,
)
from poolboost.inference.solution import Solution
from poolboost.models.regression.formula.design import Design, Inputs, learn_design, undefined
from poolboost.models.regression.formula.expressions import (
    Labels,
    Values,
    blanks_in,
    columns_in,
    values_of,
)
from poolboost.models.regression.formula.parsing import Formula, parse
from poolboost.models.regression.settings import RegressionSettings
from poolboost.models.regression.small_cells import with_rare_levels_merged
from poolboost.text import counted, fold, listed, quoted, quoted_list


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

    def with_design(self, design: Design, *notes: str) -> "TrainingRows":
        with quietly():
            matrix = design.matrix(self.values, len(self.frame))
        inputs = replace(self.inputs, design=design)
        return replace(self, inputs=inputs, matrix=matrix, notes=[*self.notes, *notes])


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
    sites, place = formula.sites, {name: position for position, name in enumerate(frame.columns)}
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
    with quietly():
        matrix = design.matrix(values, tests.n_rows)
    _require_defined(matrix, design, frame)
    ranges = {
        name: rounded_range(float(column.min()), float(column.max()))
        for name, column in values.items()
        if not isinstance(column, Labels) and kinds[name] != "boolean"
    }
    inputs = Inputs(kinds, ranges, by_name, design)
    groupings = _groupings(columns, tests, formula, settings)
    return TrainingRows(inputs, frame, values, matrix, tests, notes, columns, groupings)


def _groupings(
    columns: pd.DataFrame, tests: PooledTests, formula: Formula, settings: RegressionSettings
) -> tuple[Grouping, ...]:
    """When lenient, without those that these rows cannot tell of."""
    groupings = groupings_of(columns, formula.random)
    if POOLS in formula.random:
        groupings = and_pools(groupings, tests)
    kept: list[Grouping] = []
    for grouping in groupings:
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
    random = site_terms(settings.random)
    if settings.formula is None:
        sites = {fold(name) for name in site_columns(random)}
        names = list(frame.columns) if covariates is None else covariates
        formula = Formula.additive([name for name in names if fold(name) not in sites])
    else:
        formula = parse(settings.formula)
    formula = formula.with_sites(random)
    named = [*formula.columns, *formula.sites]
    absent = {name for name in named if settings.lenient and not _has(frame, name)}
    random = [term for term in formula.random if not absent.intersection(site_columns(term))]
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
    names = quoted_list(blanks)
    if not used.any():
        raise InputError(
            f"Every pool has a blank in {names}. Impute, or leave that column out.", columns=blanks
        )
    notes.append(f"Left out {lost}: the whole pools with a blank in {names}.")
    return used


def _require_defined(matrix: Floats, design: Design, frame: pd.DataFrame) -> None:
    if (cells := undefined(matrix)).any():
        column = int(np.argwhere(cells)[0, 1])
        term = design.terms[column]
        raise rows_error(
            frame.index,
            cells[:, column],
            f"The term {quoted(design.term_name(term))} is undefined or infinite in",
            "Correct those values or change the term: log1p(x), for example, takes zeros.",
            [name for factor in term for name in columns_in(design.factors[factor].tree)],
        )


def with_usable_references(
    rows: TrainingRows, solution: Solution, formula: str | None
) -> TrainingRows | None:
    """The same model against other reference levels, or None if that would gain no estimate.

    Against a level with no positives every other level's coefficient is infinite, although those
    levels can be compared with one another. A rare species that sorts first does this.
    """
    if not solution.flat.tails.size:
        return None
    design = rows.design
    stated = {each.name for each in parse(formula).factors if each.options} if formula else set()
    factors, notes = list(design.factors), []
    for position, factor in enumerate(design.factors):
        columns = [which for which, term in enumerate(design.terms) if term == (position,)]
        if factor.name in stated or len(factor.levels) != len(columns) + 1:
            continue
        by_level = np.vstack([np.zeros(solution.objective.size), solution.contrasts[columns]])
        comparable = [
            np.count_nonzero(~has_part(by_level - level, solution.flat.tails)) for level in by_level
        ]
        if comparable[0] > 1 or max(comparable) == 1:
            continue
        chosen = int(np.lexsort(np.array([factor.shares, comparable]))[-1])
        order = [chosen, *(level for level in range(len(by_level)) if level != chosen)]
        factors[position] = replace(
            factor,
            levels=tuple(factor.levels[level] for level in order),
            shares=tuple(factor.shares[level] for level in order),
        )
        notes.append(
            f"The reference level of {quoted(factor.name)} is {quoted(factor.levels[chosen])}, "
            f"because no level has a finite estimate against {quoted(factor.levels[0])}."
        )
    return rows.with_design(replace(design, factors=tuple(factors)), *notes) if notes else None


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
