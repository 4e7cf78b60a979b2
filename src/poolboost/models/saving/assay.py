"""An estimated sensitivity, specificity or dilution in a model file."""

from typing import Any, Literal

from poolboost.assay.rates import Unknown
from poolboost.inference.accuracy import AccuracyEstimate
from poolboost.models.saving.records import Extended, Record, extended


class AccuracyRecord(Record):
    quantity: Literal["sensitivity", "specificity", "dilution"]
    assay: str | None
    values: tuple[Extended, Extended, Extended]

    @classmethod
    def of(cls, found: AccuracyEstimate) -> "AccuracyRecord":
        unknown: Any = found.unknown
        values = extended([found.estimate, found.lower, found.upper])
        return cls(unknown.quantity, unknown.assay, tuple(values))

    def restored(self) -> AccuracyEstimate:
        return AccuracyEstimate(Unknown(self.quantity, self.assay), *map(float, self.values))
