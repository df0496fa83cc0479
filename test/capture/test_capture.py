"""Capture's cost follows the changes alone, and it needs no transaction to end before it starts."""

import random

import pytest

from harness.database import Database
from harness.server import wait_until

SUMS = "SELECT k, sum(v), count(*) FROM t GROUP BY k"
TABLE = """CREATE TABLE t (id int PRIMARY KEY, k int, v int);
           INSERT INTO t SELECT id, id % 5, id FROM generate_series(1, 400) AS id"""
VIEWS = {"sums": SUMS, "everything": "TABLE t", "recomputed": "SELECT total()",
         "above": "SELECT max(sum) FROM sums"}
TOTAL = """CREATE FUNCTION total() RETURNS bigint STABLE SECURITY DEFINER LANGUAGE sql AS
             'SELECT sum(v) FROM public.t'"""


def rows_read(db, view):
    """All that the view's table has passed on, which a reload starts anew."""
    return db.value("SELECT changes FROM live_views.explain(%s::regclass) WHERE id = 1", [view])


class Writer:
    """An open transaction that changes its own hundred rows, inside savepoints that come and go."""

    def __init__(self, db, number, rng):
        self.session, self.rng, self.depth = db.session(), rng, 0
        self.first = 100 * number + 1
        self.fresh = 1_000_000 * (number + 1)
        self.session.execute("BEGIN")

    def act(self, times):
        for _ in range(times):
            self.session.execute(self.statement())

    def statement(self):
        row = self.first + self.rng.randrange(100)
        some = f"id BETWEEN {row} AND least({row + self.rng.randrange(9)}, {self.first + 99})"
        self.fresh += 100
        choice = self.rng.randrange(11)
        if choice < 2:
            self.depth += 1
            return f"SAVEPOINT s{self.depth}"
        if choice < 4 and self.depth > 0:
            level = self.rng.randint(1, self.depth)
            self.depth = level - (choice == 2)
            return f"{'RELEASE' if choice == 2 else 'ROLLBACK TO'} s{level}"
        return self.rng.choice([
            f"UPDATE t SET v = v + 1 WHERE {some}",
            f"DELETE FROM t WHERE {some}",
            f"UPDATE t SET k = k + 1 WHERE id BETWEEN {self.fresh - 900} AND {self.fresh}",
            f"INSERT INTO t VALUES ({row}, 1, 1) ON CONFLICT (id) DO UPDATE SET v = t.v + 2",
            # A lock from one subtransaction and an update from another make a multixact.
            f"SELECT FROM t WHERE {some} FOR KEY SHARE;"
            f"SAVEPOINT m; UPDATE t SET v = v + 3 WHERE {some}; RELEASE m",
            # More subtransactions than a snapshot lists.
            f"""DO $$ BEGIN FOR i IN 1..70 LOOP BEGIN
                  INSERT INTO t VALUES ({self.fresh} + i, i % 5, i); PERFORM 1 / (i % 9);
                EXCEPTION WHEN division_by_zero THEN END; END LOOP; END $$"""])


def assert_all_right(db):
    for view in VIEWS:
        db.assert_read_equals_query(view, VIEWS[view].replace("FROM sums", f"FROM ({SUMS}) s"))
        db.assert_stored_equals_query(view)


@pytest.mark.parametrize("seed", range(6))
def test_views_start_beside_open_writers_and_miss_nothing_of_them(db, seed):
    rng = random.Random(seed)
    db.execute(f"{TABLE}; {TOTAL}")
    db.execute("VACUUM t")
    if seed % 2:
        db.execute("CREATE TABLE other (n int); CREATE LIVE VIEW running AS TABLE other")
        db.wait("running")
    writers = [Writer(db, number, rng) for number in range(4)]
    for writer in writers:
        writer.act(20)
    writers.pop().session.execute(f"PREPARE TRANSACTION 'early{seed}'")
    try:
        for view, query in VIEWS.items():
            db.execute(f"CREATE LIVE VIEW {view} AS {query}")
            rng.choice(writers).act(5)
        assert_all_right(db)
        for writer, ending in zip(writers, rng.sample(["COMMIT", "COMMIT", "ROLLBACK"], 3)):
            if rng.random() < 0.4:
                db.execute("SELECT pg_terminate_backend(%s, 10000)", [db.worker("dataflow")])
            writer.act(10)
            assert_all_right(db)
            writer.act(10)
            db.execute("VACUUM (TRUNCATE false) t")
            writer.session.execute(ending)
            assert_all_right(db)
    finally:
        db.execute(f"COMMIT PREPARED 'early{seed}'")
    assert_all_right(db)


@pytest.mark.parametrize("query", [
    "SELECT min(id), max(id) FROM t", "SELECT id, v FROM t JOIN few USING (id)"])
