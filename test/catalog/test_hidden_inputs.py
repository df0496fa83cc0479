"""What a query depends on without naming it."""

import psycopg
import pytest

from harness.server import wait_until

TABLE = "CREATE TABLE t (a int, words text); INSERT INTO t VALUES (1, 'running dogs'), (2, 'cat');"


@pytest.mark.parametrize("function, query", [
    ("f(a int, b float8 DEFAULT random()) RETURNS float8 IMMUTABLE RETURN a + b",
     "SELECT f(a => a) FROM t"),
    ("f(a int) RETURNS date STABLE LANGUAGE sql AS $$ SELECT date 'Today' + a $$",
     "SELECT f(a) FROM t"),
    ("f() RETURNS int IMMUTABLE LANGUAGE plpgsql"
     " AS $$ BEGIN RETURN (SELECT max(a) FROM public.t); END $$", "SELECT a FROM t WHERE a = f()"),
])
def test_what_changes_unseen_is_refused(db, function, query):
    db.execute(f"{TABLE} CREATE FUNCTION {function}")
    with pytest.raises(psycopg.errors.FeatureNotSupported):
        db.execute(f"CREATE LIVE VIEW v AS {query}")


def test_the_clock_in_a_default_argument_is_followed(db):
    db.execute("""
        CREATE TABLE t AS SELECT now() + interval '0.3s' AS due;
        CREATE FUNCTION is_past(due timestamptz, at timestamptz DEFAULT now()) RETURNS bool
          IMMUTABLE RETURN due < at;
        CREATE LIVE VIEW v AS SELECT due FROM t WHERE is_past(due)""")
    wait_until(lambda: db.stored("v").total() == 1, "the row to come due", 10)


def test_text_search_configurations_are_followed(db):
    db.execute(f"""{TABLE}
        CREATE TEXT SEARCH CONFIGURATION own (COPY = english);
        CREATE LIVE VIEW v AS SELECT to_tsvector('public.own', words) FROM t""")
    before = db.stored("v")
    db.execute("ALTER TEXT SEARCH CONFIGURATION own ALTER MAPPING FOR asciiword WITH simple")
    db.assert_read_equals_query("v")
    db.assert_stored_equals_query("v")
    assert db.stored("v") != before


@pytest.mark.parametrize("expression", [
    "to_json(name)", "format('%s', name)", "json_agg(name)", "to_jsonb(t)", "ARRAY[name]::text",
    "to_json(ROW(1, name))", "(SELECT to_json(q) FROM (SELECT name) q)"])
def test_a_printed_name_of_an_object_follows_a_rename(db, expression):
    db.execute(f"""CREATE SCHEMA s; CREATE TABLE s.old ();
                   CREATE TABLE t AS SELECT 's.old'::regclass AS name;
                   CREATE LIVE VIEW v AS SELECT {expression} FROM t;
                   CREATE LIVE VIEW unprinted AS SELECT name, to_json(name::oid) FROM t""")
    db.wait("v")
    db.execute("ALTER TABLE s.old RENAME TO renamed")
    db.assert_read_equals_query("v")
    assert "s.renamed" in str(db.stored("v"))
    db.assert_incremental("unprinted")


def test_a_whole_row_outlives_a_change_of_type_without_a_rewrite(db):
    db.execute("CREATE TABLE t (id int, s varchar(10)); INSERT INTO t VALUES (1, 'old');"
               "CREATE LIVE VIEW v AS SELECT to_jsonb(t) FROM t")
    db.wait("v")
    db.execute("ALTER TABLE t ALTER s TYPE varchar(20)")
    db.execute("UPDATE t SET s = 'new'")
    db.assert_stored_equals_query("v")


def test_unrelated_objects_reload_nothing(db):
    db.execute(f"""{TABLE}
        CREATE TYPE mood AS ENUM ('sad', 'glad');
        CREATE FUNCTION plain(n int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT n + 1';
        CREATE FUNCTION loud(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql
          AS $$ BEGIN RAISE LOG 'evaluated for %', n; RETURN n + 1; END $$;
        CREATE LIVE VIEW v AS SELECT plain(a), loud(a), to_json('sad'::mood)::text FROM t""")
    db.assert_incremental("v")
    evaluations = db.server.log.text().count("evaluated for 1")
    for command in [
            "CREATE TABLE other (n int)", "CREATE TEMP TABLE n ()", "CREATE SCHEMA more",
            "CREATE TYPE colour AS ENUM ('red')", "GRANT USAGE ON SCHEMA public TO pg_monitor",
            "CREATE FUNCTION paint(colour) RETURNS json IMMUTABLE RETURN '1'::json",
            "CREATE CAST (colour AS json) WITH FUNCTION paint",
            "CREATE FUNCTION mix(colour, colour) RETURNS colour IMMUTABLE RETURN $1",
            "CREATE OPERATOR + (LEFTARG = colour, RIGHTARG = colour, FUNCTION = mix)",
            "CREATE OPERATOR ### (LEFTARG = int, RIGHTARG = int, FUNCTION = int4pl)",
            "CREATE TEXT SEARCH CONFIGURATION own (COPY = english)"]:
        db.execute(command)
        db.assert_incremental("v")
        assert db.server.log.text().count("evaluated for 1") == evaluations > 0, command


