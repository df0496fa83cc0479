"""live_views.subscribe in its three forms."""

import pytest

from harness.server import wait_until

from .follower import (Follower, changes, head, log_parts, order, raises, subscribe,
                       waiting_subscriber)


def test_the_rows_come_first_and_then_each_change_once(shop):
    snapshot = subscribe(shop)
    assert sorted(changes(snapshot)) == [(1, 5, "Europe"), (1, 10, "Asia")]
    [cursor] = {row[0] for row in snapshot}
    assert subscribe(shop, after=cursor) == [(cursor, 0, None)]

    shop.execute("INSERT INTO orders (region, amount) VALUES ('Asia', 15)")
    step = subscribe(shop, after=cursor)
    assert changes(step) == [(-1, 10, "Asia"), (1, 25, "Asia")]
    assert subscribe(shop, after=cursor) == step
    assert subscribe(shop, after=step[-1][0]) == [(step[-1][0], 0, None)]

    shop.execute("TRUNCATE orders")
    [(_, diff, data)] = subscribe(shop)
    assert (diff, data) == (0, None)


def test_a_batch_ends_with_a_whole_step(shop):
    cursor = head(shop)
    for amount in (1, 2, 3):
        order(shop, "Asia", amount)
    assert [len(subscribe(shop, after=cursor, max_rows=n)) for n in (1, 2, 3, 7)] == [2, 2, 4, 6]
    assert len(subscribe(shop, max_rows=1)) == 2


def test_only_views_with_subscribers_are_logged_and_only_once(shop):
    order(shop, "Asia")
    assert log_parts(shop) == 0
    for _ in range(5):
        head(shop.session())
    order(shop, "Asia")
    assert log_parts(shop) == 2


def test_json_is_that_of_to_jsonb_and_typed_rows_are_exact(db):
    db.execute("""
        CREATE TYPE mood AS ENUM ('calm'); CREATE TYPE pair AS (x int, y text[]);
        CREATE DOMAIN positive AS int CHECK (VALUE > 0);
        CREATE TABLE t (b bool, s int2, i int4, big int8, n numeric, f float8, "ü" text,
                        c char(3), vc varchar, at timestamptz, span interval, raw bytea, j json,
                        jb jsonb, a int[], m mood, p pair, d positive, u uuid, pt point, nm name,
                        cursor text, diff text);
        CREATE LIVE VIEW v AS TABLE t""")
    as_jsonb = Follower(db, "v").catch_up()
    typed = Follower(db, "v", "subscribe_rows(NULL::{}", "data::text").catch_up()
    db.execute(r"""
        INSERT INTO t SELECT n % 2 = 0, -2, -4, -9223372036854775808, number::numeric,
               number::float8, E'"\\\n\u0001界', 'a', '', '2020-01-02 03:04+05', '1 day', '\x00ff',
               '{"b": 1, "a": [null]}', json::jsonb, '{{1,NULL},{3,4}}', 'calm', (1, '{a}')::pair,
               1, md5('')::uuid, '(1,2)', 'name', repeat('long', 5000 * n), md5(number)
        FROM unnest('{1.0,1.00,NaN,-Infinity,1e100}'::text[],
                    ARRAY['null', '"s"', '[]', '{}', '[1, {"a": {}}]'])
             WITH ORDINALITY AS given (number, json, ordinality), int4(ordinality) AS n;
        INSERT INTO t (b) VALUES (NULL), (NULL), (NULL)""")
    for statement in ("SELECT", "UPDATE t SET i = 1", "DELETE FROM t WHERE b"):
        db.execute(statement)
        as_jsonb.assert_equals_view()
        Follower(db, "v").assert_equals_view()
        assert typed.catch_up().copy == db.multiset("TABLE t")


def test_a_row_reads_the_same_in_every_session(db):
    db.execute("""CREATE TABLE t AS SELECT now() AS at, interval '1 day' AS span, pi() AS pi;
                  CREATE LIVE VIEW v AS TABLE t""")
    follower = Follower(db, "v").catch_up()
    db.execute("""SET TimeZone = 'Asia/Tokyo'; SET IntervalStyle = iso_8601;
                  SET extra_float_digits = -5; DELETE FROM t""")
    assert follower.catch_up().rows() == []
    assert db.value("SHOW TimeZone") == "Asia/Tokyo"


