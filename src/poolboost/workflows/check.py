"""What was read and how, without fitting."""

from typing import Any

import pandas as pd

from poolboost.reading.dataset import Dataset
from poolboost.text import counted, listed
from poolboost.workflows.job_output import Facts, JobOutput, Json, Paragraph
from poolboost.workflows.pathogens import combined
from poolboost.workflows.settings.job import JobSettings
from poolboost.workflows.sources import read_tests

_LISTED = 12


def run(settings: JobSettings) -> JobOutput:
    datasets = read_tests(settings, settings.covariates)
    return combined({dataset.pathogen: _describe(dataset) for dataset in datasets})


def _describe(dataset: Dataset) -> JobOutput:
    tests = dataset.tests
    by_size = pd.Series(tests.test_repeats).groupby(tests.pool_sizes).sum()
    values = {str(name): _values(column) for name, column in dataset.X.items()}
    yield Json(
        {
            "rows": dataset.n_input_rows,
            "rows_used": dataset.n_rows_used,
            "rows_tested": len(set(dataset.source_rows[tests.tested])),
            "specimens": tests.specimens[tests.tested].sum(),
            "tests": by_size.sum(),
            "positive_tests": tests.test_repeats[tests.results].sum(),
            "tests_by_pool_size": by_size,
            "subgroups": tests.n_subgroups,
            "exact": tests.exact,
            "covariates": values,
            "notes": dataset.notes,
        }
    )
    sizes = [f"{counted(count, 'test')} of {size:,}" for size, count in by_size.items()]
    method = "exact" if tests.exact else "approximate: the pools overlap too much"
    facts = dataset.summary()
    end = len(facts) - len(dataset.notes)
    facts[end:end] = [("By size", listed(sizes, _LISTED)), ("Likelihood", method)]
    yield Facts(facts)
    if values:
        yield Paragraph("")
        yield Facts(list(values.items()))


def _values(column: "pd.Series[Any]") -> str:
    if column.dtype.kind == "f":
        return f"{column.min():.6g} to {column.max():.6g}, mean {column.mean():.6g}"
    if column.dtype.kind == "M":
        return f"{column.min():%Y-%m-%d} to {column.max():%Y-%m-%d}"
    counts = column.value_counts(sort=False).sort_index()
    return listed([f"{level} ({count:,})" for level, count in counts.items()], _LISTED)
