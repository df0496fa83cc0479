"""What views read again when their worker or the server restarts."""

import os
import random
import signal
import subprocess

import pytest

from harness.server import REQUIRED_SETTINGS, wait_until
from scan.test_large_state import SHOP, SMALL_MEMORY, change_shop

TABLES = SHOP + """
CREATE TABLE regions AS SELECT i AS region, 'r' || i AS title FROM generate_series(0, 4) i;
CREATE INDEX ON customers (region);
CREATE TABLE other (n int);
ANALYZE"""

# With the tables that need not be read.
VIEWS = {
    "filtered": ("SELECT id, 6 / amount AS share FROM orders WHERE amount > 0", {"orders"}),
    "stacked": ("SELECT name FROM orders UNION ALL SELECT unnest(ARRAY[name, 'x']) FROM customers",
                {"orders", "customers"}),
    "joined": ("SELECT o.id, score FROM orders o JOIN customers c ON c.id = o.customer",
               {"orders", "customers"}),
    "titled": ("SELECT id, title FROM customers JOIN regions USING (region)", {"customers"}),
    "sums": ("SELECT amount, count(*) FROM orders GROUP BY 1", set()),
    "on_view": ("SELECT id FROM filtered WHERE share = 3", set()),
}


@pytest.fixture
def shop(private_db):
    db = private_db(SMALL_MEMORY)
    db.execute(TABLES)
    return db


def create(db, *views):
    for view in views:
        db.execute(f"CREATE LIVE VIEW {view} AS {VIEWS[view][0]}")
    for view in views:
        db.wait(view)


def await_load(db, view):
    """A view can be live, by its stored rows, while its operators still load."""
    db.wait(view)
    wait_until(lambda: db.status(view)["progress"] is None, f"{view} to load")


def unread_tables(db, view):
    await_load(db, view)
    return {name for name, in db.rows("SELECT detail FROM live_views.explain(%s::regclass)"
                                      " WHERE operator = 'Table' AND changes = 0", [view])}


def restart_server(db):
    db.server.restart()
    db.reconnect()


def restart_worker(db):
    db.execute("SELECT pg_terminate_backend(%s, 60000)", [db.worker("dataflow")])


@pytest.mark.parametrize("restart", [restart_server, restart_worker])
def test_unchanged_tables_that_leave_no_state_are_not_read_again(shop, restart):
    create(shop, *VIEWS)
    shop.execute("CREATE INDEX ON filtered (id); ANALYZE filtered")
    rng = random.Random(5)
    for _ in range(2):
        for view in VIEWS:
            shop.wait(view)
        shop.execute("INSERT INTO other VALUES (1)")
        restart(shop)
        for view, (_, unread) in VIEWS.items():
            if unread:
                assert unread_tables(shop, view) == unread, view
            shop.assert_stored_equals_query(view)
        for _ in range(60):
            change_shop(shop, rng)
        shop.execute("UPDATE regions SET title = title || '+' WHERE region = 2")
        for view in VIEWS:
            shop.assert_stored_equals_query(view)
    assert "rebuilding" not in shop.server.log.text()


def test_a_recomputed_view_is_not_computed_again(shop):
    shop.execute("""
        CREATE FUNCTION noted(n int) RETURNS tsvector IMMUTABLE LANGUAGE plpgsql AS $$
        BEGIN RAISE LOG 'computing'; RETURN n::text::tsvector; END $$;
        CREATE LIVE VIEW v AS SELECT DISTINCT noted(region) FROM regions""")
    shop.wait("v")
    assert not shop.status("v")["incremental"]
    shop.server.log.check()
    restart_server(shop)
    shop.wait("v")
    assert "computing" not in shop.server.log.text()
    shop.execute("DELETE FROM regions WHERE region = 1")
    shop.assert_stored_equals_query("v")


def write_behind_the_worker(db, change):
    with db.stopped_worker("dataflow"):
        db.execute(change)
        os.kill(db.worker("dataflow"), signal.SIGTERM)


def write_before_the_worker_starts(db, change):
    """The slot waits for the prepared transaction."""
    db.execute("BEGIN; INSERT INTO other VALUES (1); PREPARE TRANSACTION 'delay'")
    restart_server(db)
    db.execute(change)
    db.execute("COMMIT PREPARED 'delay'")


