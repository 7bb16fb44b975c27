"""A page's cursor holds the products served so far. So no event between pages can bring one back."""

import binascii
from base64 import urlsafe_b64decode, urlsafe_b64encode

import numpy as np

from engine.arrays import Array, Mask
from engine.rules import MAX_PAGED_ITEMS, CursorError

# Five bytes of each key keep the longest cursor within the 8 KB that proxies allow a URL.
KEY_BYTES = 5


class Served:
    """The products on earlier pages."""

    def __init__(self, cursor: str | None) -> None:
        self._packed = b""
        if cursor:
            try:
                self._packed = urlsafe_b64decode(cursor + "==")
            except (binascii.Error, ValueError):
                raise CursorError("not a cursor that a shelf returned") from None
            if len(self._packed) % KEY_BYTES or _encode(self._packed) != cursor or not self.has_room:
                raise CursorError("not a cursor that a shelf returned")

    def __len__(self) -> int:
        return len(self._packed) // KEY_BYTES

    @property
    def has_room(self) -> bool:
        return len(self) < MAX_PAGED_ITEMS

    def holds(self, keys: Array) -> Mask:
        padded = np.zeros((len(self), 8), np.uint8)
        padded[:, :KEY_BYTES] = np.frombuffer(self._packed, np.uint8).reshape(-1, KEY_BYTES)
        return np.isin(keys & (1 << 8 * KEY_BYTES) - 1, padded.view("<i8"))

    def after(self, keys: Array) -> str | None:
        """The cursor once these have been served too, or None at the limit of paging."""
        self._packed += keys.astype("<i8", copy=False).view(np.uint8).reshape(-1, 8)[:, :KEY_BYTES].tobytes()
        return _encode(self._packed) if self.has_room else None


def _encode(packed: bytes) -> str:
    return urlsafe_b64encode(packed).rstrip(b"=").decode()
