import itertools
import os
import subprocess
import time

import pytest

from connect.parquet import duckdb, needs_parquet

pytestmark = needs_parquet

# A value for DuckDB, the type that a new table gets, and the value for PostgreSQL if it differs.
VALUES = [
    ("true", "boolean"), ("(-128)::tinyint", "smallint", "-128"),
    ("65535::usmallint", "integer", "65535"), ("(-9223372036854775807)::bigint", "bigint"),
    ("18446744073709551615::ubigint", "numeric(20,0)", "18446744073709551615"),
    ("0.1::float4", "real"), ("1e-300::float8", "double precision"),
    ("'-Infinity'::float8", "double precision"), ("'NaN'::float4", "real"),
    ("(-0.05)::decimal(4, 2)", "numeric(4,2)"),
    ("123456789012.345678::decimal(18, 6)", "numeric(18,6)"),
    ("'-1234567890123456789012345678.0123456789'::decimal(38, 10)", "numeric(38,10)"),
    ("' é😀\t\\N\"\n'", "text"), ("''", "text"), (r"'\x00\xFF'::blob", "bytea", r"'\x00ff'"),
    ("date '1969-12-31'", "date"), ("'infinity'::date", "date"),
    ("date '0044-03-15 (BC)'", "date", "'0044-03-15 BC'"),
    ("time '23:59:59.000001'", "time without time zone"),
    ("timestamp '1969-12-31 23:59:59.999999'", "timestamp without time zone"),
    ("'-infinity'::timestamp", "timestamp without time zone"),
    ("'2024-02-01 01:02:03.004'::timestamp_ms", "timestamp without time zone",
     "'2024-02-01 01:02:03.004'"),
    ("'2024-02-01 01:02:03.000004'::timestamp_ns", "timestamp without time zone",
     "'2024-02-01 01:02:03.000004'"),
    ("timestamptz '2024-02-01 00:00:00.5+05:30'", "timestamp with time zone"),
    ("interval '14 months 3 days 1.5 seconds'", "interval"),
    ("'d41d8cd9-8f00-b204-e980-0998ecf8427e'::uuid", "uuid"),
    ("""'{"a": [1]}'::json""", "jsonb"), ("'low'::enum('low')", "text", "'low'"),
    ("ARRAY[1, NULL]", "integer[]"), ("ARRAY['a\"\\,}', 'NULL', '', NULL]", "text[]"),
    ("[]::date[]", "date[]", "'{}'"), ("ARRAY[1.50::decimal(3, 2)]", "numeric(3,2)[]"),
    ("ARRAY[timestamptz '2024-02-01 00:00:00+01']", "timestamp with time zone[]"),
    ("[[1], [2, 3]]", "jsonb", "'[[1], [2, 3]]'"),
    ("{'a': 1.50, 'b': {'c': ['x\"', NULL]}}", "jsonb",
     r"""'{"a": 1.50, "b": {"c": ["x\"", null]}}'"""),
    ("MAP {1: 'a', 2: NULL}", "jsonb", """'{"1": "a", "2": null}'"""),
]


def settled(path):
    os.utime(path, (time.time() - 10,) * 2)
    return path


def write(path, query, options=""):
    duckdb(f"COPY ({query}) TO '{path}' (FORMAT parquet{options})")
    return settled(path)


