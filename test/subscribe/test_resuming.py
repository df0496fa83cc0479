"""A cursor goes on with no gap, or says why it cannot."""

import contextlib
import os
import random
import signal
import subprocess
from collections import Counter

import psycopg
import pytest

from harness.database import Database, temporary_database
from harness.server import wait_until
from random_sql.runner import Runner
from random_sql.scenario import generate

from .follower import (Follower, as_json, changes, head, log_parts, open_shop, order, raises,
                       subscribe)


class FoldingRunner(Runner):
    """The random test, with a subscriber on every view."""

    def run(self, steps):
        self._followers = {}
        return super().run(steps)

    def _check(self):
        super()._check()
        for name in self._views.keys() - self._failing:
            follower = self._followers.setdefault(
                name, Follower(self._db, name, "subscribe_rows(NULL::{}"))
            assert follower.catch_up().copy == self._rows(f"TABLE {name}"), self._views[name]
            self._outcome.counts["folded"] += bool(follower.copy)


@pytest.mark.parametrize("seeds", [range(3), pytest.param(range(3, 100), marks=pytest.mark.slow)])
def test_streams_of_random_views_fold_to_their_rows(db, seeds):
    runner = FoldingRunner(db)
    assert sum(runner.run(generate(seed)).counts["folded"] for seed in seeds) > 100 * len(seeds)


LEDGER = """SELECT account, sum(amount) AS total FROM moves WHERE version <= {} GROUP BY account
            UNION ALL SELECT -1, coalesce(max(version), 0) FROM moves WHERE version <= {}"""


def ledger(version):
    return LEDGER.format(version, version)


@pytest.mark.parametrize("synchronous_commit", ["on", "off"])
@pytest.mark.parametrize("crashes", [3, pytest.param(40, marks=pytest.mark.slow)])
def test_the_fold_is_a_committed_state_at_every_cursor_across_crashes(
        private_db, synchronous_commit, crashes):
    """The view names its own version, so each fold can be held against the history that lasted."""
    # So that a crash does take back whatever no one has flushed.
    db = private_db({"synchronous_commit": synchronous_commit, "wal_writer_delay": "10s"})
    db.execute(f"""CREATE TABLE moves (version int, account int, amount int);
                   CREATE LIVE VIEW ledger AS {ledger(2**30)}; CHECKPOINT""")
    rng = random.Random(1)
    follower = Follower(db, "ledger").catch_up()
    folds = {}

    def write(transactions):
        for _ in range(transactions):
            db.execute("""INSERT INTO moves
                          SELECT (SELECT coalesce(max(version), 0) + 1 FROM moves), account, %s
                          FROM unnest(%s::int[]) AS account""",
                       [rng.randrange(10**6), rng.sample(range(9), 3)])

    def follow():
        for cursor in follower.steps(wait="10s", max_rows=rng.choice([1, 20, None])):
            folds[cursor] = Counter(follower.copy)

    for crash in range(crashes):
        for _ in range(15):
            write(rng.randint(1, 3))
            follow()
        # Any later commit would flush the last step that was delivered.
        write(rng.randint(1, 3) if crash % 3 == 1 else 0)
        db.server.kill()
        db.server.start()
        db.reconnect()
    follower.assert_equals_view()

    assert len(folds) >= 15 * crashes
    for fold in folds.values():
        follower.copy = fold
        [version] = [row["total"] for row in follower.rows() if row["account"] == -1]
        assert fold == as_json(db, ledger(version))


def test_a_cursor_outlasts_the_worker_and_every_rebuild(shop):
    follower = Follower(shop).catch_up()
    with shop.stopped_worker("dataflow"):
        shop.execute("UPDATE orders SET amount = amount + 1")
        os.kill(shop.worker("dataflow"), signal.SIGTERM)
    follower.assert_equals_view()
    for command in (
            "REFRESH LIVE VIEW revenue",
            "CREATE UNIQUE INDEX ON revenue (region); REFRESH LIVE VIEW CONCURRENTLY revenue",
            "SAVEPOINT s; REFRESH LIVE VIEW revenue; ROLLBACK TO s",
            "REFRESH LIVE VIEW revenue WITH NO DATA; REFRESH LIVE VIEW revenue",
            "ALTER TABLE orders ALTER id TYPE bigint",
            "CLUSTER revenue USING revenue_region_idx",
            """CREATE OR REPLACE LIVE VIEW revenue AS
               SELECT region, sum(-amount) AS total FROM orders GROUP BY region"""):
        shop.execute(f"BEGIN; UPDATE orders SET amount = amount + 1; {command}; COMMIT")
        follower.assert_equals_view()
    shop.execute("VACUUM FULL revenue, live_views.change_log")
    shop.execute("REFRESH LIVE VIEW revenue")
    assert changes(subscribe(shop, after=follower.cursor)) == []


