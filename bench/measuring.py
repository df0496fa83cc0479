"""What the benchmarks of the workers share."""

import re
import subprocess
import tempfile
import time
from collections.abc import Callable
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
        db.execute("SELECT live_views.wait(view, '10min') FROM live_views.status")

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
