"""The one grammar of a sensitivity or specificity, as typed or as given in Python."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from poolboost.errors import InputError
from poolboost.text import as_text, fold, quoted, setting

SENSITIVITY, SPECIFICITY, DILUTION = "sensitivity", "specificity", "dilution"
Counts: TypeAlias = tuple[float, float]
"""The correct results in a validation study, and all its results."""
ESTIMATE = "estimate"
ROLES = ("pool", "individual", "confirm")
Rate: TypeAlias = float | str | Sequence[Any] | Mapping[Any, Any]
"""A sensitivity or specificity as the user gives it. docs/assay.md lists the forms."""

_NUMBER = re.compile(r"([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?) ?(%?)")
_COUNTS = re.compile(r"(\d{1,12}) ?/ ?(\d{1,12})")
# No rate is 0, and none is 1 followed by 0, so these commas are decimal marks.
_DECIMAL_COMMA = re.compile(r"(^|[=,])(\s*)(0,\d+|1,0+)(?=\s*(,|$))")


@dataclass(frozen=True)
class Value:
    """One rate. The number is None if it is to be estimated."""

    number: float | None
    counts: Counts | None = None

    def __str__(self) -> str:
        if self.counts is not None:
            return "{:.0f}/{:.0f}".format(*self.counts)
        return ESTIMATE if self.number is None else f"{self.number:g}"


@dataclass(frozen=True)
class ByStage:
    stages: tuple["Form", ...]


@dataclass(frozen=True)
class ByName:
    """The names are pool sizes, kinds of test, assay labels, result columns or pathogens."""

    entries: dict[str, "Form"]

    @property
    def sizes(self) -> list[int]:
        """The names as pool sizes, if they all are."""
        whole = all(name.isdecimal() and 0 < int(name) < 10**9 for name in self.entries)
        return [int(name) for name in self.entries] if whole else []

    @property
    def by_role(self) -> bool:
        return all(fold(name) in ROLES for name in self.entries)


@dataclass(frozen=True)
class FromColumn:
    name: str


Form: TypeAlias = Value | ByStage | ByName | FromColumn


def parse_rate(given: Any, quantity: str) -> Form:
    """``quantity`` is the keyword, for messages. A tuple of texts is a repeated option."""
    if isinstance(given, Form):
        return given
    if given is None:
        raise InputError(
            f"Give the {quantity} with {setting(quantity)}. There is no default, because assuming "
            "a perfect assay biases every estimate: write `sensitivity=1` `specificity=1` if you "
            "mean it."
        )
    if isinstance(given, str):
        return _from_text(given, quantity)
    if isinstance(given, Mapping) and given:
        return _by_name(given.items(), quantity)
    if not np.iterable(given) or not (items := list(given)):
        return parse_value(given, quantity)
    if all(isinstance(item, str) for item in items):
        if len(items) == 1:
            return _from_text(items[0], quantity)
        if isinstance(given, tuple) or all("=" in item for item in items):
            return _by_name([pair for item in items for pair in _pairs(item, quantity)], quantity)
    return ByStage(tuple(_inner(item, quantity) for item in items))


def parse_value(given: Any, quantity: str) -> Value:
    """A number, validation counts or ``estimate``."""
    text = fold(given) if isinstance(given, str) else ""
    if text == ESTIMATE:
        return Value(None)
    if found := _COUNTS.fullmatch(text):
        correct, total = map(float, found.groups())
        if not 0 < correct <= total:
            raise InputError(
                f"The {quantity} is {text}, but validation counts are the correct results out of "
                f"all, as in {setting(quantity, '47/50')}."
            )
        return Value(rate_from((correct, total)), (correct, total))
    if (number := _number(given)) is None:
        raise InputError(
            f"The {quantity} ({setting(quantity)}) cannot be {quoted(given)}. Give a number such "
            f"as 0.95, validation counts such as 47/50, or '{ESTIMATE}'."
        )
    return Value(checked_rate(number, quantity))


def rate_from(counts: Counts) -> float:
    """The share correct. A study without errors does not show a perfect assay, so it gets half."""
    correct, total = counts
    return correct / total if correct < total else (total + 0.5) / (total + 1)


def checked_rate(number: float, quantity: str, where: str = "") -> float:
    if not 0 < number <= 1:
        hint = f"For {number:g}%, write {number / 100:g}." if 1 < number <= 100 else "Correct it."
        raise InputError(
            f"The {quantity} {where or f'({setting(quantity)})'} is {number:g}, but must be above "
            f"0 and at most 1. {hint}"
        )
    return number


def parse_dilution(given: Any) -> float:
    """The share of positives lost with each doubling of a pool; NaN if it is to be estimated."""
    if given is None:
        return 0.0
    if isinstance(given, str) and fold(given) == ESTIMATE:
        return math.nan
    if (number := _number(given)) is None or not 0 <= number < 1:
        raise InputError(
            f"`dilution=` is {quoted(given)}. Give the share of positives that each doubling of a "
            f"pool loses, from 0 to below 1 (5% is 0.05), or '{ESTIMATE}'."
        )
    return number


def is_perfect(given: Any, quantity: str) -> bool:
    return given is not None and parse_rate(given, quantity) == Value(1.0)


def column_named(given: Any, quantity: str) -> str | None:
    """The column that holds the rates, if that is the form."""
    form = None if given is None else parse_rate(given, quantity)
    return form.name if isinstance(form, FromColumn) else None


def largest_known_size(given: Any, quantity: str = SENSITIVITY) -> float:
    """The largest pool for which an accuracy was stated; infinite if size does not matter."""
    form = parse_rate(given, quantity)
    if isinstance(form, ByStage):
        return largest_known_size(form.stages[0])
    if not isinstance(form, ByName):
        return math.inf
    pooled = [each for name, each in form.entries.items() if fold(name) not in ROLES[1:]]
    return max(form.sizes, default=min(map(largest_known_size, pooled), default=math.inf))


def for_pathogen(given: Any, quantity: str, pathogen: str, pathogens: Sequence[str]) -> Form:
    """One pathogen's part of ``CT=0.95,NG=0.9`` or ``CT:pool=0.9,...``. It also fills in ``{}``."""
    form = parse_rate(given, quantity)
    if isinstance(form, FromColumn):
        return FromColumn(form.name.replace("{}", pathogen))
    if not isinstance(form, ByName):
        return form
    others = set(map(fold, pathogens)) - {fold(pathogen)}
    shared, own = {}, {}
    for name, entry in form.entries.items():
        head, _, rest = name.partition(":")
        if fold(name) == fold(pathogen):
            return entry
        if fold(head) == fold(pathogen):
            own[rest] = entry
        elif not {fold(head), fold(name)} & others:
            shared[name.replace("{}", pathogen)] = entry
    if not shared | own:
        raise InputError(
            f"No {quantity} is given for {quoted(pathogen)}. Add "
            f"{setting(quantity, {pathogen: 'number'})}."
        )
    return ByName(shared | own)


