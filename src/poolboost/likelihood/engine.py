"""What every engine does."""

from dataclasses import dataclass
from typing import Protocol

from poolboost.arrays import Floats


@dataclass(frozen=True)
class Outputs:
    """What an engine writes. ``node_posterior`` is empty where nobody wants it.

    ``residual`` is the derivative by each row's log-odds: posterior less prior. ``by_subgroup``
    is the log-likelihood less a constant.
    """

    residual: Floats
    by_subgroup: Floats
    node_posterior: Floats


class Engine(Protocol):
    def run(self, log_odds: Floats, outputs: Outputs, in_logs: bool) -> None:
        """Write the answers for this engine's own subgroups and rows."""
