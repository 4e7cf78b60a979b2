import json

import numpy as np
import protocol_oracle as oracle
import pytest

import poolboost as pb
from poolboost.study.notation import as_protocol

TWO_BY_THREE = [[0, 1, 2], [3, 4, 5]], [[0, 3], [1, 4], [2, 5]]
SHORT_GRID = [[0, 1, 2], [3, 4]], [[0, 3], [1, 4], [2]]
CASES = [
    ("individual+confirm:2", 3, oracle.nested([], confirm=2)),
    ("master:3", 4, oracle.master([[0, 1, 2], [3]])),
    ("dorfman:3+confirm:1", 4, oracle.nested([[[0, 1, 2]]], confirm=1)),
    ("hierarchy:5,2", 5, oracle.nested([[[0, 1, 2, 3, 4]], [[0, 1], [2, 3]]])),
    ("hierarchy:4,3", 6, oracle.nested([[[0, 1, 2, 3], [4, 5]], [[0, 1, 2]]])),
    ("hierarchy:5,2/3", 5, oracle.nested([[[0, 1, 2, 3, 4]], [[0, 1], [2, 3, 4]]])),
    ("halving:8", 5, oracle.nested([[[0, 1, 2, 3, 4]], [[0, 1, 2], [3, 4]], [[0, 1]]])),
    ("halving:6+stages:3", 6, oracle.nested([[[0, 1, 2, 3, 4, 5]], [[0, 1, 2], [3, 4, 5]]])),
    ("array:2x3", 6, oracle.grid(*TWO_BY_THREE)),
    ("array:2x3+master", 6, oracle.grid(*TWO_BY_THREE, with_master=True)),
    ("array:3x3", 5, oracle.grid(*SHORT_GRID)),
    ("array:3x3+master", 5, oracle.grid(*SHORT_GRID, with_master=True)),
    ("array:3x3+master", 3, oracle.nested([[], [[0, 1, 2]]])),
    ("array:3x3+master", 1, oracle.nested([[], []])),
]


def accuracy(stage, size):
    return 0.97 - 0.02 * stage - 0.02 * size, 0.85 + 0.02 * stage - 0.01 * size


def rates(protocol):
    """The same accuracy in the form that users give: for each stage, by pool size."""
    stages = range(1, as_protocol(protocol).n_stages + 1)
    return {
        name: [{size: accuracy(stage, size)[which] for size in (1, 9)} for stage in stages]
        for which, name in enumerate(["sensitivity", "specificity"])
    }


@pytest.mark.parametrize(("protocol", "n", "procedure"), CASES)
def test_closed_forms_and_simulation_agree_with_enumeration(protocol, n, procedure):
    risk = np.random.default_rng(n).uniform(0.02, 0.4, n)
    expected = oracle.characteristics(procedure, risk, accuracy)
    found = pb.operating_characteristics(risk, protocol, grouping="arrival", **rates(protocol))
    assert found.to_dict() == pytest.approx(expected, abs=1e-12)

    copies = 40_000
    run = pb.screen(
        np.tile(risk, copies),
        protocol,
        grouping="arrival",
        batch=n,
        random_state=0,
        **rates(protocol),
    )
    # Within a block the outcomes are dependent, so count each block as one observation.
    shares = {"sensitivity": run.diagnosis[run.status], "specificity": ~run.diagnosis[~run.status]}
    for name, right in shares.items():
        assert right.mean() == pytest.approx(
            expected[name], abs=2 / np.sqrt(min(copies, len(right)))
        )
    assert run.n_tests / n / copies == pytest.approx(expected["tests_per_person"], abs=0.012)


def reference_protocol(algorithm, sizes):
    if algorithm.startswith("D"):
        return pb.Hierarchy(sizes)
    return pb.Array(sizes[0], master=algorithm == "A2M")


@pytest.fixture
def reference(shared):
    return json.loads((shared / "reference" / "operating_characteristics.json").read_text())


def test_reference_characteristics(reference):
    assert len(reference["opChar1"]) > 20
    for case in reference["opChar1"]:
        protocol = reference_protocol(case["algorithm"], case["sizes"])
        found = pb.operating_characteristics(
            case["p"], protocol, sensitivity=case["se"], specificity=case["sp"]
        )
        expected = [
            case["exact"][key] for key in ("tests_per_individual", "pooling_se", "pooling_sp")
        ]
        if case["agrees_with_exact"]:
            expected += [case["ppv"], case["npv"]]
        assert list(found)[: len(expected)] == pytest.approx(expected, abs=1e-9), protocol


def test_reference_optima(reference):
    families = {"D2": "dorfman", "D3": "hierarchy", "A2": "array"}
    for case in (case for case in reference["OTC1"] if case["algorithm"] in families):
        lowest, highest = case["searched_sizes"]
        best = pb.plan(
            case["p"],
            sensitivity=case["se"],
            specificity=case["sp"],
            tests=10**6,
            protocols=families[case["algorithm"]],
            sizes=range(lowest, highest + 1),
            goal="diagnose",
            simulated=1000,
            n_jobs=1,
        ).recommended
        assert best["pool_size"] == next(iter(case["optimum"].values()))
        assert best["tests_per_person"] == pytest.approx(case["tests_per_individual"], abs=1e-9)


@pytest.mark.parametrize("protocol", ["dorfman:4", "halving:6", "array:3x4", "array:3x4+master"])
def test_known_statuses_and_a_perfect_assay_leave_nothing_to_chance(protocol):
    status = np.random.default_rng(0).random(101) < 0.2
    settings = {"sensitivity": 1, "specificity": 1, "grouping": "arrival"}
    found = pb.operating_characteristics(status, protocol, **settings)
    tests = pb.simulate(status, protocol, **settings).n_tests
    assert list(found) == pytest.approx([tests / 101, 1, 1, 1, 1])