def _number(given: Any) -> float | None:
    if isinstance(given, np.ndarray) and given.ndim == 0:
        given = given.item()
    if isinstance(given, Real):
        return float(given)
    if isinstance(given, str) and (found := _NUMBER.fullmatch(fold(given))):
        return float(found[1].replace(",", ".")) / (100 if found[2] else 1)
    return None


def _is_value(text: str) -> bool:
    text = fold(text)
    return bool(text == ESTIMATE or _COUNTS.fullmatch(text) or _NUMBER.fullmatch(text))


def _pieces(text: str) -> list[str]:
    return _DECIMAL_COMMA.sub(lambda at: at[1] + at[2] + at[3].replace(",", "."), text).split(",")


def _from_text(text: str, quantity: str) -> Form:
    if "=" in text:
        return _by_name(_pairs(text, quantity), quantity)
    pieces = _pieces(text)
    if not all(map(_is_value, pieces)):
        return parse_value(text, quantity) if _is_value(text) else FromColumn(text)
    values = tuple(parse_value(piece, quantity) for piece in pieces)
    return values[0] if len(values) == 1 else ByStage(values)


def _pairs(text: str, quantity: str) -> list[tuple[str, str]]:
    """The names and values of ``a=0.9,b=0.8``. A name may hold commas."""
    pairs, pending = [], []
    for piece in _pieces(text):
        pending.append(piece)
        if "=" in piece:
            name, _, value = ",".join(pending).rpartition("=")
            if not name.strip() or (len(pending) > 1 and _is_value(pending[0])):
                break
            pairs.append((name, value))
            pending = []
    if pending:
        raise InputError(
            f"{setting(quantity)} takes one value, or NAME=number for each assay, column, kind of "
            f"test or pool size. It cannot mix them, or take {quoted(','.join(pending))} as well."
        )
    return pairs


def _by_name(pairs: Iterable[tuple[Any, Any]], quantity: str) -> ByName:
    entries: dict[str, Form] = {}
    spellings: dict[str, str] = {}
    for key, given in pairs:
        name, form = as_text(key).strip(), _inner(given, quantity)
        if entries.setdefault(spellings.setdefault(fold(name), name), form) != form:
            raise InputError(f"{setting(quantity)} gives {quoted(name)} two values. Keep one.")
    return ByName(entries)


def _inner(given: Any, quantity: str) -> Form:
    form = parse_rate(math.nan if given is None else given, quantity)
    return parse_value(given, quantity) if isinstance(form, FromColumn) else form
