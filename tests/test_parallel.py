import io
import os
import sys
from concurrent.futures import BrokenExecutor

import joblib
import pytest

import poolboost as pb
from poolboost import feedback, parallel


def draw(item, rng):
    return item, rng.random()


def test_streams_are_distinct_and_do_not_depend_on_workers():
    serial = parallel.run_seeded(draw, range(6), 0, n_jobs=1)
    assert [item for item, _ in serial] == list(range(6))
    assert len({value for _, value in serial}) == 6
    assert parallel.run_seeded(draw, range(6), 0, n_jobs=3) == serial
    assert parallel.run_seeded(draw, range(6), 1, n_jobs=1) != serial


def test_inner_loops_are_serial():
    assert parallel.run(lambda _: parallel.worker_count(4), range(3), n_jobs=2) == [1, 1, 1]
    assert parallel.worker_count(4) == 4


def test_one_core_is_the_default_inside_another_joblib_loop():
    counts = joblib.Parallel(2, prefer="threads")(
        joblib.delayed(parallel.worker_count)(n) for n in (None, 3)
    )
    assert counts == [1, 3]


def test_a_dying_worker_loses_only_its_own_item():
    def fragile(item):
        return os._exit(1) if item == 2 else item

    with joblib.parallel_config(backend="multiprocessing"):
        found = parallel.run(fragile, range(5), n_jobs=2, on_lost=lambda item: f"lost {item}")
    assert found == [0, 1, "lost 2", 3, 4]


def test_a_task_that_workers_cannot_load_is_an_error_and_no_lost_item():
    class Unloadable:
        def __reduce__(self):
            return int, ("not a number",)

    with pytest.raises(BrokenExecutor, match="un-serialize"):
        parallel.run(id, [Unloadable()] * 2, n_jobs=2, prefer="processes", on_lost=id)


def test_notes_from_workers_reach_the_listener_in_order():
    with feedback.collecting() as notes:
        parallel.run(feedback.warn, "abc", n_jobs=2)
    assert list(map(str, notes)) == ["a", "b", "c"]
    with pytest.warns(pb.DataWarning, match="a"):
        parallel.run(feedback.warn, "aa", n_jobs=2)


def test_progress_goes_to_a_callback_which_may_cancel():
    seen = []

    def follow(*step):
        seen.append(step)
        if step[1] == 2:
            raise KeyboardInterrupt

    with feedback.listening(on_progress=follow), pytest.raises(KeyboardInterrupt):
        parallel.run(abs, range(9), n_jobs=1, label="Counting")
    assert seen == [("Counting", done, 9) for done in range(3)]


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(("stream", "shown"), [(Terminal(), True), (io.StringIO(), False)])
def test_long_work_shows_a_bar_on_terminals_only(monkeypatch, stream, shown):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(feedback, "SECONDS_BEFORE_PROGRESS", -1)
    parallel.run(abs, range(3), n_jobs=1, label="Counting [bold]")
    assert ("Counting [bold]" in stream.getvalue()) == shown
