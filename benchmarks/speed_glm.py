"""`PoolGLM` on pooled tests beside statsmodels' logistic fit on the same people unpooled.

`glm_rows` returns rows of the table that ``speed.py`` prints. Run this file to measure these rows
alone. Both sides use one thread and compute standard errors.
"""

import copy

import numpy as np
import statsmodels.api as sm
from scipy import special
from timing import Row, medians

import poolboost as pb
from poolboost.parallel import one_blas_thread

CASES = [
    ("10,000 people in Dorfman pools of 5", 10_000, "dorfman:5", 3),
    ("10,000 people in master pools of 5", 10_000, "master:5", None),
    ("2,000 people in 10x10 arrays", 2_000, "array:10x10", None),
]


def _row(name, people, protocol, target):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=people), rng.random(people) < 0.3])
    risk = special.expit(-3.3 + X @ [0.8, 0.7])
    run = pb.screen(risk, protocol, sensitivity=0.95, specificity=0.98, random_state=rng)
    matrix, status = sm.add_constant(X), run.status.astype(float)

    def ours():
        # A copy keeps nothing cached, so every fit pays for planning the likelihood.
        return pb.PoolGLM().fit(X, copy.copy(run.tests)).std_errors_

    def theirs():
        # Logit is the quicker of its two logistic fits; GLM with a binomial family is the other.
        return sm.Logit(status, matrix).fit(disp=False).bse

    with one_blas_thread():
        seconds = medians(ours, theirs, repeats=21 if target else 5)
    return Row(f"Regression on {name}, against statsmodels' Logit unpooled", *seconds, target)


def glm_rows():
    return [_row(*case) for case in CASES]


if __name__ == "__main__":
    print(*glm_rows(), sep="\n")
