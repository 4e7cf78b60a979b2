"""Between the codes that the calculations use and the labels that users know."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arrays import Bools, Ints
from poolboost.data.levels import level_codes
from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.surveillance import calendar
from poolboost.surveillance.programme import Programme
from poolboost.surveillance.vector_index import TOTAL
from poolboost.text import as_text, counted, fold, listed, quoted

_RATES = ("estimate", "lower", "upper", "smoothed", "smoothed_lower", "smoothed_upper")


class Labeller:
    """The programme's areas and species, to which the collections may add areas."""

    def __init__(self, programme: Programme, per: float) -> None:
        self._programme, self._per = programme, per
        columns = programme.columns
        self._labels = {
            "area": programme.labels("area", columns.by),
            "species": programme.labels("species", [columns.species] if columns.species else []),
        }
        used = {fold(as_text(x)) for each in self._labels.values() for x in each.to_numpy().ravel()}
        self.total = "(total)" if "all" in used else "All"

    def coded(self, catches: pd.DataFrame) -> pd.DataFrame:
        """The collections up to the programme's week, with its codes."""
        programme, columns = self._programme, self._programme.columns
        catches = catches[catches["week"] <= programme.week]
        if not catches["week"].isin(programme.rows["week"]).any():
            raise InputError(
                "The collections share no week with the pools. Check their dates, and `week=`."
            )
        named = pd.DataFrame(
            {name: self._spelt_alike(catches[key], name) for key, name in enumerate(columns.labels)}
        )
        codes: dict[str, Any] = {
            "area": 0,
            "species": 0,
            "site": named.groupby(list(programme.site_columns)).ngroup(),
        }
        if columns.by:
            found = named[list(columns.by)]
            known = self._labels["area"]
            areas = self._labels["area"] = pd.concat([known, found]).drop_duplicates(
                ignore_index=True
            )
            codes["area"] = pd.MultiIndex.from_frame(areas).get_indexer(
                pd.MultiIndex.from_frame(found)
            )
            _require_some(codes["area"] < len(known), columns.by[0])
            if len(lacking := known.drop(codes["area"], errors="ignore")):
                names = [quoted(", ".join(map(as_text, row))) for row in lacking.to_numpy()]
                warn(f"No vector index for {listed(names, 8)}, which the collections lack.")
        if columns.species:
            found_species = named[columns.species]
            codes["species"] = pd.Index(self._labels["species"].iloc[:, 0]).get_indexer(
                found_species
            )
            _require_some(codes["species"] >= 0, columns.species)
            others = found_species[(codes["species"] < 0) & (catches["catch"] > 0)].unique()
            self._check_uncaught(codes["species"], others)
            if len(others):
                warn(
                    f"The abundance leaves out {counted(len(others), 'kind')} of catch that no "
                    f"pool holds: {listed([quoted(name) for name in others], 8)}."
                )
        return catches[["week", "visit", "nights", "catch"]].assign(**codes)

    def _check_uncaught(self, caught: Ints, others: Sequence[object]) -> None:
        """A species that is pooled but never caught is probably spelt in two ways."""
        counts = self._programme.counts(self._programme.rows["species"].to_numpy())
        absent = counts.drop(caught, errors="ignore")
        if absent.empty:
            return
        names = [quoted(name) for name in self._labels["species"].iloc[absent.index, 0]]
        problem = f"The pools have {listed(names, 8)}, which the collections lack"
        if len(others) and absent["positive_pools"].any():
            raise InputError(
                f"{problem}, so positive pools would be left out of the vector index. Only the "
                f"collections have {listed([quoted(name) for name in others], 8)}. Spell each "
                "species alike in both tables, or leave it out with `where=`.",
                columns=[str(self._programme.columns.species)],
            )
        warn(f"{problem}. Those pools add nothing to the vector index.")

    def _spelt_alike(self, values: "pd.Series", name: str) -> "pd.Series":
        levels, own = self._programme.table[name].cat.categories, values.cat.categories
        codes = level_codes([as_text(level) for level in levels], own.tolist())
        spelt = [x if code is None else levels[code] for x, code in zip(own, codes, strict=True)]
        return pd.Series(np.array(spelt, object)[values.cat.codes], values.index, dtype=object)

    def labelled(self, table: pd.DataFrame, rates: Sequence[str] = _RATES) -> pd.DataFrame:
        """With labels first, in place of the codes, and rows in their order. Totals come last."""
        keys = [key for key in ("week", "area", "species") if key in table]
        order = table[keys].replace({key: {TOTAL: 10**9} for key in self._labels})
        table = table.loc[order.sort_values(keys, kind="stable").index].reset_index(drop=True)
        parts = []
        if "week" in table:
            year, number = calendar.year_and_week(table["week"])
            start = calendar.first_day(table["week"]).astype("datetime64[s]")
            dates = {"week_start": start, "week_end": start + np.timedelta64(6, "D")}
            parts.append(pd.DataFrame({"epiyear": year, "epiweek": number, **dates}))
        figures = self.scaled(table.drop(columns=keys), rates)
        taken = {*figures.columns, "epiyear", "epiweek", "week_start", "week_end"}
        for key, labels in self._labels.items():
            if key in table:
                own = labels.reindex(table[key], fill_value=self.total).reset_index(drop=True)
                if clash := taken.intersection(own.columns):
                    raise InputError(
                        f"The report has its own column {quoted(min(clash))}. Rename yours."
                    )
                parts.append(own)
        return pd.concat([*parts, figures], axis="columns")

    def scaled(self, table: pd.DataFrame, rates: Sequence[str] = _RATES) -> pd.DataFrame:
        return table.assign(**{name: self._per * table[name] for name in rates if name in table})


def _require_some(shared: Bools, name: str) -> None:
    if not shared.any():
        raise InputError(
            f"The collections and the pools have no value of {quoted(name)} in common. Spell them "
            "alike in both tables.",
            columns=[name],
        )
