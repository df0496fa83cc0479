"""A value that to_jsonb refuses is delivered as a string of its text form."""

from collections import Counter

import pytest

from .follower import Follower, head, raises, subscribe

# Its cast to json raises the error that a value names.
PICKY = """
CREATE TYPE picky AS ENUM ('fine', 'slow', 'XX000', 'P0001', '0A000', '53200', '42501', '55P03');
CREATE FUNCTION picky_json(value picky) RETURNS json LANGUAGE plpgsql AS $$ BEGIN
  IF value = 'slow' THEN PERFORM pg_sleep(60); END IF;
  IF value <> 'fine' THEN RAISE 'not this one' USING ERRCODE = value::text; END IF;
  RETURN '{"cast": true}'; END $$;
CREATE CAST (picky AS json) WITH FUNCTION picky_json;
CREATE TYPE pair AS (n int, doc json);
CREATE DOMAIN document AS json;
"""
BY_KEY = "SELECT op, key, before, after FROM live_views.subscribe_by_key('v', after => %s)"


@pytest.fixture
def db(db):
    db.execute(PICKY)
    return db


def test_the_row_enters_and_leaves_with_one_spelling(db):
    columns = {"doc": "json", "docs": "json[]", "p": "pair[]", "d": "document", "k": "picky",
               "ks": "picky[]"}
    refused = [("doc", r"""'{"a": "\u0000"}'"""), ("doc", r"""'"\ud800"'"""), ("doc", "'1e200000'"),
               ("doc", r"""'{"\u0000": 1}'"""), ("docs", "'{{1},{1e200000}}'"),
               ("p", "ARRAY[(1, '[1e200000]')::pair]"), ("d", "'1e200000'"), ("k", "'XX000'"),
               ("k", "'P0001'"), ("ks", "'{fine,0A000}'")]
    db.execute(f"""CREATE TABLE t (id serial, good picky DEFAULT 'fine',
                                   {', '.join(map(' '.join, columns.items()))});
                   CREATE LIVE VIEW v AS TABLE t""")
    follower = Follower(db, "v").catch_up()
    db.execute("INSERT INTO t (doc) VALUES ('[1]')")
    usual = {"good": {"cast": True}, **dict.fromkeys(columns)}
    expected = [{**usual, "id": 1, "doc": [1]}]
    for column, value in refused:
        [(number, text)] = db.rows(
            f"INSERT INTO t ({column}) VALUES ({value}) RETURNING id, {column}::text")
        expected.append({**usual, "id": number, column: text})
        assert sorted(follower.catch_up().rows(), key=lambda row: row["id"]) == expected
    assert Follower(db, "v").catch_up().copy == follower.copy
    db.execute("DELETE FROM t WHERE id > 1")
    follower.assert_equals_view()


def test_keys_and_first_reads_start_over_from_a_temporary_file(db):
    db.execute("""CREATE TABLE t AS SELECT id, 'fine'::picky AS k, 0 AS n
                                    FROM generate_series(1, 3000) id;
                  UPDATE t SET k = 'XX000' WHERE id = 2000;
                  CREATE LIVE VIEW v AS SELECT id, k, sum(n) FROM t GROUP BY id, k""")
    db.execute("SELECT live_views.create_subscription('s', 'v')")
    cursor, first = head(db, "v"), Follower(db, "v").catch_up().copy
    db.execute("UPDATE t SET n = 1; SET work_mem = '64kB'")
    db.wait("v")
    changes = db.rows(BY_KEY, [cursor])
    key = {"id": 2000, "k": "XX000"}
    assert sorted(change[1]["id"] for change in changes) == list(range(1, 3001))
    assert ("update", key, {**key, "sum": 0}, {**key, "sum": 1}) in changes
    assert first == Counter(row for row, in db.rows(
        "SELECT data::text FROM live_views.subscribe('v', subscription => 's')"))


@pytest.mark.parametrize("value, sqlstate", [
    ("slow", "57014"), ("53200", "53200"), ("42501", "42501"), ("55P03", "55P03")])
def test_an_error_that_is_not_the_values_fault_fails_the_call(db, value, sqlstate):
    db.execute(f"""CREATE TABLE t AS SELECT 'XX000'::picky AS refused, '{value}'::picky AS k;
                   CREATE LIVE VIEW alone AS SELECT k FROM t; CREATE LIVE VIEW after AS
                     SELECT refused AS a, k FROM t""")
    for view in ("alone", "after"):
        head(db, view)
        with db.setting("statement_timeout", "100ms" if value == "slow" else 0), raises(sqlstate):
            subscribe(db, view)
