"""How far belief propagation's posteriors are from the exact ones, on arrays that allow both."""

import warnings
from unittest import mock

import numpy as np

import poolboost as pb
from poolboost.likelihood import sweep

ARRAYS, SIDE = 200, 12


def posteriors(risk, *, retests):
    tests = pb.simulate(
        risk, pb.Array(SIDE, SIDE), sensitivity=0.95, specificity=0.98, random_state=0
    )
    tests = tests if retests else tests.select_tests(tests.first_stage)
    return tests.posterior(risk), tests.exact


if __name__ == "__main__":
    warnings.simplefilter("ignore", pb.ApproximationWarning)
    print("| risk | retests | mean error | worst error |\n|---|---|---|---|")
    for level in (0.01, 0.05):
        for retests in (True, False):
            risk = np.full(ARRAYS * SIDE**2, level)
            exact, was_exact = posteriors(risk, retests=retests)
            with mock.patch.object(sweep, "MAX_BITS", 2):
                approximate, still_exact = posteriors(risk, retests=retests)
            assert was_exact
            assert not still_exact
            error = np.abs(approximate - exact)
            case = f"{level} | {'yes' if retests else 'no'}"
            print(f"| {case} | {error.mean():.1e} | {error.max():.3f} |")
