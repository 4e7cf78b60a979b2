"""Every form of an accuracy means the same in simulation, in files and in `PooledTests`."""

import pickle

import numpy as np
import pandas as pd
import pytest

import poolboost as pb
from poolboost.assay.grammar import for_pathogen, parse_rate

TABLE = pd.DataFrame(
    {
        "batch": [1, 1, 1, 1, 2, 2],
        "kind": ["Swab, vaginal"] * 4 + ["Urine"] * 2,
        "first": [1, 1, 1, 1, 0, 0],
        "own": [1, 0, 0, 0, None, None],
    }
)
MEMBERS, RESULTS = [[0, 1, 2, 3], [4, 5], [0], [1], [2], [3]], [1, 0, 1, 0, 0, 0]
BY_KIND, BY_SIZE = {4: 0.9, 2: 0.9, 1: 0.98}, {4: 0.89, 2: 0.95, 1: 0.98}
FORMS = [
    ("0,95", dict.fromkeys([1, 2, 4], 0.95)),
    ("95%", dict.fromkeys([1, 2, 4], 0.95)),
    (("47/50",), dict.fromkeys([1, 2, 4], 0.94)),
    ("0.9,0.98", BY_KIND),
    ("0,9,0,98", BY_KIND),
    ("45/50,49/50", BY_KIND),
    ("pool=0.9,individual=0.98", BY_KIND),
    (("Pool=0,9", "individual=49/50"), BY_KIND),
    ({"pool": "45/50", "individual": 0.98, "confirm": 0.5}, BY_KIND),
    ("1=0.98,5=0.86", BY_SIZE),
    ("1=0,98, 5=43/50", BY_SIZE),
    ({5: 0.86, 1: 0.98}, BY_SIZE),
    ({"pool": {2: 0.95, 4: 0.89}, "individual": 0.98}, BY_SIZE),
    ("pool:2=0.95,pool:4=0.89,individual=0.98", BY_SIZE),
]


def read(**accuracy):
    layout = {"pools": [("batch", "first")], "result": "own", "specificity": 0.99}
    return pb.read(TABLE, **layout, **accuracy)[1]


def built(sensitivity, **options):
    return pb.PooledTests(MEMBERS, RESULTS, sensitivity, 0.99, **options)


def simulated(sensitivity):
    assay = {"sensitivity": sensitivity, "specificity": 0.99}
    return pb.simulate(np.full(42, 0.4), "dorfman:4", random_state=0, **assay)


@pytest.mark.parametrize(("given", "by_size"), FORMS)
def test_each_form_means_the_same_everywhere(given, by_size):
    text = ",".join(given) if isinstance(given, tuple) else given
    for tests in (read(sensitivity=given), built(text), simulated(given)):
        assert tests.sensitivity == pytest.approx([by_size[size] for size in tests.pool_sizes])


def test_a_second_test_of_one_specimen_confirms():
    tests = pb.PooledTests(
        [[0, 1], [0], [1], [0]], [1, 1, 0, 1], "0.7,0.8,0.9", "pool=0.7,individual=0.8,confirm=0.9"
    )
    assert tests.sensitivity.tolist() == tests.specificity.tolist() == [0.7, 0.8, 0.8, 0.9]


def test_labels_take_exceptions_by_kind_of_test():
    given = ("Swab, vaginal=0.9", "Swab, vaginal:pool=0.8,urine=0,7")
    labels = ["Swab, vaginal", "Urine"] + ["Swab, vaginal"] * 4
    for tests in (read(sensitivity=given, assay="kind"), built(",".join(given), assays=labels)):
        assert tests.sensitivity.tolist() == [0.8, 0.7, 0.9, 0.9, 0.9, 0.9]


@pytest.mark.parametrize(
    ("given", "names"),
    [
        ("47/50", ["sensitivity"]),
        ("estimate", ["sensitivity[Swab, vaginal]", "sensitivity[Urine]"]),
        ("Swab, vaginal=9/10,Urine=9/10", ["sensitivity[Swab, vaginal]", "sensitivity[Urine]"]),
        ("pool=9/10,individual=1", ["sensitivity[pool]"]),
        ("Swab, vaginal=9/10,Swab, vaginal:confirm=1,Urine=1", ["sensitivity[Swab, vaginal]"]),
        ("pool=0.9,individual=estimate", ["sensitivity[Swab, vaginal:individual]"]),
    ],
)
def test_each_study_or_assay_is_one_unknown(given, names):
    assert [one.name for one in read(sensitivity=given, assay="kind").unknowns] == names


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("51/50", "correct results out of all"),
        ("0/0", "correct results out of all"),
        ("95", "For 95%, write 0.95"),
        ("pool=high,individual=1", "cannot be 'high'"),
        ("pool=0.9,pool=0.8", "two values"),
        ("0.9,pool=0.8", "cannot mix"),
        (("0.9", "0.8"), "cannot mix"),
        ("pool=0.9", "'pool' and 'individual'"),
        ("1=0.9,3=0.8", "up to 3, but a pool holds 4"),
        ("0.9,0.9,0.9", "3 values, one per stage"),
    ],
)
def test_bad_forms_are_refused_everywhere(given, cause):
    for make in (lambda given: read(sensitivity=given), simulated):
        with pytest.raises(pb.InputError, match=cause):
            make(given)


