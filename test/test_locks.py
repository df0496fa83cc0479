"""Locks that the worker meets on its way cost a delay, and no rebuild."""

import time

import pytest


@pytest.mark.parametrize("lock", ["LOCK t", "REINDEX INDEX {toast_index}", "LOCK pg_attribute"])
def test_a_lock_keeps_the_operators(db, lock):
    db.execute("""
        CREATE TABLE t (a int, long text);
        ALTER TABLE t ALTER long SET STORAGE external;
        INSERT INTO t SELECT a, repeat('x', 9000) FROM generate_series(1, 5) a;
        CREATE LIVE VIEW v AS SELECT sum(length(long)) FROM t""")
    toast_index = db.value("SELECT indexrelid::regclass::text FROM pg_index, pg_class c"
                           " WHERE c.oid = 't'::regclass AND indrelid = reltoastrelid")
    db.wait("v")
    locker = db.session()
    with db.stopped_worker("dataflow"):
        db.execute("DELETE FROM t WHERE a = 1; ANALYZE t")
        locker.execute(f"BEGIN; {lock.format(toast_index=toast_index)}")
    time.sleep(0.2)
    locker.execute("ROLLBACK")
    db.assert_stored_equals_query("v")
    assert db.value("SELECT changes FROM live_views.explain('v') WHERE id = 1") == 6
