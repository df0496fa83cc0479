import base64
import datetime
import json
import random
from decimal import Decimal

import pytest

from connect import avro_messages
from connect.avro_messages import record
from connect.kafka_cluster import Cluster
from connect.kafka_wire import DescribingBroker, produce_after_gap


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


@pytest.mark.parametrize("start, forgets_digest", [("earliest", False), ("latest", False),
                                                   ("earliest", True)])
def test_a_topic_that_was_created_again_stops_the_source(db, program, kafka, source, start,
                                                         forgets_digest):
    for n in range(3):
        kafka.produce("in", as_json({"old": n}))
    program.succeeds(*source("--once", "--start", start))
    if forgets_digest:  # as in a position of 0.1.0
        db.execute("UPDATE live_views.source_positions SET detail = detail - 'last' - 'digest'")
    assert " 0 rows" in program.succeeds(*source("--once")).stderr

    # The mock cannot delete a topic, so the position is given to another.
    for topic, partitions, cause in [("new", 3, "another message at offset 2"),
                                     ("few", 1, "has lost partitions")]:
        kafka.create_topic(topic, partitions)
        for n in range(5):
            kafka.produce(topic, as_json({"new": n}))
        db.execute("UPDATE live_views.source_positions SET stream = %s || right(stream, 2)",
                   [topic])
        message = program.fails("source", "kafka", topic, *source("--once", "--name=in")[3:])
        assert cause in message and "drop_source" in message
    assert db.rows("SELECT FROM t WHERE data ? 'new'") == []


def test_a_source_stops_where_tombstones_may_be_gone(db, program, kafka, source):
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")

    def pass_hours(hours):
        db.execute("""UPDATE live_views.source_positions SET detail = detail || jsonb_build_object(
                        'complete_at', (detail -> 'complete_at')::bigint - %s * 3600)""", [hours])

    upsert = ["--once", "--upsert"]
    for key in (b"1", b"2"):  # With no message missing, any time may pass.
        kafka.produce("in", b"{}", key)
        program.succeeds(*source(*upsert))
        pass_hours(100)
    program.succeeds(*source(*upsert))
    pass_hours(23)
    produce_after_gap(kafka, "in", b"3", b"{}")
    program.succeeds(*source(*upsert))

    pass_hours(25)
    produce_after_gap(kafka, "in", b"4", b"{}")
    message = program.fails(*source(*upsert))
    assert "in/0 may have lost deletions from offset 4" in message and "DescribeConfigs" in message
    settings = {"cleanup.policy": "compact,delete", "delete.retention.ms": "3600000"}
    with DescribingBroker(kafka, settings) as broker:
        arguments = source(*upsert, "--brokers", broker.brokers)
        assert "delete.retention.ms is 3600000" in program.fails(*arguments)
        settings["delete.retention.ms"] = str(26 * 3600000)
        program.succeeds(*arguments)
        pass_hours(100)
        produce_after_gap(kafka, "in", b"5", b"{}")
        settings["cleanup.policy"] = "delete"
        program.succeeds(*arguments)
    assert db.rows("TABLE t ORDER BY 1") == [(n,) for n in range(1, 6)]


def test_a_batch_that_fails_its_checksum_stops_the_source(db, program, kafka, source):
    produce_after_gap(kafka, "in", b"1", b"{}", is_damaged=True)
    kafka.produce("in", b"{}")
    assert "CRC" in program.fails(*source("--once"))
    assert db.rows("TABLE t") == []


def test_the_start_is_kept_before_avro_has_told_the_columns(db, program, kafka, registry, source):
    encode = avro_messages.writer(registry, "in-value", record("Row", v="int"))
    for v in range(3):
        kafka.produce("in", encode({"v": v}))
        program.succeeds(*source("--once", "--start=latest", "--registry", registry.url, "--key=v"))
    assert db.rows("TABLE t ORDER BY v") == [(1,), (2,)]


@pytest.mark.parametrize("is_avro", [False, True])
def test_keys_that_are_binary_integers(db, program, kafka, registry, source, is_avro):
    db.execute("""CREATE TABLE t (id bigint PRIMARY KEY);
                  INSERT INTO t VALUES (7), (-8), (9), (1234), (825373492), (1)""")
    options = ["--once", "--upsert", *(["--registry", registry.url] if is_avro else [])]
    for key in [(7).to_bytes(8, "big"), (-8).to_bytes(8, "big", signed=True),
                (9).to_bytes(4, "big"), b"1234"]:
        kafka.produce("in", None, key)
    program.succeeds(*source(*options))
    assert db.rows("TABLE t ORDER BY 1") == [(1,), (825373492,)]
    kafka.produce("in", None, b"1234")
    program.succeeds(*source(*options, "--key-format=integer"))
    assert db.rows("TABLE t") == [(1,)]


@pytest.mark.slow
def test_a_source_outlasts_a_broker_that_does_not_know_the_topic_yet(program, kafka, source):
    kafka.produce("in", b'{"n": 0}')
    program.start(*source("-X", "topic.metadata.refresh.interval.ms=100",
                          "-X", "topic.metadata.propagation.max.ms=0"))
    program.wait_until(program.rows_loaded, "the first row")
    kafka.set_topic_error("in", 3)  # UNKNOWN_TOPIC_OR_PARTITION
    program.wait_until(lambda: "could not find the topic" in program.log(), "the failure")
    kafka.set_topic_error("in", 0)
    kafka.produce("in", b'{"n": 1}')
    program.wait_for_rows("TABLE t", [({"n": 0},), ({"n": 1},)])


def test_settings_pass_through_and_secrets_stay_out_of_sight(program, source, tmp_path):
    assert "--kafka-config" in program.fails(*source("-X", "sasl.password=a"), status=2)
    assert "could be lost" in program.fails(*source("-X", "auto.offset.reset=latest"), status=2)
    settings = tmp_path / "kafka.properties"
    settings.write_text("\ufeff# comment\r\n\r\nsasl.password = s3cret\r\nsasl.username=me\r\n")
    program.succeeds(*source("--once", "--kafka-config", settings))
    settings.write_text("# comment\rsasl.password s3cret\r")
    message = program.fails(*source("--kafka-config", settings), status=2)
    assert "line 2" in message and "s3cret" not in message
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
