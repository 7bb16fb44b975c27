"""What makes two events the same event."""

from hashlib import md5


def identity(
    user_id: str, item_id: str, event: str, event_id: str | None, at: int | None, repeat: int = 0
) -> int | None:
    """A 60-bit fingerprint of the submitted values, or None for an event that always counts.

    It only has to be unique among one user's events. `repeat` tells apart equal rows of one file.
    """
    if event_id is not None:
        text = f"{user_id}\x1f{item_id}\x1f{event}\x1fid\x1f{event_id}\x1f0"
    elif at is not None:
        text = f"{user_id}\x1f{item_id}\x1f{event}\x1fat\x1f{at}\x1f{repeat}"
    else:
        return None
    return int(md5(text.encode(), usedforsecurity=False).hexdigest()[:15], 16)
