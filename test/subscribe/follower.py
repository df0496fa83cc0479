"""A subscriber that folds a view's changes into a copy, and what the tests of it share."""

import contextlib
import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

import psycopg
import pytest

from harness.server import wait_until

SHOP = """
CREATE TABLE orders (id serial PRIMARY KEY, region text, amount int);
INSERT INTO orders (region, amount) VALUES ('Asia', 10), ('Europe', 5);
CREATE LIVE VIEW revenue AS SELECT region, sum(amount) AS total FROM orders GROUP BY region;
"""


def open_shop(db):
    db.execute(SHOP)
    db.wait("revenue")
    return db


def order(db, region, amount=1):
    """Returns once the order is in a step of its own."""
    db.execute("INSERT INTO orders (region, amount) VALUES (%s, %s)", [region, amount])
    db.wait("revenue")


def subscribe(db, view="revenue", **arguments):
    named = "".join(f", {name} => %s" for name in arguments)
    return db.rows(f"SELECT * FROM live_views.subscribe(%s{named})", [view, *arguments.values()])


def changes(rows):
    return [(diff, *data.values()) for _, diff, data in rows if diff]


def head(db, view="revenue"):
    [(cursor, _, _)] = subscribe(db, view, snapshot=False)
    return cursor


def as_json(db, query):
    return Counter(row for row, in db.rows(f"SELECT to_jsonb(r.*)::text FROM ({query}) AS r"))


def log_parts(db):
    return db.value("SELECT count(*) FROM live_views.change_log")


@contextlib.contextmanager
def raises(sqlstate, match=None):
    with pytest.raises(psycopg.Error, match=match) as caught:
        yield
    assert caught.value.sqlstate == sqlstate, caught.value


@contextlib.contextmanager
def waiting_subscriber(db, sql="SELECT * FROM live_views.subscribe('revenue', %s, '60s')"):
    """Gives the process id and the future result of a call that is asleep."""
    cursor = head(db)
    session = db.session()
    pid = session.connection.info.backend_pid
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(session.rows, sql, [cursor])
        wait_until(lambda: result.done() or db.value(
            "SELECT wait_event_type = 'Extension' FROM pg_stat_activity WHERE pid = %s", [pid]),
            "the subscriber to wait")
        try:
            yield pid, result
        finally:
            session.connection.cancel()


class Follower:
    """`data` is the SQL that turns a row of the stream into the text that is counted."""

    def __init__(self, db, view="revenue", call="subscribe('{}'", data="data::text"):
        self.db = db
        self.view = view
        self.cursor = None
        self.copy = Counter()
        self._query = (f"SELECT cursor, diff, {data}"
                       f" FROM live_views.{call.format(view)}, %s, %s, %s)")

    def steps(self, wait="0", max_rows=None):
        """Makes one call, and pauses after each step that it returned."""
        rows = self.db.rows(self._query, [self.cursor, wait, max_rows])
        for cursor, step in groupby(rows, key=lambda row: row[0]):
            diffs = [(diff, data) for _, diff, data in step if diff]
            assert not diffs or self.cursor is None or cursor > self.cursor
            assert diffs == sorted(diffs, key=lambda change: change[0] > 0)
            for diff, data in diffs:
                self.copy[data] += diff
                assert self.copy[data] >= 0, f"{data} left without having entered"
            self.copy = +self.copy
            self.cursor = cursor
            yield cursor

    def catch_up(self):
        self.db.wait(self.view)
        list(self.steps())
        return self

    def assert_equals_view(self):
        assert self.catch_up().copy == as_json(self.db, self.db.definition(self.view))

    def rows(self):
        return [json.loads(row) for row in self.copy.elements()]
