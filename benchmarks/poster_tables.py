"""Bias, efficiency and correlation in Bilder's poster, for fixed people and for fixed tests."""

from functools import cache, partial

import numpy as np
import pandas as pd
from poster_kenya import finite_fits, fit_slope
from reproducing import options, print_table, replicated, save_plot

import poolboost as pb
from poolboost.report.style import FONT_SIZE, PALETTE, figure

INTERCEPT, SLOPE = -2, 0.6931
LOWEST, HIGHEST = -7.079, 1.663
GROUPINGS = ("alike", "random", "different")
SIZES = {
    ("people", 200): (2, 5, 10, 20),
    ("people", 500): (2, 5, 10, 20),
    ("people", 1000): (2, 5, 10, 20),
    ("tests", 100): (2, 5, 10, 20, 30, 40),
    ("tests", 200): (2, 5, 10),
    ("tests", 500): (2, 5, 10),
}
# The poster's figures, a row for each grouping. None marks those illegible in our copy.
_ = None
PUBLISHED_BIAS = {
    ("people", 200): [(10.8, 20.3, 30.7, 9.1), (9.8, 14, 34.1, 69.2), (7.9, 9.6, 20.6, 121.3)],
    ("people", 500): [(3.5, 5.5, 13.9, 29.7), (3.6, 2.8, 8.3, 38.9), (2.8, 7.8, 20.4, 42.4)],
    ("people", 1000): [(1.4, 2.5, 5.8, 15.7), (1.5, 3.5, 5.5, 17.6), (0.7, 3.0, 9.3, 37.7)],
    ("tests", 100): [
        (10.8, 5.5, 5.8, 6.5, 5.7, 6.5),
        (9.8, 2.8, 5.5, 6.3, 12.0, 22.0),
        (7.9, 7.8, 9.3, 11.9, 26.0, 102.9),
    ],
    ("tests", 200): [(5.1, 2.5, 2.2), (4.2, 3.5, 4.4), (4.0, 3.0, _)],
    ("tests", 500): [(1.4, 1.0, 0.4), (1.5, _, _), (0.7, _, _)],
}
PUBLISHED_INDIVIDUAL_BIAS = {100: 29.4, 200: 9.9, 500: 3.4, 1000: 1.1}
PUBLISHED_EFFICIENCY = {
    ("people", 200): [(_, _, 0.57, _), (_, 0.29, 0.12, _), (0.46, 0.08, 0.02, 0.01)],
    ("people", 500): [(_, _, 0.59, _), (_, _, 0.12, _), (0.49, 0.08, 0.02, _)],
    ("people", 1000): [(0.94, 0.79, 0.59, 0.33), (0.69, 0.31, 0.13, 0.04), (0.5, 0.09, 0.02, 0)],
    ("tests", 100): [
        (8.04, 17.10, 25.23, 27.61, 25.89, 24.47),
        (5.84, 6.45, 5.39, 3.55, _, 1.63),
        (4.19, 1.83, 0.81, 0.30, 0.15, 0.08),
    ],
    ("tests", 200): [(2.79, 5.87, 8.58), (2.02, 2.26, 1.89), (1.46, _, 0.28)],
    ("tests", 500): [(2.20, 4.62, 6.72), (1.61, 1.79, 1.50), (1.16, _, 0.22)],
}
PUBLISHED_CORRELATION = {
    ("people", 200): [(_, 0.79, _, _), (_, _, _, _), (0.71, 0.30, 0.09, 0.08)],
    ("people", 500): [(_, _, _, _), (_, 0.60, _, _), (0.73, 0.37, 0.12, 0.00)],
    ("people", 1000): [
        (0.97, 0.88, 0.72, 0.46),
        (0.82, 0.53, 0.36, 0.17),
        (0.73, 0.33, 0.16, 0.09),
    ],
}


def study(people, size, grouping, rng):
    x = rng.uniform(LOWEST, HIGHEST, people)
    return fit_slope(x, INTERCEPT + SLOPE * x, size, grouping, rng)


@cache
def planned(limit, simulated=200_000):
    """The slope's asymptotic precision at the true coefficients, by grouping and pool size."""
    plan = pb.plan(
        X=pd.DataFrame({"x": np.linspace(LOWEST, HIGHEST, 100_000)}),
        model={"Intercept": INTERCEPT, "x": SLOPE},
        sensitivity=1,
        specificity=1,
        protocols="master",
        sizes=SIZES[limit],
        groupings=GROUPINGS,
        simulated=simulated,
        n_jobs=1,
        **dict([limit]),
    )
    return plan.estimates.query("estimate == 'x'").set_index(["grouping", "protocol"])


def efficiency(limit, grouping, size):
    return planned(limit)["efficiency"][grouping, f"master:{size}"]


