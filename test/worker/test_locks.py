"""The worker waits for no lock, holds few, and gives way to those who wait for one."""

import pytest

from harness.server import wait_until

SUMS = "SELECT k, sum(v) FROM t GROUP BY k"
# Takes a fifth of a second for each of `n`, and passes no row meanwhile.
SLOW = """CREATE FUNCTION slow(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
            $$ BEGIN PERFORM pg_sleep(n / 5.0); RETURN n; END $$"""


def await_sleep(db, worker):
    wait_until(lambda: db.value("SELECT wait_event FROM pg_stat_activity WHERE pid = %s",
                                [worker]) == "PgSleep", "the slow work")


def locks_of(db, worker, relation):
    return db.value("SELECT count(*) FROM pg_locks WHERE pid = %s AND relation = %s::regclass",
                    [worker, relation])


@pytest.mark.parametrize("lock", ["LOCK t", "REINDEX INDEX {toast_index}"])
def test_a_lock_keeps_the_operators(db, lock):
    db.execute("""
        CREATE TABLE t (a int, long text);
        ALTER TABLE t ALTER long SET STORAGE external;
        INSERT INTO t SELECT a, repeat('x', 9000) FROM generate_series(1, 5) a;
        CREATE LIVE VIEW v AS SELECT sum(length(long)) FROM t""")
    toast_index = db.value("SELECT indexrelid::regclass::text FROM pg_index, pg_class c"
                           " WHERE c.oid = 't'::regclass AND indrelid = reltoastrelid")
    db.wait("v")
    locker = db.session()
    with db.stopped_worker("dataflow"):
        db.execute("DELETE FROM t WHERE a = 1; ANALYZE t")
        locker.execute(f"BEGIN; {lock.format(toast_index=toast_index)}")
    wait_until(lambda: db.status("v")["state"] == "behind", "the worker to meet the lock")
    locker.execute("ROLLBACK")
    db.assert_stored_equals_query("v")
    assert db.value("SELECT changes FROM live_views.explain('v') WHERE id = 1") == 6


def test_a_locked_catalog_keeps_the_operators(private_db):
    db = private_db({"log_lock_waits": "on", "deadlock_timeout": "1ms"})
    db.execute(f"CREATE TABLE t AS SELECT 1 AS k, v FROM generate_series(1, 5) v;"
               f"CREATE LIVE VIEW v AS {SUMS}")
    db.wait("v")
    locker = db.session()
    with db.stopped_worker("dataflow"):
        db.execute("DELETE FROM t WHERE v = 1; ANALYZE t")
        locker.execute("BEGIN; LOCK pg_attribute")
    wait_until(lambda: any("dataflow" in line and "still waiting for" in line
                           for line in db.server.log.text().splitlines()),
               "the worker to meet the lock")
    locker.execute("ROLLBACK")
    db.assert_stored_equals_query("v")
    assert db.value("SELECT changes FROM live_views.explain('v') WHERE id = 1") == 6


def test_the_worker_holds_few_locks_however_many_partitions_change(db):
    partitions = 300
    db.execute(f"""
        CREATE TABLE t (k int, v int) PARTITION BY LIST (k); {SLOW};
        DO $$ BEGIN FOR k IN 1..{partitions} LOOP
          EXECUTE format('CREATE TABLE t%s PARTITION OF t FOR VALUES IN (%s)', k, k);
        END LOOP; END $$;
        CREATE LIVE VIEW v AS SELECT slow((count(*) / {partitions} * 3)::int) FROM t""")
    db.wait("v")
    worker = db.worker("dataflow")
    db.execute(f"INSERT INTO t SELECT k, 1 FROM generate_series(1, {partitions}) AS k")
    await_sleep(db, worker)
    assert db.value("SELECT count(*) FROM pg_locks WHERE pid = %s", [worker]) < 10
    db.assert_stored_equals_query("v")


