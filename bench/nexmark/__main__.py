"""Times the Nexmark queries: the operators alone, fed from memory, and from WAL to stored rows.

Where Flink is installed, it runs them too.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from harness.database import Database, temporary_database
from harness.server import TEST_SETTINGS, Settings, temporary_server

from .figures import Figures, PeakMemory
from .flink import INSTALL, Flink, find_libraries
from .queries import QUERIES, TABLES

SETTINGS: Settings = {**TEST_SETTINGS, "shared_buffers": "2GB", "work_mem": "1GB",
                      "max_wal_size": "16GB", "max_parallel_workers_per_gather": 0}
EVENTS_PER_STEP = 10_000
# The number of the step that a row belongs to, from its time.
STEP = "floor(extract(epoch FROM at - timestamp '2024-05-01'))::int"


def generate(db: Database, events: int) -> None:
    script = Path(__file__).with_name("events.sql").read_text()
    db.execute(script.replace(":events", str(events)))


def in_memory(db: Database, query: str, events: int, verify: bool) -> Figures:
    db.execute(f"CREATE VIEW replayed AS {query}")
    # A new process has no memory left over from the last query.
    with db.session() as session, PeakMemory(session.value("SELECT pg_backend_pid()")) as peak:
        [(seconds, state_bytes, input_bytes, last_bytes)] = session.rows(
            "SELECT * FROM replay('generated.replayed', %s, %s)",
            [events // EVENTS_PER_STEP, verify])
    db.execute("DROP VIEW replayed")
    return Figures(seconds, state_bytes, max(peak.bytes, last_bytes) - input_bytes)


def end_to_end(db: Database, query: str, events: int) -> tuple[float, int]:
    """Events a second, from the first insert until the last is stored, and the result's rows."""
    db.execute("CREATE SCHEMA stream; SET search_path = stream")
    for table in TABLES:
        db.execute(f"CREATE TABLE {table} (LIKE generated.{table})")
    db.execute(f"CREATE LIVE VIEW result AS {query}")
    db.assert_incremental("result")
    started = time.perf_counter()
    for step in range(events // EVENTS_PER_STEP):
        db.execute(";".join(f"INSERT INTO {table} SELECT * FROM generated.{table}"
                            f" WHERE {STEP} = {step}" for table in TABLES))
    db.wait("result", "10min")
    seconds = time.perf_counter() - started
    if differences := db.rows("SELECT * FROM live_views.verify('result') LIMIT 5"):
        raise AssertionError(f"wrong rows for {query}: {differences}")
    rows = db.value("SELECT count(*) FROM result")
    db.execute("DROP SCHEMA stream CASCADE; SET search_path = generated, public")
    return events / seconds, rows


def print_line(name: str, *cells: str) -> None:
    print(f"{name:<6}" + "".join(f"{cell:>10}" for cell in cells), flush=True)


def describe(figures: Figures, events: int) -> list[str]:
    return [f"{events / figures.seconds / 1000:,.0f}",
            *(f"{size / 2**20:,.0f} MB" for size in figures[1:])]


def compare(ours: list[Figures], theirs: list[Figures]) -> None:
    def mean(figures: list[Figures], field: int) -> float:
        # Below a megabyte, what a collector leaves in the heap is noise.
        least = 2**20 if field else 0
        return statistics.geometric_mean(max(each[field], least) for each in figures)

    time_taken, state, process = (mean(ours, field) / mean(theirs, field) for field in range(3))
    print(f"against Flink, in the geometric mean: {1 / time_taken:.2f} times its events a second,"
          f" {state:.2f} of its state, and {process:.2f} of its process's memory")


def run(db: Database, names: list[str], events: int, stored_events: int,
        flink_libraries: Path | None) -> None:
    # PostgreSQL takes longer over the queries than the operators do, so the shorter run is checked.
    generate(db, stored_events)
    for table in TABLES:
        db.execute(f"CREATE INDEX ON {table} (({STEP})); ANALYZE {table}")
    stored, rows = {}, {}
    for name in names:
        in_memory(db, QUERIES[name], stored_events, verify=True)
        stored[name], rows[name] = end_to_end(db, QUERIES[name], stored_events)

    generate(db, events)
    print(f"thousands of events a second: {stored_events:,} from WAL to stored rows,"
          f" and {events:,} fed from memory")
    print_line("query", "stored", "operators", "state", "process",
               *(["Flink", "state", "process"] if flink_libraries else []))
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as directory:
        flink = Flink(flink_libraries, db, Path(directory)) if flink_libraries else None
        for name in names:
            ours.append(in_memory(db, QUERIES[name], events, verify=False))
            if flink:
                theirs.append(flink.measure(name, stored_events / events, rows[name]))
            print_line(name, f"{stored[name] / 1000:,.0f}", *describe(ours[-1], events),
                       *(describe(theirs[-1], events) if flink else []))
    print_line("mean", f"{statistics.geometric_mean(stored.values()) / 1000:,.0f}",
               f"{statistics.geometric_mean(events / each.seconds for each in ours) / 1000:,.0f}")
    if theirs:
        compare(ours, theirs)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m nexmark", description=__doc__)
    parser.add_argument("library", type=Path, help="built from replay.cpp")
    parser.add_argument("queries", nargs="*", help=f"of {', '.join(QUERIES)}; all by default")
    parser.add_argument("--events", type=int, default=3_000_000, help="for the operators alone")
    parser.add_argument("--stored-events", type=int, default=200_000, help="for the whole path")
    parser.add_argument("--no-flink", action="store_true", help="even if it is installed")
    options = parser.parse_args()
    if unknown := set(options.queries) - set(QUERIES):
        parser.error(f"unknown queries: {', '.join(sorted(unknown))}")
    for events in (options.events, options.stored_events):
        if events <= 0 or events % EVENTS_PER_STEP:
            parser.error(f"a number of events must be a positive multiple of {EVENTS_PER_STEP}")
    if options.stored_events > options.events:
        parser.error("--stored-events must not exceed --events")
    flink_libraries = None if options.no_flink else find_libraries()
    if not flink_libraries and not options.no_flink:
        print(f"To compare with Flink, install a JDK, and set FLINK_HOME or run: {INSTALL}")

    with temporary_server(SETTINGS) as server, temporary_database(server) as db:
        library = shutil.copy(options.library, server.directory)
        db.execute("CREATE FUNCTION replay(view regclass, steps int, verify bool,"
                   " OUT seconds float8, OUT state_bytes bigint, OUT input_bytes bigint,"
                   f" OUT process_bytes bigint) LANGUAGE c AS '{library}'")
        run(db, options.queries or list(QUERIES), options.events, options.stored_events,
            flink_libraries)
        server.log.check()


if __name__ == "__main__":
    main()
