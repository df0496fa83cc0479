"""Times the Nexmark queries: the operators alone, fed from memory, and from WAL to stored rows."""

import argparse
import shutil
import statistics
import time
from pathlib import Path

from harness.database import Database, temporary_database
from harness.server import TEST_SETTINGS, Settings, temporary_server

from .queries import QUERIES

SETTINGS: Settings = {**TEST_SETTINGS, "shared_buffers": "2GB", "work_mem": "1GB",
                      "max_wal_size": "16GB", "max_parallel_workers_per_gather": 0}
EVENTS_PER_STEP = 10_000
# The number of the step that a row belongs to, from its time.
STEP = "floor(extract(epoch FROM at - timestamp '2024-05-01'))::int"
TABLES = ["person", "auction", "bid"]


def generate(db: Database, events: int) -> None:
    script = Path(__file__).with_name("events.sql").read_text()
    db.execute(script.replace(":events", str(events)))


def in_memory(db: Database, query: str, events: int, verify: bool) -> tuple[float, int]:
    """Events a second, and bytes of state."""
    db.execute(f"CREATE VIEW replayed AS {query}")
    [(seconds, state_bytes)] = db.rows("SELECT * FROM replay('replayed', %s, %s)",
                                       [events // EVENTS_PER_STEP, verify])
    db.execute("DROP VIEW replayed")
    return events / seconds, state_bytes


def end_to_end(db: Database, query: str, events: int) -> float:
    """Events a second, from the first insert until the last is stored."""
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
    db.execute("DROP SCHEMA stream CASCADE; SET search_path = generated, public")
    return events / seconds


def run(db: Database, names: list[str], events: int, stored_events: int) -> None:
    # PostgreSQL takes longer over the queries than the operators do, so the shorter run is checked.
    generate(db, stored_events)
    for table in TABLES:
        db.execute(f"CREATE INDEX ON {table} (({STEP})); ANALYZE {table}")
    stored = {}
    for name in names:
        in_memory(db, QUERIES[name], stored_events, verify=True)
        stored[name] = end_to_end(db, QUERIES[name], stored_events)

    generate(db, events)
    layout = "{:<6}{:>26}{:>10}{:>26}"
    print("thousands of events a second")
    print(layout.format("query", f"operators, {events:,}", "state", f"stored, {stored_events:,}"))
    rates = []
    for name in names:
        rate, state_bytes = in_memory(db, QUERIES[name], events, verify=False)
        rates.append(rate)
        print(layout.format(name, f"{rate / 1000:,.0f}", f"{state_bytes >> 20:,} MB",
                            f"{stored[name] / 1000:,.0f}"), flush=True)
    print(layout.format("mean", f"{statistics.geometric_mean(rates) / 1000:,.0f}", "",
                        f"{statistics.geometric_mean(stored.values()) / 1000:,.0f}"))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m nexmark", description=__doc__)
    parser.add_argument("library", type=Path, help="built from replay.cpp")
    parser.add_argument("queries", nargs="*", help=f"of {', '.join(QUERIES)}; all by default")
    parser.add_argument("--events", type=int, default=3_000_000, help="for the operators alone")
    parser.add_argument("--stored-events", type=int, default=500_000, help="for the whole path")
    options = parser.parse_args()
    if unknown := set(options.queries) - set(QUERIES):
        parser.error(f"unknown queries: {', '.join(sorted(unknown))}")
    for events in (options.events, options.stored_events):
        if events <= 0 or events % EVENTS_PER_STEP:
            parser.error(f"a number of events must be a positive multiple of {EVENTS_PER_STEP}")

    with temporary_server(SETTINGS) as server, temporary_database(server) as db:
        library = shutil.copy(options.library, server.directory)
        db.execute("CREATE FUNCTION replay(view regclass, steps int, verify bool,"
                   f" OUT seconds float8, OUT state_bytes bigint) LANGUAGE c AS '{library}'")
        run(db, options.queries or list(QUERIES), options.events, options.stored_events)
        server.log.check()


if __name__ == "__main__":
    main()
