"""Workers come and go with their views, and stand in the way of no command."""

import contextlib

import psycopg
import pytest

from harness.database import Database, temporary_database
from harness.server import wait_until
from load import Writers
from shop import (VIEWS, WRITES, assert_maintained, assert_reads_right, assert_right,
                  create_views, failure, open_shop)


def await_no_workers(db):
    wait_until(lambda: not db.rows(
        """SELECT FROM pg_stat_activity
           WHERE backend_type LIKE 'live_views %' AND datname = current_database()
           UNION ALL SELECT FROM pg_replication_slots WHERE database = current_database()"""),
        "the workers to end and free their slot")


def test_commands_on_a_database_with_workers(db):
    open_shop(db).close()
    with Database(db.server) as admin:
        admin.execute("SET statement_timeout = '20s'")
        admin.execute(f"CREATE DATABASE copied TEMPLATE {db.name}")
        db.reconnect()
        assert_maintained(db)
        with Database(db.server, "copied") as copy:
            assert_maintained(copy)
        admin.execute("ALTER DATABASE copied RENAME TO renamed")
        with Database(db.server, "renamed") as copy:
            assert_maintained(copy)
        admin.execute("SET allow_in_place_tablespaces = on")
        admin.execute("CREATE TABLESPACE elsewhere LOCATION ''")
        admin.execute("ALTER DATABASE renamed SET TABLESPACE elsewhere")
        with Database(db.server, "renamed") as copy:
            assert_maintained(copy)
        admin.execute("DROP DATABASE renamed")


def test_a_worker_that_loops_or_is_stopped_blocks_nothing(private_db):
    db = private_db()
    db.execute("""CREATE TABLE t AS SELECT 0 AS n;
                  CREATE FUNCTION spin(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
                    $$ BEGIN WHILE n > 0 LOOP PERFORM pg_sleep(0.01); END LOOP; RETURN n; END $$;
                  CREATE LIVE VIEW v AS SELECT spin(n) FROM t""")
    db.wait("v")
    db.execute("UPDATE t SET n = 1")

    def await_loop(session):
        wait_until(lambda: session.rows("SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
                                        " AND datname = current_database()"), "the worker to loop")

    await_loop(db)
    db.server.restart()
    assert "database system is shut down" in db.server.log.text()
    db.reconnect()
    await_loop(db)
    with Database(db.server) as admin:
        admin.execute("SET statement_timeout = '20s'")
        db.close()
        admin.execute(f"CREATE DATABASE copied TEMPLATE {db.name}")
        with Database(db.server, "copied") as copy:
            await_loop(copy)
            with copy.stopped_worker("capture"):
                copy.close()
                admin.execute("DROP DATABASE copied")
    db.reconnect()
    await_loop(db)
    db.execute("SET statement_timeout = '20s'")
    db.execute("DROP EXTENSION live_views CASCADE")


def test_views_go_on_after_a_drop_of_their_database_fails(db):
    open_shop(db)
    with Database(db.server) as admin:
        admin.execute("SET statement_timeout = '300ms'")
        failure(admin, f"DROP DATABASE {db.name}")
    assert_maintained(db)


def test_workers_end_with_the_last_view_and_return_with_the_next(db):
    open_shop(db)
    db.execute(f"DROP LIVE VIEW {', '.join(VIEWS)}")
    await_no_workers(db)
    create_views(db)
    assert_maintained(db)
    db.execute("DROP EXTENSION live_views CASCADE")
    await_no_workers(db)
    db.execute(WRITES)
    db.execute("CREATE EXTENSION live_views")
    create_views(db)
    assert_maintained(db)


def test_views_return_after_their_workers_are_terminated(db):
    open_shop(db)
    for kind in ["dataflow", "capture"]:
        db.server.log.expect("capture worker")
        db.execute("SELECT pg_terminate_backend(%s, 10000)", [db.worker(kind)])
        db.execute(WRITES)
        assert_maintained(db)


def test_many_databases_across_a_clean_restart(private_server):
    server = private_server()
    with contextlib.ExitStack() as cleanup:
        databases = [open_shop(cleanup.enter_context(temporary_database(server)))
                     for _ in range(8)]
        for db in databases:
            db.execute(WRITES)
        server.restart()
        assert "database system is shut down" in server.log.text()
        for db in databases:
            db.reconnect()
            assert_maintained(db)


def test_pause_and_resume(db):
    open_shop(db)
    db.execute("SELECT live_views.pause('revenue')")
    wait_until(lambda: db.status("revenue")["state"] == "paused", "the pause")
    before = db.multiset("TABLE revenue")
    db.execute(WRITES)
    assert_reads_right(db)
    assert db.multiset("TABLE grand_total") == db.multiset(
        f"SELECT sum(total) FROM ({VIEWS['revenue']}) AS revenue")
    assert_right(db, ["large_orders"])
    with db.setting("live_views.max_staleness", -1):
        assert db.multiset("TABLE revenue") == before
    db.execute("SELECT live_views.resume('revenue')")
    assert_maintained(db)


