"""Dumps, point-in-time recovery and upgrades bring views back, alive, with no further step."""

import os
import subprocess

import pytest

from harness.database import Database, temporary_database
from harness.server import (TEST_SETTINGS, empty_server, temporary_installation, temporary_server,
                            wait_until)
from shop import VIEWS, WRITES, assert_maintained, assert_right, client, open_shop

DAILY = "SELECT placed::date AS day, count(*) FROM orders GROUP BY 1"
ZONE = "Asia/Tokyo"


def open_shop_with_details(db):
    open_shop(db)
    with db.setting("TimeZone", ZONE):
        db.execute(f"CREATE LIVE VIEW daily AS {DAILY}")
    db.execute("""CREATE UNIQUE INDEX revenue_key ON revenue (region);
                  GRANT SELECT ON revenue TO pg_monitor;
                  CREATE MATERIALIZED VIEW ordinary AS SELECT count(*) FROM large_orders;
                  CREATE LIVE VIEW unfilled AS SELECT id FROM orders WITH NO DATA""")
    db.execute(WRITES)
    return db


def assert_came_back(db):
    assert_maintained(db)
    with db.setting("TimeZone", ZONE):
        db.assert_stored_equals_query("daily", DAILY)
    assert db.stored("daily") != db.multiset(DAILY)
    assert db.value("SELECT has_table_privilege('pg_monitor', 'revenue', 'SELECT')")
    assert db.value("SELECT to_regclass('revenue_key') IS NOT NULL")
    assert db.status("unfilled")["state"] == "unpopulated"
    live = {view for (view,) in db.rows("SELECT view::text FROM live_views.status")}
    assert live == {*VIEWS, "daily", "unfilled"}


@pytest.mark.parametrize("dump, restore", [
    (["--format=plain"], ["psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--file"]),
    (["--format=directory", "--jobs=2"], ["pg_restore", "--exit-on-error", "--jobs=2"]),
    (["--format=custom"], ["pg_restore", "--single-transaction"]),
], ids=["plain", "parallel", "single transaction"])
def test_dump_and_restore(db, tmp_path, dump, restore):
    open_shop_with_details(db)
    client(db, "pg_dump", *dump, "--no-sync", "--file", tmp_path / "dump")
    with temporary_database(db.server) as copy:
        copy.execute("DROP EXTENSION live_views; DROP SCHEMA live_views")
        client(copy, *restore, tmp_path / "dump", f"--dbname={copy.name}")
        assert copy.multiset("TABLE revenue") == db.multiset("TABLE revenue")
        assert_came_back(copy)


def test_restore_over_running_views(db, tmp_path):
    open_shop_with_details(db)
    client(db, "pg_dump", "--format=custom", "--no-sync", "--file", tmp_path / "dump")
    dumped = db.multiset("TABLE revenue")
    db.execute(WRITES)
    client(db, "pg_restore", "--clean", "--exit-on-error", f"--dbname={db.name}", tmp_path / "dump")
    assert db.multiset("TABLE revenue") == dumped
    assert_came_back(db)


def test_a_paused_view_comes_back_paused_from_an_ordinary_roles_dump(db, tmp_path):
    open_shop(db)
    db.execute(f"""CREATE ROLE dumper_{db.name} IN ROLE pg_read_all_data;
                   SELECT live_views.pause('revenue')""")
    db.execute(WRITES)
    db.wait("large_orders")
    client(db, "pg_dump", f"--role=dumper_{db.name}", "--no-sync", "--file", tmp_path / "dump")
    with temporary_database(db.server) as copy:
        copy.execute("DROP EXTENSION live_views; DROP SCHEMA live_views")
        client(copy, "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--file", tmp_path / "dump")
        assert copy.status("revenue")["state"] == "paused"
        copy.execute("SELECT live_views.resume('revenue')")
        assert_maintained(copy)


def test_a_dump_from_a_standby(private_db, copy_server, tmp_path):
    primary = open_shop_with_details(private_db())
    server = copy_server(primary.server)
    server.start()
    with Database(server, primary.name) as standby:
        client(standby, "pg_dump", "--no-sync", "--file", tmp_path / "dump")
    with temporary_database(primary.server) as copy:
        copy.execute("DROP EXTENSION live_views; DROP SCHEMA live_views")
        client(copy, "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--file", tmp_path / "dump")
        assert_came_back(copy)


def test_recovery_to_a_point_at_which_the_views_lagged(private_db, copy_server):
    db = open_shop_with_details(private_db({"wal_keep_size": "1GB"}))
    restored = copy_server(db.server, standby=False, settings={
        "restore_command": f"cp {db.server.data}/pg_wal/%f %p",
        "recovery_target_name": "wanted", "recovery_target_action": "promote"})
    with db.stopped_worker("dataflow"):
        db.execute(WRITES)
        wanted = db.multiset(VIEWS["revenue"])
        db.execute("SELECT pg_create_restore_point('wanted')")
    db.execute("DELETE FROM orders")
    assert_right(db)
    db.execute("SELECT pg_switch_wal()")

    (restored.data / "recovery.signal").touch(mode=0o644)
    restored.start()
    with Database(restored, db.name) as copy:
        wait_until(lambda: not copy.value("SELECT pg_is_in_recovery()"), "the end of recovery")
        assert copy.multiset("TABLE revenue") == wanted
        assert_came_back(copy)


@pytest.fixture
def old_server():
    """OLD_PG_CONFIG names the version to upgrade from. By default it is the one under test."""
    with temporary_installation(os.environ.get("OLD_PG_CONFIG")) as installation, \
            temporary_server(TEST_SETTINGS, installation) as server:
        yield server


def has_column_versions(installation):
    return b"pg_attver" in installation.program("postgres").read_bytes()


def test_pg_upgrade(old_server, installation):
    old = old_server
    if has_column_versions(old.installation) and not has_column_versions(installation):
        pytest.skip("the old server's minor release has versions of columns and the new one's has"
                    " not, so PostgreSQL cannot upgrade any table")
    with Database(old) as db:
        db.execute("CREATE EXTENSION live_views")
        open_shop_with_details(db)
    old.stop()
    with empty_server(installation) as new:
        new.initialize(TEST_SETTINGS)
        for server in (old, new):  # Only version 18 has them by default, and the two must agree.
            control = subprocess.check_output(
                [server.installation.program("pg_controldata"), server.data], text=True)
            if ["Data page checksum version", "0"] not in (
                    [part.strip() for part in line.split(":")] for line in control.splitlines()):
                server.run("pg_checksums", "--disable", "--no-sync", str(server.data))
        new.run("pg_upgrade", f"--old-bindir={old.installation.program('')}", "--no-sync",
                f"--old-datadir={old.data}", f"--new-datadir={new.data}", "--username=postgres")
        new.start()
        with Database(new) as db:
            assert_came_back(db)
        new.log.check()
