"""Writers, readers, a subscriber and random DDL run together while processes are killed.

The last fifth of the run has no kills and no DDL, since either would hide a leak.
"""

import argparse
import contextlib
import os
import random
import signal
import time
from collections import Counter

import psycopg

from harness.database import temporary_database
from harness.server import TEST_SETTINGS, private_memory, temporary_server, wait_until
from load import Writers

ACCOUNTS = 500
TOTAL = 2 * ACCOUNTS * 1000
PARTITIONS = 300
MEGABYTE = 1 << 20

TABLES = f"""
CREATE TABLE checking (id int PRIMARY KEY, branch int, balance bigint, spare int);
CREATE TABLE savings (id int PRIMARY KEY, balance bigint);
CREATE TABLE entries (kind int, account int, amount numeric, memo text) PARTITION BY LIST (kind);
CREATE TABLE small_entries PARTITION OF entries FOR VALUES IN (0);
CREATE TABLE large_entries PARTITION OF entries FOR VALUES IN (1);
CREATE TABLE archive PARTITION OF entries FOR VALUES IN (2);
CREATE INDEX ON entries (account);
CREATE TABLE loans AS SELECT id, 0 AS amount FROM generate_series(1, {ACCOUNTS}) AS id;
INSERT INTO checking SELECT id, id % 7, 1000 FROM generate_series(1, {ACCOUNTS}) AS id;
INSERT INTO savings SELECT id, 1000 FROM generate_series(1, {ACCOUNTS}) AS id;
INSERT INTO entries SELECT id % 3, id, id, 'first' FROM generate_series(1, {ACCOUNTS}) AS id;
CREATE TABLE notes (id int PRIMARY KEY, words int);
CREATE TABLE meters (id int PRIMARY KEY, reading int) PARTITION BY HASH (id);
DO $$ BEGIN FOR part IN 0..{PARTITIONS - 1} LOOP EXECUTE format(
  'CREATE TABLE meters_%s PARTITION OF meters FOR VALUES WITH (MODULUS {PARTITIONS}, REMAINDER %s)',
  part, part); END LOOP; END $$;
INSERT INTO notes SELECT id, 0 FROM generate_series(1, {ACCOUNTS}) AS id;
INSERT INTO meters SELECT id, 0 FROM generate_series(1, {4 * PARTITIONS}) AS id;
CREATE FUNCTION savers() RETURNS bigint STABLE SECURITY DEFINER LANGUAGE sql AS
  'SELECT count(*) FROM public.savings WHERE balance > 1000';
"""

VIEWS = {
    "wealth": "SELECT id, c.balance + s.balance AS total FROM checking c JOIN savings s USING (id)",
    "branches": "SELECT branch, sum(balance), min(balance), count(*) FROM checking GROUP BY 1",
    "richest": "SELECT id, total FROM wealth ORDER BY total DESC, id LIMIT 10",
    "activity": """SELECT branch, kind, sum(amount), count(DISTINCT memo) FROM checking
                   LEFT JOIN entries ON account = id GROUP BY 1, 2""",
    "ranks": "SELECT id, rank() OVER (PARTITION BY branch ORDER BY balance) FROM checking",
    "recomputed": "SELECT savers()",
    "balance": "SELECT sum(amount) FROM loans",
    "wordiness": "SELECT id % 9, sum(words) FROM notes GROUP BY 1",
    "usage": "SELECT id % 9, sum(reading) FROM meters GROUP BY 1",
}

# These two share no table, and so have different workers.
ACROSS_WORKERS = "SELECT (SELECT sum(sum) FROM branches) - (TABLE balance)"

