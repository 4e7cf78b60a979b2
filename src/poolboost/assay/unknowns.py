"""What is not known exactly about an assay: an accuracy or a dilution."""

import math
from dataclasses import dataclass, field
from typing import TypeAlias

from poolboost.text import quoted

SENSITIVITY, SPECIFICITY, DILUTION = "sensitivity", "specificity", "dilution"
Counts: TypeAlias = tuple[float, float]
"""The correct results in a validation study, and all its results."""


def rate_from(counts: Counts) -> float:
    """The share correct. A study without errors does not show a perfect assay, so it gets half."""
    correct, total = counts
    return correct / total if correct < total else (total + 0.5) / (total + 1)


@dataclass(frozen=True)
class Unknown:
    """One parameter of the assay. ``assay`` names the tests that it governs, unless that is all.

    It is left to the retests, or else has the ``counts`` of a validation study as well.
    """

    quantity: str
    assay: str | None = None
    counts: Counts | None = field(default=None, compare=False)

    @property
    def name(self) -> str:
        return self.quantity if self.assay is None else f"{self.quantity}[{self.assay}]"

    def __str__(self) -> str:
        return f"the {self.quantity}" + ("" if self.assay is None else f" of {quoted(self.assay)}")

    @property
    def validated_rate(self) -> float:
        """What is known before any fit: the validation study's rate, or NaN."""
        return math.nan if self.counts is None else rate_from(self.counts)
