import csv
import io
import json
import os
import subprocess
from collections import Counter
from decimal import Decimal
from pathlib import Path

import pytest

from connect.program import TOOLS
from harness.installation import REPOSITORY

MODULES = TOOLS / "arrow-reader/node_modules"

needs_arrow = pytest.mark.skipif(
    not (MODULES.exists() and (REPOSITORY / "build/cmake/live-views-arrow").exists()),
    reason="`make test-connectors` installs Arrow, given micromamba and npm")

# An SQL value, its Arrow type, and what read_arrow.js prints for it.
VALUES = [
    ("true", "Bool", "true"), ("(-32768)::int2", "Int16", "-32768"), ("7", "Int32", "7"),
    ("9223372036854775807", "Int64", "9223372036854775807"), ("1.5::float4", "Float32", "1.5"),
    ("'-Infinity'::float8", "Float64", "-Infinity"),
    ("(-12.3)::numeric(6, 2)", "Decimal[6e+2]", "-1230e-2"),
    ("1.5", "Decimal[76e+38]", "15" + "0" * 37 + "e-38"),
    ("date '1969-12-31'", "Date32<DAY>", "-1"),
    ("time '00:00:01.000002'", "Time64<MICROSECOND>", "1000002"),
    ("timestamp '1969-12-31 23:59:59.999999'", "Timestamp<MICROSECOND>", "-1"),
    ("timestamptz '1970-01-01 01:00:01+01'", "Timestamp<MICROSECOND, UTC>", "1000000"),
    ("interval '14 months 3 days 1 us'", "Interval<MONTH_DAY_NANO>", [14, 3, 1000, 0]),
    ("'é😀'::varchar(5)", "Utf8", "é😀"), (r"'\x00ff'::bytea", "Binary", [0, 255]),
    ("md5('')::uuid", "Utf8", "d41d8cd9-8f00-b204-e980-0998ecf8427e"),
    ("""'{"a":1}'::jsonb""", "Utf8", '{"a": 1}'), ("'low'::level", "Utf8", "low"),
    ("'::1'::inet", "Utf8", "::1/128"), ("2::amount", "Decimal[5e+1]", "20e-1"),
    ("ARRAY[1, NULL]", "List<Int32>", ["1", None]), ("'{}'::text[]", "List<Utf8>", []),
    ("ROW('a', ARRAY[true])::item", "Struct<{name:Utf8, flags:List<Bool>}>", ["a", ["true"]]),
    ("ARRAY[NULL, ROW(NULL, NULL)]::item[]", "List<Struct<{name:Utf8, flags:List<Bool>}>>",
     [None, [None, None]]),
]


def read_arrow(path):
    with open(path, "rb") as data:
        return json.loads(subprocess.check_output(
            ["node", Path(__file__).with_name("read_arrow.js")], stdin=data,
            env={**os.environ, "NODE_PATH": str(MODULES)}))


@needs_arrow
@pytest.mark.parametrize("name, start", [("v.arrow", b"ARROW1"), ("v.arrows", b"\xff" * 4)])
def test_arrow_has_real_types_and_nulls(db, program, tmp_path, name, start):
    columns = ", ".join(f"{value} AS c{i}" for i, (value, _, _) in enumerate(VALUES))
    db.execute(f"""
        CREATE TYPE level AS ENUM ('low'); CREATE TYPE item AS (name text, flags bool[]);
        CREATE DOMAIN amount AS numeric(5, 1); CREATE TABLE t AS SELECT {columns};
        INSERT INTO t DEFAULT VALUES; INSERT INTO t SELECT t.* FROM t, generate_series(1, 4);
        CREATE LIVE VIEW v AS TABLE t""")
    program.succeeds("export", "v", "--output", tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)
    table = read_arrow(tmp_path / name)
    assert list(table["types"].values()) == [type_ for _, type_, _ in VALUES]
    assert [row for row in table["rows"] if any(row)] == [[shown for _, _, shown in VALUES]] * 5
    assert table["rows"].count([None] * len(VALUES)) == 5


@needs_arrow
def test_arrow_goes_through_a_pipe(db, program, tmp_path):
    db.execute("CREATE TABLE t AS SELECT 7 AS n")
    with program.start("export", "t", "--format=arrow", stdout=subprocess.PIPE) as process:
        (tmp_path / "piped").write_bytes(process.stdout.read())
    assert process.returncode == 0
    assert read_arrow(tmp_path / "piped") == {"types": {"n": "Int32"}, "rows": [["7"]]}