class Simulations:
    """The fits of each design, run when first needed. Equal numbers of people share their data."""

    def __init__(self, settings):
        self.settings, self.runs = settings, {}

    def run(self, people, size=1, grouping="individual"):
        name = f"poster-{people}-{size}-{grouping}"
        if name not in self.runs:
            self.runs[name] = replicated(
                name, partial(study, people, size, grouping), self.settings
            )
        return self.runs[name]

    def bias(self, limit, grouping, size):
        """Percent bias and its Monte Carlo error, then any fits that had no finite slope."""
        run = self.run(people_in(limit, size), size, grouping)
        percent = 100 * (finite_fits(run) / SLOPE - 1)
        lost = "".join(f", {n} {kind}" for kind, n in run.counts.items() if n and kind != "ok")
        return f"{percent.mean():.1f} ±{percent.sem():.1f}{lost}"

    def correlation(self, limit, grouping, size):
        people = people_in(limit, size)
        pooled, alone = self.run(people, size, grouping), self.run(people)
        return f"{finite_fits(pooled).corr(finite_fits(alone)):.2f}"

    def estimated_efficiency(self, limit, grouping, size):
        """The poster's own averages of AsVar, taken at each data set's estimates."""
        pooled = finite_fits(self.run(people_in(limit, size), size, grouping), "variance")
        alone = finite_fits(self.run(limit[1]), "variance")
        ratio = (alone / pooled).mean() if limit[0] == "people" else alone.mean() / pooled.mean()
        return f"{ratio:.2f}"

    def inflation_row(self, tests):
        """How far the poster's figures exceed ours, beside the spread of individual AsVar."""
        limit = ("tests", tests)
        ours = [efficiency(limit, "alike", size) for size in SIZES[limit]]
        excess = np.divide(PUBLISHED_EFFICIENCY[limit][0], ours)
        true_variance = planned(limit)["std_error"]["any", "individual"] ** 2
        inflation = finite_fits(self.run(tests), "variance") / true_variance
        return {
            "tests": tests,
            "poster / ours, alike": f"{excess.min():.2f} to {excess.max():.2f}",
            "individual AsVar, estimated / true: mean": f"{inflation.mean():.2f}",
            "median": f"{inflation.median():.2f}",
            "largest": f"{inflation.max():.0f}",
        }


def people_in(limit, size):
    return limit[1] * (size if limit[0] == "tests" else 1)


def side_by_side(fixed, ours, published, form):
    """Rows of ``ours (the poster's)``, for every limit of one kind."""
    for limit, sizes in SIZES.items():
        if limit[0] == fixed:
            blank = [[None] * len(sizes)] * len(GROUPINGS)
            for grouping, theirs in zip(GROUPINGS, published.get(limit, blank), strict=True):
                yield {fixed: limit[1], "grouping": grouping} | {
                    f"pools of {size}": ours(limit, grouping, size)
                    + ("" if value is None else f" ({value:{form}})")
                    for size, value in zip(sizes, theirs, strict=True)
                }


def plot(simulations):
    limit = ("people", 1000)
    canvas, panels = figure(7.2, 3.1, columns=2)
    measures = [
        ("Relative efficiency", efficiency, PUBLISHED_EFFICIENCY),
        ("Correlation with individual tests", simulations.correlation, PUBLISHED_CORRELATION),
    ]
    for axes, (label, ours, published) in zip(panels, measures, strict=True):
        for grouping, theirs, color in zip(GROUPINGS, published[limit], PALETTE, strict=False):
            values = [float(ours(limit, grouping, size)) for size in SIZES[limit]]
            axes.plot(SIZES[limit], values, color=color, label=f"{grouping}: ours")
            axes.plot(SIZES[limit], theirs, "o", color=color, mfc="none", label="poster")
        axes.set(xlabel="Pool size, for 1,000 people", ylabel=label, xticks=SIZES[limit])
    handles = panels[0].get_legend_handles_labels()
    canvas.legend(*handles, loc="outside lower center", ncols=6, frameon=False, fontsize=FONT_SIZE)
    return canvas


def main(arguments=None):
    settings = options(__doc__, replicates=500).parse_args(arguments)
    simulations = Simulations(settings)
    measures = [
        ("Efficiency", lambda *cell: f"{efficiency(*cell):.2f}", PUBLISHED_EFFICIENCY, ".2f"),
        ("Efficiency at estimates", simulations.estimated_efficiency, PUBLISHED_EFFICIENCY, ".2f"),
        ("Percent bias", simulations.bias, PUBLISHED_BIAS, ".1f"),
        ("Correlation", simulations.correlation, PUBLISHED_CORRELATION, ".2f"),
    ]
    for fixed in ("people", "tests"):
        for title, *measure in measures:
            print_table(f"{title}, fixed {fixed}: ours (poster)", side_by_side(fixed, *measure))
    individual = [
        {"people": n, "ours": simulations.bias(("people", n), "individual", 1), "poster": theirs}
        for n, theirs in PUBLISHED_INDIVIDUAL_BIAS.items()
    ]
    print_table("Percent bias of individual testing", individual)
    print_table("Fixed tests: the gap", map(simulations.inflation_row, (100, 200, 500)))
    save_plot(plot(simulations), "poster-efficiency", settings)


if __name__ == "__main__":
    main()