def test_what_duckdb_writes_loads_exactly(db, program, tmp_path):
    program.environment["PGTZ"] = "America/St_Johns"
    columns = ", ".join(f"CASE WHEN n % 3 > 0 THEN {value[0]} END AS c{i}"
                        for i, value in enumerate(VALUES))
    expected = ", ".join(
        f"CASE WHEN n % 3 > 0 THEN ({value[2] if len(value) > 2 else value[0]})::{value[1]} END"
        for value in VALUES)
    db.execute(f"""CREATE TABLE expected (n, {", ".join(f"c{i}" for i in range(len(VALUES)))}) AS
                   SELECT n::bigint, {expected} FROM generate_series(0, 4199) n""")
    for codec, version in zip(["uncompressed", "snappy", "gzip", "zstd", "lz4", "brotli"],
                              itertools.cycle(["V1", "V2"])):
        path = write(tmp_path / codec, f"SELECT n, {columns} FROM range(4200) t (n)",
                     f", COMPRESSION {codec}, PARQUET_VERSION {version}, ROW_GROUP_SIZE 2048")
        assert duckdb(f"SELECT num_row_groups FROM parquet_file_metadata('{path}')") == [(3,)]
        program.succeeds("source", "file", path, "--into", codec)
        assert db.rows(f"""SELECT format_type(atttypid, atttypmod) FROM pg_attribute
                           WHERE attrelid = '{codec}'::regclass AND attnum > 1
                           ORDER BY attnum""") == [(value[1],) for value in VALUES]
        assert db.rows(f"""SELECT a::text, b::text FROM {codec} a FULL JOIN expected b USING (n)
                           WHERE a::text IS DISTINCT FROM b::text LIMIT 1""") == []
        assert db.value(f"SELECT count(*) FROM {codec}") == 4200


def test_values_fill_the_columns_that_the_table_has(db, program, tmp_path):
    db.execute("""CREATE TYPE place AS (name text, at date, tags text[], raw bytea);
                  CREATE TABLE t (order_id int, one place, many place[], grid int[], name text,
                                  doc jsonb, kept int DEFAULT 7, _line int)""")
    place = r"{'Name': 'a\"(,', 'at': date '2024-02-01', 'tags': ['x y'], 'raw': '\xFF'::blob}"
    path = write(tmp_path / "a.parquet", f"""
        SELECT 1e6::double AS "Order ID", 'unread' AS secret, {place} AS one,
               [{place}, NULL] AS many, [[1, 2], [3, 4]] AS grid, encode('é') AS name,
               [{{'a': 1}}] AS doc""")
    [(start, size)] = duckdb(f"""SELECT coalesce(dictionary_page_offset, data_page_offset),
        total_compressed_size FROM parquet_metadata('{path}') WHERE path_in_schema = 'secret'""")
    with open(path, "r+b") as file:  # Reading that column would now fail.
        file.seek(start)
        file.write(b"\xff" * size)
    assert '"secret"' in program.succeeds("source", "file", settled(path), "--into", "t").stderr
    row = r"""ROW('a\"(,', '2024-02-01', '{x y}', '\xff')::place"""
    assert db.multiset("TABLE t") == db.multiset(f"""VALUES
        (1000000, {row}, ARRAY[{row}, NULL], '{{{{1,2}},{{3,4}}}}', 'é', '[{{"a": 1}}]', 7, 1)""")
    assert "damaged" in program.fails("source", "file", path, "--into", "everything")
    db.execute("CREATE TABLE other (x int)")
    assert "none of its columns" in program.fails("source", "file", path, "--into", "other")


def test_upserts_documents_and_bad_rows(db, program, tmp_path):
    db.execute("CREATE TABLE t (k int PRIMARY KEY CHECK (k < 3), doc jsonb)")
    path = write(tmp_path / "a.parquet", "SELECT n // 2 AS k, [n] AS v FROM range(7) t (n)")
    arguments = ["source", "file", path, "--into", "t", "--upsert", "--document=doc"]
    assert f"{path}, line 7" in program.fails(*arguments)
    program.succeeds(*arguments, "--dead-letter=dead")
    assert db.rows("TABLE t ORDER BY k") == [(k, {"k": k, "v": [2 * k + 1]}) for k in range(3)]
    assert db.rows("SELECT position, record FROM dead") == [(7, b'{"k":3,"v":[6]}')]


