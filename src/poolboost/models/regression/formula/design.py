"""The model matrix: which columns a formula gives, and their values on any rows."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from poolboost.arrays import Bools, Floats, Ints
from poolboost.data.covariates import INTERCEPT, LARGEST_VALUE, select_covariates
from poolboost.data.frames import has_names
from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.models.regression.formula.expressions import (
    Labels,
    Values,
    blanks_in,
    columns_in,
    values_of,
)
from poolboost.models.regression.formula.factors import Factor, learn_factor
from poolboost.models.regression.formula.parsing import MAX_COEFFICIENTS, Formula
from poolboost.text import counted, listed, quoted

MAX_MATRIX_CELLS = 200_000_000


@dataclass(frozen=True)
class TermBlock:
    """The products of the columns of some factors, given by position.

    A category among ``every_level`` keeps the column of its reference level.
    """

    term: tuple[int, ...]
    factors: tuple[int, ...]
    every_level: tuple[int, ...] = ()


@dataclass(frozen=True)
class Design:
    """``omitted`` holds the positions, among all the blocks' columns, of those left out."""

    factors: tuple[Factor, ...]
    blocks: tuple[TermBlock, ...]
    omitted: tuple[int, ...] = ()

    @property
    def intercept(self) -> bool:
        return not self.blocks[0].factors

    def _factor_names(self, block: TermBlock) -> list[list[str]]:
        return [self.factors[i].names(every_level=i in block.every_level) for i in block.factors]

    @cached_property
    def full_width(self) -> int:
        return sum(math.prod(map(len, self._factor_names(block))) for block in self.blocks)

    @cached_property
    def _columns(self) -> list[tuple[str, tuple[int, ...]]]:
        columns = [
            (":".join(parts[::-1]) or INTERCEPT, block.term)
            for block in self.blocks
            for parts in itertools.product(*self._factor_names(block)[::-1])
        ]
        return [column for position, column in enumerate(columns) if position not in self.omitted]

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self._columns]

    @property
    def terms(self) -> list[tuple[int, ...]]:
        """For each column, the factors of its term."""
        return [term for _, term in self._columns]

    @property
    def effects(self) -> list[str]:
        """The coefficients that mean something alone, unlike the intercept and a curve's."""
        return [
            name
            for name, term in self._columns
            if term and all(self.factors[position].curve is None for position in term)
        ]

    def term_name(self, term: tuple[int, ...]) -> str:
        return ":".join(self.factors[position].name for position in term) or INTERCEPT

    def matrix(self, values: Values, count: int) -> Floats:
        """(rows, columns), not finite where a value is blank or a transform undefined."""
        by_factor = [factor.columns(values, count) for factor in self.factors]
        matrix = np.ones((count, self.full_width), order="F")
        position = 0
        for block in self.blocks:
            parts = [
                by_factor[i].T[bool(self.factors[i].levels) and i not in block.every_level :]
                for i in block.factors
            ]
            for columns in itertools.product(*parts[::-1]):
                with np.errstate(invalid="ignore", over="ignore"):
                    for column in columns:
                        matrix[:, position] *= column
                position += 1
        return np.delete(matrix, self.omitted, axis=1) if self.omitted else matrix


@dataclass(frozen=True)
class Inputs:
    """What turns any table into a model matrix. The ``ranges`` are rounded outward."""

    kinds: dict[str, str]
    ranges: dict[str, tuple[float, float]]
    by_name: bool
    design: Design

    def matrix(self, X: Any) -> Floats:
        """The model matrix, with NaN throughout a row that has no prediction."""
        # New rows may lack the columns that only name sites.
        used = {name for factor in self.design.factors for name in columns_in(factor.tree)}
        kinds = {name: kind for name, kind in self.kinds.items() if name in used}
        columns = select_covariates(X, kinds if has_names(X) else self.kinds, by_name=self.by_name)
        values = values_of(columns, kinds)
        matrix = self.design.matrix(values, len(columns))
        for name, (low, high) in self.ranges.items():
            column = values[name]
            assert not isinstance(column, Labels)
            if outside := np.count_nonzero((column < low) | (column > high)):
                warn(
                    f"{quoted(name)} is outside the training range, about {low:.6g} to {high:.6g}, "
                    f"in {counted(outside, 'row')}. The model is extrapolated there."
                )
        if (unusable := undefined(matrix).any(axis=1)).any():
            matrix[unusable] = np.nan
            blank = [quoted(name) for name, column in values.items() if blanks_in(column).any()]
            cause = f"a blank in {listed(blank)}" if blank else "a term that is not defined there"
            warn(f"No prediction for {counted(unusable.sum(), 'row')} with {cause}.")
        return matrix


def undefined(matrix: Floats) -> Bools:
    return np.asarray(~(np.abs(matrix) < LARGEST_VALUE))


def learn_design(formula: Formula, values: Values, repeats: Ints, *, lenient: bool) -> Design:
    factors = tuple(
        learn_factor(each, values, repeats, lenient=lenient) for each in formula.factors
    )
    position = {factor.name: index for index, factor in enumerate(factors)}
    terms = [tuple(position[factor.name] for factor in term) for term in formula.terms]
    design = Design(factors, _blocks([()] * formula.intercept + terms, factors))
    width, count = design.full_width, len(repeats)
    if width > MAX_COEFFICIENTS or width * count > MAX_MATRIX_CELLS:
        raise InputError(
            f"This model has {width:,} coefficients for {count:,} rows. The limits are "
            f"{MAX_COEFFICIENTS:,} coefficients, and {MAX_MATRIX_CELLS:,} for their product with "
            "the rows. Combine levels, give traps or sites as `random=`, or use boosting."
        )
    for factor in factors if not lenient else ():
        if len(factor.levels) == 1:
            raise InputError(
                f"{quoted(factor.name)} is the same in every tested row, so it has no effect to "
                "estimate. Leave it out."
            )
    if len(set(design.names)) < width:
        twice = next(name for name in design.names if design.names.count(name) > 1)
        raise InputError(f"Two terms would be named {quoted(twice)}. Rename that column.")
    return design


def _blocks(terms: list[tuple[int, ...]], factors: tuple[Factor, ...]) -> tuple[TermBlock, ...]:
    """Code each term so that it adds just what earlier terms do not span.

    A term spans one piece for each subset of its categories: the product of their contrasts and
    its numbers. Two new pieces that differ by one category merge into that category's full coding.
    """
    spanned: set[frozenset[int]] = set()
    blocks = []
    for term in terms:
        categories = [index for index in term if factors[index].levels]
        if 2 ** len(categories) > MAX_COEFFICIENTS:
            raise InputError("The formula crosses too many categories. Name fewer in one term.")
        pieces: list[tuple[frozenset[int], frozenset[int]]] = []
        for size in range(len(categories) + 1):
            for chosen in itertools.combinations(categories, size):
                present = frozenset(term) - set(categories) | set(chosen)
                if present not in spanned:
                    spanned.add(present)
                    _add_piece(pieces, present, frozenset())
        blocks += [
            TermBlock(term, tuple(index for index in term if index in present), tuple(sorted(full)))
            for present, full in pieces
        ]
    return tuple(blocks)


def _add_piece(
    pieces: list[tuple[frozenset[int], frozenset[int]]],
    present: frozenset[int],
    full: frozenset[int],
) -> None:
    for index, (other, other_full) in enumerate(pieces):
        if other < present and len(present - other) == 1 and other_full == full:
            del pieces[index]
            return _add_piece(pieces, present, full | (present - other))
    return pieces.append((present, full))
