"""Keeps the TPC-H queries as live views under a small memory_limit, and again with none."""

import argparse
import math
import os
import shutil
import statistics
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness.database import Database
from harness.installation import Installation
from harness.server import Server, Settings, empty_server, temporary_installation
from measuring import (processor_seconds, require_right_rows, seconds_until_fresh,
                       set_memory_limit, state_megabytes, watching_memory, workers)
from tpc import data
from tpch import INDEXES, QUERIES, SETTINGS, Changes

OWN_SETTINGS: Settings = {**SETTINGS, "shared_buffers": "1GB", "work_mem": "128MB",
                          "autovacuum": "off", "live_views.timeout": "30min"}
NO_LIMIT = "1TB"
CHANGES = 31
MOST_MEMORY = 1.25
MOST_SLOWDOWN = 5


def loaded_cluster(installation: Installation, scale: float) -> Path:
    """A data directory with the tables, and each query as a materialized view. Made once."""
    version = subprocess.check_output([installation.program("postgres"), "--version"], text=True)
    cluster = data.CACHE / f"tpch-{scale:g}-cluster-{version.split()[2]}"
    if cluster.exists():
        return cluster
    files = data.generated("tpch", scale)
    with empty_server(installation) as server:
        server.initialize({**OWN_SETTINGS, "max_wal_size": "1GB"})
        server.start()
        with Database(server) as db:
            data.copy_tables(db, files)
            db.execute("VACUUM (FREEZE, ANALYZE)")
            for index in INDEXES:
                db.execute(f"CREATE INDEX ON {index}")
            for number in QUERIES:
                db.execute(f"CREATE MATERIALIZED VIEW q{number} AS {data.query(files, number)}")
        server.stop()
        partial = data.CACHE / f"partial-{os.getpid()}"
        shutil.move(server.data, partial)
    return partial.rename(cluster)


def start_copy(server: Server, cluster: Path) -> None:
    server.make_directory()
    subprocess.run(["cp", "--archive", "--reflink=auto", cluster, server.data], check=True)
    owner = server.directory.stat()
    subprocess.run(["chown", "-R", f"{owner.st_uid}:{owner.st_gid}", server.data], check=True)
    server.configure({**OWN_SETTINGS, "unix_socket_directories": server.directory})
    server.start()


@dataclass
class Figures:
    load_seconds: float
    state_megabytes: float
    peak_megabytes: float
    #: Medians of one change: until all views have stored it, and of the workers' processor time.
    change_seconds: float
    change_processor_seconds: float


def set_access_method(db: Database, views: list[str], method: str) -> None:
    db.execute(";".join(f"ALTER MATERIALIZED VIEW {view} SET ACCESS METHOD {method}"
                        for view in views))


def measure(db: Database, views: list[str], changes: Changes, limit: str) -> Figures:
    set_memory_limit(db, limit)
    waits, costs = [], []
    with watching_memory(db) as samples:
        load = seconds_until_fresh(db, lambda: set_access_method(db, views, "live"))
        processes = workers(db)
        for _ in range(CHANGES):
            before = sum(map(processor_seconds, processes))
            changes.make()
            waits.append(seconds_until_fresh(db, lambda: None))
            costs.append(sum(map(processor_seconds, processes)) - before)
    figures = Figures(load, state_megabytes(db), max(samples), statistics.median(waits),
                      statistics.median(costs))
    if limit != NO_LIMIT:
        require_right_rows(db)
    set_access_method(db, views, "heap")
    # What they have taken with no limit must not count against the next views.
    for process in processes:
        db.execute("SELECT pg_terminate_backend(pid, 600000) FROM pg_stat_activity WHERE pid = %s",
                   [process])
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("queries", type=int, nargs="*", help="their numbers; all by default")
    parser.add_argument("--scale", type=float, default=3)
    parser.add_argument("--limit", type=int, default=256, help="in MB")
    parser.add_argument("--together", type=int, default=3,
                        help="how many views are live at once; all 22 need 20 GB with no limit")
    parser.add_argument("--share", type=float, default=0.0001,
                        help="of the orders, half deleted and half inserted")
    options = parser.parse_args()
    if not set(options.queries) <= set(QUERIES):
        parser.error("queries are numbered from 1 to 22")
    if options.together < 1:
        parser.error("at least one view must be live at once")
    names = [f"q{number}" for number in options.queries or QUERIES]
    count = math.ceil(len(names) / options.together)

    layout = "{:<14}{:>7}{:>9}{:>11}{:>11}{:>11}{:>11}"
    print(layout.format("views", "limit", "load", "state", "memory", "change", "its CPU"))
    memory = slowdown = 0.0
    with temporary_installation() as installation, empty_server(installation) as server:
        start_copy(server, loaded_cluster(installation, options.scale))
        with Database(server) as db:
            db.execute("CREATE EXTENSION live_views")
            changes = Changes(db, options.share, 2 * CHANGES * count)
            for views in (names[first::count] for first in range(count)):
                runs = {limit: measure(db, views, changes, limit)
                        for limit in (f"{options.limit}MB", NO_LIMIT)}
                for limit, run in runs.items():
                    print(layout.format(
                        " ".join(views), limit, f"{run.load_seconds:.1f} s",
                        f"{run.state_megabytes:,.0f} MB", f"{run.peak_megabytes:,.0f} MB",
                        f"{1000 * run.change_seconds:.2f} ms",
                        f"{1000 * run.change_processor_seconds:.2f} ms"), flush=True)
                limited, free = runs.values()
                memory = max(memory, limited.peak_megabytes / options.limit)
                slowdown = max(slowdown,
                               limited.change_processor_seconds / free.change_processor_seconds)
        server.log.check()
    print(f"All are incremental and right. At most, private memory is {memory:.2f} times the limit,"
          f" and a change takes {slowdown:.1f} times the CPU that it takes with none.")
    if memory > MOST_MEMORY or slowdown > MOST_SLOWDOWN:
        raise SystemExit(f"the targets are {MOST_MEMORY} and {MOST_SLOWDOWN}")


if __name__ == "__main__":
    main()
