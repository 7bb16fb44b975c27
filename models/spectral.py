"""Item vectors that know which items go together, from the graph alone."""

import numpy as np
import scipy.sparse

from engine.arrays import Floats

WARM_ROUNDS = 3


def spectrum(pairs: scipy.sparse.csr_array, start: Floats, rounds: int) -> Floats:
    """[items, width]: roughly the leading right singular vectors of [users, items], degree-normalised.

    This is subspace iteration. It does not rotate its `start`, so results from one start are comparable.
    """
    matrix, user_degrees = pairs.copy(), np.diff(pairs.indptr)
    matrix.data /= np.sqrt(np.repeat(user_degrees, user_degrees))
    matrix.data /= np.bincount(pairs.indices, minlength=1)[pairs.indices] ** 0.25
    vectors = start
    for _ in range(rounds):
        vectors = matrix.T @ (matrix @ vectors)
        lengths, axes = np.linalg.eigh((vectors.T @ vectors).astype(np.float64))
        lengths = np.maximum(lengths, 1e-5 * lengths[-1] + 1e-30)
        vectors = vectors @ (axes / np.sqrt(lengths) @ axes.T).astype(np.float32)
    return vectors


def cold_spectrum(pairs: scipy.sparse.csr_array, width: int, seed: int, rounds: int) -> Floats:
    start = np.random.default_rng(seed).standard_normal((pairs.shape[1], width), np.float32)
    return spectrum(pairs, start, rounds)


def directions(vectors: Floats) -> Floats:
    """Rows of length 1. An item with no pairs keeps its zeros."""
    units: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-15)
    return units
