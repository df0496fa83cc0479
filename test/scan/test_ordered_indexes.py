"""min, max and top-k that find their next rows in the table's own index."""

import random

import pytest

from collations import COLLATIONS
from harness.server import wait_until
from load import Writers

# With this limit, a table of a few thousand rows counts as large.
SMALL_MEMORY = {"live_views.memory_limit": "1MB"}

EVENTS = COLLATIONS + """;
CREATE SEQUENCE ids START 100000;
CREATE TABLE events (id int DEFAULT nextval('ids'), kind int, at bigint, score int, name varchar,
                     price numeric, tag text COLLATE caseless);
INSERT INTO events
  SELECT i, nullif(i % 8, 7), CASE WHEN i % 900 > 0 THEN i * 7919 % 10007 END, i % 500,
         CASE WHEN i % 2 = 0 THEN upper(md5(i::text)) ELSE md5(i::text) END, i % 4001 / 4.0,
         (ARRAY['a', 'A', 'b', 'B'])[1 + i % 4]
  FROM generate_series(1, 8000) i;
ANALYZE;
"""
INDEXES = ["kind, at", "at DESC NULLS LAST", "score", "kind, name", 'name COLLATE linguistic',
           "tag, price DESC"]

QUERIES = {
    "ends": "SELECT min(at), max(at) FROM events",
    "ends_and_sum": "SELECT min(at), max(at), sum(score) FROM events WHERE score > 100",
    "by_kind": "SELECT kind, min(at), max(at), count(*) FROM events GROUP BY 1",
    "filtered": "SELECT kind, max(at) FROM events WHERE at % 3 <> 0 AND at < 9000 GROUP BY 1",
    "names": "SELECT kind, min(name), max(name) FROM events GROUP BY 1",
    "collated": 'SELECT max(name COLLATE linguistic) FROM events',
    "loose_groups": "SELECT lower(tag COLLATE \"C\"), min(price)::float8 FROM events GROUP BY tag",
    "rolled_up": "SELECT kind, min(at) FROM events GROUP BY kind HAVING max(at) > 100",
    "oldest": "SELECT id, at FROM events ORDER BY at, id LIMIT 5",
    "newest": "SELECT id, at FROM events ORDER BY at DESC, id LIMIT 12",
    "known": "SELECT id, at + 1 AS next FROM events WHERE kind <> 2"
             " ORDER BY at DESC NULLS LAST, id LIMIT 3 OFFSET 4",
    "unknown": "SELECT id FROM events ORDER BY at NULLS FIRST, id DESC LIMIT 11",
    "tied": "SELECT id FROM events ORDER BY score FETCH FIRST 20 ROWS WITH TIES",
    "by_name": 'SELECT name FROM events ORDER BY name COLLATE linguistic LIMIT 4',
    "latest": "SELECT DISTINCT ON (kind) kind, id FROM events ORDER BY kind, at DESC, id",
    "earliest": "SELECT DISTINCT ON (kind) kind, id FROM events ORDER BY kind, at, id",
    "lateral_top": "SELECT k, id FROM generate_series(0, 9) k,"
                   " LATERAL (SELECT id FROM events WHERE kind = k ORDER BY at, id LIMIT 2) e",
    "at_the_top": "SELECT id FROM events WHERE at = (SELECT max(at) FROM events)",
}


def explained(db, view):
    db.wait(view)
    return "\n".join(f"{name}: {detail}" for name, detail in db.rows(
        "SELECT operator, detail FROM live_views.explain(%s::regclass)", [view]))


def uses_index(db, view):
    plan = explained(db, view)
    return "Index Top Rows" in plan or "extremes from an index" in plan


def change_events(session, rng):
    """Mostly at the ends of some order, where it matters."""
    order = (rng.choice(["at", "at", "score", "name", 'name COLLATE linguistic', "price"])
             + rng.choice(["", " DESC"]) + rng.choice([" NULLS FIRST", " NULLS LAST"]))
    among = rng.choice(["true", f"kind = {rng.randrange(9)}", "kind IS NULL"])
    first = (f"id IN (SELECT id FROM events WHERE {among} ORDER BY {order}, id"
             f" LIMIT {rng.choice([1, 2, 5, 30])})")
    at = rng.choice(["NULL", rng.randint(-50, 50), rng.randint(9950, 10050), "at + 1"])
    insert = (f"INSERT INTO events (kind, at, score, name, price, tag) SELECT {rng.randrange(9)},"
              f" {at}, score - 1, name, price - 1, upper(tag) FROM events WHERE {first}")
    session.execute(rng.choice([
        f"DELETE FROM events WHERE {first}",
        f"UPDATE events SET at = {at} WHERE {first}",
        f"UPDATE events SET kind = nullif({rng.randrange(9)}, 7), score = id % 500 WHERE {first}",
        insert,
        f"{insert}; DELETE FROM events WHERE {first}",
        "DELETE FROM events WHERE kind = 8",
    ]))


