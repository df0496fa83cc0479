"""Aggregates, set operations and top-k against PostgreSQL's own answers."""

import itertools

import psycopg
import pytest

from collations import COLLATIONS
from typed_sample import COLUMNS, Sample, check_steps

STAND_INS = {"any": "integer", '"any"': "integer", "anyelement": "numeric", "anynonarray": "text",
             "anyarray": "integer[]", "anyenum": "mood", "anyrange": "int4range",
             "anymultirange": "int4multirange", "record": "integer[]"}
USER_AGGREGATES = """
    CREATE FUNCTION fold(bigint, int) RETURNS bigint IMMUTABLE LANGUAGE sql
        AS 'SELECT ($1 * 31 + coalesce($2, 7)) % 1000003';
    CREATE AGGREGATE checksum(int) (sfunc = fold, stype = bigint, initcond = 1);
    CREATE FUNCTION lengthen(int[], anyelement) RETURNS int[] IMMUTABLE STRICT LANGUAGE plpgsql
        AS 'BEGIN RETURN ARRAY[$1[1] + length($2::text), $1[2] + 1]; END';
    CREATE FUNCTION as_ratio(int[]) RETURNS text IMMUTABLE RETURN array_to_string($1, '/');
    CREATE AGGREGATE width(anyelement)
        (sfunc = lengthen, stype = int[], initcond = '{0,0}', finalfunc = as_ratio);
    CREATE AGGREGATE latest(date) (sfunc = date_larger, stype = date, sortop = >);
    CREATE AGGREGATE quantile(float8 ORDER BY anyelement) (sfunc = ordered_set_transition,
        stype = internal, finalfunc = percentile_disc_final, finalfunc_extra);
    CREATE AGGREGATE public.sum(text) (sfunc = textcat, stype = text)"""


def plain_aggregates(db):
    """Each built-in aggregate that is not an ordered-set one, with columns for its arguments."""
    for name, types, result in db.rows("""
            SELECT proname, proargtypes::regtype[]::text[], prorettype::regtype::text FROM pg_proc
            JOIN pg_aggregate ON aggfnoid = oid WHERE aggkind = 'n' AND proname <> 'any_value'
            ORDER BY proname, oid"""):
        columns = [COLUMNS[STAND_INS.get(kind, kind)][0] for kind in types]
        if "object_agg" in name:
            columns[0] = "id"
        elif name == "array_agg" and columns == ["pair"]:
            columns = ["ARRAY[id, i4]"]
        elif columns == ["f8", "f8"]:
            columns[1] = "f4"
        yield name, ", ".join(columns), result


def calls_of(name, arguments, result):
    call = f"{name}({arguments or '*'}{' ORDER BY k DESC, id' if 'agg' in name else ''})"
    calls = [call, f"{call} FILTER (WHERE k > 20)"]
    if result == "double precision" and name not in ("sum", "avg", "min", "max"):
        # PostgreSQL rounds at every row.
        calls = [f"round({call}::numeric, 7)" for call in calls]
    if arguments not in ("", "markup"):
        calls.append(f"{name}(DISTINCT {arguments})")
    return calls


def test_every_plain_aggregate(db):
    sample = Sample(db, rows=150, groups=6)
    for _, overloads in itertools.groupby(plain_aggregates(db), key=lambda found: found[0]):
        calls = [call for overload in overloads for call in calls_of(*overload)]
        targets = ", ".join(f"{call} AS c{number}" for number, call in enumerate(calls))
        sample.add_view(f"SELECT g, {targets} FROM sample GROUP BY ROLLUP (g)")
    assert len(sample.views) > 35
    sample.check_under_changes()


