"""Trouble with one view, table or worker harms no other view and no writer, and heals."""

from pathlib import Path

import psycopg
import pytest

from harness.database import Database
from harness.server import SANITIZED, private_memory, wait_until
from shop import (WRITES, assert_maintained, assert_reads_right, assert_right,
                  await_state, failure, open_shop)

MEGABYTE = 1 << 20
without_sanitizer = pytest.mark.skipif(SANITIZED, reason="a sanitizer changes the use of memory")


def test_a_data_error_stays_in_its_view_until_the_data_is_fixed(db):
    open_shop(db)
    db.execute("CREATE LIVE VIEW ratio AS SELECT id, 100 / amount FROM orders;"
               "CREATE LIVE VIEW ratios AS SELECT count(*) FROM ratio")
    db.wait("ratios")
    db.execute("INSERT INTO orders (id, customer, amount) VALUES (1001, 1, 0)")
    for view in ["ratio", "ratios"]:
        failure(db, f"TABLE {view}", psycopg.errors.DivisionByZero)
    assert_maintained(db)
    assert "division by zero" in db.status("ratio")["error"]
    db.execute("DELETE FROM orders WHERE id = 1001")
    assert_maintained(db, ["ratio", "ratios"])


def test_a_violated_unique_index_on_a_view_fails_no_writer(db):
    open_shop(db)
    db.execute("CREATE LIVE VIEW regions AS SELECT id % 100 AS id FROM customers;"
               "CREATE UNIQUE INDEX ON regions (id)")
    db.wait("regions")
    db.execute("INSERT INTO customers VALUES (101)")
    await_state(db, "regions", "error")
    assert_maintained(db)
    db.execute("DELETE FROM customers WHERE id = 101")
    assert_right(db, ["regions"])


@pytest.mark.parametrize("query", [
    "SELECT spin(n) FROM t",
    """WITH RECURSIVE r(i) AS (SELECT n FROM t UNION SELECT i + 1 FROM r WHERE i > 0)
       SELECT count(*) FROM r"""], ids=["loop", "recursion"])
def test_a_runaway_view_is_set_aside(private_db, query):
    db = open_shop(private_db({"live_views.timeout": "500ms", "live_views.memory_limit": "4MB"}))
    db.execute(f"""CREATE TABLE t AS SELECT 0 AS n;
                   CREATE FUNCTION spin(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
                     $$ BEGIN WHILE n > 0 LOOP END LOOP; RETURN n; END $$;
                   CREATE LIVE VIEW runaway AS {query}""")
    db.wait("runaway")
    db.execute("UPDATE t SET n = 1")
    assert_maintained(db)
    await_state(db, "runaway", "error")
    assert "timeout" in db.status("runaway")["error"]
    db.execute("UPDATE t SET n = 0")
    await_state(db, "runaway", "live")
    assert_right(db, ["runaway"])


def test_a_view_that_outgrows_its_memory_is_recomputed_and_harms_no_other(private_db):
    db = open_shop(private_db({"live_views.memory_limit": "4MB", "live_views.disk_limit": 0}))
    db.execute("""CREATE TABLE t (n int);
                  CREATE LIVE VIEW hungry AS SELECT min(repeat(md5(n::text), 30)) FROM t""")
    db.wait("hungry")
    db.execute("INSERT INTO t SELECT generate_series(1, 10000)")
    assert_maintained(db)
    assert_maintained(db, ["hungry"], "DELETE FROM t WHERE n % 2 = 0")
    assert not db.status("hungry")["incremental"]
    assert "memory_limit" in db.value("SELECT live_views.explain('hungry', 'text')")
    db.assert_incremental("revenue")


@pytest.mark.parametrize("lock", ["LOCK customers", "ALTER LIVE VIEW revenue RENAME total TO t"])
def test_a_lock_stalls_only_the_views_that_need_it(db, lock):
    open_shop(db)
    holder = db.session()
    holder.execute(f"BEGIN; {lock}")
    assert_maintained(db, ["large_orders"], "UPDATE orders SET amount = amount + 5")
    holder.execute("ROLLBACK")
    assert_maintained(db)


