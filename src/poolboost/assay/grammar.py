"""The one grammar of a sensitivity or specificity, as typed or as given in Python.

Every form comes down to flat rules, such as ``{"Swab": 0.9, "Swab:pool": 0.8}``. A rule's name
says which tests it is for, in parts that colons divide: a pathogen, an assay label, a result
column, and then the *conditions*, which are a stage, a kind of test and a pool size. Any part may
be absent, so the rule named ``""`` is for all tests.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from poolboost.arguments import number_in
from poolboost.errors import InputError
from poolboost.text import as_text, fold, quoted, setting

SENSITIVITY, SPECIFICITY, DILUTION = "sensitivity", "specificity", "dilution"
Counts: TypeAlias = tuple[float, float]
"""The correct results in a validation study, and all its results."""
ESTIMATE = "estimate"
ROLES = ("pool", "individual", "confirm")
"""The kinds of test."""
STAGE = re.compile(r"stage (\d+) of (\d+)")
SIZE = re.compile(r"0*[1-9]\d{0,8}")
Rate: TypeAlias = float | str | Sequence[Any] | Mapping[Any, Any]
"""A sensitivity or specificity as the user gives it. docs/assay.md lists the forms."""

_COUNTS = re.compile(r"(\d{1,12}) ?/ ?(\d{1,12})")
# No rate is 0, and none is 1 followed by 0, so these commas are decimal marks.
_DECIMAL_COMMA = re.compile(r"(^|[=,])(\s*)(0,\d+|1,0+)(?=\s*(,|$))")


@dataclass(frozen=True)
class Value:
    """One rate. The number is None if it is to be estimated."""

    number: float | None
    counts: Counts | None = None

    @property
    def known(self) -> float | None:
        """The number, unless it is to be estimated or comes from a validation study."""
        return self.number if self.counts is None else None

    def __str__(self) -> str:
        if self.counts is not None:
            return "{:.0f}/{:.0f}".format(*self.counts)
        return ESTIMATE if self.number is None else f"{self.number:g}"


Rules: TypeAlias = dict[str, Value]


def parse_rate(given: Any, quantity: str) -> Rules | str:
    """The rules, or the name of a column that holds the rates.

    ``quantity`` is the keyword, for messages. A tuple of texts is a repeated option.
    """
    if given is None:
        raise InputError(
            f"Give the {quantity} with {setting(quantity)}. There is no default, because assuming "
            "a perfect assay biases every estimate: write `sensitivity=1` `specificity=1` if you "
            "mean it."
        )
    if isinstance(given, str):
        return _from_text(given, quantity)
    if hasattr(given, "to_dict") and all(isinstance(label, str) for label in given.keys()):  # noqa: SIM118
        given = given.to_dict()  # A Series with names is a dict, not a list by stage.
    if isinstance(given, Mapping) and given:
        return _by_name(given.items(), quantity)
    if not np.iterable(given) or not (items := list(given)):
        return {"": parse_value(given, quantity)}
    if all(isinstance(item, str) for item in items):
        if len(items) == 1:
            return _from_text(items[0], quantity)
        if isinstance(given, tuple) or all("=" in item for item in items):
            return _by_name([pair for item in items for pair in _pairs(item, quantity)], quantity)
    return _by_stage(items, quantity)


def parse_rules(given: Any, quantity: str) -> Rules:
    """As `parse_rate`, where there is no table whose column could be meant."""
    if isinstance(rules := parse_rate(given, quantity), str):
        raise InputError(
            f"The {quantity} ({setting(quantity)}) cannot be {quoted(rules)} here. Give a "
            "number such as 0.95: a column can be named only when test results are read."
        )
    return rules


def parse_value(given: Any, quantity: str) -> Value:
    """A number, validation counts or ``estimate``."""
    if isinstance(given, Value):
        return given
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
    return given is not None and parse_rate(given, quantity) == {"": Value(1.0)}


def column_named(given: Any, quantity: str) -> str | None:
    """The column that holds the rates, if that is the form."""
    form = None if given is None else parse_rate(given, quantity)
    return form if isinstance(form, str) else None


def rules_under(rules: Rules, name: str) -> Rules:
    """The rules whose names begin with this one, each by the rest of its name."""
    wanted, found = [fold(part) for part in name.split(":")], {}
    for whole, value in rules.items():
        parts = whole.split(":")
        if [fold(part) for part in parts[: len(wanted)]] == wanted:
            found[":".join(parts[len(wanted) :])] = value
    return found


def for_pathogen(given: Any, quantity: str, pathogen: str, pathogens: Sequence[str]) -> Rules | str:
    """One pathogen's part of ``CT=0.95,NG=0.9`` or ``CT:pool=0.9,...``. It also fills in ``{}``."""
    rules = parse_rate(given, quantity)
    if isinstance(rules, str):
        return rules.replace("{}", pathogen)
    own = rules_under(rules, pathogen)
    has_entry = isinstance(given, Mapping) and fold(pathogen) in map(fold, map(as_text, given))
    if has_entry or "" in own:
        return own
    shared = {
        name.replace("{}", pathogen): value
        for name, value in rules.items()
        if not any(rules_under({name: value}, each) for each in pathogens)
    }
    if not shared | own:
        raise InputError(
            f"No {quantity} is given for {quoted(pathogen)}. Add "
            f"{setting(quantity, {pathogen: 'number'})}."
        )
    return shared | own


def _number(given: Any) -> float | None:
    if isinstance(given, np.ndarray) and given.ndim == 0:
        given = given.item()
    if isinstance(given, str):
        return number_in(given)
    return float(given) if isinstance(given, Real) else None


def _is_value(text: str) -> bool:
    return (
        fold(text) == ESTIMATE or bool(_COUNTS.fullmatch(fold(text))) or _number(text) is not None
    )


def _pieces(text: str) -> list[str]:
    return _DECIMAL_COMMA.sub(lambda at: at[1] + at[2] + at[3].replace(",", "."), text).split(",")


def _from_text(text: str, quantity: str) -> Rules | str:
    if "=" in text:
        return _by_name(_pairs(text, quantity), quantity)
    pieces = _pieces(text)
    if not all(map(_is_value, pieces)):
        return {"": parse_value(text, quantity)} if _is_value(text) else text
    if len(pieces) == 1:
        return {"": parse_value(pieces[0], quantity)}
    return _by_stage(pieces, quantity)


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


def _by_stage(items: Sequence[Any], quantity: str) -> Rules:
    names = [f"stage {stage} of {len(items)}" for stage in range(1, len(items) + 1)]
    return _by_name(zip(names, items, strict=True), quantity)


def _by_name(pairs: Iterable[tuple[Any, Any]], quantity: str) -> Rules:
    """A form within a form adds its names after the outer one."""
    rules: Rules = {}
    spellings: dict[str, str] = {}
    for key, given in pairs:
        inner = parse_rate(math.nan if given is None else given, quantity)
        if isinstance(inner, str):
            inner = {"": parse_value(inner, quantity)}
        for rest, value in inner.items():
            name = ":".join(filter(None, [as_text(key).strip(), rest]))
            if rules.setdefault(spellings.setdefault(fold(name), name), value) != value:
                raise InputError(f"{setting(quantity)} gives {quoted(name)} two values. Keep one.")
    return rules