def test_changes_by_key(shop):
    by_key = "SELECT * FROM live_views.subscribe_by_key('revenue', after => %s)"
    assert {row[1] for row in shop.rows(by_key, [None])} == {"insert"}
    cursor = head(shop)
    assert shop.rows(by_key, [cursor]) == [(cursor, None, None, None, None)]
    shop.execute("""UPDATE orders SET amount = 11 WHERE region = 'Asia';
                    UPDATE orders SET region = NULL WHERE region = 'Europe'""")
    first, *others = (row[1:] for row in shop.rows(by_key, [cursor]))
    assert first == ("delete", {"region": "Europe"}, {"region": "Europe", "total": 5}, None)
    assert sorted(others) == [
        ("insert", {"region": None}, None, {"region": None, "total": 5}),
        ("update", {"region": "Asia"}, {"region": "Asia", "total": 10},
         {"region": "Asia", "total": 11})]


def test_a_key_must_be_sure_to_be_unique(shop):
    shop.execute("""CREATE LIVE VIEW copied AS TABLE orders;
                    CREATE LIVE VIEW overall AS SELECT count(*) FROM orders;
                    CREATE UNIQUE INDEX ON copied (id) WHERE amount > 0""")
    key = "SELECT live_views.key_columns(%s, %s)"
    assert shop.value(key, ["overall", None]) == []
    assert shop.value(key, ["revenue", ["total", "region"]]) == ["region", "total"]
    for view, columns, sqlstate in [("revenue", ["total"], "42P10"), ("copied", None, "42P10"),
                                    ("revenue", ["ctid"], "42703"), ("revenue", [None], "22004")]:
        with raises(sqlstate):
            shop.value(key, [view, columns])

    shop.execute("CREATE UNIQUE INDEX ON copied (region)")
    assert shop.value(key, ["copied", None]) == ["region"]
    order(shop, None)
    with raises("21000", "does not identify one row"):
        shop.rows("SELECT * FROM live_views.subscribe_by_key('copied')")


def test_bad_arguments_are_refused(shop):
    cursor = head(shop)
    malformed = ["", "0", cursor[:-1], cursor + "0", " " + cursor, cursor.replace("-", "_"),
                 "界" * 100_000]
    for arguments, sqlstate in [*(({"after": text}, "22P02") for text in malformed),
                                ({"wait": "-1s"}, "22023"), ({"wait": None}, "22004"),
                                ({"max_rows": 0}, "22023"), ({"snapshot": None}, "22004"),
                                ({"subscription": "none"}, "42704"), ({"view": None}, "22004"),
                                ({"view": "orders"}, "42809")]:
        with raises(sqlstate):
            subscribe(shop, **arguments)
    for argument, sqlstate in [("1", "42804"), ("NULL::orders", "42809")]:
        with raises(sqlstate):
            shop.rows(f"SELECT * FROM live_views.subscribe_rows({argument})")


def test_each_call_needs_select_and_the_log_shows_nothing(shop, role):
    shop.execute(f"GRANT SELECT ON revenue TO {role}")
    clerk = shop.session()
    clerk.execute(f"SET ROLE {role}; SET default_transaction_read_only = on")
    cursor = head(clerk)
    order(shop, "Asia")
    assert len(subscribe(clerk, after=cursor)) == 2
    with raises("42501"):
        log_parts(clerk)

    shop.execute(f"REVOKE SELECT ON revenue FROM {role}; GRANT SELECT (total) ON revenue TO {role}")
    for call in ("subscribe('revenue'", "subscribe_rows(NULL::revenue",
                 "subscribe_by_key('revenue'"):
        with raises("42501"):
            clerk.rows(f"SELECT * FROM live_views.{call}, after => %s)", [cursor])

    shop.execute(f"GRANT pg_write_all_data, pg_read_all_data TO {role}")
    assert log_parts(clerk) == 0
    clerk.execute("RESET default_transaction_read_only")
    with raises("42501"):
        clerk.execute("INSERT INTO live_views.change_log VALUES (0, 0, 0, 0, 0, '', '')")


@pytest.mark.parametrize("grantee", ["clerk", "PUBLIC"])
@pytest.mark.parametrize("removal", [
    "DELETE FROM orders WHERE region = 'Asia'",
    """CREATE OR REPLACE LIVE VIEW revenue AS SELECT region, sum(amount) AS total FROM orders
       WHERE region <> 'Asia' GROUP BY region"""], ids=["delete", "replace"])
