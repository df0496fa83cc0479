"""The syntax and the plans that came with PostgreSQL 16, 17 and 18."""

import psycopg
import pytest

from shop import failure
from plan.test_queries import CHANGES, TABLES
from typed_sample import check_steps

FOREVER = "CASE a WHEN 1 THEN timestamptz 'infinity' WHEN 2 THEN '-infinity' ELSE '2000-01-01' END"
RANKED = "(SELECT id, row_number() OVER (ORDER BY id) n, rank() OVER (ORDER BY b) r FROM t) s"
QUERIES = {
    # Every version takes these, but the newer ones plan them in other ways.
    15: [
        f"SELECT * FROM {RANKED} WHERE n <= (SELECT count(*) FROM u)"
        " AND r < (SELECT max(c) FROM u)",
        f"SELECT c, (SELECT sum(id) FROM {RANKED} WHERE n <= c AND r <= c) FROM u",
        "SELECT * FROM (SELECT id, ntile(3) OVER (ORDER BY id) n, cume_dist() OVER (ORDER BY a) c"
        " FROM t) s WHERE n = 2 AND c <= 0.9",
        "SELECT id, rank() OVER (ORDER BY b RANGE 1 PRECEDING EXCLUDE TIES) FROM t",
        "SELECT id, sum(id) OVER (PARTITION BY a, b ORDER BY a, id) FROM t WHERE a = 1",
        "(SELECT a FROM t ORDER BY a LIMIT 5) UNION (SELECT c FROM u ORDER BY c LIMIT 3)"
        " ORDER BY 1 DESC LIMIT 3",
        "WITH w AS MATERIALIZED (SELECT id FROM t ORDER BY id DESC)"
        " TABLE w ORDER BY 1 DESC LIMIT 2",
        "SELECT DISTINCT ON (a) id FROM t WHERE a = 1 ORDER BY a, id DESC",
        "SELECT a, count(*) FROM t WHERE a = 1 GROUP BY a",
        "WITH RECURSIVE r(id) AS (SELECT 1 UNION SELECT node.id FROM node, r WHERE parent = r.id)"
        " SELECT DISTINCT id FROM r WHERE id = 5",
        "SELECT id FROM t WHERE a IN (SELECT c FROM u WHERE u.a < t.b)",
        "SELECT best(a), count(*) FROM t GROUP BY 1 HAVING best(a) > 2",
        "SELECT (SELECT max(c) FROM u WHERE a = t.a) m, count(*) FROM t GROUP BY ROLLUP (1)",
        "SELECT make_time(b, 0, 0)::timetz AT TIME ZONE 'Asia/Tokyo' FROM t",
    ],
    16: [
        "SELECT a, any_value(a + 1) FROM t GROUP BY a",
        "SELECT b, JSON_ARRAYAGG(a ORDER BY id RETURNING text) x,"
        " JSON_OBJECTAGG(name: a ABSENT ON NULL WITH UNIQUE RETURNING jsonb) y FROM t GROUP BY b",
        "SELECT JSON_ARRAYAGG(a RETURNING text) OVER (ORDER BY id ROWS 2 PRECEDING) FROM t",
        "SELECT JSON_ARRAY(SELECT c FROM u WHERE u.a = t.a ORDER BY c DESC RETURNING text) FROM t",
        "SELECT JSON_OBJECT('n': (SELECT count(*) FROM u), 'now': now() > '2000-01-01', 'm':"
        " (SELECT max(c)::text FROM u WHERE a = t.a) FORMAT JSON RETURNING varchar(99)) FROM t",
        "SELECT JSON_ARRAYAGG((SELECT max(c) FROM u WHERE a = t.a) ORDER BY id RETURNING jsonb)"
        " FROM t HAVING JSON_ARRAY(count(*), (SELECT count(*) FROM u) RETURNING jsonb) <> '[0, 0]'",
        "SELECT id FROM t JOIN u ON JSON_ARRAY(t.a, (SELECT min(c) FROM u) RETURNING jsonb)"
        " = JSON_ARRAY(u.a, c RETURNING jsonb)",
        "SELECT (SELECT max(c)::text FROM u WHERE a = t.a) IS JSON SCALAR FROM t",
    ],
    17: [
        "SELECT JSON_VALUE(doc, '$.l[$i].x' PASSING b AS i RETURNING int DEFAULT -1 ON EMPTY)"
        " FROM t WHERE JSON_EXISTS(doc, '$.k ? (@ <= $n)' PASSING (SELECT count(*) FROM u) AS n)",
        "SELECT JSON_QUERY((SELECT doc::text FROM t x WHERE x.id = t.a), '$.l[*]' WITH WRAPPER) x,"
        " JSON_SERIALIZE((SELECT max(c)::text FROM u)) y, JSON_SCALAR(best(a))::text z FROM t",
        "SELECT id, j.* FROM t LEFT JOIN JSON_TABLE(doc, '$ ? (@.k < $most)' PASSING a AS most"
        " COLUMNS (k int, NESTED '$.l[*]' COLUMNS (n FOR ORDINALITY, x int,"
        " big bool EXISTS PATH '$.x ? (@ > $most)'))) j ON true",
        "SELECT to_jsonb(j) FROM JSON_TABLE((SELECT jsonb_agg(c ORDER BY c) FROM u), '$[*]'"
        " COLUMNS (n FOR ORDINALITY, c int PATH '$')) j",
        "SELECT b, sum(CASE a WHEN 1 THEN 'infinity' ELSE id * interval '1 h' END)"
        " FROM t GROUP BY b",
        f"SELECT id FROM t WHERE now() - {FOREVER} > interval '1 day'",
        "SELECT upper(name COLLATE pg_c_utf8) FROM t GROUP BY 1 ORDER BY 1 LIMIT 3",
    ],
    18: [
        "SELECT max(ROW(a, name))::text, min(name::bytea) FROM t",
        "SELECT x, a, count(*) FROM (SELECT 1 x, a FROM t) s GROUP BY CUBE (x, a) HAVING x IS NULL",
        "SELECT a IS NULL x, NOT (a IS NULL) y FROM t GROUP BY ROLLUP (a IS NULL)",
        "SELECT c, twice, one, to_jsonb(t) FROM u LEFT JOIN t USING (a)",
        "SELECT one, twice, count(*) FROM t GROUP BY CUBE (1, 2)",
    ],
}


