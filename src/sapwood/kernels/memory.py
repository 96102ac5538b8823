"""Arrays for kernels, and refusing a job that plainly cannot fit in memory."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from sapwood.errors import InputError


def aligned(shape: int | tuple[int, ...], dtype: Any) -> np.ndarray:
    """Return zeros on cache lines of their own, so that no vector straddles two and no thread shares one by chance."""
    size = math.prod(shape if isinstance(shape, tuple) else (shape,)) * np.dtype(dtype).itemsize
    room = np.zeros(size + 128, np.uint8)
    return np.ndarray(shape, dtype, room, -room.ctypes.data % 64)


def constant(value: np.generic, size: int) -> np.ndarray:
    """Return a read-only vector of one value, which takes no memory."""
    return np.ndarray(size, value.dtype, value.tobytes(), strides=(0,))


@cache
def memory_limit() -> float:
    """Return the bytes of the machine's memory or, if less, of its container's."""
    limits = [math.inf]
    with suppress(AttributeError, ValueError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits)


def require_memory(n_bytes: float, what: str) -> None:
    if n_bytes > memory_limit():
        needed, limit = n_bytes / 2**30, memory_limit() / 2**30
        raise InputError(f"{what} would need about {needed:,.0f} GiB, and the memory limit is {limit:,.0f} GiB.")
