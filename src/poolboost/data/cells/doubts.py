"""A sign that a file may not mean what the settings say, on its way to becoming a question."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from poolboost.data.cells.options import TableOptions
from poolboost.errors import Answer, Question


@dataclass(frozen=True)
class Doubt:
    """What was seen, the other readings, and what accepting the file as it is read would mean."""

    cause: str
    answers: Sequence[Answer]
    as_read: str
    rows: Sequence[Any] = ()
    columns: Sequence[str] = ()

    def ask(self, name: str, options: TableOptions) -> None:
        """Stop with the question, unless the user has accepted it."""
        if name not in options.accept:
            answers = [*self.answers, Answer(self.as_read, {"accept": name})]
            raise Question(name, self.cause, answers, rows=self.rows, columns=self.columns)
