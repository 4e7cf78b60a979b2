"""Moved."""

from poolboost.assay.grammar import DILUTION, SENSITIVITY, SPECIFICITY  # noqa: F401
from poolboost.assay.rates import Unknown  # noqa: F401
