"""Views beside other extensions, unusual settings and the server's rarer features."""

import pytest

from harness.database import Database
from shop import VIEWS, WRITES, assert_maintained, assert_right, open_shop

STRICT_SETTINGS = {
    "shared_preload_libraries": "auto_explain, live_views, pg_stat_statements",
    "auto_explain.log_min_duration": "10s", "auto_explain.log_analyze": "on",
    "auto_explain.log_nested_statements": "on", "pg_stat_statements.track": "all",
    "default_transaction_isolation": "serializable", "synchronous_commit": "off",
    "idle_in_transaction_session_timeout": "5s", "row_security": "off", "search_path": "public",
    "wal_compression": "on", "logical_decoding_work_mem": "64kB", "work_mem": "64kB",
    "plan_cache_mode": "force_generic_plan", "track_commit_timestamp": "on", "jit": "on",
    "parallel_setup_cost": 0, "parallel_tuple_cost": 0, "min_parallel_table_scan_size": 0,
}


def test_other_hooks_and_unusual_settings(private_db):
    db = open_shop(private_db(STRICT_SETTINGS))
    db.execute("""DO $$ BEGIN FOR n IN 1..3000 LOOP BEGIN
                    INSERT INTO orders (customer, amount) VALUES (n % 10, 100 / (n % 3));
                    UPDATE customers SET region = n % 4 WHERE id = n % 10 AND n % 50 = 0;
                  EXCEPTION WHEN division_by_zero THEN END; END LOOP; END $$""")
    assert_maintained(db)
    db.execute("SET default_transaction_isolation = 'read committed'")
    assert_maintained(db)


def test_a_database_that_is_closed_to_most(db):
    open_shop(db)
    db.execute(f"CREATE ROLE {db.name}; GRANT ALL ON orders, customers TO {db.name}")
    for change in ["CONNECTION LIMIT 0", "SET default_transaction_read_only = on",
                   f"SET role = {db.name}", "SET statement_timeout = 1", "SET temp_file_limit = 0",
                   "SET live_views.max_staleness = -1"]:
        db.execute(f"ALTER DATABASE {db.name} {change}")
    db.execute("SELECT pg_terminate_backend(%s, 10000)", [db.worker("dataflow")])
    assert_maintained(db)


def test_every_way_of_writing(db):
    open_shop(db)
    for statement in [
            """INSERT INTO customers SELECT generate_series(8, 12), 'new'
               ON CONFLICT (id) DO UPDATE SET region = 'known'""",
            """MERGE INTO orders o USING customers c ON o.id = c.id + 55
               WHEN MATCHED AND c.id = 1 THEN DELETE WHEN MATCHED THEN UPDATE SET amount = 0
               WHEN NOT MATCHED THEN INSERT (id, customer, amount) VALUES (-c.id, c.id, 99)""",
            """WITH gone AS (DELETE FROM orders WHERE id > 50 RETURNING *)
               INSERT INTO orders SELECT -100 - id, spare, customer, amount * 2 FROM gone""",
            """ALTER TABLE orders ADD FOREIGN KEY (customer) REFERENCES customers ON DELETE CASCADE;
               DELETE FROM customers WHERE id = 3""",
            "SELECT FROM orders FOR UPDATE; UPDATE orders SET amount = amount + 1"]:
        db.execute(statement)
        assert_right(db)
    db.execute("BEGIN; TRUNCATE orders")
    with db.connection.cursor().copy("COPY orders (customer, amount) FROM STDIN (FREEZE)") as copy:
        copy.write("1\t50\n" * 2000)
    db.execute("COMMIT")
    assert_maintained(db)


def test_every_kind_of_index_on_a_view_is_kept_up(db):
    db.execute("""
        CREATE TABLE t (id int PRIMARY KEY, place int, tags int[], body text);
        INSERT INTO t SELECT n, n, ARRAY[n] FROM generate_series(1, 50) AS n;
        CREATE LIVE VIEW v AS SELECT *, point(id, place) AS at FROM t;
        CREATE UNIQUE INDEX ON v (id); CREATE UNIQUE INDEX ON v (place);
        CREATE INDEX ON v USING gin (tags); CREATE INDEX ON v USING gist (at);
        CREATE INDEX ON v USING brin (length(body)); CREATE INDEX ON v USING hash (md5(body));
        CREATE INDEX ON v (abs(place)) WHERE id > 10""")
    db.wait("v")
    for change in ["place = 51 - place", "id = -id, place = place % 50 + 1", "id = -id",
                   "tags = tags || 7", "body = repeat(md5(id::text), 20000)", "body = 'short'"]:
        db.execute(f"UPDATE t SET {change}")
        assert_right(db, ["v"])
        with db.setting("enable_seqscan", "off"):
            for condition in ["id = 5", "place = 5", "tags @> '{7}'", "length(body) = 5",
                              "md5(body) = md5('short')", "abs(place) = 20 AND id > 10"]:
                assert db.multiset(f"SELECT id FROM v WHERE {condition}") == db.multiset(
                    f"SELECT id FROM t WHERE {condition}"), (change, condition)


def test_updates_do_not_bloat_an_index_on_columns_that_they_keep(private_db):
    db = private_db({"autovacuum": "off"})
    db.execute("""CREATE TABLE t AS SELECT generate_series(1, 2000) AS id, 0 AS n;
                  CREATE INDEX of_table ON t (id) WITH (deduplicate_items = off);
                  CREATE LIVE VIEW v AS TABLE t;
                  CREATE INDEX of_view ON v (id) WITH (deduplicate_items = off)""")
    for _ in range(30):
        db.execute("UPDATE t SET n = n + 1")
        db.wait("v")
    assert db.value("SELECT pg_relation_size('of_view') < 2 * pg_relation_size('of_table')")


