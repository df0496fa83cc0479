"""Ingest against plain COPY of the same rows, and export against COPY TO as CSV."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from connect.kafka_cluster import Cluster
from harness.database import Database, temporary_database
from harness.installation import REPOSITORY
from harness.server import temporary_server

ROWS = int(os.environ.get("ROWS", 1_000_000))
ROUNDS = int(os.environ.get("ROUNDS", 5))
# The mock cluster keeps 5 MB of each partition.
PARTITIONS = ROWS // 25_000 + 1

Command = list[str | Path]


class Bench:
    def __init__(self, db: Database, program: Path) -> None:
        self.db = db
        self.program = program
        self.environment = db.server.client_environment(db.name)
        self.environment["PATH"] += f"{os.pathsep}{REPOSITORY / 'build' / 'cmake'}"

    def run(self, command: Command) -> tuple[float, int]:
        """Returns the seconds, and the most memory in MB."""
        start = time.perf_counter()
        result = subprocess.run(["time", "--format=%M", *command], env=self.environment, text=True,
                                stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        if result.returncode:
            raise RuntimeError(result.stderr)
        return time.perf_counter() - start, int(result.stderr.split()[-1]) // 1024

    def compare(self, baseline: Command, commands: dict[str, Command], before: Callable[[], None],
                after: Callable[[], None]) -> None:
        runs: dict[str, list[tuple[float, int]]] = {}
        for _ in range(ROUNDS):
            for name, command in {"COPY": baseline, **commands}.items():
                before()
                runs.setdefault(name, []).append(self.run(command))
                after()
        medians = {name: statistics.median(run[0] for run in runs[name]) for name in runs}
        for name, seconds in medians.items():
            print(f"  {name:<20} {ROWS / seconds:>10,.0f} rows/s  {medians['COPY'] / seconds:>5.0%}"
                  f"  {max(run[1] for run in runs[name]):>4} MB", flush=True)

    def empty_the_copy(self) -> None:
        self.db.execute("""DROP TABLE IF EXISTS copy;
                           CREATE TABLE copy (LIKE events) WITH (autovacuum_enabled = off)""")
        self.db.execute("CHECKPOINT")

    def check_the_copy(self) -> None:
        digest = "SELECT count(*), sum(hash_record(t)) FROM {} t"
        if self.db.rows(digest.format("copy")) != self.db.rows(digest.format("events")):
            raise RuntimeError("the loaded rows differ")


def psql(command: str) -> Command:
    return ["psql", "-qX", "-c", command]


def measure(bench: Bench, directory: Path, kafka: Cluster) -> None:
    bench.db.execute(f"""
        CREATE TABLE events AS
        SELECT n::bigint AS id, timestamptz '2024-01-01' + n * interval '1.37 s' AS at,
               n % 9973 AS user_id, '/page/' || left(md5(n::text), 8) AS path,
               (n % 100003 / 100.0)::numeric(10, 2) AS amount, n % 3 = 0 AS paid
        FROM generate_series(1, {ROWS}) n""")
    bench.db.execute("VACUUM FREEZE events")
    csv, jsonl = directory / "events.csv", directory / "events.jsonl"
    parquet, arrow = directory / "events.parquet", directory / "events.arrow"
    for path in (csv, jsonl, parquet, arrow):
        bench.run([bench.program, "export", "events", "--output", path])
    for topic, lines in [("json", jsonl.read_bytes().splitlines()),
                         ("csv", csv.read_bytes().splitlines()[1:])]:
        kafka.create_topic(topic, PARTITIONS)
        for number, line in enumerate(lines):
            kafka.produce(topic, line, partition=number * PARTITIONS // ROWS)
    kafka.flush()

    print(f"Loading {ROWS:,} rows: median of {ROUNDS}, share of COPY's rate, the client's memory")
    file_source: Command = [bench.program, "source", "file", "--into", "copy"]
    kafka_source: Command = [bench.program, "source", "kafka", "--into", "copy", "--once",
                             "--brokers", kafka.brokers]
    bench.compare(psql(f"\\copy copy FROM '{csv}' (FORMAT csv, HEADER)"), {
        "file, CSV": [*file_source, csv], "file, JSON Lines": [*file_source, jsonl],
        "file, Parquet": [*file_source, parquet], "file, Arrow": [*file_source, arrow],
        "Kafka, CSV": [*kafka_source, "csv", "--format=csv"],
        "Kafka, JSON": [*kafka_source, "json"],
    }, bench.empty_the_copy, bench.check_the_copy)

    print("Exporting them to a file")
    output = directory / "output"
    bench.compare(psql(f"\\copy events TO '{output}' (FORMAT csv)"), {
        name: [bench.program, "export", "events", "--format", name, "--output", output]
        for name in ["parquet", "arrow", "csv", "jsonl"]
    }, lambda: None, output.unlink)


def main() -> None:
    kafka = Cluster()
    with (temporary_server({"max_wal_size": "4GB"}) as server, temporary_database(server) as db,
          tempfile.TemporaryDirectory() as directory):
        measure(Bench(db, server.installation.install_cli()), Path(directory), kafka)
    kafka.close()


if __name__ == "__main__":
    main()
