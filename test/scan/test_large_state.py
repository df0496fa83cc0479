"""Views whose state is in the tables' own indexes, or on disk."""

import random

import pytest

from harness.server import SANITIZED, private_memory, wait_until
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
    "outer_part": "SELECT c.id, left(o.name, 2) FROM customers c LEFT JOIN orders o"
                  " ON c.id = o.customer AND amount > 0",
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


def test_part_of_a_value_is_looked_up_for_an_outer_join_too(shop):
    shop.execute(f"CREATE LIVE VIEW v AS {JOINS['outer_part']}")
    assert "Arrangement" not in dict(operators(shop, "v"))
    assert probes(shop, "v") > 0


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
    if SANITIZED:  # Its small blocks are not in slabs, and so never free a whole page.
        return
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


def test_a_join_that_few_rows_pass_is_recomputed_after_a_smaller_change(db):
    db.execute("CREATE TABLE t AS SELECT i, i % 1000 AS key FROM generate_series(1, 200000) i;"
               "CREATE TABLE keys AS SELECT generate_series(0, 999) AS key")
    for view, below in ("few", 5), ("many", 1000):
        db.execute(f"CREATE LIVE VIEW {view} AS SELECT sum(i) FROM t JOIN keys USING (key)"
                   f" WHERE keys.key < {below}")
        db.wait(view)
    db.execute("UPDATE t SET i = -i WHERE i <= 50000")
    for view, rows_in in ("few", 0), ("many", 50000):
        db.assert_stored_equals_query(view)
        assert db.status(view)["rows_in"] == rows_in


ITEMS = """
CREATE TABLE items AS
  SELECT i AS id, nullif(i / 3, 5) AS bin, i % 2 AS side, (i % 100)::numeric AS price
  FROM generate_series(1, 6000) i;
CREATE INDEX ON items (id)"""


def change_items(db, rng):
    near = f"id BETWEEN {(low := rng.choice([10, rng.randint(1, 6000)]))} AND {low + 9}"
    db.execute(rng.choice([
        f"DELETE FROM items WHERE {near}",
        f"UPDATE items SET price = price * 1.0 WHERE {near} AND random() < 0.5",
        f"UPDATE items SET bin = nullif(id / 3 + {rng.randrange(3)}, 5) WHERE {near}",
        f"INSERT INTO items SELECT 6000 + nextval('ids'), bin, side, price FROM items WHERE {near}",
    ]))


@pytest.fixture
def items(private_db):
    db = private_db(SMALL_MEMORY)
    db.execute(ITEMS + "; CREATE SEQUENCE ids; SELECT setseed(0.5)")
    return db


def result_of(db, view):
    db.wait(view)
    return db.rows("SELECT detail, state_bytes FROM live_views.explain(%s::regclass)"
                   " WHERE operator = 'Result'", [view])[0]


@pytest.mark.parametrize("columns, index", [
    ("id, bin, price", "UNIQUE INDEX own ON v (id)"),
    ("bin, side, price", "INDEX own ON v (bin DESC, (price + 1))"),
])
def test_a_view_finds_its_rows_by_its_own_index(items, columns, index):
    items.execute(f"CREATE LIVE VIEW v AS SELECT {columns} FROM items;"
                  "CREATE LIVE VIEW above AS SELECT sum(price), count(bin) FROM v;"
                  "CREATE INDEX ON v (price); ANALYZE v")
    detail, state_bytes = result_of(items, "v")
    assert detail.startswith("freed by CREATE INDEX ON public.v (") and state_bytes > 64_000
    rng = random.Random(4)
    for command in f"CREATE {index}", "REFRESH LIVE VIEW v", "DROP INDEX own", f"CREATE {index}":
        items.execute(command)
        for _ in range(15):
            change_items(items, rng)
            items.wait("v")
        for view in "v", "above":
            items.assert_stored_equals_query(view)
        assert (result_of(items, "v") == ("by index own", 0)) == (command != "DROP INDEX own")
    assert "rebuilding" not in items.server.log.text()


def test_a_view_gives_up_an_index_in_which_many_rows_share_a_key(items):
    items.execute("CREATE LIVE VIEW v AS SELECT nullif(id * side, 0) AS odd, id FROM items;"
                  "CREATE UNIQUE INDEX own ON v (odd)")
    assert result_of(items, "v") == ("by index own", 0)
    items.execute("DELETE FROM items WHERE id % 7 = 0")
    items.assert_stored_equals_query("v")
    assert result_of(items, "v")[1] > 0
    assert "rebuilding" not in items.server.log.text()


def test_values_that_no_retraction_needs_are_not_kept(db):
    db.execute("CREATE TABLE t AS SELECT i, i % 10 AS kind, repeat(md5(i::text), 20) AS wide"
               " FROM generate_series(1, 20000) i; CREATE TABLE kinds AS SELECT 1 AS kind; ANALYZE")
    for query in ["SELECT kind, count(wide), sum(i), avg(length(wide)) FROM t GROUP BY 1",
                  "SELECT kind FROM kinds k WHERE EXISTS (SELECT wide FROM t WHERE kind = k.kind)",
                  "SELECT count(*) FROM t JOIN kinds USING (kind) WHERE wide > '1'",
                  "SELECT max(kind), count(DISTINCT kind) FROM t WHERE i > 5",
                  "SELECT wide FROM t WHERE i % 5000 = 0 ORDER BY i LIMIT 1"]:
        db.execute(f"CREATE LIVE VIEW v AS {query}")
        db.assert_incremental("v")
        assert db.status("v")["state_bytes"] < 20_000, query
        db.execute("DROP LIVE VIEW v")


def test_dropping_a_view_frees_what_only_it_used(db):
    db.execute("CREATE TABLE t AS SELECT i, repeat(md5(i::text), 30) AS wide"
               " FROM generate_series(1, 80000) i;"
               "CREATE LIVE VIEW small AS SELECT count(*) FROM t")
    db.wait("small")
    worker = db.worker("dataflow")
    for view, result in ("first", "count(*)"), ("second", "max(length(wide))"):
        db.execute(f"CREATE LIVE VIEW {view} AS SELECT {result}, min(left(wide, 1))"
                   " FROM (SELECT DISTINCT wide FROM t) d")
        db.wait(view)
    shared = "SELECT views FROM live_views.explain('second') WHERE operator = 'Distinct'"
    wait_until(lambda: db.value(shared) == 2, "the views to share their operators")
    size = db.status("second")["state_bytes"]
    most = private_memory(worker)

    db.execute("DROP LIVE VIEW first; DELETE FROM t WHERE wide < '01'")
    db.assert_stored_equals_query("second")
    assert db.value(shared) == 1
    db.execute("DROP LIVE VIEW second")
    wait_until(lambda: private_memory(worker) < most - size / 2, "the memory to be freed")
