"""What the user says about how to read a table's cells."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """How to read a table, whether or not it holds tests."""

    sheet: str | None = None
    dates: str | None = None
    decimal: str | None = None
    categorical: tuple[str, ...] = ()
    id: str | None = None
    keep: tuple[str, ...] = ()
    where: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def named_columns(self) -> list[str | None]:
        """Everything that may be the name of a column."""
        return [self.id, *self.keep, *self.categorical, *self.where]
