"""Eight writers move money, and no statement may see part of a transfer."""

import os
import signal
import time

import pytest

from harness.server import wait_until
from load import Writers

ACCOUNTS = 100
TOTAL = 2 * ACCOUNTS * 1000
VIEWS = ["checking_by_branch", "savings_total", "wealth"]
WORKERS = ["live_views launcher", "live_views capture", "live_views dataflow"]

BANK = f"""
CREATE TABLE checking (id int PRIMARY KEY, branch int, balance bigint);
CREATE TABLE savings (id int PRIMARY KEY, balance bigint);
INSERT INTO checking SELECT id, id % 7, 1000 FROM generate_series(1, {ACCOUNTS}) AS id;
INSERT INTO savings SELECT id, 1000 FROM generate_series(1, {ACCOUNTS}) AS id;
CREATE LIVE VIEW checking_by_branch AS
  SELECT branch, sum(balance) AS total FROM checking GROUP BY 1;
CREATE LIVE VIEW savings_total AS SELECT sum(balance) AS total FROM savings;
CREATE LIVE VIEW wealth AS
  SELECT id, c.balance + s.balance AS total FROM checking c JOIN savings s USING (id);
"""

# Each of these is TOTAL in every committed state.
ACROSS_VIEWS = """
SELECT (SELECT sum(total) FROM checking_by_branch) + (SELECT total FROM savings_total),
       (SELECT sum(total) FROM wealth)"""
ACROSS_VIEWS_AND_TABLES = ACROSS_VIEWS + """,
       (SELECT sum(balance) FROM checking) + (SELECT total FROM savings_total),
       (SELECT sum(total) FROM checking_by_branch) + (SELECT sum(balance) FROM savings)"""

ROWS_AHEAD_OF_THEIR_VIEW = """
SELECT id, c.balance + s.balance FROM checking c JOIN savings s USING (id) EXCEPT ALL TABLE wealth
"""


def open_bank(db):
    db.execute(BANK)
    for view in VIEWS:
        db.assert_incremental(view)
    return db


def transfer(session, rng):
    amount = rng.randint(-50, 50)
    source, target = rng.randint(1, ACCOUNTS), rng.randint(1, ACCOUNTS)
    session.execute(f"BEGIN; UPDATE checking SET balance = balance - {amount} WHERE id = {source}")
    if rng.random() < 0.1:
        session.execute(f"SAVEPOINT s; DELETE FROM checking WHERE id = {source}; ROLLBACK TO s")
    ending = "ROLLBACK" if rng.random() < 0.05 else "COMMIT"
    session.execute(
        f"UPDATE savings SET balance = balance + {amount} WHERE id = {target}; {ending}")


def assert_books_balance(db):
    assert set(db.rows(ACROSS_VIEWS_AND_TABLES)[0]) == {TOTAL}
    assert db.rows(ROWS_AHEAD_OF_THEIR_VIEW) == []


def assert_stored_books_balance(db):
    for view in VIEWS:
        db.wait(view)
    with db.setting("live_views.max_staleness", -1):
        assert set(db.rows(ACROSS_VIEWS)[0]) == {TOTAL}
    for view in VIEWS:
        assert db.rows("SELECT * FROM live_views.verify(%s::regclass)", [view]) == []


def audit(db, writers, commits):
    """Checks fresh reads and stored rows while the writers make this many more commits."""
    target = writers.commits + commits
    deadline = time.monotonic() + 120
    while writers.commits < target:
        assert time.monotonic() < deadline, "the writers have stalled"
        for _ in range(5):
            assert_books_balance(db)
        assert_stored_books_balance(db)


def crash(db, victim):
    """Kills a worker, which makes the server reinitialize, or else the whole server."""
    db.server.log.expect("terminated by signal 9")
    if victim == "server":
        db.server.kill()
        db.server.start()
    else:
        find = "SELECT pid FROM pg_stat_activity WHERE backend_type = %s"
        wait_until(lambda: db.rows(find, [victim]), f"{victim} to start")
        restarts = db.server.log.text().count("reinitializing")
        os.kill(db.value(find, [victim]), signal.SIGKILL)
        wait_until(lambda: db.server.log.text().count("reinitializing") > restarts, "the restart")
    db.reconnect()


@pytest.mark.parametrize("isolation", ["read committed", "repeatable read", "serializable"])
def test_no_statement_sees_part_of_a_transfer(db, isolation):
    open_bank(db)
    with Writers(db, 8, transfer) as writers:
        with db.setting("default_transaction_isolation", isolation):
            while writers.commits < 3000:
                assert_books_balance(db)
        audit(db, writers, commits=2000)
    for view in VIEWS:
        db.assert_stored_equals_query(view)


def test_a_snapshot_keeps_seeing_the_same_books(db):
    open_bank(db)
    with Writers(db, 8, transfer) as writers:
        for _ in range(20):
            db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
            first = db.multiset("TABLE wealth")
            writers.wait_for_commits(50)
            assert db.multiset("TABLE wealth") == first
            assert_books_balance(db)
            db.execute("COMMIT")


def test_verify_reports_rows_that_differ(db):
    open_bank(db)
    # Only a change to the catalog lets anyone but a worker write to a materialized view.
    change = "UPDATE pg_class SET relkind = '{}', relhasrules = {} WHERE oid = 'wealth'::regclass"
    db.execute(f"BEGIN; {change.format('r', False)}; UPDATE wealth SET total = 1 WHERE id = 7;"
               f"{change.format('m', True)}; COMMIT")
    differences = db.rows("SELECT * FROM live_views.verify('wealth')")
    assert sorted(diff for diff, _ in differences) == [-1, 1]
    assert {data for _, data in differences} == {"(7,1)", "(7,2000)"}


@pytest.mark.parametrize("victim", [*WORKERS, "server"])
def test_books_balance_across_repeated_kills(private_db, victim):
    db = open_bank(private_db())
    with Writers(db, 8, transfer, survive_crashes=True) as writers:
        for kill in range(6):
            writers.wait_for_commits(100)
            crash(db, victim)
            assert_books_balance(db)
            if kill % 2:  # The other kills strike while the views are still recovering.
                audit(db, writers, commits=300)
    for view in VIEWS:
        db.assert_stored_equals_query(view)
        assert db.status(view)["state"] == "live"


@pytest.mark.parametrize("victim", [*WORKERS, "server"])
def test_only_the_difference_is_written_after_a_restart(private_db, victim):
    db = open_bank(private_db())
    versions = "SELECT id, ctid, xmin FROM wealth"
    db.execute("ALTER DATABASE {} SET live_views.max_staleness = -1".format(db.name))
    db.reconnect()
    before = db.multiset(versions)

    # A stopped worker cannot apply this change before the crash.
    os.kill(db.value("SELECT pid FROM pg_stat_activity WHERE backend_type = %s", [WORKERS[2]]),
            signal.SIGSTOP)
    db.execute("UPDATE checking SET balance = 0 WHERE id <= 3")
    assert db.multiset(versions) == before
    crash(db, victim)

    db.assert_stored_equals_query("wealth")
    after = db.multiset(versions)
    assert ((before - after).total(), (after - before).total()) == (3, 3)
