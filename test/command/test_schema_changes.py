"""DDL on what a view reads succeeds, and leaves the view right and maintained."""

import psycopg
import pytest

from harness.server import wait_until
from shop import VIEWS, WRITES, assert_maintained, assert_right, failure, open_shop

CHANGES = [
    "ALTER TABLE orders ADD COLUMN extra int DEFAULT 5",
    "ALTER TABLE orders ADD COLUMN noise float DEFAULT random()",
    "ALTER TABLE orders ADD COLUMN twice numeric GENERATED ALWAYS AS (amount * 2) STORED",
    "ALTER TABLE orders RENAME spare TO unused",
    "ALTER TABLE orders ALTER unused TYPE text",
    "ALTER TABLE orders DROP COLUMN unused",
    "ALTER TABLE orders RENAME amount TO price; ALTER TABLE orders RENAME price TO amount",
    "ALTER TABLE orders ALTER amount SET NOT NULL",
    "ALTER TABLE orders REPLICA IDENTITY FULL",
    "CLUSTER orders USING orders_customer",
    "REINDEX TABLE orders",
    "DROP INDEX orders_customer",
    "ALTER TABLE customers DROP CONSTRAINT customers_pkey; INSERT INTO customers VALUES (1, 'x')",
    "ALTER TABLE orders DROP CONSTRAINT orders_pkey",
    "TRUNCATE orders",
    "CREATE UNIQUE INDEX revenue_key ON revenue (region)",
    "CLUSTER revenue USING revenue_key",
    "REFRESH LIVE VIEW CONCURRENTLY revenue",
    "REINDEX INDEX revenue_key",
    "DROP INDEX revenue_key",
    "REFRESH LIVE VIEW revenue",
    "ALTER LIVE VIEW revenue RENAME largest TO biggest",
    "ALTER LIVE VIEW revenue SET (fillfactor = 50)",
]

ORDER = "INSERT INTO orders (customer, amount) VALUES (3, 77)"


@pytest.mark.parametrize("template", [
    "{change}", f"BEGIN; {ORDER}; {{change}}; {ORDER}; COMMIT"], ids=["alone", "among writes"])
def test_a_series_of_migrations(db, template):
    open_shop(db)
    for change in CHANGES:
        print(change)
        db.execute(template.format(change=change))
        assert_maintained(db)
    for view in VIEWS:
        db.assert_incremental(view)


def test_migrations_that_roll_back(db):
    open_shop(db)
    for count in range(1, len(CHANGES), 3):
        db.execute(f"BEGIN; {ORDER}; SAVEPOINT s; {'; '.join(CHANGES[:count])}; {ORDER};"
                   f"ROLLBACK TO s; {ORDER}; COMMIT")
        assert_right(db)


def test_maintenance_commands(db):
    open_shop(db)
    for command in ["VACUUM FULL orders", "VACUUM FULL revenue", "VACUUM (FREEZE, ANALYZE)",
                    "CREATE INDEX CONCURRENTLY ON revenue (region)", "VACUUM FULL pg_class",
                    "REINDEX TABLE CONCURRENTLY orders", "REINDEX TABLE CONCURRENTLY revenue",
                    "DROP INDEX CONCURRENTLY orders_customer"]:
        print(command)
        db.execute(WRITES)
        db.execute(command)
        assert_maintained(db)


def test_renames_and_moves(db):
    open_shop(db)
    db.execute("SET allow_in_place_tablespaces = on")
    db.execute(f"CREATE TABLESPACE {db.name} LOCATION ''")
    db.execute(f"ALTER TABLE orders SET TABLESPACE {db.name}")
    db.execute(f"ALTER LIVE VIEW revenue SET TABLESPACE {db.name}")
    assert_maintained(db)
    db.execute("CREATE SCHEMA moved; ALTER TABLE orders SET SCHEMA moved;"
               "ALTER TABLE moved.orders RENAME TO sales; ALTER LIVE VIEW revenue SET SCHEMA moved;"
               "CREATE TABLE orders (LIKE moved.sales)")
    assert_maintained(db, ["moved.revenue", "large_orders", "grand_total"],
                      WRITES.replace("orders", "moved.sales"))


def test_what_a_view_uses_cannot_be_dropped_from_under_it(db):
    open_shop(db)
    for statement in ["DROP TABLE orders", "ALTER TABLE orders DROP amount",
                      "DROP LIVE VIEW revenue"]:
        failure(db, statement, psycopg.errors.DependentObjectsStillExist)
    db.execute("DROP TABLE customers CASCADE")
    assert db.rows("SELECT view::text FROM live_views.status") == [("large_orders",)]
    assert_maintained(db, ["large_orders"], ORDER)


