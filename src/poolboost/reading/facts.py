"""The lines of a summary that describe the tests and the covariates."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from poolboost.arrays import Bools, Floats, Ints
from poolboost.data.cells.values import declared_kind
from poolboost.data.disclosure.counts import common_values, enough
from poolboost.data.pooled_tests import PooledTests
from poolboost.text import counted, listed

_LISTED = 8


def design_facts(
    tests: PooledTests, test_counts: Sequence[tuple[str, int]] = ()
) -> list[tuple[str, str]]:
    """The summary's lines on the tests."""
    sizes, repeats = tests.pool_sizes, tests.test_repeats
    specimens = counted(tests.specimens[tests.tested].sum(), "specimen")
    facts = [("Tests", f"{_share(tests.results, repeats)}, on {specimens}")]
    start = 0
    for name, count in test_counts if len(test_counts) > 1 else ():
        part = slice(start, start := start + count)
        of = f", {_size_range(sizes[part])}" if count else ""
        facts.append(("", f"{name}: {_share(tests.results[part], repeats[part])}{of}"))
    return [
        *facts,
        ("Pool sizes", _span(sizes, ",")),
        ("Design", _design(tests)),
        ("Accuracy", _accuracy(tests, [name for name, _ in test_counts])),
    ]


def covariate_facts(X: pd.DataFrame) -> list[tuple[str, str]]:
    """The summary's line on the covariates, if there are any."""
    described = [f"{name} ({_describe_kind(values)})" for name, values in X.items()]
    return [("Covariates", ", ".join(described))] if described else []


def _describe_kind(values: "pd.Series") -> str:
    """``number, 12 blank`` or ``category, 3 levels``."""
    if (kind := declared_kind(values) or "number") == "category":
        kind += f", {counted(len(values.cat.categories), 'level')}"
    n_blank = int(values.isna().sum())
    return f"{kind}, {n_blank:,} blank" if n_blank else kind


def _design(tests: PooledTests) -> str:
    """``10,506 pools in 136 clusters``: the units that share no test with one another."""
    starting = tests.test_subgroups[tests.first_stage]
    if len(starting) > tests.n_subgroups:
        units = f"{counted(tests.n_subgroups, 'set')} of linked pools"
    else:
        alone, repeats = tests.pool_sizes[tests.first_stage] == 1, tests.test_repeats
        pools, singles = (repeats[tests.first_stage][which].sum() for which in (~alone, alone))
        parts = [counted(pools, "pool"), f"{counted(singles, 'specimen')} tested alone"]
        units = listed([part for part, count in zip(parts, (pools, singles), strict=True) if count])
    if tests.clusters is None:
        return units
    return f"{units} in {counted(tests.n_groups, 'cluster')}"


def _share(results: Bools, repeats: Ints) -> str:
    return f"{counted(repeats.sum(), 'test')}, {int(repeats[results].sum()):,} positive"


def _span(values: Ints | Floats, form: str) -> str:
    low, high = values.min(), values.max()
    return f"{low:{form}}" if low == high else f"{low:{form}} to {high:{form}}"


def _size_range(sizes: Ints) -> str:
    return "each of one specimen" if sizes.max() == 1 else f"pools of {_span(sizes, ',')}"


def _accuracy(tests: PooledTests, headers: Sequence[str]) -> str:
    def stated(values: Floats) -> str:
        known = values[~np.isnan(values)]
        parts = [_span(known, "g")] if len(known) else []
        return " or ".join(parts + ["to be estimated"] * (len(known) < len(values)))

    def of(chosen: Bools | slice) -> str:
        se, sp = tests.sensitivity[chosen], tests.specificity[chosen]
        return f"sensitivity {stated(se)}, specificity {stated(sp)}"

    by_assay = of(slice(None))
    if tests.assays is not None:
        codes, names = pd.factorize(tests.assays)
        # A label that few rows share may be somebody's name, typed in the wrong column.
        rows = np.bincount(codes, tests.membership.lengths * tests.test_repeats)
        if len(names) <= _LISTED and (enough(rows) | np.isin(names, headers)).all():
            by_assay = "; ".join(f"{name}: {of(codes == code)}" for code, name in enumerate(names))
        else:
            by_assay += f", over {counted(len(names), 'assay')}{common_values(list(names), rows)}"
    return "; ".join([by_assay, *tests.shown_accuracy.details()])
