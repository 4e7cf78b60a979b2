"""What `preview` returns. It stands apart because the page's server loads no tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class FilePreview:
    columns: Sequence[str]
    date_columns: Sequence[str]
    n_rows: int
    rows: Mapping[int, Sequence[str]]
    """Cells as written, by the row's number in the file."""
    suggestions: Mapping[str, Mapping[str, Any]]
    other_columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Those of further files, by the setting that names each file."""
