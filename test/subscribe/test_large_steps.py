"""Differences of many rows stay within work_mem, and then go to a temporary file."""

import re
from collections import Counter

import pytest

from harness.server import SANITIZED, private_memory

from .follower import Follower, as_json, head, raises

BY_KEY = "live_views.subscribe_by_key('v', after => %(cursor)s)"
FIRST_READ = "live_views.subscribe('v', subscription => 's')"
CALLS = {"subscribe_by_key": f"SELECT count(*) FROM {BY_KEY}",
         "first read": f"SELECT count(*) FROM {FIRST_READ}",
         "verify": "SELECT count(*) FROM live_views.verify('v')",
         "refresh": "REFRESH LIVE VIEW v"}


def make_view(db, rows, width=0):
    """Returns the cursor at which the subscription starts."""
    db.execute(f"""CREATE TABLE t AS SELECT id, 0 AS n, repeat('x', {width}) AS filler
                                     FROM generate_series(1, {rows}) id;
                   CREATE LIVE VIEW v AS TABLE t; CREATE UNIQUE INDEX ON v (id)""")
    db.wait("v")
    db.execute("SELECT live_views.create_subscription('s', 'v')")
    return head(db, "v")


def shuffle(db):
    db.execute("""DELETE FROM t WHERE id % 5 = 0; UPDATE t SET n = 1 WHERE id % 5 > 1;
                  INSERT INTO t SELECT -id, 2, filler FROM t WHERE id % 5 = 1""")
    db.wait("v")


@pytest.mark.parametrize("work_mem", ["64kB", "64MB"])
def test_results_are_the_same_in_memory_and_on_disk(db, work_mem):
    cursor = make_view(db, 5000)
    before = as_json(db, "TABLE t")
    follower = Follower(db, "v").catch_up()
    shuffle(db)
    db.execute(f"SET work_mem = '{work_mem}'")

    changes = db.rows(f"SELECT op, key, before, after FROM {BY_KEY}", {"cursor": cursor})
    operations = [op for op, *_ in changes]
    assert operations[:1000] == ["delete"] * 1000
    assert Counter(operations[1000:]) == {"update": 3000, "insert": 1000}
    copy = {number: {"id": number, "n": 0, "filler": ""} for number in range(1, 5001)}
    for _, key, old, new in changes:
        assert copy.pop(key["id"], None) == old
        copy.update({key["id"]: new} if new else {})
    assert copy == dict(db.rows("SELECT id, to_jsonb(t) FROM t"))

    assert Counter(dict(db.rows(f"SELECT data::text, diff FROM {FIRST_READ}"))) == before
    assert db.rows("SELECT * FROM live_views.verify('v')") == []

    db.execute("""BEGIN; DROP INDEX v_id_idx; UPDATE t SET n = 3 WHERE id % 2 = 0;
                  INSERT INTO t SELECT 0, 0 FROM generate_series(1, 20000);
                  REFRESH LIVE VIEW v; COMMIT""")
    follower.assert_equals_view()


def test_verify_lists_more_differences_than_fit_in_memory(db):
    db.execute("""CREATE TABLE t AS SELECT n % 3000 AS n FROM generate_series(1, 6000) n;
                  CREATE FUNCTION shift() RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
                    RETURN 2000 * (current_setting('application_name') = 'other')::int; END $$;
                  CREATE LIVE VIEW v AS SELECT n + shift() FROM t""")
    db.wait("v")
    db.execute("SET work_mem = '64kB'; SET application_name = other")
    assert Counter(db.rows("SELECT * FROM live_views.verify('v')")) == Counter(
        [(2, f"({n})") for n in range(2000)] + [(-2, f"({n})") for n in range(3000, 5000)])


def test_the_file_is_in_a_temporary_tablespace_and_does_not_outlive_an_error(private_db):
    db = private_db({"allow_in_place_tablespaces": "on", "work_mem": "64kB"})
    db.execute("CREATE TABLESPACE scratch LOCATION ''")
    cursor = make_view(db, 5000)
    shuffle(db)
    db.execute("SET temp_tablespaces = scratch; SET log_temp_files = 0")
    for name, call in CALLS.items():
        db.server.log.check()
        db.execute(call, {"cursor": cursor})
        files = re.findall(r'temporary file: path "(\w+)/', db.server.log.text())
        assert set(files) == {"pg_tblspc"}, name
        with db.setting("temp_file_limit", 0), raises("53400"):
            db.execute(call, {"cursor": cursor})
        assert not list(db.server.data.glob("pg_tblspc/*/*/pgsql_tmp/*")), name


@pytest.mark.skipif(SANITIZED, reason="the sanitizer keeps freed memory")
def test_memory_does_not_grow_with_the_rows(private_db):
    db = private_db({"shared_buffers": "1MB", "wal_buffers": "64kB", "work_mem": "1MB"})
    cursor = make_view(db, 30_000, width=1000)
    shuffle(db)
    growth = {}
    for name, call in CALLS.items():
        with db.session() as session:
            pid = session.connection.info.backend_pid
            start = private_memory(pid, "VmHWM")
            session.execute(call, {"cursor": cursor})
            growth[name] = (private_memory(pid, "VmHWM") - start) >> 20
    assert max(growth.values()) < 20, growth
