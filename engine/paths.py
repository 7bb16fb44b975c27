"""The directed behavior path graph of a user or an item (DBMR, Eq. 6-9)."""

from functools import cache

import numpy as np

from engine.arrays import Array, Floats, kernel


def path_weights(set_counts: Array) -> Floats:
    """Transition strengths, from how many of a node's pairs have each set of behaviors.

    `set_counts` is [nodes, 2**K], where bit k of a column's number stands for behavior k.
    Returns [nodes, K, K]. Entry [k, j] is the share of behavior k's pairs whose nearest earlier
    behavior is j - 1; j = 0 stands for none. A node without behavior k puts all its weight on j = k.
    """
    behaviors = set_counts.shape[1].bit_length() - 1
    transitions = set_counts.astype(np.float32) @ _transitions(behaviors)
    return _normalised(transitions.reshape(-1, behaviors, behaviors))


@cache
def _transitions(behaviors: int) -> Floats:
    """Eq. 6-7: the transitions that one pair with each set of behaviors makes."""
    table = np.zeros((1 << behaviors, behaviors, behaviors), np.float32)
    for bits in range(1 << behaviors):
        for behavior in range(behaviors):
            nearest_earlier = (bits & (1 << behavior) - 1).bit_length()
            table[bits, behavior, nearest_earlier] = bits >> behavior & 1
    return table.reshape(len(table), -1)


@kernel
def _normalised(transitions: Floats) -> Floats:
    """Eq. 8-9."""
    for node in range(len(transitions)):
        for behavior in range(transitions.shape[1]):
            total = transitions[node, behavior].sum()
            if total == 0:
                transitions[node, behavior, behavior] = total = 1
            for source in range(behavior + 1):
                transitions[node, behavior, source] /= total
    return transitions
