"""Shows a view that joins and aggregates two tables while orders stream in."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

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
        has_failed = writer.poll() not in (None, 0)
        writer.terminate()
    if has_failed:
        sys.exit("the writer failed")


def watch(db: Database, program: Path) -> None:
    """Without a terminal the table is printed anew each time, and so less often."""
    pace = [] if sys.stdin.isatty() and sys.stdout.isatty() else ["--interval=2000"]
    command = [str(program), "watch", "revenue", *pace]
    with subprocess.Popen(command, env=db.server.client_environment(db.name)) as watcher:
        with contextlib.suppress(subprocess.TimeoutExpired):
            watcher.wait(SECONDS)
        watcher.terminate()
    if watcher.returncode != 0:
        sys.exit("live-views watch failed")


def main() -> None:
    print("Starting a throwaway server and loading 200,000 orders.\n", flush=True)
    with temporary_server({}) as server, temporary_database(server) as db:
        program = server.installation.install_cli()
        db.execute(TABLES)
        print(VIEW, end="\n\n")
        db.execute(VIEW)
        db.wait("revenue")
        print("live-views watch revenue  # under 2,000 writes a second\n", flush=True)
        with stream_of_writes(db):
            watch(db, program)
        subprocess.run([program, "watch", "revenue", "--once"], check=True,
                       env=db.server.client_environment(db.name))
        db.assert_stored_equals_query("revenue")
        print("\nThe stored rows equal the query's, and nothing was refreshed.")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