def test_a_long_transaction_delays_no_view(db):
    open_shop(db)
    slow = db.session()
    slow.execute("BEGIN; UPDATE orders SET amount = 999 WHERE id = 59")
    assert_maintained(db)
    db.execute("CREATE LIVE VIEW late AS SELECT max(amount) FROM orders")
    db.execute("VACUUM orders")
    assert_maintained(db)
    db.assert_read_equals_query("late")
    slow.execute("COMMIT")
    assert_maintained(db, ["late", "revenue"])


def test_decoding_waits_at_the_start_of_a_wal_segment(private_db):
    db = private_db({"wal_writer_delay": "10s"})
    db.execute("CREATE TABLE t (n int)")
    slow = db.session()
    slow.execute("BEGIN; SET LOCAL synchronous_commit = off; INSERT INTO t VALUES (1)")
    db.execute("CREATE LIVE VIEW v AS TABLE t")
    db.wait("v")
    slow.execute("SELECT pg_switch_wal(); COMMIT")
    assert_right(db, ["v"])


@pytest.mark.parametrize("restart", [False, True], ids=["at once", "after a restart"])
def test_prepared_transactions(private_db, restart):
    db = open_shop(private_db())
    for ending in ["COMMIT", "ROLLBACK"]:
        db.execute(f"BEGIN; {WRITES}; PREPARE TRANSACTION 'p'")
        if restart:
            db.server.restart()
            db.reconnect()
        assert_right(db)
        db.execute(f"{ending} PREPARED 'p'")
        assert_maintained(db)


def test_a_prepared_writer_is_not_taken_for_the_vacuum_that_its_session_runs_next(db):
    open_shop(db)
    db.execute("""CREATE TABLE t (n int);
                  CREATE TABLE large WITH (fillfactor = 10) AS SELECT generate_series(1, 20000)""")
    session = db.session()
    session.execute("BEGIN; INSERT INTO t VALUES (1); PREPARE TRANSACTION 'early'")
    assert_maintained(db)
    session.execute("SET vacuum_cost_delay = 100; SET vacuum_cost_limit = 1")
    session.connection.pgconn.send_query(b"VACUUM large")
    try:
        wait_until(lambda: db.rows("SELECT FROM pg_stat_progress_vacuum"
                                   " WHERE relid = 'large'::regclass"), "the vacuum")
        db.execute("CREATE LIVE VIEW v AS TABLE t")
        for _ in range(3):
            assert_maintained(db)
    finally:
        session.connection.cancel()
        db.execute("COMMIT PREPARED 'early'")
    assert_right(db, ["v"])


def await_release(db, writer):
    """Waits until no slot or worker holds back the WAL and the rows that `writer` leaves behind."""
    writer.execute("CREATE TABLE unrelated AS SELECT generate_series(1, 10000);"
                   "DROP TABLE unrelated")
    position, xid = writer.rows("SELECT pg_current_wal_lsn(), pg_current_xact_id()::xid")[0]

    def released():
        writer.execute("SELECT pg_current_xact_id()")
        writer.execute("CHECKPOINT")  # Logs the running transactions, as a busy server would.
        return not db.rows(
            """SELECT FROM pg_replication_slots WHERE restart_lsn < %(position)s
                 OR greatest(age(xmin), age(catalog_xmin)) > age(%(xid)s::xid)
               UNION ALL SELECT FROM pg_stat_activity
               WHERE backend_type LIKE 'live_views%%' AND age(backend_xmin) > age(%(xid)s::xid)""",
            {"position": position, "xid": xid})

    wait_until(released, "WAL and dead rows to be released", seconds=180)


