"""The errors and warnings that poolboost raises."""


class PoolboostError(Exception):
    """Base of every error raised on purpose."""


class InputError(PoolboostError, ValueError):
    """Data or settings that cannot be used. The message names the place and the remedy."""


class ModelFileError(InputError):
    """A model file that is damaged, edited, foreign or from a newer release."""


class ConvergenceError(PoolboostError, RuntimeError):
    """A computation that reached no answer worth reporting."""


class PoolboostWarning(UserWarning):
    """Base of every warning."""


class ApproximationWarning(PoolboostWarning):
    """A result rests on belief propagation, not on the exact likelihood."""


class ConvergenceWarning(PoolboostWarning):
    """A fit stopped short of a finite optimum."""


class DataWarning(PoolboostWarning):
    """Something in the data was handled in a way the user should know of."""
