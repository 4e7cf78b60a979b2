"""Nothing is lost on writing, and the user's text stays text."""

import errno
import io
import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from poolboost.cli import output
from poolboost.errors import InputError
from poolboost.files import write_atomically
from poolboost.report.spreadsheets import csv_text
from poolboost.workflows.job_output import ShownTable

OLD = {"model.json": "old model", "predictions.csv": "old predictions", "report.html": "old report"}


@pytest.fixture
def folder(tmp_path):
    for name, text in OLD.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def contents(folder):
    return {path.name: path.read_text("utf-8") for path in folder.iterdir()}


def write_new(folder):
    new = {folder / name: "né" for name in ["model.json", "extra.txt", "predictions.csv"]}
    write_atomically(new, remove=[folder / "report.html"])


def fail_at(monkeypatch, name, call, error):
    real, calls = getattr(os, name), iter(range(1, 100))

    def failing(*arguments):
        if next(calls) == call:
            raise error
        return real(*arguments)

    monkeypatch.setattr(os, name, failing)


def test_files_are_replaced_together_and_keep_their_permissions(folder):
    (folder / "model.json").chmod(0o600)
    mode = (folder / "model.json").stat().st_mode
    write_new(folder)
    assert contents(folder) == dict.fromkeys(["model.json", "extra.txt", "predictions.csv"], "né")
    assert (folder / "model.json").stat().st_mode == mode


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
@pytest.mark.parametrize("call", [1, 2, 3])
@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_a_full_disk_or_ctrl_c_changes_nothing(folder, monkeypatch, step, call, error):
    fail_at(monkeypatch, step, call, error)
    with pytest.raises(type(error)):
        write_new(folder)
    assert contents(folder) == OLD


def test_a_failure_leaves_no_new_folder(tmp_path, monkeypatch):
    fail_at(monkeypatch, "fsync", 2, OSError(errno.ENOSPC, "No space left"))
    with pytest.raises(OSError, match=r"extra\.txt: No space left"):
        write_new(tmp_path / "a" / "b")
    assert not list(tmp_path.iterdir())


def test_a_kill_while_writing_leaves_earlier_results_whole(folder):
    script = (
        "import os; from poolboost.files import write_atomically;"
        "os.fsync = lambda _: os._exit(9); write_atomically({'model.json': 'new'})"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=folder).returncode == 9
    assert OLD.items() <= contents(folder).items()


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")
@pytest.mark.parametrize(
    ("mishap", "said"),
    [
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))", "results are unchanged"),
        ("os.fsync = lambda _: signal.raise_signal(signal.SIGINT)", "KeyboardInterrupt"),
    ],
)
def test_a_real_refusal_to_write_and_a_real_interrupt(folder, mishap, said):
    script = (
        "import os, resource, signal; from poolboost.files import write_atomically;"
        f"signal.signal(signal.SIGINT, signal.default_int_handler); {mishap};"
        "write_atomically({'model.json': 'new', 'predictions.csv': 'x' * 5000})"
    )
    ended = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True)
    assert said in ended.stderr.decode()
    assert contents(folder) == OLD


def test_an_input_is_never_overwritten_or_removed(folder):
    source = folder / "predictions.csv"
    (folder / "link.csv").symlink_to(source)
    for target in [source, folder / "link.csv", folder / "absent" / ".." / "predictions.csv"]:
        with pytest.raises(InputError, match="is an input"):
            write_atomically({target: "new"}, inputs=[source])
    with pytest.raises(InputError, match="is an input"):
        write_atomically({}, inputs=[source], remove=[source])
    assert source.read_text() == OLD["predictions.csv"]


def test_text_is_not_written_under_a_workbooks_name(folder):
    with pytest.raises(InputError, match="not a workbook"):
        write_atomically({folder / "results.XLSX": "a,b"})
    assert contents(folder) == OLD


def test_csv_cells_are_not_formulas():
    runs = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =x", "\tx"]
    plain = ["-87.8", "-1e-05", "+", "-", "007", "a=b"]
    frame = pd.DataFrame({"=name": [*runs, *plain, "a\r=b"], "value": -1.5})
    for dtype in [object, "category", "string"]:
        back = pd.read_csv(io.StringIO(csv_text(frame.astype({"=name": dtype}))))
        assert back["'=name"].tolist() == [*("'" + cell for cell in runs), *plain, "a\n'=b"]
        assert (back["value"] == -1.5).all()


def test_terminal_text_is_inert(capsys):
    text = "\x1b]0;title\x07[bold]\u202e"
    output.say(text)
    output.show([ShownTable(pd.DataFrame({text: [text]}))])
    output.print_facts([("Note", text)])
    assert capsys.readouterr().out.count(r"\x1b]0;title\x07[bold]\u202e") == 4


def test_json_is_strict(capsys):
    frame = pd.DataFrame({"x": [np.inf, 1.5], "day": pd.to_datetime([None, "2019-05-13"])})
    output.print_json({"rows": frame, "n": np.int64(2)})
    rows = [{"x": None, "day": None}, {"x": 1.5, "day": "2019-05-13"}]
    assert json.loads(capsys.readouterr().out) == {"rows": rows, "n": 2}
