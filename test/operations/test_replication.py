"""Views on standbys and logical subscribers, and beside publications."""

import pytest

from harness.database import Database, temporary_database
from harness.server import wait_until
from load import Writers
from shop import (TABLES, VIEWS, WRITES, assert_maintained, assert_reads_right,
                  assert_right, await_replay, create_views, open_shop)


def test_a_standby_serves_views_and_maintains_them_once_promoted(private_db, copy_server):
    primary = open_shop(private_db())
    server = copy_server(primary.server)
    server.start()
    with Database(server, primary.name) as standby:
        primary.execute(WRITES)
        assert_right(primary)
        await_replay(primary, standby)
        assert_reads_right(standby)
        assert len(standby.rows("TABLE live_views.status")) == len(VIEWS)

        with primary.stopped_worker("dataflow"):
            primary.execute(WRITES)
            await_replay(primary, standby)
            assert standby.value("SELECT pg_promote()")
        assert_maintained(standby)


def test_writers_and_views_go_on_while_a_synchronous_standby_is_away(private_db, copy_server):
    primary = open_shop(private_db())
    server = copy_server(primary.server)
    server.start()
    primary.execute("ALTER SYSTEM SET synchronous_standby_names = '*'")
    primary.execute("SELECT pg_reload_conf()")
    wait_until(lambda: primary.rows("SELECT FROM pg_stat_replication WHERE sync_state = 'sync'"),
               "the standby to be synchronous")
    assert_maintained(primary)

    server.stop()
    primary.execute("SET synchronous_commit = local")
    with Writers(primary, 1, lambda session, _: session.execute(
            "INSERT INTO orders (customer, amount) VALUES (1, 1000)")):
        try:
            wait_until(lambda: primary.rows(
                "SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
                " AND backend_type = 'client backend'"), "a commit to wait")
            # That commit is in the WAL, but no one may see it yet.
            assert_maintained(primary)
        finally:
            server.start()
    assert_maintained(primary)
    primary.execute("ALTER SYSTEM RESET synchronous_standby_names")
    primary.execute("SELECT pg_reload_conf()")


@pytest.mark.parametrize("published", ["ALL TABLES", "TABLE customers, orders (id, amount)"])
def test_a_publication_does_not_get_in_the_way(db, published):
    db.execute(f"{TABLES}; CREATE PUBLICATION everything FOR {published}")
    create_views(db)
    db.execute("SELECT * FROM live_views.subscribe('revenue')")
    db.execute("INSERT INTO customers VALUES (1, 'north'), (2, 'south')")
    assert_maintained(db)
    assert_maintained(db)
    assert db.rows("SELECT DISTINCT relreplident::text FROM pg_class"
                   " WHERE relname IN ('orders', 'customers')") == [("d",)]
    assert db.rows("SELECT FROM pg_trigger WHERE tgrelid = 'orders'::regclass") == []


def test_views_on_a_logical_subscriber(private_db):
    publisher = open_shop(private_db())
    publisher.execute("CREATE PUBLICATION shop FOR TABLE orders, customers")
    with temporary_database(publisher.server) as subscriber:
        subscriber.execute(TABLES)
        create_views(subscriber)
        assert_right(subscriber)
        publisher.execute("SELECT pg_create_logical_replication_slot('shop', 'pgoutput')")
        source = publisher.server.conninfo(publisher.name).replace("'", "''")
        subscriber.execute(f"CREATE SUBSCRIPTION shop CONNECTION '{source}' PUBLICATION shop"
                           " WITH (create_slot = false)")
        for change in [WRITES, WRITES, "TRUNCATE orders", WRITES]:
            publisher.execute(change)
            for table in ["TABLE orders", "TABLE customers"]:
                wait_until(lambda: subscriber.multiset(table) == publisher.multiset(table), table)
            assert_right(subscriber)
            assert subscriber.stored("revenue") == publisher.stored("revenue")
        subscriber.execute("DROP SUBSCRIPTION shop")