def follow(db, setup, query, *steps):
    db.execute(f"{setup}; CREATE LIVE VIEW v AS {query}")
    assert_right(db, ["v"])
    for step in steps:
        print(step)
        db.execute(step)
        assert_right(db, ["v"])


def test_nested_partitions(db):
    follow(
        db, """
        CREATE TABLE t (year int, shard int, n int) PARTITION BY LIST (year);
        CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1) PARTITION BY HASH (shard);
        CREATE TABLE t1a PARTITION OF t1 FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE t1b PARTITION OF t1 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        CREATE TABLE t2 (n int, shard int, year int) PARTITION BY LIST (shard);
        CREATE TABLE t2a (shard int, year int, n int);
        ALTER TABLE t2 ATTACH PARTITION t2a DEFAULT;
        INSERT INTO t SELECT 1, n, n FROM generate_series(1, 20) AS n;
        INSERT INTO t2 VALUES (100, 1, 2)""",
        "SELECT year, shard % 3 AS shard, sum(n), min(n) FROM t GROUP BY 1, 2",
        "UPDATE t SET shard = shard + 1",
        "ALTER TABLE t ATTACH PARTITION t2 FOR VALUES IN (2)",
        "UPDATE t SET year = 2 WHERE n % 2 = 0",
        "ALTER TABLE t1 DETACH PARTITION t1a",
        "DELETE FROM t1a WHERE n = 3; UPDATE t2a SET n = -n",
        "ALTER TABLE t DETACH PARTITION t1 CONCURRENTLY",
        "INSERT INTO t VALUES (2, 5, 5); DELETE FROM t1",
        "DROP TABLE t2",
        "CREATE TABLE t3 PARTITION OF t DEFAULT; INSERT INTO t VALUES (3, 3, 3)")


def test_inheritance(db):
    follow(
        db, """CREATE TABLE parent (n int); CREATE TABLE child (other text, n int);
               INSERT INTO parent VALUES (1); INSERT INTO child VALUES ('a', 10)""",
        "SELECT (SELECT sum(n) FROM parent) AS family, (SELECT sum(n) FROM ONLY parent) AS own",
        "ALTER TABLE child INHERIT parent",
        "CREATE TABLE grandchild () INHERITS (child); INSERT INTO grandchild VALUES ('b', 100)",
        "UPDATE parent SET n = n + 1",
        "ALTER TABLE child NO INHERIT parent",
        "UPDATE child SET n = 0")


def test_replaced_functions_and_views(db):
    function = "CREATE OR REPLACE FUNCTION {}(n int) RETURNS int IMMUTABLE LANGUAGE {} AS '{}'"
    follow(
        db, f"""CREATE TABLE t AS SELECT generate_series(1, 9) AS n;
                CREATE VIEW plain AS SELECT n FROM t WHERE n > 2;
                {function.format("leaf", "sql", "SELECT n")};
                {function.format("inlined", "sql", "SELECT n + 1")};
                {function.format("opaque", "plpgsql", "BEGIN RETURN public.leaf(n); END")}""",
        "SELECT inlined(n), opaque(n) FROM plain",
        function.format("inlined", "sql", "SELECT n + 2"),
        function.format("leaf", "sql", "SELECT -n"),
        "DELETE FROM t WHERE n = 5",
        "CREATE TABLE u AS SELECT 50 AS n; CREATE OR REPLACE VIEW plain AS TABLE t UNION TABLE u",
        "INSERT INTO u VALUES (51); DELETE FROM t WHERE n = 6")


def test_changed_types(db):
    follow(
        db, """CREATE TYPE size AS ENUM ('small', 'large'); CREATE TYPE pair AS (a int);
               CREATE TABLE t (s size, p pair); INSERT INTO t VALUES ('small', '(1)')""",
        "SELECT max(s), string_agg(s::text || p::text, ',' ORDER BY s) FROM t",
        "ALTER TYPE size ADD VALUE 'medium' BEFORE 'large'",
        "INSERT INTO t VALUES ('large', '(2)'), ('medium', '(3)')",
        "ALTER TYPE size RENAME VALUE 'small' TO 'tiny'",
        "ALTER TYPE pair ADD ATTRIBUTE b int",
        "DELETE FROM t WHERE s = 'large'")


