"""What cross-validation chose for a `PoolBoost`, in words."""

from typing import Any

import pandas as pd

from poolboost.models.boosting.blend import Blend
from poolboost.models.boosting.tuning import describe
from poolboost.models.ensemble.summary import EFFECTS, SUM_OF_EFFECTS
from poolboost.text import counted


def learner_line(learner: Any, n_rounds: int) -> str:
    if not isinstance(learner, Blend):
        return f"{counted(n_rounds, 'round')} of {describe(learner)}."
    parts = learner.parts()
    if parts[EFFECTS] == 1:
        return SUM_OF_EFFECTS
    parts["a constant risk"] = 1 - sum(parts.values())
    shares = [f"{share:.0%} on {name}" for name, share in parts.items() if share > 1e-9]
    return f"The model is a blend, with weights of {'; '.join(shares)}."


def gain_lines(results: pd.DataFrame, max_rounds: int) -> list[str]:
    chosen = results[results["selected"]].iloc[0]
    gain = chosen["log_likelihood"] - results["log_likelihood"].iloc[0]
    lines = [
        f"Held-out log-likelihood {chosen['log_likelihood']:.1f}, which is {gain:.1f} "
        f"(standard error {chosen['std_error']:.1f}) above a constant risk."
    ]
    if chosen["rounds"] >= max_rounds:
        lines.append("The last round was the best, so more rounds may do better.")
    return lines