def test_every_ordered_set_aggregate(db):
    sample = Sample(db, rows=150, groups=6)
    fractions = ["0", "0.5", "0.37", "1", "NULL::float8", "'{{0.9,NULL},{0,0.25}}'::float8[]",
                 "'{}'::float8[]", "coalesce(g, 1) / 7.0"]
    direct = {"percentile_cont": fractions, "percentile_disc": fractions, "mode": [""]}
    names = db.rows("""SELECT DISTINCT proname FROM pg_proc JOIN pg_aggregate ON aggfnoid = oid
                       WHERE aggkind <> 'n'""")
    for (name,) in names:
        if name in direct:
            orders = ["f8", "span DESC"] + ["words", "num DESC", "day"] * ("cont" not in name)
            calls = itertools.product(direct[name], orders)
        else:
            calls = [("g", "k"), ("20, 'M'", "k DESC NULLS LAST, words"), ("NULL", "num")]
        targets = ", ".join(f"{name}({arguments}) WITHIN GROUP (ORDER BY {order}) AS c{number}"
                            for number, (arguments, order) in enumerate(calls))
        sample.add_view(f"SELECT g, {targets} FROM sample GROUP BY g")
    sample.add_view("""SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY i4) FILTER (WHERE flag),
                       rank(3) WITHIN GROUP (ORDER BY k) FROM sample""")
    sample.check_under_changes()


def test_user_defined_aggregates(db):
    sample = Sample(db, rows=100, groups=4)
    db.execute(USER_AGGREGATES)
    targets = """checksum(i4 ORDER BY words DESC, id), checksum(DISTINCT k) AS once, width(num),
                 width(pair) FILTER (WHERE flag) AS flagged, latest(day), sum(words ORDER BY id),
                 quantile(0.3) WITHIN GROUP (ORDER BY address)"""
    sample.add_view(f"SELECT g, {targets} FROM sample GROUP BY g")
    sample.add_view(f"SELECT {targets} FROM sample")
    sample.check_under_changes()


def test_every_type_as_a_key_and_as_an_order(db):
    sample = Sample(db, rows=120, groups=3)
    for column in (name for name, _ in COLUMNS.values() if name != "markup"):
        sample.add_view(f"SELECT {column}, count(*) FROM sample GROUP BY 1")
        sample.add_view(f"""(SELECT id FROM sample ORDER BY {column}, id LIMIT 9 OFFSET 4) UNION ALL
            (SELECT -id FROM sample ORDER BY {column} DESC NULLS LAST FETCH FIRST 5 ROWS WITH TIES)
            """)
    sample.check_under_changes()


def test_set_operations(db):
    sample = Sample(db, rows=200, groups=3)
    for operation in ("INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL", "UNION"):
        sample.add_view(f"""SELECT g, (k / 4)::numeric, feeling FROM sample WHERE id % 3 > 0
                            {operation} SELECT g, k / 4, feeling FROM sample WHERE id % 2 = 0""")
    sample.check_under_changes()


@pytest.mark.parametrize("kind", ["numeric", "float8", "float4"])
def test_special_values_leave_with_their_rows(db, kind):
    db.execute(f"CREATE TABLE t (g int, x {kind})")
    values = ["'NaN'", "'Infinity'", "'-Infinity'", "'-0'", "NULL", "2.5", "-2.5"]
    steps = [f"INSERT INTO t SELECT g, {value} FROM generate_series(0, 127) g "
             f"WHERE g >> {n} & 1 = 1"
             for n, value in enumerate(values)]
    steps += [f"DELETE FROM t WHERE x = {value}" for value in values]
    check_steps(db, ["""SELECT g, sum(x), avg(x), min(x), max(x), var_pop(x), stddev_samp(x)::real,
                        count(DISTINCT x), percentile_disc(0.5) WITHIN GROUP (ORDER BY x)
                        FROM t GROUP BY g""", "SELECT x, count(*) FROM t GROUP BY x"], steps)


def test_numerics_of_every_size(db):
    db.execute("CREATE TABLE t (id int, x numeric); SELECT setseed(0.5)")
    insert = """INSERT INTO t SELECT i, ((floor(random() * 10 ^ (i % 15))::bigint * 10 + 1)
                * (1 - i % 2 * 2) || 'e' || floor((random() - 0.5) * {}))::numeric
                FROM generate_series(1, 600) i"""
    check_steps(db, ["""SELECT id % 97 AS g, sum(x), avg(x), variance(x), stddev(x), stddev_pop(x),
                        min(x), max(x), sum(DISTINCT x) AS once FROM t GROUP BY 1"""],
                [insert.format(8), insert.format(70), "DELETE FROM t WHERE id % 5 > 1",
                 insert.format(1400), "DELETE FROM t WHERE abs(x) > 1e9 OR scale(x) > 9"])


