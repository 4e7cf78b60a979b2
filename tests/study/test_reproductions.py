"""Small, seeded runs of the reproductions in benchmarks/."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import porter_iowa
import porter_simulations as porter
import poster_kenya
import poster_tables
import pytest

import poolboost as pb
from poolboost.study.examples import CLINIC_EFFECTS

replicate = partial(pb.replicate, random_state=0, n_jobs=1)


def error_of_a_constant(truth):
    return truth.std()


@pytest.mark.parametrize("grid", porter.GRIDS)
def test_example_1_tracks_the_sine(grid):
    curves = porter.collect(replicate(partial(porter.example_1, grid), 2), "F")
    assert porter.accuracy(curves, porter.SINE)["RMSE"] < error_of_a_constant(porter.SINE) / 2


def test_example_2_finds_each_shape():
    run = replicate(porter.example_2, 2)
    for name, truth in porter.COMPONENTS.items():
        assert np.corrcoef(porter.collect(run, name).mean(axis=0), truth)[0, 1] > 0.7, name


def test_accuracy_of_curves_worked_by_hand():
    found = porter.accuracy(np.array([[1.0, -1], [3, 1]]), np.zeros(2))
    assert list(found.values()) == pytest.approx([2**0.5, 2, 3**0.5, 0.5, 1.05])


def test_the_iowa_design():
    X, tests = porter_iowa.iowa(np.random.default_rng(0))
    first = tests.first_stage
    swab = tests.sensitivity == 0.942
    assert len(X) == 13_862
    assert list(np.bincount(tests.pool_sizes[first & swab])) == [0, 416, 1, 12, 2273]
    assert (first & ~swab).sum() == 4316
    assert (~first).sum() == tests.pool_sizes[tests.results & (tests.pool_sizes > 1)].sum()


def test_iowa_recovers_table_1_and_the_leading_covariates():
    run = replicate(partial(porter_iowa.study, models=[porter_iowa.FINAL]), 4)
    effects = porter.collect(run, porter_iowa.FINAL).mean(axis=0)
    # One data set gives each effect to about 0.1, so this is three standard errors.
    assert list(effects) == pytest.approx(list(CLINIC_EFFECTS.values()), abs=0.15)
    leading = np.argsort(-porter.collect(run, "importance").mean(axis=0))[:2]
    assert [porter_iowa.COVARIATES[position] for position in leading] == ["age", "contact"]


def test_the_iowa_report(tmp_path, capsys, monkeypatch):
    for name in porter_iowa.MODELS:
        monkeypatch.setitem(porter_iowa.MODELS[name], "max_rounds", 2)
    monkeypatch.delitem(porter_iowa.MODELS, "default")
    monkeypatch.setattr(porter_iowa, "study", partial(porter_iowa.study, models=porter_iowa.MODELS))
    porter_iowa.main(["--replicates", "2", "--jobs", "1", "--out", str(tmp_path)])
    report = capsys.readouterr().out
    assert report.startswith("Simulated data. 2 replicates: 2 ok")
    assert "| Tree(max_depth=" in report
    assert (tmp_path / "porter-iowa.png").exists()


def test_the_posters_variance_for_individuals_is_that_of_logistic_regression():
    x = np.linspace(-3, 2, 40)
    design, risk = np.column_stack([np.ones(40), x]), 1 / (1 + np.exp(-x))
    expected = np.linalg.inv(design.T * (risk * (1 - risk)) @ design)[1, 1]
    assert poster_kenya.asymptotic_variance(x, x, np.arange(40)) == pytest.approx(expected)


def test_the_posters_bias_and_correlation_for_alike_pools_of_5(tmp_path):
    settings = SimpleNamespace(replicates=60, jobs=1, out=tmp_path, reuse=False)
    simulations, cell = poster_tables.Simulations(settings), (("people", 1000), "alike", 5)
    bias, error = map(float, simulations.bias(*cell).split(" ±"))
    assert bias == pytest.approx(2.5, abs=3 * error)
    # A correlation of 0.88 from 60 data sets has a standard error of 0.03.
    assert float(simulations.correlation(*cell)) == pytest.approx(0.88, abs=0.09)


def test_the_posters_efficiencies():
    limit = ("people", 1000)
    planned = poster_tables.planned(limit, simulated=50_000)["efficiency"]
    published = poster_tables.PUBLISHED_EFFICIENCY[limit]
    for grouping, theirs in zip(poster_tables.GROUPINGS, published, strict=True):
        ours = [planned[grouping, f"master:{size}"] for size in (2, 5, 10, 20)]
        assert ours == pytest.approx(theirs, abs=0.03), grouping


def test_kenya_agrees_with_the_poster_within_sampling_error():
    slopes = {
        design: poster_kenya.finite_fits(replicate(partial(poster_kenya.study, design), 60))
        for design in poster_kenya.DESIGNS[:3]
    }
    for design, ours in slopes.items():
        # The log of a ratio of variances from 60 and 100 data sets has a standard error of 0.23.
        assert abs(np.log(ours.var() / poster_kenya.PUBLISHED["var"][design])) < 0.7, design
        assert ours.mean() == pytest.approx(poster_kenya.SLOPE, abs=3 * ours.sem())
    assert slopes["alike"].corr(slopes["individual"]) == pytest.approx(0.85, abs=0.15)


def test_a_command_reports_and_reuses_its_raw_results(tmp_path, capsys, monkeypatch):
    arguments = ["2", "--replicates", "1", "--jobs", "1", "--out", str(tmp_path)]
    porter.main(arguments)
    report = capsys.readouterr().out
    monkeypatch.delattr(porter, "tuned_fit")
    porter.main([*arguments, "--reuse"])
    assert "| g3 |" in report
    assert capsys.readouterr().out == report
    assert (tmp_path / "porter-figure-2.png").exists()
