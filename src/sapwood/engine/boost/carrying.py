"""The root's histogram without a pass over the rows, which would be almost half of all the adding up.

Under squared error a tree changes each row's gradient by its leaf's step times its hessian. So the next root is the
sum of the leaves' histograms, each with its step times ``h`` taken from ``g``. That differs from the sum of the new
cells by their rounding alone, and it is made afresh whenever their scale changes.
"""

from sapwood.engine.boost.grid import own_columns_in_kernel
from sapwood.engine.boost.losses import SQUARED
from sapwood.engine.boost.state import Data, Desk, Settings, Team
from sapwood.engine.scan import as_integers, weights_of
from sapwood.kernels.compile import routine
from sapwood.kernels.simd import load, store

_ROWS_A_LEAF = 512  # with fewer, keeping and adding every leaf's histogram costs about as much as the pass


def may_carry(kind: int, n_rows: int, settings: Settings, is_fine: bool) -> bool:
    """Every tree must learn from the same rows and columns."""
    is_whole = settings.subsample == settings.tree_share == 1
    return kind == SQUARED and is_whole and not is_fine and n_rows >= _ROWS_A_LEAF * settings.max_leaves


@routine
def carry_root(thread: int, n_nodes: int, rate: float, data: Data, team: Team, desk: Desk) -> None:
    """Turn the first histogram, which is a leaf's, into the next root's for this thread's columns."""
    root, scales = desk.histograms[0], desk.scales[0]
    for index in range(n_nodes):
        if desk.nodes[index].left < 0:
            desk.by_leaf[desk.nodes[index].slot] = rate * desk.values[index, 0] * scales[0] / scales[1]
    for d in range(*own_columns_in_kernel(thread, data.columns.size, team)):
        size = desk.offsets[d + 1] - desk.offsets[d] >> 1
        for slot in range(n_nodes // 2 + 1):
            leaf, step = desk.histograms[slot], desk.by_leaf[slot]
            for at in range(desk.offsets[d], desk.offsets[d] + size, 8):
                h = load(leaf, at + size, 8)
                g = load(leaf, at, 8) - as_integers(weights_of(h, data.count_bits) * step)
                if slot:
                    g, h = g + load(root, at, 8), h + load(root, at + size, 8)
                store(root, at, g)
                store(root, at + size, h)
    desk.carried[0], desk.carried[1] = scales[0], scales[1]
