"""No failure stops a view for good. test/worker has the lengths of the waits."""

import pytest

from harness.server import wait_until
from shop import await_state

# Loops while the test holds an advisory lock, so that the cause can go with no change of a table.
STUCK = """
CREATE TABLE t AS SELECT 0 AS n;
CREATE FUNCTION stuck(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
  WHILE n > 0 AND NOT pg_try_advisory_xact_lock_shared(1) LOOP PERFORM pg_sleep(0.01); END LOOP;
  RETURN n; END $$;
CREATE LIVE VIEW v AS SELECT stuck(n) FROM t"""
HUNGRY = """CREATE TABLE t (n int);
            CREATE LIVE VIEW v AS SELECT min(repeat(md5(n::text), 30)) FROM t"""


def change_setting(db, name, value):
    db.execute(f"ALTER SYSTEM SET {name} = '{value}'")
    db.execute("SELECT pg_reload_conf()")


@pytest.mark.parametrize("nudge", ["resume", "refresh", "setting"])
def test_a_view_that_timed_out_tries_again_at_once_after(private_db, nudge):
    """Left to itself, it would wait ten times as long as the attempt took."""
    db = private_db({"live_views.timeout": "2s"})
    db.execute(STUCK)
    db.wait("v")
    db.execute("SELECT pg_advisory_lock(1); UPDATE t SET n = 1")
    await_state(db, "v", "error")
    db.execute("SELECT pg_advisory_unlock(1)")
    if nudge == "setting":
        change_setting(db, "live_views.timeout", "1min")
    else:
        db.execute("SELECT live_views.resume('v')" if nudge == "resume" else "REFRESH LIVE VIEW v")
    wait_until(lambda: db.status("v")["state"] == "live", "another attempt", seconds=15)
    db.assert_stored_equals_query("v")


@pytest.fixture
def starved(private_db):
    """A database with a view whose operators have failed twice."""
    db = private_db({"live_views.memory_limit": "4MB", "live_views.disk_limit": 0})
    db.execute(HUNGRY)
    db.wait("v")
    db.execute("INSERT INTO t SELECT generate_series(1, 10000)")
    wait_until(lambda: db.status("v")["incremental"] is False, "the view to be recomputed")
    return db


def test_operators_that_failed_twice_come_back_when_the_limit_is_raised(starved):
    db = starved
    change_setting(db, "live_views.memory_limit", "1GB")
    wait_until(lambda: db.status("v")["incremental"], "the operators", seconds=8)
    db.assert_stored_equals_query("v")
    db.assert_incremental("v")


def test_operators_that_failed_twice_come_back_by_themselves(starved):
    db = starved
    db.execute("DELETE FROM t WHERE n > 10")
    wait_until(lambda: db.status("v")["incremental"], "the operators", seconds=90)
    db.assert_stored_equals_query("v")
    db.assert_incremental("v")
