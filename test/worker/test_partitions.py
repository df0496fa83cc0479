"""Partitions come and go without a new load of the others."""

import pytest

from load import Writers
from typed_sample import check_steps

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


def rows_read(db, by="totals"):
    for view in [*VIEWS, by]:
        db.assert_stored_equals_query(view)
    return db.value(f"SELECT changes FROM live_views.explain('{by}') WHERE operator = 'Table'")


@pytest.mark.parametrize("manner", ["", "CONCURRENTLY"])
def test_only_the_partition_is_read(db, manner):
    db.execute(EVENTS)
    assert rows_read(db) == 20000
    db.execute(ATTACH)
    assert rows_read(db) == 20100
    db.execute(f"{DETACH} {manner}")
    assert rows_read(db) == 20200
    db.execute("DROP TABLE third")
    assert rows_read(db) == 20200


def test_a_query_that_rules_out_partitions_reads_only_those_that_it_gains_or_loses(db):
    db.execute(f"""{EVENTS}
        CREATE TABLE last PARTITION OF events FOR VALUES FROM (30) TO (40);
        CREATE LIVE VIEW recent AS SELECT sum(n) FROM events WHERE day >= 15""")
    assert rows_read(db, "recent") == 10000
    db.execute(ATTACH)
    assert rows_read(db, "recent") == 10100
    db.execute("CREATE TABLE early PARTITION OF events FOR VALUES FROM (-10) TO (0);"
               "INSERT INTO events VALUES (-5, 'k1', 1); DROP TABLE first")
    assert rows_read(db, "recent") == 10100
    # Its first partition is then one with another order of columns.
    db.execute("ALTER TABLE events DETACH PARTITION second")
    assert rows_read(db, "recent") == 20100


def test_views_share_partitions_only_under_equal_conditions(db):
    db.execute("CREATE TABLE t (a int, b int) PARTITION BY LIST (a)")
    for n in range(4):
        db.execute(f"""CREATE TABLE t{n} ({"b int, a int" if n > 1 else "a int, b int"});
                       ALTER TABLE t ATTACH PARTITION t{n} FOR VALUES IN ({n})""")
    db.execute("INSERT INTO t SELECT n % 4, n FROM generate_series(1, 40) n")
    conditions = ["a IN (0, 1)", "a IN (0, 1, 7)", "a IN (0, 1, 7)", "a > 1", "a < 2 OR a > 3"]
    check_steps(
        db, [f"SELECT sum(b) FROM t WHERE {condition}" for condition in conditions]
        + ["SELECT sum(x.b + y.b) FROM t x, t y WHERE x.a < 2 AND y.a > 1"],
        ["CREATE TABLE rest PARTITION OF t DEFAULT; INSERT INTO t VALUES (7, 100), (-1, 1000)",
         "UPDATE t SET a = a + 1", "ALTER TABLE t DETACH PARTITION t1", "DROP TABLE rest"])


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
        # The update would lock the parent second, and so could deadlock with DETACH.
        session.execute("LOCK ONLY events IN ACCESS SHARE MODE;"
                        f"UPDATE third SET n = n + 1 WHERE n = {rng.randint(1, 120)}")
        session.execute(f"INSERT INTO events VALUES ({rng.randint(0, 19)}, 'k1', 9)")

    with Writers(db, 1, write) as writers:
        for round in range(12):
            db.execute(DETACH if round % 2 else ATTACH)
            writers.wait_for_commits(round % 3 * 20)
            if round % 3:
                for view in VIEWS:
                    assert db.rows("SELECT * FROM live_views.verify(%s::regclass)", [view]) == []
    rows_read(db)
