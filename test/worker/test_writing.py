"""Writing many views takes few xids, and a view that cannot be written costs next to nothing."""

import psycopg
import pytest

from harness.server import wait_until
from shop import await_state, failure

NEXT_XID = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint"
ROWS = 20_000


def create_views(db, count):
    db.execute("CREATE TABLE t (k int, v int)")
    views = [f"v{number}" for number in range(count)]
    for number, view in enumerate(views):
        db.execute(f"CREATE LIVE VIEW {view} AS SELECT k, sum(v) + {number} AS s FROM t GROUP BY k")
    return views


def wait_for_all(db):
    db.execute("SELECT live_views.wait(view) FROM live_views.status")


def test_a_step_takes_two_xids_however_many_views_it_writes(private_db):
    db = private_db({"autovacuum": "off"})
    views = create_views(db, 80)
    db.execute("""CREATE FUNCTION total() RETURNS bigint STABLE SECURITY DEFINER LANGUAGE sql AS
                    'SELECT sum(v) FROM public.t';
                  CREATE LIVE VIEW recomputed AS SELECT total()""")
    wait_for_all(db)
    db.rows("SELECT * FROM live_views.subscribe('v7')")
    before = db.value(NEXT_XID)
    writes = 10
    for number in range(writes):
        db.execute(f"INSERT INTO t VALUES ({number % 3}, 1)")
        wait_for_all(db)
    # The write and its step, and at times another step for the view that rests.
    assert db.value(NEXT_XID) - before <= writes * (1 + 2 + 2) + 2
    for view in [*views[::20], "recomputed"]:
        db.assert_stored_equals_query(view)


def test_a_failure_takes_back_nothing_of_the_views_written_with_it(db):
    views = create_views(db, 9)
    failing = views[2::3]
    for view in failing:
        db.execute(f"CREATE UNIQUE INDEX ON {view} (s)")
    db.execute("CREATE LIVE VIEW above AS SELECT * FROM v0 UNION ALL SELECT * FROM v4;"
               "INSERT INTO t SELECT k, k FROM generate_series(1, 50) AS k")
    wait_for_all(db)
    follow = "SELECT cursor, diff, data->'s' FROM live_views.subscribe('v0', %s)"
    cursor = db.rows(follow, [None])[-1][0]
    # Each change finds the rows that the one before it has written.
    for change in ["UPDATE t SET v = 7 WHERE k < 9", "UPDATE t SET v = v + 1",
                   "UPDATE t SET v = 2 * k"]:
        db.execute(change)
        for view in {*views, "above"} - {*failing}:
            db.assert_stored_equals_query(view)
    for view in failing:
        db.assert_stored_equals_query(view)
    moved = sum(diff * total for _, diff, total in db.rows(follow, [cursor]) if diff)
    assert moved == sum(range(1, 51))
    rows_read = db.value("SELECT changes FROM live_views.explain('v0') WHERE id = 1")
    assert rows_read == 50 + 2 * (7 + 50 + 49), "the view was loaded again"


OBSTACLES = {
    # An index, rows that it refuses, what mends them, and the error.
    "duplicate": ("UNIQUE INDEX ON v (id)", "(5, 'again')", "note = 'again'", "duplicate key"),
    "duplicate of a stored row": (
        "UNIQUE INDEX ON v (id)", "(0, 'again')", "note = 'stored'", "duplicate key"),
    "expression": ("UNIQUE INDEX ON v (lower(note)) WHERE id < 0", "(-1, 'a'), (-2, 'A')",
                   "id = -1", "duplicate key"),
    "nulls": ("UNIQUE INDEX ON v (id) NULLS NOT DISTINCT", "(NULL, 'a'), (NULL, 'b')",
              "note = 'b'", "duplicate key"),
    "failing expression": ("INDEX ON v ((1 / (id + 1)))", "(-1, 'a')", "id = -1", "division"),
    "long key": ("INDEX ON v (note)",
                 "(-1, (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 200) n))",
                 "id = -1", "index row size"),
}


