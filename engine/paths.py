"""The directed behavior path graph of a user or an item (DBMR, Eq. 6-9)."""

import numpy as np

from engine.arrays import Array, Floats, kernel


@kernel
def path_weights(set_counts: Array) -> Floats:
    """Transition strengths, from how many of a node's pairs have each set of behaviors.

    `set_counts` is [nodes, 2**K], where bit k of a column's number stands for behavior k.
    Returns [nodes, K, K]. Entry [k, j] is the share of behavior k's pairs whose nearest earlier
    behavior is j - 1; j = 0 stands for none. A node without behavior k puts all its weight on j = k.
    """
    behaviors = round(np.log2(set_counts.shape[1]))
    weights = np.zeros((len(set_counts), behaviors, behaviors), np.float32)
    for node in range(len(set_counts)):
        # Eq. 6-7
        for bits, count in enumerate(set_counts[node]):
            source = 0
            for behavior in range(behaviors if count else 0):
                if bits >> behavior & 1:
                    weights[node, behavior, source] += count
                    source = behavior + 1
        # Eq. 8-9
        for behavior in range(behaviors):
            total = weights[node, behavior].sum()
            if total == 0:
                weights[node, behavior, behavior] = total = 1
            for source in range(behavior + 1):
                weights[node, behavior, source] /= total
    return weights
