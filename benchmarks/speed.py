"""Measure every row of docs/performance.md beside its baseline. Run nothing else meanwhile.

python benchmarks/speed.py                  everything
python benchmarks/speed.py arrays glm_rows  the named measurements
"""

import sys

import reading
import speed_boosting
import speed_default
import speed_glm
import speed_likelihood

MEASURES = {
    measure.__name__: measure
    for measure in (
        speed_likelihood.nested_pools,
        speed_likelihood.nested_profile,
        speed_likelihood.arrays,
        speed_boosting.tree_rounds,
        speed_boosting.paper_tuning,
        speed_boosting.smoother_rounds,
        speed_boosting.scaling,
        reading.frame_rows,
        speed_glm.glm_rows,
        speed_default.default_fit,
        speed_default.two_threads,
        speed_default.demo_waits,
    )
}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= set(MEASURES):
        sys.exit(f"{__doc__}\nThe names are: {', '.join(MEASURES)}")
    print("| work | poolboost | baseline | ratio | target |\n|---|---|---|---|---|")
    for name in sys.argv[1:] or MEASURES:
        print(*MEASURES[name](), sep="\n", flush=True)
