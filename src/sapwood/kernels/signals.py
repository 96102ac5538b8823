"""Keeping signals away from code that cannot take them."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C and SIGTERM until the block ends. Raised in a callback from C, they are lost or crash."""
    is_main = threading.current_thread() is threading.main_thread()
    heard: list[int] = []
    numbers = [number for number in (signal.SIGINT, signal.SIGTERM) if is_main and callable(signal.getsignal(number))]
    earlier = [signal.signal(number, lambda number, _: heard.append(number)) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, earlier, strict=True):
            signal.signal(number, handler)
        if heard:
            signal.raise_signal(heard[0])
