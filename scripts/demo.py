"""Shows a view that joins and aggregates two tables while orders stream in."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Iterator

from harness.database import Database, temporary_database
from harness.server import temporary_server

SECONDS = 10

TABLES = """
CREATE TABLE customers (id int PRIMARY KEY, region text NOT NULL);
CREATE TABLE orders (id bigserial PRIMARY KEY, customer int NOT NULL, amount numeric(8, 2));
INSERT INTO customers
  SELECT id, (ARRAY['Africa', 'Americas', 'Asia', 'Europe', 'Oceania'])[1 + id % 5]
  FROM generate_series(1, 1000) AS id;
INSERT INTO orders (customer, amount)
  SELECT 1 + n % 1000, 100 * random() FROM generate_series(1, 200000) AS n;
ANALYZE;
"""

VIEW = """\
CREATE LIVE VIEW revenue AS
  SELECT region, count(*) AS orders, sum(amount) AS total, max(amount) AS largest
  FROM orders JOIN customers ON customers.id = orders.customer
  GROUP BY region;"""

WRITES = r"""
\set customer random(1, 1000)
\set old_order random(1, 200000)
INSERT INTO orders (customer, amount) VALUES (:customer, 1000 * random());
UPDATE orders SET amount = amount / 2 WHERE id = :old_order;
"""


@contextlib.contextmanager
def stream_of_writes(db: Database) -> Iterator[None]:
    command = ["pgbench", "--no-vacuum", "--file=-", "--rate=1000", f"--time={SECONDS}"]
    with subprocess.Popen(command, env=db.server.client_environment(db.name), text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as writer:
        assert writer.stdin
        writer.stdin.write(WRITES)
        writer.stdin.close()
        yield
    if writer.returncode != 0:
        sys.exit("the writer failed")


def frame(db: Database) -> list[str]:
    started = time.perf_counter()
    rows = db.rows("SELECT * FROM revenue ORDER BY region")
    milliseconds = 1000 * (time.perf_counter() - started)
    layout = "  {:<10}{:>9}{:>15}{:>10}"
    return [f"SELECT * FROM revenue;  -- every commit so far, in {milliseconds:.1f} ms",
            layout.format("region", "orders", "total", "largest"),
            *(layout.format(*row) for row in rows), ""]


def watch(db: Database) -> None:
    in_place = sys.stdout.isatty()
    deadline = time.monotonic() + SECONDS
    erase = ""
    while time.monotonic() < deadline:
        lines = frame(db)
        print(erase + "\n".join(lines), flush=True)
        erase = f"\x1b[{len(lines)}A\x1b[J" if in_place else ""
        time.sleep(0.1 if in_place else 2)


def main() -> None:
    print("Starting a throwaway server and loading 200,000 orders.\n", flush=True)
    with temporary_server({}) as server, temporary_database(server) as db:
        db.execute(TABLES)
        print(VIEW, end="\n\n")
        db.execute(VIEW)
        db.wait("revenue")
        with stream_of_writes(db):
            watch(db)
        db.assert_stored_equals_query("revenue")
        print("The stored rows equal the query's, and nothing was refreshed. Removing the server.")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
