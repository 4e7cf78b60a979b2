"""Reading the fields of a saved object, trusting none of them."""

from collections.abc import Collection
from typing import Any, NoReturn

import numpy as np

from poolboost.arrays import Floats, Ints
from poolboost.errors import ModelFileError

# Sums of a model's numbers must stay finite. LightGBM's largest threshold is 1e300.
_LARGEST = 1e301


class Fields:
    """A JSON object whose getters check each type, and raise `ModelFileError`."""

    def __init__(self, content: Any) -> None:
        if not isinstance(content, dict):
            raise ModelFileError("one of its parts is not an object")
        self.content: dict[str, Any] = content

    def refuse(self, key: str, problem: str) -> NoReturn:
        raise ModelFileError(f"its field {key!r} {problem}")

    def require(self, holds: object, key: str, problem: str = "does not fit the others") -> None:
        if not holds:
            self.refuse(key, problem)

    def is_null(self, key: str) -> bool:
        return self.content.get(key) is None

    def _get(self, key: str, *types: type) -> Any:
        self.require(key in self.content, key, "is missing")
        self.require(type(self.content[key]) in types, key, "has the wrong type")
        return self.content[key]

    def _list(self, key: str, *types: type) -> list[Any]:
        items: list[Any] = self._get(key, list)
        self.require(set(map(type, items)) <= set(types), key, "holds the wrong type")
        return items

    def text(self, key: str, choices: Collection[str] | None = None) -> str:
        value: str = self._get(key, str)
        if choices is not None and value not in choices:
            self.refuse(key, f"is {value[:40]!r}, which this release does not know")
        return value

    def texts(self, key: str) -> list[str]:
        return self._list(key, str)

    def flag(self, key: str) -> bool:
        return bool(self._get(key, bool))

    def integer(self, key: str, low: int = 0, high: int = 2**63 - 1) -> int:
        """A whole number from ``low`` to ``high``, both included."""
        value: int = self._get(key, int)
        self.require(low <= value <= high, key, "is out of range")
        return value

    def integers(self, key: str, low: int = 0, high: int = 2**63 - 1) -> Ints:
        items = self._list(key, int)
        self.require(all(low <= item <= high for item in items), key, "is out of range")
        return np.array(items, np.int64)

    def number(self, key: str) -> float:
        value = self._get(key, int, float)
        self.require(abs(value) < _LARGEST, key, "is out of range")
        return float(value)

    def numbers(self, key: str, length: int | None = None) -> Floats:
        """A flat list of finite numbers. Save a matrix flat, and reshape it."""
        items = self._list(key, int, float)
        self.require(all(abs(item) < _LARGEST for item in items), key, "is out of range")
        self.require(length in (None, len(items)), key, "has the wrong length")
        return np.array(items, np.float64)

    def record(self, key: str) -> "Fields":
        return Fields(self._get(key, dict))

    def records(self, key: str) -> list["Fields"]:
        return [Fields(item) for item in self._list(key, dict)]
