"""TEMPORARY: old names, until their users have moved."""

# ruff: noqa
# mypy: ignore-errors
import numpy as np

from poolboost.inference.accuracy import AccuracyEstimate


def estimates(self, angles):
    return list(map(AccuracyEstimate, self.unknowns, self.values(angles).tolist()))


def dressed(profiler, fit):
    profiler.peaks, profiler.coefficient = fit.peaks, fit.coefficient_limits
    profiler.assay_estimate = lambda which, level: fit.accuracy(level)[which]
    return profiler


def mean_score(self, matrix, shares, offset):
    from poolboost.inference.sites.averaging import mean_risk_slopes

    objective, columns, shares = self.objective, self.scaling.apply(matrix), shares / shares.sum()

    def at(parameters):
        sds, score = objective.sds(parameters), columns @ parameters[: objective.width] + offset
        risk, by_score, by_variance = mean_risk_slopes(self.link, score, sds @ sds)
        gradient = np.zeros(objective.size)
        gradient[: objective.width] = (shares * by_score) @ columns
        gradient[objective.blocks["sd"]] = 2 * sds * (shares @ by_variance)
        mean = self.link.score(np.clip([shares @ risk], 1e-300, 1 - 1e-15))
        return float(mean[0]), gradient / np.exp(self.link.log_slope(mean))

    return at


def shift(self, frame, notes):
    found = self.effects(frame, notes=notes is not None)
    return found.mean, found.variance
