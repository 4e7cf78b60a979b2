"""Constraints that the risk only rises, or only falls, with a covariate."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from poolboost.data.encoding import CovariateEncoder
from poolboost.errors import InputError
from poolboost.text import quoted, suggestion


class CheckedConstraints(dict[str, int]):
    """Constraints that were checked in an earlier fit, whose covariates may now be left out."""


def monotone_signs(monotone: Mapping[Any, int] | None, encoder: CovariateEncoder) -> list[int]:
    """A sign for each feature, from a sign for some covariates, by name or by position."""
    named = monotone_by_name(monotone, encoder)
    return [named.get(feature.covariate, 0) for feature in encoder.features]


def monotone_by_name(
    monotone: Mapping[Any, int] | None, encoder: CovariateEncoder
) -> dict[str, int]:
    """Check the constraints against the covariates, and name each."""
    if not isinstance(monotone, Mapping | None):
        raise InputError(f"`monotone=` is {monotone!r}. Give a sign by name, as in {{'age': -1}}.")
    kinds = encoder.kinds
    named = {}
    for key, sign in (monotone or {}).items():
        by_position = isinstance(key, int | np.integer) and 0 <= key < len(kinds)
        name = list(kinds)[key] if by_position else str(key)
        if name not in kinds and isinstance(monotone, CheckedConstraints):
            continue
        if name not in kinds:
            raise InputError(
                f"`monotone=` names {quoted(name)}, which is not a covariate. "
                + suggestion(name, kinds, "covariates")
            )
        if sign not in (-1, 0, 1):
            raise InputError(
                f"`monotone=` gives {quoted(name)} the sign {sign!r}. Use 1 for a risk that never "
                "falls as the covariate rises, or -1 for one that never rises."
            )
        if sign and kinds[name] not in ("number", "boolean"):
            raise InputError(
                f"{quoted(name)} is a {kinds[name]}, and only numbers and booleans can be "
                "monotone. Convert it to a number, or leave it unconstrained."
            )
        named[name] = int(sign)
    return named