def prepare_before_the_shutdown(db, change):
    db.execute(f"BEGIN; {change}; PREPARE TRANSACTION 'change'")
    restart_server(db)
    db.execute("COMMIT PREPARED 'change'")


def prepare_before_the_worker_starts(db, change):
    write_before_the_worker_starts(db, f"BEGIN; {change}; PREPARE TRANSACTION 'change'")
    db.execute("COMMIT PREPARED 'change'")


def run_without_the_library(db, change):
    db.server.configure({"shared_preload_libraries": ""})
    db.server.start()
    db.reconnect()
    db.execute(change)


def start_with_the_library(db):
    db.server.configure(REQUIRED_SETTINGS)
    db.server.start()
    db.reconnect()


def write_without_the_library(db, change):
    db.server.stop()
    run_without_the_library(db, change)
    db.server.stop()
    start_with_the_library(db)


def write_and_crash_without_the_library(db, change):
    db.server.stop()
    run_without_the_library(db, change)
    db.server.stop(immediately=True)
    start_with_the_library(db)


def recover_a_cold_backup(db, change):
    data = db.server.data
    db.server.stop()
    subprocess.run(["cp", "--archive", data, data.with_name("backup")], check=True)
    run_without_the_library(db, change)
    db.server.stop(immediately=True)
    data.rename(data.with_name("lost"))
    data.with_name("backup").rename(data)
    (data / "recovery.signal").touch()
    db.server.configure({"restore_command": f"cp {data.with_name('lost')}/pg_wal/%f %p"})
    start_with_the_library(db)
    wait_until(lambda: not db.value("SELECT pg_is_in_recovery()"), "the recovery to end")


@pytest.mark.parametrize("write", [
    write_behind_the_worker, write_before_the_worker_starts, prepare_before_the_shutdown,
    prepare_before_the_worker_starts, write_without_the_library,
    write_and_crash_without_the_library, recover_a_cold_backup])
def test_a_write_that_no_worker_has_seen_is_not_missed(shop, write):
    create(shop, "filtered", "sums")
    write(shop, "DELETE FROM orders WHERE id < 100")
    assert shop.value("SELECT min(id) FROM orders") == 100
    for view in "filtered", "sums":
        shop.assert_stored_equals_query(view)


def test_ddl_that_no_worker_has_seen_is_not_missed(shop):
    create(shop, "filtered")
    write_before_the_worker_starts(shop, "TRUNCATE orders")
    shop.assert_stored_equals_query("filtered")


def test_a_failing_row_that_the_query_passes_over_is_counted_again(shop):
    shop.execute("CREATE LIVE VIEW v AS SELECT id FROM orders JOIN other ON n = customer"
                 " WHERE 10 / (id - 7) < 1")
    shop.wait("v")
    restart_server(shop)
    assert "orders" not in unread_tables(shop, "v")
    shop.execute("DELETE FROM orders WHERE id = 7; INSERT INTO other VALUES (30)")
    shop.assert_stored_equals_query("v")


def test_a_small_view_does_not_wait_for_a_large_one(private_db):
    """Each chunk of the large one, which comes first, uses up all of a step's time for loads."""
    db = private_db({"live_views.max_workers": 1})
    db.execute("""
        CREATE TABLE large (n int, filler text) WITH (fillfactor = 10);
        CREATE TABLE small (n int, filler text) WITH (fillfactor = 10);
        CREATE FUNCTION slowly(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
        BEGIN
          IF n % 256 = 0 THEN PERFORM pg_sleep(0.06); END IF;
          RETURN n;
        END $$;
        INSERT INTO large SELECT i, repeat('x', 500) FROM generate_series(1, 5000) i;
        INSERT INTO small SELECT i, repeat('x', 500) FROM generate_series(1, 4000) i;
        CREATE LIVE VIEW first AS SELECT sum(slowly(n)) FROM large;
        CREATE LIVE VIEW second AS SELECT sum(n) FROM small""")
    db.wait("first")
    db.server.stop(immediately=True)
    db.server.start()
    db.reconnect()
    wait_until(lambda: db.status("second")["state"] == "live", "the small view")
    assert db.status("first")["progress"] < 0.5
    db.execute("INSERT INTO small VALUES (1); INSERT INTO large VALUES (1)")
    for view in "second", "first":
        db.assert_stored_equals_query(view)
