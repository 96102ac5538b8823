"""One team across several processes, each of which holds some of the table's stripes.

Every process runs the same kernel on its own rows. Wherever a team pools something, the kernel calls back, and the
``Relay`` replaces this process's share by the total of all. So all take the same decisions and grow the same trees.
"""

import ctypes
from collections.abc import Callable

import numpy as np

from sapwood.data.codes import BLOCK, padded
from sapwood.engine.boost.state import Team
from sapwood.kernels.compile import inline
from sapwood.kernels.machine import call_back
from sapwood.kernels.threads import abandon, meet

SUMS, HISTOGRAM, TALLIES, BUCKETS = range(4)
_SHORTEST, _LONGEST, _ENOUGH = 512, 65_536, 256  # rows of a stripe, and stripes of a table


def stripe_bounds(n_rows: int) -> np.ndarray:
    """Return the first row of each stripe, and the end of the last, which is padded to a whole block."""
    count = max(min(max(1, n_rows // _SHORTEST), _ENOUGH), -(-n_rows // _LONGEST))
    return np.arange(count + 1) * (padded(n_rows) // BLOCK) // count * BLOCK


class Relay:
    """A process's part in a table of ``n_rows``. As it stands, that is the whole table and nothing travels.

    A subclass supplies ``gather``, and ``stripes``: the numbers of those that it holds, rising and at least one.
    Its arrays by row have those stripes' rows, end to end. Every process must make the same calls of ``advance``.
    """

    def __init__(self, n_rows: int, stripes: np.ndarray | None = None) -> None:
        bounds = stripe_bounds(n_rows)
        self.n_rows, self.is_alone = n_rows, stripes is None
        self.stripes = np.arange(bounds.size - 1) if stripes is None else stripes
        self.positions = bounds[self.stripes]
        self.bounds = np.concatenate([[0], np.cumsum(np.diff(bounds)[self.stripes])])
        self.failure: BaseException | None = None
        self._order: np.ndarray | None = None

    def gather(self, mine: np.ndarray) -> list[np.ndarray]:
        """Return every process's array, in an order that stays the same. Raise if one of them is gone."""
        return [mine]

    def add(self, integers: np.ndarray) -> np.ndarray:
        """Return the sum of every process's integers."""
        return np.sum(self.gather(integers), axis=0)

    def total(self, by_stripe: np.ndarray) -> np.ndarray:
        """Return the sum over the whole table's stripes, taken in their order as the kernels do."""
        if self._order is None:
            self._order = np.argsort(np.concatenate(self.gather(self.stripes)))
        return np.cumsum(np.concatenate(self.gather(by_stripe))[self._order], axis=0)[-1]

    def hook(self, team: Team) -> Callable[[int], int]:
        """Return the C function whose address is ``team.relay``. The caller keeps it alive."""

        def called(what: int) -> int:
            try:
                self._pool(team, what)
            except BaseException as error:  # it cannot pass through the kernel
                self.failure = error
                abandon(team.barrier)
            return self.failure is None

        return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(called)

    def _pool(self, team: Team, what: int) -> None:
        """Put the total in the first stripe's or shard's place, and nothing in the others."""
        if what == SUMS:
            _leave(team.sums, self.total(team.sums))
            team.peaks[:] = np.max(self.gather(team.peaks.max(axis=0)), axis=0)
            _leave(team.roots, self.add(team.roots.sum(axis=0)))
        elif what == HISTOGRAM:
            _leave(team.partials, self.add(team.partials.sum(axis=0)))
        elif what == BUCKETS:
            every = np.concatenate(self.gather(team.buckets))
            _leave(team.buckets[..., :2], every[..., :2].sum(axis=0))
            team.buckets[..., 2:] = every[..., 2:].max(axis=0)
        else:
            _leave(team.tallies, self.total(team.tallies))


def _leave(shares: np.ndarray, total: np.ndarray) -> None:
    shares[0], shares[1:] = total, 0


@inline
def pool(team: Team, thread: int, what: int) -> bool:
    """Wait until every thread of every process has written its share of ``what``. False means abandoned."""
    if not meet(team.barrier, thread):
        return False
    if team.relay == 0:
        return True
    return (thread > 0 or call_back(team.relay, what) != 0) and meet(team.barrier, thread)
