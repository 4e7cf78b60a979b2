"""Site effects in a model file. It names only sites that have enough specimens."""

from dataclasses import astuple
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from msgspec import Meta

from poolboost.data.disclosure.counts import enough
from poolboost.inference.sites.fit import VarianceComponent
from poolboost.inference.sites.objective import LARGEST_SD
from poolboost.inference.sites.result import KnownSites, SiteResult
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

    @classmethod
    def of(cls, sites: KnownSites) -> "_GroupingRecord":
        labels = {name: list(sites.labels[name]) for name in sites.labels.columns}
        arrays = sites.means, sites.variances, sites.added_variances, sites.derivatives
        return cls(sites.name, sites.sd, labels, *(array.ravel().tolist() for array in arrays))

    def restored(self, width: int) -> KnownSites:
        count = len(self.means)
        lengths = {*map(len, self.labels.values()), len(self.variances), len(self.doubts)}
        require(lengths == {count} and (self.labels or not count), "labels")
        require(len(self.responses) == count * width, "responses")
        labels, responses = (
            pd.DataFrame(self.labels, dtype=object),
            np.reshape(self.responses, (count, width)),
        )
        means, variances, doubts = np.array([self.means, self.variances, self.doubts])
        return KnownSites(self.name, self.sd, labels, means, variances, doubts, responses)


class _EffectsRecord(Record):
    coefficients: int
    groupings: Annotated[list[_GroupingRecord], Meta(min_length=1)]


class SiteResultRecord(Record):
    method: Literal["quadrature", "laplace"]
    spreads: list[tuple[str, Count, Number, Extended, Extended, Extended, Extended, Extended]]
    tables: dict[str, dict[str, list[str | int | Number]]]
    effects: _EffectsRecord
    covariance: list[Number]

    @classmethod
    def of(cls, sites: SiteResult) -> "SiteResultRecord":
        method: Any = sites.method
        spreads: Any = [
            (each.name, each.sites, *extended(astuple(each)[2:])) for each in sites.components
        ]
        tables: Any = {
            name: table[enough(table["specimens"])].to_dict("list")
            for name, table in sites.tables.items()
        }
        width = len(sites.covariance) - len(spreads)
        effects = _EffectsRecord(width, list(map(_GroupingRecord.of, sites.groupings)))
        return cls(method, spreads, tables, effects, sites.covariance.ravel().tolist())

    def restored(self, width: int) -> SiteResult:
        spreads = tuple(
            VarianceComponent(name, n, *map(float, rest)) for name, n, *rest in self.spreads
        )
        effects, size = self.effects, width + len(spreads)
        require((effects.coefficients, len(effects.groupings)) == (width, len(spreads)), "effects")
        require(len(self.covariance) == size**2, "covariance")
        require(all("specimens" in table for table in self.tables.values()), "tables")
        tables = {name: pd.DataFrame(table) for name, table in self.tables.items()}
        groupings = tuple(each.restored(width) for each in effects.groupings)
        return SiteResult(
            self.method, spreads, tables, groupings, np.reshape(self.covariance, (size, size))
        )
