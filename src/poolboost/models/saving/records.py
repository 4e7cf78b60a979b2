"""What the records of every kind of model share. msgspec checks their types and ranges."""

import math
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike

from poolboost.data.encoding import Covariate, CovariateEncoder
from poolboost.errors import ModelFileError

# Sums of a model's numbers must stay finite. LightGBM's largest threshold is 1e300.
Number: TypeAlias = Annotated[float, Meta(gt=-1e301, lt=1e301)]
Count: TypeAlias = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Kind: TypeAlias = Literal["number", "category", "boolean", "date"]
Extended: TypeAlias = Number | Literal["inf", "-inf", "nan"]
"""JSON has no infinity, so that is spelt out."""

_LAST_DAY = 1e15
_Record = TypeVar("_Record", bound="Record")


class Record(msgspec.Struct, omit_defaults=True):
    """A part of a model file.

    A field that is newer than format 1 has a default and comes last, so that an older model is
    written again as it was read, and keeps its id.
    """


def extended(values: ArrayLike) -> list[Any]:
    return [each if math.isfinite(each) else str(each) for each in np.ravel(values).tolist()]


def parse(content: Any, record: type[_Record]) -> _Record:
    try:
        return msgspec.convert(content, record)
    except msgspec.ValidationError as error:
        raise ModelFileError(str(error)[:200]) from None


def require(holds: object, field: str) -> None:
    """Refuse a field that has the right type but does not fit the others."""
    if not holds:
        raise ModelFileError(f"its field {field!r} does not fit the others")


class CovariateRecord(Record):
    name: str
    kind: Kind
    has_blanks: bool
    low: Number
    high: Number
    levels: tuple[str, ...]
    has_other: bool
    ignored: bool


class EncoderRecord(Record):
    by_name: bool
    covariates: list[CovariateRecord]

    @classmethod
    def of(cls, encoder: CovariateEncoder) -> "EncoderRecord":
        return cls(encoder.by_name, [CovariateRecord(**vars(each)) for each in encoder.covariates])

    def restored(self) -> CovariateEncoder:
        covariates = tuple(Covariate(**msgspec.structs.asdict(each)) for each in self.covariates)
        require(len({each.name for each in covariates}) == len(covariates), "covariates")
        require(all(each.low <= each.high for each in covariates), "low")
        dates = [each for each in covariates if each.kind == "date"]
        require(all(max(-each.low, each.high) < _LAST_DAY for each in dates), "high")
        return CovariateEncoder(by_name=self.by_name, covariates=covariates)