def test_an_early_writer_is_not_missed_where_a_load_would_read_no_rows(private_db, query):
    db = private_db({"live_views.memory_limit": "1MB"})
    db.execute("""CREATE TABLE t (id int PRIMARY KEY, v int);
                  INSERT INTO t SELECT id, id FROM generate_series(1, 200000) AS id;
                  CREATE TABLE few AS SELECT * FROM (VALUES (0), (7), (200000)) AS few (id)""")
    db.execute("VACUUM ANALYZE")
    db.execute("BEGIN; INSERT INTO t VALUES (0, 0); DELETE FROM t WHERE id = 200000;"
               "PREPARE TRANSACTION 'early'")
    db.execute(f"CREATE LIVE VIEW v AS {query}")
    db.assert_stored_equals_query("v")
    assert rows_read(db, "v") < 10
    db.server.restart()
    db.reconnect()
    db.assert_stored_equals_query("v")
    db.execute("COMMIT PREPARED 'early'")
    db.assert_read_equals_query("v")
    db.assert_stored_equals_query("v")


def test_ddl_that_was_prepared_before_the_first_view_is_not_missed(db):
    db.execute("""CREATE TABLE t AS SELECT 1 AS n;
                  CREATE FUNCTION f(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1'""")
    db.execute("""BEGIN; CREATE OR REPLACE FUNCTION f(int) RETURNS int IMMUTABLE LANGUAGE sql
                    AS 'SELECT -$1'; PREPARE TRANSACTION 'negate'""")
    try:
        db.execute("CREATE LIVE VIEW v AS SELECT f(n) FROM t")
        db.assert_stored_equals_query("v")
    finally:
        db.execute("COMMIT PREPARED 'negate'")
    assert db.value("TABLE v") == -1


def test_an_open_writer_holds_no_wal_and_others_ddl_fills_no_disk(private_db):
    db = private_db()
    db.execute(TABLE)
    with Database(db.server) as elsewhere:
        elsewhere.session().execute("BEGIN; CREATE TABLE unfinished ()")
        writer = db.session()
        writer.execute("BEGIN; INSERT INTO t VALUES (0, 0, 1)")
        db.execute(f"CREATE LIVE VIEW v AS {SUMS}")
        db.wait("v")
        writer.execute("INSERT INTO t VALUES (-1, 0, 1)")
        for session in db, elsewhere:
            session.execute("""DO $$ BEGIN FOR i IN 1..1500 LOOP
                                 CREATE TEMP TABLE passing () ON COMMIT DROP; COMMIT;
                               END LOOP; END $$""")
        end = db.value("SELECT pg_current_wal_flush_lsn()")
        wait_until(lambda: db.value("SELECT restart_lsn >= %s FROM pg_replication_slots", [end]),
                   "the slot to let go of the WAL")
        assert [file.name for file in (db.server.data / "pg_replslot").glob("*/*")] == ["state"]
        writer.execute("COMMIT")
        db.assert_stored_equals_query("v")


def test_many_subtransactions_are_taken_in_without_a_reload(db):
    db.execute(f"{TABLE}; CREATE LIVE VIEW v AS {SUMS}")
    db.wait("v")
    db.execute("""DO $$ BEGIN FOR i IN 1..900000 LOOP BEGIN
                    INSERT INTO t VALUES (-i, i % 5, i); PERFORM 1 / (i % 1000);
                  EXCEPTION WHEN division_by_zero THEN END; END LOOP; END $$;
                  DELETE FROM t WHERE id = 1""")
    db.assert_stored_equals_query("v")
    assert rows_read(db, "v") == 400 + 899_100 + 1


@pytest.mark.slow
@pytest.mark.parametrize("is_early", [False, True])
def test_changes_too_scattered_to_keep_make_the_view_load_again(private_db, is_early):
    db = private_db({"max_wal_size": "4GB", "statement_timeout": 0})
    db.execute("CREATE TABLE t (k int, v int); CREATE TABLE other (n int);"
               "CREATE LIVE VIEW others AS SELECT count(*) FROM other")
    if not is_early:
        db.execute(f"CREATE LIVE VIEW v AS {SUMS}")
        db.wait("v")
    db.execute("INSERT INTO t SELECT i % 2, i FROM generate_series(1, 4400000) AS i")
    writer = db.session()
    writer.execute("""BEGIN; INSERT INTO other VALUES (1); SAVEPOINT a; DELETE FROM t WHERE k = 0;
                      SAVEPOINT b; INSERT INTO other VALUES (2)""")
    db.execute(f"CREATE LIVE VIEW IF NOT EXISTS v AS {SUMS}")
    db.assert_stored_equals_query("v")
    writer.execute("ROLLBACK TO b; INSERT INTO other VALUES (3); COMMIT")
    db.assert_stored_equals_query("v")
    db.assert_stored_equals_query("others")
