"""What the workers cost those who do not use them, and how fast they drain a backlog."""

import argparse
import statistics
import time
from collections.abc import Callable

from harness.database import Database, temporary_database
from harness.installation import Installation
from harness.server import temporary_installation, temporary_server
from measuring import (latencies, pgbench, processor_seconds, require_right_rows, seconds_of,
                       seconds_until_fresh, transactions)

ROUNDS = 25
TALLY = """CREATE TABLE moves (id int, kind int, amount int);
           CREATE LIVE VIEW tally AS SELECT kind, sum(amount) FROM moves GROUP BY 1"""
BACKLOGS = {
    "one transaction": (2_000_000, "INSERT INTO moves SELECT i, i % 100, i"
                                   " FROM generate_series(1, 2000000) i"),
    "one-row transactions": (300_000, "DO $$ BEGIN FOR i IN 1..300000 LOOP"
                                      " INSERT INTO moves VALUES (i, i % 100, i); COMMIT;"
                                      " END LOOP; END $$"),
}
GROUPS = ["east", "west"]
HEAVY_GROUP = """
CREATE TABLE {0}_users AS SELECT id, md5(id::text) AS name FROM generate_series(1, 100000) id;
CREATE TABLE {0}_visits (visitor int, page text, seconds numeric) WITH (autovacuum_enabled = off);
CREATE LIVE VIEW {0}_report AS
  SELECT left(name, 2), count(DISTINCT lower(page)), max(seconds), sum(round(seconds / 60, 2))
  FROM {0}_visits JOIN {0}_users ON id = visitor GROUP BY 1"""
HEAVY_BACKLOG = """INSERT INTO {0}_visits SELECT 1 + i % 100000, '/Page/' || i % 997, i % 601
                   FROM generate_series(1, 1000000) i"""
# With a publication that is empty, the server's own plugin decodes everything and sends nothing.
DECODE = """SELECT count(*) FROM pg_logical_slot_get_binary_changes(
              'alone', NULL, NULL, 'proto_version', '1', 'publication_names', 'nothing')"""


def drain(db: Database) -> None:
    db.execute(f"{TALLY}; CREATE PUBLICATION nothing; SET synchronous_commit = off")
    db.wait("tally")
    db.execute("SELECT pg_create_logical_replication_slot('alone', 'pgoutput', true)")
    for name, (rows, writes) in BACKLOGS.items():
        with db.stopped_worker("dataflow"):
            db.execute(writes)
            db.execute("CHECKPOINT")
            alone = rows / seconds_of(lambda: db.execute(DECODE))
        live = rows / seconds_of(lambda: db.wait("tally"))
        print(f"draining {name}: {live:,.0f} rows/s, decoding alone {alone:,.0f}:"
              f" {live / alone:.2f}")
    require_right_rows(db)


def drain_two_groups(installation: Installation, workers: int) -> tuple[float, float]:
    """The seconds to drain a backlog for two independent views, and to load them."""
    with temporary_server({"live_views.max_workers": workers}, installation) as server, \
            temporary_database(server) as db:
        for group in GROUPS:
            db.execute(HEAVY_GROUP.format(group))
            db.wait(f"{group}_report")
        drains = []
        for _ in range(3):
            with db.stopped_worker("capture"):
                for group in GROUPS:
                    db.execute(HEAVY_BACKLOG.format(group))
                db.execute("CHECKPOINT")
            drains.append(seconds_until_fresh(db, lambda: None))
        db.execute("CHECKPOINT")
        server.stop(immediately=True)  # After a clean stop they would be live without a load.
        server.start()
        db.reconnect()
        load = seconds_until_fresh(db, lambda: None)
        require_right_rows(db)
        return statistics.median(drains), load


def cores(installation: Installation) -> None:
    one, two = (drain_two_groups(installation, workers) for workers in (1, 2))
    for name, alone, together in zip(("draining", "loading"), one, two):
        print(f"{name} two independent groups: {alone:.2f} s with one worker,"
              f" {together:.2f} s with two: {alone / together:.2f} times as fast")


def idle(db: Database) -> None:
    seconds = 5
    db.execute(TALLY)
    db.wait("tally")
    workers = [db.worker("capture"), db.worker("dataflow")]
    next_xid = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint"
    xid, busy = db.value(next_xid), sum(map(processor_seconds, workers))
    time.sleep(seconds)
    share = (sum(map(processor_seconds, workers)) - busy) / seconds
    print(f"idle workers: {share:.3%} of a core, {db.value(next_xid) - xid} xids")


def many_views(db: Database) -> None:
    script = "INSERT INTO moves VALUES (1, 1, 1);\nTABLE tally;\n"
    db.execute(f"{TALLY}; ALTER DATABASE {db.name} SET synchronous_commit = off")
    db.wait("tally")
    alone = statistics.median(latencies(db, script))

    def create_others() -> None:
        for number in range(999):
            db.execute(TALLY.replace("moves", f"moves{number}").replace("tally", f"tally{number}"))

    creation = seconds_until_fresh(db, create_others)
    among = statistics.median(latencies(db, script))
    status = seconds_of(lambda: db.rows("TABLE live_views.status"))
    print(f"a change and a fresh read among 1,000 views: {among:.3f} ms, alone {alone:.3f}:"
          f" {among / alone:.2f}; creating them took {creation:.1f} s, status {status:.3f} s")


def tax(db: Database, installation: Installation) -> None:
    """Both servers have wal_level = logical, and the tables are no view's sources."""
    with temporary_server({"shared_preload_libraries": ""}, installation) as bare_server:
        bare = Database(bare_server)
        db.execute(TALLY)
        for each in bare, db:
            pgbench(each, "--initialize", "--scale=2")
            each.execute(f"ALTER DATABASE {each.name} SET synchronous_commit = off")
        for name, workload in ("reads", "-S"), ("writes", "-N"):
            ratios = [transactions(db, 1, workload, "-c", "4")
                      / transactions(bare, 1, workload, "-c", "4") for _ in range(ROUNDS)]
            print(f"other {name}, against a server without the extension:"
                  f" {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")


def main() -> None:
    with temporary_installation() as installation:
        parts: dict[str, Callable[[Database], None]] = {
            "drain": drain, "idle": idle, "many": many_views,
            "cores": lambda _: cores(installation), "tax": lambda db: tax(db, installation)}
        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("--only", choices=parts)
        only = parser.parse_args().only
        for name in [only] if only else parts:
            with temporary_server({}, installation) as server, temporary_database(server) as db:
                parts[name](db)
                server.log.check()


if __name__ == "__main__":
    main()
