"""The recipes of docs/scaling.md, on separate servers. The standby's is in test_replication.py."""

import psycopg
import pytest

from harness.database import Database
from shop import ROWS, TABLES, VIEWS, WRITES, assert_right, create_views, failure


@pytest.fixture
def node(private_server):
    """Starts a server, and gives a session on it."""
    sessions = []

    def start(settings=None):
        sessions.append(Database(private_server({"wal_retrieve_retry_interval": 100,
                                                 **(settings or {})})))
        return sessions[-1]

    yield start
    for session in sessions:
        session.close()


def subscribe(subscriber, primary, name):
    source = primary.server.conninfo().replace("'", "''")
    subscriber.execute(f"CREATE SUBSCRIPTION {name} CONNECTION '{source}' PUBLICATION {name}")


def catch_up(subscriber, primary, name, timeout="60s"):
    subscriber.execute("SELECT live_views.wait_for_publisher(%s, %s, %s)",
                       [name, primary.value("SELECT pg_current_wal_lsn()"), timeout])


def test_maintenance_on_a_subscriber_with_fresh_reads(node):
    primary, subscriber = node({"shared_preload_libraries": ""}), node()
    primary.execute(f"{TABLES}; {ROWS}; CREATE PUBLICATION shop FOR TABLE orders, customers;"
                    "CREATE TABLE unpublished (n int)")
    subscriber.execute(f"CREATE EXTENSION live_views; {TABLES}")
    subscribe(subscriber, primary, "shop")
    create_views(subscriber)
    for turn in range(100):
        primary.execute(WRITES)
        if turn % 2:
            primary.execute("INSERT INTO unpublished VALUES (1)")
        catch_up(subscriber, primary, "shop")
        assert subscriber.multiset("TABLE revenue") == primary.multiset(VIEWS["revenue"])
    assert_right(subscriber)

    failure(subscriber, "SELECT live_views.wait_for_publisher('other', '0/0')",
            psycopg.errors.UndefinedObject)
    failure(subscriber, "SELECT live_views.wait_for_publisher('shop', 'F/0', '50ms')",
            psycopg.errors.QueryCanceled)


def test_sources_split_over_subscribers(node):
    per_customer = "SELECT customer, sum(amount) AS total FROM orders GROUP BY customer"
    primary = node({"shared_preload_libraries": ""})
    primary.execute(f"""
        {TABLES}; {ROWS};
        CREATE UNIQUE INDEX orders_identity ON orders (customer, id);
        ALTER TABLE orders ALTER customer SET NOT NULL,
          REPLICA IDENTITY USING INDEX orders_identity;
        CREATE EXTENSION postgres_fdw;
        CREATE TABLE totals (customer int, total numeric) PARTITION BY RANGE (customer)""")
    shards = {}
    for name, low, high in [("low", 0, 6), ("high", 6, 100)]:
        shard = shards[name] = node()
        primary.execute(f"""
            CREATE PUBLICATION {name} FOR TABLE orders
              WHERE (customer >= {low} AND customer < {high});
            CREATE SERVER {name} FOREIGN DATA WRAPPER postgres_fdw
              OPTIONS (host '{shard.server.directory}', dbname 'postgres', async_capable 'on');
            CREATE USER MAPPING FOR CURRENT_USER SERVER {name} OPTIONS (user 'postgres');
            CREATE FOREIGN TABLE totals_{name} PARTITION OF totals
              FOR VALUES FROM ({low}) TO ({high}) SERVER {name} OPTIONS (table_name 'totals')""")
        shard.execute(f"CREATE EXTENSION live_views; {TABLES};"
                      f"CREATE LIVE VIEW totals AS {per_customer}")
        subscribe(shard, primary, name)

    def write():
        primary.execute(f"{WRITES}; UPDATE orders SET customer = 13 - customer WHERE id % 5 = 0")

    def assert_whole_is_right():
        for name, shard in shards.items():
            catch_up(shard, primary, name)
        primary.assert_read_equals_query("totals", per_customer)
        for shard in shards.values():
            assert_right(shard, ["totals"])

    assert_whole_is_right()
    write()
    assert_whole_is_right()
    shards["high"].server.kill()
    write()
    failure(primary, "TABLE totals", psycopg.OperationalError)
    shards["high"].server.start()
    shards["high"].reconnect()
    assert_whole_is_right()