# Each inner list runs in order, and may be cut short by a kill at any point.
DDL = [
    ["VACUUM"], ["ANALYZE"], ["VACUUM FULL checking"], ["VACUUM FULL wealth"],
    ["CLUSTER savings USING savings_pkey"], ["REINDEX TABLE checking"], ["TRUNCATE large_entries"],
    ["ALTER TABLE savings ADD IF NOT EXISTS extra int DEFAULT 1", "ALTER TABLE savings DROP extra"],
    ["ALTER TABLE checking ALTER spare TYPE bigint", "ALTER TABLE checking ALTER spare TYPE int"],
    ["CREATE INDEX IF NOT EXISTS wealth_id ON wealth (id)"], ["DROP INDEX IF EXISTS wealth_id"],
    ["REFRESH LIVE VIEW wealth"], ["REFRESH LIVE VIEW branches"],
    [f"CREATE OR REPLACE LIVE VIEW wealth AS {VIEWS['wealth']}"],
    ["CREATE LIVE VIEW IF NOT EXISTS passing AS SELECT max(amount) FROM entries"],
    ["DROP LIVE VIEW IF EXISTS passing"], ["VACUUM FULL loans"],
    [f"CREATE LIVE VIEW IF NOT EXISTS uniting AS {ACROSS_WORKERS}", "DROP LIVE VIEW uniting"],
    ["""ALTER TABLE entries DETACH PARTITION archive; UPDATE archive SET amount = amount + 1;
        ALTER TABLE entries ATTACH PARTITION archive FOR VALUES IN (2)"""],
]

VICTIMS = [(f"live_views {kind}", number) for kind in ("launcher", "capture", "dataflow")
           for number in (signal.SIGKILL, signal.SIGTERM)] + [("server", signal.SIGKILL)]


def paced(act, seconds):
    def act_and_rest(session, rng):
        act(session, rng)
        time.sleep(rng.uniform(0, 2 * seconds))
    return act_and_rest


def write(session, rng):
    amount = rng.randint(-50, 50)
    source, target = rng.randint(1, ACCOUNTS), rng.randint(1, ACCOUNTS)
    session.execute(f"""
        BEGIN; UPDATE checking SET balance = balance - {amount} WHERE id = {source};
        DELETE FROM entries WHERE account = {source};
        INSERT INTO entries VALUES ({int(abs(amount) > 25)}, {source}, {amount}, 'to {target}');
        SAVEPOINT s; DELETE FROM checking WHERE id = {source}; ROLLBACK TO s""")
    ending = "ROLLBACK" if rng.random() < 0.05 else "COMMIT"
    session.execute(f"""
        UPDATE loans SET amount = amount - {amount} WHERE id = {source};
        UPDATE savings SET balance = balance + {amount} WHERE id = {target}; {ending}""")


def write_for_long(session, rng):
    """Outlasts kills if it is prepared, and so is there before the next workers."""
    for name, in session.rows("SELECT gid FROM pg_prepared_xacts"):
        session.execute(f"{rng.choice(['COMMIT', 'ROLLBACK'])} PREPARED '{name}'")
    session.execute("BEGIN")
    for _ in range(3):
        session.execute(f"""DO $$ BEGIN FOR i IN 1..{ACCOUNTS} LOOP BEGIN
                              UPDATE notes SET words = words + 1 WHERE id = i;
                              PERFORM 1 / (i % {rng.randint(2, 9)});
                            EXCEPTION WHEN division_by_zero THEN END; END LOOP; END $$""")
        time.sleep(rng.uniform(0, 4))
    session.execute(rng.choice(["COMMIT", "ROLLBACK", "PREPARE TRANSACTION 'long'"]))


def use_temporary_tables(session, _rng):
    for _ in range(10):
        session.execute("CREATE TEMPORARY TABLE scratch ON COMMIT DROP AS SELECT 1")


def write_all_partitions(session, rng):
    session.execute(f"UPDATE meters SET reading = reading + 1 WHERE id % 4 = {rng.randrange(4)}")


