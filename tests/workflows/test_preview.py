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


@pytest.mark.parametrize(
    ("lines", "kind", "settings"),
    [
        ("household_size,county,num_partners,pcr 7,3,2,0 4,5,3,1", "tube", {"result": "pcr"}),
        (
            "pool,pool_result_CT,pool_result_NG,result_CT,result_NG 1,1,0,1,0 1,1,0,0,0",
            "person",
            {
                "pool": [["pool", "pool_result_{}"]],
                "result": ["result_{}"],
                "pathogen": ["CT", "NG"],
            },
        ),
        ("test,id,result 1,a,0 1,b,0 2,a,1 2,c,1", "listing", {}),
        ("test,id,result PCR,a,0 PCR,b,1", "tube", {"result": "result"}),
        (
            "pool,pool_result,pool_2,pool_2_result,result,confirm_1 1,1,1,,, 1,1,2,,,",
            "person",
            {
                "pool": [["pool", "pool_result"], ["pool_2", "pool_2_result"]],
                "result": ["result", "confirm_1"],
            },
        ),
    ],
)
def test_no_guess_invents_pools_or_drops_tests(tmp_path, lines, kind, settings):
    (tmp_path / "lab.csv").write_text(lines.replace(" ", "\n"))
    found = preview(tmp_path / "lab.csv", TableOptions()).suggestions
    assert next(iter(found.items())) == (kind, settings)
