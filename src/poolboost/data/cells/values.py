"""A column's distinct values, so that each is parsed once however many rows hold it."""

from collections.abc import Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from poolboost.arrays import Bools, Ints
from poolboost.data.levels import BLANKS
from poolboost.text import as_text, fold

Texts: TypeAlias = pa.Array
TEXT = pa.large_string()


def flags(condition: pa.Array) -> Bools:
    """An Arrow condition as a writable NumPy one."""
    return np.array(condition.to_numpy(zero_copy_only=False), dtype=bool)


def matches(texts: Texts, pattern: str) -> Bools:
    """Which texts match the whole of a regular expression."""
    return flags(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def among(texts: Texts, words: Sequence[str]) -> Bools:
    """Which texts are one of the words."""
    return flags(pc.is_in(texts, pa.array(words, TEXT)))


def fold_all(texts: Texts) -> Texts:
    """`fold` for many texts; only those with unusual characters or spacing pass through Python."""
    unusual = ~matches(texts, "[!-~]*(?: [!-~]+)*") | flags(pc.starts_with(texts, " "))
    folded = [fold(text) for text in texts.filter(unusual).to_pylist()]
    return pc.replace_with_mask(pc.ascii_lower(texts), unusual, pa.array(folded, TEXT))


class Cells:
    """One whole column. ``codes`` gives each row's place among the distinct values.

    The last distinct value is always the empty text, so that the code -1 selects it.
    ``stored_numbers`` marks the rows of a text column that a workbook held as true numbers.
    """

    def __init__(self, values: "pd.Series", stored_numbers: Bools | None = None) -> None:
        self.values = values
        self._stored_numbers = stored_numbers
        self.declared_category = isinstance(values.dtype, pd.CategoricalDtype)
        self.numeric = values.dtype.kind in "iuf"

    @cached_property
    def _factorized(self) -> tuple[Ints, "pd.Index"]:
        if self.declared_category:
            return np.asarray(self.values.cat.codes, np.int64), self.values.cat.categories
        try:
            codes, distinct = pd.factorize(self.values)
        except (TypeError, NotImplementedError):  # Lists and the like: read as their text.
            codes, distinct = pd.factorize(self.values.map(str, na_action="ignore"))
        return codes.astype(np.int64, copy=False), pd.Index(distinct)

    @property
    def codes(self) -> Ints:
        return self._factorized[0]

    @property
    def n_distinct(self) -> int:
        return len(self._factorized[1]) + 1

    @cached_property
    def texts(self) -> Texts:
        """Each distinct value as written, without the spaces around it."""
        distinct = self._factorized[1]
        if distinct.dtype.kind in "iu" or distinct.inferred_type == "string":
            texts = pa.array(distinct).cast(TEXT)
        else:
            texts = pa.array([as_text(value) for value in distinct.array], TEXT)
        chunks = texts.chunks if isinstance(texts, pa.ChunkedArray) else [texts]
        return pc.utf8_trim_whitespace(pa.concat_arrays([*chunks, pa.array([""], TEXT)]))

    @cached_property
    def folded(self) -> Texts:
        return fold_all(self.texts)

    @cached_property
    def keys(self) -> Texts:
        """`label_key` of each distinct value."""
        if not pc.any(pc.ends_with(self.folded, ".0")).as_py():
            return self.folded
        return pc.replace_substring_regex(self.folded, r"^(\d+)\.0$", r"\1")

    @cached_property
    def blank(self) -> Bools:
        if self.numeric:
            # Arrow tells NaN from null, and so keeps it as a value.
            return np.append(np.isnan(self._factorized[1].to_numpy(np.float64)), True)
        return among(self.folded, BLANKS)

    @cached_property
    def stored_as_number(self) -> Bools:
        """Distinct values that were numbers and not text, so that their point is a decimal one."""
        stored = np.zeros(self.n_distinct, dtype=bool)
        distinct = self._factorized[1]
        if self._stored_numbers is not None:
            stored[self.codes[self._stored_numbers]] = True
        elif distinct.inferred_type != "string":
            stored[:-1] = [not isinstance(value, str) for value in distinct]
        return stored
