import io
import sys

import pytest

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
