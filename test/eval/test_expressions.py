"""Expressions that are evaluated without the server, or earlier than its plan has them."""

import itertools

import psycopg
import pytest

from collations import COLLATIONS
from typed_sample import check_steps

NUMERICS = ["0", "0.00", "1", "-1", "1.0", "0.5", "-0.05", "0.0001", "0.00001", "9999", "10000",
            "9999.9999", "-12345.678", "100000000", "99999999.99999999", "3037000500", "1e-70",
            "9223372036854775807", "-9999999999999999", "1e70", "1e-101", "1e405", "NaN",
            "Infinity", "-Infinity", None]
INTEGERS = [0, 1, -1, 7, 10000, 32767, -32768, 46340, None]
COMPARATORS = ["<", "<=", "=", "<>", ">=", ">"]


def pairs_of(db, left_type, right_type, values):
    db.execute(f"CREATE TABLE t (a {left_type}, b {right_type})")
    db.execute(f"INSERT INTO t SELECT a::{left_type}, b::{right_type}"
               " FROM unnest(%(all)s::text[]) a, unnest(%(all)s::text[]) b",
               {"all": [value if value is None else str(value) for value in values]})


def check_expressions(db, expressions, conditions):
    columns = ", ".join(f"{each} AS c{number}"
                        for number, each in enumerate(expressions + conditions))
    check_steps(db, [f"SELECT a, b, {columns} FROM t",
                     *(f"SELECT a, b FROM t WHERE {condition}" for condition in conditions[-2:])],
                ["DELETE FROM t WHERE hashtext(t::text) % 2 = 0"])


def comparisons(left="a", right="b"):
    return [f"{left} {comparator} {right}" for comparator in COMPARATORS]


def test_numerics(db):
    pairs_of(db, "numeric", "numeric", NUMERICS)
    check_expressions(
        db,
        ["a + b", "a - b", "a * b", "a * (1 - b) * (1.00 + b)", "a - a", "a * 0.0",
         "a * a * a * b"],
        [*comparisons(), *comparisons("a * b", "0.50"), "a IN (1, 0.5, 1e70)", "a NOT IN (0, 1.00)",
         "a BETWEEN -1 AND b OR NOT (b * b > a)", "a + b IN (2, 0, NULL)"])


@pytest.mark.parametrize("types", [("int", "int"), ("int", "bigint"), ("bigint", "int"),
                                   ("bigint", "bigint"), ("int", "numeric(9, 2)")], ids="-".join)
def test_integers(db, types):
    pairs_of(db, *types, INTEGERS)
    check_expressions(db, ["a + b", "a - b", "a * b", "a * 0.25 + b", "a::bigint * a * b"],
                      [*comparisons(), *comparisons("a", "7::smallint"), "(a < b) > (b < 7)",
                       "a = ANY ('{}')", "a < ALL ('{7, 10000}')",
                       "a > 0 AND b > 0 OR a IN (0, -1)"])


@pytest.mark.parametrize("types", [("date", "date"), ("timestamp", "timestamp"),
                                   ("date", "timestamp"), ("timestamptz", "timestamptz"),
                                   ("timestamp", "timestamptz")], ids="-".join)
def test_times(db, types):
    pairs_of(db, *types, ["-infinity", "0001-01-01 BC", "1999-12-31 23:59:59.999999", "2000-01-01",
                          "2024-05-01 12:00", "infinity", None])
    check_expressions(db, [], [*comparisons("a", "'2000-01-01'"), *comparisons()])


@pytest.mark.parametrize("types", itertools.combinations_with_replacement(
    ["text", "varchar(5)", "char(5)"], 2), ids="-".join)
def test_texts(db, types):
    pairs_of(db, *types, ["", " ", "a", "a ", " a", "A", "ab", "é", None])
    db.execute(COLLATIONS)
    check_expressions(db, [], [*comparisons(), "a = b COLLATE caseless", "a IN ('a ', '')",
                               "a NOT IN ('a', 'é') AND b <> ' '"])


@pytest.mark.parametrize("kind, expression, value", [
    ("int", "a + 1", 2**31 - 1), ("int", "a - 1 + 1", -2**31), ("int", "a * a", 46341),
    ("bigint", "a + 1", 2**63 - 1), ("bigint", "a - 1", -2**63), ("bigint", "a * -1 > 0", -2**63)])
def test_an_overflow_is_the_servers_error(db, kind, expression, value):
    db.execute(f"CREATE TABLE t (a {kind}); CREATE LIVE VIEW v AS SELECT {expression} FROM t")
    db.wait("v")
    db.execute(f"INSERT INTO t VALUES (1), ({value}), (2), ({value}), (3)")
    with pytest.raises(psycopg.Error, match="out of range"):
        db.stored("v")
    db.execute(f"DELETE FROM t WHERE a = {value}")
    db.assert_stored_equals_query("v")


