"""A starting point for item embeddings that already knows which items go together."""

import numpy as np
import scipy.linalg
import torch
from torch import Tensor
from torch.nn.functional import normalize

from models.interactions import Interactions

ITERATIONS = 4


def spectral_items(data: Interactions, width: int, seed: int) -> Tensor:
    """[items, width] unit rows: the leading right singular vectors of the degree-normalised graph, roughly.

    A few rounds of subspace iteration leave some of the random start, which keeps rare items apart.
    """
    matrix = data.matrix()
    matrix.data /= np.sqrt(np.repeat(np.diff(matrix.indptr), np.diff(matrix.indptr)))
    matrix.data /= data.item_degrees[matrix.indices] ** 0.25
    transpose = matrix.T.tocsr()
    vectors = np.random.default_rng(seed).standard_normal((max(data.items, width), width), np.float32)
    for _ in range(ITERATIONS):
        vectors[: data.items] = transpose @ (matrix @ vectors[: data.items])
        vectors = scipy.linalg.qr(vectors, mode="economic", check_finite=False)[0]
    return normalize(torch.from_numpy(np.ascontiguousarray(vectors[: data.items])))
