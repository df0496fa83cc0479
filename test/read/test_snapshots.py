"""Moving a reader's snapshot to a step, and waiting for one."""

import subprocess
import threading

import psycopg
import pytest

from harness.server import wait_until

COUNTED = """CREATE TABLE t (a int); INSERT INTO t VALUES (1);
             CREATE LIVE VIEW v AS SELECT count(*) FROM t;"""


@pytest.mark.parametrize("subtransactions", [0, 100])
def test_many_transactions_during_a_step_fit_a_parallel_query(db, subtransactions):
    db.execute("""
        CREATE TABLE t (a int);
        CREATE TABLE other (a int);
        CREATE FUNCTION slow(a int) RETURNS int IMMUTABLE LANGUAGE plpgsql
          AS $$ BEGIN PERFORM pg_sleep(0.4); RETURN a; END $$;
        CREATE LIVE VIEW v AS SELECT slow(a) FROM t""")
    db.wait("v")
    db.session().execute("BEGIN;" + "SAVEPOINT s; INSERT INTO other VALUES (1);" * subtransactions)
    db.execute("SELECT set_config(name, 'on', false) FROM pg_settings"
               " WHERE name IN ('force_parallel_mode', 'debug_parallel_query');"
               "SET live_views.max_read_wait = '1min'")
    db.execute("INSERT INTO t VALUES (1)")
    burner = threading.Timer(0.1, db.session().execute, [
        "DO $$ BEGIN FOR i IN 1..3000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$"])
    burner.start()
    assert db.value("SELECT count(*) FROM v") == 1
    burner.join()


def test_a_function_cannot_move_the_snapshot_under_its_caller(db):
    db.execute(f"""{COUNTED}
        CREATE FUNCTION late() RETURNS bigint VOLATILE LANGUAGE plpgsql
          AS $$ BEGIN PERFORM pg_catalog.pg_advisory_lock(1); RETURN (TABLE v); END $$;
        PREPARE counted (bigint) AS SELECT $1, count(*) FROM t""")
    db.wait("v")
    writer = db.session()
    writer.execute("SELECT pg_advisory_lock(1)")
    write = threading.Timer(0.2, lambda: [writer.execute("INSERT INTO t VALUES (2)"),
                                          writer.execute("SELECT pg_advisory_unlock(1)")])
    write.start()
    db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    [(in_view, in_table)] = db.rows("EXECUTE counted(late())")
    assert in_view == in_table == db.value("SELECT count(*) FROM t")
    write.join()


def test_a_detached_partition_is_gone_from_the_very_next_read(db):
    db.execute("CREATE TABLE t (a int) PARTITION BY LIST (a);" + "".join(
        f"CREATE TABLE t{a} PARTITION OF t FOR VALUES IN ({a}); INSERT INTO t VALUES ({a});"
        for a in range(8)) + "CREATE LIVE VIEW v AS SELECT count(*) FROM t")
    for left in range(7, 1, -1):
        db.wait("v")
        cursor = db.connection.execute(
            f"BEGIN; ALTER TABLE t DETACH PARTITION t{left}; COMMIT; TABLE v")
        while cursor.nextset():
            pass
        assert cursor.fetchall() == [(left,)]


def test_wait_does_not_deadlock_behind_a_queued_lock(db):
    db.execute(COUNTED)
    db.wait("v")
    db.execute("BEGIN; TABLE v")
    writer = db.session()
    refresh = threading.Thread(target=db.session().execute, args=["REFRESH LIVE VIEW v"])
    refresh.start()
    wait_until(lambda: writer.rows("SELECT FROM pg_locks WHERE NOT granted"), "REFRESH to queue")
    writer.execute("INSERT INTO t VALUES (2)")
    with pytest.raises(psycopg.errors.ActiveSqlTransaction):
        db.wait("v")
    db.execute("ROLLBACK")
    refresh.join()
    db.assert_stored_equals_query("v")


def test_wait_does_not_wait_for_its_own_lock(db):
    db.execute("CREATE TABLE t (a int); CREATE LIVE VIEW v AS TABLE t")
    db.wait("v")
    with db.stopped_worker("dataflow"):
        db.execute("INSERT INTO t VALUES (1)")
        db.execute("BEGIN; LOCK t")
    with pytest.raises(psycopg.errors.ActiveSqlTransaction):
        db.wait("v")


def test_workers_start_after_a_long_transaction_whatever_the_lock_timeout(db):
    db.execute(f"ALTER DATABASE {db.name} SET lock_timeout = '10ms'")
    other = db.session()
    other.execute("BEGIN; SELECT pg_current_xact_id()")
    db.execute(COUNTED)
    capture = db.worker("capture")
    other.execute("SELECT pg_sleep(0.2); COMMIT")
    db.wait("v")
    assert db.worker("capture") == capture


def test_a_view_from_a_prepared_transaction_is_taken_up(db):
    db.execute(f"BEGIN; {COUNTED} PREPARE TRANSACTION 'first view'")
    db.execute("SELECT pg_sleep(0.2)")
    db.execute("COMMIT PREPARED 'first view'")
    wait_until(lambda: db.status("v")["state"] == "live", "the view to be maintained", 10)


def test_a_sample_is_never_the_whole_view(db):
    db.execute(f"{COUNTED} BEGIN; INSERT INTO t VALUES (2)")
    with pytest.raises(psycopg.errors.FeatureNotSupported):
        db.rows("SELECT * FROM v TABLESAMPLE BERNOULLI (0)")


def test_a_cursor_keeps_the_tables_of_a_computed_view_in_use(db):
    db.execute(f"{COUNTED} BEGIN; INSERT INTO t VALUES (2); DECLARE c CURSOR FOR TABLE v")
    with pytest.raises(psycopg.errors.ObjectInUse):
        db.execute("TRUNCATE t")


def test_a_call_by_the_fast_path_fixes_the_snapshot(db, tmp_path):
    db.execute(f"{COUNTED} SELECT lo_from_bytea(4242, 'old')")
    db.wait("v")
    # The first export also runs a query, with which libpq finds the functions.
    script = f"""
        \\lo_export 4242 {tmp_path}/first
        BEGIN ISOLATION LEVEL REPEATABLE READ;
        \\lo_export 4242 {tmp_path}/second
        \\! psql -Xqc "INSERT INTO t VALUES (2); DO 'BEGIN PERFORM lo_put(4242, 0, ''new''); END'"
        \\! psql -Xqc "DO 'BEGIN PERFORM live_views.wait(''v''); END'"
        SELECT count, encode(lo_get(4242), 'escape') FROM v;"""
    output = subprocess.check_output(["psql", "-XqAt", "--set=ON_ERROR_STOP=1"], input=script,
                                     env=db.server.client_environment(db.name), text=True)
    assert output == "1|old\n"
    assert db.value("TABLE v") == 2
