"""Corners of SQL that the random test does not reach."""

import psycopg
import pytest

from typed_sample import check_steps

TABLES = """
    CREATE EXTENSION citext;
    CREATE TABLE t (id int PRIMARY KEY, a int, b int, name text, doc jsonb);
    CREATE TABLE u (a int, c int, words tsvector);
    CREATE TABLE node (id int, parent int, label text);
    INSERT INTO t SELECT i, nullif(i % 4, 3), i % 3, 'n' || i, jsonb_build_object('k', i % 2,
        'l', jsonb_build_array(jsonb_build_object('x', i), '{"x": 0}'::jsonb))
    FROM generate_series(1, 12) i;
    INSERT INTO u SELECT nullif(i % 5, 4), i, (i % 3)::text::tsvector FROM generate_series(1, 9) i;
    INSERT INTO node SELECT i, nullif(i / 2, 0), chr(122 - i) FROM generate_series(1, 12) i;
    CREATE FUNCTION split(n int, OUT low int, OUT high int) IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN low := n % 2; high := n / 2; END';
    CREATE FUNCTION best(key int, bonus numeric = 0.5) RETURNS numeric STABLE
        BEGIN ATOMIC SELECT c + bonus FROM u WHERE a = key ORDER BY c DESC; END;
    CREATE FUNCTION others(key anyelement) RETURNS int STABLE STRICT LANGUAGE sql
        AS 'SELECT count(*) FROM public.u WHERE a IS DISTINCT FROM key';
    CREATE FUNCTION is_known(key int) RETURNS bool STABLE RETURN best(key) IS NOT NULL;
    CREATE FUNCTION is_past(at date) RETURNS bool STABLE RETURN at < current_date;
    CREATE FUNCTION children(key int) RETURNS SETOF node STABLE
        BEGIN ATOMIC SELECT * FROM node WHERE parent = key AND is_known(id % 3); END;
    CREATE FUNCTION height(key int) RETURNS int STABLE LANGUAGE sql AS
        'SELECT 1 + coalesce(max(public.height(id)), 0) FROM public.node WHERE parent = key'"""
CHANGES = [
    "UPDATE t SET a = 1, b = 2 WHERE id % 5 = 0; UPDATE node SET parent = 3 WHERE id = 4",
    "DELETE FROM u WHERE c % 3 = 0; DELETE FROM node WHERE id = 2",
    """INSERT INTO t VALUES (20, 0, 0, 'z', '{"l": []}'); INSERT INTO u VALUES (0, 0), (1, NULL);
       INSERT INTO node VALUES (2, 7, 'a'), (13, 12, 'b')""",
    "DELETE FROM u", "DELETE FROM t WHERE id > 2; INSERT INTO u VALUES (2, 1)",
    "DELETE FROM t; DELETE FROM node"]

ANCESTORS = """WITH RECURSIVE up AS (SELECT n.parent, n.label UNION ALL
               SELECT p.parent, p.label FROM node p JOIN up ON p.id = up.parent)"""
