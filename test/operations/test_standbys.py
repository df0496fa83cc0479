"""A standby never passes off the rows of a view that has stopped as current."""

import psycopg
import pytest

from harness.database import Database
from harness.server import wait_until
from shop import (WRITES, assert_reads_right, assert_right, await_replay, await_state,
                  client, failure, open_shop)

HALTS = "SELECT count(*) FROM live_views.change_log WHERE stream = 0"


@pytest.fixture
def pair(private_db, copy_server):
    primary = open_shop(private_db())
    server = copy_server(primary.server)
    server.start()
    with Database(server, primary.name) as standby:
        yield primary, standby


def states(db):
    return dict(db.rows("SELECT view::text, state FROM live_views.status"))


def is_computed(db, view):
    return "Live View Query" in str(db.rows(f"EXPLAIN ANALYZE TABLE {view}"))


def test_a_paused_view_and_its_dependents_run_their_queries(pair):
    primary, standby = pair
    primary.execute("SELECT live_views.create_subscription('s', 'revenue')")
    primary.execute("SELECT live_views.pause('revenue')")
    primary.execute(WRITES)
    primary.wait("large_orders")
    await_replay(primary, standby)
    assert states(standby) == {"revenue": "paused", "grand_total": "behind",
                               "large_orders": "standby"}
    assert_reads_right(standby)
    assert not is_computed(standby, "large_orders")
    assert "paused" in failure(standby, "SELECT live_views.subscribe('revenue')").message_primary
    with standby.setting("live_views.max_staleness", -1):
        assert standby.multiset("TABLE revenue") != primary.multiset("TABLE revenue")

    # Resumed, but not yet caught up.
    with primary.stopped_worker("dataflow"):
        primary.execute("SELECT live_views.resume('revenue')")
        await_replay(primary, standby)
        assert_reads_right(standby)
    assert_right(primary)
    await_replay(primary, standby)
    assert set(states(standby).values()) == {"standby"}
    assert not is_computed(standby, "grand_total")
    assert_reads_right(standby)


def test_a_failed_view_raises_until_it_heals(pair, tmp_path):
    primary, standby = pair
    primary.execute("""CREATE LIVE VIEW numbers AS SELECT note::int FROM customers;
                       CREATE LIVE VIEW counted AS SELECT count(note) FROM numbers;
                       CREATE ROLE stranger""")
    primary.wait("counted")
    primary.execute("UPDATE customers SET note = 'secret' WHERE id = 1")
    await_state(primary, "counted", "error")
    await_replay(primary, standby)
    for view in ["numbers", "counted"]:
        failure(standby, f"TABLE {view}", psycopg.errors.InvalidTextRepresentation)
        assert standby.status(view)["state"] == "error"
        assert "secret" in standby.status(view)["error"]
    with standby.setting("role", "stranger"):
        assert "secret" not in str(standby.rows("TABLE live_views.status"))
        for query in ["TABLE numbers", "SELECT live_views.subscribe('numbers')"]:
            failure(standby, query, psycopg.errors.InsufficientPrivilege)
    client(primary, "pg_dump", "--no-sync", "--file", tmp_path / "dump")
    assert "invalid input" not in (tmp_path / "dump").read_text()

    primary.execute("DROP LIVE VIEW counted")
    assert primary.value(HALTS) == 1
    # Another worker finds it healed than the one that found it failed.
    with primary.stopped_worker("dataflow"):
        primary.execute("UPDATE customers SET note = 7")
        primary.execute("SELECT pg_terminate_backend(%s)", [primary.worker("dataflow")])
    await_state(primary, "numbers", "live")
    await_replay(primary, standby)
    assert primary.value(HALTS) == 0
    assert standby.status("numbers")["state"] == "standby"
    assert_reads_right(standby, ["numbers"])


def test_a_view_that_cannot_store_its_rows_is_computed(pair):
    primary, standby = pair
    primary.execute("CREATE UNIQUE INDEX ON large_orders (amount)")
    primary.execute("UPDATE orders SET amount = 100")
    await_state(primary, "large_orders", "error")
    await_replay(primary, standby)
    assert_reads_right(standby, ["large_orders"])


def test_a_recursion_without_end_is_not_run(pair):
    primary, standby = pair
    primary.execute("""CREATE TABLE t AS SELECT 0 AS n;
                       CREATE LIVE VIEW v AS WITH RECURSIVE r(i) AS (
                         SELECT n FROM t UNION ALL SELECT i FROM r WHERE i > 0) TABLE r""")
    primary.wait("v")
    primary.execute("UPDATE t SET n = 1")
    await_state(primary, "v", "error")
    await_replay(primary, standby)
    assert failure(standby, "TABLE v").message_primary in primary.status("v")["error"]


def test_views_are_computed_while_the_primary_cannot_maintain_them(pair):
    primary, standby = pair
    primary.server.log.expect("wal_level")
    standby.server.log.expect("primary server")
    primary.server.configure({"wal_level": "replica"})
    primary.server.restart()
    primary.reconnect()
    primary.execute(WRITES)
    await_state(primary, "revenue", "error")
    await_replay(primary, standby)
    assert_reads_right(standby)
    assert "wal_level" in standby.status("revenue")["error"]


def begin_with_unused_snapshot(db, query):
    db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    db.execute(f"PREPARE unused AS {query}")


def test_a_computed_view_sees_no_running_transaction_when_snapshots_overflow(pair):
    primary, standby = pair
    primary.execute("SELECT live_views.pause('large_orders')")
    await_state(primary, "revenue", "live")
    writer = primary.session()
    writer.execute("""BEGIN; DO $$ BEGIN FOR n IN 1..200 LOOP BEGIN
                        INSERT INTO orders (amount) VALUES (1000);
                      EXCEPTION WHEN OTHERS THEN END; END LOOP; END $$""")
    primary.execute(WRITES)
    primary.wait("revenue")
    await_replay(primary, standby)
    begin_with_unused_snapshot(standby, "TABLE large_orders")
    before = standby.multiset("TABLE large_orders")
    writer.execute("COMMIT")
    await_replay(primary, standby.session())
    assert standby.multiset("TABLE large_orders") == before
    standby.execute("COMMIT")
    assert standby.multiset("TABLE orders") == primary.multiset("TABLE orders")
    assert_reads_right(standby, ["large_orders"])


def test_a_snapshot_from_before_a_promotion_sees_no_running_transaction(pair):
    primary, standby = pair
    await_replay(primary, standby)
    reader, writer = standby.session(), standby.session()
    begin_with_unused_snapshot(reader, "TABLE large_orders")
    assert standby.value("SELECT pg_promote()")
    wait_until(lambda: set(states(standby).values()) == {"live"}, "the views to be live")
    writer.execute("BEGIN; INSERT INTO orders (id, amount) VALUES (-1, 1000)")
    standby.execute(WRITES)
    standby.wait("large_orders")
    counts = "SELECT (SELECT count(*) FROM large_orders), count(*) FROM orders WHERE amount > 30"
    before = reader.rows(counts)
    writer.execute("COMMIT")
    assert reader.rows(counts) == before
    assert standby.value("SELECT count(*) FROM orders WHERE id + 0 = -1") == 1
    assert_right(standby)
