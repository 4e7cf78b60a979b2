"""The reader's names for what is independent: pools, specimens, traps or clinics."""

import re
from collections.abc import Sequence

import numpy as np

from poolboost.data.pooled_tests import PooledTests
from poolboost.text import fold

_PLACES = "trap site clinic village household farm school ward herd flock hospital district zone"


def pool_noun(tests: PooledTests) -> str:
    """What to call the specimens that tests link together."""
    if tests.pool_sizes.max() == 1:
        return "specimen"
    first_tests = np.bincount(tests.test_subgroups[tests.first_stage])
    return "pool" if first_tests.max() == 1 else "pool set"


def cluster_noun(columns: Sequence[str]) -> str:
    """``trap`` for clusters in a column such as ``Trap.ID``, and otherwise ``cluster``."""
    last = "".join(columns[-1:])
    found = re.fullmatch(r"([a-z]+?)s?[\W_]*(id|no|number|name|code)?", fold(last))
    return found[1] if found and found[1] in _PLACES.split() else "cluster"
