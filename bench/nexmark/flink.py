"""Runs the queries in Flink SQL, on the very rows that the operators get."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from harness.database import Database
from tpc.data import CACHE

from .figures import Figures, PeakMemory
from .queries import FLINK_QUERIES, TABLES

INSTALL = (f"micromamba create --prefix {CACHE / 'flink'} --channel conda-forge --no-deps"
           " apache-flink-libraries")
TYPES = {"bigint": "BIGINT", "text": "STRING", "timestamp without time zone": "TIMESTAMP(3)"}
JAVA_OPTIONS = ["-XX:+UseParallelGC", "-Xmx4g", "-Djava.net.preferIPv4Stack=true",
                *(f"--add-opens=java.base/java.{package}=ALL-UNNAMED"
                  for package in ("lang", "nio", "time", "util"))]


def find_libraries() -> Path | None:
    """Flink's jars, if those and a JDK are installed."""
    home = os.environ.get("FLINK_HOME")
    jars = (Path(home) if home else CACHE / "flink").rglob("lib/flink-dist*.jar")
    return next((jar.parent for jar in jars if shutil.which("javac")), None)


class Flink:
    def __init__(self, libraries: Path, db: Database, directory: Path) -> None:
        """Copies the generated tables into `directory`."""
        self._directory = directory
        self._class_path = f"{libraries}/*:{directory}"
        subprocess.run(["javac", "-proc:none", "-cp", self._class_path, "-d", directory,
                        Path(__file__).with_name("FlinkReplay.java")], check=True)
        self._definitions = {table: self._export(db, table) for table in TABLES}

    def _export(self, db: Database, table: str) -> str:
        with (db.connection.cursor().copy(f"COPY {table} TO STDOUT (FORMAT binary)") as copy,
              (self._directory / table).open("wb") as file):
            file.writelines(copy)
        columns = db.rows("SELECT attname, atttypid::regtype::text FROM pg_attribute"
                          " WHERE attrelid = %s::regclass AND attnum > 0 ORDER BY attnum", [table])
        return f"{table} ROW<{', '.join(f'`{name}` {TYPES[kind]}' for name, kind in columns)}>"

    def measure(self, name: str, checked_share: float, expected_rows: int) -> Figures:
        """The query has to give `expected_rows` for the first `checked_share` of the events."""
        query = re.sub(r"\b(at|day|start|final|state|name)\b", r"`\1`", FLINK_QUERIES[name])
        tables = [argument for table, definition in self._definitions.items()
                  if re.search(rf"(FROM|JOIN|TABLE) {table}\b", query)
                  for argument in (definition, str(self._directory / table))]
        command = ["java", *JAVA_OPTIONS, f"-Djava.io.tmpdir={self._directory}", "-cp",
                   self._class_path, "FlinkReplay", query, *tables, str(checked_share)]
        with (subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                               text=True) as java, PeakMemory(java.pid) as peak):
            output, errors = java.communicate()
        if java.returncode != 0:
            raise RuntimeError(f"Flink failed in {name}:\n{errors}")
        rows, seconds, state_bytes, input_bytes = output.splitlines()[-1].split()
        if int(rows) != expected_rows:
            raise AssertionError(f"Flink gives {rows} rows for {name}, not {expected_rows}")
        return Figures(float(seconds), int(state_bytes), peak.bytes - int(input_bytes))