@pytest.fixture
def events(private_db):
    db = private_db(SMALL_MEMORY)
    db.execute(EVENTS)
    return db


def create_indexes(db):
    for columns in INDEXES:
        db.execute(f"CREATE INDEX ON events ({columns})")


def test_views_follow_random_changes_at_the_ends_of_their_orders(events):
    create_indexes(events)
    for view, query in QUERIES.items():
        events.execute(f"CREATE LIVE VIEW {view} AS {query}")
    assert [view for view in QUERIES if not uses_index(events, view)] == []
    assert events.status("by_kind")["state_bytes"] < 10_000
    assert events.status("latest")["state_bytes"] < 20_000

    rng = random.Random(1)
    drastic = ["UPDATE events SET at = NULL WHERE id % 1000 > 0", "DELETE FROM events WHERE id > 9",
               "DELETE FROM events", "INSERT INTO events (kind, at) VALUES (1, 5), (1, NULL)"]
    for change in [None] * 40 + drastic:
        if change:
            events.execute(change)
        for _ in range(rng.randint(1, 4)):
            change_events(events, rng)
        for view, query in QUERIES.items():
            events.assert_stored_equals_query(view, query)
    assert "rebuilding" not in events.server.log.text()


def test_views_stay_right_under_writes_and_locks(events):
    create_indexes(events)
    views = ["ends", "by_kind", "newest", "latest"]
    with Writers(events, 1, change_events) as writers:
        for view in views:
            events.execute(f"CREATE LIVE VIEW {view} AS {QUERIES[view]}")
        for _ in range(5):
            writers.wait_for_commits(40)
            events.execute("BEGIN; LOCK events; SELECT pg_sleep(0.06); COMMIT")
            for view in views:
                assert events.rows("SELECT * FROM live_views.verify(%s::regclass)", [view]) == []
    for view in views:
        events.assert_stored_equals_query(view)
    assert "rebuilding" not in events.server.log.text()


@pytest.mark.parametrize("view", ["by_kind", "collated", "latest"])
def test_a_view_follows_the_advised_index_as_that_comes_and_goes(events, view):
    # None of these has all rows in the order that is needed.
    events.execute("CREATE INDEX ON events (name); CREATE INDEX ON events (at, kind);"
                   "CREATE INDEX ON events (kind, at) WHERE score > 3;"
                   "CREATE INDEX ON events (kind, score, at);"
                   "CREATE INDEX ON events (kind) INCLUDE (at)")
    events.execute(f"CREATE LIVE VIEW v AS {QUERIES[view]}")
    assert not uses_index(events, "v")
    [advice] = [line for line in explained(events, "v").splitlines() if "CREATE INDEX" in line]
    rng = random.Random(2)
    create = advice[advice.index("CREATE INDEX"):].replace("INDEX", "INDEX advised")
    for command, expected in (create, True), ("DROP INDEX advised", False):
        events.execute(command)
        for _ in range(20):
            change_events(events, rng)
        events.assert_stored_equals_query("v")
        wait_until(lambda: events.execute("ANALYZE events") or uses_index(events, "v") == expected,
                   "the new plan")


def test_the_index_picks_among_equal_values_as_memory_does(events):
    create_indexes(events)
    for view, price in ("indexed", "price"), ("in_memory", "price + 0"):
        events.execute(f"CREATE LIVE VIEW {view} AS"
                       f" SELECT tag = 'a', min({price}), max({price}) FROM events GROUP BY tag")
    assert uses_index(events, "indexed") and not uses_index(events, "in_memory")
    rng = random.Random(6)
    for _ in range(60):
        price = rng.choice(["-1.", "2000."]) + "0" * rng.randrange(4)
        events.execute(rng.choice([
            f"INSERT INTO events (tag, price) VALUES ('{rng.choice('aA')}', {price})",
            f"DELETE FROM events WHERE price::text = ({price})::text"]))
        assert events.stored("indexed") == events.stored("in_memory")