def test_a_replaced_query_keeps_grants_indexes_and_dependents(db):
    open_shop(db)
    db.execute("CREATE UNIQUE INDEX revenue_key ON revenue (region);"
               "GRANT SELECT ON revenue TO pg_monitor")
    reader = db.session()
    query = """SELECT upper(region) AS region, count(*) AS orders, sum(-amount) AS total,
                      max(amount) AS largest, min(amount) AS smallest
               FROM orders JOIN customers ON customers.id = customer GROUP BY 1"""
    db.execute(f"CREATE OR REPLACE LIVE VIEW revenue AS {query}")
    reader.assert_read_equals_query("revenue", query)
    reader.assert_read_equals_query("grand_total", f"SELECT sum(total) FROM ({query}) AS q")
    assert_maintained(db)
    db.assert_stored_equals_query("revenue", query)
    assert db.value("SELECT has_table_privilege('pg_monitor', 'revenue', 'SELECT')")
    db.execute("SET enable_seqscan = off")
    assert db.rows("SELECT region FROM revenue WHERE region = 'REGION 1'") == [("REGION 1",)]

    failure(db, "CREATE OR REPLACE LIVE VIEW revenue AS SELECT 1 AS region",
            psycopg.errors.InvalidTableDefinition)
    db.execute(f"BEGIN; CREATE OR REPLACE LIVE VIEW revenue AS {query} HAVING false; ROLLBACK")
    db.execute(WRITES)
    db.assert_stored_equals_query("revenue", query)


def test_no_reader_sees_a_view_half_replaced(db):
    query = "CREATE OR REPLACE LIVE VIEW v AS SELECT id, n, {} AS version FROM t"
    db.execute("CREATE TABLE t AS SELECT id, 10 AS n FROM generate_series(1, 100) id")
    db.execute(query.format(0))
    db.wait("v")

    def write(session, rng):
        first, second = rng.sample(range(1, 101), 2)
        session.execute(f"UPDATE t SET n = n + sign(2 * id - {first + second})"
                        f" WHERE id IN ({first}, {second})")

    def read(session, rng):
        begin = rng.choice(["", "ISOLATION LEVEL REPEATABLE READ; SELECT 1",
                            "; SET LOCAL live_views.max_staleness = -1"])
        session.execute(f"BEGIN {begin}")
        assert session.rows("SELECT count(*), sum(n), count(DISTINCT version) FROM v") == [
            (100, 1000, 1)], begin
        session.execute("COMMIT")

    with Writers(db, 1, write), Writers(db, 2, read) as readers:
        for version in range(1, 30):
            db.execute(query.format(version))
            assert db.rows("SELECT DISTINCT version FROM v") == [(version,)]
            readers.wait_for_commits(version % 4 * 10)
    db.assert_stored_equals_query("v")


def test_a_long_chain_of_views(db):
    db.execute("CREATE TABLE v0 AS SELECT 0 AS n;" + "".join(
        f"CREATE LIVE VIEW v{n + 1} AS SELECT n + 1 AS n FROM v{n};" for n in range(60)))
    db.wait("v60")
    db.execute("BEGIN; UPDATE v0 SET n = 100")
    assert db.value("TABLE v60") == 160
    db.execute("COMMIT")
    db.assert_stored_equals_query("v60", "SELECT 160")


@pytest.mark.parametrize("dependent, query", [
    ("CREATE MATERIALIZED VIEW other AS TABLE v", "TABLE other"),
    ("CREATE VIEW plain AS TABLE v; CREATE MATERIALIZED VIEW other AS TABLE plain", "TABLE other"),
    ("CREATE FUNCTION f() RETURNS v IMMUTABLE LANGUAGE sql AS 'SELECT 1'", "SELECT n FROM f()"),
    ("CREATE TABLE other (copy v)", "SELECT (copy).n FROM other")])
def test_a_replaced_query_cannot_make_a_loop_that_no_dump_could_restore(db, dependent, query):
    db.execute(f"CREATE LIVE VIEW v AS SELECT 1 AS n; {dependent}")
    refusal = failure(db, f"CREATE OR REPLACE LIVE VIEW v AS {query}")
    assert refusal.message_primary == "a live view cannot depend on itself"
    db.execute("CREATE OR REPLACE LIVE VIEW v AS SELECT 2 AS n")
    db.assert_stored_equals_query("v", "SELECT 2")


def test_a_view_cannot_be_temporary(db, since):
    since(17)
    db.execute("CREATE MATERIALIZED VIEW pg_temp.ordinary AS SELECT 1")
    for statement in ["CREATE LIVE VIEW pg_temp.v AS SELECT 1",
                      "CREATE OR REPLACE LIVE VIEW pg_temp.v AS SELECT 1",
                      "ALTER MATERIALIZED VIEW ordinary SET ACCESS METHOD live"]:
        assert failure(db, statement).message_primary == "a live view cannot be temporary"
