"""Rows enter and leave a view as the clock passes, with no write."""

import time

import pytest

from harness.server import wait_until

OLD_ROWS = 5000
# Each holds for a row until, or from, two seconds after its time.
CONDITIONS = [
    "at > now() - interval '2 s'",
    "now() - interval '2 s' >= at",
    "at + lifetime > current_timestamp",
    "at > now() - lifetime",
    "now() - at < lifetime",
    "interval '-2 s' < at - now()",
    "extract(epoch FROM now() - at) > 2",
    "at::timestamp > localtimestamp - interval '2 s'",
    "id = 1 OR at > now() - interval '2 s' AND id > 0",
    "now() BETWEEN at AND at + lifetime",
    "at::date <= current_date AND NOT at + lifetime < now()",
]


@pytest.fixture
def events(db):
    db.execute(f"""CREATE TABLE events AS
                   SELECT id, now() - id * interval '1 min' AS at, interval '2 s' AS lifetime
                   FROM generate_series(1, {OLD_ROWS}) id""")
    return db


def stored_now(db, view):
    """Without waiting, which might make the view take a step."""
    with db.setting("live_views.max_staleness", -1):
        return db.multiset(f"TABLE {view}")


def changes_within(db, view):
    return db.value("SELECT sum(changes) FROM live_views.explain(%s) WHERE operator <> 'Clock'"
                    " AND operator <> 'Map'", [view])


def test_rows_cross_the_clock_without_a_write_or_a_rescan(events):
    db = events
    views = {f"v{number}": f"SELECT count(*), sum(id) FROM events WHERE {condition}"
             for number, condition in enumerate(CONDITIONS)}
    for view, query in views.items():
        db.execute(f"CREATE LIVE VIEW {view} AS {query}")
    for view in views:
        db.assert_incremental(view)
    changes = {view: changes_within(db, view) for view in views}

    db.execute("INSERT INTO events VALUES (7, now(), '2 s')")
    for view in views:
        db.wait(view)
    time.sleep(2.1)
    for view, query in views.items():
        db.assert_read_equals_query(view, query)
        wait_until(lambda: stored_now(db, view) == db.multiset(query), f"{query} to follow", 10)
        assert changes_within(db, view) - changes[view] < OLD_ROWS / 5, query


@pytest.mark.parametrize("operator", ["<", ">"])
def test_rows_that_the_clock_has_passed_take_no_state(events, operator):
    db = events
    for view, moment in (("passed", "now()"), ("ahead", "now() - interval '1 year'")):
        db.execute(f"CREATE LIVE VIEW {view} AS"
                   f" SELECT count(*) FROM events WHERE at {operator} {moment}")
    db.execute("DELETE FROM events WHERE id % 10 = 0")
    for view in ("passed", "ahead"):
        db.assert_stored_equals_query(view)
    assert db.status("passed")["state_bytes"] < db.status("ahead")["state_bytes"] / 20


def test_a_window_appears_when_it_closes(db):
    db.execute("""
        CREATE TABLE clicks (at timestamptz);
        CREATE LIVE VIEW closed AS
          SELECT start, count(*) FROM clicks, generate_series(0, 1) hop,
               LATERAL (SELECT date_bin('1 s', at, '2000-01-01Z') - hop * interval '1 s') w(start)
          WHERE start + interval '2 s' <= now() - interval '200 ms' GROUP BY start""")
    db.wait("closed")
    db.execute("INSERT INTO clicks SELECT now() + interval '1 s' FROM generate_series(1, 3)")
    wait_until(lambda: stored_now(db, "closed").total() == 2, "both windows to close", 10)
    assert db.value("SELECT bool_and(count = 3) FROM closed")
    db.assert_incremental("closed")
