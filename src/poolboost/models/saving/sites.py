"""Site effects in a model file. It names only sites that have enough specimens."""

from typing import Annotated

import numpy as np
import pandas as pd
from msgspec import Meta

from poolboost.inference.sites.objective import LARGEST_SD
from poolboost.inference.sites.prediction import KnownSites, SitePredictor
from poolboost.models.saving.records import Record, require

_Moderate = Annotated[float, Meta(ge=-4 * LARGEST_SD**2, le=4 * LARGEST_SD**2)]


class _GroupingRecord(Record):
    name: str
    sd: Annotated[float, Meta(ge=0, le=LARGEST_SD)]
    labels: dict[str, list[str]]
    means: list[_Moderate]
    variances: list[_Moderate]
    doubts: list[_Moderate]
    responses: list[_Moderate]


class SitesRecord(Record):
    coefficients: Annotated[int, Meta(ge=1, le=100_000)]
    groupings: Annotated[list[_GroupingRecord], Meta(min_length=1)]

    @classmethod
    def of(cls, predictor: SitePredictor) -> "SitesRecord":
        groupings = []
        for each in predictor.groupings:
            labels = {name: list(each.labels[name]) for name in each.labels.columns}
            arrays = each.means, each.variances, each.doubts, each.responses
            lists = (array.ravel().tolist() for array in arrays)
            groupings.append(_GroupingRecord(each.name, each.sd, labels, *lists))
        return cls(predictor.groupings[0].responses.shape[1], groupings)

    def restored(self) -> SitePredictor:
        groupings = []
        for each in self.groupings:
            count = len(each.means)
            lengths = {*map(len, each.labels.values()), len(each.variances), len(each.doubts)}
            require(lengths == {count} and (each.labels or not count), "labels")
            require(len(each.responses) == count * self.coefficients, "responses")
            responses = np.reshape(each.responses, (count, self.coefficients))
            means, variances, doubts = np.array([each.means, each.variances, each.doubts])
            labels = pd.DataFrame(each.labels, dtype=object)
            groupings.append(
                KnownSites(each.name, each.sd, labels, means, variances, doubts, responses)
            )
        return SitePredictor(tuple(groupings))
