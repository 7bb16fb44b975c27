"""The catalogue's text as vectors. Only texts that were never encoded go through the encoder."""

import numpy as np
from xxhash import xxh3_128_hexdigest

from engine.arrays import Floats
from models.fitting import Watcher
from models.text import MAX_TOKENS, TextEncoder, compress, item_sentence
from store.database import Database
from store.encodings import keep_only_encodings, read_encodings, save_encodings
from training.log import Snapshot

NO_ENCODER = "none"
SAVED_EVERY = 512


def encode_catalogue(
    database: Database, snapshot: Snapshot, encoder_name: str, watcher: Watcher
) -> Floats | None:
    """[slots, width], zero where a product has no text; None if none has."""
    if encoder_name == NO_ENCODER:
        return None
    sentences: dict[str, str] = {}
    # A group reads as its own listing if it has one, or else as its first variant.
    for item in sorted(snapshot.catalogue, key=lambda item: (item.group_id is not None, item.item_id)):
        if sentence := item_sentence(item):
            sentences.setdefault(item.group_id or item.item_id, sentence)
    if not sentences:
        return None
    digest_of = {
        sentence: xxh3_128_hexdigest(f"{encoder_name}\n{MAX_TOKENS}\n{sentence}".encode())
        for sentence in sentences.values()
    }
    vectors = read_encodings(database, digest_of.values())
    # Batches of like length waste no time on padding.
    missing = sorted((sentence for sentence, digest in digest_of.items() if digest not in vectors), key=len)
    if missing:
        encoder = TextEncoder(encoder_name)
        for start in range(0, len(missing), SAVED_EVERY):
            batch = missing[start : start + SAVED_EVERY]
            encoded = zip(batch, encoder.encode(batch).astype("<f2"), strict=True)
            new = {digest_of[sentence]: vector.tobytes() for sentence, vector in encoded}
            save_encodings(database, new)
            vectors |= new
            watcher("Item text", start + len(batch), len(missing))
        keep_only_encodings(database, vectors)
    slots = [slot for slot, item_id in enumerate(snapshot.item_ids) if item_id in sentences]
    packed = b"".join(vectors[digest_of[sentences[snapshot.item_ids[slot]]]] for slot in slots)
    compressed = compress(np.frombuffer(packed, "<f2").reshape(len(slots), -1).astype(np.float32))
    table = np.zeros((len(snapshot.item_ids), compressed.shape[1]), np.float32)
    table[slots] = compressed
    return table
