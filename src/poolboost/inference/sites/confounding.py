"""A poor assay and pools of alike members can explain the same retests."""

from poolboost.assay.unknowns import SENSITIVITY
from poolboost.inference.accuracy import refusal
from poolboost.inference.pool_independence import pool_independence
from poolboost.inference.sites.fit import SiteFit
from poolboost.inference.sites.search import at_usual_accuracy
from poolboost.inference.solution import Solution

_LEAST_CREDIBLE = 0.5


def require_credible_sensitivity(solution: Solution) -> None:
    """Refuse a fit in which most positives are missed, if alike members would explain it too.

    A normal effect for each pool does not describe a few wholly infected households. The fit then
    prefers to say that nearly everyone is positive, and that the assay finds one in three.
    """
    objective = solution.objective
    for found in objective.assay.estimates(objective.angles(solution.peak.parameters)):
        unknown = found.unknown
        if unknown.quantity != SENSITIVITY or unknown.counts or found.estimate >= _LEAST_CREDIBLE:
            continue
        plain = solution.plain if isinstance(solution, SiteFit) else solution
        tests, score = (
            objective.tests.with_provisional_accuracy(),
            at_usual_accuracy(plain).point.score,
        )
        if (check := pool_independence(tests, score, objective.link)) and check.rejected:
            raise refusal(
                unknown,
                "positives share pools so often that either the assay finds only "
                f"{found.estimate:.0%} of them or a pool's members are alike, and these retests "
                "cannot tell which",
            )
