"""From gradients to the integer cells that a tree is grown on."""

import math

import numpy as np

from sapwood.data.codes import BLOCK
from sapwood.engine.boost.gradients import weights_at
from sapwood.engine.boost.histograms import COUNTED, H_BITS, ROUNDED, WHOLE, fields
from sapwood.engine.boost.losses import GIVEN, HUBER, PINBALL, SQUARED
from sapwood.engine.boost.state import HELD_LOSS, HELD_OUT, SUM_G, SUM_H, TRAIN_LOSS, TRAINS, Data, Desk, Settings, Team
from sapwood.engine.scan import SUM_BITS, as_integers, weight_bits
from sapwood.kernels.compile import i64, inline, u64
from sapwood.kernels.machine import claim
from sapwood.kernels.random import draw
from sapwood.kernels.simd import bits, interleave, largest, load, maximum, resize, splat, store, total, view, where

LIGHT = 1 / 64  # of the mean weight
_COUNTED_ROWS = 2000  # with fewer, unpacking costs more than packing saves
_ROUNDED_ROWS = 10_000
_ROUNDED_MEAN = 2.0**14  # at most; about 4,000 such rows fill a packed cell
_PAIRED_BITS = 31
_SAMPLE, _RUN = 4096, 32  # rows


def has_fine_detail(y: np.ndarray) -> bool:
    """Return whether a 128th of the targets differ by so little, beside the others, that rounded cells would blur them.

    A cell's step follows the mean gradient or, where that is more, a 2,048th of the largest.
    """
    if y.size < _ROUNDED_ROWS:
        return False
    sample = np.sort(y[np.random.default_rng(0).integers(y.size, size=_SAMPLE)])
    size = max(np.abs(sample - sample.mean()).mean(), np.ptp(y) * _ROUNDED_MEAN / 2**H_BITS)
    spans = sample[_RUN:] - sample[:-_RUN]
    return bool(((spans > 0) & (spans < size / 256)).any())


def choose_cells(
    kind: int, n_rows: int, n_weighted: int, n_light: int, is_fine: bool, paired: bool
) -> tuple[int, tuple[float, float], float]:
    """Return a table's ``packing``, ``tops`` and ``limit``. ``n_light`` counts the weights below ``LIGHT``.

    Rounding adds at most 1 to a sum for each row, which a spare bit holds, so no sum of cells can overflow.
    """
    tops = 2.0 ** ((_PAIRED_BITS if paired else SUM_BITS) - 1), 2.0 ** (weight_bits(n_rows) - 1)
    if kind in (SQUARED, PINBALL, HUBER) and not n_weighted:
        return COUNTED if n_rows >= _COUNTED_ROWS else WHOLE, tops, math.inf
    may_round = kind == PINBALL or not (is_fine or kind == GIVEN)  # a user's gradients may have any spread
    if paired or not may_round or n_rows < _ROUNDED_ROWS or n_light > n_rows / 50:
        return WHOLE, tops, math.inf
    return ROUNDED, (n_rows * _ROUNDED_MEAN, min(n_rows * _ROUNDED_MEAN, tops[1])), 2.0**H_BITS - 2


@inline
def write_cells(
    data: Data, stripe: int, start: int, scales: np.ndarray, key: int, settings: Settings, team: Team, desk: Desk
) -> None:
    """Turn a block into cells, mark the rows that this tree learns from, and add to its stripe's sums."""
    block, lots = desk.block, desk.lots
    position = data.positions[stripe] + start - data.stripes[stripe]
    for i in range(BLOCK // 4 if settings.subsample < 1 else 0):
        lots[i] = draw(key, position // 4 + i) << 1  # sixteen bits for each row
    sum_g = sum_h = peak_g = peak_h = train_loss = held_loss = splat(0.0, 8)
    root_g = root_h = splat(i64(0), 8)
    (g_shift, h_shift, _), scale_g, scale_h = fields(data.packing), scales[0], scales[1]
    for i in range(0, BLOCK, 8):
        weight, role = weights_at(data, start + i)
        loss, used = load(block, 2 * BLOCK + i, 8) * weight, role == TRAINS
        train_loss += where(used, loss, 0.0)
        held_loss += where(role == HELD_OUT, loss, 0.0)
        used = used & (resize(view(load(lots, i // 4, 2), np.uint16), np.int64) < i64(settings.subsample * 65536))
        team.used[u64(start + i >> 3)] = bits(used)
        g, h = where(used, load(block, i, 8) * weight, 0.0), where(used, load(block, BLOCK + i, 8) * weight, 0.0)
        cell_g, cell_h, size = as_integers(g * scale_g), maximum(as_integers(h * scale_h), 1), maximum(0.0 - g, g)
        sum_g, sum_h, peak_g, peak_h = sum_g + size, sum_h + h, maximum(size, peak_g), maximum(h, peak_h)
        if settings.vector_leaves:
            g = where(used, load(block, 3 * BLOCK + i, 8) * weight, 0.0)
            cell_g = (cell_g << 32) + as_integers(g * scale_g)
            sum_g += maximum(0.0 - g, g)
        counted = where(used, cell_h << data.count_bits | 1, 0)
        root_g, root_h = root_g + cell_g, root_h + counted
        if data.packing == WHOLE:
            claim(team.cells, 2 * (start + BLOCK + i))
            claim(team.cells, 2 * (start + BLOCK + i) + 8)
            store(team.cells, 2 * (start + i), interleave(cell_g, counted))
        else:
            claim(team.cells, start + BLOCK + i)
            store(team.cells, start + i, cell_g << g_shift | cell_h << h_shift | 1)
    sums, peaks, root = team.sums[stripe], team.peaks[stripe], team.roots[stripe]
    sums[SUM_G] += total(sum_g)
    sums[SUM_H] += total(sum_h)
    sums[TRAIN_LOSS] += total(train_loss)
    sums[HELD_LOSS] += total(held_loss)
    peaks[0], peaks[1] = max(peaks[0], largest(peak_g)), max(peaks[1], largest(peak_h))
    root[0] += total(root_g)
    root[1] += total(root_h)


@inline
def rescale(scale: float, fullness: float, is_rounded: bool) -> float:
    """Keep a scale that uses from a quarter to all of the room, of which a scale of 1 uses ``fullness``.

    Otherwise return one that does: a power of two, which rounds least, or for cells that are rounded anyway one in
    proportion to the gradients, so that the target's unit can't change the model.
    """
    if fullness < 1e-290:
        return scale or 1.0
    if 0.25 <= fullness * scale <= 1:
        return scale
    return 0.7 / fullness if is_rounded else math.ldexp(1.0, -math.frexp(fullness * 1.4)[1])
