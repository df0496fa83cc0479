"""A server that is not set up for live views says which line to add, and that line is enough."""

import re

import psycopg
import pytest

from harness.database import Database
from shop import assert_right, failure

CREATE = """CREATE EXTENSION IF NOT EXISTS live_views; CREATE TABLE t AS SELECT 1 AS n;
            CREATE MATERIALIZED VIEW v USING live AS SELECT n FROM t"""


@pytest.mark.parametrize("name, value", [
    ("shared_preload_libraries", ""), ("wal_level", "replica"),
    ("output_plugin_libraries", "pgoutput"), ("max_replication_slots", 0),
    ("max_worker_processes", 2), ("old_snapshot_threshold", 10)])
def test_following_the_hint_repairs_the_setup(db, private_server, name, value):
    if not db.rows("SELECT FROM pg_settings WHERE name = %s", [name]):
        pytest.skip("this version has no such setting")
    server = private_server({name: value})
    with Database(server) as db:
        error = failure(db, CREATE)
        assert name in error.message_primary
        line = re.search(f'"({name} = .*)" to postgresql.conf', error.message_hint)[1]
        with open(server.data / "postgresql.conf", "a") as configuration:
            print(line, file=configuration)
        server.restart()
        db.reconnect()
        db.execute(CREATE)
        db.execute("INSERT INTO t VALUES (2)")
        assert_right(db, ["v"])


def test_views_stay_right_when_the_setup_is_taken_away(private_db):
    db = private_db()
    db.execute(CREATE)
    db.server.log.expect("wal_level")
    db.server.configure({"wal_level": "replica"})
    db.server.restart()
    db.reconnect()
    db.execute("INSERT INTO t VALUES (2)")
    db.assert_read_equals_query("v")
    assert "wal_level" in failure(db, "SELECT live_views.wait('v', '10s')").message_primary
    assert "wal_level" in db.status("v")["error"]


def test_the_keyword_can_be_turned_off_and_views_are_limited(private_db):
    db = private_db({"live_views.keyword": "off", "live_views.max_views": 1})
    failure(db, "CREATE LIVE VIEW v AS SELECT 1", psycopg.errors.SyntaxError)
    db.execute(CREATE)
    assert_right(db, ["v"])
    error = failure(db, "CREATE MATERIALIZED VIEW w USING live AS SELECT 1",
                    psycopg.errors.ConfigurationLimitExceeded)
    assert "live_views.max_views = 2" in error.message_hint


def test_parallel_workers_that_have_ended_take_no_room(private_db):
    db = private_db({"max_worker_processes": 8, "max_parallel_workers_per_gather": 8,
                     "parallel_setup_cost": 0, "parallel_tuple_cost": 0})
    db.execute("""CREATE TABLE wide WITH (parallel_workers = 8) AS
                    SELECT generate_series(1, 5000) AS n;
                  CREATE FUNCTION slowly(n int) RETURNS int PARALLEL SAFE LANGUAGE plpgsql AS
                  'BEGIN PERFORM pg_sleep(0.3) WHERE n % 200 = 0; RETURN pg_backend_pid(); END'""")
    assert len(set(db.rows("SELECT slowly(n) FROM wide"))) >= 6
    db.execute(CREATE)
    assert_right(db, ["v"])
