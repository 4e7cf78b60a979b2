"""From a setting to the controls that show it, and back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from poolboost.data.cells.options import split_commas
from poolboost.workflows.outcome import FilePreview
from poolboost.workflows.settings import Setting, comma_separated

Control: TypeAlias = Literal[
    "flag", "file", "join", "pool", "choice", "size", "column", "columns", "text"
]
_DATE_PARTS = ("year", "month", "epiyear", "epiweek", "week")
_TAKE_DATE_PARTS = ("by", "covariates")
_IN_COLLECTIONS = ("catch", "nights")
_IN_ORDER = ("coordinates",)
_ONE_COLUMN_USUALLY = ("cluster", "pathogen")


@dataclass(frozen=True)
class FormField:
    """A setting as the template draws it. ``rows`` holds the values of each line of controls."""

    setting: Setting
    control: Control
    label: str
    hint: str
    rows: Sequence[Sequence[str]]
    options: Sequence[str]
    required: bool = False
    suggested: bool = False
    file_name: str = ""

    @property
    def is_set(self) -> bool:
        return any(map(any, self.rows))

    @property
    def repeats(self) -> bool:
        if self.control == "column" and self.setting.form == "names":
            return self.setting.name not in _IN_ORDER
        may = self.setting.repeatable and "repeat" in self.setting.help.lower()
        return may and self.control in ("pool", "choice", "column", "text")


def control_for(setting: Setting, preview: FilePreview | None) -> Control:
    """Columns are typed where there is no ``preview`` to list them."""
    if setting.form == "flag":
        return "flag"
    if setting.form == "pair":
        return "join" if setting.is_path else "pool"
    if setting.is_path or setting.choices:
        return "file" if setting.is_path else "choice"
    names_columns = setting.placeholder in ("COL", "COLS")
    if not names_columns or preview is None:
        return "text"
    if setting.name == "size":
        return "size"
    listed = setting.form == "names" and setting.name not in (*_IN_ORDER, *_ONE_COLUMN_USUALLY)
    return "columns" if listed else "column"


def options_for(setting: Setting, control: Control, preview: FilePreview | None) -> list[str]:
    if control in ("choice", "text") or preview is None:
        return list(setting.choices)
    if setting.name in _IN_COLLECTIONS:
        return list(preview.other_columns.get("collections", []))
    columns = dict.fromkeys([*preview.columns, *preview.other_columns.get("join", [])])
    dates = (
        preview.date_columns if control == "columns" and setting.name in _TAKE_DATE_PARTS else []
    )
    return [*columns, *(f"{part}({name})" for name in dates for part in _DATE_PARTS)]


def rows_of(setting: Setting, control: Control, value: Any) -> list[list[str]]:
    """The controls' values for a setting's tidied value. There is always a row to fill in."""
    if control == "pool":
        pools = [(split_commas(keys), result) for keys, result in value or [("", "")]]
        return [[*keys, *[""] * (2 - len(keys)), result] for keys, result in pools]
    if control in ("flag", "file"):
        return [["on" if value else ""]]
    values = value if isinstance(value, list) else [value or ""]
    if control == "columns":
        return [[name for name in values if name]]
    if control == "column" and setting.name in _IN_ORDER:
        values = [*values, *[""] * (2 - len(values))]
    if control == "size":
        return [["", values[0]] if values[0].isdecimal() else [values[0], ""]]
    if control == "text" and setting.form == "names":
        return [[comma_separated(values)]]
    return [[one] for one in values]


def value_of(setting: Setting, control: Control, rows: list[list[str]], before: Any) -> Any:
    """The inverse of `rows_of`. It is empty or False where the setting is to be left out."""
    if control == "pool":
        return [[comma_separated(filter(None, row[:-1])), row[-1]] for row in rows if any(row)]
    words = [word.strip() for row in rows for word in row if word.strip()]
    if control in ("flag", "file"):
        return bool(words)
    if control == "columns":
        return [name for name in dict.fromkeys([*(before or ()), *words]) if name in words]
    if setting.form == "names":
        return list(split_commas(words)) if control == "text" else words
    return words[0] if len(words) == 1 or (words and control == "size") else words
