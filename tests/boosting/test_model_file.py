"""Saving, loading, and files that are not as they were saved."""

import copy
import hashlib
import json
import pickle
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from boosting.cases import LEARNERS, fitted_on_visits, pooled, visits
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import poolboost as pb
from poolboost.models.saving import model_file

pytestmark = pytest.mark.filterwarnings("ignore::poolboost.errors.PoolboostWarning")
SAVED = Path(__file__).parent / "saved"
MODELS = sorted(path.stem for path in SAVED.glob("*.json"))


@pytest.fixture(scope="module")
def rows():
    """Those of rows.csv, with the further columns that later models read."""
    path = SAVED / "format_2_rows.csv"
    return pd.read_csv(path, parse_dates=["day"], dtype={"contact": "boolean"})


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "model.json"

    def from_content(content):
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return pb.load(path)

    return from_content


def saved(name):
    return (SAVED / f"{name}.json").read_bytes()


def assert_predicts_as_stored(model, name, rows):
    assert_allclose(model.predict(rows), np.loadtxt(SAVED / f"{name}.txt"), rtol=1e-10)


@pytest.mark.parametrize("name", MODELS)
def test_models_saved_earlier_predict_the_same(name, rows):
    assert_predicts_as_stored(pb.load(SAVED / f"{name}.json"), name, rows)


def test_saved_models_are_never_replaced(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["add_missing.py", "--replace"])
    monkeypatch.setattr(model_file, "save", lambda *_: pytest.fail("a model was written"))
    runpy.run_path(str(SAVED / "add_missing.py"), run_name="__main__")
    assert not capsys.readouterr().out


def test_the_saved_models_cover_every_kind_and_term():
    files = {name: json.loads(saved(name)) for name in MODELS}
    assert {each["kind"] for each in files.values()} == {"boost", "gam", "glm"}
    boosted = [each["model"] for each in files.values() if each["kind"] == "boost"]
    learners = {model["learner"]["type"] for model in boosted}
    assert learners == {"tree", "spline", "kernel", "linear", "blend"}
    terms = files["default_with_trees"]["model"]["ensemble"]["terms"]
    assert {term["type"] for term in terms} == {"curve", "levels", "surface", "forest"}
    assert any(term.get("left_levels") for term in terms)
    assert {each["version"] for each in files.values()} == {1, model_file.VERSION}
    newer = b"".join(saved(name) for name in MODELS if name.startswith("format_2"))
    assert all(b'"type":"%s"' % kind in newer for kind in (b"product", b"index", b"fading"))


@pytest.mark.parametrize("learner", [*LEARNERS.values(), None])
def test_a_loaded_model_is_the_saved_one(learner, tmp_path):
    X, model = fitted_on_visits(learner, monotone={"age": -1})
    model.save(tmp_path / "model.json")
    loaded = pb.load(tmp_path / "model.json")
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert loaded.summary() == model.summary()
    assert model_file.model_text(loaded) == (tmp_path / "model.json").read_text()


@pytest.mark.parametrize("name", MODELS)
def test_outputs_name_a_model_by_its_checksum(name):
    identity = model_file.model_id(pb.load(SAVED / f"{name}.json"))
    assert identity == "m" + json.loads(saved(name))["checksum"][:11]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_editor_may_change_layout_and_encoding(encoding, load, rows):
    text = json.dumps(json.loads(saved("tree")), indent=2).replace("\n", "\r\n")
    assert_predicts_as_stored(load(text.encode(encoding)), "tree", rows)


@given(st.sampled_from(MODELS), st.floats(0, 1))
def test_a_file_cut_anywhere_says_so(load, name, share):
    data = saved(name).rstrip()
    with pytest.raises(pb.ModelFileError, match="cut short"):
        load(data[: int(share * (len(data) - 1))])


@given(st.sampled_from(MODELS), st.integers(0, 2**32))
def test_a_changed_byte_is_refused_or_harmless(load, rows, name, seed):
    data, rng = bytearray(saved(name)), np.random.default_rng(seed)
    data[rng.integers(len(data))] = rng.choice([*b'0123456789-.,e"[]{} ', 0, 255])
    try:
        model = load(bytes(data))
    except pb.ModelFileError:
        return
    assert_predicts_as_stored(model, name, rows)


def test_an_edit_is_refused(load):
    content = json.loads(saved("linear"))
    content["model"]["ensemble"]["intercept"] += 1e-9
    with pytest.raises(pb.ModelFileError, match="was edited or damaged"):
        load(content)


def resealed(content):
    text = json.dumps([content["kind"], content["model"]], separators=(",", ":"))
    return content | {"checksum": hashlib.sha256(text.encode()).hexdigest()}


WRONG = [None, True, -1, 0, 1, 3, 10**6, 10**400, 0.5, -1e300, 1e300, "", "date", [], [0], {}, [{}]]