@pytest.mark.parametrize("version", QUERIES)
def test_stored_rows_follow_changes(db, since, version):
    since(version)
    db.execute(TABLES)
    if version >= 18:
        db.execute("""ALTER TABLE t ADD twice int GENERATED ALWAYS AS (b * 2) VIRTUAL,
                                    ADD one int GENERATED ALWAYS AS (1) VIRTUAL""")
    check_steps(db, QUERIES[version], CHANGES)


@pytest.mark.parametrize("version, expression", [
    (16, "pg_input_is_valid('1', s)"), (16, "pg_input_is_valid(s, 'regtype')"),
    (17, "JSON_VALUE(to_jsonb(s), '$' RETURNING regtype)::oid")])
def test_a_type_that_is_named_by_the_data_is_followed(db, since, version, expression):
    since(version)
    db.execute(f"""CREATE DOMAIN d AS int; CREATE TABLE t AS SELECT 'public.d' AS s;
                   CREATE LIVE VIEW v AS SELECT {expression} FROM t""")
    before = db.stored("v")
    db.execute("DROP DOMAIN d" if "regtype" in expression else "ALTER DOMAIN d ADD CHECK (false)")
    db.assert_read_equals_query("v")
    db.assert_stored_equals_query("v")
    assert db.stored("v") != before


def test_the_system_user_is_refused(db, since):
    since(16)
    failure(db, "CREATE LIVE VIEW v AS SELECT system_user", psycopg.errors.FeatureNotSupported)


@pytest.mark.parametrize("version, statement, rows", [
    (17, """MERGE INTO copied USING v ON copied.n = v.n WHEN NOT MATCHED THEN INSERT VALUES (v.n)
            WHEN NOT MATCHED BY SOURCE THEN DELETE RETURNING merge_action(), copied.n, v.n""",
     [("DELETE", 7, None), ("INSERT", 2, 2)]),
    (18, """UPDATE copied SET n = n + 1 RETURNING old.n, (SELECT max(n) FROM v WHERE n <= new.n)""",
     [(1, 2), (7, 2)])])
def test_newer_statements_read_fresh_rows(db, since, version, statement, rows):
    since(version)
    db.execute("""CREATE TABLE t AS SELECT 1 AS n; CREATE TABLE copied (n) AS VALUES (1), (7);
                  CREATE LIVE VIEW v AS TABLE t""")
    db.wait("v")
    db.execute("BEGIN; INSERT INTO t VALUES (2)")
    assert sorted(db.rows(statement)) == rows


def test_default_and_inherited_access_methods(db, since):
    since(17)
    db.execute("""CREATE TABLE t (n int) PARTITION BY LIST (n) USING heap;
                  CREATE MATERIALIZED VIEW v AS SELECT count(*) FROM t;
                  SET default_table_access_method = live;
                  CREATE TABLE one PARTITION OF t FOR VALUES IN (1);
                  ALTER TABLE t SET ACCESS METHOD DEFAULT;
                  ALTER MATERIALIZED VIEW v SET ACCESS METHOD DEFAULT""")
    for statement in ["CREATE TABLE two PARTITION OF t FOR VALUES IN (2)",
                      "CREATE TABLE other (n int) PARTITION BY LIST (n) USING live",
                      "ALTER TABLE t SET ACCESS METHOD live",
                      "ALTER TABLE one SET ACCESS METHOD DEFAULT"]:
        failure(db, statement, psycopg.errors.WrongObjectType)
    db.execute("INSERT INTO t VALUES (1)")
    db.assert_stored_equals_query("v")
    db.execute("RESET default_table_access_method; ALTER LIVE VIEW v SET ACCESS METHOD DEFAULT")
    assert db.rows("TABLE live_views.status") == []
