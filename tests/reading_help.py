"""Short ways to read a table and to state what should have been read."""

import pytest
from scipy.optimize import minimize_scalar

from poolboost.errors import InputError, Question
from poolboost.reading.layout import Layout
from poolboost.reading.reader import read_datasets


def load(source, covariates=(), *, pools=(), result=(), by=(), **options):
    """Read with an accuracy of 0.9. A pool is written ``"day,pool result"``."""
    pools = tuple(tuple(pool.split()) for pool in pools)
    options = {"sensitivity": 0.9, "specificity": 0.9} | options
    layout = Layout().with_settings(pools=pools, result=result, **options)
    (dataset,) = read_datasets(source, layout, covariates, by=by)
    return dataset


def design(tests):
    """The tests as ``01+ 23- 0+``: members, then the result."""
    tests = getattr(tests, "tests", tests)
    pairs = zip(tests.members, tests.results, strict=True)
    return " ".join("".join(map(str, sorted(rows))) + "-+"[int(result)] for rows, result in pairs)


def refused(*parts, source, covariates=(), **options):
    """Assert that reading fails with a message that has all these parts."""
    with pytest.raises(InputError) as error:
        load(source, covariates, **options)
    for part in parts:
        assert part in str(error.value)


def notes(dataset):
    return " ".join(dataset.notes)


def question_about(source, covariates=(), **options):
    with pytest.raises(Question) as asked:
        load(source, covariates, **options)
    return asked.value


def prevalence_of(tests):
    """The maximum-likelihood constant risk."""
    search = {"bounds": (1e-9, 0.5), "options": {"xatol": 1e-10}}
    return minimize_scalar(lambda risk: -tests.log_likelihood(risk), **search).x