READERS = """
CREATE TABLE log (total numeric); CREATE TABLE inbox (n int);
CREATE RULE record AS ON INSERT TO inbox DO INSTEAD INSERT INTO log TABLE grand_total RETURNING 1;
CREATE FUNCTION inlined() RETURNS SETOF numeric STABLE LANGUAGE sql AS 'TABLE grand_total';
CREATE FUNCTION atomic() RETURNS numeric STABLE RETURN (TABLE grand_total);
CREATE FUNCTION in_parallel(int) RETURNS numeric STABLE PARALLEL SAFE LANGUAGE plpgsql AS
  'BEGIN RETURN (TABLE grand_total); END';
CREATE FUNCTION merged() RETURNS numeric LANGUAGE sql AS
  'DELETE FROM log; MERGE INTO log USING grand_total g ON false
   WHEN NOT MATCHED THEN INSERT VALUES (g.total); TABLE log';
CREATE FUNCTION by_rule() RETURNS numeric LANGUAGE sql AS
  'DELETE FROM log; INSERT INTO inbox VALUES (1); TABLE log';
CREATE FUNCTION scrolled() RETURNS numeric LANGUAGE plpgsql AS $$
  DECLARE c SCROLL CURSOR FOR TABLE grand_total; total numeric;
  BEGIN OPEN c; MOVE FORWARD ALL IN c; FETCH PRIOR FROM c INTO total; RETURN total; END $$;
SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0;
SET parallel_leader_participation = off;
"""


@pytest.mark.parametrize("begin", ["", "BEGIN", "BEGIN ISOLATION LEVEL REPEATABLE READ"])
def test_every_way_of_reading_is_fresh(db, begin):
    open_shop(db)
    db.execute(READERS)
    for query in ["SELECT * FROM inlined()", "SELECT atomic()", "SELECT merged()",
                  "SELECT by_rule()", "SELECT scrolled()", "SELECT max(total) FROM grand_total",
                  "SELECT max(in_parallel(id)) FROM orders",
                  "SELECT DISTINCT total FROM orders, grand_total",
                  "WITH shared AS MATERIALIZED (TABLE grand_total) TABLE shared",
                  "SELECT (SELECT total FROM grand_total WHERE total > n) FROM abs(1) AS n"]:
        db.execute(f"{begin}; {WRITES}")
        assert db.value(query) == db.value(f"SELECT sum(total) FROM ({VIEWS['revenue']}) q"), query
        if begin:
            db.execute("COMMIT")


def test_event_triggers_see_the_commands(db):
    db.execute("""
        CREATE TABLE seen (name text);
        CREATE FUNCTION note() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
          INSERT INTO public.seen SELECT object_identity FROM pg_event_trigger_ddl_commands();
        END $$;
        CREATE EVENT TRIGGER note ON ddl_command_end EXECUTE FUNCTION note()""")
    for command in ["CREATE LIVE VIEW v AS SELECT count(*) FROM seen", "REFRESH LIVE VIEW v",
                    "CREATE OR REPLACE LIVE VIEW v AS SELECT count(*), min(name) FROM seen"]:
        db.execute("DELETE FROM seen")
        db.execute(command)
        assert set(db.rows("TABLE seen")) == {("public.v",)}, command
        assert_right(db, ["v"])


def test_another_encoding(db):
    db.execute("CREATE DATABASE latin ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    with Database(db.server, "latin") as latin:
        latin.execute("""CREATE EXTENSION live_views; CREATE TABLE "café" (word text);
                         CREATE LIVE VIEW "crème" AS SELECT max(word || 'é') FROM "café" """)
        assert_maintained(latin, ['"crème"'], """INSERT INTO "café" VALUES ('z'), ('ÿ')""")
    db.execute("DROP DATABASE latin")


def test_hundreds_of_views_and_partitions(db):
    db.execute("CREATE TABLE t (n int) PARTITION BY HASH (n); CREATE TABLE u (n int);" + "".join(
        f"CREATE TABLE t{n} PARTITION OF t FOR VALUES WITH (MODULUS 300, REMAINDER {n});"
        f"CREATE LIVE VIEW v{n} AS SELECT sum(n + {n}) FROM u;" for n in range(300)))
    db.execute("CREATE LIVE VIEW total AS SELECT sum(n) FROM t")
    assert_maintained(db, ["v0", "v299", "total"],
                      "INSERT INTO t SELECT generate_series(1, 1000); INSERT INTO u VALUES (1)")


def test_transaction_ids_wrap_around(private_server):
    server = private_server({"autovacuum": "off"})
    with Database(server) as db:
        db.execute("CREATE EXTENSION live_views")
        db.execute("VACUUM FREEZE")
        server.stop()
        start = str(2**32 - 60)
        server.run("pg_resetwal", "-x", start, "-u", start, str(server.data))
        statuses = server.data / "pg_xact" / "0FFF"
        statuses.write_bytes(bytes(256 * 1024))
        statuses.chmod(0o666)
        server.start()
        db.reconnect()
        open_shop(db)
        for _ in range(50):
            assert_maintained(db)
        assert db.value("SELECT txid_current()") > 2**32


def test_views_outlive_their_slot(private_db):
    db = open_shop(private_db({"max_slot_wal_keep_size": 0, "live_views.max_read_wait": "50ms"}))
    db.server.log.expect("live_views")
    with db.stopped_worker("dataflow"):
        for _ in range(3):
            db.execute(f"{WRITES}; SELECT pg_switch_wal()")
            db.execute("CHECKPOINT")
        db.execute("VACUUM orders")
    assert "to release replication slot" in db.server.log.text()
    assert_maintained(db)
