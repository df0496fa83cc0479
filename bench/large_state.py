"""Memory and restarts: state in tables' indexes, on disk, and shared between views."""

import argparse
import contextlib
import statistics
import threading
from collections.abc import Iterator

from harness.database import Database, temporary_database
from harness.server import Settings, temporary_installation, temporary_server
from measuring import private_megabytes, require_right_rows, seconds_of, seconds_until_fresh

SETTINGS: Settings = {"shared_buffers": "2GB", "max_wal_size": "8GB", "fsync": "off"}
SHOP = """
CREATE TABLE customers AS SELECT i AS id, i % 50 AS region FROM generate_series(1, {customers}) i;
CREATE TABLE orders AS SELECT i AS id, 1 + i % {customers} AS customer, i % 97 AS amount
  FROM generate_series(1, {orders}) i;
ANALYZE"""
JOIN = "SELECT region, {} FROM orders JOIN customers c ON c.id = customer GROUP BY 1"


def megabytes(db: Database) -> float:
    """The state of all views, with each shared operator counted once."""
    return float(db.value("SELECT sum(e.state_bytes::float / e.views) / 2^20"
                          " FROM live_views.status s, live_views.explain(s.view) e"))


def set_memory_limit(db: Database, limit: str) -> None:
    db.execute(f"ALTER SYSTEM SET live_views.memory_limit = '{limit}'")
    db.execute("SELECT pg_reload_conf()")


@contextlib.contextmanager
def watching_memory(process: int) -> Iterator[list[float]]:
    samples: list[float] = []
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.01):
            samples.append(private_megabytes(process))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield samples
    finally:
        done.set()
        watcher.join()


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
        with watching_memory(db.worker("dataflow")) as samples:
            load = seconds_of(lambda: db.wait("v", "10min"))
            change = change_milliseconds(
                db, "UPDATE t SET x = -x WHERE i BETWEEN {0} AND {0} + 99")
        print(f"min and count(DISTINCT) of 4 million values, limit {limit}: state"
              f" {megabytes(db):.0f} MB, peak private memory {max(samples):.0f} MB,"
              f" load {load:.1f} s, 100 changed rows {change:.2f} ms")
        require_right_rows(db)
        db.execute("DROP LIVE VIEW v")


def indexes(db: Database) -> None:
    db.execute(SHOP.format(customers=2_000_000, orders=10_000_000))
    db.execute("CREATE UNIQUE INDEX ON customers (id); CREATE INDEX ON orders (customer)")
    db.execute(f"CREATE LIVE VIEW v AS {JOIN.format('sum(amount)')}")
    load = seconds_of(lambda: db.wait("v", "10min"))
    change = change_milliseconds(db, "UPDATE customers SET region = region + 1 WHERE id = {}")
    print(f"10 million rows joined to 2 million, by indexes: state {megabytes(db):.3f} MB,"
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
        sizes.append(megabytes(db))
    print(f"one join: {sizes[0] * 2**20 / rows:.0f} bytes a row with its two columns;"
          f" ten views of it hold {sizes[-1] / sizes[0]:.2f} times that")
    require_right_rows(db)


def restart(db: Database) -> None:
    for orders in 500_000, 5_000_000:
        db.execute(SHOP.format(customers=orders // 10, orders=orders))
        db.execute(f"CREATE MATERIALIZED VIEW v AS {JOIN.format('sum(amount)')}")
        db.server.restart()
        db.reconnect()
        refresh = seconds_of(lambda: db.execute("REFRESH MATERIALIZED VIEW v"))
        db.execute("ALTER MATERIALIZED VIEW v SET ACCESS METHOD live")
        db.wait("v", "10min")
        db.server.restart()
        db.reconnect()
        load = seconds_of(lambda: db.wait("v", "10min"))
        print(f"restart with {orders:,} orders: maintained after {load:.2f} s,"
              f" REFRESH {refresh:.2f} s: {load / refresh:.2f}")
        require_right_rows(db)
        db.execute("DROP TABLE orders, customers CASCADE")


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
