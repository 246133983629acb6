"""Holding Ctrl-C back until a run is between steps."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

# Some launchers pass on a signal that the terminal has already sent.
ECHO_SECONDS = 0.5


@contextmanager
def deferred_interrupt(is_wanted: bool) -> Iterator[Callable[[], None]]:
    """Gives a function that handles a waiting SIGINT. A second one does not wait, so that a
    potential that hangs can still be stopped."""
    handler = signal.getsignal(signal.SIGINT)
    is_main = threading.current_thread() is threading.main_thread()
    if not (is_wanted and is_main and callable(handler)):
        yield lambda: None
        return
    waiting_since: float | None = None

    def deliver(frame: FrameType | None = None) -> None:
        nonlocal waiting_since
        if waiting_since is not None:
            waiting_since = None
            handler(signal.SIGINT, frame)

    def hold(_: int, frame: FrameType | None) -> None:
        nonlocal waiting_since
        if waiting_since is None:
            waiting_since = time.monotonic()
        elif time.monotonic() - waiting_since > ECHO_SECONDS:
            deliver(frame)

    signal.signal(signal.SIGINT, hold)
    try:
        yield deliver
    finally:
        signal.signal(signal.SIGINT, handler)
        deliver()
