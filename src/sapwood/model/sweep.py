"""Sending rows down a small tree by visiting every split, with 256 rows in a vector.

The rows' values are bytes, in *planes*: 0 is missing. Every row starts in leaf 0. A *step* moves the rows of leaf
``source`` whose byte lies in a range to leaf ``target``. So a left child keeps its parent's number, a cut is one
step, and a set of levels is a step for each run of them. Ranges wrap round from 255 to the missing.
"""

import numpy as np

from sapwood.kernels.compile import inline, routine
from sapwood.kernels.simd import load, resize, splat, store, where

STEP = np.dtype(
    [("plane", np.uint32), ("source", np.uint16), ("target", np.uint16), ("low", np.uint8), ("span", np.uint8)],
    align=True,
)


@inline
def sweep(steps: np.ndarray, planes: np.ndarray, row: int, leaves: np.ndarray, at: int) -> None:
    """Write the leaves of 256 rows, from ``row`` of the planes on, to ``leaves[at:]``."""
    leaf = splat(leaves.dtype.type(0), 256)
    for i in range(steps.size):
        step = steps[i]
        inside = (
            resize(load(planes, step.plane * planes.shape[1] + row, 256) - step.low, leaves.dtype.type) <= step.span
        )
        leaf = where((leaf == step.source) & inside, step.target, leaf)
    store(leaves, at, leaf)


@inline
def write_step(steps: np.ndarray, at: int, plane: int, source: int, target: int, low: int, high: int) -> int:
    """Write the step for the bytes ``low`` to ``high``, where 256 stands for the missing, and return the next place."""
    step = steps[at]
    step.plane, step.source, step.target, step.low, step.span = plane, source, target, low & 255, high - low
    return at + 1


@routine
def write_set_steps(steps: np.ndarray, at: int, plane: int, source: int, target: int, goes: np.ndarray) -> int:
    """Write the steps for the bytes that ``goes`` marks. Those past its end go as the missing do."""
    low = -1
    for byte in range(1, goes.size + 1):
        marked = goes[byte if byte < goes.size else 0]
        if marked and low < 0:
            low = byte
        elif low >= 0 and not marked:
            at, low = write_step(steps, at, plane, source, target, low, byte - 1), -1
    return at if low < 0 else write_step(steps, at, plane, source, target, low, 256)