def read(session, rng):
    view, query = rng.choice(list(VIEWS.items()))
    isolation = rng.choice(["READ COMMITTED", "READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"])
    session.execute(f"BEGIN ISOLATION LEVEL {isolation}")
    if isolation != "READ COMMITTED":  # A table that is rewritten after a snapshot looks empty.
        session.execute("LOCK checking, entries, loans, savings IN ACCESS SHARE MODE")
    difference = session.rows(
        f"(TABLE {view} EXCEPT ALL ({query})) UNION ALL (({query}) EXCEPT ALL TABLE {view})")
    total = session.value(ACROSS_WORKERS)
    session.execute("COMMIT")
    assert difference == [], f"{view} under {isolation}: {difference[:5]}"
    assert total == TOTAL // 2, f"views at different states under {isolation}"


def verify(session, rng):
    view = rng.choice(list(VIEWS))
    difference = session.rows("SELECT * FROM live_views.verify(%s::regclass)", [view])
    assert difference == [], f"the stored rows of {view}: {difference[:5]}"


def change_schema(session, rng):
    for statement in rng.choice(DDL):
        session.execute(statement)


class Subscriber:
    """Keeps a copy of `wealth`, in which a lost or repeated change would unbalance the books."""

    def __init__(self):
        self.copy = Counter()
        self.changes = 0
        self._cursor = None

    def __call__(self, session, _):
        batch = session.rows("SELECT * FROM live_views.subscribe('wealth', %s, '200ms')",
                             [self._cursor])
        for self._cursor, diff, data in batch:
            if diff != 0:
                self.copy[f"({data['id']},{data['total']})"] += diff
                self.changes += 1
        assert set(self.copy.values()) <= {0, 1}, "a change was lost or repeated"
        self.copy = +self.copy
        total = sum(int(row.strip(")").partition(",")[2]) for row in self.copy)
        assert (len(self.copy), total) == (ACCOUNTS, TOTAL), "the copy is no committed state"


def kill(db, rng):
    """Returns whether the chosen victim was running."""
    victim, number = rng.choice(VICTIMS)
    if victim == "server":
        db.server.kill()
        db.server.start()
    else:
        pids = db.rows("SELECT pid FROM pg_stat_activity WHERE backend_type = %s"
                       " AND coalesce(datname, %s) = %s", [victim, db.name, db.name])
        restarts = db.server.log.text().count("reinitializing")
        try:
            os.kill(rng.choice(pids)[0], number)
        except (IndexError, ProcessLookupError):
            return False
        if number == signal.SIGKILL:
            wait_until(lambda: db.server.log.text().count("reinitializing") > restarts, "a restart")
    with contextlib.suppress(psycopg.OperationalError):
        db.reconnect()
    return True


def check_log(db):
    db.server.log.expect("terminated by signal 9")
    db.server.log.check()


def measure(db):
    wal, views = db.rows("""
        SELECT (SELECT max(pg_current_wal_lsn() - restart_lsn) FROM pg_replication_slots),
               (SELECT sum(pg_total_relation_size(view)) FROM live_views.status)""")[0]
    workers = db.rows("SELECT pid FROM pg_stat_activity WHERE backend_type LIKE 'live_views%'")
    memory = sum(private_memory(pid) for pid, in workers)
    disk = sum(file.stat().st_size for folder in ("pg_replslot", "pg_logical", "base/pgsql_tmp")
               for file in (db.server.data / folder).rglob("*") if file.is_file())
    return {"workers' memory": memory, "WAL held": int(wal), "size of the views": int(views),
            "files of decoding": disk}


