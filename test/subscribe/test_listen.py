"""LISTEN on a view's channel."""

import json
import os
import signal

import pytest

from harness.server import wait_until

from .follower import head, open_shop, order


class Listener:
    def __init__(self, db, view="revenue"):
        self.session = db.session()
        self.heard = []
        self.session.connection.add_notify_handler(
            lambda notice: self.heard.append(json.loads(notice.payload)))
        self.session.execute(
            "LISTEN " + db.value("SELECT quote_ident(live_views.channel(%s))", [view]))

    def until(self, inserted):
        """Returns all that was heard, once that many rows are announced to have entered."""
        def is_announced():
            self.session.execute("SELECT")
            return sum(payload["inserted"] for payload in self.heard) >= inserted

        wait_until(is_announced, "a notification")
        heard, self.heard = self.heard, []
        return heard


def test_each_change_is_announced_and_nothing_else(shop):
    shop.execute("CREATE LIVE VIEW other AS SELECT count(*) FROM orders")
    listener = Listener(shop)
    order(shop, "Asia", 0)
    shop.execute("REFRESH LIVE VIEW revenue")
    order(shop, "Africa")
    assert listener.until(1) == [
        {"view": "public.revenue", "inserted": 1, "deleted": 0, "cursor": None}]

    head(shop)
    for rebuild in ("", "REFRESH LIVE VIEW revenue"):
        shop.execute(f"UPDATE orders SET amount = amount + 1; {rebuild}")
        assert listener.until(3) == [
            {"view": "public.revenue", "inserted": 3, "deleted": 3, "cursor": head(shop)}]


def test_no_transaction_is_spent_without_a_listener(shop):
    def transactions_for_orders():
        first = shop.value("SELECT txid_current()")
        for _ in range(8):
            order(shop, "Asia")
            shop.execute("SELECT pg_sleep(0.02)")
        return shop.value("SELECT txid_current()") - first

    # The lesser of two, as autovacuum takes some now and then.
    unheard = min(transactions_for_orders(), transactions_for_orders())
    Listener(shop)
    assert unheard < transactions_for_orders() - 2


def test_a_burst_is_announced_in_full_even_if_the_worker_ends(shop):
    listener = Listener(shop)
    worker = shop.worker("dataflow")
    for region in range(50):
        order(shop, str(region))
    os.kill(worker, signal.SIGTERM)
    assert sum(payload["inserted"] for payload in listener.until(50)) == 50


def test_channels_of_other_schemas_and_long_names(shop):
    long = "界" * 20
    views = ['"My Schema"."Re""venue"', f'"My Schema".{long}a', f'"My Schema".{long}b']
    shop.execute('CREATE SCHEMA "My Schema"')
    for view in views:
        shop.execute(f"CREATE LIVE VIEW {view} AS SELECT count(*) FROM orders")
    channels = [shop.value("SELECT live_views.channel(%s)", [view]) for view in views]
    assert channels[0] == 'My Schema.Re"venue' and channels[1] != channels[2]
    listeners = [Listener(shop, view) for view in views]
    order(shop, "Asia")
    for view, listener in zip(views, listeners):
        [payload] = listener.until(1)
        assert shop.value("SELECT %s::regclass = %s::regclass", [payload["view"], view])


def test_a_full_queue_stops_no_view(private_db):
    db = private_db()
    if db.value("SELECT current_setting('max_notify_queue_pages', true)") is None:
        pytest.skip("the queue holds 8 GB before PostgreSQL 17")
    db.server.configure({"max_notify_queue_pages": 64})
    db.server.restart()
    db.reconnect()
    db.server.log.expect("NOTIFY queue is")
    listener = Listener(open_shop(db))
    listener.session.execute("BEGIN")
    with pytest.raises(Exception, match="too many notifications"):
        for _ in range(100):
            db.execute("SELECT pg_notify('filler', repeat('x', 7000))")
    for region in range(3):
        order(db, str(region))
    db.assert_stored_equals_query("revenue")
    wait_until(lambda: "could not announce" in db.server.log.text(), "the worker to try")
    listener.session.execute("COMMIT")
    assert [payload["inserted"] for payload in listener.until(3)] == [3]
