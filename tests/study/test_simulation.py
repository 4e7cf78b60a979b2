import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import poolboost as pb
from poolboost.study.notation import as_protocol

PERFECT = {"sensitivity": 1, "specificity": 1}
PROTOCOLS = [
    "individual",
    "individual+confirm:1",
    "master:4",
    "dorfman:5+confirm:2",
    "hierarchy:10,4,2,1",
    "hierarchy:10,4/3/3,1",
    "halving:7",
    "halving:16+stages:3",
    "array:3x4",
    "array:4x3+master+confirm:1",
    "informative:6+stages:3",
]
GROUPINGS = ["random", "alike", "different", "arrival"]


def pools(assigned, values):
    return [sorted(group) for _, group in pd.Series(values).groupby(assigned["pool"].to_numpy())]


@pytest.mark.parametrize("text", PROTOCOLS)
def test_a_protocol_prints_as_it_is_written(text):
    assert str(as_protocol(text)) == text


@settings(max_examples=100)
@given(
    st.sampled_from(PROTOCOLS),
    st.sampled_from(GROUPINGS),
    st.integers(1, 60),
    st.none() | st.integers(1, 25),
    st.integers(0, 1000),
)
def test_perfect_tests_tell_the_truth_whatever_is_left_over(text, grouping, n, batch, seed):
    risk, protocol = np.random.default_rng(seed).uniform(0.01, 0.4, n), as_protocol(text)
    grouping = "alike" if protocol.needs_risks else grouping
    run = pb.screen(risk, protocol, grouping=grouping, batch=batch, random_state=seed, **PERFECT)
    tests = run.tests
    assert list(tests.results) == [run.status[members].any() for members in tests.members]
    assert tests.pool_sizes.max() <= protocol.largest_pool
    assert (
        len(set(np.concatenate([tests.members[t] for t in np.flatnonzero(tests.first_stage)]))) == n
    )
    assert all(len(set(members // (batch or n))) == 1 for members in tests.members)
    if protocol.tests_individuals:
        assert (run.diagnosis == run.status).all()
        assert tests.posterior(risk) == pytest.approx(run.status * 1.0)


def test_the_posters_groupings():
    x = np.random.default_rng(0).permutation(8)
    assert pools(pb.assign(8, "master:3", by=x), x) == [[0, 1, 2], [3, 4, 5], [6, 7]]
    dealt = pb.assign(8, "master:3", by=x, grouping="different")
    assert pools(dealt, x) == [[0, 3, 6], [1, 4, 7], [2, 5]]


def test_alike_within_batches_and_with_blanks():
    table = pd.DataFrame({"age": [50, 9, None, 8, 20, 7, 30, 6], "day": list("abababab")})
    assigned = pb.assign(table.set_axis(list("stuvwxyz")), "dorfman:2", by="age", batch="day")
    assert assigned["pool"].to_dict() == dict(
        zip("stuvwxyz", [2, 4, 2, 4, 1, 3, 1, 3], strict=True)
    )


def test_random_grouping_pairs_everyone_equally_often():
    assigned = pb.assign(40_000, "master:2", batch=4)["pool"].to_numpy(int).reshape(-1, 4)
    assert (assigned[:, :1] == assigned[:, 1:]).mean(axis=0) == pytest.approx(1 / 3, abs=0.02)


def test_alike_sorts_on_the_risk_but_never_on_known_statuses():
    tests = pb.simulate([0.4, 0.1, 0.3, 0.2], "master:2", grouping="alike", **PERFECT)
    assert [sorted(members) for members in tests.members] == [[1, 3], [0, 2]]
    with pytest.raises(pb.InputError, match="say by what"):
        pb.simulate([1, 0, 1, 0], "master:2", grouping="alike", **PERFECT)


def test_array_places_match_their_pools():
    assigned = pb.assign(30, pb.Array(3, 4))
    for axis in ("row", "column"):
        lines = assigned.groupby(["array", f"array_{axis}"])[f"{axis}_pool"]
        assert (lines.nunique() == 1).all()
        assert lines.ngroups == assigned[f"{axis}_pool"].nunique()
    assert not assigned.duplicated(["array", "array_row", "array_column"]).any()


def test_one_seed_gives_the_same_statuses_under_every_design():
    risk = np.linspace(0.01, 0.3, 500)
    runs = [pb.screen(risk, p, grouping="alike", random_state=3, **PERFECT) for p in PROTOCOLS]
    assert all((run.status == runs[0].status).all() for run in runs)


def test_statuses_are_independent_of_covariates_drawn_from_the_same_seed():
    x = np.random.default_rng(0).random(20_000)
    status = pb.screen(np.full(len(x), 0.3), "individual", random_state=0, **PERFECT).status
    assert abs(np.corrcoef(x, status)[0, 1]) < 0.03


@pytest.mark.parametrize(
    ("sensitivity", "expected"),
    [
        ([0.9, 0.8, 0.7, 0.6], {(1, 6): 0.9, (2, 3): 0.8, (3, 1): 0.7, (4, 1): 0.6}),
        ({1: 1, 11: 0.8}, {(1, 6): 0.9, (2, 3): 0.96, (3, 1): 1, (4, 1): 1}),
        ({"pool": 0.8, "individual": 0.9}, {(1, 6): 0.8, (2, 3): 0.8, (3, 1): 0.9, (4, 1): 0.9}),
    ],
)
def test_accuracy_by_stage_size_and_kind(sensitivity, expected):
    protocol = pb.Hierarchy([6, 3], confirm=1)
    tests = pb.simulate(
        np.full(600, 0.2), protocol, sensitivity=sensitivity, specificity=1, random_state=0
    )
    keys = list(zip(tests.stages, tests.pool_sizes, strict=True))
    assert set(keys) == set(expected)
    assert tests.sensitivity == pytest.approx([expected[key] for key in keys])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"risk": [5, 2]}, "5% is 0.05"),
        ({"risk": [0.1, np.nan]}, "position 1"),
        ({"risk": 0.1}, "one value for each specimen"),
        ({"sensitivity": 95}, "For 95%, write 0.95"),
        ({"sensitivity": 0.3, "specificity": 0.5}, "no better than chance"),
        ({"sensitivity": [0.9, 0.9, 0.9]}, "dorfman:4 has 2"),
        ({"sensitivity": {1: 1, 3: 0.9}}, "up to 3, but a pool holds 4"),
        ({"sensitivity": {"pool": 0.9}}, "'pool' and 'individual'"),
        ({"protocol": "dorfman"}, "Cannot read the protocol"),
        ({"protocol": "dorfman:4+master"}, "Cannot read the protocol"),
        ({"protocol": "dorfman:1"}, "from 2 to"),
        ({"protocol": "hierarchy:4,8"}, "splits no pool"),
        ({"protocol": "hierarchy:8,4,3/3/2"}, "must add up"),
        ({"protocol": "master:4+confirm:1"}, "no retests"),
        ({"protocol": "array:1000x1000"}, "specimens in an array"),
        ({"grouping": "sorted"}, "grouping is 'sorted'. Choose from"),
        ({"by": [1, 2]}, "each of the 8"),
        ({"batch": [1, None] * 4}, "blank at position 1"),
        ({"random_state": -1}, "seed"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(pb.InputError, match=message):
        pb.simulate(**{"risk": np.full(8, 0.1), "protocol": "dorfman:4", **PERFECT} | changes)


def test_series_are_matched_by_their_index():
    rng = np.random.default_rng(0)
    people = pd.DataFrame(
        {"risk": rng.uniform(0, 0.4, 60), "age": rng.permutation(60), "day": np.arange(60) // 20},
        index=rng.permutation(60) + 100,
    )
    people["day"] = people["day"].astype(str)

    def everything(other):
        keys = {"by": other["age"], "batch": other["day"]}
        run = pb.screen(people["risk"], "dorfman:4", random_state=0, **keys, **PERFECT)
        assert run.tests.index.equals(people.index)
        assert run.table().index.equals(people.index)
        planned = pb.plan(
            risk=people["risk"], by=other["age"], protocols="master:4", groupings="alike", **PERFECT
        )
        return (
            run.tests_table(other["age"]).to_dict(),
            pb.assign(people, "dorfman:4", **keys).to_dict(),
            pb.operating_characteristics(people["risk"], "dorfman:4", **keys, **PERFECT).to_dict(),
            planned.estimates.to_dict(),
        )

    assert everything(people.sort_values("age")) == everything(people)
    with pytest.raises(pb.InputError, match="index of by"):
        everything(people.set_axis(range(500, 560)))


def test_simulated_tests_keep_their_dilution_and_validation_counts():
    assay = {"sensitivity": {"pool": "45/50", "individual": 0.98}, "specificity": "99/100"}
    tests = pb.simulate(np.full(400, 0.1), "dorfman:4", dilution=0.05, random_state=0, **assay)
    stated = pb.PooledTests(tests.members, tests.results, dilution=0.05, **assay)
    assert tests.sensitivity == pytest.approx(np.where(tests.stages == 1, 0.9 * 0.95**2, 0.98))
    assert [unknown.counts for unknown in tests.unknowns] == [(45, 50), (99, 100)]
    limits = [pb.prevalence(each)[["lower", "upper"]].to_numpy() for each in (tests, stated)]
    assert limits[0] == pytest.approx(limits[1])