def pages_written(db):
    return db.value("SELECT pg_relation_size('v') / 8192")


def block(db, obstacle):
    index, rows, _, message = OBSTACLES[obstacle]
    db.execute(f"""CREATE TABLE t AS SELECT 0 AS id, 'stored' AS note;
                   CREATE LIVE VIEW v WITH (autovacuum_enabled = off) AS TABLE t;
                   CREATE {index}; CREATE LIVE VIEW above AS SELECT count(*) FROM v""")
    db.wait("above")
    db.execute(f"INSERT INTO t SELECT id, id FROM generate_series(1, {ROWS}) AS id;"
               f"INSERT INTO t VALUES {rows}")
    await_state(db, "v", "error")
    assert message in db.status("v")["error"]


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_a_refused_row_is_an_error_and_the_backlog_is_not_written_again(db, obstacle):
    block(db, obstacle)
    pages = pages_written(db)
    for number in range(3):
        db.execute(f"INSERT INTO t VALUES ({ROWS + 1 + number}, 'later')")
        for view in ["v", "above"]:
            assert db.status(view)["state"] == "error"
        failure(db, "SELECT live_views.wait('v')", psycopg.Error)
    assert pages_written(db) == pages
    db.assert_read_equals_query("v")
    db.execute(f"DELETE FROM t WHERE {OBSTACLES[obstacle][2]}")
    for view in ["v", "above"]:
        db.assert_stored_equals_query(view)
        assert db.status(view)["error"] is None


@pytest.mark.parametrize("obstacle", ["duplicate", "failing expression"])
def test_dropping_the_index_ends_its_error(db, obstacle):
    block(db, obstacle)
    db.execute("DROP INDEX " + db.value("SELECT indexrelid::regclass::text FROM pg_index"
                                        " WHERE indrelid = 'v'::regclass"))
    assert db.stored("v", timeout="30s") == db.multiset("TABLE t")


def test_a_full_disk_is_an_error_while_changes_keep_coming(private_db):
    db = private_db()
    db.execute("BEGIN; CREATE TABLE t (n int); CREATE LIVE VIEW v AS TABLE t")
    file = db.server.data / db.value("SELECT pg_relation_filepath('v')")
    file.unlink()
    file.symlink_to("/dev/full")
    db.execute("COMMIT")
    db.wait("v")
    db.execute(f"INSERT INTO t SELECT generate_series(1, {ROWS})")
    await_state(db, "v", "error")
    for count in range(ROWS + 1, ROWS + 6):
        db.execute("INSERT INTO t VALUES (0)")
        wait_until(lambda: db.status("v")["rows_in"] == count, "the worker to take the row")
        assert "No space left" in str(db.status("v")["error"])
    db.assert_read_equals_query("v")
    db.server.log.expect("could not truncate")
    db.execute("REFRESH LIVE VIEW v; INSERT INTO t VALUES (0)")
    db.assert_stored_equals_query("v")


def test_the_spill_file_is_in_the_temporary_tablespace(private_db):
    db = private_db({"live_views.memory_limit": "4MB", "temp_tablespaces": "spills"})
    directory = db.server.make_directory("spills")
    db.execute(f"CREATE TABLESPACE spills LOCATION '{directory}'")
    db.execute("""CREATE TABLE t AS SELECT generate_series(1, 10000) AS n;
                  CREATE LIVE VIEW v AS SELECT min(repeat(md5(n::text), 30)) FROM t""")
    db.assert_incremental("v")
    files = """SELECT count(*) FROM pg_tablespace, pg_ls_tmpdir(oid)
               WHERE spcname = %s AND starts_with(name, 'pgsql_tmp' || %s)"""
    worker = str(db.worker("dataflow"))
    wait_until(lambda: db.value(files, ["spills", worker]) == 1, "the spill file")
    assert db.value(files, ["pg_default", worker]) == 0
