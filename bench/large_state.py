"""Memory and restarts: state in tables' indexes, on disk, and shared between views."""

import argparse
import re
import statistics
import time
from datetime import datetime

from harness.database import Database, temporary_database
from harness.server import Settings, temporary_installation, temporary_server
from measuring import (require_right_rows, seconds_of, seconds_until_fresh, set_memory_limit,
                       state_megabytes, watching_memory)

SETTINGS: Settings = {"shared_buffers": "2GB", "max_wal_size": "8GB", "fsync": "off"}
SHOP = """
CREATE TABLE customers AS SELECT i AS id, i % 50 AS region FROM generate_series(1, {customers}) i;
CREATE TABLE orders AS SELECT i AS id, 1 + i % {customers} AS customer, i % 97 AS amount
  FROM generate_series(1, {orders}) i;
ANALYZE"""
JOIN = "SELECT region, {} FROM orders JOIN customers c ON c.id = customer GROUP BY 1"
RESTARTED = {"a grouped join": JOIN.format("sum(amount)"),
             "a filter": "SELECT id, customer FROM orders WHERE amount < 10"}


def change_milliseconds(db: Database, change: str) -> float:
    def one(number: int) -> float:
        db.execute(change.format(number * 7919))
        return seconds_until_fresh(db, lambda: None)

    return 1000 * statistics.median(map(one, range(200)))


def spill(db: Database) -> None:
    db.execute("CREATE TABLE t AS SELECT i, hashint8(i)::bigint * 2^20 + i AS x"
               " FROM generate_series(1, 4000000) i; CREATE INDEX ON t (i)")
    db.execute("CREATE LIVE VIEW keeps_the_worker AS SELECT 1")
    for limit in "64MB", "8GB":
        set_memory_limit(db, limit)
        db.execute("CREATE LIVE VIEW v AS SELECT min(x), count(DISTINCT x) FROM t")
        with watching_memory(db) as samples:
            load = seconds_of(lambda: db.wait("v", "10min"))
            change = change_milliseconds(
                db, "UPDATE t SET x = -x WHERE i BETWEEN {0} AND {0} + 99")
        print(f"min and count(DISTINCT) of 4 million values, limit {limit}: state"
              f" {state_megabytes(db):.0f} MB, peak private memory {max(samples):.0f} MB,"
              f" load {load:.1f} s, 100 changed rows {change:.2f} ms")
        require_right_rows(db)
        db.execute("DROP LIVE VIEW v")


def indexes(db: Database) -> None:
    db.execute(SHOP.format(customers=2_000_000, orders=10_000_000))
    db.execute("CREATE UNIQUE INDEX ON customers (id); CREATE INDEX ON orders (customer)")
    db.execute(f"CREATE LIVE VIEW v AS {JOIN.format('sum(amount)')}")
    load = seconds_of(lambda: db.wait("v", "10min"))
    change = change_milliseconds(db, "UPDATE customers SET region = region + 1 WHERE id = {}")
    print(f"10 million rows joined to 2 million, by indexes: state {state_megabytes(db):.3f} MB,"
          f" load {load:.1f} s, one changed row {change:.2f} ms")
    require_right_rows(db)


def sharing(db: Database) -> None:
    rows = 1_100_000
    db.execute(SHOP.format(customers=100_000, orders=1_000_000))
    db.execute("UPDATE orders SET amount = id")
    sizes = []
    for number in range(10):
        db.execute(f"CREATE LIVE VIEW v{number} AS {JOIN.format(f'sum(amount + {number})')}")
        db.wait(f"v{number}")
        sizes.append(state_megabytes(db))
    print(f"one join: {sizes[0] * 2**20 / rows:.0f} bytes a row with its two columns;"
          f" ten views of it hold {sizes[-1] / sizes[0]:.2f} times that")
    require_right_rows(db)


def seconds_until_maintained(db: Database, crashes: bool) -> tuple[float, float]:
    """From when the server accepts connections: until the view is live, and until it is loaded."""
    db.execute("CHECKPOINT")
    db.server.stop(immediately=crashes)
    db.server.start()
    db.reconnect()
    ready = re.findall(r"^(\S+ \S+) .*ready to accept", db.server.log.text(), re.MULTILINE)[-1]
    started = datetime.fromisoformat(f"{ready}Z").timestamp()
    db.wait("v", "10min")
    live = time.time() - started
    while db.status("v")["progress"] is not None:
        time.sleep(0.005)
    return live, time.time() - started


def restart(db: Database) -> None:
    for orders in 500_000, 5_000_000:
        db.execute(SHOP.format(customers=orders // 10, orders=orders))
        db.execute("VACUUM")
        for name, query in RESTARTED.items():
            db.execute(f"CREATE MATERIALIZED VIEW v AS {query}")
            db.server.restart()
            db.reconnect()
            refresh = seconds_of(lambda: db.execute("REFRESH MATERIALIZED VIEW v"))
            db.execute("ALTER MATERIALIZED VIEW v SET ACCESS METHOD live")
            db.wait("v", "10min")
            print(f"{name} of {orders:,} orders: REFRESH {refresh:.2f} s")
            for event, crashes in ("restart", False), ("crash", True):
                live, loaded = seconds_until_maintained(db, crashes)
                print(f"  after a {event}: live in {live:.2f} s ({live / refresh:.2f}),"
                      f" loaded in {loaded:.2f} s ({loaded / refresh:.2f})")
            require_right_rows(db)
            db.execute("DROP LIVE VIEW v")
        db.execute("DROP TABLE orders, customers")


def main() -> None:
    parts = {"spill": spill, "indexes": indexes, "sharing": sharing, "restart": restart}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    with temporary_installation() as installation:
        for name in [only] if only else parts:
            with (temporary_server(SETTINGS, installation) as server,
                  temporary_database(server) as db):
                parts[name](db)
                server.log.check()


if __name__ == "__main__":
    main()
