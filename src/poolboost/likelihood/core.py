"""The one likelihood that every model shares."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poolboost.arrays import Floats, Ints
from poolboost.likelihood.engine import Engine, Outputs
from poolboost.likelihood.engine_plan import EnginePlan
from poolboost.likelihood.links import LOGIT, Link, Logit

# Plain probabilities round the log-likelihood by up to one epsilon per row. Where its mean is
# nearer zero than this, fewer than twelve digits could be left, so the sum is redone in logarithms.
_NEARLY_CERTAIN = 1e12 * float(np.finfo(np.float64).eps)
# A row's chance rounds to one above these log-odds, and a residual this small is then rounding.
_SATURATED_LOG_ODDS = 25.0
_ROUNDING = 1e-12
_NOT_WANTED = np.empty(0)


@dataclass(frozen=True)
class Evaluation:
    """The log-likelihood at one score.

    ``gradient`` has one value per row (the pseudo-residual, on the logit scale), and
    ``by_subgroup`` one per subgroup. Both count a row as often as it is repeated.
    ``test_posterior`` is the chance that each test's pool is truly positive. ``row_log_odds`` are
    of a row holding some positive specimen, and ``row_slope`` is their derivative, or None where
    they are the score itself.
    """

    log_likelihood: float
    gradient: Floats
    test_posterior: Floats | None
    row_log_odds: Floats
    row_slope: Floats | None
    _scaled: Floats
    _constant: Floats

    @cached_property
    def by_subgroup(self) -> Floats:
        return self._scaled + self._constant


class Likelihood:
    """The log-likelihood of the test results as a function of one score per row.

    Nothing in it changes once built, so threads can share it.
    """

    def __init__(self, plan: EnginePlan, engines: list[Engine], constant: Floats) -> None:
        self._plan = plan
        self._engines = engines
        self._constant = constant
        self._constant_total = float(constant.sum())

    @classmethod
    def of(cls, plan: EnginePlan, if_negative: Floats, if_positive: Floats) -> "Likelihood":
        """Take each test's chance of its result, were the pool truly negative or positive."""
        graph = plan.graph
        with np.errstate(divide="ignore", invalid="ignore"):
            none = np.bincount(graph.test_node, np.log(if_negative), graph.n_nodes)
            some = np.bincount(graph.test_node, np.log(if_positive), graph.n_nodes)
            log_ratio = np.subtract(some, none, dtype=np.float64)
        # Engines scale a node's larger weight to one, and the scales make up the constant.
        larger = np.maximum(none, some, out=none)
        log_ratio[larger == -np.inf] = 0
        count = graph.n_subgroups
        constant = np.bincount(graph.row_subgroup + 1, larger[: graph.n_rows], count + 1)[1:]
        constant = constant + np.bincount(graph.pool_subgroup, larger[graph.n_rows :], count)
        parts = (plan.nested, plan.swept, plan.propagated)
        engines: list[Engine] = [part.bind(log_ratio) for part in parts if part is not None]
        return cls(plan, engines, constant.astype(np.float64))

    def with_evidence(self, if_negative: Floats, if_positive: Floats) -> "Likelihood":
        """The same design with other results or another accuracy."""
        return Likelihood.of(self._plan, if_negative, if_positive)

    @property
    def exact(self) -> bool:
        return self._plan.propagated is None

    @property
    def nested(self) -> bool:
        """Whether every subgroup nests, so that an evaluation takes nanoseconds per row."""
        return self._plan.swept is None and self.exact

    def evaluate(
        self,
        score: Floats,
        link: Link = LOGIT,
        *,
        test_posterior: bool = False,
        out: Floats | None = None,
    ) -> Evaluation:
        """One forward and one backward pass. The gradient is written to ``out`` if given."""
        log_odds, slope = self._row_log_odds(score, link, with_slope=True)
        outputs, total = self._run(log_odds, out, posteriors=test_posterior)
        gradient = outputs.residual
        if slope is not None:
            gradient[(log_odds > _SATURATED_LOG_ODDS) & (np.abs(gradient) < _ROUNDING)] = 0
            with np.errstate(invalid="ignore"):
                gradient *= slope
        by_test = outputs.node_posterior[self._plan.graph.test_node] if test_posterior else None
        found = gradient, by_test, log_odds, slope
        if (repeats := self._plan.repeats) is None:
            return Evaluation(total, *found, outputs.by_subgroup, self._constant)
        gradient *= repeats
        weights = np.empty(len(self._constant) + 1)
        weights[self._plan.graph.row_subgroup] = repeats
        scaled, constant = weights[:-1] * outputs.by_subgroup, weights[:-1] * self._constant
        return Evaluation(float((scaled + constant).sum()), *found, scaled, constant)

    def posterior(self, score: Floats, link: Link = LOGIT, *, as_fitted: bool = False) -> Floats:
        """The chance that one specimen of each row is positive, given every test.

        ``as_fitted`` keeps belief propagation's own posteriors, which agree with its gradient.
        """
        graph = self._plan.graph
        log_odds, log_chance = self._row_log_odds(score, link)
        by_node = np.zeros(graph.n_nodes)
        outputs = Outputs(np.empty(graph.n_rows), np.zeros(graph.n_subgroups), by_node)
        for engine in self._engines:
            if as_fitted:
                engine.run(log_odds, outputs, False)
            else:
                engine.decode(graph, log_odds, outputs)
        posterior = np.minimum(by_node[: graph.n_rows], 1)
        if log_chance is not None and self._plan.sizes is not None:
            possible = log_chance > -np.inf
            posterior[possible] *= np.exp(link.log_risk(score)[possible] - log_chance[possible])
        posterior[graph.untested_rows] = link.risk(score[graph.untested_rows])
        return posterior

    def surrogate(self, score: Floats) -> "Likelihood":
        """A likelihood that costs nanoseconds per row, and touches this one at a logit ``score``.

        Where pools overlap, each row keeps the likelihood ratio that it has at ``score``. That
        ratio moves slowly, so the surrogate can guide a search between exact evaluations.
        """
        if self.nested:
            return self
        plan = self._plan
        rows, lone_rows = plan.overlapping_rows
        log_odds, _ = self._row_log_odds(score, LOGIT)
        exact, _ = self._run(log_odds, None, posteriors=True)
        with np.errstate(invalid="ignore"):
            log_ratio = LOGIT.score(exact.node_posterior[rows]) - log_odds[rows]
        frozen = _FrozenRows(rows, plan.graph.row_subgroup[rows], lone_rows.bind(log_ratio))
        engines: list[Engine] = [*self._engines[: plan.nested is not None], frozen]
        drift, _ = Likelihood(plan, engines, self._constant)._run(log_odds, None, posteriors=False)
        return Likelihood(plan, engines, self._constant + exact.by_subgroup - drift.by_subgroup)

    def _row_log_odds(
        self, score: Floats, link: Link, *, with_slope: bool = False
    ) -> tuple[Floats, Floats | None]:
        """With their slope or else each row's log-chance, unless they are the score itself."""
        score = np.require(score, np.float64, ["C", "W"])
        if score.shape != (self._plan.graph.n_rows,):
            raise ValueError(f"Expected {self._plan.graph.n_rows} scores, not {score.shape}.")
        sizes = self._plan.sizes
        if sizes is None and isinstance(link, Logit):
            return score, None
        convert = link.row_log_odds_and_slope if with_slope else link.row_log_odds
        return convert(score, 1.0 if sizes is None else sizes)

    def _run(
        self, log_odds: Floats, out: Floats | None, *, posteriors: bool
    ) -> tuple[Outputs, float]:
        graph = self._plan.graph
        if out is None:
            out = np.empty(graph.n_rows)
        elif out.shape != log_odds.shape or out.dtype != np.float64 or not out.flags.c_contiguous:
            raise ValueError("out must be a contiguous float64 array with one value per row.")
        out[graph.untested_rows] = 0
        # An engine looks at the others' subgroups when it checks for underflow.
        by_subgroup = (np.empty if len(self._engines) == 1 else np.zeros)(graph.n_subgroups)
        outputs = Outputs(out, by_subgroup, np.zeros(graph.n_nodes) if posteriors else _NOT_WANTED)
        for in_logs in (False, True):
            for engine in self._engines:
                engine.run(log_odds, outputs, in_logs)
            total = float(by_subgroup.sum()) + self._constant_total
            if not total > -_NEARLY_CERTAIN * (graph.n_rows - len(graph.untested_rows)):
                break
        np.minimum(outputs.node_posterior, 1, out=outputs.node_posterior)
        return outputs, total


@dataclass(frozen=True)
class _FrozenRows(Engine):
    """Takes the rows of overlapping subgroups as if each had been tested alone."""

    rows: Ints
    subgroups: Ints
    alone: Engine

    def run(self, log_odds: Floats, outputs: Outputs, in_logs: bool) -> None:
        residual, by_row, posterior = np.empty((3, len(self.rows)))
        wanted = len(outputs.node_posterior) > 0
        own = Outputs(residual, by_row, posterior if wanted else _NOT_WANTED)
        self.alone.run(log_odds[self.rows], own, in_logs)
        outputs.residual[self.rows] = residual
        outputs.by_subgroup[self.subgroups] = np.bincount(self.subgroups, by_row)[self.subgroups]
        if wanted:
            outputs.node_posterior[self.rows] = posterior
