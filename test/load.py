"""Writers that run in the background of a test."""

import contextlib
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg

from harness.database import Database
from harness.server import wait_until


class Writers:
    """Threads that each call `write(session, rng)` over and over. Any error fails the test,
    except a lost connection when the test says that it kills processes."""

    def __init__(self, db, count, write, survive_crashes=False):
        self._db = db
        self._write = write
        self._survive_crashes = survive_crashes
        self._commits = [0] * count
        self._stopping = threading.Event()
        self._pool = ThreadPoolExecutor(count)

    def __enter__(self):
        self._threads = [self._pool.submit(self._run, index) for index in range(len(self._commits))]
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._pool.shutdown()
        self._raise_failure()

    @property
    def commits(self):
        self._raise_failure()
        return sum(self._commits)

    def wait_for_commits(self, count):
        target = self.commits + count
        wait_until(lambda: self.commits >= target, "the writers to commit")

    def _raise_failure(self):
        for thread in self._threads:
            if thread.done():
                thread.result()

    def _run(self, index):
        rng = random.Random(index)
        while not self._stopping.is_set():
            try:
                with contextlib.closing(Database(self._db.server, self._db.name)) as session:
                    while not self._stopping.is_set():
                        self._write(session, rng)
                        self._commits[index] += 1
            except psycopg.OperationalError as error:
                if not (self._survive_crashes and is_lost_connection(error)):
                    raise
                self._stopping.wait(0.05)


def is_lost_connection(error):
    return error.sqlstate is None or error.sqlstate.startswith("57P")