HOLDERS = {
    # The view, the relation that the worker holds for long, and a statement that needs it.
    "running the query": (
        "CREATE FUNCTION total() RETURNS int STABLE SECURITY DEFINER LANGUAGE sql AS"
        "  'SELECT public.slow(sum(v)::int) FROM public.t';"
        "CREATE LIVE VIEW v AS SELECT total()", "t", "ALTER TABLE t ADD spare int"),
    "looking into an index": (
        "CREATE TABLE large AS SELECT generate_series(0, 200000) AS id;"
        "ALTER TABLE large ADD PRIMARY KEY (id); ANALYZE large, t;"
        "CREATE LIVE VIEW v AS SELECT slow(id * v) FROM t JOIN large ON id = k",
        "large", "ALTER TABLE large ADD spare int"),
    "writing the view": (
        "CREATE LIVE VIEW v AS SELECT v FROM t; CREATE INDEX ON v (slow(v))",
        "v", "ALTER LIVE VIEW v OWNER TO current_user"),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_the_worker_gives_way_to_a_waiting_lock_and_still_finishes(private_db, holder):
    """The work lasts until an advisory lock is released, so the statement can only get its lock
    from a worker that gives way."""
    db = private_db({"live_views.memory_limit": "16MB"})
    setup, relation, statement = HOLDERS[holder]
    db.execute(f"""
        CREATE TABLE t AS SELECT 1 AS k, 0 AS v;
        CREATE FUNCTION slow(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
          WHILE n > 0 AND NOT pg_try_advisory_xact_lock_shared(1) LOOP PERFORM pg_sleep(0.01);
          END LOOP; RETURN n; END $$;
        {setup}""")
    db.wait("v")
    worker = db.worker("dataflow")
    db.execute("SELECT pg_advisory_lock(1); UPDATE t SET v = 1")
    await_sleep(db, worker)
    assert locks_of(db, worker, relation) > 0
    with db.setting("lock_timeout", "20s"):
        db.execute(statement)
    db.execute("SELECT pg_advisory_unlock(1)")
    db.assert_stored_equals_query("v")
    assert db.status("v")["incremental"] == (holder != "running the query")
    assert db.worker("dataflow") == worker


def test_a_table_is_not_locked_while_its_change_goes_through_the_operators(db):
    db.execute(f"CREATE TABLE t AS SELECT 0 AS v; {SLOW};"
               "CREATE LIVE VIEW v AS SELECT slow(v) FROM t")
    db.wait("v")
    worker = db.worker("dataflow")
    db.execute("UPDATE t SET v = 3")
    await_sleep(db, worker)
    assert locks_of(db, worker, "t") == 0
    db.assert_stored_equals_query("v")


@pytest.mark.slow
def test_a_table_is_not_locked_for_a_whole_change_that_its_view_ignores(private_db):
    db = private_db({"max_wal_size": "4GB", "statement_timeout": 0})
    db.execute(f"""CREATE TABLE t WITH (autovacuum_enabled = off) AS
                     SELECT 1 AS k, v, 0 AS other FROM generate_series(1, 5000000) AS v;
                   CREATE LIVE VIEW v AS {SUMS}""")
    db.wait("v")
    worker = db.worker("dataflow")
    with db.stopped_worker("dataflow"):
        db.execute("UPDATE t SET other = 1; INSERT INTO t VALUES (2, 2)")
    while locks_of(db, worker, "t") == 0:
        assert db.status("v")["rows_in"] == 0, "the worker was not seen at work"
    db.execute("BEGIN; LOCK t")
    wait_until(lambda: db.status("v")["state"] == "behind", "the worker to stop halfway", 10)
    db.execute("COMMIT")
    db.assert_stored_equals_query("v")


def test_other_views_go_on_beside_a_long_join(db):
    """Its rows flow all the time, and its operators call nothing in the server."""
    db.execute(f"""
        CREATE TABLE few (n int); CREATE TABLE many AS SELECT generate_series(1, 100000) AS n;
        CREATE LIVE VIEW pairs AS SELECT sum(few.n), sum(many.n) AS other FROM few, many;
        CREATE TABLE t (k int, v int); CREATE LIVE VIEW sums AS {SUMS}""")
    db.wait("pairs")
    db.wait("sums")
    db.execute("INSERT INTO few SELECT generate_series(1, 400)")

    def has_moved():
        db.execute("INSERT INTO t VALUES (1, 1)")
        return 'moving live view "pairs"' in db.server.log.text()

    wait_until(has_moved, "the view to move", 20)
    db.assert_stored_equals_query("sums")


def test_other_views_go_on_beside_a_long_write(db):
    """Each row of the write is quick, so the view never seems stuck."""
    db.execute(f"""
        CREATE TABLE one AS SELECT 0 AS rate;
        CREATE TABLE many AS SELECT generate_series(1, 100000) AS id;
        CREATE FUNCTION slow(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
          IF n > 0 AND NOT pg_try_advisory_xact_lock_shared(1) THEN PERFORM pg_sleep(0.001); END IF;
          RETURN n; END $$;
        CREATE LIVE VIEW joined AS SELECT id, rate FROM many, one;
        CREATE INDEX ON joined (slow(rate * (id % 4 = 0)::int));
        CREATE TABLE t (k int, v int); CREATE LIVE VIEW sums AS {SUMS}""")
    db.wait("joined")
    db.wait("sums")
    worker = db.worker("dataflow")
    db.execute("SELECT pg_advisory_lock(1); UPDATE one SET rate = 1")
    wait_until(lambda: locks_of(db, worker, "joined") > 0, "the long write")
    db.execute("INSERT INTO t VALUES (1, 1)")
    assert db.stored("sums", timeout="20s") == db.multiset(SUMS)
    db.execute("SELECT pg_advisory_unlock(1)")
    db.assert_stored_equals_query("joined")