QUERIES = {
    "limits": [
        "SELECT id, c FROM t, LATERAL (SELECT c FROM u ORDER BY c LIMIT t.a OFFSET t.b) s",
        "SELECT id FROM t ORDER BY id LIMIT (SELECT count(*) FROM u) OFFSET (SELECT min(a) FROM u)",
        "SELECT id FROM t ORDER BY id LIMIT NULL OFFSET 2",
        "SELECT id FROM (SELECT * FROM t ORDER BY id LIMIT 11) s WHERE a = 1"
        " ORDER BY a FETCH FIRST 1 ROW WITH TIES",
        "SELECT id, ARRAY(SELECT c FROM u WHERE u.a = t.a ORDER BY c DESC LIMIT 2) FROM t",
        "SELECT u.a FROM t JOIN u USING (a) ORDER BY t.a FETCH FIRST 1 ROW WITH TIES",
        "SELECT t.a FROM t JOIN u USING (a) ORDER BY u.a DESC FETCH FIRST 1 ROW WITH TIES",
        "SELECT DISTINCT b, name FROM t ORDER BY b FETCH FIRST 2 ROWS WITH TIES",
        "SELECT b, generate_series(1, 3) FROM t ORDER BY b FETCH FIRST 1 ROW WITH TIES",
        "SELECT DISTINCT a FROM t WHERE a = 1",
        "SELECT DISTINCT ON (e) b FROM (SELECT b, (ARRAY['ab', 'Ab', 'aB'])[b + 1]::citext AS e"
        " FROM t OFFSET 0) s ORDER BY e, e::text, b",
        "SELECT min(a), max(a) FROM t WHERE a = 1",
        "SELECT x FROM generate_series(9, 1, -1) x LIMIT 3",
    ],
    "subqueries": [
        "SELECT a, (SELECT sum(t.b) + count(*) FROM u WHERE u.a = t.a) FROM t GROUP BY a",
        "SELECT (SELECT max(t.id)) FROM t",
        "SELECT a, (SELECT GROUPING(t.a) FROM u LIMIT 1) FROM t GROUP BY ROLLUP (a)",
        "SELECT a FROM t GROUP BY a HAVING EXISTS (SELECT FROM u WHERE c = sum(t.b))",
        "SELECT id FROM t WHERE (a, b) < (SELECT max(a), min(c) FROM u)",
        "SELECT id, (a, b) = (SELECT max(a), min(c) FROM u WHERE c > t.id) FROM t",
        "SELECT id, (a, b) NOT IN (SELECT a, c FROM u) FROM t",
        "SELECT id, CASE (SELECT max(c) FROM u WHERE u.a = t.a) WHEN 5 THEN 'x'"
        " WHEN (SELECT max(c) FROM u) THEN 'y' END FROM t",
        "SELECT id, CASE WHEN id < 0 THEN (SELECT c FROM u) END FROM t",
        "SELECT id, coalesce(b, (SELECT c FROM u WHERE u.a = t.a)) FROM t",
        "SELECT id, CASE WHEN b > 0 THEN (SELECT max(c / t.b) FROM u) END FROM t",
        "SELECT id, b = 0 OR EXISTS (SELECT FROM u WHERE c / t.b = 2) FROM t",
        "SELECT id, (SELECT max(6 / (u.a - 3)) FROM u WHERE u.a = t.a) FROM t",
        "SELECT id, (SELECT c FROM u WHERE u.c / 8 = t.id + 1) FROM t",
        "SELECT id, (SELECT 6 / max(u.a - 3) FROM u WHERE u.a = t.a) FROM t",
        "SELECT id, b = 0 OR id / b > (SELECT avg(c) FROM u) FROM t",
        "SELECT sum((SELECT max(c / t.b) FROM u)) FILTER (WHERE b > 0) FROM t",
        "SELECT id, c FROM t LEFT JOIN u ON c = b * 2 AND c > 0 AND id / b > 2",
        "SELECT id, s.* FROM t LEFT JOIN LATERAL"
        " (SELECT 6 / (u.a - 3) FROM u WHERE u.a = t.a OFFSET 0) s ON true",
        "SELECT id, ARRAY(SELECT ARRAY[a, c] FROM u WHERE c < t.id ORDER BY c) FROM t",
        "SELECT id, c FROM t LEFT JOIN u ON u.a = t.a"
        " AND c = (SELECT max(c) FROM u v WHERE v.a = u.a AND v.c < t.id)",
        "SELECT id, c FROM t FULL JOIN u ON u.a = t.a"
        " AND EXISTS (SELECT FROM node WHERE node.id = t.id AND parent = u.c)",
        "SELECT id, (SELECT percentile_disc(t.b / 2.0) WITHIN GROUP (ORDER BY c) FROM u) FROM t",
        "SELECT id, (SELECT max(s) FROM (SELECT sum(c) OVER (ORDER BY c ROWS t.b PRECEDING) s"
        " FROM u) w) FROM t",
        "SELECT id, (SELECT a FROM u WHERE c > 99) = ANY (SELECT a FROM u WHERE c > t.id) FROM t",
        "SELECT id, (SELECT c::int + t.b) IN (SELECT c FROM u) FROM t, (VALUES (1.5)) v(c)",
        "SELECT id, v.* FROM t, LATERAL (VALUES (a, (SELECT max(c) FROM u WHERE u.a = t.a)),"
        " (b, 0)) v",
    ],
    "rows": [
        "SELECT t, u::text AS other FROM t JOIN u USING (a)",
        "SELECT to_jsonb(j) FROM (t LEFT JOIN u USING (a)) j",
        "SELECT to_jsonb(s) FROM (SELECT a, b FROM t ORDER BY id LIMIT 3) s",
        "WITH s AS MATERIALIZED (SELECT a, b FROM t) SELECT row_to_json(s)::text FROM s",
        "SELECT id, to_jsonb(u) FROM t LEFT JOIN u ON c = id",
        "SELECT t.tableoid AS heap, name, count(*) FROM t JOIN u USING (a) GROUP BY id, t.tableoid",
        "SELECT to_jsonb(f) FROM t, split(id) f",
        "SELECT (split(id)).* FROM t",
        "SELECT to_jsonb(v) FROM (VALUES (1, 'a'), (2, 'b')) v(n, s)",
        "SELECT count(*) FROM (SELECT FROM t EXCEPT ALL SELECT FROM u) s",
        "SELECT count(*) FROM (SELECT FROM t UNION SELECT FROM u) s",
        "SELECT id, c FROM t JOIN u ON (t.a, t.b) < (u.a, u.c)",
        "SELECT id, c FROM t FULL JOIN u ON false",
        "SELECT id, c FROM t FULL JOIN u ON true",
        "SELECT x.c, y.c AS d FROM u x FULL JOIN u y ON x.words = y.words",
        "SELECT count(DISTINCT words), count(DISTINCT (a, c)) AS pairs FROM u",
    ],
    "groups": [
        "SELECT a, dense_rank(a) WITHIN GROUP (ORDER BY id DESC) FROM t GROUP BY ROLLUP (a)",
        "SELECT a, b, percentile_disc(a / 4.0) WITHIN GROUP (ORDER BY id) FROM t"
        " GROUP BY GROUPING SETS ((a), (b), (a, b))",
        "SELECT z.* FROM (SELECT array_agg(id) ids, array_agg(point(-id, b)) points,"
        " string_agg(name, ',') names FROM t GROUP BY b) s,"
        " unnest(ids, points, string_to_array(names, ',')) z(id, point, name)",
        "SELECT z.* FROM (SELECT array_agg(id ORDER BY b) ids, array_agg(label ORDER BY b) labels"
        " FROM t JOIN node USING (id)) s, unnest(ids, labels) z(id, label)",
    ],
    "keys": [
        "SELECT id, c FROM t JOIN u ON round(t.a, t.b) = round(u.a, c % 3)",
        "SELECT id, c FROM t FULL JOIN u ON rpad(t.a::text, b + 1)::bpchar = u.a::char(2)",
        "SELECT id FROM t WHERE NOT EXISTS"
        " (SELECT FROM u WHERE round(t.a, t.b) IS NOT DISTINCT FROM u.a * 1.0 AND c > id)",
    ],
    "nested data": [
        "SELECT id, r.* FROM t, jsonb_to_recordset(doc -> 'l') r(x int)",
        "SELECT id, jsonb_path_query(doc, '$.l[*].x'), generate_series(1, b) FROM t",
        "SELECT id, generate_series(1, generate_series(1, b)) FROM t",
        "SELECT a, unnest(array_agg(id ORDER BY id)) FROM t GROUP BY a",
        "SELECT id, (SELECT string_agg(key, ',') FROM jsonb_each(doc)) FROM t",
        "SELECT id, ARRAY(SELECT generate_series(id, 1, -3)) FROM t",
        "SELECT x.* FROM t, XMLTABLE('/r' PASSING xmlelement(name r, xmlforest(name, b))"
        " COLUMNS n FOR ORDINALITY, name text, b int) x",
    ],
    "functions that read tables": [
        "SELECT id, best(a), best(bonus => id, key => others(b) % 3) AS named, others(a) FROM t",
        "SELECT id FROM t WHERE is_known(a) AND is_past(date '1000-01-01' + b * 500000)",
        "SELECT id, is_past(d) FROM (SELECT id, date '1000-01-01' + b * 500000 FROM t) s(id, d)",
        "SELECT best(a) + 1 AS top, others(max(b)), sum(best(b)) FROM t GROUP BY best(a)",
        "SELECT t.id, c.label, to_jsonb(c) FROM t LEFT JOIN children(t.id) c ON true",
        "SELECT id, (SELECT max(best(t.a, c)) FROM u), others((SELECT min(c) FROM u WHERE c > id))"
        " FROM t",
        "SELECT id, c FROM t FULL JOIN u ON others(t.a) = c",
        "SELECT id, x FROM t, best(a) x",
    ],
    "windows": [
        "SELECT row_number() OVER w - count(*) OVER (w ROWS UNBOUNDED PRECEDING) AS gap,"
        " id = last_value(id) OVER (w ROWS 1 PRECEDING) AS own FROM t WINDOW w AS (ORDER BY b)",
        "SELECT id, row_number() OVER (), string_agg(name, '') OVER (ROWS 1 PRECEDING)"
        " FROM (SELECT * FROM t ORDER BY name DESC) s",
        "SELECT a, sum(count(*)) OVER (ORDER BY a), rank() OVER (ORDER BY max(id))"
        " FROM t GROUP BY a",
        "SELECT * FROM (SELECT id, row_number() OVER (ORDER BY id) AS n, rank() OVER (ORDER BY b),"
        " count(*) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) FROM t) s"
        " WHERE n < 9 AND rank < 6 AND count < 8",
    ],
    "recursion": [
        f"SELECT id, ARRAY({ANCESTORS} SELECT label FROM up) FROM node n",
        f"SELECT id, ({ANCESTORS} SELECT string_agg(label, '/') FROM up) FROM node n",
        "WITH RECURSIVE r AS (SELECT id, parent FROM node UNION ALL SELECT n.id, n.parent"
        " FROM node n JOIN r ON n.id % 5 = r.parent) CYCLE id SET looped USING path"
        " SELECT id, looped, path::text FROM r",
        "WITH RECURSIVE r AS (SELECT id FROM node WHERE parent IS NULL UNION ALL SELECT n.id"
        " FROM node n JOIN r ON parent = r.id) SEARCH DEPTH FIRST BY id SET place"
        " SELECT id, rank() OVER (ORDER BY place) FROM r",
        "WITH RECURSIVE r(id, n) AS (SELECT 1, 0::bigint UNION ALL SELECT node.id, row_number()"
        " OVER (ORDER BY node.id) FROM node JOIN r ON parent = r.id) TABLE r",
        "WITH RECURSIVE r(id) AS (SELECT 1 UNION ALL (SELECT node.id FROM node JOIN r"
        " ON parent = r.id ORDER BY node.id DESC LIMIT 1)) TABLE r",
        "WITH RECURSIVE r(n) AS (SELECT 0 UNION ALL (WITH w AS (TABLE r) SELECT x.n + 1"
        " FROM w x, w y WHERE x.n < (SELECT count(*) FROM u))) TABLE r",
        "WITH RECURSIVE r(n) AS (SELECT 0 UNION (SELECT n + 1 FROM r WHERE n < 4"
        " UNION ALL SELECT c FROM u)) TABLE r",
        "WITH RECURSIVE r(id) AS (SELECT 1 UNION SELECT s.id FROM r, LATERAL (WITH RECURSIVE"
        " q(id) AS (SELECT r.id UNION SELECT node.id FROM node, q WHERE parent = q.id)"
        " SELECT id % 5 + 1 AS id FROM q) s) TABLE r",
    ],
}


