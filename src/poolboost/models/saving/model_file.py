"""The model file: JSON in an envelope that names its format, version and checksum."""

import hashlib
import json
import os
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec

from poolboost import __version__
from poolboost.errors import ApproximationWarning, ModelFileError
from poolboost.feedback import warn
from poolboost.files import FilePath, write_atomically
from poolboost.models.saving.records import Record, parse, plain

if TYPE_CHECKING:
    from poolboost.models.base import RiskModel

FORMAT = "poolboost-model"
VERSION = 2
MAX_MODEL_BYTES = 1 << 28
_KINDS = {"boost": "boosting", "gam": "boosting", "glm": "regression"}
"""The module of this folder with each kind's ``to_record`` and ``from_record``."""
_REMEDY = "Restore the file from a copy, or fit the model again."


class _Envelope(Record):
    version: Annotated[int, msgspec.Meta(ge=1)]
    kind: str
    checksum: str
    model: dict[str, Any]


def _module(kind: str) -> Any:
    if kind not in _KINDS:
        raise ModelFileError("this release does not know that kind")
    return import_module(f"{__package__}.{_KINDS[kind]}")


def _content(model: "RiskModel") -> Any:
    model.require_fit()
    return plain(_module(model.file_kind).to_record(model))


def model_text(model: "RiskModel") -> str:
    """The contents of the model's file."""
    content = _content(model)
    head = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"poolboost {__version__}",
        "kind": model.file_kind,
        "checksum": _checksum(model.file_kind, content),
    }
    text = _compact(head).removesuffix("}") + f',\n"model":{_compact(content)}}}\n'
    if len(text) > MAX_MODEL_BYTES:
        raise ModelFileError(
            f"This model would take more than {MAX_MODEL_BYTES:,} bytes, the limit of a model "
            "file. Use fewer rounds or smaller trees, or save it with pickle."
        )
    return text


def model_id(model: "RiskModel") -> str:
    """The start of the file's checksum, by which outputs name the model that made them."""
    # The letter stops a spreadsheet from reading an id such as 12e345678901 as a number.
    return "m" + _checksum(model.file_kind, _content(model))[:11]


def save(model: "RiskModel", path: FilePath) -> None:
    """Write the model's file, all or nothing."""
    write_atomically({Path(path).expanduser(): model_text(model)})


def load(path: FilePath) -> Any:
    """Read a `PoolBoost` or `PoolGLM` from its file. Nothing in the file is ever run.

    Parameters
    ----------
    path : str or path
        A file written by ``model.save``, ``poolboost fit`` or ``poolboost glm``.

    Raises
    ------
    ModelFileError
        If the file is cut short, edited, not a model, or from a newer release.

    Examples
    --------
    >>> import tempfile
    >>> import poolboost as pb
    >>> tests = pb.PooledTests([[0, 1, 2], [3, 4, 5]], [1, 0], sensitivity=1, specificity=1)
    >>> X = [[1], [2], [3], [4], [5], [6]]
    >>> model = pb.PoolBoost(pb.Linear(), max_rounds=0, cv=None).fit(X, tests)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(f"{folder}/model.json")
    ...     pb.load(f"{folder}/model.json").predict([[2]]).round(3)
    array([0.206])
    """
    name = os.fspath(path)
    fields = _read_envelope(name)
    version, kind = fields.get("version"), fields.get("kind")
    if type(version) is int and version > VERSION:
        raise ModelFileError(
            f"{name} comes from a newer release: it has format version {version}, and poolboost "
            f"{__version__} reads up to version {VERSION}. Upgrade poolboost."
        )
    try:
        envelope = parse(fields, _Envelope)
        if envelope.checksum != _checksum(envelope.kind, envelope.model):
            raise ModelFileError("its contents do not match its checksum")
    except (ValueError, RecursionError) as error:
        raise ModelFileError(f"{name} was edited or damaged: {error}. {_REMEDY}") from None
    try:
        model = _module(envelope.kind).from_record(envelope.kind, envelope.model)
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        raise ModelFileError(
            f"{name} is not a {kind!s:.20} model that poolboost {__version__} can use: "
            f"{str(error).rstrip('.')}. Upgrade poolboost if a newer release wrote it, or fit "
            "the model again."
        ) from error
    if not model.exact_:
        method = "Laplace's approximation" if model.fit_.exact else "belief propagation"
        warn(f"{name} was fitted by an approximate likelihood ({method}).", ApproximationWarning)
    return model


def _read_envelope(name: str) -> dict[str, Any]:
    try:
        with Path(name).expanduser().open("rb") as file:
            data = file.read(MAX_MODEL_BYTES + 1)
    except OSError as error:
        raise ModelFileError(
            f"Cannot read {name}: {error.strerror}. Give the path of a model.json."
        ) from error
    foreign = ModelFileError(
        f"{name} is not a poolboost model file. Give the model.json that fit or glm wrote."
    )
    if len(data) > MAX_MODEL_BYTES:
        raise foreign
    try:
        content = json.loads(data)
    except (ValueError, RecursionError):
        opening = _compact({"format": FORMAT}).encode()[:-1]
        if FORMAT.encode() in data[:200] or opening.startswith(data):
            raise ModelFileError(f"{name} is cut short or damaged. {_REMEDY}") from None
        raise foreign from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise foreign
    return content


def _compact(content: Any) -> str:
    return json.dumps(content, separators=(",", ":"), allow_nan=False)


def _checksum(kind: str, content: dict[str, Any]) -> str:
    """Of the parsed values, so that other line ends or indentation do not count as edits."""
    return hashlib.sha256(_compact([kind, content]).encode()).hexdigest()
