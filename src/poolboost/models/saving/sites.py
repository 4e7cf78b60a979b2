"""Site effects in a model file. It names only sites that have enough specimens."""

from dataclasses import astuple
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from msgspec import Meta

from poolboost.data.disclosure.counts import enough
from poolboost.inference.sites.fit import Spread
from poolboost.inference.sites.objective import LARGEST_SD
from poolboost.inference.sites.prediction import KnownSites, SitePredictor
from poolboost.inference.sites.result import SiteResult
from poolboost.models.saving.records import Count, Extended, Number, Record, extended, require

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


class SiteResultRecord(Record):
    method: Literal["quadrature", "laplace"]
    spreads: list[tuple[str, Count, Number, Extended, Extended, Extended, Extended, Extended]]
    tables: dict[str, dict[str, list[str | int | Number]]]
    effects: SitesRecord
    covariance: list[Number]

    @classmethod
    def of(cls, sites: SiteResult) -> "SiteResultRecord":
        fields: dict[str, Any] = {
            "method": sites.method,
            "spreads": [(s.name, s.sites, *extended(astuple(s)[2:])) for s in sites.spreads],
            "tables": {
                name: table[enough(table["specimens"])].to_dict("list")
                for name, table in sites.tables.items()
            },
        }
        effects, covariance = SitesRecord.of(sites.predictor), sites.covariance.ravel().tolist()
        return cls(**fields, effects=effects, covariance=covariance)

    def restored(self, width: int) -> SiteResult:
        spreads = tuple(
            Spread(name, count, *map(float, rest)) for name, count, *rest in self.spreads
        )
        predictor, size = self.effects.restored(), width + len(spreads)
        require(
            (self.effects.coefficients, len(predictor.groupings)) == (width, len(spreads)),
            "effects",
        )
        require(len(self.covariance) == size**2, "covariance")
        require(all("specimens" in table for table in self.tables.values()), "tables")
        tables = {name: pd.DataFrame(table) for name, table in self.tables.items()}
        return SiteResult(
            self.method, spreads, tables, predictor, np.reshape(self.covariance, (size, size))
        )
