"""Times a one-row change at two sizes of table, with one huge group and with many small ones."""

import argparse
import contextlib
import statistics
import sys
import time

import psycopg

from constructs import CONSTRUCTS, Construct
from harness.database import Database, temporary_database
from harness.server import TEST_SETTINGS, Server, Settings, temporary_server

# Without fsync, whose fixed cost would hide any growth.
SETTINGS: Settings = {**TEST_SETTINGS, "shared_buffers": "1GB", "work_mem": "256MB"}
SHAPES = {"one group": "0", "groups of 10": "(id - 1) / 10"}
ALLOWED_GROWTH = 2
SAMPLES = 100
SECONDS_PER_MEASUREMENT = 3

TABLES = """
CREATE FUNCTION halved(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN n / 2; END';
CREATE TABLE facts (id int PRIMARY KEY, grp int, val int, at timestamptz, doc jsonb);
INSERT INTO facts SELECT id, {group}, id * 10, now(), jsonb_build_object('n', id % 7)
  FROM generate_series(1, {rows}) AS id;
CREATE INDEX ON facts (grp, val);
CREATE TABLE groups AS SELECT grp, min(val) AS floor FROM facts GROUP BY grp;
CREATE TABLE original AS SELECT * FROM facts WHERE id = {rows};
ANALYZE;
"""
LAST_ROW = "id = (SELECT id FROM original)"
UNDO = f"UPDATE facts SET (val, at, doc) = (SELECT val, at, doc FROM original) WHERE {LAST_ROW}"


def seconds_for_change(db: Database, statement: str) -> float:
    started = time.perf_counter()
    db.execute(statement)
    with contextlib.suppress(psycopg.errors.DivisionByZero):
        db.wait("measured", "10min")
    return time.perf_counter() - started


def milliseconds_for_change(db: Database, construct: Construct) -> float:
    """The mean of a change and its undoing."""
    change = f"UPDATE facts SET {construct.change} WHERE {LAST_ROW}"
    return 1000 * (seconds_for_change(db, change) + seconds_for_change(db, UNDO)) / 2


def measure(databases: list[Database], construct: Construct) -> list[float]:
    """Samples take turns between the databases, so that other load falls on all alike."""
    for db in databases:
        if construct.beneath:
            db.execute(f"CREATE LIVE VIEW beneath AS {construct.beneath}")
        db.execute(f"CREATE LIVE VIEW measured AS {construct.query}")
    for db in databases:
        db.wait("measured", "10min")
    samples: list[list[float]] = []
    deadline = time.monotonic() + SECONDS_PER_MEASUREMENT
    while len(samples) < SAMPLES and time.monotonic() < deadline:
        samples.append([milliseconds_for_change(db, construct) for db in databases])
    # The larger table would take ten times as long, to show the same.
    if differences := databases[0].rows("SELECT * FROM live_views.verify('measured') LIMIT 5"):
        raise AssertionError(f"wrong rows for {construct.query}: {differences}")
    for db in databases:
        db.execute("DROP LIVE VIEW measured; DROP LIVE VIEW IF EXISTS beneath")
    return [statistics.median(column) for column in zip(*samples)]


def report_shape(server: Server, shape: str, rows: int, names: list[str]) -> list[str]:
    """Returns the constructs whose cost grew too much."""
    too_slow = []
    with temporary_database(server) as small, temporary_database(server) as large:
        small.execute(TABLES.format(group=SHAPES[shape], rows=rows))
        large.execute(TABLES.format(group=SHAPES[shape], rows=10 * rows))
        print(f"\n{shape:<20}{f'{rows:,} rows':>18}{f'{10 * rows:,} rows':>18}{'ratio':>8}")
        for name in names:
            construct = CONSTRUCTS[name]
            before, after = measure([small, large], construct)
            print(f"{name:<20}{before:>15.2f} ms{after:>15.2f} ms{after / before:>8.2f}"
                  + ("  runs the query" if construct.runs_query else ""), flush=True)
            if after > ALLOWED_GROWTH * before and not construct.runs_query:
                too_slow.append(f"{name} ({shape})")
    return too_slow


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=", ".join(CONSTRUCTS))
    parser.add_argument("constructs", nargs="*", help="of those below; all by default")
    parser.add_argument("--rows", type=int, default=100_000, help="size of the smaller table")
    options = parser.parse_args()
    names = options.constructs or list(CONSTRUCTS)
    if unknown := set(names) - set(CONSTRUCTS):
        parser.error(f"unknown constructs: {', '.join(sorted(unknown))}")

    with temporary_server(SETTINGS) as server:
        too_slow = [name for shape in SHAPES
                    for name in report_shape(server, shape, options.rows, names)]
        server.log.expect("division by zero")
        server.log.check()
    if too_slow:
        sys.exit(f"grew more than {ALLOWED_GROWTH}x: {', '.join(too_slow)}")


if __name__ == "__main__":
    main()
