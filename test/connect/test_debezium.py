"""Events in the forms that Debezium's PostgreSQL connector sends."""

import base64
import json

import pytest

from connect import avro_messages
from connect.avro_messages import record
from connect.parquet import duckdb, needs_parquet

U = "__debezium_unavailable_value"
ENVELOPE = "--envelope=debezium"
DECIMAL = {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal",
           "parameters": {"scale": "2"}}
MICROS = {"type": "int64", "name": "io.debezium.time.MicroTimestamp"}
JSON = {"type": "string", "name": "io.debezium.data.Json"}


def in_base64(content):
    return base64.b64encode(content).decode()


def event(op, after=None, before=None, lsn=0):
    return {"before": before, "after": after, "source": {"lsn": lsn}, "op": op}


def with_schema(payload, **types):
    fields = [{"field": name, **type_} for name, type_ in types.items()]
    if "op" in payload:
        fields = [{"field": image, "type": "struct", "fields": fields}
                  for image in ["before", "after"]]
    return {"schema": {"type": "struct", "fields": fields}, "payload": payload}


@pytest.fixture
def source(tmp_path):
    """Adds the records to a file, and returns the command that loads it."""
    def arguments(records, *options):
        with open(tmp_path / "events.jsonl", "a") as file:
            file.writelines(json.dumps(it) + "\n" for it in records)
        return ["source", "file", file.name, "--into", "t", *options]

    return arguments


@pytest.mark.parametrize("is_flat", [False, True])
def test_a_value_that_an_update_left_alone_stays(db, program, source, is_flat):
    forms = [  # the column's type, its value, and the placeholder
        ("text NOT NULL", "long", U), ("jsonb", '{"a": 1}', U), ("text[]", "{a,b}", [U]),
        ("int[]", "{1}", list(U.encode())), ("float8[]", "{1.5}", [float(n) for n in U.encode()]),
        ("timestamp[]", "{2024-02-01}", list(U.encode())),
        ("numeric[]", "{1.5}", [{"scale": 0, "value": in_base64(bytes([n]))} for n in U.encode()]),
        ("uuid[]", "{}", ["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]),
        ("hstore", "a=>b", {U: U}), ("hstore", "a=>b", json.dumps({U: U})),
        ("bytea", "x", in_base64(U.encode())), ("bytea", "x", U.encode().hex()),
        ("bytea[]", "{x}", [in_base64(U.encode())])]
    db.execute(f"""
        CREATE EXTENSION hstore;
        CREATE TABLE t (id int PRIMARY KEY, n int[],
                        {", ".join(f"c{i} {form[0]}" for i, form in enumerate(forms))})""")
    db.execute(f"INSERT INTO t VALUES (1, NULL{', %s' * len(forms)})", [form[1] for form in forms])
    alike = [n + 1 for n in U.encode()]
    db.execute("CREATE TABLE expected AS TABLE t")
    db.execute("UPDATE expected SET n = %s", [alike])
    row = {"id": 1, "n": alike, **{f"c{i}": form[2] for i, form in enumerate(forms)}}
    program.succeeds(*(source([row], "--upsert") if is_flat
                       else source([event("u", row)], ENVELOPE)))
    assert db.multiset("TABLE t") == db.multiset("TABLE expected")


@pytest.mark.parametrize("document", [[], ["--document=doc"]])
@pytest.mark.parametrize("is_stored", [False, True])
def test_a_row_takes_its_values_to_its_new_key(db, program, source, document, is_stored):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, body text, doc jsonb)")
    options = [ENVELOPE, "--dead-letter=dead", *document]
    first = source([event("c", {"id": n, "body": f"of {n}"}) for n in (1, 3, 5, 7)], *options)
    if is_stored:
        program.succeeds(*first)
    key_change = [event("d", before={"id": 1, "body": None}, lsn=1),
                  event("c", {"id": 2, "body": U}, lsn=1)]
    program.succeeds(*source([
        *key_change, *key_change,  # Debezium repeats events after a restart.
        event("u", {"id": 4, "body": U}, before={"id": 3}, lsn=2),
        event("u", {"id": 4, "body": U}, lsn=3),
        # The other halves of these changes are in other partitions.
        event("d", before={"id": 5}, lsn=4), event("c", {"id": 6, "body": U}, lsn=5),
        event("d", before={"id": 7}, lsn=6), event("u", {"id": 7, "body": U}, lsn=7)], *options))
    rows = [{"id": 2, "body": "of 1"}, {"id": 4, "body": "of 3"}]
    assert db.rows("TABLE t ORDER BY id") == [
        (*row.values(), row if document else None) for row in rows]
    assert db.rows("SELECT position, error ~ 'REPLICA IDENTITY' FROM dead ORDER BY 1") == [
        (12, True), (14, True)]


def test_a_change_of_key_may_span_a_commit_and_a_tombstone(db, program, kafka):
    kafka.create_topic("in")
    db.execute("CREATE TABLE t (id int PRIMARY KEY, body text NOT NULL)")
    program.start("source", "kafka", "in", "--brokers", kafka.brokers, "--into", "t", ENVELOPE)
    for count, (key, value) in enumerate([
            (1, event("c", {"id": 1, "body": "long"})), (1, event("d", before={"id": 1}, lsn=1)),
            (1, None), (2, event("c", {"id": 2, "body": U}, lsn=1))], 1):
        kafka.produce("in", value and json.dumps(value).encode(), b'{"id": %d}' % key)
        program.wait_until(lambda: program.rows_loaded() == count, "the event")
    assert db.rows("TABLE t") == [(2, "long")]


def test_a_document_keeps_what_has_no_column(db, program, source):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, doc jsonb)")
    program.succeeds(*source([
        event("c", {"id": 1, "title": "a", "body": "long", "dropped": 1}),
        event("u", {"id": 1, "title": "b", "body": U}),
        event("u", {"id": 1, "title": U, "body": U}),
        event("u", {"id": "x", "body": U})], ENVELOPE, "--document=doc", "--dead-letter=dead"))
    assert db.rows("TABLE t") == [(1, {"id": 1, "title": "b", "body": "long"})]
    assert db.rows("SELECT position FROM dead") == [(4,)]


