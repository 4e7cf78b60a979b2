"""What the records of every kind of model share. msgspec checks their types and ranges."""

import math
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeAlias, TypeVar, get_args

import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike

from poolboost.errors import ModelFileError

# Sums of a model's numbers must stay finite. LightGBM's largest threshold is 1e300.
LARGEST_NUMBER, LAST_DAY = 1e301, 1e15
Number: TypeAlias = Annotated[float, Meta(gt=-LARGEST_NUMBER, lt=LARGEST_NUMBER)]
Count: TypeAlias = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Kind: TypeAlias = Literal["number", "category", "boolean", "date"]
Extended: TypeAlias = Number | Literal["inf", "-inf", "nan"]
"""JSON has no infinity, so that is spelt out."""

_ENTRIES: dict[type, Any] = {
    np.float64: list[Number],
    np.int64: list[Annotated[int, Meta(gt=-(2**31), lt=2**31)]],
    np.bool_: list[Literal[0, 1]],
}
_Record = TypeVar("_Record", bound="Record")


class Record(msgspec.Struct, omit_defaults=True):
    """A part of a model file.

    A field that is newer than format 1 has a default and comes last, so that an older model is
    written again as it was read, and keeps its id.
    """


def extended(values: ArrayLike) -> list[Any]:
    return [each if math.isfinite(each) else str(each) for each in np.ravel(values).tolist()]


def plain(record: Record) -> Any:
    """The record in JSON's own types."""
    return msgspec.to_builtins(record, enc_hook=_written)


def _written(value: Any) -> Any:
    """An array becomes a flat list, with 0 and 1 for booleans."""
    if isinstance(value, np.generic):
        return value.item()
    return (value.astype(np.int64) if value.dtype == np.bool_ else value).ravel().tolist()


def read_array(annotation: Any, content: Any) -> Any:
    """A field of the type `Floats`, `Ints` or `Bools`, from a flat list."""
    (dtype,) = get_args(get_args(annotation)[-1])
    return np.array(msgspec.convert(content, _ENTRIES[dtype]), dtype)


def parse(
    content: Any, record: type[_Record], read: Callable[[Any, Any], Any] = read_array
) -> _Record:
    """``read`` makes the fields whose types msgspec does not know."""
    try:
        return msgspec.convert(content, record, dec_hook=read)
    except msgspec.ValidationError as error:
        raise ModelFileError(str(error)[:200]) from None


def require(holds: object, field: str) -> None:
    """Refuse a field that has the right type but does not fit the others."""
    if not holds:
        raise ModelFileError(f"its field {field!r} does not fit the others")
