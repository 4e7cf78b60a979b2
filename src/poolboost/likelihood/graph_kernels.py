"""The loops that find subgroups and repeated pools."""

from poolboost.arrays import Ints
from poolboost.likelihood.compiling import kernel

# Any large odd number scatters small integers over the 64-bit range.
SCRAMBLE = 0x2545F4914F6CDD1D


@kernel
def label_components(starts: Ints, rows: Ints, link: Ints) -> int:
    # Union-find in which every link points to an earlier row, so one pass numbers the roots.
    for test in range(len(starts) - 1):
        root = -1
        for member in range(starts[test], starts[test + 1]):
            row = rows[member]
            if link[row] < 0:
                link[row] = row
            while link[row] != row:
                link[row] = link[link[row]]
                row = link[row]
            if root < 0:
                root = row
            elif row < root:
                link[root] = row
                root = row
            else:
                link[row] = root
    count = 0
    for row in range(len(link)):
        if link[row] == row:
            link[row] = count
            count += 1
        elif link[row] >= 0:
            link[row] = link[link[row]]
    return count


@kernel
def merge_repeats(
    starts: Ints,
    rows: Ints,
    test_node: Ints,
    first_test: Ints,
    signature: Ints,
    earlier: Ints,
    latest: Ints,
) -> int:
    # Pools are chained by their lowest row and told apart by a 64-bit sum over their members.
    n_pools = 0
    for test in range(len(test_node)):
        lowest = rows[starts[test]]
        if starts[test + 1] - starts[test] == 1:
            test_node[test] = lowest
            continue
        total = 0
        for member in range(starts[test], starts[test + 1]):
            if rows[member] < lowest:
                lowest = rows[member]
            mixed = (rows[member] + 1) * SCRAMBLE
            mixed = (mixed ^ ((mixed >> 32) & 0xFFFFFFFF)) * SCRAMBLE
            total += (mixed ^ ((mixed >> 32) & 0xFFFFFFFF)) * SCRAMBLE
        pool = latest[lowest]
        while pool >= 0 and signature[pool] != total:
            pool = earlier[pool]
        if pool < 0:
            pool = n_pools
            n_pools += 1
            first_test[pool] = test
            signature[pool] = total
            earlier[pool] = latest[lowest]
            latest[lowest] = pool
        test_node[test] = len(latest) + pool
    return n_pools
