"""The errors and warnings that poolboost raises."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from poolboost.text import setting, settings_in


class PoolboostError(Exception):
    """Base of every error raised on purpose."""


class InputError(PoolboostError, ValueError):
    """Data or settings that cannot be used. The message names the place and the remedy.

    Attributes
    ----------
    rows : list
        The rows at fault, as the user numbers them.
    columns : list of str
        The columns at fault.
    settings : list of str
        The keywords that the message asks the user to change.
    """

    def __init__(
        self, message: str, *, rows: Iterable[Any] = (), columns: Iterable[str] = ()
    ) -> None:
        super().__init__(message)
        self.rows = list(rows)
        self.columns = list(columns)
        self.settings = settings_in(message)


@dataclass(frozen=True)
class Answer:
    """One way to settle a `Question`: what is true of the file, and the settings that say so.

    A setting of None is to be left out. Without settings, the file itself has to be corrected.
    """

    meaning: str
    settings: Mapping[str, Any]

    def __str__(self) -> str:
        changes = [
            f"leave out {setting(name)}" if value is None else setting(name, value)
            for name, value in self.settings.items()
        ]
        return f"{self.meaning}: {' '.join(changes)}" if changes else self.meaning


class Question(InputError):
    """A file that could be read in more than one way.

    Attributes
    ----------
    name : str
        A short name, which ``accept=`` takes.
    cause : str
        What was seen.
    answers : list
        Each has a ``meaning``, and the ``settings`` to change if it is the true one.
    """

    def __init__(
        self,
        name: str,
        cause: str,
        answers: Sequence[Answer],
        *,
        rows: Iterable[Any] = (),
        columns: Iterable[str] = (),
    ) -> None:
        message = "\n".join([cause, *(f"  - {answer}" for answer in answers)])
        super().__init__(message, rows=rows, columns=columns)
        self.name, self.cause, self.answers = name, cause, list(answers)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self.cause, self.answers), vars(self)


class ModelFileError(InputError):
    """A model file that is damaged, edited, foreign or from a newer release."""


class ConvergenceError(PoolboostError, RuntimeError):
    """A computation that reached no answer worth reporting."""


class PoolboostWarning(UserWarning):
    """Base of every warning."""


class ApproximationWarning(PoolboostWarning):
    """A result rests on an approximation, not on the exact likelihood."""


class ConvergenceWarning(PoolboostWarning):
    """A fit stopped short of a finite optimum."""


class DataWarning(PoolboostWarning):
    """Something in the data was handled in a way the user should know of."""