def test_the_first_rows_of_a_table_come_without_a_scan(events):
    create_indexes(events)
    events.execute("CREATE LIVE VIEW v AS SELECT id FROM events WHERE kind > 0 ORDER BY at LIMIT 3;"
                   f"CREATE LIVE VIEW ends AS {QUERIES['ends']}")
    for view in "v", "ends":
        events.assert_stored_equals_query(view)
        assert events.value("SELECT changes FROM live_views.explain(%s::regclass)"
                            " WHERE detail = 'events'", [view]) == 0


def test_rows_that_a_policy_hides_are_passed_over(events):
    create_indexes(events)
    events.execute("""
        CREATE ROLE clerk; GRANT SELECT ON events TO clerk; GRANT CREATE ON SCHEMA public TO clerk;
        ALTER TABLE events ENABLE ROW LEVEL SECURITY;
        CREATE POLICY odd ON events USING (score % 2 <> 1)""")
    clerk = events.session()
    clerk.execute("SET ROLE clerk")
    views = ["ends", "by_kind", "oldest"]
    for view in views:
        clerk.execute(f"CREATE LIVE VIEW {view} AS {QUERIES[view]}")
        assert uses_index(clerk, view)
    rng = random.Random(3)
    for _ in range(30):
        change_events(events, rng)
        for view in views:
            clerk.assert_stored_equals_query(view)


def test_a_row_that_fails_is_an_error_until_it_goes(events):
    create_indexes(events)
    events.execute("CREATE LIVE VIEW v AS SELECT kind, min(at) FROM events"
                   " WHERE 1000 / (score + 1) > 0 GROUP BY 1")
    assert uses_index(events, "v")
    events.execute("UPDATE events SET score = -1 WHERE at BETWEEN 10 AND 20;"
                   "DELETE FROM events WHERE at < 10")
    wait_until(lambda: events.status("v")["state"] == "error", "the error")
    events.execute("UPDATE events SET score = 1 WHERE score < 0")
    events.assert_stored_equals_query("v")


@pytest.mark.parametrize("query", ["SELECT id FROM t ORDER BY priority, id LIMIT 5",
                                   "SELECT count(*), min(id) FROM t WHERE priority = 0"])
def test_a_view_gives_up_an_index_whose_searches_are_long(private_db, query):
    db = private_db(SMALL_MEMORY)
    db.execute("CREATE TABLE t AS SELECT i AS id, (i BETWEEN 9 AND 30000)::int AS priority"
               " FROM generate_series(1, 60000) i;"
               "CREATE INDEX ON t (id); CREATE INDEX ON t (priority); ANALYZE;"
               "INSERT INTO t SELECT -i, -1 FROM generate_series(1, 9) i")
    db.execute(f"CREATE LIVE VIEW v AS {query}")
    assert uses_index(db, "v")
    db.execute("DELETE FROM t WHERE id < 9")
    db.assert_stored_equals_query("v")
    db.assert_incremental("v")
    assert not uses_index(db, "v") and "CREATE INDEX" not in explained(db, "v")
    assert "rebuilding" not in db.server.log.text()


def test_a_view_turns_to_indexes_once_its_tables_have_grown(private_db):
    db = private_db(SMALL_MEMORY)
    db.execute("CREATE TABLE t (id int PRIMARY KEY, kind int); CREATE TABLE picks (id int);"
               "CREATE INDEX ON t (kind, id); ANALYZE;"
               "CREATE LIVE VIEW last AS SELECT kind, max(id) FROM t GROUP BY 1;"
               "CREATE LIVE VIEW picked AS SELECT * FROM picks JOIN t USING (id)")
    assert not uses_index(db, "last") and "Index" not in explained(db, "picked")
    db.execute("INSERT INTO t SELECT i, i % 3 FROM generate_series(1, 50000) i;"
               "INSERT INTO picks VALUES (7); ANALYZE")
    assert uses_index(db, "last") and "Index Arrangement" in explained(db, "picked")
    for view in "last", "picked":
        db.assert_stored_equals_query(view)
