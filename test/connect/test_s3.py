import contextlib
import gzip
import itertools
import time

import pytest

from connect.buckets import CREDENTIALS, Seaweed, StandIn
from connect.parquet import duckdb, needs_parquet


@pytest.fixture(scope="module", params=["stand-in", pytest.param("real", marks=pytest.mark.slow)])
def bucket(request, tmp_path_factory):
    is_real = request.param == "real"
    service = Seaweed(tmp_path_factory.mktemp("seaweed")) if is_real else StandIn()
    with contextlib.closing(service):
        if is_real:
            service.wait_until_ready()
        yield service


@pytest.fixture
def source(db, program, bucket):
    db.execute("CREATE TABLE t (n int, _file text)")
    program.environment.update(CREDENTIALS)
    return lambda prefix: ["source", "s3", f"s3://logs/{prefix}", "--endpoint", bucket.url,
                           "--into", "t"]


def test_a_rerun_takes_only_the_new_objects(db, program, bucket, source):
    for key, content in [("a b/1 é&+%.csv", b"n\n1"),
                         ("a b/x/2.jsonl.gz", gzip.compress(b'{"n": 2}')),
                         ("a b/_temporary/3.csv", b"n\n3\n"), ("other/4.csv", b"n\n4\n")]:
        bucket.put(key, content)
    assert "2 rows" in program.succeeds(*source("a b/")).stderr
    bucket.put("a b/0.csv", b"n\n1")
    assert "1 row " in program.succeeds(*source("a b/")).stderr
    assert db.rows("TABLE t ORDER BY 2") == [
        (1, "s3://logs/a b/0.csv"), (1, "s3://logs/a b/1 é&+%.csv"),
        (2, "s3://logs/a b/x/2.jsonl.gz")]


def test_a_moved_object_is_loaded_once(db, program, bucket, source):
    bucket.put("move/in/a.csv", b"n\n1\n")
    program.succeeds(*source("move/"))
    bucket.copy("move/in/a.csv", "move/done/a.csv")
    bucket.delete("move/in/a.csv")
    assert "was moved" in program.succeeds(*source("move/")).stderr

    bucket.copy("move/done/a.csv", "move/old/a.csv")
    process = program.start(*source("move/"))
    program.wait_for_state("running")
    time.sleep(0.2)  # It has listed both.
    bucket.delete("move/done/a.csv")
    assert process.wait(60) == 0 and db.rows("SELECT n FROM t") == [(1,)]

    # The same content is news once its earlier object has gone without a trace.
    bucket.delete("move/old/a.csv")
    bucket.put("move/in/b.csv", b"n\n2\n")
    program.succeeds(*source("move/"))
    bucket.put("move/in/c.csv", b"n\n1\n")
    program.succeeds(*source("move/"))
    assert db.rows("SELECT n FROM t") == [(1,), (2,), (1,)]


@pytest.mark.parametrize("bucket", ["stand-in"], indirect=True)
def test_an_archived_object_or_a_busy_service_holds_up_nothing(db, program, bucket, source):
    bucket.put("cold/a-old.csv", b"n\n1\n")
    bucket.put("cold/new.csv", b"n\n2\n")
    bucket.archived.add("cold/a-old.csv")
    bucket.failures += [503, 500]
    assert "a-old.csv is archived" in program.succeeds(*source("cold/")).stderr
    assert db.rows("SELECT n, behind FROM t, live_views.connectors") == [(2, 4)]
    bucket.archived.clear()
    program.succeeds(*source("cold/"))
    assert db.rows("SELECT n FROM t") == [(2,), (1,)]


@pytest.mark.parametrize("bucket", ["stand-in"], indirect=True)
def test_a_listing_that_fails_after_its_status_is_tried_again(program, bucket, source):
    bucket.put("broken/a.csv", b"n\n1\n")
    program.start(*source("broken/"), "--follow", "--poll=1")
    program.wait_for_rows("SELECT n FROM t", [(1,)])
    bucket.failures.append(200)
    program.wait_until(lambda: "not a whole listing" in program.log(), "the failure")
    bucket.put("broken/b.csv", b"n\n2\n")
    program.wait_for_rows("SELECT n FROM t", [(1,), (2,)])


@pytest.mark.parametrize("bucket", ["stand-in"], indirect=True)
def test_a_key_may_have_what_xml_cannot(db, program, bucket, source):
    for n, key in enumerate(["odd/a\x01.csv", "odd/b.csv", "odd/c\x01.txt"]):
        bucket.put(key, b"n\n%d\n" % n)
    for _ in range(2):
        program.succeeds(*source("odd/"), "--pattern=*.csv")
    assert db.rows("TABLE t ORDER BY 1") == [(0, r"s3://logs/odd/a\u0001.csv"),
                                             (1, "s3://logs/odd/b.csv")]


@needs_parquet
def test_parquet(db, program, bucket, source, tmp_path):
    duckdb(f"COPY (SELECT 7 AS n) TO '{tmp_path}/a.parquet'")
    bucket.put("lake/a", (tmp_path / "a.parquet").read_bytes())
    for _ in range(2):
        program.succeeds(*source("lake/"))
    bucket.put("lake/b", (tmp_path / "a.parquet").read_bytes()[:-9])
    assert "s3://logs/lake/b: the file is cut short" in program.fails(*source("lake/"))
    assert db.rows("TABLE t") == [(7, "s3://logs/lake/a")]


def test_a_listing_of_several_pages(db, program, bucket, source):
    count = 1010 if isinstance(bucket, Seaweed) else 50
    for n in range(count):
        bucket.put(f"many/{n}.csv", b"n\n%d\n" % n)
    program.succeeds(*source("many/"))
    assert db.rows("SELECT n FROM t ORDER BY n") == [(n,) for n in range(count)]


@pytest.mark.slow
@pytest.mark.parametrize("bucket", ["real"], indirect=True)
def test_a_wrong_key_is_refused(program, bucket, source):
    program.environment["AWS_SECRET_ACCESS_KEY"] = "wrong"
    assert "SignatureDoesNotMatch" in program.fails(*source("a"))


def test_no_service_is_assumed(program):
    assert "--endpoint" in program.fails("source", "s3", "s3://logs/a", "--into", "t", status=2)


def test_kills_while_objects_arrive(db, program, bucket, source):
    numbers = itertools.count()

    def put():
        rows = [next(numbers) for _ in range(5000)]
        bucket.put(f"kills/{rows[0]}.csv", ("n\n" + "\n".join(map(str, rows))).encode())

    put()
    program.kill_repeatedly([*source("kills/"), "--follow", "--poll=1"], program.rows_loaded, put)
    program.succeeds(*source("kills/"))
    total = next(numbers)
    assert db.rows("SELECT count(*), count(DISTINCT n), max(n) + 1 FROM t") == [(total,) * 3]