def test_flattened_rows(db, program, source):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, doc jsonb, docs jsonb[], day date)")
    program.succeeds(*source([
        with_schema({"id": 1, "doc": '{"a":1}', "docs": ['"s"', "[1]", None]},
                    id={"type": "int32"}, doc=JSON, docs={"type": "array", "items": JSON}),
        {"id": 2, "__deleted": "false"}, {"id": 2, "__deleted": "true"}], "--upsert"))
    assert "--envelope=flattened" in program.fails(*source(
        [{"id": 3, "doc": "[]", "day": 19754}], "--upsert", "--epoch=us"))
    program.succeeds(*source([], "--envelope=flattened"))
    assert db.multiset("TABLE t") == db.multiset("""VALUES
        (1, '{"a": 1}'::jsonb, ARRAY['"s"', '[1]', NULL]::jsonb[], NULL),
        (3, '[]', NULL, date '2024-02-01')""")


@pytest.mark.parametrize("format_", ["csv", pytest.param("parquet", marks=needs_parquet)])
def test_flattened_rows_in_other_formats(db, program, tmp_path, format_):
    path = tmp_path / "rows.csv"
    path.write_text(f"id,__deleted,n,body\n1,false,1,long\n2,false,1,x\n1,false,2,{U}\n2,true,,\n")
    if format_ == "parquet":
        path = tmp_path / "rows.parquet"
        duckdb(f"COPY (FROM read_csv('{tmp_path}/rows.csv', all_varchar = true)) TO '{path}'")
    program.succeeds("source", "file", path, "--into", "t", "--envelope=flattened", "--key=id")
    assert db.rows("TABLE t") == [("1", "2", "long")]


def test_decimals_that_are_strings(db, program, source):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, n numeric)")
    numbers = ["NEGATIVE_INFINITY", "1E+3", "POSITIVE_INFINITY", "NAN"]
    program.succeeds(*source([event("c", {"id": i, "n": n}) for i, n in enumerate(numbers)],
                             ENVELOPE))
    assert db.value("SELECT array_agg(n ORDER BY id)::text FROM t") == (
        "{-Infinity,1000,Infinity,NaN}")


