"""One setting: the same thing as an option, a key of a settings file, or a control on the page."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

from poolboost.data.cells.options import split_commas
from poolboost.errors import InputError
from poolboost.text import as_text, quoted, setting
from poolboost.workflows.settings.kinds import INPUT_FILE, JOINS, RATES, Sensitive, SettingKind


class CommandWord(NamedTuple):
    text: str
    sensitive: Sensitive = ""


@dataclass(frozen=True)
class Setting:
    """``name`` is the option without its dashes.

    ``default`` is a value as it would be typed, while ``by_default`` says in words what happens
    without one. A ``terminal_only`` setting has no control on the browser page.
    """

    name: str
    kind: SettingKind
    help: str = ""
    _: KW_ONLY
    python_name: str = ""
    metavar: str = ""
    default: str = ""
    by_default: str = ""
    required: bool = False
    is_argument: bool = False
    hidden: bool = False
    terminal_only: bool = False

    @property
    def keyword(self) -> str:
        """What Python and the library's messages call it."""
        return self.python_name or self.name.replace("-", "_")

    @property
    def placeholder(self) -> str:
        return self.metavar or self.kind.placeholder

    @property
    def is_input(self) -> bool:
        return self.kind in (INPUT_FILE, JOINS)

    def tidied(self, given: Any) -> Any:
        """What a settings file may hold, in one form: a flag, text, or a list of texts or pairs."""
        form = self.kind.form
        if form == "flag":
            if not isinstance(given, bool):
                raise InputError(f"In the settings, {self.name} must be true or false.")
            return given
        if isinstance(given, Mapping):
            given = [f"{k}={self._text(one)}" for k, each in given.items() for one in as_list(each)]
            given = ",".join(given) if form == "one" else given
        if self.kind is RATES and all(isinstance(one, float | int) for one in as_list(given)):
            given = self._joined(given)  # Numbers by stage, as in Python.
        if form == "list":
            return list(split_commas(self._joined(given)))
        values = as_list(given)
        if form == "pairs":
            pairs = values if all(isinstance(pair, list | tuple) for pair in values) else [values]
            if any(len(pair) != 2 for pair in pairs):
                example = ", ".join(f'"{word}"' for word in self.placeholder.split())
                raise InputError(f"In the settings, write {self.name} = [[{example}]].")
            return [[self._joined(one) for one in pair] for pair in pairs]
        if form == "one" and len(values) > 1:
            raise InputError(f"In the settings, {self.name} takes one value, not a list.")
        return self._text(values[0]) if len(values) == 1 else list(map(self._text, values))

    def from_python(self, value: Any) -> Any:
        """A keyword's value, tidied. In Python a text is one name, whatever commas it holds."""
        is_one_name = self.kind.form == "list" and isinstance(value, str)
        return self.tidied([value] if is_one_name else value)

    def read(self, tidied: Any) -> Any:
        """The value for a workflow. None stands for a setting that was not given."""
        if self.kind.form == "flag":
            return bool(tidied)
        if tidied is None and self.required:
            raise InputError(
                f"Name the {self.name.upper()} file."
                if self.is_argument
                else f"{setting(self.keyword)} is missing. {self.help}"
            )
        if tidied is None and self.default:
            tidied = self.tidied(self.default)
        if self.kind.form != "one":
            tidied = () if tidied is None else tuple(as_list(tidied))
        return None if tidied is None else self.kind.read(setting(self.keyword), tidied)

    def words(self, tidied: Any) -> list[CommandWord]:
        """What to type for this value."""
        option, form, sensitive = CommandWord(f"--{self.name}"), self.kind.form, self.kind.sensitive
        if self.is_argument:  # A file named -x must not be read as an option.
            path = os.path.join(os.curdir, tidied) if tidied.startswith("-") else tidied
            return [CommandWord(path, sensitive)]
        if form == "flag":
            return [option] if tidied else []
        words = []
        for value in [comma_separated(tidied)] if form == "list" else as_list(tidied):
            first, *others = as_list(value)
            words += [option, CommandWord(first, sensitive), *map(CommandWord, others)]
        return words

    def _joined(self, given: Any) -> str:
        several = isinstance(given, list | tuple)
        return comma_separated(map(self._text, given)) if several else self._text(given)

    def _text(self, given: Any) -> str:
        if isinstance(given, Mapping | list | tuple | bool) or "\0" in str(given):
            raise InputError(
                f"In the settings, {self.name} must be text or a number, not {quoted(given)}."
            )
        return as_text(given)


def comma_separated(names: Iterable[str]) -> str:
    """What `split_commas` splits."""
    return ",".join(
        '"{}"'.format(name.replace('"', '""')) if {",", '"'} & set(name) else name for name in names
    )


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
