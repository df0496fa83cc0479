"""What is measured of either engine."""

import contextlib
import threading
from typing import NamedTuple

from harness.server import private_memory


class Figures(NamedTuple):
    seconds: float
    # What the engine holds after the last event.
    state_bytes: int
    # The most private memory of its process, less the events that wait there to be fed.
    process_bytes: int


class PeakMemory:
    """Samples a process within a `with` block."""

    def __init__(self, process: int) -> None:
        self.bytes = 0
        self._done = threading.Event()
        self._watcher = threading.Thread(target=self._watch, args=[process])

    def __enter__(self) -> "PeakMemory":
        self._watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._watcher.join()

    def _watch(self, process: int) -> None:
        with contextlib.suppress(KeyError, OSError):  # The process has ended.
            while not self._done.wait(0.005):
                self.bytes = max(self.bytes, private_memory(process))
