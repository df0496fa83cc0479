"""Finds, in a server's log, the trouble that no client is told of."""

import re
from pathlib import Path

LINE_PREFIX = "%m [%p] %b: "

_TROUBLE = re.compile(
    r"\] [^:]*: (WARNING|PANIC): "
    r"|\] live_views[^:]*: (ERROR: |FATAL: +(?!terminating ))"
    r"|terminated by signal|^TRAP: |terminate called|Sanitizer|runtime error: ")


class ServerLog:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._checked_bytes = 0
        self._expected: list[str] = []

    def text(self) -> str:
        """What was logged since the last check."""
        return self._unchecked().decode(errors="replace")

    def expect(self, pattern: str) -> None:
        """Excuses the lines that match a regular expression, until the next check."""
        self._expected.append(pattern)

    def check(self) -> None:
        """Fails on any crash, WARNING or worker's ERROR since the last check."""
        unchecked = self._unchecked()
        self._checked_bytes += len(unchecked)
        expected, self._expected = self._expected, []
        trouble = [line for line in unchecked.decode(errors="replace").splitlines()
                   if _TROUBLE.search(line)
                   and not any(re.search(pattern, line) for pattern in expected)]
        if trouble:
            raise AssertionError("unexpected in the server's log:\n" + "\n".join(trouble[:20]))

    def _unchecked(self) -> bytes:
        with open(self.path, "rb") as log:
            log.seek(self._checked_bytes)
            return log.read()