@pytest.mark.parametrize("version, kind", [(17, "STORED"), (18, "VIRTUAL")])
def test_changed_generation_expressions(db, since, version, kind):
    since(version)
    follow(
        db, f"""CREATE TABLE t (n int, g int GENERATED ALWAYS AS (n * 2) {kind});
                INSERT INTO t VALUES (1), (2)""",
        "SELECT g, count(*) FROM t GROUP BY g",
        "UPDATE t SET n = n + 1",
        "ALTER TABLE t ALTER g SET EXPRESSION AS (n * 3)",
        "UPDATE t SET n = n + 1")


def test_a_virtual_column_follows_its_text_search_configuration(db, since):
    since(18)
    follow(
        db, """CREATE TEXT SEARCH CONFIGURATION own (COPY = english);
               CREATE TABLE t (s text, words tsvector GENERATED ALWAYS AS (to_tsvector('own', s)));
               INSERT INTO t VALUES ('running dogs')""",
        "SELECT words FROM t",
        "ALTER TEXT SEARCH CONFIGURATION own ALTER MAPPING FOR asciiword WITH simple")


@pytest.mark.parametrize("version, is_valid", [
    (16, "pg_input_is_valid(s, 'public.{}')"),
    (16, "(pg_input_error_info(type_name => 'public.{}[]', value => ARRAY[s]::text)) IS NULL"),
    (17, "JSON_VALUE(to_jsonb(s), '$' RETURNING {}) IS NULL"),
    (17, "(SELECT count(x) FROM JSON_TABLE(to_jsonb(s), '$' COLUMNS (x {} PATH '$')))"),
    (17, "jsonb_populate_record_valid(NULL::holder, jsonb_build_object('{}', s))")])
def test_types_that_a_query_only_parses(db, since, version, is_valid):
    since(version)
    function = """CREATE OR REPLACE FUNCTION fits(s text) RETURNS bool IMMUTABLE LANGUAGE plpgsql
                  AS 'BEGIN RETURN length(s) < {}; END'"""
    follow(
        db, f"""CREATE TYPE size AS ENUM ('small'); {function.format(3)};
                CREATE DOMAIN label AS text CHECK (fits(VALUE));
                CREATE TYPE holder AS (size size, label label);
                CREATE TABLE t (s text); INSERT INTO t VALUES ('small'), ('large'), ('enormous')""",
        f"SELECT s, {is_valid.format('size')} AS size, {is_valid.format('label')} AS label FROM t",
        "ALTER TYPE size ADD VALUE 'large'",
        function.format(6),
        "ALTER DOMAIN label DROP CONSTRAINT label_check")


def test_constraints_that_the_planner_relied_on(db):
    follow(
        db, """CREATE TABLE t (id int PRIMARY KEY, k int NOT NULL UNIQUE, n int NOT NULL);
               INSERT INTO t VALUES (1, 1, 1), (2, 2, 2)""",
        """SELECT x.id, y.k, y.n, count(*) FROM t x JOIN t y USING (k) LEFT JOIN t z USING (k)
           WHERE x.n IS NOT NULL GROUP BY 1, 2, 3 UNION ALL SELECT *, 0 FROM t WHERE n IS NULL""",
        "ALTER TABLE t DROP CONSTRAINT t_k_key; INSERT INTO t VALUES (3, 1, 3)",
        "ALTER TABLE t ALTER n DROP NOT NULL; INSERT INTO t VALUES (4, 2, NULL)",
        "ALTER TABLE t DROP CONSTRAINT t_pkey; INSERT INTO t VALUES (1, 2, 5)")


def test_a_not_null_that_is_not_valid(db, since):
    since(18)
    follow(
        db, "CREATE TABLE t (n int NOT NULL); INSERT INTO t VALUES (1)",
        "SELECT count(*) FROM t WHERE n IS NULL",
        """ALTER TABLE t ALTER n DROP NOT NULL; INSERT INTO t VALUES (NULL);
           ALTER TABLE t ADD CONSTRAINT known NOT NULL n NOT VALID""",
        "UPDATE t SET n = 2; ALTER TABLE t VALIDATE CONSTRAINT known")


def test_a_source_that_becomes_unlogged_never_leaves_a_stale_view(db):
    open_shop(db)
    db.execute("ALTER TABLE orders SET UNLOGGED")
    db.execute(WRITES)
    wait_until(lambda: db.status("revenue")["state"] == "error", "the view to report it")
    assert "unlogged" in db.status("revenue")["error"]
    try:
        db.assert_read_equals_query("revenue")
    except psycopg.errors.FeatureNotSupported as error:
        assert "unlogged" in str(error)
    db.execute("ALTER TABLE orders SET LOGGED")
    assert_maintained(db)
