"""What live views cost the rest of the server when the work is as awkward as it gets."""

import argparse
import threading
import time
from collections.abc import Callable

from harness.database import Database, temporary_database
from harness.server import temporary_installation, temporary_server, wait_until
from measuring import (private_megabytes, processor_seconds, require_right_rows, seconds_of,
                       seconds_until_fresh, state_megabytes)

TABLE = "CREATE TABLE t (k int, v int)"
VIEW = "CREATE LIVE VIEW sums AS SELECT k, sum(v) FROM t GROUP BY k"
NEXT_XID = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint"


def start(db: Database, table: str = TABLE) -> None:
    db.execute(table)
    db.execute(VIEW)
    db.wait("sums")


def temporary_tables(db: Database) -> None:
    start(db)
    writer = db.session()
    writer.execute("BEGIN; INSERT INTO t VALUES (1, 1)")
    # Under one name, the server itself would slow down on the dead rows that the writer keeps.
    db.execute("""DO $$ BEGIN FOR i IN 1..40000 LOOP
                    EXECUTE format('CREATE TEMP TABLE scratch%s (n int) ON COMMIT DROP', i);
                    COMMIT; END LOOP; END $$""")
    db.wait("sums")
    size = sum(file.stat().st_size for file in (db.server.data / "pg_replslot").rglob("*")
               if file.is_file())
    writer.execute("COMMIT")
    print(f"40,000 temporary tables beside an open writer: {size} bytes in pg_replslot")


def subtransactions(db: Database) -> None:
    start(db)
    for rows in 600_000, 6_000_000:
        write = seconds_of(lambda: db.execute(f"""
            DO $$ BEGIN FOR i IN 1..{rows} LOOP BEGIN INSERT INTO t VALUES (i % 100, i);
                  EXCEPTION WHEN unique_violation THEN END; END LOOP; END $$"""))
        behind = seconds_of(lambda: db.wait("sums", "1h"))
        print(f"{rows:,} subtransactions: written in {write:.1f} s, and the view follows"
              f" {behind:.2f} s later: {behind / write:.2f}")


def open_writer(db: Database) -> None:
    db.execute(TABLE)
    db.execute("BEGIN; INSERT INTO t VALUES (1, 1); PREPARE TRANSACTION 'early'")
    seconds = seconds_until_fresh(db, lambda: db.execute(VIEW))
    db.execute("COMMIT PREPARED 'early'")
    print(f"the first view beside a prepared writer: live after {seconds:.2f} s")


def partitions(db: Database) -> None:
    start(db, f"{TABLE} PARTITION BY LIST (k)")
    db.execute("""DO $$ BEGIN FOR k IN 1..4500 LOOP
                    EXECUTE format('CREATE TABLE t%s PARTITION OF t FOR VALUES IN (%s)', k, k);
                    IF k % 500 = 0 THEN COMMIT; END IF; END LOOP; END $$""")
    db.wait("sums", "1h")
    worker, watcher, done, counts = db.worker("dataflow"), db.session(), threading.Event(), [0]

    def watch() -> None:
        while not done.is_set():
            counts.append(watcher.value("SELECT count(*) FROM pg_locks WHERE pid = %s", [worker]))

    thread = threading.Thread(target=watch)
    thread.start()
    seconds = seconds_until_fresh(db, lambda: db.execute(
        "INSERT INTO t SELECT k, 1 FROM generate_series(1, 4500) AS k"))
    done.set()
    thread.join()
    print(f"a row in each of 4,500 partitions: fresh after {seconds:.2f} s; the worker held at most"
          f" {max(counts)} locks in {len(counts)} samples")


def large_change(db: Database) -> None:
    db.execute("""CREATE TABLE one AS SELECT 1 AS id, 1 AS rate;
                  CREATE TABLE many AS SELECT id, 1 AS one, md5(id::text) AS note
                    FROM generate_series(1, 2000000) AS id; ANALYZE;
                  CREATE LIVE VIEW joined AS
                    SELECT many.id, note, rate FROM many JOIN one ON many.one = one.id""")
    db.wait("joined", "1h")
    update = "UPDATE one SET rate = rate + 1"
    alone = seconds_until_fresh(db, lambda: db.execute(update))
    time.sleep(4)
    print(f"a row that 2 million rows show: fresh after {alone:.1f} s; the worker then has"
          f" {private_megabytes(db.worker('dataflow')):.0f} MB for"
          f" {state_megabytes(db):.0f} MB of state")
    start(db)
    db.execute(update)
    time.sleep(0.2)
    alter = seconds_of(lambda: db.execute("ALTER TABLE one ADD spare int"))
    db.execute("INSERT INTO t VALUES (1, 1)")
    other = seconds_of(lambda: db.wait("sums"))
    rest = seconds_of(lambda: db.wait("joined", "1h"))
    print(f"the same with an ALTER, which waits {alter:.2f} s; another view waits {other:.1f} s,"
          f" and the large one {other + rest:.1f} s")


def many_views(db: Database) -> None:
    db.execute(TABLE)
    for number in range(200):
        db.execute(f"CREATE LIVE VIEW v{number} AS SELECT k, sum(v) + {number} FROM t GROUP BY k")
    seconds_until_fresh(db, lambda: None)
    before = db.value(NEXT_XID)
    for number in range(1000):
        db.execute(f"INSERT INTO t VALUES ({number % 10}, 1)")
        db.rows("TABLE v0")
    print(f"200 views, 1,000 writes and a read after each: {db.value(NEXT_XID) - before - 1000}"
          " xids for the worker")


def duplicate(db: Database) -> None:
    db.execute(f"{TABLE}; CREATE LIVE VIEW copy AS TABLE t; CREATE UNIQUE INDEX ON copy (k)")
    db.wait("copy")
    db.execute("INSERT INTO t SELECT k % 100000, k FROM generate_series(0, 100000) AS k")
    wait_until(lambda: db.status("copy")["state"] == "error", "the error")
    worker, position = db.worker("dataflow"), db.value("SELECT pg_current_wal_insert_lsn()")
    busy = processor_seconds(worker)
    for number in range(1, 1601):
        db.execute(f"INSERT INTO t VALUES (-{number}, 0)")
        time.sleep(0.01)
    wal = db.value("SELECT pg_current_wal_insert_lsn() - %s::pg_lsn", [position])
    print(f"1,600 writes in 16 s behind a duplicate key: {int(wal) / 2**20:.1f} MB of WAL,"
          f" {processor_seconds(worker) - busy:.1f} s of the worker")
    db.execute("DELETE FROM t WHERE v = 100000")


def main() -> None:
    parts: list[Callable[[Database], None]] = [temporary_tables, subtransactions, open_writer,
                                               partitions, large_change, many_views, duplicate]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[part.__name__ for part in parts])
    only = parser.parse_args().only
    settings = {"max_prepared_transactions": 1, "max_wal_size": "8GB", "synchronous_commit": "off"}
    with temporary_installation() as installation:
        for part in parts:
            if only and part.__name__ not in only:
                continue
            with temporary_server(settings, installation) as server, \
                    temporary_database(server) as db:
                part(db)
                require_right_rows(db)
                server.log.check()


if __name__ == "__main__":
    main()