def test_columns_are_found_in_tuples_of_every_layout(db):
    db.execute("""
        CREATE TABLE t (flag bool, wide bigint, small smallint, u uuid, gone int, n int, s text);
        CREATE TABLE unaligned (flag bool, s text);
        INSERT INTO t SELECT i % 2 = 0, -i, -i, md5(i::text)::uuid, i, nullif(-i, -3),
                             repeat('x', i * i * i * i) FROM generate_series(1, 9) i;
        INSERT INTO unaligned SELECT flag, s FROM t;
        ALTER TABLE t DROP gone;
        ALTER TABLE unaligned ADD late int DEFAULT -5;
        CREATE TABLE grown AS SELECT n FROM t;
        ALTER TABLE grown ADD late int DEFAULT -5""")
    check_steps(db, ["TABLE t", "SELECT small, n FROM t", "SELECT s FROM unaligned", "TABLE grown",
                     "SELECT tableoid AS origin, wide FROM t"],
                ["UPDATE t SET n = 1 WHERE flag; UPDATE unaligned SET flag = NULL WHERE flag;"
                 "UPDATE grown SET late = n WHERE n < -5"])


POSTS = """
    CREATE TABLE post (id int, author int, body text, doc jsonb);
    CREATE TABLE author (id int, bio varchar);
    INSERT INTO post SELECT i, nullif(i % 5, 4), nullif(repeat(i || 'é日', ((i % 6) ^ 7)::int), ''),
                            CASE WHEN i % 7 > 0 THEN jsonb_build_object('n', i % 5, 'l', ARRAY[i],
                              'pad', repeat('x', 5000)) END
    FROM generate_series(1, 30) i;
    UPDATE post SET doc = '{"n": "no number"}' WHERE author = 3;
    INSERT INTO author SELECT i, repeat(md5(i::text), 999 * i) FROM unnest('{0, 1, 2, 9}'::int[]) i
    """
POST_CHANGES = ["UPDATE post SET body = 'new' || body WHERE id % 3 = 0",
                "UPDATE post SET author = 2, body = body || 'end' WHERE id % 4 = 0 AND author <> 3",
                "DELETE FROM author WHERE id = 1; DELETE FROM post WHERE id > 20"]
JOINED = "post p JOIN author a ON a.id = author"
SUMMARIES = [
    f"SELECT left(body, 8), substr(body, 3, 9), left(bio, 0) l, right(bio, 2) FROM {JOINED}",
    f"SELECT a.id, max(left(body, 5)), sum((doc ->> 'n')::int), min(doc -> 'l' ->> 0) FROM {JOINED}"
    " GROUP BY 1",
    "SELECT md5(body), length(bio), left(bio, 3) IS NULL FROM post p FULL JOIN author a"
    " ON a.id = author AND left(body, 1) <> left(bio, 1)",
    "SELECT doc ? 'l', left(bio, 4) FROM post LEFT JOIN author a ON a.id = author"
    " WHERE a.id IS NULL",
    f"SELECT left(body, 3), rank() OVER (ORDER BY p.id) FROM {JOINED}",
]


def test_summaries_of_large_values(db):
    db.execute(POSTS)
    check_steps(db, [
        *SUMMARIES,
        f"SELECT left(body, 3), left(body, -3) l, substring(bio FROM 0 FOR 3) FROM {JOINED}",
        f"SELECT left(body, 3), left(body, a.id) l FROM {JOINED}",
        f"SELECT left(body, 3), count(*) FROM {JOINED} GROUP BY body",
        f"SELECT left(body, 3) FROM {JOINED} WHERE body LIKE '%end'",
        f"SELECT left(x, 3) FROM (SELECT body FROM {JOINED} UNION ALL SELECT bio FROM author) s(x)",
        "SELECT left(body, 3) FROM (SELECT body FROM post ORDER BY body DESC LIMIT 9) s",
        "SELECT left(body, 3), length(post::text) FROM post",
        "WITH p AS MATERIALIZED (TABLE post)"
        " SELECT left(p.body, 2), left(q.body, 40) l FROM p JOIN p q ON p.id = q.author",
    ], POST_CHANGES)


def test_a_join_keeps_only_the_summary(db):
    db.execute(POSTS)
    for query in SUMMARIES:
        db.execute(f"CREATE LIVE VIEW v AS {query}")
        db.wait("v")
        assert db.status("v")["state_bytes"] < 30_000, query
        db.execute("DROP LIVE VIEW v")