def test_a_simulation_cannot_estimate():
    with pytest.raises(pb.InputError, match="no results yet"):
        simulated("estimate")


def test_each_pathogen_takes_its_own_part():
    given = "CT=47/50,NG:pool=0.8,NG:individual=0.9"
    own = [for_pathogen(given, "sensitivity", name, ["CT", "NG"]) for name in ("CT", "NG")]
    assert own == [parse_rate(each, "sensitivity") for each in ("47/50", "pool=0.8,individual=0.9")]


def test_a_series_with_names_goes_by_them():
    rates = {"individual": 0.98, "pool": 0.9}
    assert parse_rate(pd.Series(rates), "sensitivity") == parse_rate(rates, "sensitivity")
    by_stage = parse_rate([0.9, 0.98], "sensitivity")
    assert parse_rate(pd.Series([0.9, 0.98]), "sensitivity") == by_stage


def test_a_label_takes_pool_sizes():
    given = "Swab, vaginal:1=0.98,Swab, vaginal:5=0.86,Urine=0.7"
    assert read(sensitivity=given, assay="kind").sensitivity[:3] == pytest.approx([0.89, 0.7, 0.98])


def test_a_pathogen_takes_exceptions_too():
    own = for_pathogen("CT=0.95,CT:pool=0.8,NG=0.9", "sensitivity", "CT", ["CT", "NG"])
    for tests in (read(sensitivity=own), simulated(own)):
        assert (tests.sensitivity == np.where(tests.pool_sizes > 1, 0.8, 0.95)).all()


def test_an_absent_assay_has_no_unknown():
    with pytest.warns(pb.DataWarning, match="'Blood', which is no assay"):
        tests = read(sensitivity="Swab, vaginal=1,Urine=0.9,Blood=9/10", assay="kind")
    assert not tests.unknowns


def test_a_list_by_stage_is_not_taken_for_columns_named_as_stages():
    table = TABLE.rename(columns={"first": "Stage 1"})
    layout = {"pools": [("batch", "Stage 1")], "result": "own", "specificity": 1}
    tests = pb.read(table, sensitivity=[0.9, 0.98], **layout)[1]
    assert tests.sensitivity.tolist() == [0.9, 0.9, 0.98, 0.98, 0.98, 0.98]


def test_dilution_is_not_counted_twice():
    assert built(0.9, dilution="0,1").sensitivity[:3] == pytest.approx([0.729, 0.81, 0.9])
    with pytest.raises(pb.InputError, match="already allows for dilution"):
        built(BY_SIZE, dilution=0.1)
    with pytest.raises(pb.InputError, match="the share lost, not kept"):
        built(0.9, dilution=0.95)


def test_the_assay_survives_subsets_resamples_and_pickles():
    tests = built("pool=45/50,individual=49/50", dilution=0.1)
    copies = [tests[[4, 5]], tests.resample([1, 1])[1], tests.select_tests(tests.pool_sizes == 2)]
    for copy in pickle.loads(pickle.dumps(copies)):
        assert [one.counts for one in copy.unknowns] == [(45, 50)]
        assert copy.sensitivity == pytest.approx(0.81)
    assert not built(0.9, dilution="estimate")[:4].accuracy_known


def test_redrawn_counts_vary_as_a_validation_study_does():
    tests, rng = built("180/200"), np.random.default_rng(0)
    drawn = [tests.with_validation_redrawn(rng).sensitivity[0] for _ in range(400)]
    assert np.mean(drawn) == pytest.approx(0.9, abs=0.005)
    assert np.std(drawn) == pytest.approx((0.9 * 0.1 / 200) ** 0.5, rel=0.1)


def test_a_study_without_errors_does_not_make_results_impossible():
    tests = pb.PooledTests([[0], [0]], [1, 0], "50/50", "50/50")
    assert tests.posterior(0.3) == pytest.approx(0.3)