def test_a_cursor_of_another_view_is_refused(shop):
    cursor = head(shop)
    definition = shop.definition("revenue")
    shop.execute(f"DROP LIVE VIEW revenue; CREATE LIVE VIEW revenue AS {definition}")
    assert log_parts(shop) == 0
    with raises("LV002"):
        subscribe(shop, after=cursor)


def test_a_view_that_was_not_live_for_a_while_leaves_no_gap(shop):
    cursor = head(shop)
    shop.execute("""ALTER MATERIALIZED VIEW revenue SET ACCESS METHOD heap; DELETE FROM orders;
                    REFRESH MATERIALIZED VIEW revenue;
                    ALTER MATERIALIZED VIEW revenue SET ACCESS METHOD live""")
    with raises("LV001"):
        subscribe(shop, after=cursor)


def test_a_cursor_is_refused_once_its_rows_would_read_differently(db):
    db.execute("""CREATE TYPE mood AS ENUM ('calm'); CREATE TYPE pair AS (m mood[]);
                  CREATE TABLE t AS SELECT ROW('{calm}')::pair AS p, 1 AS n;
                  CREATE LIVE VIEW v AS SELECT p FROM t""")
    follower = Follower(db, "v").catch_up()
    db.execute("ALTER TYPE mood ADD VALUE 'angry' BEFORE 'calm'")
    db.execute("INSERT INTO t VALUES (ROW('{angry}'))")
    follower.assert_equals_view()
    for command in ("ALTER TYPE mood RENAME VALUE 'angry' TO 'cross'",
                    "ALTER TYPE pair RENAME ATTRIBUTE m TO moods",
                    "ALTER TYPE pair DROP ATTRIBUTE moods, ADD ATTRIBUTE moods mood[]",
                    "CREATE OR REPLACE LIVE VIEW v AS SELECT p, n FROM t"):
        db.execute(command)
        with raises("LV005"):
            follower.catch_up()
        follower = Follower(db, "v")
        follower.assert_equals_view()


def test_a_restored_dump_refuses_old_cursors_and_subscriptions(shop):
    shop.execute("SELECT live_views.create_subscription('search', 'revenue')")
    cursor = head(shop)
    dump = subprocess.check_output(["pg_dump"], env=shop.server.client_environment(shop.name))
    with temporary_database(shop.server) as copy:
        copy.execute("DROP SCHEMA live_views CASCADE")
        subprocess.run(["psql", "-Xq", "-v", "ON_ERROR_STOP=1"], input=dump, check=True,
                       env=shop.server.client_environment(copy.name), stdout=subprocess.DEVNULL)
        with raises("LV003"):
            subscribe(copy, after=cursor)
        with raises("LV003", "search"):
            subscribe(copy, subscription="search")
        assert copy.rows("SELECT name, view, state FROM live_views.subscriptions") == [
            ("search", None, "lost")]
        copy.execute("""SELECT live_views.drop_subscription('search');
                        SELECT live_views.create_subscription('search', 'revenue')""")
        assert len(subscribe(copy, subscription="search")) == 2


def test_a_standby_serves_cursors_and_a_failover_refuses_those_it_lost(private_db, copy_server):
    primary = open_shop(private_db())
    primary.execute("CREATE LIVE VIEW unlogged AS TABLE orders")
    primary.wait("unlogged")
    kept = head(primary)
    server = copy_server(primary.server)
    server.start()
    with contextlib.closing(Database(server, primary.name)) as standby:
        with raises("55000", "standby"):
            subscribe(standby, "unlogged")
        order(primary, "Africa")
        assert changes(subscribe(standby, after=kept, wait="60s")) == [(1, 1, "Africa")]

        standby.execute("SELECT pg_promote()")
        order(primary, "Lost")
        order(standby, "Kept")
        order(primary, "Lost")
        assert changes(subscribe(standby, after=kept)) == [(1, 1, "Africa"), (1, 1, "Kept")]
        for lost in {row[0] for row in subscribe(primary, after=kept)[1:]}:
            with raises("LV004"):
                subscribe(standby, after=lost)


def test_the_log_trims_itself_and_ends_with_its_last_subscriber(forgetful_shop):
    db = forgetful_shop
    old = head(db)
    follower = Follower(db).catch_up()

    def has_expired():
        order(db, "Asia")
        follower.assert_equals_view()
        try:
            subscribe(db, after=old)
        except psycopg.Error as error:
            assert error.sqlstate == "LV001"
            return True

    wait_until(has_expired, "the cursor to expire")
    wait_until(lambda: log_parts(db) == 0, "the log to end")
    order(db, "Asia")
    assert log_parts(db) == 0
    Follower(db).assert_equals_view()
    with raises("LV001"):
        follower.catch_up()
