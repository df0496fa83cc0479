"""Partitions come and go without a new load of the others."""

import pytest

from load import Writers

EVENTS = """
CREATE TABLE events (day int, kind text, n int) PARTITION BY RANGE (day);
CREATE TABLE first PARTITION OF events FOR VALUES FROM (0) TO (10);
CREATE TABLE second PARTITION OF events FOR VALUES FROM (10) TO (20);
INSERT INTO events SELECT i % 20, 'k' || i % 3, i FROM generate_series(1, 20000) i;
CREATE TABLE third (n int, gone int, kind text, day int);
ALTER TABLE third DROP gone;
INSERT INTO third SELECT i, 'k' || i % 4, 25 FROM generate_series(1, 100) i;
CREATE LIVE VIEW totals AS SELECT kind, sum(n), max(day) FROM events WHERE n > 5 GROUP BY 1;
CREATE LIVE VIEW places AS SELECT tableoid::int AS id, count(*) FROM events GROUP BY 1;
CREATE LIVE VIEW twin AS SELECT kind, min(n), max(day) FROM events WHERE n > 5 GROUP BY 1;
CREATE LIVE VIEW pruned AS SELECT count(*) FROM events WHERE day >= 10;
"""
VIEWS = ["totals", "places", "twin", "pruned"]
ATTACH = "ALTER TABLE events ATTACH PARTITION third FOR VALUES FROM (20) TO (30)"
DETACH = "ALTER TABLE events DETACH PARTITION third"


def rows_read(db):
    for view in VIEWS:
        db.assert_stored_equals_query(view)
    return db.value("SELECT changes FROM live_views.explain('totals') WHERE operator = 'Table'")


@pytest.mark.parametrize("manner", ["", "CONCURRENTLY"])
def test_only_the_partition_is_read(db, manner):
    db.execute(EVENTS)
    assert rows_read(db) == 20000
    db.execute(ATTACH)
    assert rows_read(db) == 20100
    db.execute(f"{DETACH} {manner}")
    assert rows_read(db) == 20200


@pytest.mark.parametrize("change", [
    "DROP TABLE third", "ALTER TABLE third DROP n", "TRUNCATE third", "DELETE FROM third",
    f"UPDATE third SET n = 7; {ATTACH}"])
def test_a_detached_partition_may_change_at_once(db, change):
    db.execute(f"{EVENTS}; {ATTACH}")
    rows_read(db)
    db.execute(f"BEGIN; UPDATE events SET n = n + 1 WHERE n < 50; {DETACH}; {change}; COMMIT")
    rows_read(db)


def test_partitions_move_under_writes(db):
    db.execute(EVENTS)

    def write(session, rng):
        session.execute(f"UPDATE third SET n = n + 1 WHERE n = {rng.randint(1, 120)}")
        session.execute(f"INSERT INTO events VALUES ({rng.randint(0, 19)}, 'k1', 9)")

    with Writers(db, 1, write) as writers:
        for round in range(12):
            db.execute(DETACH if round % 2 else ATTACH)
            writers.wait_for_commits(round % 3 * 20)
            if round % 3:
                for view in VIEWS:
                    assert db.rows("SELECT * FROM live_views.verify(%s::regclass)", [view]) == []
    rows_read(db)
