"""Named subscriptions."""

from concurrent.futures import ThreadPoolExecutor

from harness.server import wait_until

from .follower import Follower, changes, head, log_parts, order, raises, subscribe

CREATE = "SELECT live_views.create_subscription(%s, %s, %s, %s)"


def create(db, name="search", view="revenue", snapshot=True, if_not_exists=False):
    return db.value(CREATE, [name, view, snapshot, if_not_exists])


def acknowledge(db, cursor, name="search"):
    db.execute("SELECT live_views.acknowledge(%s, %s)", [name, cursor])


def read(db):
    return subscribe(db, subscription="search")


def state(db):
    return db.value("SELECT state FROM live_views.subscriptions")


def test_everything_is_delivered_again_until_it_is_acknowledged(shop):
    assert create(shop) and not create(shop, if_not_exists=True)
    first = read(shop)
    order(shop, "Asia")
    shop.execute("DELETE FROM orders WHERE region = 'Europe'")
    assert sorted(read(shop), key=str) == sorted(first, key=str) and state(shop) == "new"

    acknowledge(shop, first[-1][0])
    later = read(shop)
    assert changes(later) == [(-1, 10, "Asia"), (1, 11, "Asia"), (-1, 5, "Europe")]
    assert shop.value("SELECT pending_bytes > 0 AND lag > '0' FROM live_views.subscriptions")
    assert subscribe(shop, subscription="search", after=later[0][0]) == later[2:]

    shop.execute("BEGIN")
    acknowledge(shop, later[-1][0])
    shop.execute("ROLLBACK")
    assert read(shop) == later

    acknowledge(shop, later[-1][0])
    acknowledge(shop, first[-1][0])
    assert read(shop) == [(later[-1][0], 0, None)]
    assert shop.rows("SELECT state, pending_bytes FROM live_views.subscriptions") == [("active", 0)]


def test_a_migration_can_create_a_view_and_its_subscription_together(shop):
    shop.execute("""CREATE LIVE VIEW counted AS SELECT count(*) FROM orders;
                    SELECT live_views.create_subscription('search', 'counted', snapshot => false);
                    DELETE FROM orders""")
    shop.wait("counted")
    assert changes(subscribe(shop, "counted", subscription="search")) == [(-1, 2), (1, 0)]
    shop.execute("DROP LIVE VIEW counted")
    assert shop.rows("TABLE live_views.subscriptions") == []

    # The worker has seen this one without a log.
    order(shop, "Asia")
    shop.execute("""CREATE INDEX ON revenue (region);
                    SELECT live_views.create_subscription('search', 'revenue', false)""")
    order(shop, "Africa")
    assert changes(read(shop)) == [(1, 1, "Africa")]


def test_mistakes_are_refused(shop):
    shop.execute("CREATE LIVE VIEW other AS TABLE orders")
    create(shop)
    stream, step, shape = head(shop).split("-")
    for mistake, sqlstate in [
            (lambda: create(shop), "42710"),
            (lambda: create(shop, view="other", if_not_exists=True), "42710"),
            (lambda: create(shop, ""), "42602"),
            (lambda: create(shop, "x" * 201), "42602"),
            (lambda: subscribe(shop, "other", subscription="search"), "22023"),
            (lambda: acknowledge(shop, None), "22004"),
            (lambda: acknowledge(shop, head(shop, "other")), "LV002"),
            (lambda: acknowledge(shop, f"{stream}-{int(step, 16) + 1:016x}-{shape}"), "LV004"),
            (lambda: acknowledge(shop, head(shop), "none"), "42704"),
            (lambda: shop.execute("SELECT live_views.drop_subscription('none')"), "42704")]:
        with raises(sqlstate):
            mistake()
    assert not shop.value("SELECT live_views.drop_subscription('none', if_exists => true)")
    assert state(shop) == "new"


def test_a_subscription_is_its_owners(shop, role):
    create(shop)
    cursor = head(shop)
    clerk = shop.session()
    clerk.execute(f"SET ROLE {role}")
    with raises("42501"):
        create(clerk, "own")
    assert clerk.rows("SELECT pending_bytes, lag FROM live_views.subscriptions") == [(None, None)]

    shop.execute(f"GRANT SELECT ON revenue TO {role}")
    for attempt in (lambda: read(clerk), lambda: acknowledge(clerk, cursor),
                    lambda: clerk.execute("SELECT live_views.drop_subscription('search')"),
                    lambda: clerk.execute("DELETE FROM live_views.subscription_places")):
        with raises("42501"):
            attempt()
    create(clerk, "own")
    acknowledge(clerk, head(clerk), "own")
    assert clerk.value("SELECT live_views.drop_subscription('own')")


def test_it_outlasts_the_retention_and_holds_only_what_is_unacknowledged(forgetful_shop):
    db = forgetful_shop
    create(db, snapshot=False)
    order(db, "Africa")
    acknowledge(db, read(db)[-1][0])
    order(db, "Oceania")
    order(db, "Americas")
    wait_until(lambda: log_parts(db) == 2, "the acknowledged steps to go")
    assert changes(read(db)) == [(1, 1, "Oceania"), (1, 1, "Americas")]


def test_one_that_is_never_read_costs_bounded_disk_and_harms_no_other(forgetful_shop):
    db = forgetful_shop
    db.execute("INSERT INTO orders (region, amount) SELECT n, n FROM generate_series(1, 200) n")
    create(db)
    follower = Follower(db).catch_up()
    held = "SELECT sum(length(changes)) FROM live_views.change_log"
    sizes = []
    for _ in range(3):
        for _ in range(20):
            db.execute("UPDATE orders SET amount = amount + 1")
            follower.catch_up()
        wait_until(lambda: follower.catch_up() and db.value(held) <= 256 * 1024, "the trimming")
        db.execute("VACUUM live_views.change_log")
        sizes.append(db.value("SELECT pg_relation_size('live_views.change_log')"))
    follower.assert_equals_view()
    assert sizes[-1] < 3 * sizes[0]
    assert state(db) == "lost"
    with raises("LV001", "search"):
        read(db)


def test_concurrent_calls_on_one_name_take_turns(shop):
    def race(action):
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(action, sessions, range(4)))

    sessions = [shop.session() for _ in range(4)]
    for _ in range(10):
        assert sum(race(lambda db, _: create(db, if_not_exists=True))) == 1
        cursors = [order(shop, "Asia") or head(shop) for _ in range(4)]
        race(lambda db, index: acknowledge(db, cursors[-1 - index]))
        assert shop.value("SELECT cursor FROM live_views.subscriptions") == cursors[-1]
        assert sum(race(
            lambda db, _: db.value("SELECT live_views.drop_subscription('search', true)"))) == 1


def test_a_publication_of_all_tables_carries_nothing_of_subscriptions(shop):
    shop.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    shop.execute("SELECT pg_create_logical_replication_slot('replica', 'pgoutput', true)")
    create(shop)
    order(shop, "large" * 5000)
    acknowledge(shop, head(shop))
    shop.execute("REINDEX SCHEMA CONCURRENTLY live_views")
    shop.execute("DROP LIVE VIEW revenue")
    messages = shop.rows("""SELECT data FROM pg_logical_slot_get_binary_changes(
                              'replica', NULL, NULL, 'proto_version', '1',
                              'publication_names', 'everything')""")
    assert [data[:1] for data, in messages if data[:1] in b"IUD"] == [b"I"]
