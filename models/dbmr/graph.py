"""The user-item graph of each behavior, and each node's behavior path graph."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from engine.arrays import Array
from engine.paths import path_weights
from models.interactions import Interactions, set_counts


class _Matrix(NamedTuple):
    columns: Tensor
    offsets: Tensor
    values: Tensor

    @classmethod
    def of(cls, matrix: scipy.sparse.csr_array, device: torch.device) -> "_Matrix":
        parts = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32), matrix.data
        return cls(*(torch.from_numpy(part).to(device) for part in parts))

    def times(self, rows: Tensor) -> Tensor:
        return embedding_bag(
            self.columns,
            rows,
            self.offsets,
            mode="sum",
            per_sample_weights=self.values,
            include_last_offset=True,
        )


class _Product(torch.autograd.Function):
    """A sparse product whose gradient uses a transpose that was made once."""

    @staticmethod
    def forward(context: Any, rows: Tensor, matrix: _Matrix, transpose: _Matrix) -> Tensor:
        context.transpose = transpose
        return matrix.times(rows.detach())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.transpose.times(gradient.contiguous()), None, None


class NeighbourMean:
    """Eq. 2-3, normalised by row: each node takes the mean of its neighbours."""

    def __init__(self, edges: scipy.sparse.csr_array, device: torch.device) -> None:
        means, degrees = edges.copy(), np.diff(edges.indptr)
        means.data = np.repeat(1 / np.maximum(degrees, 1), degrees).astype(np.float32)
        self._matrices = _Matrix.of(means, device), _Matrix.of(means.T.tocsr(), device)

    def __call__(self, rows: Tensor) -> Tensor:
        means: Tensor = _Product.apply(rows, *self._matrices)  # type: ignore[no-untyped-call]
        return means


class Edges:
    """One behavior's edges."""

    def __init__(self, matrix: scipy.sparse.csr_array, device: torch.device) -> None:
        self.matrix = matrix
        self.to_users = NeighbourMean(matrix, device)
        self.to_items = NeighbourMean(matrix.T.tocsr(), device)


class Graph:
    """Some users and all that they touched. Nodes are numbered within it."""

    def __init__(
        self, data: Interactions, users: Array, device: torch.device, every_item: bool = False
    ) -> None:
        self.users, self.device, self.behaviors = users, device, data.behaviors
        local_user = np.full(data.users, -1, np.int32)
        local_user[users] = np.arange(len(users))
        pairs = np.flatnonzero(local_user[data.pair_users] >= 0)
        self._users, self._bits = local_user[data.pair_users[pairs]], data.pair_bits[pairs]
        self.items, self._items = np.arange(data.items), data.pair_items[pairs]
        if not every_item:
            self.items, self._items = np.unique(self._items, return_inverse=True)
        self.id_rows = torch.from_numpy(data.id_rows[users]).to(device)
        self.item_rows = torch.from_numpy(self.items).long().to(device)
        self.user_sets = set_counts(self._users, self._bits, len(users), data.behaviors)
        item_sets = set_counts(self._items, self._bits, len(self.items), data.behaviors)
        self.user_paths = torch.from_numpy(path_weights(self.user_sets)).to(device)
        self.item_paths = torch.from_numpy(path_weights(item_sets)).to(device)
        self.edges = [self._edges(self._bits >> behavior & 1 > 0) for behavior in range(data.behaviors)]

    def withhold_purchases(
        self, share: float, random: np.random.Generator
    ) -> tuple[Edges, scipy.sparse.csr_array]:
        """Split the target's edges into those to propagate over and those to predict."""
        bought = self._bits >> self.behaviors - 1 > 0
        withheld = bought & (random.random(len(bought)) < share)
        return self._edges(bought & ~withheld), self._matrix(withheld)

    def _edges(self, pairs: Array) -> Edges:
        return Edges(self._matrix(pairs), self.device)

    def _matrix(self, pairs: Array) -> scipy.sparse.csr_array:
        users, items = self._users[pairs], self._items[pairs]
        shape = len(self.users), len(self.items)
        return scipy.sparse.csr_array((np.ones(len(users), np.float32), (users, items)), shape=shape)


def behavior_relevance(user_sets: Array, behavior: int) -> Array:
    """Eq. 13: the cosine between each user's items under a behavior and under the target."""
    bits = np.arange(user_sets.shape[1])
    has, buys = bits >> behavior & 1, bits >> (user_sets.shape[1].bit_length() - 2)
    relevance: Array = (
        user_sets @ (has & buys) / np.sqrt(np.maximum((user_sets @ has) * (user_sets @ buys), 1))
    )
    return relevance
