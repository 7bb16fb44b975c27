"""Item text as vectors (DBMR, Eq. 15), by a pretrained sentence encoder."""

from collections.abc import Sequence

import numpy as np

from engine.arrays import Floats
from engine.items import Item
from models.spectral import directions

# A title and the start of a description say what an item is; the rest only costs time.
MAX_TOKENS = 64
MAX_CHARACTERS = 400
WIDTH = 96


class EncoderUnavailableError(Exception):
    """The encoder could not be found, downloaded or read."""


def item_sentence(item: Item) -> str | None:
    """Eq. 15's flattened key-value pairs. None for an item with no words of its own."""
    if not (item.title or item.description):
        return None
    pairs = {"title": item.title, "brand": item.brand, "categories": ", ".join(item.categories)}
    pairs |= {"description": item.description} | dict(sorted(item.attributes.items()))
    return "; ".join(f"{key}: {value}" for key, value in pairs.items() if value)[:MAX_CHARACTERS]


class TextEncoder:
    """A sentence-transformers model, by its name on Hugging Face or from a folder."""

    def __init__(self, name: str) -> None:
        # Importing takes seconds, and most trainings find every text in the cache.
        from sentence_transformers import SentenceTransformer
        from transformers.utils.logging import disable_progress_bar

        disable_progress_bar()
        try:
            self._model = SentenceTransformer(name)
        except Exception as error:  # Each of the hub, the network and the file formats has errors of its own.
            raise EncoderUnavailableError(str(error).partition("\n")[0]) from error
        self._model.max_seq_length = MAX_TOKENS

    def encode(self, sentences: Sequence[str]) -> Floats:
        vectors: Floats = self._model.encode(list(sentences), batch_size=64, normalize_embeddings=True)
        return vectors


def compress(vectors: Floats) -> Floats:
    """Unit vectors along the main directions in which these items differ."""
    centred = vectors - vectors.mean(axis=0) if len(vectors) > 1 else vectors
    axes = np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, : min(WIDTH, vectors.shape[1] // 2 * 2)]
    compressed = centred @ axes
    return directions(compressed.astype(np.float32))
