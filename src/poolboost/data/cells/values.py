"""A column's distinct values, so that each is parsed once however many rows hold it."""

from collections.abc import Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from poolboost.arrays import Bools, Floats, Ints
from poolboost.data.levels import BLANKS, label_key
from poolboost.text import as_text, fold

Texts: TypeAlias = pa.Array
TEXT = pa.large_string()
LETTER = r"[A-Za-z\x{a1}-\x{10ffff}]"
"""For patterns. Unicode's own class takes milliseconds to compile."""
_KINDS = {"b": "boolean", "M": "date", "f": "number", "i": "number", "u": "number"}


def declared_kind(values: "pd.Series") -> str | None:
    """The kind that a column's type shows: number, boolean, date or category. Text has none."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return "category"
    return _KINDS.get(values.dtype.kind)


def western_text(data: bytes) -> str:
    """Text as a Western spreadsheet saves it."""
    from bs4.dammit import UnicodeDammit

    return UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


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
    unusual = ~matches(texts, "(?:[!-~]+(?: [!-~]+)*)?")
    if not unusual.any():
        return pc.ascii_lower(texts)
    folded = [fold(text) for text in texts.filter(unusual).to_pylist()]
    return pc.replace_with_mask(pc.ascii_lower(texts), unusual, pa.array(folded, TEXT))


def arrow_series(column: pa.Array | pa.ChunkedArray) -> "pd.Series":
    """An Arrow column of any type, as numbers, times, text, booleans or a category."""
    kind, types = column.type, pa.types
    if types.is_dictionary(kind):
        chunks = getattr(column, "chunks", [column]) or [pa.array([], kind)]
        levels = arrow_series(pa.chunked_array([chunk.dictionary for chunk in chunks]))
        starts = np.cumsum([0, *(len(chunk.dictionary) for chunk in chunks)])
        places = [
            pc.add(chunk.indices.cast(pa.int64()), start).fill_null(-1)
            for chunk, start in zip(chunks, starts, strict=False)
        ]
        values = pd.Series(levels.array.take(np.concatenate(places), allow_fill=True))
        if levels.dtype.kind in "fM":  # Stored so to save space.
            return values
        return pd.Series(pd.Categorical(values.astype(object), levels.dropna().unique().tolist()))
    if types.is_decimal(kind):
        # By way of text: whole ones may be long identifiers, and 0.1 must stay the nearest float.
        column = column.cast(TEXT).cast(pa.float64()) if kind.scale > 0 else column.cast(TEXT)
    elif "binary" in str(kind) and not types.is_nested(kind):
        decoded = [v if v is None else western_text(v) for v in column.to_pylist()]
        column = pa.array(decoded, TEXT)
    elif types.is_string(kind) or types.is_string_view(kind):
        column = column.cast(TEXT)
    elif types.is_date(kind) or types.is_timestamp(kind):
        local = pc.local_timestamp(column) if getattr(kind, "tz", None) else column
        return pd.Series(local.to_numpy(zero_copy_only=False).astype("datetime64[s]"))
    # With blanks, NumPy would hold integers as floats and round long identifiers.
    if types.is_integer(column.type) or column.type == TEXT:
        return pd.Series(pd.arrays.ArrowExtensionArray(column))
    series: pd.Series = column.to_pandas()
    return series


class Cells:
    """One whole column. ``codes`` gives each row's place among the distinct values.

    The last distinct value is always the empty text, so that the code -1 selects it.
    ``stated_blanks`` are the values that the user says mean "missing".
    """

    def __init__(self, values: "pd.Series", stated_blanks: Sequence[str] = ()) -> None:
        if isinstance(values.dtype, pd.ArrowDtype):
            values = arrow_series(pa.chunked_array(values.array.__arrow_array__()))
        self.values, self.stated_blanks, self.kind = values, stated_blanks, declared_kind(values)
        self.numeric = self.kind == "number"

    def take(self, rows: Ints) -> "Cells":
        """These rows, with a blank for -1."""
        exact = self.values.convert_dtypes() if self.values.dtype.kind in "iub" else self.values
        return Cells(pd.Series(exact.array.take(rows, allow_fill=True)), self.stated_blanks)

    @cached_property
    def _factorized(self) -> tuple[Ints, "pd.Index"]:
        if self.kind == "category":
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
    def floats(self) -> Floats:
        """Each row's value, in a column that is numeric."""
        return self.values.to_numpy(np.float64, na_value=np.nan)

    @property
    def n_distinct(self) -> int:
        return len(self._factorized[1]) + 1

    @cached_property
    def _written(self) -> Texts:
        distinct = self._factorized[1]
        if distinct.dtype.kind in "iu" or distinct.inferred_type == "string":
            texts = pa.array(distinct).cast(TEXT)
        elif isinstance(distinct.dtype, np.dtype) and distinct.dtype.kind == "M":
            stamps = np.datetime_as_string(distinct.to_numpy(), "s").tolist()
            texts = pa.array([s.removesuffix("T00:00:00").replace("T", " ") for s in stamps], TEXT)
        else:
            texts = pa.array([as_text(value) for value in distinct.array], TEXT)
        chunks = texts.chunks if isinstance(texts, pa.ChunkedArray) else [texts]
        return pa.concat_arrays([*chunks, pa.array([""], TEXT)])

    @cached_property
    def texts(self) -> Texts:
        """Each distinct value as written, without the spaces around it."""
        return pc.utf8_trim_whitespace(self._written)

    @cached_property
    def all_digits(self) -> bool:
        """As most columns of keys are, which spares them every search for words."""
        return bool(pc.all(pc.ascii_is_decimal(self.texts[:-1])).as_py())

    @cached_property
    def folded(self) -> Texts:
        return self.texts if self.all_digits else fold_all(self.texts)

    @cached_property
    def spellings(self) -> Ints:
        """For each distinct value, the first one with the same key."""
        if self.numeric or (self.keys.equals(self._written) and not self.stored_as_number.any()):
            return np.arange(self.n_distinct)
        return np.asarray(pc.index_in(self.keys, self.keys).to_numpy(), np.int64)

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
            empty = np.append(np.isnan(self._factorized[1].to_numpy(np.float64)), True)
            return np.asarray(empty | self.stated_blank)
        return among(self.folded, BLANKS) | self.stated_blank

    @cached_property
    def stated_blank(self) -> Bools:
        if not self.stated_blanks:
            return np.zeros(self.n_distinct, dtype=bool)
        padding = r"^(-?\d+)(?:[.,]0{1,2}|\.0{4,})$| 00:00(?::00)?$"
        words = pa.array([label_key(word) for word in self.stated_blanks], TEXT)
        plain = (pc.replace_substring_regex(each, padding, r"\1") for each in (self.keys, words))
        return flags(pc.is_in(*(pc.replace_substring(each, ",", ".") for each in plain)))

    @cached_property
    def stored_as_number(self) -> Bools:
        """Distinct values that were numbers and not text, so that their point is a decimal one."""
        distinct = self._factorized[1]
        if distinct.inferred_type == "string":
            return np.zeros(self.n_distinct, dtype=bool)
        return np.array([*(not isinstance(value, str) for value in distinct), False])