@needs_arrow
def test_random_decimals_are_exact_across_batches(db, program, tmp_path):
    db.execute("""
        SELECT setseed(0.5);
        CREATE TABLE t AS
        SELECT round(n, (random() * 38)::int) AS free, (n % 1e30)::numeric(38, 7) AS narrow,
               (n % 100)::numeric(3, 0) AS whole, repeat('x', 2000) AS filler
        FROM (SELECT (random() - 0.5)::numeric(60, 50) / 3 * 10::numeric ^ (random() * 60 - 23)::int
              FROM generate_series(1, 3000)) AS numbers (n)""")
    program.succeeds("export", "t", "--output", tmp_path / "t.arrow")
    assert [tuple(map(Decimal, row[:3])) for row in read_arrow(tmp_path / "t.arrow")["rows"]] == (
        db.rows("SELECT free, narrow, whole FROM t"))


@needs_arrow
def test_a_value_that_arrow_cannot_hold_leaves_the_old_file(db, program, tmp_path):
    output = tmp_path / "v.arrow"
    output.write_text("old")
    for value, cause in [("'{{1}}'::int[]", "dimensions"), ("1e38", "large"), ("1e-39", "precise"),
                         ("'NaN'::numeric", "NaN")]:
        db.execute(f"DROP VIEW IF EXISTS v; CREATE VIEW v AS SELECT {value} AS c")
        assert cause in program.fails("export", "v", "--output", output)
        assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
    program.succeeds("export", "v", "--output", output, "--numeric=double")
    assert read_arrow(output) == {"types": {"c": "Float64"}, "rows": [["NaN"]]}


def test_csv_and_json_lines(db, program):
    db.execute(r"""CREATE TABLE t ("a,""b" text, exported json);
                   INSERT INTO t VALUES (E'x"\n\\', E'{\n"k": 1}'), ('', NULL);
                   CREATE LIVE VIEW v AS TABLE t""")
    with db.connection.cursor().copy("COPY (TABLE v) TO STDOUT (FORMAT csv, HEADER)") as copy:
        assert program.succeeds("export", "v").stdout == b"".join(copy).decode()
    lines = program.succeeds("export", "v", "--format=jsonl").stdout.splitlines()
    assert [json.loads(line) for line in lines] == [
        {'a,"b': 'x"\n\\', "exported": {"k": 1}}, {'a,"b': "", "exported": None}]


@pytest.mark.parametrize("zone, style", [("UTC", "ISO"), ("America/St_Johns", "ISO"),
                                         ("Asia/Tokyo", "ISO"), ("Europe/Berlin", "German")])
def test_json_lines_are_what_to_json_gives(db, program, zone, style):
    db.execute(r"""
        CREATE DOMAIN word AS varchar(400);
        CREATE TABLE t AS
        SELECT n::int2, n::oid AS o, n > 2 AS ok, x::float4 AS f4, x::float8 AS f8, x::numeric AS x,
               at::timestamptz, at::timestamp AS local, at::date AS day,
               at::timestamp::time AS time,
               s::word AS "s""\", s::char(3) AS c, md5(s)::uuid AS u, ARRAY[s] AS list,
               to_jsonb(s) AS j, convert_to(s, 'UTF8') AS raw
        FROM (VALUES (1, 'NaN', '0044-03-15 12:00:00.25 BC', '\N'), (2, '-Infinity', NULL, ''),
                     (3, '-1.50e-20', '1880-01-01', E'a\\\tb'), (4, '1e30', '12024-07-01', NULL),
                     (5, '0', '2024-07-01 01:02:03.000004',
                      (SELECT string_agg(chr(n), '') FROM generate_series(1, 300) n)),
                     (NULL, NULL, NULL, NULL)) AS rows (n, x, at, s);
        INSERT INTO t (at, local, day) VALUES ('infinity', '-infinity', 'infinity')""")
    db.execute(f"SET TimeZone = '{zone}'")
    program.environment.update(PGTZ=zone, PGDATESTYLE=style)
    assert program.succeeds("export", "t", "--format=jsonl").stdout == "".join(
        line + "\n" for line, in db.rows("SELECT to_json(t)::text FROM t"))


@pytest.mark.parametrize("format_", ["csv", "jsonl", pytest.param("arrow", marks=needs_arrow)])
def test_following_gives_the_rows_and_then_the_changes(db, program, tmp_path, format_):
    db.execute("CREATE TABLE t AS SELECT 'first' AS w; CREATE LIVE VIEW v AS TABLE t")
    output = tmp_path / "changes"
    output.touch()
    process = program.start("export", "v", "--follow", "--format", format_, "--output", output)
    for word in ["first", "second", "third"]:
        db.execute("UPDATE t SET w = %s", [word])
        program.wait_until(lambda: word.encode() in output.read_bytes(), word)
    process.terminate()
    assert process.wait(60) == 0

    if format_ == "arrow":
        rows = read_arrow(output)["rows"]
    elif format_ == "csv":
        header, *rows = csv.reader(io.StringIO(output.read_text()))
        assert header == ["_cursor", "_diff", "w"]
    else:
        rows = [json.loads(line).values() for line in output.read_text().splitlines()]
    folded = Counter()
    for _, diff, word in rows:
        folded[word] += int(diff)
    assert len(rows) == 5 and folded == {"first": 0, "second": 0, "third": 1}
