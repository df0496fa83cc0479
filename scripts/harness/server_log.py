"""Finds, in a server's log, the trouble that no client is told of."""

import re
from pathlib import Path

LINE_PREFIX = "%m [%p] %b: "

_TROUBLE = re.compile(
    r"\] [^:]*: (WARNING|PANIC): "
    r"|\] live_views[^:]*: (ERROR: |FATAL: +(?!terminating ))"
    r"|terminated by signal")
# Failed assertions, sanitizers' reports, and signals other than those that tests send.
_FAULT = re.compile(
    r"TRAP: |terminate called|Sanitizer|runtime error: |Assertion .* failed"
    r"|terminated by signal (4|6|7|8|11):")


def _raise_on_fault(logged: bytes) -> None:
    text = logged.decode(errors="replace")
    if fault := _FAULT.search(text):
        line = text.rfind("\n", 0, fault.start()) + 1
        raise AssertionError("a fault in the server's log:\n" + text[line:line + 6000])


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
        _raise_on_fault(unchecked)
        if trouble:
            raise AssertionError("unexpected in the server's log:\n" + "\n".join(trouble[:20]))

    def check_for_faults(self) -> None:
        """Fails on what no test can excuse, since the last check."""
        if self.path.exists():
            _raise_on_fault(self._unchecked())

    def clear(self) -> None:
        self.check_for_faults()
        self.path.write_text("")
        self._checked_bytes = 0

    def _unchecked(self) -> bytes:
        with open(self.path, "rb") as log:
            log.seek(self._checked_bytes)
            return log.read()