@pytest.mark.parametrize("queries", QUERIES.values(), ids=QUERIES)
def test_stored_rows_follow_changes(db, queries):
    db.execute(TABLES)
    check_steps(db, queries, CHANGES)


@pytest.mark.parametrize("kind, element", [
    ("int4range", "{}"), ("int8range", "{}::bigint"), ("numrange", "{} * 1.5"),
    ("daterange", "date '2000-01-01' + {}"), ("tstzrange", "to_timestamp({})"),
    ("tsrange", "timestamp '2000-01-01' + {} * interval '1 s'")])
def test_range_types_join_without_a_scan(db, kind, element):
    ends = ", ".join(element.format(end) for end in ("nullif(i, 3)", "nullif(i + i % 3, 7)"))
    rows = f"""INSERT INTO spans SELECT i, {element.format("nullif(i, 5)")}, CASE WHEN i <> 8
               THEN {kind}({ends}, (ARRAY['[)', '[]', '(]', '()'])[i % 4 + 1]) END FROM"""
    db.execute(f"CREATE TABLE spans AS SELECT 0 AS id, {element.format(0)} AS at, NULL::{kind} r")
    conditions = ["x.r && y.r", "x.r @> y.r", "x.r <@ y.r", "x.r @> y.at", "x.at <@ y.r"]
    queries = [f"SELECT x.id, y.id AS other FROM spans x LEFT JOIN spans y ON {condition}"
               for condition in conditions]
    check_steps(db, queries, [f"{rows} generate_series(1, 14) i", "DELETE FROM spans WHERE id > 9",
                              f"{rows} generate_series(0, 3) i"])
    for number in range(len(queries)):
        assert "Range Join" in db.value(f"SELECT live_views.explain('stepped_{number}', 'text')")


