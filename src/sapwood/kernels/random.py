"""Random numbers as a function of a key and a position.

Nothing has a state, so a draw never depends on which thread makes it, or on what was drawn before.
A draw is itself a good key for a further stream. The mixing steps are those of SplitMix64.
"""

import numpy as np

from sapwood.kernels.compile import i64, inline, u64


@inline
def draw(key: int, position: int) -> int:
    """Return 63 random bits."""
    z = u64(key) + u64(position + 1) * u64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> u64(27))) * u64(0x94D049BB133111EB)
    return i64((z ^ (z >> u64(31))) >> u64(1))


@inline
def draw_below(key: int, position: int, limit: int) -> int:
    """Return an integer from 0 up to, but without, ``limit``, which is below 2**31."""
    return (draw(key, position) >> 31) * limit >> 32


@inline
def draw_share(key: int, position: int) -> float:
    """Return a number from 0 up to, but without, 1."""
    return (draw(key, position) >> 11) * 2.0**-52


def stream_keys(seed: int, count: int, purpose: int = 0) -> np.ndarray:
    """Return unrelated keys from a seed. Asking for more leaves the first ones unchanged."""
    return (np.random.PCG64([seed, purpose]).random_raw(count) >> u64(1)).astype(np.int64)
