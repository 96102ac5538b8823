"""Which worker boosts which stripes of a table's rows."""

from collections.abc import Sequence

import numpy as np

from sapwood.engine.boost.relay import stripe_bounds


def deal_stripes(
    part_bounds: np.ndarray, homes: Sequence[str | None], addresses: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the stripes' bounds, and each stripe's seat among the addresses. The last seats may get none.

    All get equally many, since each waits for the slowest. Within that, a stripe stays where its middle row lies.
    """
    bounds = np.minimum(stripe_bounds(int(part_bounds[-1])), part_bounds[-1])
    count = bounds.size - 1
    room = np.bincount(np.arange(count) % len(addresses))
    middles = (bounds[:-1] + bounds[1:]) // 2
    homes_of_stripes = np.array(homes, object)[np.searchsorted(part_bounds, middles, "right") - 1]
    seats = np.full(count, -1)
    for seat, quota in enumerate(room.tolist()):
        staying = np.flatnonzero(homes_of_stripes == addresses[seat])[:quota]
        seats[staying] = seat
        room[seat] -= staying.size
    seats[seats < 0] = np.repeat(np.arange(room.size), room)
    return bounds, seats


def runs_of(bounds: np.ndarray, stripes: np.ndarray) -> list[tuple[int, int]]:
    """Return the rows of some stripes as ``(start, stop)`` pairs, with neighbours joined."""
    runs = np.split(stripes, np.flatnonzero(np.diff(stripes) > 1) + 1)
    return [(int(bounds[run[0]]), int(bounds[run[-1] + 1])) for run in runs]
