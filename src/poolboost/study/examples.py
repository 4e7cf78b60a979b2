"""A simulated population, for trying things out."""

from typing import Any

import numpy as np
import pandas as pd

from poolboost.arguments import Seed, generator
from poolboost.arrays import Floats

CLINIC_EFFECTS = {"race": 0.331, "multiple_partners": 0.351, "contact": 1.367, "symptoms": 0.338}
"""Increases in the log-odds, from table 1 of Porter, McMahan, Tebbs and Bilder."""
_SHARES = (0.2, 0.1, 0.06, 0.25)


def clinic(n: int, rng: Seed = None) -> tuple[pd.DataFrame, Floats]:
    """Simulated patients of a chlamydia clinic, and their true log-odds of infection.

    The columns are ``age`` in years and the 0/1 indicators ``race``, ``multiple_partners``,
    ``contact`` and ``symptoms``. Risk peaks in the late teens and averages about 8%.

    Examples
    --------
    >>> from poolboost.study.examples import clinic
    >>> X, log_odds = clinic(1000, 0)
    >>> X.shape, log_odds.shape
    ((1000, 5), (1000,))
    """
    stream = generator(rng)
    columns: dict[str, Any] = {"age": np.minimum(14 + stream.gamma(2.6, 4.2, n), 70)}
    for name, share in zip(CLINIC_EFFECTS, _SHARES, strict=True):
        columns[name] = (stream.random(n) < share).astype(np.int64)
    patients = pd.DataFrame(columns)
    return patients, clinic_log_odds(patients)


def clinic_log_odds(patients: pd.DataFrame) -> Floats:
    """The true log-odds of infection for any table with the clinic's columns."""
    age = patients["age"].to_numpy(np.float64)
    raised = patients[list(CLINIC_EFFECTS)].to_numpy(np.float64) @ list(CLINIC_EFFECTS.values())
    return np.asarray(-3.45 + 1.1 * np.exp(-(((age - 19) / 6) ** 2)) - 0.03 * (age - 25) + raised)
