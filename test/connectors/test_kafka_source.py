import base64
import datetime
import json
import random
from decimal import Decimal

import pytest

from connectors import avro_messages
from connectors.avro_messages import record
from connectors.kafka_cluster import Cluster


def as_json(value):
    return json.dumps(value).encode()


@pytest.fixture
def source(kafka):
    kafka.create_topic("in", partitions=3)

    def arguments(*options):
        kafka.flush()
        return ["source", "kafka", "in", "--brokers", kafka.brokers, "--into", "t", *options]

    return arguments


@pytest.mark.parametrize("options, value, columns, row", [
    ([], b'{"a": [1]}', "data", ({"a": [1]},)),
    (["--format=csv", "--columns=a,b"], b'1,"x\ny"\n', "a, b", ("1", "x\ny")),
    (["--format=text"], "é\t".encode(), "line", ("é\t",)),
    (["--format=bytes"], b"\0\xff\n", "data", (b"\0\xff\n",))])
def test_each_format_creates_its_table(db, program, kafka, source, options, value, columns, row):
    kafka.produce("in", value)
    program.succeeds(*source("--once", *options))
    assert db.rows(f"SELECT {columns} FROM t") == [row]


def test_a_message_comes_with_its_place(db, program, kafka, source):
    db.execute("""CREATE TABLE t (n int, _topic text, _partition int, _offset bigint, _key text,
                                  _timestamp timestamptz)""")
    for value in [b'{"n": 1}', b'{"n": 2}', b"{", None]:
        kafka.produce("in", value, b"k", partition=2)
    assert "in/2, offset 2: invalid JSON" in program.fails(*source("--once"))
    program.succeeds(*source("--once", "--dead-letter=dead"))
    assert db.rows("""SELECT n, _topic, _partition, _offset, _key,
                             now() - _timestamp BETWEEN '0' AND '5 min' FROM t""") == [
        (1, "in", 2, 0, "k", True), (2, "in", 2, 1, "k", True)]
    assert db.rows("SELECT stream, position FROM dead") == [("in/2", 2), ("in/2", 3)]
    assert db.rows("SELECT position, behind FROM live_views.connectors") == [
        ({"in/0": 0, "in/1": 0, "in/2": 4}, 0)]


@pytest.mark.parametrize("start, numbers", [("latest", [3]), ("1", [1, 2, 3]),
                                            ("2999-01-01 00:00Z", [3])])
def test_the_start_applies_to_the_first_run(db, program, kafka, source, start, numbers):
    db.execute("CREATE TABLE t (n int)")
    for n in range(4):
        kafka.produce("in", as_json({"n": n}))
        if n >= 2:
            program.succeeds(*source("--once", "--start", start))
    assert db.rows("TABLE t") == [(n,) for n in numbers]


def test_keys_and_tombstones(db, program, kafka, source):
    db.execute("CREATE DOMAIN word AS text NOT NULL; CREATE TABLE t (id text PRIMARY KEY, v word)")
    for key, value in [(b"a", {"v": "1"}), (b'"b"', {"v": "2"}), (b'{"id": "c"}', {"v": "3"}),
                       (None, {"id": "d", "v": "4"}), (b"b", None), (b'{"id": "d"}', None),
                       (b"a", None), (b"a", {"v": "5"}), (b"never there", None)]:
        kafka.produce("in", value and as_json(value), key)
    program.succeeds(*source("--once", "--upsert"))
    assert db.rows("TABLE t ORDER BY 1") == [("a", "5"), ("c", "3")]


def test_debezium_events_in_json(db, program, kafka, source):
    db.execute("""CREATE TABLE t (id int PRIMARY KEY, day date, at timestamp, price numeric,
                                  raw bytea, doc jsonb)""")
    row_schema = [
        {"field": "id", "type": "int32"},
        {"field": "day", "type": "int32", "name": "io.debezium.time.Date"},
        {"field": "at", "type": "int64", "name": "io.debezium.time.MicroTimestamp"},
        {"field": "price", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal",
         "parameters": {"scale": "2"}},
        {"field": "raw", "type": "bytes"}]
    schema = {"type": "struct", "fields": [
        {"field": image, "type": "struct", "fields": row_schema} for image in ["before", "after"]]}
    price = base64.b64encode((-12345).to_bytes(2, "big", signed=True)).decode()
    row = {"id": 1, "day": -1, "at": 1500000, "price": price, "raw": "AP8=", "doc": '{"a": 1}'}
    plain = {"id": 2, "day": 19754, "price": "1.50", "raw": "AP8=", "doc": "[]"}
    for event in [
            {"schema": schema, "payload": {"op": "r", "before": None, "after": row}},
            {"schema": schema, "payload": {
                "op": "u", "after": {**row, "doc": "__debezium_unavailable_value"}}},
            {"op": "c", "after": plain}, {"op": "u", "before": plain, "after": {**plain, "id": 3}},
            {"op": "c", "after": {"id": 4}}, {"op": "d", "before": {"id": 4}, "after": None}]:
        kafka.produce("in", as_json(event))
    kafka.produce("in", None, b'{"schema": {"type": "struct"}, "payload": {"id": 4}}')
    program.succeeds(*source("--once", "--envelope=debezium"))
    assert db.multiset("TABLE t") == db.multiset(r"""VALUES
        (1, '1969-12-31', '1970-01-01 00:00:01.5', -123.45, '\x00ff', '{"a": 1}'),
        (3, '2024-02-01', NULL, 1.50, '\x00ff', '[]')""")


