"""What every engine does."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from poolboost.arrays import Floats
from poolboost.likelihood.graph import Graph


@dataclass(frozen=True)
class Outputs:
    """What an engine writes. ``node_posterior`` is empty where nobody wants it.

    ``residual`` is the derivative by each row's log-odds: posterior less prior. ``by_subgroup``
    is the log-likelihood less a constant.
    """

    residual: Floats
    by_subgroup: Floats
    node_posterior: Floats


class Engine(ABC):
    @abstractmethod
    def run(self, log_odds: Floats, outputs: Outputs, in_logs: bool) -> None:
        """Write the answers for this engine's own subgroups and rows."""

    def decode(self, graph: Graph, log_odds: Floats, outputs: Outputs) -> None:
        """Write its rows' posteriors. An approximate engine may take more trouble over them."""
        self.run(log_odds, outputs, False)
