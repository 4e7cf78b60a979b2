"""What the user says about a table: how to read its cells and where its tests are."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

from poolboost.arguments import typed_number
from poolboost.data.cells.options import TableOptions, choice, option, pairs, split_commas, texts
from poolboost.errors import InputError
from poolboost.text import as_text, fold, quoted

Source: TypeAlias = str | os.PathLike[str] | Any
"""A path, or a pandas or Polars frame."""
Accuracy: TypeAlias = float | str | Sequence[str] | Mapping[Any, float | str]
"""As the user gave it; `poolboost.assay` has the grammar."""
PLACEHOLDER = "{}"
"""In a column's name, it stands for each pathogen in turn."""
NOT_FOR_BENCH_SHEETS = ("size", "n_pools", "total", "tests", "tests_sheet", "assay", "cluster")
"""The settings that a sheet with a row for each specimen has no use for."""
_NAMING_PATHOGENS = ("pools", "result", "size", "n_pools", "total", "assay")


class Pool(NamedTuple):
    """Rows that agree in all of ``keys`` were tested together, giving ``result``."""

    keys: tuple[str, ...]
    result: str


def _pools(given: Any) -> tuple[Pool, ...]:
    named = pairs(given, "pools", "('pool', 'pool result')")
    return tuple(Pool(texts(key), as_text(result)) for key, result in named)


def _pathogens(given: Any) -> tuple[str, ...]:
    return split_commas(given) if isinstance(given, str) else texts(given)


def _cut_off(given: Any) -> float:
    return typed_number("`ct_below=`", given, above=1, at_most=100, example="cycles, such as 38")


def _filled(value: Any, pathogen: str) -> Any:
    if isinstance(value, tuple):
        return [_filled(each, pathogen) for each in value]
    return value and value.replace(PLACEHOLDER, pathogen)


def _as_given(value: Any) -> Any:
    return value


@dataclass(frozen=True, kw_only=True)
class Layout(TableOptions):
    """Where a table's tests are. Each field is a keyword of `poolboost.read`."""

    pools: tuple[Pool, ...] = option(_pools, ())
    result: tuple[str, ...] = option(texts, ())
    size: str | None = option()
    n_pools: str | None = option()
    total: str | None = option()
    pathogen: tuple[str, ...] = option(_pathogens, ())
    ct_below: float | None = option(_cut_off)
    tests: Source | None = option(_as_given)  # noqa: RUF009
    tests_sheet: str | None = option()
    sensitivity: Accuracy | None = option(_as_given)  # noqa: RUF009
    specificity: Accuracy | None = option(_as_given)  # noqa: RUF009
    dilution: float | str | None = option(_as_given)
    assay: str | None = option()
    cluster: tuple[str, ...] = option(texts, ())
    positive: tuple[str, ...] = option(texts, ())
    negative: tuple[str, ...] = option(texts, ())
    not_tested: tuple[str, ...] = option(texts, ())
    dash: str | None = choice("dash", "negative", "not-retested")
    cleared: str | None = choice("cleared", "tested", "inferred")

    @property
    def result_columns(self) -> list[str]:
        return [*(pool.result for pool in self.pools), *self.result]

    @property
    def has_tests(self) -> bool:
        return bool(self.result_columns) or self.tests is not None

    @property
    def rates(self) -> dict[str, Accuracy | None]:
        return {"sensitivity": self.sensitivity, "specificity": self.specificity}

    @property
    def named_columns(self) -> list[str | None]:
        from poolboost.assay.grammar import column_named  # It loads NumPy, which help must not.

        keys = [key for pool in self.pools for key in pool.keys]
        accuracy = [column_named(given, quantity) for quantity, given in self.rates.items()]
        size = None if (self.size or "").isdecimal() else self.size
        others = [size, self.n_pools, self.total, self.assay, *self.cluster, *self.pathogen]
        return [*super().named_columns, *keys, *self.result_columns, *accuracy, *others]

    @property
    def is_wide(self) -> bool:
        """Whether each pathogen has result columns of its own."""
        return any(PLACEHOLDER in name for name in self.result_columns)

    def wide_layouts(self) -> dict[str, Self]:
        """A layout for each named pathogen, with its name in place of ``{}``."""
        if not self.pathogen:
            raise InputError(
                "{} in a column's name stands for a pathogen. List them in `pathogen=`."
            )
        if shared := [name for name in self.result_columns if PLACEHOLDER not in name]:
            raise InputError(
                f"{quoted(shared[0])} would count as a result for every pathogen. Write {{}} where "
                "the pathogen stands in each result column's name.",
                columns=shared[:1],
            )
        if len(set(map(fold, self.pathogen))) < len(self.pathogen):
            raise InputError("`pathogen=` names a pathogen twice. Name each once.")
        named = {key: getattr(self, key) for key in _NAMING_PATHOGENS} | {"pathogen": ()}
        return {
            name: self.with_settings(**{key: _filled(each, name) for key, each in named.items()})
            for name in self.pathogen
        }

    def columns_of_tests(self, table: Any) -> list[str]:
        """The table's columns that hold keys, results and sizes."""
        keys = [part for pool in self.pools for key in pool.keys for part in split_commas(key)]
        names = [*keys, *self.result_columns, self.size, self.n_pools, self.total, self.id]
        return [name for name in names if name is not None and name in table]

    def validate(self) -> None:
        """Refuse settings that no file could suit."""
        if not self.has_tests:
            raise InputError(
                "Say where the tests are: `result=` for a test of each row, `pools=` for rows "
                "tested together, or `tests=` for a table of tests."
            )
        for pool in self.pools:
            if not pool.keys:
                raise InputError("`pools=` needs a key column and a result column.")
            if fold(pool.result) in map(fold, pool.keys):
                raise InputError(
                    f"{quoted(pool.result)} is both the key and the result of `pools=`. The key "
                    "is the column that names each pool.",
                    columns=[pool.result],
                )
        if self.tests_sheet is not None and self.tests is None:
            raise InputError("`tests_sheet=` picks a sheet of `tests=`, which is not given.")
        if self.n_pools is not None:
            self._validate_summary_rows()
        elif self.total is not None:
            raise InputError("`total=` needs `n_pools=`, the column that counts the pools.")

    def _validate_summary_rows(self) -> None:
        if self.pools or self.tests is not None or len(self.result) > 1:
            raise InputError(
                "With `n_pools=`, give one `result=`, the column that counts positive pools, and "
                "neither `pools=` nor `tests=`."
            )
        if (self.size is None) == (self.total is None):
            raise InputError(
                "With `n_pools=`, give either `size=`, the specimens in each pool, or `total=`, "
                "the specimens in all of a row's pools."
            )
        for keyword in ("ct_below", "positive", "negative", "dash", "cleared"):
            if getattr(self, keyword):
                raise InputError(f"With `n_pools=`, results are counts. Leave out `{keyword}=`.")