def test_avro_creates_a_table_of_its_types(db, program, kafka, registry, source):
    program.environment["LIVE_VIEWS_REGISTRY_CREDENTIALS"] = "me:s3cret"
    node = record("Node", label={"type": "enum", "name": "E", "symbols": ["A", "B"]},
                  next=["null", "Node"])
    schema = record(
        "Row", id="long", ok="boolean", ratio="float", note=["null", "string"], raw="bytes",
        price={"type": "bytes", "logicalType": "decimal", "precision": 25, "scale": 2},
        day={"type": "int", "logicalType": "date"},
        at={"type": "long", "logicalType": "timestamp-micros"},
        counts={"type": "map", "values": {"type": "array", "items": "double"}}, node=node)
    registry.add("node", {"schema": json.dumps(node)})
    encode = avro_messages.writer(registry, "in-value", schema, {
        "schema": json.dumps(schema).replace(json.dumps(node), '"Node"'),
        "references": [{"name": "Node", "subject": "node", "version": 1}]})
    row = {"id": -2**63, "ok": True, "ratio": 0.5, "note": 'é"\n', "raw": b"\0\xff",
           "price": Decimal("-12345678901234567890123.45"), "day": datetime.date(1969, 7, 20),
           "at": datetime.datetime(1969, 7, 20, 20, 17, 40, 5, datetime.timezone.utc),
           "counts": {"a": [1.5, -2], "b": []},
           "node": {"label": "B", "next": {"label": "A", "next": None}}}
    for value in [encode(row), encode(row)[:-1], encode(row) + b"\0", b"{}", b"\0\0\0\0\x63"]:
        kafka.produce("in", value)
    program.succeeds(*source("--once", "--registry", registry.url, "--dead-letter=dead"))
    assert db.rows("TABLE t") == [tuple(row.values())]
    assert db.rows("SELECT position FROM dead") == [(1,), (2,), (3,), (4,)]
    assert registry.authorizations == {"Basic " + base64.b64encode(b"me:s3cret").decode()}


def test_messages_that_are_gone_stop_the_source(db, program, kafka, source):
    kafka.produce("in", b"{}")
    program.succeeds(*source("--once"))
    for _ in range(14):
        kafka.produce("in", as_json({"filler": "x" * 500000}))
    assert "in/0 no longer has the next message" in program.fails(*source("--once"))

    other = Cluster()
    try:
        other.create_topic("in")
        assert "another cluster" in program.fails(*source("--once", "--brokers", other.brokers))
    finally:
        other.close()
    assert db.value("SELECT count(*) FROM t") == 1


def test_settings_pass_through_and_secrets_stay_out_of_sight(program, source, tmp_path):
    assert "--kafka-config" in program.fails(*source("-X", "sasl.password=a"), status=2)
    assert "could be lost" in program.fails(*source("-X", "auto.offset.reset=latest"), status=2)
    settings = tmp_path / "kafka.properties"
    settings.write_text("\ufeff# comment\r\n\r\nsasl.password = s3cret\r\nsasl.username=me\r\n")
    program.succeeds(*source("--once", "--kafka-config", settings))
    settings.write_text("sasl.password s3cret\n")
    message = program.fails(*source("--kafka-config", settings), status=2)
    assert "line 1" in message and "s3cret" not in message
    assert "no.such" in program.fails(*source("-X", "no.such=1"), status=2)


def test_a_source_outlasts_the_broker(db, program, kafka, source):
    kafka.produce("in", b'{"n": 0}')
    program.start(*source())
    program.wait_until(program.rows_loaded, "the first row")
    kafka.set_up(False)
    program.wait_until(lambda: program.log().count("Trying again") > 1, "a second attempt")
    program.wait_for_state("retrying")
    kafka.set_up(True)
    kafka.produce("in", b'{"n": 1}')
    program.wait_for_rows("TABLE t", [({"n": 0},), ({"n": 1},)])
    program.wait_for_state("running")


def test_kills_under_load(db, program, kafka, source):
    db.execute("CREATE TABLE t (n int, _partition int, _offset bigint)")
    rng, upstream, offsets = random.Random(2), [], [0, 0, 0]

    def produce():
        for _ in range(1000):
            partition = rng.randrange(3)
            kafka.produce("in", b'{"n": %d}' % len(upstream), partition=partition)
            upstream.append((len(upstream), partition, offsets[partition]))
            offsets[partition] += 1

    program.kill_repeatedly(source(), program.rows_loaded, produce)
    program.succeeds(*source("--once"))
    assert db.rows("TABLE t ORDER BY n") == upstream