def test_a_partitioned_folder_is_loaded_once(db, program, tmp_path):
    lake = tmp_path / "lake"
    query = "SELECT n, ['a/b c', 'd', NULL][n % 3 + 1] AS region FROM range(6) t (n)"
    duckdb(f"COPY ({query}) TO '{lake}' (FORMAT parquet, PARTITION_BY region)")
    for rows in (6, 0):
        assert f" {rows} rows" in program.succeeds("source", "file", lake, "--into", "t").stderr
        for path in list(lake.glob("*/*")):
            path.rename(path.with_name("moved-" + path.name))
    assert db.rows("TABLE t ORDER BY n") == duckdb(query)


def test_a_file_that_is_written_again(db, program, tmp_path):
    path = tmp_path / "a.parquet"
    arguments = ["source", "file", path, "--into", "t"]
    for numbers, loaded in [("0, 0", 0), ("0, 2", 2), ("0, 2", 0), ("2, 4", 2)]:
        write(path, f"FROM range({numbers}) t (n)")
        assert f" {loaded} rows" in program.succeeds(*arguments).stderr
    db.execute("SELECT live_views.wait_for_source('t', %s, %s, '1 ms')",
               [str(path), path.stat().st_size])
    write(path, "FROM range(2, 5) t (n)")
    assert "would repeat rows" in program.fails(*arguments)
    assert db.rows("TABLE t") == [(0,), (1,), (2,), (3,)]


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.arrows"])
def test_a_truncated_file_loads_nothing(db, program, tmp_path, name):
    db.execute("CREATE TABLE t (n bigint); CREATE TABLE numbers AS SELECT generate_series(1, 9) n")
    path = tmp_path / name
    if name == "a.parquet":
        write(path, "FROM range(1, 10) t (n)")
    else:
        program.succeeds("export", "numbers", "--output", path)
    whole = path.read_bytes()
    for size in [0, 3, len(whole) // 2, len(whole) - 8, len(whole) - 1]:
        path.write_bytes(whole[:size])
        assert f"{path}: the file is cut short" in program.fails(
            "source", "file", settled(path), "--into", "t")
    program.start("source", "file", path, "--into", "t", "--follow")
    program.wait_until(lambda: f"{path} waits" in program.log(), "the report")
    assert db.rows("TABLE t") == []
    path.write_bytes(whole)
    program.wait_for_rows("TABLE t", [(n,) for n in range(1, 10)])


def test_damage_near_the_end_loads_nothing(db, program, tmp_path):
    db.execute("CREATE TABLE t (s text)")
    query = "SELECT repeat(md5(n::text), 100) s FROM range(9000) t (n)"
    path = write(tmp_path / "a.parquet", query, ", ROW_GROUP_SIZE 2048")
    [(start,)] = duckdb(f"SELECT max(data_page_offset) FROM parquet_metadata('{path}')")
    with open(path, "r+b") as file:
        file.seek(start)
        file.write(b"\xff" * 100)
    assert str(path) in program.fails("source", "file", settled(path), "--into", "t")
    assert db.rows("TABLE t") == []


EXPORTED = r"""
    CREATE TYPE item AS (name text, flags bool[]);
    CREATE TABLE t AS
    SELECT n, n % 2 = 0 AS ok, 1.5::float4 AS f, (-12.3)::numeric(6, 2) AS price, n / 8.0 AS free,
           (n * 1e25)::numeric(38, 7) AS wide, date '1969-12-31' AS day, time '00:00:01.5' AS time,
           timestamp 'infinity' AS local, timestamptz '1970-01-01 01:00:01+01' AS at,
           interval '-14 months 3 days -1 us' AS span, 'é😀' AS s, '\x00ff'::bytea AS raw,
           '{"a": 1}'::jsonb AS doc, ARRAY['"s"'::jsonb] AS docs, ARRAY[1, NULL] AS list,
           ARRAY[ROW('a', ARRAY[true]), NULL]::item[] AS items
    FROM generate_series(1, 3000) n;
    INSERT INTO t DEFAULT VALUES; CREATE LIVE VIEW v AS TABLE t"""


def test_duckdb_reads_what_we_write(db, program, tmp_path):
    db.execute(EXPORTED)
    with program.start("export", "v", "--format=parquet", stdout=subprocess.PIPE) as process:
        (tmp_path / "v.parquet").write_bytes(process.stdout.read())
    assert process.returncode == 0
    ours = f"FROM '{tmp_path}/v.parquet'"
    assert [row[0] for row in duckdb(f"SELECT column_type FROM (DESCRIBE {ours})")] == [
        "INTEGER", "BOOLEAN", "FLOAT", "DECIMAL(6,2)", "DECIMAL(38,20)", "DECIMAL(38,7)", "DATE",
        "TIME", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE", "VARCHAR", "VARCHAR", "BLOB", "VARCHAR",
        "VARCHAR[]", "INTEGER[]", 'STRUCT("name" VARCHAR, flags BOOLEAN[])[]']
    expected = r"""(
        SELECT n, n % 2 = 0, 1.5, -12.3, n * 0.125, (n || repeat('0', 25))::decimal(38, 7),
               date '1969-12-31', time '00:00:01.5', timestamp 'infinity',
               timestamptz '1970-01-01 00:00:01+00', '-1 years -2 mons +3 days -00:00:00.000001',
               'é😀', '\x00\xFF'::blob, '{"a": 1}', ['"s"'], [1, NULL],
               [{'name': 'a', 'flags': [true]}, NULL]
        FROM range(1, 3001) t (n))"""
    assert duckdb(f"{ours} EXCEPT ALL {expected}") == [(None,) * 17]
    assert duckdb(f"SELECT count(*) {ours}") == [(3001,)]
    assert "--format=arrow" in program.fails("export", "v", "-f", "--format=parquet", status=2)


def test_the_scale_of_a_decimal_fits_the_rows_that_are_written(db, program, tmp_path):
    db.execute("""CREATE TABLE t AS SELECT 1.5 AS n; SELECT pg_advisory_lock(1);
                  CREATE VIEW v AS SELECT n FROM t WHERE pg_advisory_lock_shared(1) IS NOT NULL""")
    export = program.start("export", "v", "--output", tmp_path / "v.parquet")
    program.wait_for_rows("SELECT locktype FROM pg_locks WHERE NOT granted", [("advisory",)])
    db.execute("INSERT INTO t VALUES (0.125)")
    db.execute("SELECT pg_advisory_unlock(1)")
    assert export.wait(60) == 0, program.log()
    assert duckdb(f"SELECT n::text FROM '{tmp_path}/v.parquet'") == [("1.5",)]


@pytest.mark.parametrize("name", ["v.parquet", "v.arrow", "v.arrows"])
def test_an_export_loads_again(db, program, tmp_path, name):
    db.execute(EXPORTED + "; CREATE TABLE copy (LIKE t)")
    program.succeeds("export", "v", "--output", tmp_path / name)
    program.succeeds("source", "file", (tmp_path / name).rename(tmp_path / "unnamed"),
                     "--into", "copy")
    db.execute("UPDATE t SET free = trim_scale(free); UPDATE copy SET free = trim_scale(free)")
    assert db.multiset("TABLE copy") == db.multiset("TABLE t")


@pytest.mark.slow
def test_kills_while_files_arrive(db, program, tmp_path):
    db.execute("CREATE TABLE t (n int)")
    duckdb(f"""COPY (SELECT n, n // 5000 AS part FROM range(500000) t (n)) TO '{tmp_path}/made'
               (FORMAT parquet, PARTITION_BY part, ROW_GROUP_SIZE 2048)""")
    lake, waiting = tmp_path / "lake", list((tmp_path / "made").iterdir())
    lake.mkdir()

    def arrive():
        folder = waiting.pop()
        folder.rename(lake / folder.name)

    arguments = ["source", "file", lake, "--into", "t"]
    program.kill_repeatedly([*arguments, "--follow"], program.rows_loaded, arrive)
    while waiting:
        arrive()
    program.succeeds(*arguments)
    assert db.rows("SELECT count(*), count(DISTINCT n), max(n) + 1 FROM t") == [(500000,) * 3]
