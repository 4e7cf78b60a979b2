"""A protocol carried out stage by stage: the one statement that simulation and the bench share.

A result is 1 for positive, 0 for negative and one half where it is not known yet. On these three
values "and" is the minimum, "or" the maximum and "not" one minus, so that a protocol's rule
decides whatever the results so far allow.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from poolboost.arrays import Bools, Floats, Ints
from poolboost.study.arrangement import Layer
from poolboost.study.protocols import Protocol

UNKNOWN = 0.5


@dataclass(frozen=True)
class LayerResults:
    """Which of a layer's pools the protocol calls for, and the results: (pathogens, pools)."""

    layer: Layer
    due: Bools
    cleared: Bools
    """The pools whose members had all been found negative before this stage."""
    results: Floats


def follow(
    protocol: Protocol,
    layers: Sequence[Layer],
    block: Ints,
    results_of: Callable[[Layer, Bools], Floats],
) -> tuple[list[LayerResults], Floats]:
    """Each layer's outcome, and whether each specimen is still positive after the last.

    ``results_of`` takes a layer and the pools that are due. A specimen goes on to the next stage
    if the results for any pathogen send it there.
    """
    goes_on = np.ones(len(block))
    outcomes = []
    for _, group in groupby(layers, lambda layer: layer.stage):
        stage = []
        for layer in group:
            due, cleared = layer.holds(goes_on == 1), ~layer.holds(goes_on > 0)
            stage.append(LayerResults(layer, due, cleared, results_of(layer, due)))
        by_layer = [[one.layer.spread(row, 0.0) for row in one.results] for one in stage]
        sent = np.max([protocol.retested(each, block) for each in zip(*by_layer, strict=True)], 0)
        # A later result settles what an earlier, missing one left open.
        settled = np.where(goes_on == UNKNOWN, sent, np.minimum(goes_on, sent))
        goes_on = np.where(stage[0].layer.pool >= 0, settled, goes_on)
        outcomes += stage
    return outcomes, goes_on