@pytest.mark.parametrize("query", [
    "SELECT answer::timestamptz AS at FROM form",
    "SELECT answer::time FROM form",
    "SELECT answer::timetz FROM form",
    "SELECT ('[' || answer || ',)')::tstzrange, (left(answer, 0) || '10:00')::time FROM form",
    "SELECT at FROM form, jsonb_to_record(jsonb_build_object('at', answer)) AS r(at time)",
    "SELECT ('{' || answer || '}')::time[] FROM form",
    "SELECT answer::timestamptz AS at, length(answer) * '1h'::interval + '1:00'::timetz FROM form",
    "SELECT DISTINCT answer::timestamptz AS at, ''::tsvector FROM form"])
def test_now_in_the_data_moves_without_a_write(db, query):
    db.execute(f"CREATE TABLE form (answer text); CREATE LIVE VIEW v AS {query}")
    db.wait("v")
    db.execute("INSERT INTO form VALUES ('now')")
    first = db.stored("v")
    db.execute("BEGIN")
    db.assert_read_equals_query("v")
    db.execute("COMMIT")
    with db.setting("live_views.max_staleness", -1):
        wait_until(lambda: db.multiset("TABLE v") != first, "the stored time to move", 10)


@pytest.mark.parametrize("expression", [
    "answer::time", "answer::timetz", "answer::time::timetz",
    "('2020-01-01 ' || answer)::timestamptz",
    "(SELECT at FROM jsonb_to_record(jsonb_build_object('at', answer)) AS r(at time))",
    "parse_time(answer)", "('2020-01-01 ' || answer)::past"])
def test_other_times_in_the_data_leave_a_view_at_rest(db, expression):
    db.execute(f"""CREATE TABLE form (answer text); INSERT INTO form VALUES ('10:00');
        CREATE DOMAIN past AS timestamptz CHECK (VALUE < now());
        CREATE FUNCTION parse_time(text) RETURNS text IMMUTABLE LANGUAGE plpgsql
          AS 'BEGIN RETURN $1::time; END';
        CREATE LIVE VIEW v AS SELECT {expression} FROM form""")
    db.assert_incremental("v")
    db.execute("INSERT INTO form VALUES ('11:00')")
    db.assert_stored_equals_query("v")
    assert "Live View Query" not in str(db.rows("EXPLAIN ANALYZE TABLE v"))


def test_a_view_leaves_the_clock_when_now_leaves_its_data(db):
    db.execute("""CREATE TABLE form AS SELECT 'now' AS answer;
                  CREATE LIVE VIEW v AS SELECT answer::timestamptz FROM form""")
    db.wait("v")
    db.execute("UPDATE form SET answer = '2020-01-01'")
    db.assert_stored_equals_query("v")
    db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE form")
    assert "Live View Query" not in str(db.rows("EXPLAIN ANALYZE TABLE v"))


def test_now_in_the_data_is_seen_where_parallel_workers_could_parse_it(db):
    db.execute(f"ALTER DATABASE {db.name} SET min_parallel_table_scan_size = 0;"
               f"ALTER DATABASE {db.name} SET parallel_setup_cost = 0;"
               f"ALTER DATABASE {db.name} SET parallel_leader_participation = off")
    db.execute("""CREATE TABLE form AS SELECT '2020-01-01' AS answer FROM generate_series(1, 5000);
        CREATE LIVE VIEW v AS SELECT DISTINCT max(answer::timestamptz), ''::tsvector FROM form
          UNION SELECT NULL, 'a'""")
    db.execute("INSERT INTO form VALUES ('now'); ANALYZE form")
    first = db.stored("v")
    assert not db.status("v")["incremental"]
    with db.setting("live_views.max_staleness", -1):
        wait_until(lambda: db.multiset("TABLE v") != first, "the stored time to move", 10)


def test_a_time_that_is_parsed_in_a_zone_with_daylight_saving_is_recomputed(db):
    db.execute("""SET timezone = 'Europe/Paris'; CREATE TABLE form AS SELECT '10:00' AS answer;
                  CREATE LIVE VIEW v AS SELECT answer::timetz FROM form""")
    db.assert_stored_equals_query("v")
    assert not db.status("v")["incremental"]


def test_a_read_that_runs_the_query_uses_no_outdated_plan_of_a_body(db):
    db.execute("""CREATE SCHEMA first; CREATE TABLE t (n int);
        CREATE FUNCTION bonus(int) RETURNS int IMMUTABLE RETURN $1 + 1;
        CREATE FUNCTION total(int) RETURNS int IMMUTABLE LANGUAGE plpgsql
          SET search_path = first, public AS 'BEGIN RETURN bonus($1); END';
        CREATE LIVE VIEW v AS SELECT total(n) FROM t""")
    db.execute("BEGIN; INSERT INTO t VALUES (1)")
    assert db.value("TABLE v") == 2
    db.session().execute("CREATE FUNCTION first.bonus(int) RETURNS int IMMUTABLE RETURN $1 + 10")
    db.execute("ROLLBACK; BEGIN; INSERT INTO t VALUES (1)")
    assert db.value("TABLE v") == 11
