"""The guesses that the browser page offers for a file's columns."""

import pytest

from poolboost.data.cells.options import TableOptions
from poolboost.workflows.preview import preview


@pytest.mark.parametrize(
    ("name", "kind", "settings"),
    [
        ("tubes.rds", "tube", {"size": "ntested", "result": "positive"}),
        ("ct_values.csv", "tube", {"size": "count", "result": "Ct"}),
        ("age_minus_999.csv", "person", {"pool": [["pool", "pool_result"]], "result": "result"}),
        (
            "summary_rows.csv",
            "summary",
            {"n-pools": "Pools", "size": "PoolSize", "result": "PosPools"},
        ),
    ],
)
def test_the_likeliest_kind_of_row_comes_first(cases, name, kind, settings):
    assert next(iter(preview(cases / name, TableOptions()).suggestions.items())) == (kind, settings)
