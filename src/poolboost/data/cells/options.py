"""What the user says about how to read a table's cells."""

import csv
import dataclasses
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from poolboost.errors import Answer, InputError, Question
from poolboost.text import as_text, fold, listed, quoted, setting

ADDED_TO = ("accept", "blank", "negative", "not_tested")
"""The lists that a further setting extends, and does not replace. So does ``where``."""
_CONDITIONS = (r"(?s)(.+?)(>=|<=|!=|=)(.*)", r"(?s)(.+?)([<>])(.+)")


class Inequality(NamedTuple):
    """A condition on a column other than equality."""

    operator: str
    value: str

    def __str__(self) -> str:
        return self.operator + self.value


class Join(NamedTuple):
    """A second table, whose columns are added to the rows that agree with it in ``keys``."""

    source: Any
    keys: tuple[str, ...]


Conditions = Mapping[str, tuple[str | Inequality, ...]]


def texts(given: Any) -> tuple[str, ...]:
    """One value or several, as a tuple of texts."""
    single = isinstance(given, str) or not isinstance(given, Iterable)
    return tuple(map(as_text, [given] if single else given))


def split_commas(text: str | Iterable[str] | None) -> tuple[str, ...]:
    """The names in ``a,b,"c, d"``, or in several such lists."""
    lines = [text] if isinstance(text, str) else text or ()
    rows = csv.reader((" ".join(line.splitlines()) for line in lines), skipinitialspace=True)
    return tuple(name.strip() for row in rows for name in row if name.strip())


def conditions(given: Any) -> Conditions:
    """From texts such as ``Virus=WNV`` and ``Date>=2013-08-01``, or a dict of wanted values."""
    if isinstance(given, Mapping):
        return {str(name): _wanted(values) for name, values in given.items()}
    found: dict[str, tuple[str | Inequality, ...]] = {}
    for text in texts(given):
        parts = next(filter(None, (re.fullmatch(form, text) for form in _CONDITIONS)), None)
        if parts is None:
            raise InputError(
                f"{quoted(text)} is no condition for `where=`. Write COLUMN=VALUE, as in "
                "Virus=WNV, or a comparison, as in Date>=2013-08-01."
            )
        name, operator, value = parts[1].strip(), parts[2], parts[3]
        wanted = value if operator == "=" else Inequality(operator, value.strip())
        found[name] = (*found.get(name, ()), wanted)
    return found


def _wanted(values: Any) -> tuple[str | Inequality, ...]:
    several = isinstance(values, Iterable) and not isinstance(values, str | Inequality)
    each = values if several else [values]
    return tuple(value if isinstance(value, Inequality) else as_text(value) for value in each)


def pairs(given: Any, keyword: str, example: str) -> list[tuple[Any, Any]]:
    """A list of pairs, from such a list or from one pair."""
    is_list = isinstance(given, list | tuple)
    if is_list and all(isinstance(item, list | tuple) and len(item) == 2 for item in given):
        return [(first, second) for first, second in given]
    if keyword == "join" and is_list and len(given) == 2:
        return [(given[0], given[1])]
    raise InputError(f"{keyword} must be a list of pairs, as in {keyword}=[{example}].")


def _blanks(given: Any) -> tuple[str, ...]:
    if isinstance(given, Mapping):
        return tuple(f"{name}={value}" for name, each in given.items() for value in texts(each))
    return texts(given)


def _joins(given: Any) -> tuple[Join, ...]:
    return tuple(Join(file, texts(key)) for file, key in pairs(given, "join", "('pcr.csv', 'id')"))


def option(convert: Callable[[Any], Any] = as_text, default: Any = None) -> Any:
    """A field, with the function that brings a keyword's value into the field's form."""
    return field(default=default, metadata={"convert": convert})


def choice(keyword: str, *choices: str) -> Any:
    """A field that holds one of these words, or None."""

    def checked(value: Any) -> Any:
        if not isinstance(value, str) or value not in choices:
            allowed = listed([repr(word) for word in choices]).replace(" and ", " or ")
            raise InputError(f"{setting(keyword)} must be {allowed}, not {value!r}.")
        return value

    return field(default=None, metadata={"convert": checked, "choices": choices})


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """How to read a table, with or without tests. Each field is a keyword of `poolboost.read`."""

    sheet: str | None = option()
    encoding: str | None = option()
    dates: str | None = choice("dates", "dmy", "mdy", "ymd")
    decimal: str | None = choice("decimal", ".", ",")
    blank: tuple[str, ...] = option(_blanks, ())
    categorical: tuple[str, ...] = option(texts, ())
    id: str | None = option()
    keep: tuple[str, ...] = option(texts, ())
    where: Conditions = field(default_factory=dict, metadata={"convert": conditions})
    join: tuple[Join, ...] = option(_joins, ())
    accept: tuple[str, ...] = option(texts, ())

    def with_settings(self, **settings: Any) -> Self:
        """A copy with these keywords, in any form that `poolboost.read` takes.

        None restores the default, while ``accept``, ``blank``, ``negative``, ``not_tested`` and
        ``where`` add to what is there. So the settings of any `Answer` can be passed as they are.
        """
        fields, defaults = {each.name: each for each in dataclasses.fields(self)}, type(self)()
        changes = {name: getattr(defaults, name) for name in settings}
        for name, value in settings.items():
            if value is not None:
                changes[name] = fields[name].metadata["convert"](value)
        for name in ADDED_TO:
            if changes.get(name):
                changes[name] = (*getattr(self, name), *changes[name])
        if changes.get("where"):
            changes["where"] = {**self.where, **changes["where"]}
        return dataclasses.replace(self, **changes)

    def blanks_of(self, header: str) -> tuple[str, ...]:
        """The stated blanks that hold in one column: ``-999`` in all, and ``age=99`` in its own."""
        split = [word.rpartition("=") for word in self.blank]
        return tuple(value for name, _, value in split if fold(name) in ("", fold(header)))

    @property
    def named_columns(self) -> list[str | None]:
        """Everything that may be the name of a column."""
        keys = [key.partition("=")[0] for join in self.join for key in join.keys]
        return [self.id, *self.keep, *self.categorical, *self.where, *keys]

    def ask(
        self,
        name: str,
        cause: str,
        answers: Sequence[Answer],
        if_accepted: str,
        *,
        rows: Iterable[Any] = (),
        columns: Iterable[str] = (),
    ) -> None:
        """Stop with a `Question`, unless the user has accepted it.

        ``answers`` are the other readings, and ``if_accepted`` is what the present one means.
        """
        if name not in self.accept:
            answers = [*answers, Answer(if_accepted, {"accept": name})]
            raise Question(name, cause, answers, rows=rows, columns=columns)
