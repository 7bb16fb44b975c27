"""How much memory a process holds."""

import psutil


def own_bytes(pid: int | None = None) -> int:
    """Resident memory without mapped files, such as the bundle and the libraries, which workers share."""
    memory = psutil.Process(pid).memory_info()
    return int(memory.rss - getattr(memory, "shared", 0))
