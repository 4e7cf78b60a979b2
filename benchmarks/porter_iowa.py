"""The Iowa chlamydia analysis of Porter, McMahan, Tebbs and Bilder, on SIMULATED patients.

The real data are not public. These have the same design, and table 1 as their true effects.
"""

from collections import Counter

import numpy as np
import pandas as pd
from porter_simulations import collect
from reproducing import options, print_table, replicated, save_plot
from scipy.special import expit

import poolboost as pb
from poolboost.report.style import BLUE, FONT_SIZE, GREY, INK, PALETTE, figure
from poolboost.study.examples import CLINIC_EFFECTS, clinic, clinic_log_odds

SWAB = {"sensitivity": 0.942, "specificity": 0.976}
URINE = {"sensitivity": 0.947, "specificity": 0.989}
DESIGN = [
    (416, pb.Individual(), SWAB),
    (2273 * 4, pb.Dorfman(4), SWAB),
    (12 * 3, pb.Dorfman(3), SWAB),
    (2, pb.Dorfman(2), SWAB),
    (4316, pb.Individual(), URINE),
]
GRID = [pb.Tree(max_depth=depth, min_leaf=leaf) for depth in (1, 2, 3) for leaf in (35, 75)]
FINAL = "paper's final model"
MODELS = {
    FINAL: {"learner": GRID[1], "max_rounds": 38, "learning_rate": 1.0, "cv": None},
    "paper's grid": {"learner": GRID, "max_rounds": 60, "learning_rate": 1.0, "cv": 5},
    "default": {},
}
AGES = np.arange(15.0, 50.1, 0.25)
PROFILES = ["none", *CLINIC_EFFECTS]
COVARIATES = ["age", *CLINIC_EFFECTS]


def iowa(rng):
    X, log_odds = clinic(sum(people for people, _, _ in DESIGN), rng)
    members, parts, start = [], [], 0
    for people, protocol, assay in DESIGN:
        risk = expit(log_odds[start : start + people])
        parts.append(pb.simulate(risk, protocol, random_state=rng, **assay))
        members += [start + rows for rows in parts[-1].members]
        start += people
    fields = ("results", "sensitivity", "specificity")
    per_test = (np.concatenate([getattr(part, field) for part in parts]) for field in fields)
    return X, pb.PooledTests(members, *per_test)


def profile(name, ages):
    """Patients of these ages with only the named indicator set."""
    return pd.DataFrame({"age": ages} | {other: int(other == name) for other in CLINIC_EFFECTS})


def effects(model, ages):
    """Table 1: each profile's log-odds less those with no indicator, averaged over the ages."""
    baseline, *raised = (model.decision_function(profile(name, ages)).mean() for name in PROFILES)
    return np.subtract(raised, baseline)


def study(rng, models=tuple(MODELS)):
    X, tests = iowa(rng)
    fits = {name: pb.PoolBoost(**MODELS[name], n_jobs=1).fit(X, tests) for name in models}
    importance = pb.importance(fits[FINAL], X, tests, in_sample=True, n_jobs=1)
    return {name: effects(model, X["age"]) for name, model in fits.items()} | {
        "curves": np.array([fits[FINAL].decision_function(profile(n, AGES)) for n in PROFILES]),
        "importance": importance.set_index("covariate")["scaled"][COVARIATES].to_numpy(),
        "tuned": [(fit.learner_, fit.n_rounds_) for fit in fits.values() if fit.learner is GRID],
    }


def table_1(run):
    for position, (name, truth) in enumerate(CLINIC_EFFECTS.items()):
        row = {"indicator": name, "table 1": truth}
        for model in MODELS:
            estimates = collect(run, model)[:, position]
            row[model] = f"{estimates.mean():.3f} (sd {estimates.std(ddof=1):.3f})"
        yield row


def tuning(run):
    choices = [(str(learner), rounds) for ((learner, rounds),) in collect(run, "tuned")]
    for learner, count in Counter(learner for learner, _ in choices).most_common():
        rounds = [n for chosen, n in choices if chosen == learner]
        yield {"learner": learner, "chosen": count, "rounds": f"{min(rounds)} to {max(rounds)}"}


def importances(run):
    scaled = collect(run, "importance")
    ranks = (-scaled).argsort().argsort()
    for name, values, rank in zip(COVARIATES, scaled.T, ranks.T, strict=True):
        yield {
            "covariate": name,
            "mean": f"{values.mean():.0f}",
            "first": f"{np.mean(rank == 0):.0%}",
            "second": f"{np.mean(rank == 1):.0%}",
        }


def plot(run):
    canvas, (left, right) = figure(9, 3.4, columns=2)
    curves, scaled = collect(run, "curves")[0], collect(run, "importance")
    for name, curve, color in zip(PROFILES, curves, [INK, *PALETTE], strict=False):
        left.plot(AGES, curve, color=color, linewidth=1.2, label=name)
    for name, label in [("none", "truth"), ("contact", None)]:
        left.plot(AGES, clinic_log_odds(profile(name, AGES)), ":", color=GREY, label=label)
    left.set(xlabel="Age", ylabel="Log-odds")
    left.legend(frameon=False, fontsize=FONT_SIZE - 1, ncols=2)
    left.set_title("The first simulated data set", fontsize=FONT_SIZE + 1)
    order = scaled.mean(axis=0).argsort()
    names = np.array(COVARIATES)[order]
    right.barh(names, scaled.mean(axis=0)[order], color=BLUE)
    right.hlines(names, *np.quantile(scaled, [0.025, 0.975], axis=0)[:, order], color=INK)
    right.set_xlabel("Importance, scaled to 100")
    right.set_title(f"Mean and 95% range of {len(scaled)} data sets", fontsize=FONT_SIZE + 1)
    return canvas


def main(arguments=None):
    settings = options(__doc__, replicates=50).parse_args(arguments)
    run = replicated("iowa", study, settings)
    print(f"Simulated data. {run}")
    print_table("Increase in log-odds", table_1(run))
    print_table("Cross-validation on the paper's grid", tuning(run))
    print_table("Importance", importances(run))
    save_plot(plot(run), "porter-iowa", settings)


if __name__ == "__main__":
    main()
