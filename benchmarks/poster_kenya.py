"""The Kenya example of Bilder's poster, "Group testing model estimation and inference"."""

from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from reproducing import options, print_table, replicated, save_plot
from scipy.special import expit, log_expit

import poolboost as pb
from poolboost.report.style import BLUE, GREY, figure

INTERCEPT, SLOPE = -1.97, -0.024
PEOPLE, POOL_SIZE = 700, 7
DESIGNS = ("individual", "alike", "random", "different")
# The widths of the poster's intervals for the mean imply this many data sets.
PUBLISHED_REPLICATES = 100
PUBLISHED = {
    "mean": dict(zip(DESIGNS, [-0.0247, -0.0253, -0.0391, -0.0472], strict=True)),
    "median": dict(zip(DESIGNS, [-0.0217, -0.0224, -0.0298, -0.0550], strict=True)),
    "var": dict(zip(DESIGNS, [0.0007, 0.0010, 0.0071, 0.0197], strict=True)),
}
PUBLISHED_CORRELATIONS = dict(
    zip(combinations(DESIGNS, 2), [0.85, 0.33, -0.05, 0.24, -0.09, -0.13], strict=True)
)


def asymptotic_variance(x, log_odds, pool):
    """The poster's AsVar of the slope, for perfect tests of these master pools."""
    risk = expit(log_odds)
    log_clear = np.bincount(pool, log_expit(-log_odds))
    weight = np.exp(log_clear) / -np.expm1(np.minimum(log_clear, -1e-300))
    level, slope = np.bincount(pool, risk), np.bincount(pool, risk * x)
    centre = weight @ (level * slope) / (weight @ level**2)
    return 1 / (weight @ (slope - centre * level) ** 2)


def fit_slope(x, log_odds, size, grouping, rng):
    """The slope, and its AsVar at the estimates, from perfect tests of master pools."""
    tests = pb.simulate(
        expit(log_odds),
        pb.MasterPool(size) if size > 1 else pb.Individual(),
        sensitivity=1,
        specificity=1,
        grouping=grouping if size > 1 else "arrival",
        by=x,
        random_state=rng,
    )
    intercept, slope = pb.PoolGLM().fit(pd.DataFrame({"x": x}), tests).coefficients_
    with np.errstate(all="ignore"):  # A separated fit has no finite variance.
        variance = asymptotic_variance(x, intercept + slope * x, tests.subgroups)
    return {"slope": slope, "variance": variance}


def study(design, rng):
    age = rng.gamma(20.95, 1.16, PEOPLE)
    size = 1 if design == "individual" else POOL_SIZE
    return fit_slope(age, INTERCEPT + SLOPE * age, size, design, rng)


def finite_fits(replicates, column="slope"):
    """One value a replicate, blank where the fit separated or failed."""
    values = replicates.table()[column]
    return values.where(np.equal(replicates.outcomes, "ok")).droplevel("outcome")


def statistics(slopes):
    summaries = {
        f"{name}, {design}": value
        for name in PUBLISHED
        for design, value in slopes.agg(name).items()
    }
    correlation = slopes.corr()
    pairs = {f"correlation, {a} and {b}": correlation[a][b] for a, b in PUBLISHED_CORRELATIONS}
    return pd.Series(summaries | pairs)


def comparison(slopes):
    """Ours beside the poster's, with the range that a study of the poster's size would give."""
    rng = np.random.default_rng(0)
    samples = (
        slopes.sample(PUBLISHED_REPLICATES, replace=True, random_state=rng) for _ in range(1000)
    )
    lower, upper = pd.DataFrame(map(statistics, samples)).quantile([0.025, 0.975]).to_numpy()
    published = [v for by_design in PUBLISHED.values() for v in by_design.values()]
    published += PUBLISHED_CORRELATIONS.values()
    rows = []
    for (name, ours), theirs, low, high in zip(
        statistics(slopes).items(), published, lower, upper, strict=True
    ):
        form = ".2f" if name.startswith("correlation") else ".4f"
        rows.append(
            {
                "slope's": name.replace("var,", "variance,"),
                "poster": f"{theirs:{form}}" + ("" if low <= theirs <= high else " (outside)"),
                "ours": f"{ours:{form}}",
                f"95% range in {PUBLISHED_REPLICATES} data sets": f"{low:{form}} to {high:{form}}",
            }
        )
    return rows


def plot(slopes):
    canvas, panels = figure(9, 2.9, columns=3)
    for axes, design in zip(panels, DESIGNS[1:], strict=True):
        axes.axline((SLOPE, SLOPE), slope=1, color=GREY, linewidth=1)
        axes.plot(slopes["individual"], slopes[design], ".", color=BLUE, markersize=2)
        axes.set(xlabel="Slope from individual tests", ylabel=f"Slope from {design} pools")
    for axes in panels[:2]:
        axes.set_ylim(panels[2].get_ylim())
    return canvas


def main(arguments=None):
    settings = options(__doc__, replicates=2000).parse_args(arguments)
    runs = {d: replicated(f"kenya-{d}", partial(study, d), settings) for d in DESIGNS}
    slopes = pd.DataFrame({design: finite_fits(run) for design, run in runs.items()})
    print_table("Kenya", comparison(slopes))
    print_table("Fits", [{"design": design, **run.counts} for design, run in runs.items()])
    save_plot(plot(slopes), "poster-kenya", settings)


if __name__ == "__main__":
    main()
