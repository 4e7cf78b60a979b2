"""The kinds of value that a setting takes.

A setting's kind decides how it is typed, how its text is read, which control the browser page shows
for it, and what a report may quote of it.
"""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeAlias

from poolboost.arguments import check_choice, number_in, typed_number, whole_number
from poolboost.data.cells.options import split_commas
from poolboost.errors import InputError

Form: TypeAlias = Literal["flag", "one", "repeated", "list", "pairs"]
"""How an option is typed: bare; once; once for each value; with commas between its values, or
repeated; or once for each pair of values."""
Sensitive: TypeAlias = Literal["", "path", "cells", "condition", "accuracy", "formula"]
"""What in a value might identify someone. `data.disclosure` has the rule for each."""

_MOST_SIZES = 2000
_DIRECTIONS = {"up": 1, "down": -1}


@dataclass(frozen=True, eq=False)
class SettingKind:
    """``read`` takes the setting's name, for messages, and its text or list of texts."""

    placeholder: str
    form: Form = "one"
    read: Callable[[str, Any], Any] = lambda _name, text: text
    sensitive: Sensitive = ""
    choices: Sequence[str] = ()


def choice(*choices: str) -> SettingKind:
    def read(name: str, text: str) -> str:
        check_choice(name, text.lower(), choices)
        return text.lower()

    return SettingKind(f"[{'|'.join(choices)}]", read=read, choices=choices)


def whole(low: int, high: float = float("inf")) -> SettingKind:
    return SettingKind("N", read=lambda name, text: whole_number(name, _int(name, text), low, high))


def _int(name: str, text: str) -> int:
    number = number_in(text)
    # 1.000 is one in some countries, and a thousand in others.
    if number is None or not number.is_integer() or re.search(r"\.\d{3}$", text):
        raise InputError(f"{name} is {text!r}. Give a whole number, such as 1000.")
    return int(text) if text.isdecimal() else int(number)  # A long seed needs every digit.


def _path(_name: str, text: str) -> Path:
    return Path(os.path.expanduser(text))


def _joins(name: str, pairs: Sequence[Sequence[str]]) -> list[tuple[Path, str]]:
    return [(_path(name, file), key) for file, key in pairs]


def _numbers(name: str, texts: Sequence[str]) -> list[float]:
    return [typed_number(name, text) for text in texts]


def _named_numbers(name: str, texts: Sequence[str]) -> dict[str, float]:
    named: dict[str, float] = {}
    for text in texts:
        key, _, value = (part.strip() for part in text.rpartition("="))
        if not key or key in named:
            raise InputError(f"For {name}, write NAME=number, each name once, not {text!r}.")
        named[key] = typed_number(name, value)
    return named


def _prevalences(name: str, text: str) -> float | dict[str, float]:
    if "=" not in text:
        return typed_number(name, text)
    # Only a comma before a name parts two pathogens. Any other is a decimal mark.
    return _named_numbers(name, re.split(r",(?=[^,=]*=)", text))


def _directions(name: str, texts: Sequence[str]) -> dict[str, int]:
    signs: dict[str, int] = {}
    for text in split_commas(texts):
        column, _, word = (part.strip() for part in text.rpartition("="))
        if not column or word.lower() not in _DIRECTIONS:
            raise InputError(f"For {name}, write COLUMN=up or COLUMN=down, not {text!r}.")
        if signs.setdefault(column, _DIRECTIONS[word.lower()]) != _DIRECTIONS[word.lower()]:
            raise InputError(f"In {name}, {column!r} is given both directions.")
    return signs


def _sizes(name: str, texts: Sequence[str]) -> list[int] | None:
    sizes: list[int] = []
    for text in texts:
        first, _, last = text.partition("-")
        last = last or first
        if not (
            first.isdecimal() and last.isdecimal() and 0 <= int(last) - int(first) < _MOST_SIZES
        ):
            raise InputError(f"For {name}, write sizes like 2,5,10 or 3-30, not {text!r}.")
        sizes += range(int(first), int(last) + 1)
    return sizes or None


def _if_any(_name: str, texts: Sequence[str]) -> Sequence[str] | None:
    return texts or None


FLAG = SettingKind("", "flag")
TEXT = SettingKind("TEXT")
TEXTS = SettingKind("NAME", "repeated", _if_any)
WORDS = SettingKind("LIST", "list", _if_any)
FORMULA = SettingKind("FORMULA", sensitive="formula")

WHOLE = SettingKind("N", read=_int)
NUMBER = SettingKind("V", read=typed_number)
CHANCE = SettingKind("P", read=partial(typed_number, at_least=0, at_most=1, example="5% is 0.05"))
NUMBERS = SettingKind("V", "repeated", _numbers)
NAMED_NUMBERS = SettingKind("NAME=V", "repeated", _named_numbers)
PREVALENCES = SettingKind("V", read=_prevalences)
POOL_SIZES = SettingKind("LIST", "list", _sizes)
DIRECTIONS = SettingKind("COL=up|down", "repeated", _directions)
RATES = SettingKind("V", "repeated", _if_any, "accuracy")

INPUT_FILE = SettingKind("FILE", read=_path, sensitive="path")
OUTPUT_FILE = SettingKind("FILE", read=_path, sensitive="path")
OUTPUT_FOLDER = SettingKind("DIR", read=_path, sensitive="path")
JOINS = SettingKind("FILE KEY", "pairs", _joins, "path")

COLUMN = SettingKind("COL")
COLUMN_OR_SIZE = SettingKind("COL")
DATE_COLUMN = SettingKind("COL")
COLLECTIONS_COLUMN = SettingKind("COL")
REPEATED_COLUMN = SettingKind("COL", "repeated")
COLUMNS = SettingKind("COLS", "list")
COVARIATES = SettingKind("COLS", "list")
"""Columns other than results, or parts of dates such as ``week(date)``."""
COORDINATES = SettingKind("COLS", "list")
KEY = SettingKind("COLS", "repeated")
"""The reader splits ``village,site`` itself, since one column may have that very name."""
PATHOGENS = SettingKind("COL", "list")
POOLS = SettingKind("KEY RESULT", "pairs")

CELL = SettingKind("VALUE", sensitive="cells")
CELLS = SettingKind("WORDS", "list", sensitive="cells")
CONDITIONS = SettingKind("COL=VALUE", "repeated", sensitive="condition")