def test_avro_has_json_and_decimals_of_any_scale(db, program, kafka, registry):
    kafka.create_topic("in")
    decimal = {**record("VariableScaleDecimal", scale="int", value="bytes"),
               "namespace": "io.debezium.data"}
    encode = avro_messages.writer(registry, "in-value", record(
        "Value", id="int", doc=["null", {"type": "string", "connect.name": JSON["name"]}],
        price=["null", decimal]))
    price = {"scale": 2, "value": (12345).to_bytes(2, "big")}
    for doc in ['{"a":1}', U]:
        kafka.produce("in", encode({"id": 1, "doc": doc, "price": price}))
    kafka.flush()
    program.succeeds("source", "kafka", "in", "--brokers", kafka.brokers, "--into", "t", "--once",
                     "--registry", registry.url, "--key=id")
    assert db.rows("SELECT doc -> 'a', price::text, pg_typeof(price)::text FROM t") == [
        (1, "123.45", "numeric")]


@pytest.mark.parametrize("options", [
    [ENVELOPE], [ENVELOPE, "--epoch=us"], [ENVELOPE, "--epoch=ms"], ["--upsert", "--epoch=us"]])
def test_the_unit_of_a_time_follows_its_column(db, program, source, options):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, a timestamp(3), b timestamp(6), c timestamp)")
    rows = [{"id": 1, "a": 1706745600000, "b": 1706745600000000},
            {"id": 2, "c": 1706745600000000 if "--epoch=ms" in options else 1706745600000},
            {"id": 3, "b": 1706745600000 if "--epoch=us" not in options else "never"}]
    if "--epoch=ms" in options:
        del rows[2]  # which that option vouches for
    program.succeeds(*source([event("c", row) if ENVELOPE in options else row for row in rows],
                             *options, "--dead-letter=dead"))
    assert db.rows("SELECT id, a::text, b::text FROM t") == [(1, *["2024-02-01 00:00:00"] * 2)]
    assert db.value("SELECT count(*) FROM dead") == len(rows) - 1


def test_bytes_with_two_readings_need_an_option(db, program, source):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, raw bytea)")
    arguments = source([event("c", {"id": 1, "raw": "deadbeef"})], ENVELOPE)
    assert "--binary" in program.fails(*arguments)
    for encoding, content in [("hex", "deadbeef"), ("base64", "75e69d6de79f")]:
        program.succeeds(*arguments, "--binary", encoding, "--name", encoding)
        assert db.value("SELECT raw FROM t").hex() == content


def test_infinities_decimals_arrays_and_hstore(db, program, source):
    db.execute("""CREATE EXTENSION hstore;
                  CREATE TABLE t (id int PRIMARY KEY, at timestamp(6), day date, n numeric,
                                  prices numeric[], times timestamp[], tags hstore)""")
    types = {"id": {"type": "int32"}, "at": MICROS,
             "day": {"type": "int32", "name": "io.debezium.time.Date"},
             "prices": {"type": "array", "items": DECIMAL},
             "times": {"type": "array", "items": MICROS}}
    latest = {"at": 9223372036825200000, "day": -2147472692}
    program.succeeds(*source([
        with_schema(event("c", {"id": 1, **latest, "prices": ["MDk=", None], "times": [1500000]}),
                    **types),
        with_schema(event("c", {"id": 2, "at": -9223372036832400000, "day": -2147472691}), **types),
        event("c", {"id": 3, **latest, "n": {"scale": 2, "value": "MDk="},
                    "tags": json.dumps({"a": "b", 'q"\\': None})}),
        event("c", {"id": 4, "tags": "a=>"}), event("c", {"id": 5, "tags": "{broken}"}),
    ], ENVELOPE, "--dead-letter=dead", "--epoch=ms"))
    assert db.multiset("TABLE t") == db.multiset(r"""VALUES
        (1, 'infinity', 'infinity', NULL, '{123.45,NULL}', '{"1970-01-01 00:00:01.5"}', NULL),
        (2, '-infinity', '-infinity', NULL, NULL, NULL, NULL),
        (3, 'infinity', 'infinity', 123.45, NULL, NULL, hstore(ARRAY['a', 'b', 'q"\', NULL]))""")
    assert db.rows("SELECT position FROM dead ORDER BY 1") == [(4,), (5,)]
