"""Times a small change to TPC-H's orders and line items against REFRESH MATERIALIZED VIEW, or large
ones against REFRESH ... CONCURRENTLY."""

import argparse
import statistics
from pathlib import Path

from harness.database import Database, temporary_database
from harness.server import TEST_SETTINGS, Settings, temporary_server
from measuring import require_right_rows, seconds_of
from tpc import data

SETTINGS: Settings = {**TEST_SETTINGS, "shared_buffers": "4GB", "work_mem": "256MB",
                      "maintenance_work_mem": "1GB", "max_wal_size": "16GB"}
# The keys, and what PostgreSQL needs for the correlated subqueries of q17 and q20.
INDEXES = ["orders (o_orderkey)", "lineitem (l_orderkey)", "lineitem (l_partkey, l_suppkey)",
           "part (p_partkey)", "partsupp (ps_partkey)", "customer (c_custkey)"]
CHANGES = 7
QUERIES = range(1, 23)

# Deletes some orders with their line items, and inserts those that the last change deleted.
CHANGE = """
WITH keys AS (SELECT unnest(%s::bigint[])),
     gone AS (DELETE FROM orders WHERE o_orderkey IN (TABLE keys) RETURNING *),
     gone_items AS (DELETE FROM lineitem WHERE l_orderkey IN (TABLE keys) RETURNING *),
     back AS (DELETE FROM spare_orders RETURNING *),
     back_items AS (DELETE FROM spare_lineitem RETURNING *),
     spared AS (INSERT INTO spare_orders TABLE gone),
     spared_items AS (INSERT INTO spare_lineitem TABLE gone_items),
     restored AS (INSERT INTO orders TABLE back)
INSERT INTO lineitem TABLE back_items"""


class Changes:
    def __init__(self, db: Database, share: float, count: int) -> None:
        self._db = db
        db.execute("CREATE TEMP TABLE spare_orders (LIKE orders); SELECT setseed(0.5);"
                   "CREATE TEMP TABLE spare_lineitem (LIKE lineitem)")
        self._size = max(1, round(db.value("SELECT count(*) FROM orders") * share / 2))
        self._keys = db.value("SELECT ARRAY(SELECT o_orderkey FROM orders ORDER BY random()"
                              " LIMIT %s)", [self._size * (count + 1)])
        self.make()

    def _remove(self, keys: list[int]) -> None:
        # A prepared plan would not know how many keys there are.
        self._db.connection.execute(CHANGE, [keys], prepare=False)

    def make(self) -> None:
        self._keys = self._keys[self._size:] + self._keys[:self._size]
        self._remove(self._keys[:self._size])

    def undo(self) -> None:
        self._remove([])
        self._db.execute("DROP TABLE spare_orders, spare_lineitem")


def make_live(db: Database) -> None:
    db.execute("ALTER MATERIALIZED VIEW result SET ACCESS METHOD live")
    db.wait("result", "10min")


def seconds_until_stored(db: Database, changes: Changes) -> float:
    changes.make()
    return seconds_of(lambda: db.wait("result", "10min"))


def measure(db: Database, query: str, changes: Changes) -> tuple[float, float, int]:
    """The seconds of a REFRESH, those from a commit until the view has stored it, and its state."""
    db.execute(f"CREATE MATERIALIZED VIEW result AS {query} WITH NO DATA")
    refresh = seconds_of(lambda: db.execute("REFRESH MATERIALIZED VIEW result"))
    make_live(db)
    samples = [seconds_until_stored(db, changes) for _ in range(CHANGES)]
    require_right_rows(db)
    state_bytes = db.status("result")["state_bytes"]
    db.execute("DROP LIVE VIEW result")
    return refresh, statistics.median(samples), state_bytes


def small_changes(db: Database, queries: dict[int, str], share: float) -> None:
    changes = Changes(db, share, CHANGES * len(queries))
    layout = "{:<6}{:>12}{:>12}{:>9}{:>11}"
    print(layout.format("query", "REFRESH", "live", "ratio", "state"))
    ratios = []
    for number, query in queries.items():
        refresh, live, state_bytes = measure(db, query, changes)
        # The change cannot touch the others, which would flatter the mean.
        is_affected = "lineitem" in query or "orders" in query
        if is_affected:
            ratios.append(refresh / live)
        print(layout.format(f"q{number}", f"{1000 * refresh:,.0f} ms", f"{1000 * live:.2f} ms",
                            f"{refresh / live:,.0f}x" if is_affected else "",
                            f"{state_bytes >> 20:,} MB"), flush=True)
    if ratios:
        print(f"geometric mean {statistics.geometric_mean(ratios):,.0f}x,"
              f" least {min(ratios):,.0f}x")


def measure_large(db: Database, query: str, changes: Changes) -> tuple[float, float]:
    """Each has a change of its own, since the first to read new rows has more to do."""
    db.execute("VACUUM orders, lineitem, spare_orders, spare_lineitem")
    db.execute(f"CREATE MATERIALIZED VIEW result AS {query}")
    columns = db.value("SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute"
                       " WHERE attrelid = 'result'::regclass AND attnum > 0")
    db.execute(f"CREATE UNIQUE INDEX ON result ({columns})")
    changes.make()
    refresh = seconds_of(lambda: db.execute("REFRESH MATERIALIZED VIEW CONCURRENTLY result"))
    db.execute("VACUUM orders, lineitem")
    make_live(db)
    live = seconds_until_stored(db, changes)
    require_right_rows(db)
    db.execute("DROP LIVE VIEW result")
    return refresh, live


def large_changes(db: Database, queries: dict[int, str], shares: list[float]) -> None:
    layout = "{:<7}{:<6}{:>14}{:>12}{:>8}"
    print(layout.format("share", "query", "CONCURRENTLY", "live", "ratio"))
    for share in shares:
        changes = Changes(db, share, 2 * len(queries))
        ratios = []
        for number, query in queries.items():
            refresh, live = measure_large(db, query, changes)
            ratios.append(live / refresh)
            print(layout.format(f"{100 * share:g}%", f"q{number}", f"{1000 * refresh:,.0f} ms",
                                f"{1000 * live:,.0f} ms", f"{ratios[-1]:.2f}"), flush=True)
        print(f"{100 * share:g}%: median {statistics.median(ratios):.2f}, most {max(ratios):.2f}")
        changes.undo()


def load(db: Database, directory: Path) -> None:
    data.copy_tables(db, directory)
    for index in INDEXES:
        db.execute(f"CREATE INDEX ON {index}")
    db.execute("VACUUM ANALYZE")
    db.execute("CREATE LIVE VIEW keeps_the_worker AS SELECT 1")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("queries", type=int, nargs="*", help="their numbers; all by default")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--share", type=float, default=0.0001,
                        help="of the orders, half deleted and half inserted")
    parser.add_argument("--large", type=float, nargs="+", metavar="SHARE",
                        help="compare with REFRESH ... CONCURRENTLY instead, at each of these")
    options = parser.parse_args()
    numbers = options.queries or QUERIES
    if not set(numbers) <= set(QUERIES):
        parser.error("queries are numbered from 1 to 22")
    if not all(0 < share <= 1 for share in options.large or [options.share]):
        parser.error("a share must be above 0 and at most 1")

    directory = data.generated("tpch", options.scale)
    queries = {number: data.query(directory, number) for number in numbers}
    with temporary_server(SETTINGS) as server, temporary_database(server) as db:
        load(db, directory)
        if options.large:
            large_changes(db, queries, options.large)
        else:
            small_changes(db, queries, options.share)
        server.log.check()


if __name__ == "__main__":
    main()
