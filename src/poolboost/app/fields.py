"""From a setting to the controls that show it, and back."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

from poolboost.data.cells.options import split_commas
from poolboost.workflows.outcome import FilePreview
from poolboost.workflows.settings import Setting, as_list, comma_separated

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
    """A setting and its tidied value. Columns are typed where no ``preview`` lists them."""

    setting: Setting
    value: Any
    preview: FilePreview | None
    result_columns: Collection[str]
    label: str = ""
    hint: str = ""
    required: bool = False

    @cached_property
    def control(self) -> Control:
        setting = self.setting
        if setting.form == "flag":
            return "flag"
        if setting.form == "pair":
            return "join" if setting.is_path else "pool"
        if setting.is_path or setting.choices:
            return "file" if setting.is_path else "choice"
        if setting.placeholder not in ("COL", "COLS") or self.preview is None:
            return "text"
        if setting.name == "size":
            return "size"
        listed = setting.form == "names" and setting.name not in (*_IN_ORDER, *_ONE_COLUMN_USUALLY)
        return "columns" if listed else "column"

    @property
    def options(self) -> list[str]:
        name, preview = self.setting.name, self.preview
        if self.control in ("choice", "text") or preview is None:
            return list(self.setting.choices)
        if name in _IN_COLLECTIONS:
            return list(preview.other_columns.get("collections", []))
        columns = list(dict.fromkeys([*preview.columns, *preview.other_columns.get("join", [])]))
        if name == "date":
            return sorted(columns, key=lambda column: column not in preview.date_columns)
        if self.control != "columns" or name == "keep":
            return columns
        dates = preview.date_columns if name in _TAKE_DATE_PARTS else []
        parts = [f"{part}({date})" for date in dates for part in _DATE_PARTS]
        return [column for column in columns if column not in self.result_columns] + parts

    @property
    def repeats(self) -> bool:
        if self.control == "column" and self.setting.form == "names":
            return self.setting.name not in _IN_ORDER
        may = self.setting.repeatable and "repeat" in self.setting.help.lower()
        return may and self.control in ("pool", "choice", "column", "text")

    @property
    def rows(self) -> list[list[str]]:
        """The values of each line of controls. There is always a line to fill in."""
        control, values = self.control, as_list(self.value or "")
        if control == "pool":
            pools = [(split_commas(keys), result) for keys, result in self.value or [("", "")]]
            return [[*keys, *[""] * (2 - len(keys)), result] for keys, result in pools]
        if control in ("flag", "file"):
            return [["on" if self.value else ""]]
        if control == "columns":
            return [[name for name in values if name]]
        if control == "column" and self.setting.name in _IN_ORDER:
            values += [""] * (2 - len(values))
        if control == "size":
            return [["", values[0]] if values[0].isdecimal() else [values[0], ""]]
        if control == "text" and self.setting.form == "names":
            return [[comma_separated(values)]]
        return [[one] for one in values]

    def value_from(self, rows: list[list[str]]) -> Any:
        """The inverse of `rows`. It is empty or False where the setting is to be left out."""
        control = self.control
        if control == "pool":
            return [[comma_separated(filter(None, row[:-1])), row[-1]] for row in rows if any(row)]
        words = [word.strip() for row in rows for word in row if word.strip()]
        if control in ("flag", "file"):
            return bool(words)
        if control == "columns":
            return [name for name in dict.fromkeys([*(self.value or ()), *words]) if name in words]
        if self.setting.form == "names":
            return list(split_commas(words)) if control == "text" else words
        return words[0] if len(words) == 1 or (words and control == "size") else words
