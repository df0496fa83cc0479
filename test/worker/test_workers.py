"""Several dataflow workers share out a database's views, and slow views get one of their own."""

import os
import signal

import pytest

from harness.server import wait_until
from load import Writers
from shop import WRITES, assert_maintained, assert_right, open_shop

SEVERAL = {"live_views.max_workers": 3}
POTS = ["a", "b", "c"]
TOTAL = 3 * 50 * 100
SUM_OF_VIEWS = "SELECT (TABLE a_total) + (TABLE b_total) + (TABLE c_total)"
SUM_WITH_TABLE = "SELECT (TABLE a_total) + (SELECT sum(n) FROM b) + (TABLE c_total)"

SPIN = """
CREATE TABLE t AS SELECT 0 AS n;
CREATE FUNCTION spin(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
  $$ BEGIN WHILE n > 0 LOOP END LOOP; RETURN n; END $$;
CREATE FUNCTION spin_on_table() RETURNS int STABLE SECURITY DEFINER LANGUAGE sql AS
  'SELECT public.spin(n) FROM public.t';
"""


def dataflow_workers(db):
    """Oldest first."""
    return [pid for pid, in db.rows("""
        SELECT pid FROM pg_stat_activity WHERE backend_type = 'live_views dataflow'
          AND datname = current_database() ORDER BY backend_start""")]


def await_workers(db, count):
    wait_until(lambda: len(dataflow_workers(db)) == count, f"{count} dataflow workers")


def fallback_reads(db):
    return db.value("SELECT sum(fallback_reads) FROM live_views.status")


def open_pots(db):
    for pot in POTS:
        db.execute(f"""CREATE TABLE {pot} AS SELECT id, 100 AS n FROM generate_series(1, 50) id;
                       CREATE LIVE VIEW {pot}_total AS SELECT sum(n) FROM {pot}""")
    assert_pots_right(db)
    return db


def assert_pots_right(db):
    for pot in POTS:
        db.assert_stored_equals_query(f"{pot}_total")


def pour(session, rng):
    first, second = sorted(rng.sample(POTS, 2))
    amount, row = rng.randint(-9, 9), rng.randint(1, 50)
    session.execute(f"UPDATE {first} SET n = n - {amount} WHERE id = {row};"
                    f"UPDATE {second} SET n = n + {amount} WHERE id = {row}")


def test_independent_views_are_spread_and_related_ones_share(private_db):
    db = open_pots(private_db(SEVERAL))
    assert len(dataflow_workers(db)) == 3
    db.execute("CREATE LIVE VIEW b_again AS SELECT sum(n) FROM b")
    db.wait("b_again")
    wait_until(lambda: db.value("SELECT max(views) FROM live_views.explain('b_again')") == 2,
               "the views to share operators")
    db.execute("DROP LIVE VIEW b_total, b_again, c_total")
    await_workers(db, 1)


@pytest.mark.parametrize("isolation", ["read committed", "repeatable read"])
def test_a_statement_sees_the_views_of_all_workers_at_one_state(private_db, isolation):
    db = open_pots(private_db({**SEVERAL, "live_views.max_read_wait": "30s"}))
    with Writers(db, 4, pour) as writers:
        with db.setting("default_transaction_isolation", isolation):
            while writers.commits < 3000:
                assert db.value(SUM_OF_VIEWS) == TOTAL
                assert db.value(SUM_WITH_TABLE) == TOTAL
    assert fallback_reads(db) == 0
    assert_pots_right(db)


def test_a_transaction_sees_the_views_of_all_workers_at_one_state(private_db):
    db = open_pots(private_db(SEVERAL))
    with Writers(db, 4, pour) as writers:
        for _ in range(30):
            db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
            totals = []
            for pot in POTS:
                totals.append(db.value(f"TABLE {pot}_total"))
                writers.wait_for_commits(10)
            db.execute("COMMIT")
            assert sum(totals) == TOTAL


def test_a_view_of_views_gathers_them_and_their_subscribers_lose_nothing(private_db):
    db = open_pots(private_db(SEVERAL))
    follow = "SELECT cursor, diff, data->'sum' FROM live_views.subscribe(%s::regclass, %s)"
    cursors = {pot: db.rows(follow, [f"{pot}_total", None])[-1][0] for pot in POTS}
    with Writers(db, 2, pour) as writers:
        writers.wait_for_commits(50)
        db.execute(f"CREATE LIVE VIEW everything AS {SUM_OF_VIEWS} AS total")
        db.wait("everything")
        writers.wait_for_commits(50)
    assert list(db.stored("everything")) == [f"({TOTAL})"]
    assert_pots_right(db)
    for pot, cursor in cursors.items():
        changes = db.rows(follow, [f"{pot}_total", cursor])
        moved = sum(diff * total for _, diff, total in changes if diff)
        assert TOTAL // 3 + moved == db.value(f"SELECT sum(n) FROM {pot}")


