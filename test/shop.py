"""A small schema with a view of each main kind, for tests of what happens around views."""

import subprocess

import psycopg
import pytest

from harness.server import wait_until

TABLES = """
CREATE TABLE customers (id int PRIMARY KEY, region text, note text);
CREATE TABLE orders (
  id serial PRIMARY KEY, spare int, customer int, amount numeric, placed timestamptz);
CREATE INDEX orders_customer ON orders (customer);
"""

ROWS = """
INSERT INTO customers SELECT id, 'region ' || id % 3 FROM generate_series(1, 10) AS id;
INSERT INTO orders (customer, amount, placed)
  SELECT 1 + n % 12, n, timestamptz '2020-01-01 00:00Z' + n * interval '5 hours'
  FROM generate_series(1, 60) AS n;
"""

VIEWS = {
    "revenue": """SELECT region, count(*) AS orders, sum(amount) AS total, max(amount) AS largest
                  FROM orders JOIN customers ON customers.id = customer GROUP BY region""",
    "large_orders": "SELECT id, customer, amount FROM orders WHERE amount > 30",
    "grand_total": "SELECT sum(total) AS total FROM revenue",
}

WRITES = """
INSERT INTO orders (customer, amount, placed) VALUES (1, 500, '2020-03-01 23:30Z'), (2, 7, NULL);
UPDATE orders SET amount = amount + 11 WHERE id % 4 = 0;
DELETE FROM orders WHERE id = (SELECT min(id) FROM orders);
UPDATE customers SET region = region || '+' WHERE id = 2;
"""


def create_views(db):
    for view, query in VIEWS.items():
        db.execute(f"CREATE LIVE VIEW {view} AS {query}")


def open_shop(db):
    db.execute(TABLES + ROWS)
    create_views(db)
    assert_right(db)
    return db


def assert_reads_right(db, views=VIEWS):
    for view in views:
        db.assert_read_equals_query(view)


def assert_right(db, views=VIEWS):
    assert_reads_right(db, views)
    for view in views:
        db.assert_stored_equals_query(view)
        assert db.status(view)["state"] == "live"


def assert_maintained(db, views=VIEWS, writes=WRITES):
    """The views are right now, and after more writes."""
    assert_right(db, views)
    db.execute(writes)
    assert_right(db, views)


def await_state(db, view, state):
    wait_until(lambda: db.status(view)["state"] == state, f"{view} to be {state}")


def await_replay(primary, standby):
    primary.execute("SELECT pg_logical_emit_message(true, 'flush', '')")
    position = primary.value("SELECT pg_current_wal_flush_lsn()")
    wait_until(lambda: standby.value("SELECT pg_last_wal_replay_lsn() >= %s", [position]), "replay")


def client(db, *command):
    subprocess.run(command, env=db.server.client_environment(db.name), check=True,
                   stdout=subprocess.DEVNULL)


def failure(db, statement, kind=psycopg.Error):
    """The diagnostics of a statement that must fail."""
    with pytest.raises(kind) as raised:
        db.execute(statement)
    return raised.value.diag
