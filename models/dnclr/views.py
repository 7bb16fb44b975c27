"""What the graph says of each item: as a whole, and as it looks without each fold of users.

A user's later items are part of the graph. Trained on that, the network learns to trust it far too much.
So a fold's users are always predicted from the graph of the others, as a future event will be.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from engine.arrays import Array, Floats
from engine.trained import SPARE_ROWS
from models.dnclr.sampling import FOLDS, Sampler
from models.interactions import Interactions
from models.spectral import WARM_ROUNDS, directions, spectrum


class View(NamedTuple):
    """By item row: anchors [n, d], neighbours' id rows [n, K, S] and log popularity [n]."""

    anchors: Tensor
    neighbours: Tensor
    popularity: Tensor


def views(
    data: Interactions, sampler: Sampler, basis: Floats, device: torch.device
) -> tuple[View, dict[int, View]]:
    """The whole graph's view, and one for each fold that has users. `basis` is the whole graph's spectrum."""

    def view(*tables: Array) -> View:
        padded = (
            np.concatenate((table, np.zeros((SPARE_ROWS, *table.shape[1:]), table.dtype))) for table in tables
        )
        return View(*(torch.from_numpy(table).to(device) for table in padded))

    neighbours = sampler.item_neighbours()
    fold_of = np.zeros(data.id_rows.max() + 1, np.int8)
    fold_of[data.id_rows] = np.arange(data.users) % FOLDS
    by_fold = {
        fold: view(
            directions(spectrum(data.matrix(data.pair_users % FOLDS != fold), basis, WARM_ROUNDS)),
            neighbours * (fold_of[neighbours] != fold),
            sampler.popularity(without=fold),
        )
        for fold in range(FOLDS)
        if sampler.item_chances[fold].any()
    }
    return view(directions(basis), neighbours, sampler.popularity(without=None)), by_fold
