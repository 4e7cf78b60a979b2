"""From a setting to the controls that show it, and back."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

from poolboost.data.cells.options import split_commas
from poolboost.workflows.file_preview import FilePreview
from poolboost.workflows.settings import kinds
from poolboost.workflows.settings.setting import Setting, as_list, comma_separated

Control: TypeAlias = Literal[
    "flag", "file", "join", "pool", "choice", "size", "column", "columns", "text"
]
_CONTROLS: dict[kinds.SettingKind, Control] = {
    kinds.FLAG: "flag",
    kinds.INPUT_FILE: "file",
    kinds.JOINS: "join",
    kinds.POOLS: "pool",
}
_COLUMN_CONTROLS: dict[kinds.SettingKind, Control] = {
    kinds.COLUMN: "column",
    kinds.DATE_COLUMN: "column",
    kinds.COLLECTIONS_COLUMN: "column",
    kinds.REPEATED_COLUMN: "column",
    kinds.COORDINATES: "column",
    kinds.KEY: "column",
    kinds.PATHOGENS: "column",
    kinds.COLUMN_OR_SIZE: "size",
    kinds.COLUMNS: "columns",
    kinds.COVARIATES: "columns",
}
"""These need the file's columns. Without them, names are typed."""
_DATE_PARTS = ("year", "month", "epiyear", "epiweek", "week")


@dataclass(frozen=True)
class FormField:
    """A setting and its tidied value."""

    setting: Setting
    value: Any
    preview: FilePreview | None
    result_columns: Collection[str]
    label: str = ""
    hint: str = ""
    required: bool = False

    @cached_property
    def control(self) -> Control:
        kind = self.setting.kind
        controls = _CONTROLS | (_COLUMN_CONTROLS if self.preview else {})
        return controls.get(kind, "choice" if kind.choices else "text")

    @property
    def options(self) -> list[str]:
        kind, preview = self.setting.kind, self.preview
        if self.control in ("choice", "text") or preview is None:
            return list(kind.choices)
        if kind is kinds.COLLECTIONS_COLUMN:
            return list(preview.other_columns.get("collections", []))
        columns = list(dict.fromkeys([*preview.columns, *preview.other_columns.get("join", [])]))
        if kind is kinds.DATE_COLUMN:
            return sorted(columns, key=lambda column: column not in preview.date_columns)
        if kind is kinds.COVARIATES:
            parts = [f"{part}({date})" for date in preview.date_columns for part in _DATE_PARTS]
            return [column for column in columns if column not in self.result_columns] + parts
        return columns

    @property
    def repeats(self) -> bool:
        """Whether the user may add lines of controls."""
        kind = self.setting.kind
        if kind in (kinds.RATES, kinds.JOINS):  # One line holds every rate, and one file is joined.
            return False
        is_menu = kind is kinds.PATHOGENS and self.control == "column"
        return is_menu or kind.form in ("repeated", "pairs")

    def is_missing(self, value: str) -> bool:
        """Whether a value that is not on offer should have been one of the file's columns."""
        may_be_other = self.setting.kind in (kinds.KEY, kinds.PATHOGENS) or "{}" in value
        return self.control != "choice" and not may_be_other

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
        if control == "column" and self.setting.kind is kinds.COORDINATES:
            values += [""] * (2 - len(values))
        if control == "size":
            return [["", values[0]] if values[0].isdecimal() else [values[0], ""]]
        if control == "text" and self.setting.kind.form == "list":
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
        if self.setting.kind.form == "list":
            return list(split_commas(words)) if control == "text" else words
        return words[0] if len(words) == 1 or (words and control == "size") else words
