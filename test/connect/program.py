"""Runs the live-views program against a test's database."""

import os
import random
import subprocess
import time
from pathlib import Path

from harness.installation import REPOSITORY
from harness.server import wait_until

TOOLS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "live_views"
KILLS = 50


class Program:
    def __init__(self, path, db, directory):
        self.path = path
        self.db = db
        self._log = directory / "live-views.log"
        self._started = []
        inherited = db.server.client_environment(db.name)
        # No proxy, credential or address of the developer's may reach a client under test.
        self.environment = {name: value for name, value in inherited.items()
                            if name.startswith(("PG", "ASAN", "UBSAN")) or name == "PATH"}
        self.environment["PATH"] += f"{os.pathsep}{REPOSITORY / 'build' / 'cmake'}"

    def run(self, *arguments):
        return subprocess.run([self.path, *map(str, arguments)], env=self.environment, timeout=100,
                              capture_output=True, encoding="utf-8", errors="surrogateescape")

    def succeeds(self, *arguments):
        result = self.run(*arguments)
        assert result.returncode == 0, result.stderr
        return result

    def fails(self, *arguments, status=1):
        """Returns the message."""
        result = self.run(*arguments)
        assert result.returncode == status, result.stderr
        return result.stderr

    def start(self, *arguments, **options):
        with open(self._log, "ab") as log:
            self._started.append(subprocess.Popen(
                [self.path, *map(str, arguments)], env=self.environment, stderr=log, **options))
        return self._started[-1]

    def log(self):
        return self._log.read_text() if self._log.exists() else ""

    def wait_until(self, condition, what):
        """Fails at once if the program that was started last has ended."""
        def holds():
            assert self._started[-1].poll() is None, self.log()
            return condition()

        wait_until(holds, what)

    def wait_for_rows(self, query, rows):
        self.wait_until(lambda: self.db.rows(query) == rows, f"{query} to give {rows}")

    def wait_for_state(self, state):
        self.wait_for_rows("SELECT DISTINCT state FROM live_views.connectors", [(state,)])

    def kill_repeatedly(self, arguments, progress, between=lambda: None):
        """Kills the program at random moments. Two runs in three are first seen to get on, as
        `progress` tells, so that the kills do not all fall in the start-up on a slow machine."""
        rng = random.Random(1)
        for number in range(KILLS):
            before = progress()
            process = self.start(*arguments)
            between()
            if number % 3:
                self.wait_until(lambda: progress() != before, "the program to get on")
                between()
            time.sleep(rng.random() * 0.04)
            assert process.poll() is None, self.log()
            process.kill()
            process.wait()

    def rows_loaded(self):
        return self.db.value("SELECT coalesce(sum(rows), 0) FROM live_views.connectors")

    def stop_all(self):
        for process in self._started:
            process.kill()
            process.wait()