@pytest.mark.parametrize("query, construct", [
    ("WITH RECURSIVE r(n) AS (SELECT max(id) FROM t UNION ALL SELECT n + 1 FROM r)"
     " SELECT n FROM r LIMIT 3", "over a recursive query"),
    ("SELECT id, height(id) FROM t", "function height"),
    ("SELECT make_time(b, 0, 0)::timetz AT TIME ZONE 'Europe/Paris' FROM t", "function timezone"),
    ("SELECT others(rank() OVER (ORDER BY id)) FROM t", "function others"),
    ("SELECT words, count(*) FROM u GROUP BY words", "no hash function"),
    ("SELECT DISTINCT ARRAY[a::money] FROM u", "no hash function"),
])
def test_what_is_left_is_recomputed_and_named(db, query, construct):
    db.execute(TABLES)
    notices = []
    db.connection.add_notice_handler(
        lambda notice: notices.append(f"{notice.message_primary} {notice.message_detail}"))
    db.execute(f"CREATE LIVE VIEW v AS {query}")
    assert construct in " ".join(notices)
    db.execute("DELETE FROM t WHERE id > 5; DELETE FROM u WHERE c > 5")
    db.assert_stored_equals_query("v")
    assert not db.status("v")["incremental"]


def test_a_runaway_recursion_fails_alone_and_heals(db):
    db.execute(TABLES)
    db.execute("""CREATE LIVE VIEW runaway AS WITH RECURSIVE r AS (SELECT 1 AS id UNION ALL
                      SELECT node.id FROM node JOIN r ON parent = r.id) SELECT count(*) FROM r;
                  CREATE LIVE VIEW bystander AS SELECT sum(parent) FROM node""")
    db.wait("runaway")
    db.server.log.expect("has not ended")
    db.execute("INSERT INTO node VALUES (8, 8)")
    with pytest.raises(psycopg.errors.ProgramLimitExceeded):
        db.wait("runaway")
    db.assert_stored_equals_query("bystander")
    db.execute("DELETE FROM node WHERE id = parent")
    db.execute("SELECT live_views.resume('runaway')")  # Or it waits ten times as long as it ran.
    db.assert_stored_equals_query("runaway")


