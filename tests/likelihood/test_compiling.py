"""A kernel runs whatever the state of its cache."""

import numba
import numba.core.caching
import pytest

from poolboost.likelihood.compiling import kernel


def successor(x):
    return x + 1


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def test_no_folder_is_writable(monkeypatch):
    monkeypatch.setattr(numba.core.caching.CacheImpl, "_locator_classes", [])
    assert kernel(successor)(1) == 2


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("kept", [0, 40])
def test_a_damaged_cache_is_rebuilt(cache, suffix, kept):
    kernel(successor)(1)
    (damaged,) = cache.rglob(f"*.{suffix}")
    damaged.write_bytes(damaged.read_bytes()[:kept])
    assert kernel(successor)(1) == 2
    again = kernel(successor)
    assert again(1) == 2
    assert again.stats.cache_hits.total() == 1


def test_the_disk_is_full(cache, monkeypatch):
    def refuse(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(numba.core.caching.IndexDataCacheFile, "_open_for_write", refuse)
    assert kernel(successor)(1) == 2
