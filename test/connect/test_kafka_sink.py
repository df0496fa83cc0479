import datetime
import json
import random
import subprocess
from decimal import Decimal

import pytest

from connect import avro_messages
from harness.installation import REPOSITORY


@pytest.fixture
def sink(db, kafka):
    kafka.create_topic("out", partitions=3)
    db.execute("""CREATE TABLE t (k int, n int);
                  CREATE LIVE VIEW v AS SELECT k, sum(n) FROM t GROUP BY k""")
    return ["sink", "kafka", "v", "--brokers", kafka.brokers, "--topic", "out"]


def compacted(kafka, topic):
    """The last value of each key, as a consumer would keep it."""
    last = {message.key: message.value for message in kafka.read(topic)}
    return sorted((json.loads(value) for value in last.values() if value), key=str)


def rows_of(db, view):
    return sorted((row for (row,) in db.rows(f"SELECT to_jsonb({view}) FROM {view}")), key=str)


def test_change_events_resume_from_the_subscription(db, program, kafka, sink):
    for change in ["INSERT INTO t VALUES (1, 1)", "INSERT INTO t VALUES (1, 2)", "DELETE FROM t"]:
        db.execute(change)
        program.succeeds(*sink, "--once", "--envelope=debezium")
    *messages, tombstone = kafka.read("out")
    assert [(event["op"], event["before"], event["after"])
            for event in (json.loads(message.value) for message in messages)] == [
        ("c", None, {"k": 1, "sum": 1}), ("u", {"k": 1, "sum": 1}, {"k": 1, "sum": 3}),
        ("d", {"k": 1, "sum": 3}, None)]
    assert (json.loads(tombstone.key), tombstone.value) == ({"k": 1}, None)


@pytest.mark.parametrize("envelope", [[], ["--envelope=debezium"]])
def test_avro_is_read_by_apache_and_by_the_source(db, program, kafka, registry, envelope):
    kafka.create_topic("out")
    db.execute(r"""
        CREATE TABLE t (id int8, ok bool, ratio float4, price numeric(25, 2), day date,
                        at timestamptz, local timestamp, raw bytea, note text, total numeric);
        INSERT INTO t VALUES (1, true, 0.5, -12345678901234567890123.45, '1969-07-20',
          '1969-07-20 20:17:40.000005Z', '0044-03-15 12:00 BC', '\x00ff', 'é"', 1.500);
        INSERT INTO t (id, ratio, price) VALUES (2, 'NaN', 0.01), (3, '-Infinity', 0);
        SET TimeZone = 'America/St_Johns';
        CREATE LIVE VIEW v AS TABLE t; CREATE UNIQUE INDEX ON v (id)""")
    program.environment["PGTZ"] = "America/St_Johns"
    common = ["--brokers", kafka.brokers, "--registry", registry.url, "--once", *envelope]
    for change in ["SELECT", "DELETE FROM t WHERE id = 3"]:
        db.execute(change)
        program.succeeds("sink", "kafka", "v", "--topic", "out", *common)

    [value] = [avro_messages.read(registry, message.value) for message in kafka.read("out")
               if avro_messages.read(registry, message.key) == {"id": 1}]
    row = value["after"] if envelope else value
    assert {**row, "local": None} == {
        "id": 1, "ok": True, "ratio": 0.5, "price": Decimal("-12345678901234567890123.45"),
        "day": datetime.date(1969, 7, 20), "raw": b"\0\xff", "note": 'é"', "total": "1.500",
        "at": datetime.datetime(1969, 7, 20, 20, 17, 40, 5, datetime.timezone.utc), "local": None}
    program.succeeds("source", "kafka", "out", "--into", "copy", "--key", "id", *common)
    assert db.multiset("TABLE copy") == db.multiset("TABLE t")


def test_a_new_subscription_deletes_old_keys_or_is_refused(db, program, kafka, sink):
    db.execute("INSERT INTO t VALUES (1, 1), (2, 2)")
    program.succeeds(*sink, "--once")
    db.execute("DELETE FROM t WHERE k = 2; SELECT live_views.drop_subscription('kafka:out')")
    assert "--old-keys=delete" in program.fails(*sink, "--once")
    program.succeeds(*sink, "--once", "--old-keys=keep", "--subscription=other")
    assert len(compacted(kafka, "out")) == 2
    for _ in range(2):
        program.succeeds(*sink, "--once", "--old-keys=delete")
    assert compacted(kafka, "out") == rows_of(db, "v") == [{"k": 1, "sum": 1}]
    assert [message.key for message in kafka.read("out") if not message.value] == [b'{"k": 2}']


