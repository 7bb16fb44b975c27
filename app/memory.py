"""Keeps a long-running worker near the memory that it really uses."""

import asyncio
import ctypes
import platform
import sys

# glibc's names for them, from malloc.h.
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8

RELEASE_SECONDS = 10

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def economize() -> None:
    """Call it before the engine is imported, and before any thread starts."""
    # Numba would load SciPy's BLAS only to see that it is there. No kernel uses it.
    sys.modules.setdefault("scipy.linalg", None)  # type: ignore[arg-type]
    if _glibc:
        # By default each thread has a heap of its own, and every heap stays as large as it has ever been.
        _glibc.mallopt(M_ARENA_MAX, 1)
        _glibc.mallopt(M_MMAP_THRESHOLD, 1 << 20)
        _glibc.mallopt(M_TRIM_THRESHOLD, 4 << 20)


def release_freed() -> None:
    """Give the system the free pages in the middle of the heap."""
    if _glibc:
        _glibc.malloc_trim(0)


async def keep_releasing() -> None:
    """A retired model or a burst of writes leaves such pages behind."""
    while True:
        await asyncio.sleep(RELEASE_SECONDS)
        await asyncio.to_thread(release_freed)