class LockWatcher:
    """A worker locks all partitions and their indexes only to analyze or plan their view."""

    def __init__(self):
        self.samples = []

    def __call__(self, session, _):
        self.samples += [count for count, in session.rows("""
            SELECT count(*) FROM pg_stat_activity JOIN pg_locks USING (pid)
            WHERE backend_type = 'live_views dataflow' GROUP BY pid""")]

    def assert_few(self):
        usual = sorted(self.samples)[len(self.samples) // 2]
        print(f"a busy worker's locks: {usual} at the median, and {max(self.samples)} at most")
        assert usual < 40 and max(self.samples) < 2 * PARTITIONS + 40


def assert_few_xids(db):
    """With nothing else running, a change to every view takes a few xids in each worker."""
    next_xid = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint"
    used = []
    for _ in range(21):
        before = db.value(next_xid)
        db.execute("""UPDATE checking SET spare = 0, branch = (branch + 1) % 7 WHERE id = 1;
                      UPDATE loans SET amount = amount + 1 - 2 * (id - 1) WHERE id < 3;
                      UPDATE meters SET reading = reading + 1 WHERE id = 1;
                      UPDATE notes SET words = words + 1 WHERE id = 1""")
        db.execute("SELECT live_views.wait(view) FROM live_views.status")
        used.append(db.value(next_xid) - before - 1)
    print(f"xids of the workers for a change: {sorted(used)[10]} at the median")
    assert sorted(used)[10] <= 2 * 2


def assert_flat(samples):
    half = len(samples) // 2
    for name, slack in [("workers' memory", 2), ("WAL held", 16), ("size of the views", 2),
                        ("files of decoding", 1)]:
        early, late = (max(sample[name] for sample in part) / MEGABYTE
                       for part in (samples[:half], samples[half:]))
        print(f"{name}: at most {early:.1f} MB, then {late:.1f} MB")
        assert late <= 1.1 * early + slack, f"{name} grows"


def soak(db, seconds, kills, rng):
    db.execute(TABLES)
    for view, query in VIEWS.items():
        db.execute(f"CREATE LIVE VIEW {view} AS {query}")
    subscriber, locks = Subscriber(), LockWatcher()
    subscriber(db, rng)
    with contextlib.ExitStack() as running:
        def start(count, act, pause):
            return running.enter_context(Writers(db, count, paced(act, pause), True))

        actors = {"writes": start(4, write, 0.04), "reads": start(2, read, 0.1),
                  "verifications": start(1, verify, 0.5), "polls": start(1, subscriber, 0.1),
                  "long writes": start(1, write_for_long, 2),
                  "temporary tables": start(1, use_temporary_tables, 0.3),
                  "writes to all partitions": start(1, write_all_partitions, 0.5)}
        start(1, locks, 0.02)
        with Writers(db, 1, paced(change_schema, 1), survive_crashes=True) as schema:
            for _ in range(kills):
                time.sleep(rng.uniform(0, 2 * 0.8 * seconds / kills))
                wait_until(lambda: kill(db, rng), "a process to kill")
                counts = {name: actor.commits for name, actor in {**actors, "DDL": schema}.items()}
                check_log(db)
        print(f"{kills} kills, and until then: {counts}", flush=True)

        db.wait("wealth")
        samples = []
        for _ in range(40):
            time.sleep(0.2 * seconds / 40)
            samples.append(measure(db))
        print("in all:", {name: actor.commits for name, actor in actors.items()})
    for name, in db.rows("SELECT gid FROM pg_prepared_xacts"):
        db.execute(f"COMMIT PREPARED '{name}'")
    assert_few_xids(db)
    for view in VIEWS:
        db.assert_stored_equals_query(view)
    subscriber(db, rng)
    assert subscriber.copy == db.stored("wealth")
    print(f"the subscriber's copy is right after {subscriber.changes} changes")
    check_log(db)
    assert_flat(samples)
    locks.assert_few()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    settings = {**TEST_SETTINGS, "statement_timeout": "120s", "autovacuum_naptime": "5s",
                "live_views.max_workers": 2}
    with temporary_server(settings) as server, temporary_database(server) as db:
        try:
            soak(db, 60 * options.minutes, options.kills, random.Random(options.seed))
        except BaseException:
            print("The server's log ends:", *server.log.path.read_text().splitlines()[-40:],
                  sep="\n")
            raise


if __name__ == "__main__":
    main()