@pytest.mark.slow
def test_idle_views_hold_back_neither_wal_nor_vacuum(private_db):
    db = open_shop(private_db())
    with Database(db.server) as other_database:
        await_release(db, other_database)
    assert_maintained(db)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["capture", "dataflow"])
def test_a_stopped_worker_holds_back_nothing(private_db, kind):
    db = open_shop(private_db({"live_views.timeout": "1s", "live_views.max_read_wait": "50ms"}))
    db.server.log.expect("live_views")
    with db.stopped_worker(kind):
        db.execute(WRITES)
        assert_reads_right(db)
        await_release(db, db)
    assert_maintained(db)


@pytest.mark.slow
@without_sanitizer
def test_a_huge_transaction_takes_bounded_memory(private_db):
    db = private_db({"max_wal_size": "4GB", "statement_timeout": 0})
    db.execute("CREATE TABLE t (n int);"
               "CREATE LIVE VIEW v AS SELECT n % 10, count(*) FROM t GROUP BY 1")
    db.wait("v")
    workers = [db.worker("capture"), db.worker("dataflow")]
    db.execute("INSERT INTO t SELECT generate_series(1, 10000000)")
    peak = 0

    def caught_up():
        nonlocal peak
        peak = max(peak, sum(map(private_memory, workers)))
        return db.value("SELECT sum(count) FROM v") == 10_000_000

    with db.setting("live_views.max_staleness", -1):
        wait_until(caught_up, "the view to catch up", seconds=600)
    print(f"the workers' private memory peaked at {peak // MEGABYTE} MB")
    assert peak < 150 * MEGABYTE


@pytest.mark.parametrize("limit", [
    "disk", pytest.param("memory", marks=without_sanitizer)])
def test_a_worker_recovers_from_running_out_of(private_db, limit):
    db = open_shop(private_db())
    db.execute("CREATE TABLE t (n int); CREATE LIVE VIEW wide AS"
               " SELECT DISTINCT n, repeat(md5(n::text), 30) FROM t")
    db.wait("wide")
    worker = db.worker("dataflow")
    # No file may outgrow a WAL segment, so the view cannot be extended but WAL can be written.
    kind, size = {"disk": ("fsize", 16 * MEGABYTE),
                  "memory": ("data", private_memory(worker, "VmData") + MEGABYTE)}[limit]
    message = {"disk": "could not extend", "memory": "out of memory"}[limit]
    db.server.log.expect(message)
    db.server.limit(worker, kind, size)
    db.execute("INSERT INTO t SELECT generate_series(1, 20000)")
    wait_until(lambda: message in db.server.log.text() + str(db.status("wide")["error"]), message)
    db.execute(WRITES)
    assert_reads_right(db)
    if Path(f"/proc/{worker}").exists():
        db.server.limit(worker, kind, "unlimited")
    await_state(db, "wide", "live")
    assert_maintained(db, ["wide", "revenue"])


@pytest.mark.parametrize("query", [
    "SELECT " + "(" * 20000 + "n" + " + 1)" * 20000 + " FROM t",
    "SELECT n" + " + 1" * 2000 + " AS n FROM t",
    "SELECT n FROM (" * 300 + "TABLE t" + ") AS q GROUP BY n" * 300,
    "SELECT n FROM t " + " ".join(f"JOIN t t{index} USING (n)" for index in range(100)),
    " UNION ALL ".join(["TABLE t"] * 1000),
], ids=["parentheses", "operators", "subqueries", "joins", "unions"])
def test_an_enormous_query_works_or_is_refused(db, query):
    db.execute("CREATE TABLE t AS SELECT 1 AS n")
    try:
        db.execute(f"CREATE LIVE VIEW v AS {query}")
    except psycopg.Error as error:
        assert error.sqlstate[:2] == "54" or "memory exhausted" in str(error)
    else:
        db.execute("UPDATE t SET n = 2")
        db.assert_stored_equals_query("v", query)
