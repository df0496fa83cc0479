"""What the benchmarks of the workers share."""

import contextlib
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from harness.database import Database


def seconds_of(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def pgbench(db: Database, *arguments: str, script: str | None = None) -> str:
    result = subprocess.run(["pgbench", *arguments, *(["--file=-"] if script else [])],
                            env=db.server.client_environment(db.name), input=script, text=True,
                            capture_output=True)
    if result.returncode != 0:
        raise RuntimeError(f"pgbench failed:\n{result.stderr}")
    return result.stdout


def transactions(db: Database, seconds: int, *arguments: str, script: str | None = None) -> int:
    output = pgbench(db, "-n", "-M", "prepared", "-T", str(seconds), *arguments, script=script)
    [count] = re.findall(r"actually processed: (\d+)", output)
    return int(count)


def latencies(db: Database, script: str, *arguments: str) -> list[float]:
    """In milliseconds, shortest first. By default of 2,000 runs."""
    with tempfile.TemporaryDirectory() as directory:
        pgbench(db, "-n", "-M", "prepared", *(arguments or ["-t", "2000"]), "--log",
                f"--log-prefix={directory}/log", script=script)
        [log] = Path(directory).iterdir()
        return sorted(int(line.split()[2]) / 1000 for line in log.read_text().splitlines())


def live_views(db: Database) -> list[str]:
    return [name for name, in db.rows("SELECT view::text FROM live_views.status")]


def seconds_until_fresh(db: Database, action: Callable[[], object]) -> float:
    def act_and_wait() -> None:
        action()
        db.execute("SELECT live_views.wait(view, '2h') FROM live_views.status")

    return seconds_of(act_and_wait)


def require_right_rows(db: Database) -> None:
    for view in live_views(db):
        db.assert_incremental(view)
        if rows := db.rows("SELECT * FROM live_views.verify(%s::regclass) LIMIT 5", [view]):
            raise AssertionError(f"{view} differs from its query: {rows}")


def private_megabytes(process: int) -> float:
    """Memory that the kernel cannot take back without swapping."""
    [kilobytes] = re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(kilobytes) / 1024


def processor_seconds(process: int) -> float:
    return int(Path(f"/proc/{process}/schedstat").read_text().split()[0]) / 1e9


def state_megabytes(db: Database) -> float:
    """The state of all views, with each shared operator counted once."""
    return float(db.value("SELECT sum(e.state_bytes::float / e.views) / 2^20"
                          " FROM live_views.status s, live_views.explain(s.view) e"))


def set_memory_limit(db: Database, limit: str) -> None:
    db.execute(f"ALTER SYSTEM SET live_views.memory_limit = '{limit}'")
    db.execute("SELECT pg_reload_conf()")


def workers(db: Database) -> list[int]:
    return [pid for pid, in db.rows(
        "SELECT pid FROM pg_stat_activity"
        " WHERE starts_with(backend_type, 'live_views') AND datname = current_database()")]


@contextlib.contextmanager
def watching_memory(db: Database) -> Iterator[list[float]]:
    """Samples the private megabytes of all the database's workers together, every 10 ms."""
    samples: list[float] = []
    done = threading.Event()

    def watch() -> None:
        with db.session() as session:
            while not done.is_set():
                processes = workers(session)
                for _ in range(20):
                    with contextlib.suppress(OSError, ValueError):  # A worker has ended.
                        samples.append(sum(map(private_megabytes, processes)))
                    done.wait(0.01)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield samples
    finally:
        done.set()
        watcher.join()
