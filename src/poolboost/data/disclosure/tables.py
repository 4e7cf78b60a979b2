"""Moved to `reports`."""

from poolboost.data.disclosure.reports import OTHER, with_rare_labels_merged, withheld

__all__ = ["OTHER", "with_rare_labels_merged", "withheld"]
