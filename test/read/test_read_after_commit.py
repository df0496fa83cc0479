"""A commit on one connection is seen by the next read on another."""

import pytest

READS = 10_000
QUERY = "SELECT total FROM tally"


@pytest.mark.parametrize("protocol", ["simple", "prepared"])
@pytest.mark.parametrize("isolation", ["read committed", "repeatable read", "serializable"])
def test_every_read_sees_the_last_commit(db, isolation, protocol):
    db.execute("CREATE TABLE counter (id int PRIMARY KEY, n int);"
               "INSERT INTO counter SELECT id, 0 FROM generate_series(0, 9) AS id")
    db.execute("CREATE LIVE VIEW tally AS SELECT sum(n) AS total FROM counter")
    db.assert_incremental("tally")

    session = db.session()
    session.execute(f"SET default_transaction_isolation = '{isolation}'")
    # Straight to libpq, so that the protocol is the one named.
    reader, writer = session.connection.pgconn, db.connection.pgconn
    reader.prepare(b"read", QUERY.encode())
    stale = []
    for expected in range(1, READS + 1):
        writer.exec_(f"UPDATE counter SET n = n + 1 WHERE id = {expected % 10}".encode())
        result = (reader.exec_(QUERY.encode()) if protocol == "simple"
                  else reader.exec_prepared(b"read", []))
        assert result.ntuples == 1, result.error_message
        if int(result.get_value(0, 0)) != expected:
            stale.append(expected)

    assert stale == []
    db.assert_stored_equals_query("tally")
    if isolation == "read committed":
        # Running the query instead would be fresh too. A busy machine may force a few such reads.
        assert db.status("tally")["fallback_reads"] < READS / 100


@pytest.mark.parametrize("isolation", ["read committed", "repeatable read", "serializable"])
def test_a_transaction_reads_its_own_writes(db, isolation):
    db.execute("CREATE TABLE counter (n int)")
    db.execute("CREATE LIVE VIEW tally AS SELECT count(*) AS total FROM counter")
    db.wait("tally")
    other = db.session()

    db.execute(f"BEGIN ISOLATION LEVEL {isolation}")
    assert db.value(QUERY) == 0
    db.execute("INSERT INTO counter VALUES (1); SAVEPOINT s; INSERT INTO counter VALUES (2)")
    assert (db.value(QUERY), other.value(QUERY)) == (2, 0)
    db.execute("ROLLBACK TO s")
    assert db.value(QUERY) == 1
    db.execute("COMMIT")
    assert (db.value(QUERY), other.value(QUERY)) == (1, 1)