def test_a_borrowed_cursor_shows_no_row_from_before_the_grant(shop, role, removal, grantee):
    borrowed = head(shop)
    shop.execute(f"{removal}; GRANT SELECT ON revenue TO {grantee}")
    clerk = shop.session()
    clerk.execute(f"SET ROLE {role}")
    with raises("LV006"):
        subscribe(clerk, after=borrowed)
    assert changes(subscribe(clerk)) == [(1, 5, "Europe")]
    assert changes(subscribe(shop, after=borrowed)) == [(-1, 10, "Asia")]


def test_a_new_reader_of_a_quiet_view_disturbs_no_other(shop, role):
    cursor = head(shop)
    shop.execute(f"GRANT SELECT ON revenue TO {role}")
    clerk = shop.session()
    clerk.execute(f"SET ROLE {role}")
    own = head(clerk)
    assert subscribe(shop, after=cursor, wait="10ms") == [(own, 0, None)]
    order(shop, "Africa")
    assert subscribe(clerk, after=own) == subscribe(shop, after=cursor) == [
        (head(shop), 1, {"region": "Africa", "total": 1})]


def test_a_commit_wakes_all_who_wait(shop):
    with waiting_subscriber(shop) as (_, first), waiting_subscriber(shop) as (_, second):
        shop.execute("INSERT INTO orders (region, amount) VALUES ('Africa', 1)")
        assert changes(first.result(30)) == changes(second.result(30)) == [(1, 1, "Africa")]


def test_a_wait_ends_by_its_time_by_timeout_and_by_cancel(shop):
    cursor = head(shop)
    assert subscribe(shop, after=cursor, wait="20ms") == [(cursor, 0, None)]
    with shop.setting("statement_timeout", "50ms"), raises("57014", "statement timeout"):
        subscribe(shop, after=cursor, wait="1min")
    with waiting_subscriber(shop) as (pid, result), raises("57014", "user request"):
        shop.execute("SELECT pg_cancel_backend(%s)", [pid])
        result.result(30)


@pytest.mark.parametrize("joined, holds_xmin",
                         [("", False), (", (SELECT count(*) FROM orders) o", True)])
def test_a_waiting_call_gives_up_its_snapshot_unless_it_reads_a_table(shop, joined, holds_xmin):
    query = f"SELECT s.* FROM live_views.subscribe('revenue', %s, '60s') s {joined}"
    with waiting_subscriber(shop, query) as (pid, result):
        wait_until(lambda: shop.value(
            """SELECT wait_event_type = 'Extension' AND (backend_xmin IS NOT NULL) = %s
               FROM pg_stat_activity WHERE pid = %s""", [holds_xmin, pid]), "that xmin", 10)
        order(shop, "Africa")
        assert changes(result.result(30)) == [(1, 1, "Africa")]


def test_a_wait_works_in_cursors_functions_and_fixed_snapshots(shop):
    call = f"SELECT diff FROM live_views.subscribe('revenue', '{head(shop)}', '5ms')"
    shop.execute(f"""DO $$DECLARE r record; BEGIN
                       FOR r IN {call} LOOP ASSERT r.diff = 0 AND (SELECT count(*) FROM orders) = 2;
                       END LOOP; END$$""")
    for isolation in ("READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"):
        shop.execute(f"BEGIN ISOLATION LEVEL {isolation}; DECLARE c CURSOR FOR {call}; SAVEPOINT s")
        assert shop.rows("FETCH c") == shop.rows(call) == [(0,)]
        shop.execute("SET LOCAL statement_timeout = '20ms'")
        with raises("57014"):
            shop.rows(call.replace("5ms", "1min"))
        shop.execute("ROLLBACK TO s; CLOSE c; COMMIT")


@pytest.mark.parametrize("command, sqlstate", [
    ("DROP LIVE VIEW revenue", "42P01"), ("ALTER LIVE VIEW revenue RENAME total TO t", "LV005")])
def test_a_waiting_call_blocks_no_command_and_hears_of_it(shop, command, sqlstate):
    with waiting_subscriber(shop) as (_, result), raises(sqlstate):
        shop.execute(f"SET lock_timeout = '10s'; {command}")
        result.result(30)


def test_a_view_in_error_does_not_pass_for_a_quiet_one(shop):
    shop.server.log.expect("division by zero")
    shop.execute("CREATE LIVE VIEW inverse AS SELECT 100 / amount AS n FROM orders")
    follower = Follower(shop, "inverse").catch_up()
    order(shop, "Asia", 0)
    with raises("22012"):
        list(follower.steps(wait="10ms"))
    shop.execute("UPDATE orders SET amount = 50 WHERE amount = 0")
    follower.assert_equals_view()
