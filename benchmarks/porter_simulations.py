"""Examples 1 and 2 of Porter, McMahan, Tebbs and Bilder, "Gradient boosting for group testing"."""

from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
from reproducing import options, print_table, replicated, save_plot
from scenarios import SCENARIOS

import poolboost as pb
from poolboost.report.style import FONT_SIZE, GREY, INK, VERMILION, figure

GRIDS = {
    "trees": [pb.Tree(max_depth=d, min_leaf=m) for d in (1, 5) for m in (100, 200, 300)],
    "splines": [pb.Spline(knots=knots) for knots in (1, 4, 7, 10)],
    "kernel": [pb.Kernel(bandwidth=width) for width in (0.5, 1, 1.5, 2)],
}
ANGLES = np.linspace(0, 2 * np.pi, 201)
STEPS = np.linspace(-1, 1, 201)
SINE = -2 + 0.5 * np.sin(ANGLES)
COMPONENTS = {"g1": 0.5 * np.sin(2 * np.pi * STEPS), "g2": 0.5 * STEPS, "g3": 0.5 * STEPS**2}


def tuned_fit(scenario, grid, rng, people):
    X, screening = SCENARIOS[scenario].screen(rng, people)
    model = pb.PoolBoost(
        learner=GRIDS[grid], max_rounds=30, learning_rate=1.0, cv=5, n_jobs=1, random_state=0
    ).fit(X, screening.tests)
    chosen = model.cv_results_[model.cv_results_["selected"]].iloc[0]
    return model, {"learner": str(chosen["learner"]), "rounds": int(chosen["rounds"])}


def example_1(grid, rng, people=10_000):
    model, choices = tuned_fit("sine", grid, rng, people)
    return {"F": model.decision_function(pd.DataFrame({"x1": ANGLES})), **choices}


def example_2(rng, people=10_000):
    """As in the paper, g is the fit along one axis through the origin, less the fit there."""
    model, choices = tuned_fit("additive", "trees", rng, people)
    origin = pd.DataFrame(0.0, index=range(len(STEPS)), columns=["x1", "x2", "x3"])
    at_origin = model.decision_function(origin)
    curves = {
        name: model.decision_function(origin.assign(**{column: STEPS})) - at_origin
        for name, column in zip(COMPONENTS, origin.columns, strict=True)
    }
    return {**curves, "origin": at_origin[0], **choices}


def collect(replicates, key):
    return np.array([value[key] for value in replicates.values if value is not None])


def accuracy(curves, truth):
    """Errors on the log-odds scale, over an even grid of the covariate."""
    bias = curves.mean(axis=0) - truth
    lower, upper = np.quantile(curves, [0.025, 0.975], axis=0)
    miss = np.maximum(lower - truth, truth - upper).clip(min=0)
    return {
        "RMS bias": float(np.sqrt(np.mean(bias**2))),
        "largest bias": float(np.abs(bias).max()),
        "RMSE": float(np.sqrt(np.mean((curves - truth) ** 2))),
        "band holds the truth": float(np.mean(miss < 1e-12)),
        "band's largest miss": float(miss.max()),
    }


def accuracy_row(name, curves, truth):
    return {"curve": name} | {
        key: f"{value:.1%}" if key == "band holds the truth" else f"{value:.3f}"
        for key, value in accuracy(curves, truth).items()
    }


def choices_row(name, replicates):
    learner, count = Counter(collect(replicates, "learner")).most_common(1)[0]
    rounds = collect(replicates, "rounds")
    return {
        "study": name,
        **replicates.counts,
        "commonest choice": f"{learner} ({count / len(rounds):.0%})",
        "median rounds": f"{np.median(rounds):g}",
        "at 30 rounds": f"{np.mean(rounds == 30):.0%}",
    }


def plot(x, panels, ylabel):
    """Each panel is a title, an axis label, the fitted curves and the truth."""
    canvas, all_axes = figure(9, 3.1, columns=len(panels))
    for axes, (title, xlabel, curves, truth) in zip(all_axes, panels, strict=True):
        axes.plot(x, truth, color=GREY, linewidth=3.5, alpha=0.45, label="truth")
        axes.plot(x, curves.mean(axis=0), color=INK, linewidth=1.2, label=f"mean of {len(curves)}")
        lower, upper = np.quantile(curves, [0.025, 0.975], axis=0)
        axes.plot(x, lower, "--", color=VERMILION, linewidth=1, label="2.5% and 97.5%")
        axes.plot(x, upper, "--", color=VERMILION, linewidth=1)
        axes.set_xlabel(xlabel)
        axes.set_title(title, fontsize=FONT_SIZE + 1)
    for axes in all_axes[1:]:
        axes.sharey(all_axes[0])
    all_axes[0].autoscale()
    all_axes[0].set_ylabel(ylabel)
    handles = all_axes[0].get_legend_handles_labels()
    canvas.legend(*handles, loc="outside lower center", ncols=3, frameon=False, fontsize=FONT_SIZE)
    return canvas


def report_example_1(settings):
    runs = {grid: replicated(f"sine-{grid}", partial(example_1, grid), settings) for grid in GRIDS}
    curves = {grid: collect(run, "F") for grid, run in runs.items()}
    print_table("Example 1", [accuracy_row(grid, fits, SINE) for grid, fits in curves.items()])
    print_table("Tuning", [choices_row(grid, run) for grid, run in runs.items()])
    panels = [(grid, "x", fits, SINE) for grid, fits in curves.items()]
    save_plot(plot(ANGLES, panels, "Log-odds"), "porter-figure-1", settings)


def report_example_2(settings):
    run = replicated("additive-trees", example_2, settings)
    curves = {name: collect(run, name) for name in COMPONENTS}
    print_table("Example 2", [accuracy_row(g, curves[g], COMPONENTS[g]) for g in COMPONENTS])
    print_table("Tuning", [choices_row("trees", run)])
    origin = collect(run, "origin")
    print(f"\nThe fit at the origin (truth -2): mean {origin.mean():.2f}, sd {origin.std():.2f}")
    panels = [(g, f"x{g[1]}", curves[g], COMPONENTS[g]) for g in COMPONENTS]
    save_plot(plot(STEPS, panels, "Change in log-odds"), "porter-figure-2", settings)


def main(arguments=None):
    parser = options(__doc__, replicates=500)
    parser.add_argument("example", type=int, choices=[1, 2])
    settings = parser.parse_args(arguments)
    (report_example_1 if settings.example == 1 else report_example_2)(settings)


if __name__ == "__main__":
    main()
