"""Views whose state is in the tables' own indexes, or on disk."""

import random

import pytest

from harness.server import wait_until
from load import Writers

# With this limit, a table of a few thousand rows counts as large.
SMALL_MEMORY = {"live_views.memory_limit": "1MB"}

SHOP = """
CREATE TABLE customers (id int PRIMARY KEY, name text UNIQUE, region int, score int);
CREATE TABLE orders (id bigint, customer bigint, name text, amount int, filler text);
INSERT INTO customers SELECT i, 'c' || i, i % 5, i % 7 FROM generate_series(1, 5000) i;
INSERT INTO orders SELECT i, nullif(i % 6000, 17), 'c' || i % 5500, i % 3, repeat('x', 200)
  FROM generate_series(1, 20000) i;
CREATE INDEX by_customer ON orders (customer);
CREATE INDEX ON orders (name, amount);
ANALYZE;
"""

JOINS = {
    "sums": "SELECT region, sum(amount), count(*) FROM orders o"
            " JOIN customers c ON c.id = o.customer GROUP BY 1",
    "by_text": "SELECT c.id, amount * 2 AS twice FROM orders o JOIN customers c USING (name)"
               " WHERE amount > 0 AND score <> 3",
    "outer_rows": "SELECT c.id, amount FROM customers c LEFT JOIN orders o"
                  " ON c.id = o.customer AND amount <> score",
    "idle": "SELECT id FROM customers c WHERE NOT EXISTS"
            " (SELECT FROM orders WHERE customer = c.id AND amount > 0)",
    "pairs": "SELECT a.amount, count(*) FROM orders a JOIN orders b USING (customer) GROUP BY 1",
    "on_view": "SELECT region, count(*) FROM by_text JOIN customers USING (id) GROUP BY 1",
}


def operators(db, view):
    db.wait(view)
    return db.rows("SELECT operator, detail FROM live_views.explain(%s::regclass)", [view])


def probes(db, view):
    return sum(name == "Index Arrangement" for name, _ in operators(db, view))


def change_shop(session, rng):
    key, other = rng.randint(1, 6000), rng.randint(1, 6000)
    session.execute(rng.choice([
        f"UPDATE orders SET customer = {other} WHERE customer = {key}",
        f"UPDATE orders SET amount = {key % 3} WHERE customer = {key};"
        f"UPDATE customers SET region = {other % 5}, score = {other % 7} WHERE id = {key}",
        f"DELETE FROM customers WHERE id = {key}",
        f"INSERT INTO customers VALUES ({key}, 'c{key}', 1, 2) ON CONFLICT DO NOTHING",
        f"INSERT INTO orders VALUES (0, {key}, 'c{other}', 1), (0, {key} + 2^32, NULL, 1)",
        f"DELETE FROM orders WHERE customer = {key}",
    ]))


@pytest.fixture
def shop(private_db):
    db = private_db(SMALL_MEMORY)
    db.execute(SHOP)
    return db


def test_joins_on_indexes_stay_right_under_writes_and_locks(shop):
    with Writers(shop, 1, change_shop) as writers:
        for view, query in JOINS.items():
            shop.execute(f"CREATE LIVE VIEW {view} AS {query}")
        for table in ["orders", "customers"] * 3:
            writers.wait_for_commits(200)
            shop.execute(f"BEGIN; LOCK {table}; SELECT pg_sleep(0.06); COMMIT")
            for view in JOINS:
                assert shop.rows("SELECT * FROM live_views.verify(%s::regclass)", [view]) == []
    for view in JOINS:
        shop.assert_stored_equals_query(view)
        assert probes(shop, view) > 0, operators(shop, view)
    assert shop.status("sums")["state_bytes"] < 10_000


def test_a_view_follows_its_index_as_that_goes_and_comes(shop):
    shop.execute(f"CREATE LIVE VIEW v AS {JOINS['sums']}")
    assert probes(shop, "v") == 2
    rng = random.Random(1)

    shop.execute("DROP INDEX by_customer; UPDATE customers SET region = 9 WHERE id < 9")
    shop.assert_stored_equals_query("v")
    [advice] = [detail for _, detail in operators(shop, "v") if "CREATE INDEX" in (detail or "")]
    assert probes(shop, "v") == 1

    shop.execute(advice[advice.index("CREATE INDEX"):])
    wait_until(lambda: shop.execute("ANALYZE orders") or probes(shop, "v") == 2, "the new plan")
    for _ in range(50):
        change_shop(shop, rng)
    shop.assert_stored_equals_query("v")


def test_a_table_that_is_only_looked_up_is_never_scanned(shop):
    shop.execute("CREATE TABLE picks (id int); INSERT INTO picks VALUES (3), (4), (4); ANALYZE")
    shop.execute("CREATE LIVE VIEW v AS SELECT id, region FROM picks JOIN customers USING (id)")
    shop.assert_stored_equals_query("v")
    assert shop.value("SELECT changes FROM live_views.explain('v') WHERE detail = 'customers'") == 0
    shop.execute("UPDATE customers SET region = 9 WHERE id IN (4, 5); INSERT INTO picks VALUES (5)")
    shop.assert_stored_equals_query("v")


def test_state_beyond_the_limit_goes_to_disk(private_db):
    db = private_db({"live_views.memory_limit": "4MB"})
    db.execute("CREATE TABLE t AS SELECT i, md5(i::text) FROM generate_series(1, 150000) i")
    db.execute("CREATE LIVE VIEW v AS SELECT min(md5), count(DISTINCT i) FROM t")
    db.assert_incremental("v")
    db.execute("DELETE FROM t WHERE md5 < '1'; UPDATE t SET i = 1 WHERE i % 5 = 0")
    db.assert_stored_equals_query("v")
    assert db.status("v")["state_bytes"] > 8 << 20

    def spilled():
        return sum(file.stat().st_blocks * 512
                   for file in (db.server.data / "base" / "pgsql_tmp").iterdir())

    most = spilled()
    assert most > 4 << 20
    db.execute("SELECT live_views.pause('v')")
    wait_until(lambda: spilled() < most, "the disk space to be freed")


def test_a_change_to_most_rows_is_recomputed_and_then_followed_again(db):
    db.execute("CREATE TABLE t AS SELECT i, i % 7 AS kind, 0 AS unused"
               " FROM generate_series(1, 300000) i;"
               "CREATE LIVE VIEW v AS SELECT kind, sum(i) FROM t GROUP BY 1;"
               "CREATE LIVE VIEW above AS SELECT max(sum) FROM v")
    db.wait("above")
    db.execute("UPDATE t SET kind = 8 WHERE i = 5; UPDATE t SET unused = 1")
    db.wait("v")
    assert db.value("SELECT changes FROM live_views.explain('v') WHERE id = 1") == 300002
    db.execute("UPDATE t SET i = i + kind")
    for change in "SELECT", "DELETE FROM t WHERE i < 9", "UPDATE t SET kind = 9 WHERE i = 99":
        db.execute(change)
        for view in "v", "above":
            db.assert_stored_equals_query(view)
    db.assert_incremental("v")
    assert db.status("v")["rows_in"] < 20