def nested(depth, innermost, around):
    query = innermost
    for level in range(depth):
        query = around.format(query=query, level=level)
    return query


LARGE_QUERIES = {
    "columns": "SELECT " + ", ".join(f"sum(id + {n}) AS c{n}" for n in range(1000)) + " FROM t",
    "joins": "SELECT count(*), sum(j39.b) FROM t j0" + "".join(
        f" LEFT JOIN t j{n} ON j{n}.id = j{n - 1}.a + 1" for n in range(1, 40)),
    "branches": " UNION ALL ".join(f"SELECT id + {n} FROM t WHERE b = {n % 3}" for n in range(300)),
    "subqueries": "SELECT " + ", ".join(
        f"(SELECT max(c) FROM u WHERE u.a = t.id - {n}) AS c{n}" for n in range(100)) + " FROM t",
    "guarded subqueries": "SELECT CASE " + " ".join(
        f"WHEN (SELECT max(c / t.id) FROM u) = {n} THEN {n}" for n in range(60)) + " END FROM t",
    "correlation": "SELECT (" + nested(
        25, "SELECT max(c) FROM u WHERE a = t.a",
        "SELECT max(c) + ({query}) FROM u u{level} WHERE a = t.b") + ") FROM t",
    "full joins": nested(25, "SELECT id FROM t",
                         "SELECT id FROM ({query}) s FULL JOIN t USING (id)"),
    "shared results": "WITH w0 AS (SELECT a, b FROM t), " + ", ".join(
        f"w{n + 1} AS (TABLE w{n} UNION SELECT b, a FROM w{n})" for n in range(40)) + " TABLE w40",
    "grouping sets": "SELECT count(*) FROM t GROUP BY CUBE (id, a, b, name, doc, -id, -a, -b)",
}


@pytest.mark.parametrize("query", LARGE_QUERIES.values(), ids=LARGE_QUERIES)
def test_wide_and_deep_queries(db, query):
    db.execute(TABLES)
    check_steps(db, [query], CHANGES[:3])
