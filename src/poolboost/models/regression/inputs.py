"""How a fitted regression turns any table into its model matrix."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from poolboost.arrays import Bools, Floats
from poolboost.data.covariates import select_covariates
from poolboost.data.frames import has_names
from poolboost.models.regression.formula.design import Design
from poolboost.models.regression.formula.expressions import Labels, blanks_in, columns_in, values_of
from poolboost.text import counted, listed, quoted

_LARGEST = 1e100


@dataclass(frozen=True)
class Inputs:
    """The covariates' kinds, their ranges rounded outward, and the terms made of them."""

    kinds: dict[str, str]
    ranges: dict[str, tuple[float, float]]
    by_name: bool
    design: Design

    @property
    def _in_terms(self) -> dict[str, str]:
        """The covariates but those that only name sites, which new rows may lack."""
        used = {name for factor in self.design.factors for name in columns_in(factor.tree)}
        return {name: kind for name, kind in self.kinds.items() if name in used}

    def matrix(self, X: Any, notes: list[str]) -> Floats:
        """The model matrix, with NaN throughout a row that has no prediction."""
        kinds = self._in_terms
        columns = select_covariates(X, kinds if has_names(X) else self.kinds, by_name=self.by_name)
        values = values_of(columns, kinds)
        matrix = self.design.matrix(values, len(columns), notes)
        for name, (low, high) in self.ranges.items():
            column = values[name]
            assert not isinstance(column, Labels)
            if outside := np.count_nonzero((column < low) | (column > high)):
                notes.append(
                    f"{quoted(name)} is outside the training range, about {low:.6g} to {high:.6g}, "
                    f"in {counted(outside, 'row')}. The model is extrapolated there."
                )
        if (unusable := undefined(matrix).any(axis=1)).any():
            matrix[unusable] = np.nan
            blank = [quoted(name) for name, column in values.items() if blanks_in(column).any()]
            cause = f"a blank in {listed(blank)}" if blank else "a term that is not defined there"
            notes.append(f"No prediction for {counted(unusable.sum(), 'row')} with {cause}.")
        return matrix


def undefined(matrix: Floats) -> Bools:
    return np.asarray(~(np.abs(matrix) < _LARGEST))