def test_a_stopped_worker_holds_up_no_other(private_db):
    db = open_pots(private_db({**SEVERAL, "live_views.max_read_wait": "100ms"}))
    last = dataflow_workers(db)[-1]
    os.kill(last, signal.SIGSTOP)
    try:
        db.execute("UPDATE a SET n = n + 1; UPDATE b SET n = n + 1; UPDATE c SET n = n - 2")
        db.assert_stored_equals_query("a_total")
        assert db.value(SUM_OF_VIEWS) == TOTAL
        db.execute("VACUUM")
    finally:
        os.kill(last, signal.SIGCONT)
    assert_pots_right(db)


@pytest.mark.parametrize("which", [0, -1], ids=["first", "last"])
def test_a_worker_that_ends_is_replaced(private_db, which):
    db = open_pots(private_db(SEVERAL))
    with Writers(db, 2, pour) as writers:
        for _ in range(3):
            db.execute("SELECT pg_terminate_backend(%s, 10000)", [dataflow_workers(db)[which]])
            assert db.value(SUM_OF_VIEWS) == TOTAL
            for pot in POTS:
                db.wait(f"{pot}_total")
            writers.wait_for_commits(50)
    assert_pots_right(db)
    assert len(dataflow_workers(db)) == 3


def test_views_are_maintained_when_no_process_is_free_for_another_worker(private_db):
    db = open_pots(private_db(
        {**SEVERAL, "max_worker_processes": 3, "max_logical_replication_workers": 0}))
    db.execute("UPDATE a SET n = 1; UPDATE b SET n = 2; UPDATE c SET n = 3")
    assert_pots_right(db)
    assert len(dataflow_workers(db)) == 1
    assert "must do with fewer workers" in db.server.log.text()


def test_the_workers_share_the_memory_limit(private_db):
    db = private_db({**SEVERAL, "live_views.memory_limit": "32MB"})
    for pot in POTS:
        db.execute(f"""CREATE TABLE {pot} AS SELECT generate_series(1, 100000) AS n;
                       CREATE LIVE VIEW {pot}_total AS
                         SELECT count(DISTINCT repeat(md5(n::text), 4)) FROM {pot}""")
        db.wait(f"{pot}_total")
        # Each view would fit by itself.
        assert db.status(f"{pot}_total")["state_bytes"] < 20 << 20
    assert db.rows("SELECT FROM pg_ls_tmpdir() WHERE size > 0")
    assert_pots_right(db)


@pytest.mark.parametrize("query", ["SELECT spin(n) FROM t", "SELECT spin_on_table()"],
                         ids=["incremental", "recomputed"])
def test_a_looping_view_holds_up_no_other_under_default_settings(private_db, query):
    db = open_shop(private_db())
    db.execute(f"""{SPIN}; CREATE LIVE VIEW runaway AS {query};
                   CREATE LIVE VIEW above AS SELECT count(*) FROM runaway""")
    db.wait("above")
    db.execute("UPDATE t SET n = 1")
    await_workers(db, 2)
    for _ in range(3):
        db.execute(WRITES)
        assert_right(db)
    assert db.status("runaway")["state"] != "error", "the others were maintained while it ran"

    db.execute("UPDATE t SET n = 0")
    db.execute("SELECT pg_terminate_backend(%s, 10000)", [dataflow_workers(db)[-1]])
    assert_maintained(db, ["runaway", "above", "revenue"])


def test_a_view_misses_nothing_that_another_worker_writes_to_its_inner_view(private_db):
    db = open_pots(private_db(SEVERAL))
    db.execute("""CREATE FUNCTION dawdle(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
                    $$ BEGIN IF n = 7 THEN PERFORM pg_sleep(0.6); END IF; RETURN n; END $$;
                  CREATE OR REPLACE LIVE VIEW b_total AS SELECT sum(dawdle(n)) FROM b""")
    db.execute(f"CREATE LIVE VIEW everything AS {SUM_OF_VIEWS} AS total WITH NO DATA")
    db.wait("b_total")
    db.execute("UPDATE b SET n = 7 WHERE id = 1")
    wait_until(lambda: db.rows("SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'"),
               "the step to begin")
    with db.setting("live_views.max_staleness", -1):
        db.execute("REFRESH LIVE VIEW everything")
    assert list(db.stored("everything")) == [f"({TOTAL - 93})"]
