"""Belief propagation, for subgroups too wide to sweep. Its answers are approximate.

A message is a log likelihood ratio from a pool to a member. All are updated together, so the
order of rows and tests cannot choose between fixed points. The log-likelihood is the Bethe value,
whose derivative at a fixed point is the belief less the prior, as in the exact engines.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit

from poolboost.arrays import Floats, Ints
from poolboost.errors import ConvergenceError
from poolboost.feedback import progress
from poolboost.likelihood import sparse_sweep
from poolboost.likelihood.compiling import kernel
from poolboost.likelihood.engine import Engine, Outputs
from poolboost.likelihood.graph import Graph, Part

TOLERANCE = 1e-11
# The share of the old message that is kept, and for how many passes. More damping is slower
# and settles harder cases.
SCHEDULE = ((0.25, 200), (0.6, 1_000), (0.9, 10_000))


@dataclass(frozen=True)
class Propagation:
    """The subgroups left to belief propagation."""

    part: Part

    def bind(self, log_ratio: Floats) -> "PropagationEngine":
        """Attach each node's log likelihood ratio, positive against negative."""
        part = self.part
        return PropagationEngine(part, log_ratio[part.row_nodes], log_ratio[part.pool_nodes])


@dataclass(frozen=True)
class PropagationEngine(Engine):
    """Subgroups with their evidence."""

    part: Part
    row_ratio: Floats
    pool_ratio: Floats

    def run(self, log_odds: Floats, outputs: Outputs, in_logs: bool) -> None:
        part = self.part
        prior = log_odds[part.row_nodes]
        with np.errstate(divide="ignore", invalid="ignore"):
            hazard, others = self._settle(prior + self.row_ratio)
            if_none, if_some = np.minimum(-self.pool_ratio, 0), np.minimum(self.pool_ratio, 0)
            pool_hazard = np.add.reduceat(hazard, part.pool_edges[:-1])
            pool_some = if_some + np.log(-np.expm1(-pool_hazard))
            pool_total = np.logaddexp(if_none - pool_hazard, pool_some)

            edge_some = if_some[part.edge_pool]
            edge_none = np.logaddexp(
                if_none[part.edge_pool] - others, edge_some + np.log(-np.expm1(-others))
            )
            none = log_expit(-prior) + np.minimum(-self.row_ratio, 0) + self._by_row(edge_none)
            some = log_expit(prior) + np.minimum(self.row_ratio, 0) + self._by_row(edge_some)
            bethe = np.add.reduceat(np.logaddexp(none, some), part.subgroup_rows[:-1])
            overcounted = (np.diff(part.pool_edges) - 1) * pool_total
            bethe -= np.add.reduceat(overcounted, part.subgroup_pools[:-1])

            # Infinities of opposite sign meet only where the risks rule the results out.
            outputs.by_subgroup[part.subgroups] = np.where(np.isnan(bethe), -np.inf, bethe)
            belief = expit(some - none)
            outputs.residual[part.row_nodes] = belief - expit(prior)
            if len(outputs.node_posterior):
                outputs.node_posterior[part.row_nodes] = belief
                outputs.node_posterior[part.pool_nodes] = np.exp(pool_some - pool_total)

    def decode(self, graph: Graph, log_odds: Floats, outputs: Outputs) -> None:
        """Write the rows' posteriors, from the sparse sweep wherever it is precise."""
        part = self.part
        rows, pools = part.subgroup_rows, part.subgroup_pools
        with progress("Decoding plates", len(part.subgroups)) as advance:
            for k, subgroup in enumerate(part.subgroups):
                one = graph.part(np.arange(graph.n_subgroups) == subgroup)
                own = PropagationEngine(
                    one,
                    self.row_ratio[rows[k] : rows[k + 1]],
                    self.pool_ratio[pools[k] : pools[k + 1]],
                )
                own._decode_one(log_odds, outputs)
                advance()

    def _decode_one(self, log_odds: Floats, outputs: Outputs) -> None:
        rows = self.part.row_nodes
        with np.errstate(invalid="ignore"):
            own = log_odds[rows] + self.row_ratio
        found = (
            None if np.isnan(own).any() else sparse_sweep.decode(self.part, own, self.pool_ratio)
        )
        if found is None:
            self.run(log_odds, outputs, False)
        else:
            outputs.node_posterior[rows] = found

    def _by_row(self, on_edges: Floats) -> Floats:
        return np.add.reduceat(on_edges[self.part.edges_by_row], self.part.row_edges[:-1])

    def _settle(self, row_log_odds: Floats) -> tuple[Floats, Floats]:
        """On each edge: -log P(negative) for the row, and for the pool's other rows together."""
        part = self.part
        message, hazard, others = np.zeros((3, len(part.edge_row)))
        settled = np.zeros(len(part.subgroups), np.int64)
        for damping, passes in SCHEDULE:
            _propagate(
                part.subgroup_rows,
                part.subgroup_pools,
                part.pool_edges,
                part.row_edges,
                part.edges_by_row,
                row_log_odds,
                self.pool_ratio,
                damping,
                passes,
                message,
                hazard,
                others,
                settled,
            )
            if settled.all():
                return hazard, others
        stuck = int(np.argmin(settled))
        raise ConvergenceError(
            f"Belief propagation did not converge on a subgroup of "
            f"{np.diff(part.subgroup_rows)[stuck]:,} rows, whose pools overlap too much for the "
            "exact likelihood. Check the pools' members and the stated accuracy, or leave that "
            "subgroup out."
        )


@kernel
def _propagate(
    subgroup_rows: Ints,
    subgroup_pools: Ints,
    pool_edges: Ints,
    row_edges: Ints,
    edges_by_row: Ints,
    row_log_odds: Floats,
    pool_ratio: Floats,
    damping: float,
    passes: int,
    message: Floats,
    hazard: Floats,
    others: Floats,
    settled: Ints,
) -> None:
    # Sums that leave one term out run forward and then back, since a term may be infinite.
    for subgroup in range(len(settled)):
        for _ in range(passes):
            if settled[subgroup]:
                break
            for row in range(subgroup_rows[subgroup], subgroup_rows[subgroup + 1]):
                total = row_log_odds[row]
                for link in range(row_edges[row], row_edges[row + 1]):
                    hazard[edges_by_row[link]] = total
                    total += message[edges_by_row[link]]
                total = 0.0
                for link in range(row_edges[row + 1] - 1, row_edges[row] - 1, -1):
                    edge = edges_by_row[link]
                    cavity = hazard[edge] + total
                    hazard[edge] = math.log1p(math.exp(-abs(cavity)))
                    if cavity > 0:
                        hazard[edge] += cavity
                    total += message[edge]

            settled[subgroup] = 1
            for pool in range(subgroup_pools[subgroup], subgroup_pools[subgroup + 1]):
                total = 0.0
                for edge in range(pool_edges[pool], pool_edges[pool + 1]):
                    others[edge] = total
                    total += hazard[edge]
                total = 0.0
                for edge in range(pool_edges[pool + 1] - 1, pool_edges[pool] - 1, -1):
                    others[edge] += total
                    total += hazard[edge]
                    log_none = -pool_ratio[pool] - others[edge]
                    some = -math.expm1(-others[edge])
                    if log_none > 0:
                        new = -log_none - math.log1p(some * math.exp(-log_none))
                    else:
                        new = -math.log(math.exp(log_none) + some)
                    if abs(new - message[edge]) > TOLERANCE:
                        settled[subgroup] = 0
                    message[edge] = damping * message[edge] + (1 - damping) * new
