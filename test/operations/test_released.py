"""What version 0.1.0 stored works under this one. `make test-update` runs these."""

import subprocess

import pytest

from harness.database import Database, temporary_database
from harness.installation import REPOSITORY, Installation
from harness.server import TEST_SETTINGS, temporary_directory, temporary_server, wait_until
from subscribe.follower import Follower, open_shop, order, raises, subscribe

pytestmark = pytest.mark.slow

RELEASE = "3b25ee0"
VIEWS = """
CREATE TABLE regions AS SELECT region, now() AS since, '{"a": [1]}'::json AS notes FROM orders;
CREATE LIVE VIEW joined AS SELECT * FROM orders LEFT JOIN regions USING (region);
CREATE UNIQUE INDEX ON joined (id);
CREATE LIVE VIEW best AS SELECT * FROM revenue ORDER BY total DESC, region LIMIT 2;
SET TimeZone = 'Asia/Tokyo';
CREATE LIVE VIEW zoned AS SELECT region, to_char(since, 'TZ') AS zone FROM regions;
RESET TimeZone;
CREATE LIVE VIEW paused AS SELECT count(*) FROM orders;
SELECT live_views.pause('paused');
"""
OBJECTS = """
SELECT pg_describe_object(classid, objid, 0),
       (SELECT pg_get_functiondef(oid) || coalesce(proacl::text, '') FROM pg_proc
        WHERE tableoid = classid AND oid = objid),
       (SELECT array_agg((attname, format_type(atttypid, atttypmod))::text ORDER BY attnum)
        FROM pg_attribute WHERE classid = 'pg_class'::regclass AND attrelid = objid)
FROM pg_depend WHERE deptype = 'e'
  AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'live_views') ORDER BY 1"""


@pytest.fixture(scope="module")
def released_source():
    source = REPOSITORY / "build" / f"release-{RELEASE}"
    source.mkdir(parents=True, exist_ok=True)
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=REPOSITORY)
    subprocess.run(["tar", "--extract"], input=archive, cwd=source, check=True)
    return source


@pytest.fixture
def old(released_source):
    """A database with views, on a server that has the released extension."""
    with temporary_directory() as directory:
        installation = Installation(directory / "installation")
        installation.copy_postgresql()
        installation.install_extension(released_source)
        with temporary_server(TEST_SETTINGS, installation) as server, Database(server) as db:
            db.execute("CREATE EXTENSION live_views")
            assert version(db) == "0.1.0"
            open_shop(db).execute(VIEWS)
            yield db
            server.log.check()


def version(db):
    return db.value("SELECT extversion FROM pg_extension WHERE extname = 'live_views'")


def check_views(db):
    order(db, "Asia", 3)
    db.execute("INSERT INTO regions SELECT max(id)::text, now() FROM orders")
    for view in ("revenue", "joined", "best"):
        db.assert_incremental(view)
        db.assert_stored_equals_query(view)
    db.assert_stored_equals_query("zoned", "SELECT region, 'JST' FROM regions")
    assert db.status("paused")["state"] == "paused"
    db.assert_read_equals_query("paused")


@pytest.mark.parametrize("crash", [False, True], ids=["shutdown", "crash"])
def test_a_cluster_and_its_subscribers_go_on(old, crash):
    db, server = old, old.server
    followers = [Follower(db, view).catch_up() for view in ("revenue", "joined")]
    for name in ("unread", "behind"):
        db.execute("SELECT live_views.create_subscription(%s, 'revenue')", [name])
    db.execute("SELECT live_views.acknowledge('behind', %s)", [followers[0].cursor])
    order(db, "Africa")
    db.execute("DELETE FROM orders WHERE region = 'Europe'")
    unread, behind = (subscribe(db, subscription=name) for name in ("unread", "behind"))
    db.wait("revenue")
    db.execute("INSERT INTO orders (region, amount) VALUES ('not awaited', 1)")

    server.stop(immediately=crash)
    server.installation.install_extension()
    server.start()
    db.reconnect()
    for statement in ("SELECT 'under the old objects'", "ALTER EXTENSION live_views UPDATE"):
        db.execute(statement)
        check_views(db)
        for follower in followers:
            follower.assert_equals_view()
        assert sorted(subscribe(db, subscription="unread"), key=str) == sorted(unread, key=str)
        assert subscribe(db, subscription="behind")[:len(behind)] == behind

    db.execute("SELECT live_views.acknowledge('behind', %s)", [followers[0].cursor])
    assert subscribe(db, subscription="behind") == [(followers[0].cursor, 0, None)]
    wait_until(lambda: db.value("SELECT count(*) FROM pg_replication_slots WHERE NOT active") == 0,
               "no slot of the old version to hold WAL")
    with temporary_database(server) as fresh:
        assert version(db) == version(fresh) != "0.1.0"
        assert db.rows(OBJECTS) == fresh.rows(OBJECTS)


def test_a_dump_is_restored(old, private_server):
    old.execute("SELECT live_views.create_subscription('search', 'revenue')")
    dump = subprocess.check_output(["pg_dump", "--format=custom"],
                                   env=old.server.client_environment())
    server = private_server()
    subprocess.run(["pg_restore", "--exit-on-error", "--dbname=postgres"], input=dump, check=True,
                   env=server.client_environment())
    with Database(server) as db:
        assert version(db) != "0.1.0"
        assert db.multiset("TABLE joined") == old.multiset("TABLE joined")
        check_views(db)
        assert db.rows("SELECT name, state FROM live_views.subscriptions") == [("search", "lost")]
        with raises("LV003"):
            subscribe(db, subscription="search")
