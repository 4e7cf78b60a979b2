"""Protocols played out by hand: every status and every result, with its probability.

A procedure is a function of ``test(members, stage)`` that returns who is called positive.
"""

from collections import defaultdict
from itertools import product

import numpy as np


def nested(pools_by_stage, confirm=0):
    """Pools are listed for each stage before the individual one."""

    def procedure(test, people):
        suspects = set(people)
        for stage, pools in enumerate(pools_by_stage, start=1):
            for pool in pools:
                if pool[0] in suspects and not test(pool, stage):
                    suspects -= set(pool)
        stages = range(len(pools_by_stage) + 1, len(pools_by_stage) + 2 + confirm)
        return {i for i in sorted(suspects) if all(test([i], stage) for stage in stages)}

    return procedure


def master(pools):
    return lambda test, people: {i for pool in pools if test(pool, 1) for i in pool}


def grid(rows, columns, with_master=False):
    def procedure(test, people):
        stage = 1 + with_master
        if with_master and not test(people, 1):
            return set()
        in_rows = {i for row in rows if test(row, stage) for i in row}
        in_columns = {i for column in columns if test(column, stage) for i in column}
        suspects = in_rows & in_columns if in_rows and in_columns else in_rows | in_columns
        return {i for i in sorted(suspects) if test([i], stage + 1)}

    return procedure


def histories(procedure, n):
    """Every sequence of (members, stage, result) that can occur, with the people called."""
    pending = [()]
    while pending:
        forced, history = pending.pop(), []

        def test(members, stage, forced=forced, history=history):
            if len(history) < len(forced):
                result = forced[len(history)]
            else:
                result = False
                pending.append((*(step[2] for step in history), True))
            history.append((list(members), stage, result))
            return result

        called = procedure(test, list(range(n)))
        yield history, called


def joint(history, risk, accuracy):
    """All statuses, and each one's probability together with this history."""
    statuses = np.array(list(product([False, True], repeat=len(risk))))
    chance = np.where(statuses, risk, 1 - risk).prod(axis=1)
    for members, stage, result in history:
        se, sp = accuracy(stage, len(members))
        positive = np.where(statuses[:, members].any(axis=1), se, 1 - sp)
        chance = chance * (positive if result else 1 - positive)
    return statuses, chance


def characteristics(procedure, risk, accuracy):
    totals = defaultdict(float)
    for history, called in histories(procedure, len(risk)):
        statuses, chance = joint(history, risk, accuracy)
        positive = chance @ statuses
        is_called = np.isin(range(len(risk)), list(called))
        totals["tests"] += chance.sum() * len(history)
        totals["found"] += positive[is_called].sum()
        totals["cleared"] += (chance.sum() - positive)[~is_called].sum()
        totals["called"] += chance.sum() * len(called)
    return {
        "tests_per_person": totals["tests"] / len(risk),
        "sensitivity": totals["found"] / risk.sum(),
        "specificity": totals["cleared"] / (1 - risk).sum(),
        "ppv": totals["found"] / totals["called"],
        "npv": totals["cleared"] / (len(risk) - totals["called"]),
    }


def fisher_information(procedure, design, risk, accuracy):
    """For a logistic model: the expected outer product of the score."""
    information = np.zeros((design.shape[1],) * 2)
    for history, _ in histories(procedure, len(risk)):
        statuses, chance = joint(history, risk, accuracy)
        if chance.sum() > 0:
            slope = chance @ (statuses - risk) @ design
            information += np.outer(slope, slope) / chance.sum()
    return information