def damage(content, rng):
    """Replace, remove or repeat one value, at any depth."""
    while True:
        key = (list(content) if isinstance(content, dict) else range(len(content)))[
            rng.integers(len(content))
        ]
        if not (isinstance(content[key], dict | list) and content[key] and rng.random() < 0.9):
            break
        content = content[key]
    if rng.random() < 0.8:
        content[key] = copy.deepcopy(WRONG[rng.integers(len(WRONG))])
    elif isinstance(content, list) and rng.random() < 0.5:
        content.append(content[key])
    else:
        del content[key]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # Numbers of 1e300 overflow.
@settings(max_examples=200)
@given(
    st.sampled_from(["tree", "default_with_trees", "glm", "format_2_gam", "format_2_default"]),
    st.integers(0, 2**32),
)
def test_a_wrong_field_under_a_right_checksum_never_crashes(load, rows, name, seed):
    content, rng = json.loads(saved(name)), np.random.default_rng(seed)
    model = content["model"]
    damage(model.get("ensemble", model) if rng.random() < 0.4 else model, rng)
    try:
        model = load(resealed(content))
        risk = model.predict(rows)
    except pb.InputError as error:
        assert "checksum" not in str(error)  # noqa: PT017
        return
    assert not ((risk < 0) | (risk > 1)).any()
    assert name == "glm" or np.isfinite(risk).all()
    assert model.summary()
    assert model_file.model_id(model)


def test_a_tree_that_loops_is_refused(load):
    content = json.loads(saved("tree"))
    content["model"]["ensemble"]["terms"][0]["left"][1] = 0
    with pytest.raises(pb.ModelFileError, match="'left' does not fit"):
        load(resealed(content))


@pytest.mark.parametrize("name", ["default_with_trees", "format_2_default", "format_2_glm"])
def test_a_part_that_lacks_a_field_is_refused(load, name):
    content = json.loads(saved(name))
    model = content["model"]
    if "inputs" in model:
        parts = [*model["inputs"]["factors"], model["inputs"]["factors"][0]["curve"]]
    else:
        terms = {term["type"]: term for term in model["ensemble"]["terms"]}
        parts = [model["ensemble"], model["encoder"]["covariates"][0], *terms.values()]
    for part in parts:
        for field in list(part):
            value = part.pop(field)
            with pytest.raises(pb.ModelFileError, match=field):
                load(resealed(content))
            part[field] = value


def test_trees_that_follow_the_effects_are_described_but_not_refitted():
    model = pb.load(SAVED / "default_with_trees.json")
    weights = json.loads(saved("default_with_trees"))["model"]["learner"]
    assert f"{weights['effects_then_trees']:.0%} on those effects followed by" in model.summary()
    X, parts = visits(500)
    refit = model.frozen().fit(X, pooled(parts.sum(axis=1) - 2))
    assert refit.learner_.effects == weights["effects"] + weights["effects_then_trees"]
    assert "followed by" not in refit.summary()


def test_newer_files_ask_for_an_upgrade(load):
    content = json.loads(saved("linear"))
    with pytest.raises(pb.ModelFileError, match=r"newer release.*Upgrade"):
        load(content | {"version": model_file.VERSION + 1, "model": "anything"})
    content["model"]["ensemble"]["terms"][0]["type"] = "wavelet"
    with pytest.raises(pb.ModelFileError, match=r"'wavelet'.*Upgrade"):
        load(resealed(content))


@pytest.mark.parametrize(
    "data",
    [b"age,site\n20,north\n", b"[1]", b'{"learner": {}}', b"[" * 10**5, b"\x89PNG\xff"],
    ids=["csv", "list", "other json", "deep", "image"],
)
def test_foreign_files_are_named_as_such(load, data):
    with pytest.raises(pb.ModelFileError, match="not a poolboost model file"):
        load(data)


def test_a_pickle_is_never_unpickled(load, monkeypatch):
    data = pickle.dumps(pb.load(SAVED / "linear.json"))
    monkeypatch.setattr(pb.PoolBoost, "__setstate__", lambda *_: pytest.fail("unpickled"))
    with pytest.raises(pb.ModelFileError, match="not a poolboost model file"):
        load(data)


def test_missing_and_oversized_files(load, tmp_path, monkeypatch):
    with pytest.raises(pb.ModelFileError, match="Cannot read"):
        pb.load(tmp_path / "absent.json")
    model = load(saved("spline"))
    monkeypatch.setattr(model_file, "MAX_MODEL_BYTES", 1000)
    with pytest.raises(pb.ModelFileError, match="not a poolboost model"):
        load(saved("spline"))
    with pytest.raises(pb.ModelFileError, match="more than 1,000 bytes"):
        model.save(tmp_path / "large.json")