def test_there_is_a_way_past_a_row_that_is_too_large(db, program, kafka):
    kafka.create_topic("out")
    db.execute("""CREATE TABLE t (k int, body text); INSERT INTO t VALUES (1, 'small');
                  CREATE LIVE VIEW v AS TABLE t; CREATE UNIQUE INDEX ON v (k)""")
    sink = ["sink", "kafka", "v", "--brokers", kafka.brokers, "--topic", "out", "--once"]
    kafka.fail_next_produce(10)  # MESSAGE_TOO_LARGE
    assert "max.message.bytes" in program.fails(*sink)
    program.succeeds(*sink)
    db.execute("UPDATE t SET body = repeat('x', 1100000); INSERT INTO t VALUES (2, 'later')")
    message = program.fails(*sink)
    assert "message.max.bytes" in message and "--skip-large-rows" in message
    assert '{"k": 1}' in program.succeeds(*sink, "--skip-large-rows").stderr
    assert compacted(kafka, "out") == [{"k": 2, "body": "later"}]


def test_avro_names_are_legal_and_distinct(db, program, kafka, registry):
    kafka.create_topic("out")
    db.execute("""CREATE TABLE t AS SELECT 1 AS 名前, 2 AS 住所, 3 AS größe, 4 AS "1 a";
                  CREATE LIVE VIEW v AS SELECT DISTINCT * FROM t;
                  CREATE LIVE VIEW alike AS SELECT DISTINCT 名前 AS "a b", 住所 AS a_b FROM t""")
    options = ["--brokers", kafka.brokers, "--registry", registry.url, "--once", "--topic", "out"]
    assert '"a b" and "a_b"' in program.fails("sink", "kafka", "alike", *options)
    program.succeeds("sink", "kafka", "v", *options)
    assert [avro_messages.read(registry, message.value) for message in kafka.read("out")] == [
        {"_u540d_u524d": 1, "_u4f4f_u6240": 2, "gr_u00f6_u00dfe": 3, "_1_a": 4}]


def test_a_view_without_a_key_is_refused(db, program, kafka, sink):
    db.execute("CREATE LIVE VIEW bag AS TABLE t")
    assert "key" in program.fails(*sink[:2], "bag", *sink[3:])
    assert db.rows("TABLE live_views.subscriptions") == []


def test_nothing_is_acknowledged_that_the_broker_lacks(db, program, kafka, sink):
    program.start(*sink, "-X", "message.timeout.ms=300")
    program.wait_until(lambda: db.rows("TABLE live_views.subscriptions"), "the subscription")
    kafka.set_up(False)
    db.execute("INSERT INTO t VALUES (1, 1)")
    program.wait_until(lambda: "could not deliver" in program.log(), "the failure")
    kafka.set_up(True)
    program.wait_until(lambda: compacted(kafka, "out") == [{"k": 1, "sum": 1}], "the row")


def test_kills_under_load(db, program, kafka, sink):
    rng = random.Random(3)

    def change():
        db.execute("""WITH gone AS (DELETE FROM t WHERE k %% 10 = %s)
                      INSERT INTO t SELECT %s + k, k FROM generate_series(1, 200) k""",
                   [rng.randrange(10), rng.randrange(2000)])
        db.wait("v")

    program.kill_repeatedly(
        sink, lambda: db.rows("SELECT cursor FROM live_views.subscriptions"), change)
    program.succeeds(*sink, "--once")
    assert compacted(kafka, "out") == rows_of(db, "v")


def test_the_example(db, program, kafka, mysql):
    for topic in ["visits", "views_by_minute"]:
        kafka.create_topic(topic)
    mysql.execute("CREATE TABLE accounts (id bigint PRIMARY KEY, plan varchar(20))",
                  "INSERT INTO accounts VALUES (10, 'free'), (20, 'paid')")
    db.execute("""CREATE TABLE users (id bigint PRIMARY KEY, name text, account_id bigint);
                  INSERT INTO users VALUES (1, 'a', 10), (2, 'b', 20)""")
    for user, times in [(1, [0, 59, 60]), (2, [30]), (3, [0])]:
        kafka.produce("visits", json.dumps({
            "user": {"id": user}, "views": [{"path": "/", "at": at} for at in times]}).encode())

    def wait_for_counts(*counts):
        program.wait_until(lambda: list(counts) == sorted(
            (row["minute"][11:16], row["plan"], row["views"], row["visitors"])
            for row in compacted(kafka, "views_by_minute")), f"the counts {counts}")

    program.path = REPOSITORY / "docs/examples/page_views/run"
    example = program.start(kafka.brokers, *mysql.source()[2:], stdout=subprocess.DEVNULL)
    try:
        wait_for_counts(("00:00", "free", 2, 1), ("00:00", "paid", 1, 1), ("00:01", "free", 1, 1))
        mysql.execute("UPDATE accounts SET plan = 'paid'")
        db.execute("INSERT INTO users VALUES (3, 'c', 20)")
        wait_for_counts(("00:00", "paid", 4, 3), ("00:01", "paid", 1, 1))
        db.assert_incremental("views_by_minute")
    finally:
        example.terminate()
        example.wait(60)


def test_two_sinks_cannot_share_a_subscription(db, program, sink):
    program.start(*sink)
    program.wait_until(lambda: db.rows("TABLE live_views.subscriptions"), "the subscription")
    assert "already running" in program.fails(*sink, "--once")