def test_collations(db):
    db.execute(f"""{COLLATIONS};
        CREATE TABLE t (word text, code bpchar);
        INSERT INTO t VALUES ('a', 'x'), ('B', 'x  '), ('c', 'y'), ('Ä', 'y '), ('b2', 'z')""")
    check_steps(db, [
        'SELECT min(word COLLATE "C") a, max(word COLLATE "C") b, max(word COLLATE linguistic) c '
        'FROM t',
        'SELECT lower(word COLLATE caseless) COLLATE "C", count(*) FROM t '
        'GROUP BY word COLLATE caseless',
        "SELECT count(DISTINCT word COLLATE caseless), count(DISTINCT code) AS codes FROM t",
        """SELECT string_agg(word, '' ORDER BY word COLLATE linguistic DESC) FROM t""",
        "SELECT word FROM t ORDER BY word USING ~>~ LIMIT 2",
        "SELECT code::text, count(*) FROM t GROUP BY code",
    ], ["INSERT INTO t VALUES ('A', 'x '), ('C', 'z')", "DELETE FROM t WHERE word IN ('a', 'Ä')"])


@pytest.mark.parametrize("kind, call, good, bad", [
    ("money", "sum(x)", "92233720368547758", "1"),
    ("float8", "sum(x)", "1.7e308", "1.6e308"),
    ("float8", "avg(x)", "1", "1e300"),
    ("interval", "sum(x)", "2147483600 days", "100 days"),
    ("varbit", "bit_or(x)", "101", "1"),
    ("int[]", "array_agg(x)", "{1,2}", "{1}"),
    ("text", "jsonb_object_agg(nullif(x, 'none'), 1)", "key", "none"),
])
def test_a_failing_group_heals(db, kind, call, good, bad):
    db.execute(f"CREATE TABLE t (id int, g int, x {kind})")
    db.execute(f"INSERT INTO t VALUES (1, 1, '{good}'), (2, 2, '{good}')")
    query = f"SELECT g, {call} FROM t GROUP BY g"
    db.execute(f"CREATE LIVE VIEW v AS {query}")
    db.assert_stored_equals_query("v")
    db.execute(f"INSERT INTO t VALUES (3, 1, '{bad}')")
    with pytest.raises(psycopg.DataError) as expected:
        db.rows(query)
    with pytest.raises(type(expected.value)):
        db.rows("TABLE v")
    db.execute("DELETE FROM t WHERE id = 1 OR id = 3; UPDATE t SET g = 1")
    db.assert_stored_equals_query("v")
    db.assert_incremental("v")


def test_extremes_of_many_values_follow_the_loss_of_their_ends(db):
    db.execute(COLLATIONS)
    db.execute("""CREATE TABLE t AS SELECT i, i % 2 AS g, round(hashint4(i) / 7.0, 2) AS n,
                                           md5((i % 1500)::text) COLLATE linguistic AS s
                  FROM generate_series(1, 4000) i""")
    check_steps(db, ["SELECT g, min(s), max(s), min(n) AS least FROM t GROUP BY g",
                     "SELECT max(DISTINCT s) FILTER (WHERE g = 1) FROM t",
                     "SELECT i, max(n) OVER (ORDER BY n DESC ROWS BETWEEN 0 PRECEDING AND 300"
                     " FOLLOWING) FROM t"],
                ["DELETE FROM t WHERE s > 'd'", "DELETE FROM t WHERE s < '3' OR n < -1e8",
                 "UPDATE t SET s = 'Z' || s WHERE i % 3 = 0", "DELETE FROM t WHERE s > '31'",
                 "DELETE FROM t"])
