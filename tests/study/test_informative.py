import json
from itertools import combinations

import numpy as np
import pandas as pd
import protocol_oracle as oracle
import pytest

import poolboost as pb

ASSAY = {"sensitivity": 0.95, "specificity": 0.98}


def splits(members):
    for count in range(len(members)):
        for cuts in combinations(range(1, len(members)), count):
            yield [part.tolist() for part in np.split(np.array(members), cuts)]


def expected_tests(risk, protocol, **settings):
    found = pb.operating_characteristics(risk, protocol, **ASSAY | settings)
    return len(risk) * found["tests_per_person"]


def test_the_reference_pools(shared):
    folder = shared / "reference" / "informative_pools"
    expected = json.loads((folder / "expected.json").read_text())
    risk = pd.read_csv(folder / "specimens.csv")["risk"].sample(frac=1, random_state=0)
    pools = pb.assign(risk, "informative", risk=risk, **ASSAY).sort_index()["pool"]
    assert pools.value_counts(dropna=False).tolist() == expected["two stages"]["sizes"]
    assert expected_tests(risk, "informative") == pytest.approx(
        expected["two stages"]["expected_tests"], abs=1e-10
    )
    # The reference puts all twelve in the first pool, which poolboost is free not to do.
    three = expected["three stages"]
    second = "/".join(map(str, three["second"]))
    theirs = expected_tests(risk, f"hierarchy:{three['first']},{second}", by=risk)
    assert theirs == pytest.approx(three["expected_tests"], abs=1e-10)
    assert expected_tests(risk, "informative+stages:3") <= theirs + 1e-10


@pytest.mark.parametrize(
    ("stages", "confirm", "largest", "dilution"),
    [(2, 0, 5, 0), (2, 1, 3, 0.04), (3, 0, 5, 0.02), (3, 1, 4, 0)],
)
def test_no_split_of_the_sorted_specimens_needs_fewer_tests(stages, confirm, largest, dilution):
    risk = np.array([0.01, 0.02, 0.05, 0.12, 0.2])

    def accuracy(stage, size):
        return 0.95 * (1 - dilution) ** np.log2(size), 0.98

    def cheapest(block):
        own = list(range(len(block)))
        inner = list(splits(own))[1:] if stages == 3 and len(own) > 1 else [[]]
        designs = [[[own] * (len(own) > 1), [p for p in parts if len(p) > 1]] for parts in inner]
        procedures = (oracle.nested(design, confirm=confirm) for design in designs)
        found = (oracle.characteristics(one, risk[list(block)], accuracy) for one in procedures)
        return len(own) * min(each["tests_per_person"] for each in found)

    costs = {(a, b): cheapest(range(a, b + 1)) for a in range(5) for b in range(a, 5)}
    best = min(
        sum(costs[block[0], block[-1]] for block in blocks)
        for blocks in splits(range(5))
        if max(map(len, blocks)) <= largest
    )
    protocol = pb.Informative(largest, stages, confirm=confirm)
    assert expected_tests(risk[::-1], protocol, dilution=dilution) == pytest.approx(best, 1e-10)


@pytest.mark.parametrize("stages", [2, 3])
def test_the_riskiest_are_alone_even_if_a_missed_pool_would_save_tests(stages):
    risk = np.r_[np.full(20, 0.96), np.full(40, 0.01)]
    poor = {"sensitivity": 0.8, "specificity": 0.98}
    pools = pb.assign(60, pb.Informative(20, stages), risk=risk, **poor)["pool"]
    assert pools.isna().tolist() == [True] * 20 + [False] * 40


def test_pools_keep_to_their_batches_and_their_limit():
    risk, batch = np.random.default_rng(0).uniform(0, 0.02, 200), np.arange(200) % 7
    pools = pb.assign(200, "informative:6+stages:3", risk=risk, batch=batch).assign(batch=batch)
    assert pools["pool"].value_counts().max() == 6
    assert (pools.groupby("pool")["batch"].nunique() == 1).all()
    assert (pools.groupby("pool_2")["pool"].nunique() == 1).all()


def test_by_default_dilution_may_not_cost_a_tenth_of_the_infections():
    risk, diluted = np.full(120, 0.002), ASSAY | {"dilution": 0.02}
    # 0.95 * 0.98 ** log2(n) is 0.9017 for six, and 0.8976 for seven.
    assert pb.assign(120, "informative", risk=risk, **diluted)["pool"].value_counts().max() == 6
    assert pb.assign(120, "informative:20", risk=risk, **diluted)["pool"].value_counts().max() == 20


def test_a_plan_says_what_pooling_by_risk_saves():
    risk = np.random.default_rng(0).beta(0.4, 6, 600).clip(1e-4)
    settings = {"protocols": ["dorfman:5", "informative:8"], "simulated": 12_000, "n_jobs": 1}
    plan = pb.plan(risk=risk, goal="diagnose", **settings, **ASSAY)
    by_risk = expected_tests(risk, "informative:8") / 600
    at_random = pb.operating_characteristics(risk.mean(), "dorfman:5", **ASSAY)["tests_per_person"]
    assert plan.recommended["tests_per_person"] == pytest.approx(by_risk, rel=0.01)
    saved = float(plan.reason.split("(informative:8) needs ")[1].split()[0])
    assert saved == pytest.approx(1000 * (at_random - by_risk), abs=4)


def test_informative_pools_need_risks():
    with pytest.raises(pb.InputError, match="Give `risk=`"):
        pb.assign(10, "informative")
    with pytest.raises(pb.InputError, match="Give `risk=`"):
        pb.simulate([0, 1, 0], "informative", **ASSAY)
    with pytest.raises(pb.InputError, match="from 0 to 1"):
        pb.assign(3, "informative", by=[20, 30, 40])
